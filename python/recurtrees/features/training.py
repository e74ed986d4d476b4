"""What a fit remembers of its training data. It holds no subject's row."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Keys, Positions, keys_of
from recurtrees.data.cohort import Cohort
from recurtrees.data.covariate import Covariate
from recurtrees.data.records.recipe import Recipe
from recurtrees.features.distribution import LEAST_SUBJECTS, Binning, Distribution

# Larger cohorts are summarised by evenly spaced subjects.
MOST_SUBJECTS = 20_000
MOST_FOLLOWED = 2_000
FOLLOW_UP_QUANTILES = (0.1, 0.3, 0.6)


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """The defaults describe a model from a file that kept none of this."""

    id: str | None = None
    """The name of the training table's id column."""
    recipes: tuple[Recipe, ...] = ()
    distributions: tuple[Distribution, ...] | None = None
    since_entry: Floats = field(default_factory=lambda: np.zeros(1))
    """The times of each distribution's `presence`."""
    unit: str | None = None
    """Of time, if it was known."""

    @staticmethod
    def of(data: Cohort) -> "TrainingSummary":
        rows = spaced_rows(data, MOST_FOLLOWED)
        entry, exit = (data.subjects[end].to_numpy()[rows] for end in ("entry", "exit"))
        since_entry = np.unique([0, *np.quantile(exit - entry, FOLLOW_UP_QUANTILES)])
        subject, when = np.nonzero(since_entry <= (exit - entry)[:, None])
        followed = keys_of(rows[subject], entry[subject] + since_entry[when])
        exits = exit_keys(data, spaced_rows(data, MOST_SUBJECTS))
        return TrainingSummary(
            data.id_name,
            data.recipes,
            tuple(
                _distribution(name, covariate, exits, followed, when)
                for name, covariate in data.covariates.items()
                if covariate.formula is None
            ),
            since_entry,
            data.unit,
        )


def spaced_rows(data: Cohort, most: int) -> Positions:
    count = data.subjects.height
    if count <= most:
        return np.arange(count)
    # Multiples of the golden ratio spread evenly, yet keep step with no pattern in the ids.
    return np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(np.int64))


def exit_keys(data: Cohort, rows: Positions) -> Keys:
    return keys_of(rows, data.subjects["exit"].to_numpy()[rows])


def _distribution(
    name: str, covariate: Covariate, exits: Keys, followed: Keys, when: Positions
) -> Distribution:
    values = covariate.values_at(exits, after=True)
    bins = Binning.of(values)
    samples = [bins.read(values)]
    if covariate.changes.height:
        values = covariate.values_at(followed, after=True)
        samples += [bins.read(values.filter(pl.Series(when == k))) for k in range(when.max() + 1)]
    return Distribution(
        name,
        bins,
        samples[0].counts,
        samples[0].mean(LEAST_SUBJECTS),
        np.array([sample.present.mean() for sample in samples[1:]]),
        np.array(
            [x.magnitude() for x in samples if x.present.sum() >= LEAST_SUBJECTS]
            if bins.levels is None
            else []
        ),
    )
