"""Covariates that follow the count of prior events, as a fitted model remembers them.

A Polars expression is not plain data and does not outlast a Polars release, so a model keeps its
values instead.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.columns import covariate_values
from recurtrees.data import formulas
from recurtrees.data.cohort import Cohort, SomeCohort
from recurtrees.data.formulas import COUNT
from recurtrees.data.history import with_history

PROBES = 5


@dataclass(frozen=True, eq=False)
class CountFormulas:
    names: tuple[str, ...] = ()
    partners: tuple[str, ...] = ()
    """The other covariates that their formulas use."""
    most: int = 0
    """The highest count seen at risk in training."""
    values: pl.DataFrame | None = None
    """The partners, prior_events and `names`, at each count up to `most`. Without partners that
    is the whole formula. With them it is a few made-up cases, by which to recognise it."""

    @staticmethod
    def of(data: Cohort) -> "CountFormulas":
        known = formulas.formulas_in_order(data.covariates)
        used = {name for formula in known.values() for name in formula.meta.root_names()}
        partners = tuple(sorted(used - {COUNT, *known}))
        counts = with_history(data.spells).filter("at_risk")[COUNT].to_numpy()
        most = int(counts.max(initial=0))
        if not known:
            return CountFormulas(most=most)
        cases = pl.DataFrame({COUNT: np.arange(most + 1)})
        if partners:
            probes = {name: _probes(data.covariates[name].all_values()) for name in partners}
            cases = pl.DataFrame(probes).join(cases, how="cross", maintain_order="left_right")
        values = formulas.at_count(data, cases, cases[COUNT]).with_columns(cases[COUNT])
        return CountFormulas(tuple(known), partners, most, values)

    @property
    def rebuilt(self) -> tuple[str, ...]:
        """Those that new data need not have."""
        return () if self.partners or self.values is None else self.names

    def attached(self, data: SomeCohort) -> SomeCohort:
        """The data with these covariates following the count as they did in training."""
        self.check(data)
        known = formulas.formulas_in_order(data.covariates)
        for name in (name for name in self.names if name not in known):
            if self.values is None or name not in self.rebuilt:
                raise DataError(
                    f"Covariate {name!r} depends on `prior_events` and must follow the simulated "
                    "count. Pass EventData on which `with_covariates` defines it as in training."
                )
            column = self.values[name]
            formula = (
                pl.col(COUNT)
                .clip(0, self.most)
                .replace_strict(range(len(column)), column.to_list(), return_dtype=column.dtype)
            )
            derived = formulas.derive(data, name, formula)
            data = replace(data, covariates={**data.covariates, name: derived})
        return data

    def check(self, data: Cohort) -> None:
        """Refuse another formula under a name that the model knows."""
        if self.values is None:
            return
        known = formulas.formulas_in_order(data.covariates)
        for name in (name for name in self.names if name in known):
            try:
                found = formulas.evaluate(self.values.drop(name), name, known[name])
            except DataError:
                found = None
            if found is None or not _are_equal(found, self.values[name]):
                raise DataError(
                    f"Covariate {name!r} follows `prior_events` by another formula than in "
                    "training. Define it with the same `with_covariates`, or refit the model."
                )


def _probes(values: pl.Series) -> pl.Series:
    """A spread of one covariate's values, which belong to no subject in particular."""
    present = values.drop_nulls().sort()
    if present.is_empty():
        return values.clear(PROBES)
    spread = present.gather((np.arange(PROBES) * 2 + 1) * len(present) // (2 * PROBES))
    distinct = present.unique(maintain_order=True)
    if len(distinct) <= PROBES:
        return distinct.gather(np.arange(PROBES) % len(distinct))
    return spread.round_sig_figs(2) if spread.dtype.is_float() else spread


def _are_equal(found: pl.Series, stored: pl.Series) -> bool:
    if all(x.dtype.is_numeric() or x.dtype == pl.Boolean for x in (found, stored)):
        ours, theirs = (x.cast(pl.Float64).to_numpy() for x in (found, stored))
        return np.allclose(ours, theirs, rtol=1e-9, atol=0, equal_nan=True)
    if stored.dtype == pl.Enum:
        return found.cast(pl.String).equals(stored.cast(pl.String))
    return covariate_values(found).equals(stored)
