"""A model's expected counts as arrays, in blocks of subjects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import Positions
from recurtrees._runtime.execution import Execution
from recurtrees.data.event_data import EventData

BLOCK_CELLS = 4_000_000
EXIT_BLOCK = 50_000
# A score averages over subjects, so a large cohort needs fewer posterior draws for each.
SUBJECT_SAMPLES, LEAST_SAMPLES = 100_000, 32


@dataclass(frozen=True)
class ScoredModel:
    """Anything with `predict(data, times)` that gives `mean` by subject, then time."""

    fit: Any
    execution: Execution

    def __post_init__(self) -> None:
        if not hasattr(self.fit, "predict"):
            raise DataError(f"Expected a fitted model, not {type(self.fit).__name__}.")
        if (outcome := getattr(self.fit, "outcome", "events")) != "events":
            raise DataError(
                f"Scores are for predictions of the events, not of `outcome={outcome!r}`."
            )

    def call(self, method: str, data: EventData, *args: Any, **named: Any) -> Any:
        if not hasattr(self.fit, method):
            raise DataError(
                f"This needs `{method}`, which {type(self.fit).__name__} does not have."
            )
        function = getattr(self.fit, method)
        threads, progress = self.execution.threads, self.execution.progress
        return function(data, *args, **named, threads=threads, progress=progress)

    def without_intervals(self, method: str, data: EventData, *args: Any, **named: Any) -> Any:
        """Posterior intervals cost more than the means, and no score reads them."""
        if "samples" in self._parameters(method):
            named["level"] = None
        return self.call(method, data, *args, **named)

    def means(self, data: EventData, times: Floats, **named: Any) -> Floats:
        """Subjects by times."""
        predicted = self.without_intervals("predict", data.at_entry(), times, **named)
        means: Floats = predicted["mean"].to_numpy()
        if len(means) != data.subjects.height * len(times) or not np.isfinite(means).all():
            raise DataError("`predict` must give a finite mean for every subject and time.")
        return means.reshape(-1, len(times))

    def blocks(self, data: EventData, times: Floats) -> Iterator[tuple[EventData, Floats]]:
        count, size = data.subjects.height, max(BLOCK_CELLS // len(times), 1)
        named = {}
        if samples := self._parameters("predict").get("samples"):
            named["samples"] = int(
                np.clip(SUBJECT_SAMPLES // count, LEAST_SAMPLES, samples.default)
            )
        for first in range(0, count, size):
            part = data if count <= size else data.take(np.arange(first, min(first + size, count)))
            yield part, self.means(part, times, **named)

    def at_own_exit(self, data: EventData) -> Floats:
        """Exact unless a block's distinct exits are too many; then interpolated between some."""
        exits = data.times_of(None)
        order, means = np.argsort(exits, kind="stable"), np.empty(len(exits))
        for first in range(0, len(exits), EXIT_BLOCK):
            block: Positions = np.sort(order[first : first + EXIT_BLOCK])
            knots = np.unique(exits[block])
            kept = min(len(knots), BLOCK_CELLS // len(block))
            knots = knots[np.linspace(0, len(knots) - 1, kept).round().astype(int)]
            curves = self.means(data.take(block), knots)
            place = np.interp(exits[block], knots, np.arange(kept))
            below, above = (
                curves[np.arange(len(block)), rounded(place).astype(int)]
                for rounded in (np.floor, np.ceil)
            )
            means[block] = below + (above - below) * (place % 1)
        return means

    def _parameters(self, method: str) -> Mapping[str, Parameter]:
        function = getattr(self.fit, method, None)
        return signature(function).parameters if callable(function) else {}
