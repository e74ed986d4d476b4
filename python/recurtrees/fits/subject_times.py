"""The rows of a table of predictions."""

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._runtime import memory
from recurtrees.data.event_data import EventData


def subject_times(data: EventData, times: Floats) -> pl.DataFrame:
    """id, time, by subject and then time. Refuses a table that cannot fit in memory."""
    count = data.subjects.height
    memory.require(
        56 * count * len(times),
        f"A table of {count:,} subjects at {len(times):,} times",
        "Ask for fewer times, or for the subjects in batches.",
    )
    ids = data.subjects["id"].gather(np.arange(count, dtype=np.uint32).repeat(len(times)))
    return pl.DataFrame({"id": ids, "time": np.tile(times, count)})
