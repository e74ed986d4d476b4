"""Subjects whose covariates follow the count of prior events alike."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import Positions
from recurtrees.data import formulas
from recurtrees.data.cohort import entry_values
from recurtrees.data.event_data import EventData
from recurtrees.features.count_formulas import CountFormulas

MAX_INTERACTING_GROUPS = 1000


def count_groups(
    stored: CountFormulas, data: EventData
) -> Iterator[tuple[Positions, pl.DataFrame]]:
    """Each group, and its values at each count up to the highest of training."""
    values, counts = entry_values(data), pl.Series(np.arange(stored.most + 1))
    members = [np.arange(values.height)]
    if stored.partners:
        partners = values.select(partners=pl.struct(pl.selectors.by_name(stored.partners)))
        groups = partners.with_row_index().group_by("partners").agg("index")["index"]
        if len(groups) > MAX_INTERACTING_GROUPS:
            raise DataError(
                f"{list(stored.partners)} interact with `prior_events` and take {len(groups):,} "
                f"values; prediction allows {MAX_INTERACTING_GROUPS:,}. Round them."
            )
        members = [group.to_numpy() for group in groups]
    for subjects in members:
        if not stored.names:
            yield subjects, pl.DataFrame()
            continue
        by_count = formulas.at_count(data, values[np.full(len(counts), subjects[0])], counts)
        yield subjects, by_count.select(pl.selectors.by_name(stored.names))
