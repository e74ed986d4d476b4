"""Why a forecast is high or low: Shapley values of f, and what the past says of the frailty."""

import warnings
from dataclasses import replace

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats, Indices
from recurtrees._base.errors import DataError, DataWarning
from recurtrees._runtime import memory
from recurtrees.bart.forecast import Forecaster, Part, in_order
from recurtrees.bart.frailty import frailties
from recurtrees.bart.layout import HISTORY
from recurtrees.bart.native import Draws, native
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.simulation import Simulator, States
from recurtrees.data.cohort import entry_values
from recurtrees.features.windows import SUMMARIES
from recurtrees.fits.forecasts import START
from recurtrees.fits.starts import Starts

BASELINE, FRAILTY = "(baseline)", "(frailty)"
# A window's clocks and count start afresh, and these carry their values at its start.
CARRIED = dict(zip(SUMMARIES, ("time", "prior_events", "since_event"), strict=False))
BYTES_PER_ROW = 100


def explanations(
    forecaster: Forecaster, simulator: Simulator, horizon: float, starts: Starts
) -> pl.DataFrame:
    """id, at, variable, value, contribution, by start and then in the model's order."""
    parts = forecaster.parts(starts)
    frames = [_explained(forecaster, simulator, horizon, part) for part in parts]
    return frames[0] if len(parts) == 1 else in_order(parts, frames).drop(START)


def _explained(
    forecaster: Forecaster, simulator: Simulator, horizon: float, part: Part
) -> pl.DataFrame:
    starts, states, posterior = part.starts, part.states, part.states.posterior
    memory.require(
        BYTES_PER_ROW * len(starts) * (len(posterior.variable_names) + len(posterior.factors)),
        f"Explaining {len(starts):,} forecasts by {len(posterior.variable_names):,} variables",
        "Explain only the subjects whom you will look at, or take them in batches.",
    )
    contributions, history = _contributions(states, simulator, horizon), starts.history
    values = {x.name: x for x in entry_values(states.frozen)} | {
        "time": pl.Series(starts.time),
        "since_event": pl.Series(starts.time - history.last_event),
        "prior_events": pl.Series(history.prior_events),
        BASELINE: pl.Series([None], dtype=pl.String).new_from_index(0, len(starts)),
    }
    if SUMMARIES[0] in contributions:
        for summary, name in CARRIED.items():
            contributions[name] = contributions[name] + contributions.pop(summary)
    if states.past is not None and posterior.events.frailty_variance is not None:
        # The covariates at the starts have been warned of.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            values[FRAILTY] = frailties(posterior, states.past, simulator.execution)["mean"]
        contributions[FRAILTY] = np.log(values[FRAILTY].to_numpy())
    elif forecaster.from_entry.events.frailty_variance is not None:
        # At entry nothing is known of it. A window's is fresh, and summaries carry the past.
        values[FRAILTY], contributions[FRAILTY] = values[BASELINE], np.zeros(len(starts))
    start, variable = np.divmod(np.arange(len(starts) * len(contributions)), len(contributions))
    texts = pl.concat([_as_text(values[name]) for name in contributions], rechunk=True)
    return starts.keys[start].with_columns(
        variable=pl.Series(list(contributions)).gather(variable),
        value=texts.gather(variable * len(starts) + start),
        contribution=np.column_stack(list(contributions.values())).ravel(),
    )


def _contributions(states: States, simulator: Simulator, horizon: float) -> dict[str, Floats]:
    posterior, count = states.posterior, len(states.time)
    if posterior.background is None:
        raise DataError(
            "This model was saved by an earlier version, which kept no summary of its training "
            "data to compare subjects with. Refit it to explain its forecasts."
        )
    layout, draws = posterior.layout, Draws.of(posterior)
    bins = [len(cuts) + 1 for cuts in (layout.time_cuts, layout.since_cuts, layout.count_cuts)]
    bins += [2, *(variable.bins for variable in posterior.variables)]
    ends, plain = (states.time + horizon)[:, None], replace(states, formula_names=(), past=None)
    (simulation,) = simulator.inputs(plain, ends, draws, count)
    size = count * len(posterior.variables)
    completions = simulation.bins.reshape(-1, size) if size else simulation.bins[None]
    baseline, values = 0.0, np.zeros((count, len(bins)))
    # Draws take the completions of missing values in turn.
    turns = min(len(completions), len(draws.numbers))
    with simulator.execution.job(count * turns, "Explaining") as running:
        for turn in range(turns):
            own = simulation._replace(draws=draws.numbers[turn::turns], bins=completions[turn])
            found = native(posterior).explain(running, own, posterior.background, bins)
            share = len(own.draws) / len(draws.numbers)
            baseline += share * found["baseline"]
            values += share * found["contributions"].reshape(values.shape)
    typical, effects = _level_effects(posterior, simulation.levels.reshape(-1, count))
    named = dict(zip(posterior.variable_names, values.T, strict=True)) | effects
    # Events are modelled only outside stays.
    del named[HISTORY[-1]]
    return {BASELINE: np.full(count, baseline + typical)} | named


def _level_effects(posterior: Posterior, levels: Indices) -> tuple[float, dict[str, Floats]]:
    """Their mean over the training subjects, and each start's departures from it."""
    total, found = 0.0, {}
    for factor, draws, own in zip(
        posterior.factors, posterior.events.level_effects, levels, strict=True
    ):
        effects = draws.mean(axis=0, dtype=np.float64)
        typical = float(np.average(effects, weights=factor.subjects))
        total, found[factor.name] = total + typical, effects[own] - typical
    return total, found


def _as_text(values: pl.Series) -> pl.Series:
    """Numbers to four significant figures, or whole if they are longer."""
    if values.dtype.is_float():
        # Most covariates have few distinct values, and formatting is the dear part.
        distinct = values.drop_nulls().unique()
        rounded = distinct.round().zip_with(distinct.abs() >= 1000, distinct.round_sig_figs(4))
        texts = rounded.cast(pl.String).str.strip_suffix(".0")
        values = values.replace_strict(distinct, texts, default=None, return_dtype=pl.String)
    return values.cast(pl.String).alias("value")
