"""The package's errors and warnings."""

import inspect
import warnings
from pathlib import Path
from traceback import walk_stack


class DataError(ValueError):
    """The input cannot be used. The message names the cause and what to do."""


class DataWarning(UserWarning):
    """The input was repaired, or holds values that the model has not seen."""


class ConvergenceWarning(UserWarning):
    """The chains have not run long enough to be trusted."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the caller's line, however deep in the package the cause was found."""
    package = str(Path(__file__).parent)
    frames = (frame for frame, _ in walk_stack(inspect.currentframe()))
    outside = (
        depth
        for depth, frame in enumerate(frames, start=1)
        if not frame.f_code.co_filename.startswith(package)
    )
    warnings.warn(message, category, stacklevel=next(outside, 1))
