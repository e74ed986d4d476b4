"""Runs the chains: here or on an executor, and in rounds when their state has to travel."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurtrees import _native
from recurtrees._base.arrays import Floats, Indices
from recurtrees._runtime.distribute import keeping, map_tasks
from recurtrees._runtime.execution import Execution, Job
from recurtrees.bart import tuning
from recurtrees.bart.layout import CohortArrays, Layout
from recurtrees.bart.plan import Footprint
from recurtrees.bart.posterior import LEAF
from recurtrees.bart.settings import Settings
from recurtrees.bart.tuning import Tables


@dataclass(frozen=True, eq=False)
class Chain:
    """A chain's state, and all that it has drawn."""

    sweep: int = 0
    state: bytes | None = None
    seconds: float = 0.0
    rules: Indices = field(default_factory=lambda: np.empty(0, np.uint32))
    values: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    expected_events: Floats = field(default_factory=lambda: np.empty(0, np.float64))
    frailty_variance: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    level_effects: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    imputer_rules: Indices = field(default_factory=lambda: np.empty(0, np.uint32))
    imputer_values: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    noise_sds: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    acceptance: Floats = field(default_factory=lambda: np.empty(0, np.float64))

    def thinned(self, step: int) -> "Chain":
        """With every so many of its draws, as if `thin` had been that many times as large."""
        draws = len(self.expected_events)
        kept = np.arange(1, draws + 1) % step == 0
        open_branches = np.where(self.rules >> 16 == LEAF, -1, 1).cumsum()
        finished_trees = -np.minimum.accumulate(np.append(0, open_branches[:-1]))
        nodes = kept[finished_trees * draws // (finished_trees[-1] + 1)]
        return replace(
            self,
            rules=self.rules[nodes],
            values=self.values[nodes],
            expected_events=self.expected_events[kept],
            frailty_variance=self.frailty_variance.reshape(draws, -1)[kept].ravel(),
            level_effects=self.level_effects.reshape(draws, -1)[kept].ravel(),
        )

    @staticmethod
    def joined(parts: Sequence["Chain"]) -> "Chain":
        """All their draws in order, with the state of the last."""
        names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
        drawn = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Chain(parts[-1].sweep, parts[-1].state, sum(part.seconds for part in parts), **drawn)


@dataclass(frozen=True, eq=False)
class Problem:
    """One outcome's posterior. It pickles without its rows, which each process builds once."""

    layout: Layout
    cohort: CohortArrays
    settings: Settings
    death: bool = False
    offset: float = 0.0
    main_effect: Sequence[int] = ()
    tables: Tables | None = None
    groups: int = 1
    """Chains whose numbers differ by a multiple of this start from the same trees."""
    imputer_draws: int = 1

    @property
    def is_built(self) -> bool:
        return "_sampler" in vars(self)

    def sampler(self, running: Job) -> _native.Sampler:
        if not self.is_built:
            vars(self)["_sampler"] = _native.Sampler(running, self)
        sampler: _native.Sampler = vars(self)["_sampler"]
        return sampler

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_sampler"}


class Leg(NamedTuple):
    """A chain to take from its state up to a sweep."""

    chain: int
    state: bytes | None
    until: int


class Start(NamedTuple):
    sampler: _native.Sampler
    leg: Leg


def advance(
    problems: Sequence[Problem], legs: Sequence[Leg], running: Job, at_once: int
) -> list[Chain]:
    """What each chain draws on its leg. The chains take the problems in turn."""
    starts = [Start(problems[leg.chain % len(problems)].sampler(running), leg) for leg in legs]
    return [Chain(**new) for new in _native.advance_chains(running, starts, at_once)]


def _advance_one(shared: tuple[Sequence[Problem], Footprint, Execution], leg: Leg) -> Chain:
    problems, footprint, execution = shared
    if not any(problem.is_built for problem in problems):
        footprint._replace(stored=0).chains_that_fit()
    with execution.job() as running:
        return advance(problems, [leg], running, 1)[0]


@dataclass(frozen=True)
class Runner:
    problems: Sequence[Problem]
    execution: Execution
    footprint: Footprint
    save: Callable[[list[Chain]], None] | None

    def finish(self, chains: list[Chain], running: Job) -> list[Chain]:
        """Take the chains to the end of the run. Where rounds end does not affect the draws."""
        total, executor = self.problems[0].settings.sweeps, self.execution.executor
        shared, chains = (self.problems, self.footprint, self.execution.in_task), list(chains)
        self.footprint.require_room_for_draws()
        at_once = 1 if executor else self.footprint.chains_that_fit()
        epochs = 1 if self.save else 8 if executor else total
        with keeping(executor, shared):
            while legs := [
                Leg(number, chain.state, min(total, chain.sweep + epochs * _native.EPOCH))
                for number, chain in enumerate(chains)
                if chain.sweep < total
            ]:
                began = time.monotonic()
                if executor is None:
                    later = advance(self.problems, legs, running, at_once)
                else:
                    later = map_tasks(executor, _advance_one, shared, legs)
                    pairs = zip(legs, later, strict=True)
                    running.advance(sum(new.sweep - chains[leg.chain].sweep for leg, new in pairs))
                for leg, part in zip(legs, later, strict=True):
                    chains[leg.chain] = Chain.joined([chains[leg.chain], part])
                if self.save:
                    self.save(chains)
                if time.monotonic() - began < tuning.ROUND_SECONDS / 2:
                    epochs *= 2
        return chains
