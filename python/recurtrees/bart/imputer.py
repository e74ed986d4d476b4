"""The covariates that Sequential BART imputes, and its stored regressions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees import _native
from recurtrees._base.arrays import BinnedArrays, Floats, Indices
from recurtrees._base.sorted_keys import count_before, keys_of, ranges
from recurtrees._runtime.execution import Job
from recurtrees._tables.columns import match_training
from recurtrees.bart.layout import CohortArrays, TargetArrays, cohort_arrays
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import EventData
from recurtrees.features.binning import MISSING, Variable

UNKNOWN = MISSING - 1
WILD = 20.0


@dataclass(frozen=True)
class Target:
    """A covariate to impute, by position, and how it is standardised if it is continuous."""

    covariate: int
    centre: float
    scale: float


def is_continuous(variable: Variable) -> bool:
    return variable.levels is None and variable.bins > 2


def find_targets(variables: Sequence[Variable], data: EventData) -> tuple[Target, ...]:
    """The covariates with missing values, least missing first. A constant one has nothing to
    learn from, and one that follows `prior_events` is computed rather than recorded."""
    found = []
    for index, variable in enumerate(variables):
        covariate = data.covariates[variable.name]
        if variable.has_missing and variable.bins > 1 and covariate.formula is None:
            values, centre, scale = covariate.all_values(), 0.0, 1.0
            if is_continuous(variable):
                centre, scale = _centre_and_scale(values.drop_nulls().to_numpy())
            share = values.null_count() / len(values)
            found.append((share, index, Target(index, centre, scale)))
    return tuple(target for *_, target in sorted(found))


def _centre_and_scale(numbers: Floats) -> tuple[float, float]:
    """The mean and sd, without the outer 1% of values if those are most of the spread, as a
    placeholder such as 99999999 is."""

    def moments(numbers: Floats) -> tuple[float, float]:
        size = np.abs(numbers).max() or 1.0
        return float((numbers / size).mean() * size), float((numbers / size).std() * size)

    outer = 1 + len(numbers) // 200
    whole, inner = moments(numbers), moments(np.sort(numbers)[outer:-outer])
    return inner if 0 < inner[1] < whole[1] / 10 else whole


@dataclass(frozen=True, eq=False)
class Imputer:
    targets: tuple[Target, ...]
    trees: int
    redraw_at: Floats = field(default_factory=lambda: np.empty(0))
    """Times after which a value that is still missing is drawn afresh."""
    rules: Indices = field(default_factory=lambda: np.empty(0, np.uint32))
    """With `values`, trees as in `TreeDraws`: by draw, target, regression and tree."""
    values: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    noise_sds: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    acceptance: tuple[float, ...] = ()

    def cohort(self, variables: Sequence[Variable], data: EventData) -> CohortArrays:
        """The cohort with its unknown values marked."""
        names = [variables[target.covariate].name for target in self.targets]
        if len(self.redraw_at):
            present = (name for name in names if name in data.covariates)
            cut = {name: _cut_gaps(data, data.covariates[name], self.redraw_at) for name in present}
            data = replace(data, covariates={**data.covariates, **cut})
        spells, covariates, *_ = cohort_arrays(variables, data)
        targets = []
        for target, name in zip(self.targets, names, strict=True):
            index, centre, scale = target.covariate, target.centre, target.scale
            variable, binned = variables[index], covariates[index]
            values = np.concatenate([binned.initial, binned.values]).astype(np.float64)
            cuts = np.empty(0)
            if is_continuous(variable):
                numbers = match_training(data.covariates[name].all_values(), None).cast(pl.Float64)
                # Clipped, so that a wild value does not swamp the regression.
                values, cuts = (
                    (each / scale - centre / scale).clip(-bound, bound)
                    for each, bound in ((numbers.to_numpy(), WILD), (variable.cuts, 1e6))
                )
            targets.append(TargetArrays(index, cuts.astype(np.float32), values.astype(np.float32)))
            covariates[index] = _marked(binned)
        return CohortArrays(spells, covariates, targets)

    def completions(
        self, variables: Sequence[Variable], data: EventData, running: Job, seed: int
    ) -> list[CohortArrays]:
        """The cohort as each stored draw of the regressions completes it, from covariates alone."""
        cohort, subjects = self.cohort(variables, data), data.subjects.height
        completed = []
        for drawn in _native.complete_cohort(running, cohort, self, seed):
            covariates = list(cohort.covariates)
            for target, bins in zip(self.targets, drawn, strict=True):
                binned = covariates[target.covariate]
                known = np.concatenate([binned.initial, binned.values])
                np.copyto(bins, known, where=known < UNKNOWN)
                covariates[target.covariate] = binned._replace(
                    initial=bins[:subjects], values=bins[subjects:]
                )
            completed.append(CohortArrays(cohort.spells, covariates, []))
        return completed


def _marked(binned: BinnedArrays) -> BinnedArrays:
    """Unknown values alternate between two marks, so that each differs from the one before."""
    first_change = np.repeat(binned.offsets[:-1], np.diff(binned.offsets))
    odd_one = (np.arange(len(binned.values)) - first_change) % 2 == 0
    values = binned.values - ((binned.values == MISSING) & odd_one)
    return binned._replace(has_missing=False, values=values)


def _cut_gaps(data: EventData, covariate: Covariate, times: Floats) -> Covariate:
    """With a further missing value at each of the times at which it is missing already."""
    first = np.searchsorted(times, data.subjects["entry"].to_numpy(), "right")
    counts = np.searchsorted(times, data.subjects["exit"].to_numpy()) - first
    subject, time = (
        np.arange(len(counts), dtype=np.uint32).repeat(counts),
        times[ranges(first, counts)],
    )
    keys, own = keys_of(subject, time), covariate.keys()
    changes_then = count_before(own, keys, inclusive=True) > count_before(
        own, keys, inclusive=False
    )
    wanted = covariate.values_at(keys, after=True).is_null().to_numpy() & ~changes_then
    added = pl.DataFrame({"subject": subject[wanted], "time": time[wanted]})
    changes = pl.concat([covariate.changes, added], how="diagonal").sort("subject", "time")
    return replace(covariate, changes=changes.rechunk())
