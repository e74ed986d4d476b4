"""The saved keys of a Cox fit."""

from recurtrees.cox.deferred import DeferredCodec
from recurtrees.cox.estimate import Estimate, Hazard
from recurtrees.cox.formulation import Formulation
from recurtrees.cox.landmarks import LandmarkForecaster, LandmarkModel
from recurtrees.cox.model import CoxFit
from recurtrees.cox.process import Process
from recurtrees.cox.smoothing import Piecewise
from recurtrees.cox.strata import Strata
from recurtrees.features.record import COUNT_FORMULAS, STAY_LENGTHS, TERMS, TRAINING, WINDOWS
from recurtrees.storage.schema import Schema

HAZARD = Schema(Hazard, "strata time cumulative")
PROCESS = Schema(
    Process,
    "model feedback event_coefficients death_coefficients death_by_count entry_stays event_stays "
    "horizon tolerance jumps",
    events=HAZARD,
    deaths=HAZARD,
)
LANDMARK_MODEL = Schema(
    LandmarkModel,
    "score_coefficients score_range coefficients most",
    baseline=Schema(Piecewise, "first end start level rate"),
)
FORECASTER = Schema(
    LandmarkForecaster,
    "tick",
    windows=WINDOWS,
    stays=STAY_LENGTHS,
    events=LANDMARK_MODEL,
    first_event=LANDMARK_MODEL,
    death=LANDMARK_MODEL,
)
COX = Schema(
    CoxFit,
    "stratum_spans ridge subjects events dropped_events outcome",
    {"layout": "formulation", "process": "deferred_process"},
    layout=Schema(Formulation, "model strata decimals"),
    terms=TERMS,
    count_formulas=COUNT_FORMULAS,
    estimate=Schema(
        Estimate,
        "coefficients covariance robust_covariance null_log_likelihood log_likelihood variance "
        "slope excess cross",
        hazard=HAZARD,
    ),
    process=DeferredCodec(PROCESS),
    strata=Schema(Strata, "values"),
    forecaster=DeferredCodec(FORECASTER),
    training=TRAINING,
)
