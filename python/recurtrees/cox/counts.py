"""Covariates that follow the count of prior events."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees.cox.layout import entry_values
from recurtrees.data import formulas
from recurtrees.data.event_data import EventData
from recurtrees.data.timeline import Positions
from recurtrees.errors import DataError

MAX_INTERACTING_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class CountTerms:
    names: tuple[str, ...]
    partners: tuple[str, ...]
    """The other covariates that their formulas use."""
    most: int
    """The highest count seen at risk in training. Higher counts are held at it."""
    by_count: pl.DataFrame | None
    """Without partners, their values at each count from 0 to `most`."""

    def groups(self, data: EventData) -> Iterator[tuple[Positions, pl.DataFrame]]:
        """Subjects for whom these covariates change alike, and their values at each count."""
        if self.by_count is not None:
            yield np.arange(data.subjects.height), self.by_count
            return
        known = formulas.formulas_in_order(data.covariates)
        if not known.keys() >= set(self.names):
            raise DataError(
                f"The covariates {list(self.names)} combine `prior_events` with "
                f"{list(self.partners)}. Pass EventData built with the same `with_covariates`."
            )
        partners = pl.struct(pl.selectors.by_name(self.partners))
        groups = (entry_values(data).select(partners=partners).with_row_index()).group_by(
            "partners"
        )
        members = groups.agg("index")["index"]
        if len(members) > MAX_INTERACTING_GROUPS:
            raise DataError(
                f"{list(self.partners)} interact with `prior_events` and take {len(members):,} "
                f"values; prediction allows {MAX_INTERACTING_GROUPS:,}. Round them."
            )
        for subjects in members:
            yield subjects.to_numpy(), _by_count(data, subjects[0], self.names, self.most)


def learn_count_terms(data: EventData, most: int) -> CountTerms:
    known = formulas.formulas_in_order(data.covariates)
    used = {name for formula in known.values() for name in formula.meta.root_names()}
    names, partners = tuple(known), tuple(sorted(used - {formulas.COUNT, *known}))
    if not names:
        return CountTerms(names, partners, most, pl.DataFrame())
    return CountTerms(names, partners, most, None if partners else _by_count(data, 0, names, most))


def _by_count(data: EventData, subject: int, names: tuple[str, ...], most: int) -> pl.DataFrame:
    rows = entry_values(data)[np.full(most + 1, subject)]
    values = formulas.at_count(data, rows, pl.Series(np.arange(most + 1)))
    return values.select(pl.selectors.by_name(names))
