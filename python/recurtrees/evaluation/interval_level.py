"""`calibrate_level`."""

from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import Times, number_between
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError, warn
from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees.data.event_data import EventData
from recurtrees.evaluation.folds import Fitter, subject_folds
from recurtrees.evaluation.predictions import ScoredModel
from recurtrees.evaluation.scores import scored_times

# Enough to fix a 95% share within about half a point.
MAX_SUBJECTS = 2000
BLOCK_CURVE_POINTS = 2000


def calibrate_level(
    fitter: Fitter,
    data: EventData,
    folds: int | str = 5,
    *,
    coverage: float = 0.95,
    times: Times | None = None,
    seed: int = 0,
    executor: ExecutorLike | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> float:
    """The level at which in-sample intervals of the cumulative intensity hold the out-of-fold
    means a share `coverage` of the time.

    Each subject counts at the `times` within its follow-up. A large cohort is sampled for the
    comparison, but not for the fits. `fitter`, `data`, `folds`, `seed`, `executor`, `threads` and
    `progress` are as in `cross_validate`, with folds of subjects.
    """
    coverage = number_between("coverage", coverage, 0, 1)
    split = subject_folds(fitter, data, folds, seed)
    times, count = scored_times(data, times), data.subjects.height
    sample = np.random.default_rng([seed, 1]).choice(count, min(count, MAX_SUBJECTS), replace=False)
    compared = data.take(np.sort(sample))
    in_sample = ScoredModel(fitter(data), Execution(threads))
    method = getattr(in_sample.fit, "cumulative_intensity", None)
    if method is None or "draws" not in signature(method).parameters:
        raise DataError("`calibrate_level` needs a model with posterior draws, such as `fit_bart`.")

    execution = Execution(threads, progress, executor)
    scorer = partial(_held_out_means, compared.subjects["id"], times, threads)
    parts = [part for part in split.run(scorer, execution) if part is not None]
    means = pl.concat(parts).sort("id", "time")["mean"].to_numpy().reshape(-1, len(times))

    needed, size = [], max(BLOCK_CURVE_POINTS // len(times), 1)
    for block in np.split(np.arange(len(means)), range(size, len(means), size)):
        part = compared.take(block)
        table = in_sample.call("cumulative_intensity", part, times, draws=True)
        draws = table["value"].to_numpy().reshape(len(block), len(times), -1)
        # Until a subject has been at risk every draw is zero, and any interval would hold.
        counted = (times <= part.times_of(None)[:, None]) & (np.ptp(draws, axis=2) > 0)
        needed.append(_levels_that_hold(draws[counted], means[block][counted]))
    levels = np.concatenate(needed)
    if not len(levels):
        raise DataError("No subject has been at risk by any of `times` within its follow-up.")
    level, step = np.quantile(levels, coverage, method="inverted_cdf"), 1 / draws.shape[2]
    if level >= 1:
        warn(
            f"Even the full range of the draws holds only {np.mean(levels < 1):.0%} of the "
            "out-of-fold means, so the level returned covers less than asked. Run longer chains."
        )
    return float(np.clip(level, step / 2, 1 - step / 2))


def _held_out_means(
    ids: pl.Series, times: Floats, threads: int | None, fit: Any, _: EventData, held_out: EventData
) -> pl.DataFrame | None:
    rows = held_out.subjects["id"].is_in(ids.implode()).arg_true().to_numpy()
    if not len(rows):
        return None
    curves = ScoredModel(fit, Execution(threads)).call(
        "cumulative_intensity", held_out.take(rows), times
    )
    return pl.DataFrame(curves.select("id", "time", "mean"))


def _levels_that_hold(draws: Floats, values: Floats) -> Floats:
    """The least level whose equal-tailed interval of each row of draws holds its value."""
    shares = np.linspace(0, 1, draws.shape[1])
    places = [
        np.interp(value, row, shares) for value, row in zip(values, np.sort(draws), strict=True)
    ]
    return np.array([abs(2 * place - 1) for place in places])
