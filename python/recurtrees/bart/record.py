"""The saved keys of a BART fit."""

from recurtrees.bart.imputer import Imputer, Target
from recurtrees.bart.layout import Layout
from recurtrees.bart.model import BartFit
from recurtrees.bart.posterior import Posterior, TreeDraws
from recurtrees.bart.settings import Settings
from recurtrees.features.record import COUNT_FORMULAS, FACTOR, STAY_LENGTHS, VARIABLE, WINDOWS
from recurtrees.features.training_record import TRAINING
from recurtrees.storage.schema import Schema

TREES = Schema(TreeDraws, "offset rules values trees frailty_variance level_effects")
POSTERIOR = Schema(
    Posterior,
    settings=Schema(
        Settings,
        "trees base power leaf_sds sparse imputer_trees chains warmup draws thin segment_passes "
        "seed frailty treatment",
    ),
    layout=Schema(Layout, "link grid tick time_cuts since_cuts count_cuts on_rows end start"),
    variables=VARIABLE,
    factors=FACTOR,
    events=TREES,
    deaths=TREES,
    imputer=Schema(
        Imputer,
        "trees redraw_at rules values noise_sds acceptance",
        targets=Schema(Target, "covariate centre scale"),
    ),
)
BART = Schema(
    BartFit,
    "watched mixing runs counts sampling_seconds",
    posterior=POSTERIOR,
    entry_posterior=POSTERIOR,
    training=TRAINING,
    window_posterior=POSTERIOR,
    windows=WINDOWS,
    stays=STAY_LENGTHS,
    count_formulas=COUNT_FORMULAS,
)
