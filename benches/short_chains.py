"""The default run of many short chains against 16 long ones, on real cohorts.

    python benches/short_chains.py [TASK ...]

The quantity is 200 subjects' cumulative intensity at the median exit. The gap is the root mean
square difference of their posterior means in posterior sd, less both runs' Monte Carlo variance.
"""

import sys
import warnings

import numpy as np
import recurtrees as rt
from r_cohorts import TASKS
from recurtrees._stats import convergence

LONG = {"chains": 16, "warmup": 2000, "draws": 100, "thin": 10, "seed": 99}
MOST_FITTED, WATCHED = 1000, 200


def draws(data, **run):
    """[chain, draw, subject]."""
    fit, few = rt.fit_bart(data, progress=False, **run), data.take(range(WATCHED))
    table = fit.cumulative_intensity(few, data.subjects["exit"].median(), draws=True)
    return np.moveaxis(table["value"].to_numpy().reshape(WATCHED, fit.runs["chains"][0], -1), 0, 2)


def error(values):
    return values.mean(axis=1).var(axis=0, ddof=1) / len(values)


def width(values):
    return np.diff(np.quantile(values, [0.025, 0.975], axis=(0, 1)), axis=0)


warnings.simplefilter("ignore")
for name in sys.argv[1:] or ["hf_action", "nafld_tests"]:
    data = TASKS[name].load()[0]
    data = data.take(range(min(data.subjects.height, MOST_FITTED)))
    short, long = draws(data), draws(data, **LONG)
    squares = (short - long.mean(axis=(0, 1))).mean(axis=(0, 1)) ** 2 - error(short) - error(long)
    gap = np.sqrt(max(np.mean(squares / long.var(axis=(0, 1))), 0))
    ratio, rhat = np.mean(width(short) / width(long)), np.median(convergence.rhat(long[:4]))
    print(f"{name}: {len(short)} chains, gap {gap:.2f} sd, widths {ratio:.2f} times the long ones'")
    print(f"  four long chains have R-hat {rhat:.3f}", flush=True)
