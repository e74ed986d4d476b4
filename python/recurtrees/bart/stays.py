"""How long the stays after events last."""

import numpy as np
import polars as pl

from recurtrees.data.arrays import spell_arrays
from recurtrees.data.event_data import EventData
from recurtrees.kaplan_meier import kaplan_meier


def stay_distribution(data: EventData) -> pl.DataFrame:
    """length, longer: the Kaplan-Meier chance of a longer stay. Exit and death censor a stay, and
    the longest stay takes whatever chance is left."""
    spells = spell_arrays(data)
    last = np.zeros(len(spells.stop), np.bool_)
    last[spells.offsets[1:] - 1] = True
    unfinished = np.zeros_like(last)
    unfinished[last] = (data.subjects["in_stay"] | data.subjects["death"]).to_numpy()
    event = np.flatnonzero(spells.events)
    after = np.where(last[event], event, event + 1)
    end = np.where(
        ~spells.at_risk[after] & (spells.start[after] == spells.stop[event]), after, event
    )
    lengths, longer = kaplan_meier(spells.stop[end] - spells.stop[event], ~unfinished[end])
    return pl.DataFrame({"length": lengths, "longer": longer})
