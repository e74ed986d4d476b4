"""What a concordance compares: the subjects' observed rates, and predictions at one time."""

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees.data.cohort import spell_arrays
from recurtrees.data.event_data import EventData


def observed_rates(data: EventData) -> Floats:
    """Each subject's events per unit of observed time, stays included."""
    spells = spell_arrays(data)
    first = spells.offsets[:-1]
    # Summing the spells' lengths instead would break ties between equal rates by rounding.
    gaps = spells.start - np.roll(spells.stop, 1)
    gaps[first] = 0
    observed = spells.stop[spells.offsets[1:] - 1] - spells.start[first]
    observed -= np.add.reduceat(gaps, first)
    return np.asarray(np.add.reduceat(spells.events, first) / observed)


def common_time(data: EventData) -> float:
    """The one time at which predictions are ranked: the median exit or, if later, the median
    event time."""
    event_times = data.spells["stop"].filter(data.spells["event"] > 0)
    times = (data.subjects["exit"], event_times)
    return max(float(np.median(values.to_numpy())) for values in times if len(values))
