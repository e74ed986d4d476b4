"""The choice of features from a table of records, as plain data."""

from dataclasses import dataclass
from typing import Protocol

import polars as pl


@dataclass(frozen=True, eq=False)
class Recipe:
    """What one call of `with_features` chose. It names common codes only, and no subject."""

    features: pl.DataFrame
    """name, kind, code, window. `code` is in its matching form, and null for a total or a score.
    `window` is in the cohort's unit of time."""
    time: str
    code: str
    value: str | None
    undotted: tuple[int, ...]
    """The longest codes with neither a dot nor a prefix that are read as ICD-9, and as ICD-10.
    Empty if no code is read as ICD."""


class HasRecipes(Protocol):
    """A fit, or a cohort with features."""

    @property
    def recipes(self) -> tuple[Recipe, ...]: ...
