"""The stored draws, and their way into Rust."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees import _native
from recurtrees._base.arrays import Floats, Indices
from recurtrees._runtime.execution import Job, job
from recurtrees._stats.summaries import summary_frame
from recurtrees.bart.imputer import Imputer
from recurtrees.bart.layout import HISTORY, CohortArrays, Layout, cohort_arrays
from recurtrees.bart.settings import Settings
from recurtrees.data.event_data import EventData
from recurtrees.features.binning import Variable
from recurtrees.features.factors import Factor

LEAF = 65535


@dataclass(frozen=True, eq=False)
class TreeDraws:
    """One outcome's trees, by chain, draw and tree, with the nodes of each in preorder.

    A rule is `variable << 16 | first << 8 | span`. It sends left the bins from `first` to
    `first + span`, wrapping at 256. Variable 65535 marks a leaf.
    """

    offset: float
    rules: Indices
    values: NDArray[np.float32]
    trees: int
    """In each draw. A treatment's main effect is the last."""
    frailty_variance: NDArray[np.float32] | None = None
    """For each draw."""
    level_effects: tuple[NDArray[np.float32], ...] = ()
    """For each factor, [draw, level] of what is added to f. The last level is any other."""

    @property
    def draws(self) -> int:
        """Over all chains. Every tree has one more leaf than it has splits."""
        return (2 * int(np.count_nonzero(self.rules >> 16 == LEAF)) - len(self.rules)) // self.trees


@dataclass(frozen=True, eq=False)
class Posterior:
    settings: Settings
    layout: Layout
    variables: tuple[Variable, ...]
    events: TreeDraws
    deaths: TreeDraws | None
    imputer: Imputer | None
    factors: tuple[Factor, ...] = ()

    def cohorts(self, data: EventData, threads: int | None) -> list[CohortArrays]:
        """The binned cohort, or its completions by imputation, which the draws take in turn."""
        if self.imputer is None:
            cohorts = [cohort_arrays(self.variables, data, threads)]
        else:
            with job(threads) as running:
                cohorts = self.imputer.completions(
                    self.variables, data, running, self.settings.seed
                )
        factors = [factor.encode(data) for factor in self.factors]
        return [cohort._replace(factors=factors) for cohort in cohorts]

    @property
    def variable_names(self) -> list[str]:
        return [*HISTORY, *(variable.name for variable in self.variables)]

    def kept_draws(self, most: int | None = None) -> NDArray[np.int64]:
        """Each chain's draws to use, evenly spaced, so that there are at most `most` in all."""
        draws = self.settings.draws
        count = draws if most is None else int(np.clip(most // self.settings.chains, 1, draws))
        return np.arange(count) * draws // count

    def native(
        self, running: Job, *, most: int | None = None, with_deaths: bool = False
    ) -> _native.Posterior:
        chains = np.arange(self.settings.chains)[:, None] * self.settings.draws
        chosen = (chains + self.kept_draws(most)).ravel().tolist()
        deaths = self.deaths if with_deaths else None
        return _native.Posterior(
            running, self.layout, self.events, deaths, self.events.trees, chosen
        )

    def by_chain(self, values: Floats, keys: int) -> Floats:
        """[chain, draw, key] from values that are ordered by key, then chain, then draw."""
        return np.moveaxis(values.reshape(keys, self.settings.chains, -1), 0, 2)

    def frame(self, keys: pl.DataFrame, values: Floats, level: float | None) -> pl.DataFrame:
        """Draws if `level` is None, or else their summaries, as Rust reduced them."""
        if level is None:
            return summary_frame(keys, self.by_chain(values, keys.height), draws=True)
        mean, lower, upper = values.reshape(-1, 3).T
        return keys.with_columns(mean=mean, lower=lower, upper=upper)
