"""Tree ensembles for recurrent events."""

from recurtrees import datasets, ehr, plot, simulate, testing
from recurtrees._base.errors import ConvergenceWarning, DataError, DataWarning
from recurtrees.bart.fitting import fit_bart
from recurtrees.bart.model import BartFit
from recurtrees.bart.record import BART
from recurtrees.cox.fitting import fit_cox
from recurtrees.cox.model import CoxFit
from recurtrees.cox.record import COX
from recurtrees.data.event_data import EventData
from recurtrees.data.read.from_events import from_events
from recurtrees.data.read.from_intervals import from_intervals
from recurtrees.evaluation.calibration import calibration, calibration_summary
from recurtrees.evaluation.cross_validation import cross_validate
from recurtrees.evaluation.decisions import decision_curve
from recurtrees.evaluation.folds import split_by_date
from recurtrees.evaluation.interval_level import calibrate_level
from recurtrees.evaluation.scores import evaluate
from recurtrees.fits.profiles import Profile
from recurtrees.forest.growth import fit_forest
from recurtrees.forest.model import ForestFit
from recurtrees.forest.record import FOREST
from recurtrees.forest.tuning import tune_forest
from recurtrees.imputation.tables import impute
from recurtrees.mean_function.comparison import mcf_compare
from recurtrees.mean_function.curves import mcf, mcf_test
from recurtrees.mean_function.negative_binomial import NegativeBinomialFit, fit_negative_binomial
from recurtrees.mean_function.record import NEGATIVE_BINOMIAL
from recurtrees.storage.models import load, register

register(bart=BART, cox=COX, forest=FOREST, negative_binomial=NEGATIVE_BINOMIAL)

__all__ = [
    "BartFit",
    "ConvergenceWarning",
    "CoxFit",
    "DataError",
    "DataWarning",
    "EventData",
    "ForestFit",
    "NegativeBinomialFit",
    "Profile",
    "calibrate_level",
    "calibration",
    "calibration_summary",
    "cross_validate",
    "datasets",
    "decision_curve",
    "ehr",
    "evaluate",
    "fit_bart",
    "fit_cox",
    "fit_forest",
    "fit_negative_binomial",
    "from_events",
    "from_intervals",
    "impute",
    "load",
    "mcf",
    "mcf_compare",
    "mcf_test",
    "plot",
    "simulate",
    "split_by_date",
    "testing",
    "tune_forest",
]
