"""The saved keys of a Cox fit."""

from recurtrees.cox.estimate import Estimate, Hazard
from recurtrees.cox.layout import Layout
from recurtrees.cox.model import CoxFit
from recurtrees.cox.process import Process
from recurtrees.features.record import COUNT_FORMULAS, TERMS
from recurtrees.storage.schema import Schema

HAZARD = Schema(Hazard, "strata time cumulative")
COX = Schema(
    CoxFit,
    "stratum_spans ridge subjects events dropped_events",
    layout=Schema(Layout, "model strata decimals"),
    terms=TERMS,
    count_formulas=COUNT_FORMULAS,
    estimate=Schema(
        Estimate,
        "coefficients covariance robust_covariance null_log_likelihood log_likelihood variance "
        "slope excess cross",
        hazard=HAZARD,
    ),
    process=Schema(
        Process,
        "model feedback event_coefficients death_coefficients death_by_count entry_stays "
        "event_stays horizon tolerance",
        events=HAZARD,
        deaths=HAZARD,
    ),
)
