"""Quantities along subjects' own histories."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.sorted_keys import ranges
from recurtrees._runtime import memory
from recurtrees._runtime.execution import job
from recurtrees.bart.layout import CohortArrays
from recurtrees.bart.posterior import Posterior
from recurtrees.data.event_data import EventData

SUBJECT_DRAWS, LEAST_DRAWS, MOST_DRAWS = 10_000_000, 200, 1200
INCIDENCES = ("S", "F1", "F2")
SHARED: Indices = np.empty(0, np.uint32)


class Request(NamedTuple):
    cohorts: list[CohortArrays]
    references: list[CohortArrays]
    """The same subjects under another profile, whose values divide those of `cohorts`."""
    offsets: Indices
    """Where each subject's times begin, or `SHARED`."""
    times: Floats
    quantity: str


@dataclass(frozen=True)
class Curves:
    posterior: Posterior
    threads: int | None
    progress: bool

    def by_subject(
        self, quantity: str, times: Floats | None, level: float | None, data: EventData
    ) -> pl.DataFrame:
        """id, time and the summaries at `level`, or the draws if it is None."""
        return self.posterior.frame(*self.reduced(quantity, times, level, data), level)

    def incidence(self, times: Floats, level: float | None, data: EventData) -> pl.DataFrame:
        keys, values = self.reduced("incidence", times, level, data.with_events([]))
        values = values.reshape(keys.height, len(INCIDENCES), -1)
        frames = {
            name: self.posterior.frame(keys, values[:, index], level)
            for index, name in enumerate(INCIDENCES)
        }
        if level is None:
            draws = {name: frame["value"] for name, frame in frames.items()}
            return frames["S"].drop("value").with_columns(**draws)
        return keys.with_columns(
            *(frame["mean"].alias(name) for name, frame in frames.items()),
            *(
                frame[end].alias(f"{name}_{end}")
                for name, frame in frames.items()
                for end in ("lower", "upper")
            ),
        )

    def log_likelihood(self, data: EventData) -> pl.DataFrame:
        request = self._request(data, "log_likelihood", *at_exit(data))
        with job(self.threads, self.progress, data.subjects.height, "Scoring") as running:
            values = self.posterior.native(running).log_mean_exp(running, request)
        return data.subjects.select("id").with_columns(log_likelihood=values)

    def cohort_means(
        self, quantity: str, times: Floats, data: EventData, reference: EventData | None = None
    ) -> Floats:
        """[chain, draw, time]. Long runs and large cohorts use evenly spaced draws, not all."""
        most = int(np.clip(SUBJECT_DRAWS // data.subjects.height, LEAST_DRAWS, MOST_DRAWS))
        settings = self.posterior.settings
        memory.require(
            8 * 65 * settings.chains * settings.draws * len(times),
            f"A cohort mean at {len(times):,} times",
            "Ask for fewer `times`.",
        )
        request = self._request(data, quantity, SHARED, times)
        if reference is not None:
            request = request._replace(references=self.posterior.cohorts(reference, self.threads))
        with job(self.threads, self.progress, data.subjects.height, "Averaging") as running:
            means = self.posterior.native(running, most=most).cohort_means(running, request)
        return means.reshape(settings.chains, -1, len(times))

    def final_draws(self, data: EventData) -> Floats:
        """[chain, draw, subject]: the cumulative intensity at each subject's exit."""
        request = self._request(data, "cumulative", *at_exit(data))
        # Noise from changing completions would hide slow mixing.
        request = request._replace(cohorts=request.cohorts[:1])
        with job(self.threads) as running:
            values = self.posterior.native(running).curves(running, request, None)
        return self.posterior.by_chain(values, data.subjects.height)

    def reduced(
        self, quantity: str, times: Floats | None, level: float | None, data: EventData
    ) -> tuple[pl.DataFrame, Floats]:
        subjects, settings = data.subjects.height, self.posterior.settings
        steps = self.posterior.layout.steps if times is None else times
        width = 5 if level else 5 * settings.chains * settings.draws
        memory.require(
            12 * subjects * len(steps) * width * (3 if quantity == "incidence" else 1),
            f"A table of {subjects:,} subjects at {len(steps):,} times",
            "Ask for fewer `times` or subjects" + (", or summaries." if level is None else "."),
        )
        if times is None:
            offsets, times = _steps_until_exit(steps, data)
            counts, listed = np.diff(offsets), times
        else:
            offsets, counts, listed = (
                SHARED,
                np.full(subjects, len(times)),
                np.tile(times, subjects),
            )
        ids = data.subjects["id"].gather(np.repeat(np.arange(subjects, dtype=np.uint32), counts))
        request = self._request(data, quantity, offsets, times)
        with job(self.threads, self.progress, subjects, "Predicting") as running:
            native = self.posterior.native(running, with_deaths=quantity == "incidence")
            values = native.curves(running, request, level)
        return pl.DataFrame({"id": ids, "time": listed}), values

    def _request(self, data: EventData, quantity: str, offsets: Indices, times: Floats) -> Request:
        return Request(self.posterior.cohorts(data, self.threads), [], offsets, times, quantity)


def at_exit(data: EventData) -> tuple[Indices, Floats]:
    return np.arange(data.subjects.height + 1, dtype=np.uint32), data.subjects["exit"].to_numpy()


def _steps_until_exit(steps: Floats, data: EventData) -> tuple[Indices, Floats]:
    """The steps inside each subject's follow-up, then its exit."""
    entry, exits = data.subjects["entry"].to_numpy(), data.subjects["exit"].to_numpy()
    first = np.searchsorted(steps, entry, "right")
    counts = np.searchsorted(steps, exits) - first + 1
    times = np.append(steps, 0.0)[ranges(first, counts)]
    ends = counts.cumsum()
    times[ends - 1] = exits
    return np.concatenate([[0], ends]).astype(np.uint32), times
