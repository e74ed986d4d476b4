"""The saved keys of a BART fit."""

import zlib

import numpy as np

from recurtrees.bart.imputer import Imputer, Target
from recurtrees.bart.layout import Layout
from recurtrees.bart.model import BartFit
from recurtrees.bart.posterior import LEAF, Posterior, TreeDraws
from recurtrees.bart.settings import Settings
from recurtrees.features.record import (
    COUNT_FORMULAS,
    FACTOR,
    STAY_LENGTHS,
    TRAINING,
    VARIABLE,
    WINDOWS,
)
from recurtrees.storage.schema import Record, Schema


class _Trees:
    """The rules repeat from draw to draw, so they are deflated. Only leaves have values."""

    schema = Schema(TreeDraws, "offset rules values trees frailty_variance level_effects")

    def write(self, draws: TreeDraws) -> Record:
        rules = zlib.compress(draws.rules.astype("<u4").tobytes(), level=3)
        values = draws.values[draws.rules >> 16 == LEAF]
        return self.schema.write(draws) | {"rules": rules, "values": values}

    def read(self, record: Record) -> TreeDraws:
        rules = np.frombuffer(zlib.decompress(record["rules"]), "<u4")
        values = np.zeros(len(rules), np.float32)
        values[rules >> 16 == LEAF] = record["values"]
        draws: TreeDraws = self.schema.read(record | {"rules": rules, "values": values})
        return draws


TREES = _Trees()
POSTERIOR = Schema(
    Posterior,
    "background",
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
