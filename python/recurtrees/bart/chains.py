"""Runs the chains: here or on an executor, and in rounds when their state has to travel."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recurtrees import _native
from recurtrees._base.arrays import Floats, Indices
from recurtrees._runtime.distribute import keeping, map_tasks
from recurtrees._runtime.execution import Job, job
from recurtrees.bart.layout import CohortArrays, Layout
from recurtrees.bart.posterior import LEAF
from recurtrees.bart.settings import Settings

ROUND_SECONDS = 5.0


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

    def every_second_draw(self, trees: int) -> "Chain":
        """As if it had been thinned twice as much."""
        open_branches = np.where(self.rules >> 16 == LEAF, -1, 1).cumsum()
        finished_trees = -np.minimum.accumulate(np.append(0, open_branches[:-1]))
        kept = finished_trees // trees % 2 == 1
        return replace(
            self,
            rules=self.rules[kept],
            values=self.values[kept],
            expected_events=self.expected_events[1::2],
            frailty_variance=self.frailty_variance[1::2],
            level_effects=self.level_effects.reshape(len(self.expected_events), -1)[1::2].ravel(),
        )

    @staticmethod
    def joined(parts: Sequence["Chain"]) -> "Chain":
        """All their draws in order, with the state of the last."""
        names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
        drawn = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Chain(parts[-1].sweep, parts[-1].state, sum(part.seconds for part in parts), **drawn)


class Position(NamedTuple):
    chain: int
    state: bytes | None


@dataclass(frozen=True, eq=False)
class Problem:
    """One outcome's posterior. It pickles without its rows, which each process builds once."""

    layout: Layout
    cohort: CohortArrays
    death: bool
    offset: float
    settings: Settings
    threads: int
    main_effect: list[int]
    table_units: int | None

    @property
    def stream(self) -> int:
        return int(self.death)

    @cached_property
    def _sampler(self) -> _native.Sampler:
        with job(self.threads) as running:
            return _native.Sampler(running, self)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_sampler"}

    def advance(
        self, running: Job, states: list[Position], until: int, at_once: int
    ) -> list[Chain]:
        return [
            Chain(until, **new) for new in self._sampler.advance(running, states, until, at_once)
        ]


def _advance_one(problem: Problem, task: tuple[int, bytes | None, int]) -> Chain:
    chain, state, until = task
    with job(problem.threads) as running:
        return problem.advance(running, [Position(chain, state)], until, 1)[0]


def run_chains(
    problem: Problem,
    chains: list[Chain],
    running: Job,
    at_once: int,
    executor: Executor | None,
    save: Callable[[list[Chain]], None] | None,
) -> list[Chain]:
    """Take the chains to the end of the run. Where the rounds end does not affect the draws."""
    total = problem.settings.sweeps
    running.advance(sum(chain.sweep for chain in chains))
    epochs = 1 if executor or save else total
    with keeping(executor, problem):
        while (done := chains[0].sweep) < total:
            until, began = min(total, done + epochs * _native.EPOCH), time.monotonic()
            states = [Position(number, chain.state) for number, chain in enumerate(chains)]
            if executor is None:
                later = problem.advance(running, states, until, at_once)
            else:
                later = map_tasks(executor, _advance_one, problem, [(*s, until) for s in states])
                running.advance(len(chains) * (until - done))
            chains = [Chain.joined(pair) for pair in zip(chains, later, strict=True)]
            if save:
                save(chains)
            if time.monotonic() - began < ROUND_SECONDS / 2:
                epochs *= 2
    return chains
