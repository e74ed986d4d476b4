"""New data beside the summaries kept from training."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import polars as pl

from recurtrees._base.errors import DataError, warn
from recurtrees._tables.frames import Frame, examples, require_columns
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import as_event_data, forecast_data
from recurtrees.features.distribution import FIRST_BIN, MISSING, Distribution, Sample
from recurtrees.features.training import (
    MOST_FOLLOWED,
    MOST_SUBJECTS,
    TrainingSummary,
    exit_keys,
    spaced_rows,
)

# A covariate has vanished when at most this part of the expected subjects have it.
VANISHED = 0.25
# Its scale has changed when sizes differ by this factor, and the distributions by this much in
# Kolmogorov's distance. Pounds for kilograms, at 2.2, is the smallest common change of unit.
RESCALED, LEAST_SHIFT = 2.0, 0.3
# Either must also have a chance below exp(-SURPRISE) of arising by sampling alone.
SURPRISE = 10.0
# One or two subjects can hardly be so surprising, and their forecasts should be quick.
FEWEST_CHECKED = 3

PHRASES = {"vanished": "vanished (nearly always 0 or missing)", "rescaled": "changed in scale"}
SCHEMA = {
    "variable": pl.String,
    "training": pl.Float64,
    "now": pl.Float64,
    "distance": pl.Float64,
    "level": pl.String,
    "missing_training": pl.Float64,
    "missing_now": pl.Float64,
    "alert": pl.String,
}


def drift(training: TrainingSummary, data: EventData | Frame) -> pl.DataFrame:
    """See `Fit.drift`."""
    if training.distributions is None:
        raise DataError(
            "This model was saved by a release that kept no summaries of its training data. "
            "Fit it again to use `drift`."
        )
    names = [each.name for each in training.distributions]
    data = forecast_data(as_event_data(data, names, training.id))
    require_columns(list(data.covariates), names, "the covariates")
    _require_same_unit(training, data)
    rows = []
    for then, now, alert in _compared(training, data, names, MOST_SUBJECTS):
        before, after = then.counts / then.counts.sum(), now.counts / now.counts.sum()
        hellinger = np.sqrt(((np.sqrt(before) - np.sqrt(after)) ** 2).sum() / 2)
        level = then.bins.levels[0] if then.bins.levels else None
        missing = before[MISSING], after[MISSING]
        rows.append((then.name, then.mean, now.mean(), hellinger, level, *missing, alert))
    table = pl.DataFrame(rows, SCHEMA, orient="row")
    return table.sort("distance", descending=True, maintain_order=True)


def warn_of_drift(
    training: TrainingSummary, data: EventData, influential: Callable[[], Collection[str]]
) -> None:
    """`influential` names the covariates that matter, most important first."""
    _require_same_unit(training, data)
    if not training.distributions or data.subjects.height < FEWEST_CHECKED:
        return
    names = influential()
    alerts = {x.name: alert for x, _, alert in _compared(training, data, names, MOST_FOLLOWED)}
    found = [
        f"{examples(pl.Series(drifted))} {phrase}"
        for alert, phrase in PHRASES.items()
        if (drifted := [name for name in names if alerts.get(name) == alert])
    ]
    if found:
        warn(
            f"Covariates that the model relies on have drifted since training: {'; '.join(found)}. "
            "Unless these subjects were picked for that, check the extract's codes and units. "
            "`fit.drift(data)` compares every covariate."
        )


def _require_same_unit(training: TrainingSummary, data: EventData) -> None:
    if training.unit and data.unit and training.unit != data.unit:
        raise DataError(
            f"The model counts time in {training.unit}s, but the data in {data.unit}s. "
            f'Build the data with `unit="{training.unit}"`.'
        )


def _compared(
    training: TrainingSummary, data: EventData, names: Collection[str], most: int
) -> Iterator[tuple[Distribution, Sample, str | None]]:
    rows, wanted = spaced_rows(data, most), data.covariates.keys() & names
    exits = exit_keys(data, rows)
    follow_up = exits.imag - data.subjects["entry"].to_numpy()[rows]
    for then in training.distributions or ():
        if then.name not in wanted:
            continue
        now = then.bins.read(
            data.covariates[then.name].values_at(exits, after=True).alias(then.name)
        )
        expected = then.counts[FIRST_BIN:].sum() / then.counts.sum()
        if len(then.presence):
            expected = min(
                expected, np.interp(follow_up, training.since_entry, then.presence).mean()
            )
        vanished = _has_vanished(then, now, expected)
        yield then, now, "vanished" if vanished else "rescaled" if _is_rescaled(then, now) else None


def _has_vanished(then: Distribution, now: Sample, expected: float) -> bool:
    """By the likelihood ratio test of two binomial shares."""
    if not expected or now.present.mean() > VANISHED * expected:
        return False
    present = np.array([expected * then.counts.sum(), now.present.sum()])
    table = np.array([present, np.array([then.counts.sum(), len(now.present)]) - present])
    alike = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    filled = table > 0
    return bool((table[filled] * np.log(table[filled] / alike[filled])).sum() >= SURPRISE)


def _is_rescaled(then: Distribution, now: Sample) -> bool:
    before, after = then.counts[FIRST_BIN:], now.counts[FIRST_BIN:]
    if not (len(then.magnitudes) and before.any() and after.any()):
        return False
    if then.magnitudes.min() / RESCALED <= now.magnitude() <= then.magnitudes.max() * RESCALED:
        return False
    shift = np.abs(before.cumsum() / before.sum() - after.cumsum() / after.sum()).max()
    # The Dvoretzky-Kiefer-Wolfowitz bound, for two samples.
    size = 1 / (1 / before.sum() + 1 / after.sum())
    return bool(shift >= LEAST_SHIFT and 2 * size * shift**2 >= SURPRISE)
