"""Follow-up arranged as each model's rows and strata."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Flags, Floats, Indices
from recurtrees._base.sorted_keys import Positions, ranges, run_starts
from recurtrees._runtime import memory
from recurtrees.data.cohort import entry_values
from recurtrees.data.event_data import EventData
from recurtrees.data.history import with_history

MODELS = {
    "ag": "counting process (Andersen-Gill, LWYY)",
    "pwp_total": "total time, stratified by prior events (Prentice-Williams-Peterson)",
    "pwp_gap": "gap time, stratified by prior events (Prentice-Williams-Peterson)",
    "wlw": "marginal (Wei-Lin-Weissfeld)",
    "ghosh_lin": "marginal mean with death (Ghosh-Lin)",
}


class Rows(NamedTuple):
    strata: int
    pattern: Indices
    stratum: Indices
    start: Floats
    stop: Floats
    events: Indices
    died: Flags | None = None
    """For the Ghosh-Lin model, whether each row ends in death."""

    @staticmethod
    def plain(rows: pl.DataFrame) -> "Rows":
        """In one stratum, from pattern, start, stop and event."""
        pattern, start, stop, events = (
            rows[name].to_numpy() for name in ("pattern", "start", "stop", "event")
        )
        return Rows(1, pattern, np.zeros(rows.height, np.uint32), start, stop, events)

    def within(self, group: Indices, groups: int) -> "Rows":
        """With a copy of the strata for each group, given each pattern's."""
        if groups == 1:
            return self
        memory.require(
            100 * groups * self.strata,
            f"A model with {groups * self.strata:,} baselines",
            "Use fewer `strata`, or set `max_strata` lower.",
        )
        stratum = group[self.pattern] * np.uint32(self.strata) + self.stratum
        return self._replace(strata=groups * self.strata, stratum=stratum)


@dataclass(frozen=True, eq=False)
class Formulation:
    """Which clock a model runs on, and how the count of prior events picks its baseline."""

    model: str
    strata: int
    decimals: int
    """Gap times are rounded to this, so that 0.3 - 0.1 ties with 0.2."""

    @staticmethod
    def of(data: EventData, model: str, max_strata: int | None) -> "Formulation":
        spells = data.spells
        most = int(np.bincount(spells["subject"], spells["event"]).max())
        # The stratum after the last event has no events, which is what ends a simulated history.
        strata = most + 1 if model.startswith("pwp") else most if model == "wlw" else 1
        last_event = spells["stop"].filter(spells["event"] > 0).to_numpy().max()
        decimals = min(max(13 - math.ceil(math.log10(last_event)), 4), 200)
        return Formulation(model, min(strata, max_strata or strata), decimals)

    @property
    def has_intensity(self) -> bool:
        """A marginal model says nothing of the chance of an event given the history."""
        return self.model not in ("wlw", "ghosh_lin")

    @property
    def tolerance(self) -> float:
        return 10.0 ** (1 - self.decimals)

    def origins(self, rows: pl.DataFrame) -> Floats:
        """The time at which each row's clock reads zero."""
        return rows["last_event"].to_numpy() if self.model == "pwp_gap" else np.zeros(rows.height)

    def in_total_time(self, rows: pl.DataFrame) -> Rows:
        stratum = np.minimum(rows["prior_events"].to_numpy(), self.strata - 1).astype(np.uint32)
        return Rows.plain(rows)._replace(strata=self.strata, stratum=stratum)

    def arrange(self, rows: pl.DataFrame) -> Rows:
        """From rows with pattern, start, stop, event, prior_events and last_event."""
        if self.model == "wlw":
            row, stratum, reached = self.marginal_copies(rows)
            return self.copied(rows, row, stratum, reached)
        arranged = self.in_total_time(rows)
        if self.model != "pwp_gap":
            return arranged
        origin = self.origins(rows)
        start, stop = ((t - origin).round(self.decimals) for t in (arranged.start, arranged.stop))
        return arranged._replace(start=start, stop=stop)

    def marginal_copies(self, rows: pl.DataFrame) -> tuple[Positions, Positions, Positions]:
        """A copy of each row for every event that it awaits: row, stratum, and 1 if it came."""
        prior = rows["prior_events"].to_numpy()
        copies = (self.strata - prior).clip(0)
        memory.require(
            100 * copies.sum(),
            f"The marginal model with {self.strata:,} strata",
            "Set `max_strata` lower.",
        )
        row, stratum = np.repeat(np.arange(rows.height), copies), ranges(prior, copies)
        return row, stratum, (stratum < (prior + rows["event"].to_numpy())[row]).astype(np.uint32)

    def copied(
        self, rows: pl.DataFrame, row: Positions, stratum: Positions, events: Positions
    ) -> Rows:
        pattern, start, stop = (rows[name].to_numpy()[row] for name in ("pattern", "start", "stop"))
        return Rows(
            self.strata, pattern, stratum.astype(np.uint32), start, stop, events.astype(np.uint32)
        )


def time_at_risk(data: EventData, past_exit: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows cut at covariate changes, and the covariate values that their `pattern` points to.

    `past_exit` adds for each subject an endless row, in the state that it had at exit.
    """
    names = list(data.covariates)
    if varies := any(x.changes.height for x in data.covariates.values()):
        table = data.intervals
        values = table.select(pl.selectors.by_name(names))
        rows = table.select("start", "stop", "event", "at_risk", subject=pl.col("id").rle_id())
        rows = rows.cast({"event": pl.UInt32, "subject": pl.UInt32})
    else:
        rows, values = data.spells, entry_values(data)
    rows = rows.with_columns(
        source=pl.int_range(pl.len(), dtype=pl.UInt32) if varies else "subject"
    )
    if past_exit:
        endless = data.subjects.select(start="exit").with_row_index("subject")
        endless = endless.with_columns(
            stop=math.inf,
            event=pl.lit(0, pl.UInt32),
            at_risk=True,
            source=pl.col("subject") + (values.height if varies else 0),
        )
        rows = rows.merge_sorted(endless.select(rows.columns), "subject", maintain_order=True)
        if varies:
            values = pl.concat([values, data.covariates_after(data.times_of(None))])
    rows = with_history(rows).filter("at_risk")
    new = run_starts(rows["subject"].to_numpy())
    if varies:
        values = values[rows["source"]]
        differs = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
        new |= values.select(differs).to_series().to_numpy()
    patterns = values.filter(new) if varies else values[rows["source"].filter(new)]
    return rows.with_columns(pattern=new.cumsum(dtype=np.uint32) - 1).rechunk(), patterns
