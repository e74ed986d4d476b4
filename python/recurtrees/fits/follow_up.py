"""What was seen after some starts, to train a forecast or to score one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recurtrees._base.arrays import Flags, Floats, SpellArrays
from recurtrees._base.sorted_keys import Keys, Positions, keys_of
from recurtrees._tables.clock import elapsed
from recurtrees.data.cohort import Cohort, spell_arrays


@dataclass(frozen=True, eq=False)
class FollowUp:
    """From each start until its subject's first gap or exit."""

    spells: SpellArrays
    ends: Keys
    subject: Positions
    start: Floats
    spell: Positions
    """The spell that goes on just after the start or, if none does, the one that ends then."""
    last_spell: Positions

    @staticmethod
    def after(data: Cohort, subject: Positions, start: Floats) -> "FollowUp":
        """Each start must lie in a spell of its subject, or at an end of one."""
        spells = spell_arrays(data)
        ends = keys_of(data.spells["subject"].to_numpy(), spells.stop)
        upcoming = np.searchsorted(ends, keys_of(subject, start), "right")
        goes_on = upcoming < spells.offsets[subject + 1]
        goes_on &= spells.start[np.minimum(upcoming, len(ends) - 1)] <= start
        spell = upcoming - ~goes_on
        breaks = np.roll(spells.start, -1) != spells.stop
        breaks[spells.offsets[1:] - 1] = True
        return FollowUp(spells, ends, subject, start, spell, _next(breaks)[spell])

    @cached_property
    def length(self) -> Floats:
        return elapsed(self.spells.stop[self.last_spell], self.start)

    @property
    def died(self) -> Flags:
        """Whether death is what ends it."""
        is_exit = self.last_spell == self.spells.offsets[self.subject + 1] - 1
        return np.asarray(is_exit & self.spells.death[self.subject])

    @property
    def first_event(self) -> Floats:
        """The wait for it, or infinity if none was seen."""
        spell = _next(self.spells.events > 0)[self.spell]
        is_seen = (spell <= self.last_spell) & (self.length > 0)
        stop = self.spells.stop[np.minimum(spell, self.last_spell)]
        return np.where(is_seen, elapsed(stop, self.start), np.inf)

    def totals(self, wait: float) -> tuple[Floats, Floats]:
        """The events and the time in stays that were seen within `wait` of each start."""
        until = np.minimum(elapsed(self.start, -wait), self.spells.stop[self.last_spell])
        spell = np.searchsorted(self.ends, keys_of(self.subject, until))
        events, stays = self._running_totals(spell, until) - self._at_start
        return events, stays

    @cached_property
    def _at_start(self) -> Floats:
        return self._running_totals(self.spell, self.start)

    @cached_property
    def _before_spells(self) -> Floats:
        spells = self.spells
        amounts = np.array([spells.events, (spells.stop - spells.start) * ~spells.at_risk])
        return np.asarray(amounts.cumsum(axis=1) - amounts)

    def _running_totals(self, spell: Positions, time: Floats) -> Floats:
        spells = self.spells
        events = spells.events[spell] * (time >= spells.stop[spell])
        stays = (time - spells.start[spell]) * ~spells.at_risk[spell]
        return np.asarray(self._before_spells[:, spell] + [events, stays])


def _next(flags: Flags) -> Positions:
    """The first true position at or after each, or else the length."""
    positions = np.where(flags, np.arange(len(flags)), len(flags))
    return np.asarray(np.minimum.accumulate(positions[::-1])[::-1])
