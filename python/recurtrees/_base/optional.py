"""Packages that only some calls need."""

from importlib import import_module
from types import ModuleType


def optional_module(name: str, purpose: str) -> ModuleType:
    """The module, such as `matplotlib.pyplot`. `purpose` begins a sentence, such as "Plotting"."""
    try:
        return import_module(name)
    except ImportError as error:
        package = name.partition(".")[0].replace("_", "-")
        raise ModuleNotFoundError(
            f"{purpose} needs the package {package}: pip install {package}", name=error.name
        ) from error
