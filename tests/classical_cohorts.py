"""Cohorts for the tests of the classical estimators and the scores."""

import warnings

import numpy as np
import polars as pl
import recurtrees as rt
from hypothesis import strategies as st


def quietly(build, *args, **named):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rt.DataWarning)
        return build(*args, **named)


def with_gaps(seed, count, tied=True, deaths=True):
    """Late entry, gaps, double events and a covariate that changes."""
    random, rows = np.random.default_rng(seed), []
    length = (lambda: random.integers(1, 4)) if tied else (lambda: random.uniform(0.1, 3))
    for subject in range(count):
        time, spells = length() * (random.random() < 0.3), random.integers(1, 7)
        x, arm = random.normal(), "abc"[subject % 3]
        for spell in range(spells):
            stop = time + length()
            event = random.choice([0, 1, 2], p=[0.45, 0.5, 0.05]) if subject else 0
            died = deaths and spell == spells - 1 and random.random() < 0.3
            rows.append((subject, float(time), float(stop), event, died, x, arm, random.normal()))
            time = stop + length() * (random.random() < 0.2)
    names = ["id", "start", "stop", "event", "death", "x", "arm", "z"]
    frame = pl.DataFrame(rows, names, orient="row")
    return quietly(rt.from_intervals, frame, death="death", covariates=names[5:], counts=True)


def with_stays(seed, count, wait, stay=0.0, mortality=None, censor=(5, 15), tick=None):
    """`wait(random, x, prior)` draws the time at risk to the next event, and `mortality(x, prior)`
    is the hazard of death. Stays are exponential with mean `stay`."""
    random = np.random.default_rng(seed)
    snap = (lambda t: t) if tick is None else (lambda t: np.ceil(t / tick) * tick)
    x, exit = random.integers(0, 2, count), snap(random.uniform(*censor, count))
    died, free, now = np.zeros(count, bool), np.zeros(count), np.zeros(count)
    active, events = np.arange(count), []
    while len(active):
        prior, size = len(events), len(active)
        time = free[active] + snap(wait(random, x[active], prior))
        if mortality:
            end = now[active] + snap(random.exponential(1 / mortality(x[active], prior), size))
            dies = end < np.minimum(time, exit[active])
            exit[active[dies]], died[active[dies]] = end[dies], True
        active, time = active[time <= exit[active]], time[time <= exit[active]]
        now[active], free[active] = time, time + snap(random.exponential(stay, len(active)))
        events.append(pl.DataFrame({"id": active, "time": time, "until": free[active]}))
    subjects = pl.DataFrame({"id": np.arange(count), "exit": exit, "died": died, "x": x})
    return quietly(
        rt.from_events, subjects, pl.concat(events), until="until", death="died", covariates=["x"]
    )


def steady(random, x, prior):
    return random.exponential(4 / np.exp(0.7 * x))


def mortal(x, prior):
    return 0.05 * np.exp(0.8 * x)


def cohorts(least, most):
    seeds, counts = st.integers(0, 10_000), st.integers(least, most)
    stays = st.builds(
        with_stays,
        seeds,
        counts,
        st.just(steady),
        st.just(1.0),
        st.sampled_from([None, mortal]),
        tick=st.sampled_from([None, 1.0]),
    )
    return st.builds(with_gaps, seeds, counts, st.booleans(), st.booleans()) | stays


def assert_no_nan(frame):
    for column in frame.select(pl.selectors.float()):
        assert not column.is_nan().any(), column.name
