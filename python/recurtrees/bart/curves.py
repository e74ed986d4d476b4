"""Quantities along subjects' own histories."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.sorted_keys import ranges
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees.bart.layout import CohortArrays
from recurtrees.bart.native import ALL_DRAWS, Draws, Summary, native
from recurtrees.bart.posterior import Posterior
from recurtrees.data.event_data import EventData
from recurtrees.fits.effects import CohortMean
from recurtrees.fits.starts import Starts

SUBJECT_DRAWS, LEAST_DRAWS, MOST_DRAWS = 10_000_000, 200, 1200
INCIDENCES = ("S", "F1", "F2")
SHARED: Indices = np.empty(0, np.uint32)


class Request(NamedTuple):
    draws: list[int]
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
    execution: Execution

    def by_subject(
        self, quantity: str, times: Floats | None, summary: Summary, data: EventData
    ) -> pl.DataFrame:
        """id, time and the summaries or the draws."""
        keys, values = self._reduced(quantity, times, summary, data)
        return summary.frame(keys, values, Draws.of(self.posterior))

    def incidence(self, times: Floats, summary: Summary, data: EventData) -> pl.DataFrame:
        eventless = observed_from(data.with_events([]), self.posterior.layout.start)
        keys, values = self._reduced("incidence", times, summary, eventless)
        values = values.reshape(keys.height, len(INCIDENCES), -1)
        frames = {
            name: summary.frame(keys, values[:, index], Draws.of(self.posterior))
            for index, name in enumerate(INCIDENCES)
        }
        if summary.draws:
            draws = {name: frame["value"] for name, frame in frames.items()}
            return frames["S"].drop("value").with_columns(**draws)
        return keys.with_columns(
            *(frame["mean"].alias(name) for name, frame in frames.items()),
            *(
                frame[end].alias(f"{name}_{end}")
                for name, frame in frames.items()
                for end in ("lower", "upper")
                if end in frame
            ),
        )

    def log_likelihood(self, data: EventData) -> pl.DataFrame:
        request = self._request(data, "log_likelihood", *_at_exit(data))
        with self.execution.job(data.subjects.height, "Scoring") as running:
            values = native(self.posterior).log_mean_exp(running, request)
        return data.subjects.select("id").with_columns(log_likelihood=values)

    def cohort_mean(
        self, quantity: str, times: Floats, data: EventData, reference: EventData | None = None
    ) -> CohortMean:
        """Long runs and large cohorts use evenly spaced draws, not all."""
        most = int(np.clip(SUBJECT_DRAWS // data.subjects.height, LEAST_DRAWS, MOST_DRAWS))
        draws = Draws.of(self.posterior, most)
        memory.require(
            8 * 65 * len(draws.numbers) * len(times),
            f"A cohort mean at {len(times):,} times",
            "Ask for fewer `times`.",
        )
        request = self._request(data, quantity, SHARED, times)._replace(draws=draws.numbers)
        if reference is not None:
            references = self.posterior.cohorts(reference, self.execution.threads)
            request = request._replace(references=references)
        with self.execution.job(data.subjects.height, "Averaging") as running:
            means = native(self.posterior).cohort_means(running, request)
        return CohortMean(means.reshape(-1, len(times)), draws.labels)

    def final_draws(self, data: EventData) -> Floats:
        """[chain, draw, subject]: the cumulative intensity at each subject's exit."""
        request = self._request(data, "cumulative", *_at_exit(data))
        # Noise from changing completions would hide slow mixing.
        request = request._replace(cohorts=request.cohorts[:1])
        with self.execution.job() as running:
            values = native(self.posterior).curves(running, request, ALL_DRAWS)
        by_subject = values.reshape(data.subjects.height, self.posterior.settings.chains, -1)
        return np.moveaxis(by_subject, 0, 2)

    def frailties(self, starts: Starts, draws: Draws) -> Floats:
        """[start, shape or rate, draw] of the Gamma that the past up to each start leaves."""
        subjects = np.arange(starts.data.subjects.height + 1)
        offsets = np.searchsorted(starts.subject, subjects).astype(np.uint32)
        request = self._request(starts.data, "frailty", offsets, starts.time)
        with self.execution.job() as running:
            values = native(self.posterior).curves(
                running, request._replace(draws=draws.numbers), ALL_DRAWS
            )
        return values.reshape(len(starts), 2, -1)

    def _reduced(
        self, quantity: str, times: Floats | None, summary: Summary, data: EventData
    ) -> tuple[pl.DataFrame, Floats]:
        subjects = data.subjects.height
        steps = self.posterior.layout.steps if times is None else times
        width = 5 * (summary.width(Draws.of(self.posterior)) if summary.draws else 1)
        memory.require(
            12 * subjects * len(steps) * width * (3 if quantity == "incidence" else 1),
            f"A table of {subjects:,} subjects at {len(steps):,} times",
            "Ask for fewer `times` or subjects" + (", or summaries." if summary.draws else "."),
        )
        if times is None:
            offsets, times = _steps_until_exit(steps, data)
            counts, listed = np.diff(offsets), times
        else:
            offsets, counts = SHARED, np.full(subjects, len(times))
            listed, times = np.tile(times, subjects), data.snapped(times)
        ids = data.subjects["id"].gather(np.repeat(np.arange(subjects, dtype=np.uint32), counts))
        request = self._request(data, quantity, offsets, times)
        with self.execution.job(subjects, "Predicting") as running:
            values = native(self.posterior).curves(running, request, summary)
        return pl.DataFrame({"id": ids, "time": listed}), values

    def _request(self, data: EventData, quantity: str, offsets: Indices, times: Floats) -> Request:
        cohorts = self.posterior.cohorts(data, self.execution.threads)
        return Request(Draws.of(self.posterior).numbers, cohorts, [], offsets, times, quantity)


def observed_from(data: EventData, start: float) -> EventData:
    """A made-up history with nobody at risk before `start`, of which the model knows nothing."""
    if start <= 0:
        return data
    at_risk = pl.col("stop") > start
    spells = data.spells.with_columns(
        start=pl.when(at_risk).then(pl.col("start").clip(start)).otherwise("start"),
        # The last spell must reach the start, since after it the subject is at risk.
        stop=pl.when(pl.col("event") == 0).then(pl.col("stop").clip(start)).otherwise("stop"),
        at_risk=at_risk,
    )
    waiting = spells.filter(pl.col("stop") < start, pl.col("subject").is_last_distinct())
    waiting = waiting.with_columns(start="stop", stop=start, event=pl.lit(0, pl.UInt32))
    spells = pl.concat([spells, waiting]).sort("subject", maintain_order=True).rechunk()
    return replace(
        data, spells=spells, subjects=data.subjects.with_columns(pl.col("exit").clip(start))
    )


def _at_exit(data: EventData) -> tuple[Indices, Floats]:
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
