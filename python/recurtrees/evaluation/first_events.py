"""Whether an event came within a horizon, when some of the waits for one are censored."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from recurtrees._base import ties
from recurtrees._base.arrays import Flags, Floats
from recurtrees._base.sorted_keys import Positions, run_starts
from recurtrees.fits.follow_up import FollowUp


@dataclass(frozen=True, eq=False)
class FirstEvents:
    """An outcome for each of some starts, sorted by subject."""

    subject: Positions
    wait: Floats
    """Until the first event, death or the horizon, which settle the outcome, or else until a gap
    or exit."""
    settled: Flags
    happened: Flags

    @staticmethod
    def within(horizon: float, seen: FollowUp) -> "FirstEvents":
        wait = np.minimum(seen.first_event, seen.length)
        wait = ties.snapped(wait, np.array([horizon]), ties.magnitude(seen.start))
        happened = np.isfinite(seen.first_event) & (wait <= horizon)
        settled = happened | (wait >= horizon) | seen.died
        return FirstEvents(seen.subject, np.minimum(wait, horizon), settled, happened)

    def take(self, rows: Positions) -> "FirstEvents":
        return FirstEvents(**{x.name: getattr(self, x.name)[rows] for x in fields(self)})

    @property
    def subjects(self) -> int:
        return int(run_starts(self.subject).sum())

    @property
    def reach_horizon(self) -> bool:
        """Otherwise the chance of an event by the horizon cannot be estimated."""
        return bool(self.settled[self.wait == self.wait.max()].all())

    def weights(self, copies: Floats | None = None) -> Floats:
        """Each start's copies over its chance of being seen until it is settled, or 0 if it was
        not. They add up to the number of copies."""
        copies = np.ones(len(self.wait)) if copies is None else copies
        at_risk, unsettled, _ = self._life_table(copies)
        return np.asarray(copies * self.settled * (copies.sum() * unsettled / at_risk)[self._rank])

    def incidence(self) -> tuple[float, float]:
        """Aalen and Johansen's estimate, and its infinitesimal jackknife error by subject."""
        rank = self._rank
        at_risk, unsettled, hazard = self._life_table(np.ones(len(rank)))
        rises = unsettled * np.bincount(rank, self.happened) / at_risk
        by_event = unsettled / at_risk
        by_settling = (rises.sum() - rises.cumsum()) / np.maximum(at_risk * (1 - hazard), 1)
        expected = (rises / at_risk - by_settling * hazard).cumsum()
        influence = (
            self.happened * by_event[rank] - self.settled * by_settling[rank] - expected[rank]
        )
        by_subject = np.add.reduceat(influence, np.flatnonzero(run_starts(self.subject)))
        return float(rises.sum().clip(max=1)), float(np.sqrt(np.square(by_subject).sum()))

    @cached_property
    def _rank(self) -> Positions:
        return np.unique(self.wait, return_inverse=True)[1]

    def _life_table(self, copies: Floats) -> tuple[Floats, Floats, Floats]:
        """At each distinct wait: the copies at risk, the chance of being unsettled just before it,
        and the hazard of being settled."""
        at_risk = np.bincount(self._rank, copies)[::-1].cumsum()[::-1].clip(1)
        hazard = np.bincount(self._rank, copies * self.settled) / at_risk
        return at_risk, np.append(1, np.cumprod(1 - hazard)[:-1]), hazard
