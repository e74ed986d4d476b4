"""Time `from_events`, `from_intervals` and `person_periods` on shuffled rows.

python benches/constructors.py [subjects ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import recurtrees as rt


def timed(label, function, *args, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*args, **options)
    print(f"  {label}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s CPU)")
    return result


def measure(subjects):
    print(f"{subjects:,} subjects")
    data = timed("simulate.proportional", rt.simulate.proportional, subjects).data
    names = list(data.covariates)
    rows = data.intervals.sample(fraction=1, shuffle=True, seed=0)
    people = rows.filter(stop=1800).select("id", *names, exit="stop")
    events = rows.filter(event=1).select("id", time="stop")
    timed(f"from_events, {len(events):,} events", rt.from_events, people, events, covariates=names)
    timed(f"from_intervals, {len(rows):,} rows", rt.from_intervals, rows, covariates=names)
    with tempfile.TemporaryDirectory() as folder:
        periods = data.person_periods(360)
        timed("person_periods(360) to Parquet", periods.sink_parquet, Path(folder) / "rows.parquet")


if __name__ == "__main__":
    for subjects in sys.argv[1:] or [100_000, 1_000_000]:
        measure(int(subjects))
