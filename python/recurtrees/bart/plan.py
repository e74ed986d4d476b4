"""A cohort as one of a fit's models sees it: its variables, bins and rows."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurtrees._base.errors import DataError, DataWarning
from recurtrees._runtime import memory
from recurtrees.bart import tuning
from recurtrees.bart.background import bin_shares
from recurtrees.bart.imputer import Imputer, find_targets
from recurtrees.bart.layout import (
    HISTORY,
    CohortArrays,
    Layout,
    Steps,
    cohort_arrays,
    estimated_rows,
    plan_layout,
)
from recurtrees.bart.posterior import LEAF
from recurtrees.bart.settings import Settings
from recurtrees.data.event_data import EventData
from recurtrees.features.binning import MISSING, Variable, learn_variables
from recurtrees.features.factors import Factor
from recurtrees.features.windows import Cut

MAX_ARMS = 31


class Binning(NamedTuple):
    """The arguments of `fit_bart` that decide the rows and their bins."""

    steps: Steps
    missing: str
    factors: tuple[Factor, ...]


class Footprint(NamedTuple):
    """In bytes: what the chains share, what each needs while it runs, and all their draws."""

    rows: int
    shared: int
    chain: int
    stored: int
    advice: str

    def require_room_for_draws(self) -> None:
        memory.require(self.stored, "Keeping the draws", "Lower `draws`, and raise `thin` instead.")

    def chains_that_fit(self) -> int:
        """How many can run at once in this process. Refuses the job if not even one can."""
        fixed = self.shared + self.stored
        memory.require(fixed + self.chain, f"A fit on about {self.rows:,} rows", self.advice)
        return max(int((0.8 * memory.available() - fixed) // self.chain), 1)


@dataclass(frozen=True, eq=False)
class Plan:
    watched: EventData
    """A few subjects, whose results show whether the chains agree."""
    variables: tuple[Variable, ...]
    factors: tuple[Factor, ...]
    cohorts: tuple[CohortArrays, ...]
    """One, or several cuts into windows, which the chains take in turn."""
    layout: Layout
    imputer: Imputer | None

    @staticmethod
    def of(data: EventData, binning: Binning, threads: int | None) -> "Plan":
        steps, missing, factors = binning
        variables = _variables(data, binning, threads)
        cohort = cohort_arrays(variables, data, threads)
        levels = [factor.encode(data, training=True) for factor in factors]
        layout, imputer = plan_layout(data, cohort._replace(factors=levels), steps), None
        if missing != "split" and (targets := find_targets(variables, data)):
            imputer = Imputer(targets, tuning.IMPUTER_TREES)
            if missing == "impute_periods":
                ends = layout.grid if len(layout.grid) else layout.time_cuts
                imputer = replace(imputer, redraw_at=ends)
            cohort = imputer.cohort(variables, data)
            layout = layout.placing(cohort)
        return Plan(
            _spread(data), variables, factors, (cohort._replace(factors=levels),), layout, imputer
        )

    @staticmethod
    def of_windows(cuts: Iterator[Cut], binning: Binning, threads: int | None) -> "Plan":
        """The first cut decides the bins. Each is dropped once it is binned."""

        def binned(cut: Cut) -> CohortArrays:
            # Another cut may catch a rare level or a missing value that the first did not.
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                cohort = cohort_arrays(variables, cut.windows, threads)
            factors = [factor.encode(cut.windows, training=True) for factor in binning.factors]
            return cohort._replace(factors=factors, last_event=cut.last_event)

        first = next(cuts)
        variables = _variables(first.windows, binning, threads)
        cohorts = (binned(first), *map(binned, cuts))
        layout = plan_layout(first.windows, cohorts[0], binning.steps)
        return Plan(_spread(first.windows), variables, binning.factors, cohorts, layout, None)

    def main_effect(self, treatment: str | None) -> list[int]:
        """The rules of a tree with a leaf for each arm, or for each of a few bands of a dose."""
        if treatment is None:
            return []
        index, variable = next((k, x) for k, x in enumerate(self.variables) if x.name == treatment)
        if variable.levels is not None and variable.bins > MAX_ARMS:
            raise DataError(f"The treatment can have {MAX_ARMS} levels, not {variable.bins}.")
        last_bins = np.arange(variable.bins - 1)
        if variable.levels is None and variable.bins > tuning.DOSE_BANDS:
            last_bins = np.arange(1, tuning.DOSE_BANDS) * variable.bins // tuning.DOSE_BANDS - 1
        spans = [MISSING << 8] * (variable.has_missing and not self.imputer) + last_bins.tolist()
        splits = ((len(HISTORY) + index) << 16 | span for span in spans)
        return [*(node for split in splits for node in (split, LEAF << 16)), LEAF << 16]

    @cached_property
    def rows(self) -> int:
        return estimated_rows(self.layout, self.cohorts[0])

    @cached_property
    def is_saturated(self) -> bool:
        spells, run = self.cohorts[0].spells, tuning.SATURATING_RUN
        places = np.flatnonzero(spells.events)
        subject, time = np.searchsorted(spells.offsets, places, "right"), spells.stop[places]
        is_close = time[run:] - time[:-run] < (run + 0.5) * self.layout.tick
        return 2 * int((is_close & (subject[run:] == subject[:-run])).sum()) > len(places)

    @cached_property
    def background(self) -> NDArray[np.float32]:
        return bin_shares(self.layout, self.cohorts[0])

    def footprint(self, settings: Settings) -> Footprint:
        layout, cohort, rows = self.layout, self.cohorts[0], self.rows
        levels = sum(factor.bins for factor in cohort.factors)
        stored = settings.chains * settings.draws * (300 * settings.trees + 2000 + 12 * levels)
        changes = np.array([len(covariate.times) for covariate in cohort.covariates], np.int64)
        on_rows = np.array(layout.on_rows[len(HISTORY) :], np.bool_)
        segments = min(rows, len(cohort.spells.stop) + int(changes[~on_rows].sum()))
        shared = rows * (5 + sum(layout.on_rows)) + segments * (20 + layout.on_rows.count(False))
        shared *= len(self.cohorts)
        chain = 10 * rows + 12 * segments + 24 * len(cohort.spells.death)
        if cohort.targets:
            stretches = sum(len(target.values) for target in cohort.targets)
            imputing = stretches * (len(changes) + 12 * len(cohort.targets) + 60)
            shared, chain = shared + imputing, chain + shared + imputing + 5 * rows
        if len(layout.grid):
            advice = 'Use a coarser `grid`, or `link="cloglog"`, which needs far fewer rows.'
        elif changes.sum() > rows / 2:
            advice = "Read the covariates less often, as with `data.covariates_on_grid(90)`."
        else:
            advice = (
                f"Use a coarser `grid`, such as `grid={layout.end / 5:.3g}`, or fewer subjects."
            )
        return Footprint(rows, shared, chain, stored, advice)


def _spread(data: EventData) -> EventData:
    rows = np.linspace(0, data.subjects.height - 1, tuning.WATCHED_SUBJECTS)
    return data.take(np.unique(rows.round().astype(np.int64)))


def _variables(data: EventData, binning: Binning, threads: int | None) -> tuple[Variable, ...]:
    factors = {factor.name for factor in binning.factors}
    seen = replace(data, covariates={n: x for n, x in data.covariates.items() if n not in factors})
    return learn_variables(seen, binning.steps.max_cuts, binning.steps.spacing, threads)
