"""How long stays last."""

from dataclasses import dataclass

import numpy as np

from recurtrees._base.arrays import Flags, Floats
from recurtrees._base.sorted_keys import Positions
from recurtrees._stats.kaplan_meier import kaplan_meier
from recurtrees.data.cohort import Cohort, spell_arrays


@dataclass(frozen=True, eq=False)
class StayLengths:
    """A Kaplan-Meier curve, in which no stay has length 0. Exit and death censor a stay, and the
    longest stay takes whatever chance is left."""

    lengths: Floats
    longer: Floats
    """The chance of a longer stay than each of `lengths`."""

    @staticmethod
    def after_events(data: Cohort) -> "StayLengths":
        spells, last = spell_arrays(data), _is_last(data)
        event = np.flatnonzero(spells.events)
        after = np.where(last[event], event, event + 1)
        is_stay = ~spells.at_risk[after] & (spells.start[after] == spells.stop[event])
        end = np.where(is_stay, after, event)
        return _curve(data, spells.stop[end] - spells.stop[event], end, np.ones_like(is_stay))

    @staticmethod
    def at_entry(data: Cohort) -> "StayLengths":
        """What is left of the stay in which a subject's follow-up begins."""
        spells = spell_arrays(data)
        first = spells.offsets[:-1]
        is_stay = ~spells.at_risk[first]
        return _curve(data, (spells.stop - spells.start)[first] * is_stay, first, is_stay)

    def chance_of_longer(self, lengths: Floats) -> Floats:
        return np.append(1, self.longer)[np.searchsorted(self.lengths, lengths, "right")]

    def quantiles(self, count: int) -> Floats:
        """Equally likely lengths, ascending."""
        shares = (np.arange(count) + 0.5) / count
        return np.asarray(self.lengths[np.searchsorted(1 - self.longer, shares)])


def _is_last(data: Cohort) -> Flags:
    return np.asarray(np.diff(data.spells["subject"].to_numpy(), append=-1) != 0)


def _curve(data: Cohort, lengths: Floats, end: Positions, can_go_on: Flags) -> StayLengths:
    """`end` is the spell with which each stay was last seen."""
    cut_short = (data.subjects["in_stay"] | data.subjects["death"]).to_numpy()
    unfinished = _is_last(data) & cut_short[data.spells["subject"].to_numpy()]
    return StayLengths(*kaplan_meier(lengths, ~(unfinished[end] & can_go_on)))
