"""A forecast's chance of at least one event, beside what followed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import Positions
from recurtrees._tables.units import Length
from recurtrees.data.event_data import At, EventData
from recurtrees.evaluation.first_events import FirstEvents
from recurtrees.evaluation.predictions import ScoredModel
from recurtrees.fits.follow_up import FollowUp
from recurtrees.fits.starts import Starts, read_starts


def asks_for_forecast(data: EventData, horizon: Length | None, at: At) -> bool:
    return horizon is not None or at is not None or "since" in data.subjects


def scored_starts(data: EventData, at: At) -> Starts:
    """Those after which something is seen. Data from `since` has none before its period."""
    is_later_period = "since" in data.subjects
    if at is None and is_later_period:
        at = data.subjects.select("id", "since")
    starts = read_starts(data, at)
    kept = FollowUp.after(data, starts.subject, starts.time).length > 0
    if is_later_period:
        kept &= starts.time >= data.subjects["since"].to_numpy()[starts.subject]
    if not kept.any():
        period = ", within the period that `since` began" if is_later_period else ""
        raise DataError(f"No subject is under observation just after `at`{period}.")
    return Starts(data, starts.subject[kept], starts.time[kept])


def as_at(starts: Starts) -> pl.DataFrame:
    """An `at` that gives these starts again."""
    ids = starts.data.subjects["id"].gather(starts.subject)
    return pl.DataFrame({"id": ids, "time": starts.time})


@dataclass(frozen=True, eq=False)
class ScoredForecast:
    chances: Floats
    outcomes: FirstEvents
    horizon: float

    @staticmethod
    def of(model: ScoredModel, data: EventData, horizon: Length | None, at: At) -> "ScoredForecast":
        if "since" in data.subjects and horizon is None:
            raise DataError("Data from `since` scores forecasts, so give a `horizon`.")
        if horizon is None or (at is None and "since" not in data.subjects):
            raise DataError(
                "Scoring a forecast needs both `horizon` and `at`, a time within follow-up: "
                "nothing is observed after exit."
            )
        horizon, data = data.length(horizon, "horizon"), replace(data, with_entrants=None)
        starts = scored_starts(data, at)
        asked = as_at(starts)
        whole = replace(data, subjects=data.subjects.drop("since", strict=False))
        forecast = model.without_intervals("forecast", whole, horizon=horizon, at=asked)
        chances = forecast.join(asked, "id", "semi", maintain_order="left")["p_event"].to_numpy()
        if len(chances) != len(starts) or not ((chances >= 0) & (chances <= 1)).all():
            raise DataError("`forecast` must give one `p_event` for each start, in order.")
        seen = FollowUp.after(data, starts.subject, starts.time)
        return ScoredForecast(
            chances.astype(np.float64), FirstEvents.within(horizon, seen), horizon
        )

    def complete(self) -> "ScoredForecast":
        if not self.outcomes.reach_horizon:
            raise DataError(
                "No subject stays under observation without an event for the whole horizon of "
                f"{self.horizon:g}; the longest does for {self.outcomes.wait.max():g}. "
                "Shorten `horizon`."
            )
        return self

    def weights(self, copies: Floats) -> Floats:
        """From each subject's copies in a sample."""
        return self.outcomes.weights(copies[self.outcomes.subject])

    def scores(self, copies: Floats) -> dict[str, float]:
        """AUC and Brier score, or NaN where the sample does not define them."""
        weights, happened = self.weights(copies), self.outcomes.happened
        cases, controls = (np.bincount(self._rank, weights * x) for x in (happened, ~happened))
        concordant = (cases * (controls.cumsum() - controls / 2)).sum()
        with np.errstate(invalid="ignore"):
            return {
                "auc": concordant / (cases.sum() * controls.sum()),
                "brier": (weights * (happened - self.chances) ** 2).sum() / weights.sum(),
            }

    @cached_property
    def _rank(self) -> Positions:
        return np.unique(self.chances, return_inverse=True)[1]
