"""The convergence panels of Sparapani et al.'s supplementary Figure 20."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import checked_seed
from recurtrees._base.errors import DataError
from recurtrees._stats import convergence
from recurtrees.bart.model import BartFit
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.plot.canvas import GUIDE, labelled, new_figure
from recurtrees.plot.curves import partial_dependence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUBJECTS, TIMES, COHORT = 10, 30, 500


def diagnostics(
    fit: BartFit, data: EventData, variable: str | None = None, *, seed: int = 0, axes: Any = None
) -> Any:
    """Four panels on the convergence of the sum of trees f in a BART `fit`.

    They are the partial dependence on `variable` (by default the most important covariate), the
    autocorrelations and traces at one random time per subject, and Geweke's Z over time. Each
    colour is one of ten subjects of `data`, drawn with `seed`. It draws on four `axes`, or on new
    ones, and returns them as a 2 by 2 array.
    """
    if not isinstance(fit, BartFit):
        raise DataError(f"`diagnostics` needs a result of `fit_bart`, not {type(fit).__name__}.")
    if axes is not None and np.size(axes) != 4:
        raise DataError("`axes` must be four axes, as from `pyplot.subplots(2, 2)`.")
    data, rng = require_event_data(data), np.random.default_rng(checked_seed(seed))
    cohort = _sample(data, COHORT, rng)
    effect = _effect(fit, cohort, variable)
    watched = _sample(cohort, SUBJECTS, rng)
    axes = new_figure(10, 7).subplots(2, 2) if axes is None else np.reshape(axes, (2, 2))
    if effect is None:
        axes[0, 0].set_axis_off()
    else:
        partial_dependence(effect, ax=axes[0, 0])
        axes[0, 0].set_ylabel(f"Partial dependence of f at time {effect['time'][0]:g}")
    lags = labelled(axes[0, 1], "Lag", "Autocorrelation of f")
    traces = labelled(axes[1, 0], "Draw, chain after chain", "f")
    geweke = labelled(axes[1, 1], "Time", "Geweke's Z of f")
    for row, (entry, leaves) in enumerate(watched.subjects.select("entry", "exit").rows()):
        times = np.unique(np.linspace(max(entry, 0), max(leaves, 0), TIMES + 1)[1:])
        draws = fit.intensity(watched.take([row]), times, scale="f", draws=True, progress=False)
        values = draws["value"].to_numpy().reshape(len(times), draws["chain"].n_unique(), -1)
        values = values.transpose(1, 2, 0)
        one_time = values[..., [rng.integers(len(times))]]
        lags.plot(convergence.autocorrelation(one_time), linewidth=1)
        traces.plot(one_time.ravel(), linewidth=0.4, alpha=0.7)
        geweke.plot(times, convergence.geweke_z(values), linewidth=1)
    _guides(lags, traces, geweke, *values.shape[:2])
    return axes


def _sample(data: EventData, most: int, rng: np.random.Generator) -> EventData:
    count = data.subjects.height
    return data.take(np.sort(rng.choice(count, min(most, count), replace=False)))


def _effect(fit: BartFit, data: EventData, variable: str | None) -> pl.DataFrame | None:
    if variable is None:
        covariates = fit.importance().filter(pl.col("variable").is_in(list(fit.covariate_names)))
        if covariates.is_empty():
            return None
        variable = covariates["variable"][covariates["importance"].arg_max() or 0]
    midway = max(float(np.median(data.subjects["exit"].to_numpy())) / 2, 0)
    return fit.partial_dependence(data, variable, midway, scale="f", progress=False)


def _guides(lags: "Axes", traces: "Axes", geweke: "Axes", chains: int, draws: int) -> None:
    lags.axhline(0, **GUIDE)
    for chain in range(1, chains):
        traces.axvline(chain * draws, **GUIDE)
    for bound in (-1.96, 1.96):
        geweke.axhline(bound, **GUIDE)
