"""Forecasts for a file that has no forecasting model: the fitted one, with its inputs held."""

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._stats.kaplan_meier import kaplan_meier
from recurtrees.cox.estimate import Estimate
from recurtrees.cox.outlook import Ahead, Outlook
from recurtrees.cox.process import Process
from recurtrees.cox.smoothing import Piecewise
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.regression import log_risks
from recurtrees.fits.starts import Starts

# Without bands, this share of the follow-up only sets the first step.
SHORT = 1 / 128


def held_outlook(
    fitted: Estimate, process: Process, spans: Floats, events: int, x: Floats, starts: Starts
) -> Outlook:
    history, time = starts.history, starts.time
    count = history.prior_events
    rate = Ahead(
        Piecewise.for_forecasts(fitted.hazard, spans, events),
        np.minimum(count, len(spans) - 1),
        time - history.last_event * (process.model == "pwp_gap"),
        np.exp(log_risks(x, fitted.coefficients))[None],
    )
    death, strata = None, len(process.deaths.strata) - 1
    if deaths := len(process.deaths.time) - strata:
        followed = np.tile([spans[:, 0].min(), process.horizon], (strata, 1))
        risk = log_risks(x, process.death_coefficients) + process.death_by_count * np.log1p(count)
        baseline = Piecewise.for_forecasts(process.deaths, followed, deaths)
        death = Ahead(baseline, np.minimum(count, strata - 1), time, np.exp(risk)[None])
    lengths = process.event_stays
    stays = StayLengths(*kaplan_meier(lengths, np.ones(len(lengths), np.bool_)))
    bands = np.array([SHORT * process.horizon])
    return Outlook(rate, rate, death, bands, stays, history.in_stay_for, 0.0, lengths.mean())
