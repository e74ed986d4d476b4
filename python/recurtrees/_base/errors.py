"""The package's errors and warnings."""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from traceback import walk_stack


class DataError(ValueError):
    """The input cannot be used. The message names the cause and what to do."""


class DataWarning(UserWarning):
    """The input was repaired, or holds values that the model has not seen."""


class ConvergenceWarning(UserWarning):
    """The chains have not run long enough to be trusted."""


_topic: ContextVar[str] = ContextVar("topic", default="")


@contextmanager
def about(topic: str) -> Iterator[None]:
    """Errors and warnings inside the block begin with the topic, such as a covariate's name."""
    token = _topic.set(f"{topic}: ")
    try:
        yield
    except DataError as error:
        error.args = (f"{topic}: {error}",)
        raise
    finally:
        _topic.reset(token)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the caller's line, however deep in the package the cause was found."""
    package = str(Path(__file__).parents[1]) + os.sep
    frames = (frame for frame, _ in walk_stack(inspect.currentframe()))
    outside = (
        depth
        for depth, frame in enumerate(frames, start=1)
        if not frame.f_code.co_filename.startswith(package)
    )
    warnings.warn(_topic.get() + message, category, stacklevel=next(outside, 1))
