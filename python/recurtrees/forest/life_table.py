"""Expected events, chances and time in stays, from the rates in successive periods."""

from dataclasses import dataclass

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions
from recurtrees.forest.outcomes import periods_covered


@dataclass(frozen=True, eq=False)
class LifeTable:
    """Within a period, and past the last, every hazard is constant."""

    ends: Floats
    rates: dict[str, Floats]
    """Starts by periods, under the names of `Outcomes`. An absent rate is zero."""

    def take(self, rows: Positions) -> "LifeTable":
        return LifeTable(self.ends, {name: rate[rows] for name, rate in self.rates.items()})

    def within(self, wait: Floats) -> Floats:
        """mean, p_event, p_death and stay_time. The last axis of `wait` is the starts'."""
        shares, rate = periods_covered(wait, self.ends), self._rate
        alive, leaving = (
            _entrants(rate("deaths"), shares),
            rate("first_events") + rate("deaths_first"),
        )
        mean = (alive * rate("events")).sum(axis=-1)
        first_events = rate("first_events") / np.maximum(leaving, 1)
        p_event = (_entrants(leaving, shares) * first_events).sum(axis=-1)
        p_death = (alive * rate("deaths").clip(max=1)).sum(axis=-1)
        stay_time = (alive * rate("stay_time")).sum(axis=-1)
        # Each rate is shrunk by itself, so the bounds between them hold only nearly.
        p_event = np.minimum(p_event, mean.clip(max=1))
        return np.array([mean, p_event, p_death.clip(max=1), np.minimum(stay_time, wait)])

    def chance_of_death(self, wait: Floats) -> Floats:
        return np.asarray(self.within(wait)[2])

    def _rate(self, name: str) -> Floats:
        return self.rates.get(name, np.zeros_like(self.rates["events"]))


def _entrants(leaving: Floats, shares: Floats) -> Floats:
    """The expected number of entries into each period, of which a share counts in part.

    `leaving` is the chance that one who enters a period does not finish it.
    """
    leaving = leaving.clip(1e-300, 1 - 1e-12)
    log_staying = np.log1p(-leaving)
    entering = np.exp(log_staying.cumsum(axis=-1) - log_staying)
    return np.asarray(entering * -np.expm1(log_staying * shares) / leaving)
