"""The stored draws as Rust holds them, and the choice of draws to use."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from recurtrees import _native
from recurtrees._base.arguments import checked_level
from recurtrees._base.arrays import Floats
from recurtrees._runtime.execution import Execution
from recurtrees._stats.summaries import draws_frame
from recurtrees.bart.posterior import Posterior

# Beside the posteriors, not in them, so that they stay plain data that can be pickled.
_UNPACKED: WeakKeyDictionary[Posterior, dict[tuple[int, ...], _native.Posterior]]
_UNPACKED = WeakKeyDictionary()


def native(posterior: Posterior, formula_covariates: tuple[int, ...] = ()) -> _native.Posterior:
    """Unpacked once. Simulations must know which covariates are formulas of the count."""
    known = _UNPACKED.setdefault(posterior, {})
    if formula_covariates not in known:
        with Execution(1).job() as running:
            known[formula_covariates] = _native.Posterior(running, posterior, formula_covariates)
    return known[formula_covariates]


class Draws(NamedTuple):
    """Some of a posterior's draws."""

    numbers: list[int]
    """Counted through all the chains."""
    per_chain: int

    @staticmethod
    def of(posterior: Posterior, most: int | None = None) -> "Draws":
        """At most `most`, evenly spaced, and as many from each chain that is used."""
        chains, draws = posterior.settings.chains, posterior.settings.draws
        used = chains if most is None else min(most, chains)
        count = draws if most is None else min(most // used, draws)
        numbers = np.arange(used)[:, None] * draws + np.arange(count) * draws // count
        return Draws(numbers.ravel().tolist(), draws)

    @property
    def labels(self) -> pl.DataFrame:
        chain, draw = np.divmod(np.array(self.numbers, np.int32), self.per_chain)
        return pl.DataFrame({"chain": chain, "draw": draw})


class Summary(NamedTuple):
    """What is kept of the draws: all, or their mean, with an interval if there is a level."""

    level: float | None
    draws: bool

    @staticmethod
    def of(level: float | None, draws: bool) -> "Summary":
        return Summary(None if level is None else checked_level(level), bool(draws))

    def width(self, draws: Draws) -> int:
        """The numbers that Rust gives for each key."""
        return len(draws.numbers) if self.draws else 1 if self.level is None else 3

    def frame(self, keys: pl.DataFrame, values: Floats, draws: Draws) -> pl.DataFrame:
        """From what Rust gave, key by key."""
        values = values.reshape(-1, self.width(draws))
        if self.draws:
            return draws_frame(keys, values, draws.labels)
        names = ("mean", "lower", "upper")
        return pl.DataFrame([*keys, *map(pl.Series, names, values.T)])


ALL_DRAWS = Summary(None, True)
