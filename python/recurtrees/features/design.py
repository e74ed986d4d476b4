"""Covariates as standardised columns of a design matrix."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats
from recurtrees._base.errors import DataError
from recurtrees._runtime import memory
from recurtrees._tables.frames import examples
from recurtrees._tables.guards import refuse_shifted_flag
from recurtrees.data.cohort import Cohort
from recurtrees.features.levels import (
    NAMED_COVARIATES,
    Unseen,
    as_trained,
    levels_of,
    typical_value,
    warn_of_unseen,
)

MAX_TERMS = 1000
MISSING = ("error", "indicator")
SLICE_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Coding:
    """How one covariate becomes terms."""

    name: str
    levels: tuple[str, ...] | None
    """For a category, the levels that training showed. The first is the reference."""
    typical: float | str
    """The median or commonest level, which stands in for missing values and unseen levels."""
    has_missing: bool
    flags_missing: bool
    """Whether missing values get a term. Covariates that are missing together share one."""
    is_flag: bool = False
    """Whether it was a number that took just the values 0 and 1."""

    @property
    def coded_levels(self) -> tuple[str, ...]:
        return (self.levels[1:] or self.levels) if self.levels else ()

    @property
    def terms(self) -> list[str]:
        own = [f"{self.name}[{level}]" for level in self.coded_levels] or [self.name]
        return own + [f"{self.name}[missing]"] * self.flags_missing

    def columns(self, values: pl.Series) -> Iterator[pl.Series]:
        known = as_trained(values, self.levels)
        filled = known.fill_null(self.typical) if known.has_nulls() else known
        if self.levels is None:
            yield filled
        yield from (filled == level for level in self.coded_levels)
        if self.flags_missing:
            yield known.is_null()


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of a regression, and how each is standardised."""

    codings: tuple[Coding, ...]
    centre: Floats
    scale: Floats

    @property
    def names(self) -> list[str]:
        return [term for coding in self.codings for term in coding.terms]

    @property
    def variables(self) -> list[str]:
        """Each term's covariate."""
        return [coding.name for coding in self.codings for _ in coding.terms]

    def only(self, names: Collection[str]) -> tuple["Terms", Flags]:
        """The terms of these covariates, and which they are."""
        own = np.array([variable in names for variable in self.variables], np.bool_)
        codings = tuple(coding for coding in self.codings if coding.name in names)
        return Terms(codings, self.centre[own], self.scale[own]), own

    def design(self, rows: pl.DataFrame) -> Floats:
        """Row-major, for covariates matched by name."""
        if not self.codings:
            return np.empty((rows.height, 0))
        memory.require(
            16 * rows.height * len(self.scale),
            f"A design matrix of {rows.height:,} rows and {len(self.scale):,} terms",
            "Use fewer covariates, or fewer changes with `data.covariates_on_grid`.",
        )
        columns = pl.DataFrame({str(k): x for k, x in enumerate(_columns(self.codings, rows))})
        standardised = [
            pl.nth(index).cast(pl.Float64) * (1 / scale) - centre / scale
            for index, (centre, scale) in enumerate(zip(self.centre, self.scale, strict=True))
        ]
        # In slices, so that the matrix is never held by column and by row at once.
        x, step = np.empty(columns.shape), max(SLICE_VALUES // columns.width, 1)
        for first in range(0, len(x), step):
            x[first : first + step] = (
                columns.slice(first, step).select(standardised).to_numpy(order="c")
            )
        return x

    def warn_of_surprises(self, rows: pl.DataFrame) -> None:
        """Refuses a flag that is now coded otherwise, and warns of unseen levels and nulls."""
        for coding in self.codings:
            if coding.is_flag:
                refuse_shifted_flag(rows[coding.name])
        warn_of_unseen(
            Unseen.among(rows[x.name], as_trained(rows[x.name], x.levels), x.has_missing)
            for x in self.codings
        )


def require_few_terms(data: Cohort, exempt: Collection[str] = ()) -> None:
    """From the covariates' values alone, before they are spread over the rows of a model."""
    counts = {
        name: max(len(levels_of(x.all_values()) or ()) - 1, 1) if x.initial.dtype == pl.Enum else 1
        for name, x in data.covariates.items()
        if name not in exempt
    }
    _refuse_too_many(counts)


def _refuse_too_many(terms: dict[str, int]) -> None:
    if (count := sum(terms.values())) > MAX_TERMS:
        widest = max(terms, key=terms.__getitem__)
        raise DataError(
            f"The covariates make {count:,} terms and the limit is {MAX_TERMS:,}; {widest!r} "
            f"makes {terms[widest]:,}. Use fewer covariates, or group rare levels."
        )


def require_fixed(data: Cohort, model: str) -> None:
    """`model` begins a sentence."""
    if changing := [name for name, x in data.covariates.items() if x.changes.height]:
        raise DataError(
            f"{model} takes covariates that are fixed at entry, but "
            f"{_some(changing)} change. Pass `data.at_entry()`, or drop them."
        )


def refuse_missing(rows: pl.DataFrame, ids: pl.Series) -> None:
    """`ids` are those of the rows."""
    if incomplete := [column.name for column in rows if column.has_nulls()]:
        subjects = ids.filter(rows[incomplete[0]].is_null())
        raise DataError(
            f"The model needs complete covariates, but {_some(incomplete)} have "
            f"missing values (the first for ids {examples(subjects)}). Fill them, or pass "
            '`missing="indicator"` to give them a term of their own.'
        )


def _some(names: list[str]) -> str:
    more = len(names) - NAMED_COVARIATES
    return str(names[:NAMED_COVARIATES]) + (f" and {more:,} more" if more > 0 else "")


def learn_terms(rows: pl.DataFrame, counts: Collection[str] = ()) -> Terms:
    """`counts` names the covariates that follow the count of events, which are never flags."""
    codings, flagged = [], set()
    for values in rows:
        absent = np.packbits(values.is_null().to_numpy()).tobytes() if values.has_nulls() else None
        flags_missing = absent is not None and absent not in flagged
        codings.append(_coding(values, flags_missing, values.name not in counts))
        flagged.add(absent)
    _refuse_too_many({coding.name: len(coding.terms) for coding in codings})
    moments = np.array([_moments(column) for column in _columns(tuple(codings), rows)])
    centre, scale = moments.reshape(-1, 2).T.copy()
    return Terms(tuple(codings), centre, scale)


def _columns(codings: tuple[Coding, ...], rows: pl.DataFrame) -> Iterator[pl.Series]:
    return (column for coding in codings for column in coding.columns(rows[coding.name]))


def _coding(values: pl.Series, flags_missing: bool, may_be_flag: bool) -> Coding:
    if values.null_count() == len(values):
        raise DataError(f"Covariate {values.name!r} has no values at risk. Leave it out.")
    levels, typical = levels_of(values), typical_value(values)
    is_flag = may_be_flag and typical in (0, 1) and _is_zero_or_one(values.cast(pl.Float64))
    return Coding(values.name, levels, typical, values.has_nulls(), flags_missing, is_flag)


def _is_zero_or_one(values: pl.Series) -> bool:
    zeros, ones = (int((values == value).sum()) for value in (0, 1))
    return bool(zeros and ones and zeros + ones == values.count())


def _moments(column: pl.Series) -> tuple[float, float]:
    values = column.cast(pl.Float64).to_numpy()
    least, most = float(values.min()), float(values.max())
    if least == most:
        return least, 1.0
    size = max(-least, most)
    if not 1e-100 < size < 1e100:
        raise DataError(f"Covariate {column.name!r} has values of size {size:g}. Change its unit.")
    # One wild value would drag a mean so far that everyone else's relative risk overflows.
    return float(np.median(values[:: len(values) // 1000 + 1])), float(values.std())
