"""Scores for the expected counts from time zero, kept by subject so that they can be resampled."""

from dataclasses import dataclass

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees.data.event_data import EventData
from recurtrees.evaluation.concordance import rate_concordance
from recurtrees.evaluation.predictions import ScoredModel
from recurtrees.evaluation.squared_error import CensoringWeights
from recurtrees.fits.ranking import common_time, observed_rates


@dataclass(frozen=True, eq=False)
class ScoredCounts:
    rates: Floats
    ranked: Floats
    credit_ties: bool
    means: dict[str, Floats]
    """The scores that are means over the subjects."""
    threads: int | None

    @staticmethod
    def of(
        model: ScoredModel,
        data: EventData,
        times: Floats,
        own_exit: bool,
        training: EventData | None,
    ) -> "ScoredCounts":
        threads = model.execution.threads
        weights = CensoringWeights(data, threads)
        source = weights if training is None else CensoringWeights(training, threads)
        covariate_free, ranked_at = source.mean_at(times), common_time(data)
        asked, parts = np.union1d(times, [ranked_at]), []
        for part, means in model.blocks(data, asked):
            counts = weights.weighted_counts(part, times)
            error = np.square(counts - means[:, np.searchsorted(asked, times)]).mean(axis=1)
            free_error = np.square(counts - covariate_free).mean(axis=1)
            parts.append(np.array([error, free_error, means[:, np.searchsorted(asked, ranked_at)]]))
        error, free_error, ranked = np.concatenate(parts, axis=1)
        if own_exit:
            ranked = model.at_own_exit(data) / data.times_of(None)
        by_subject = {
            "imse": error,
            "score": free_error - error,
            "log_likelihood": _log_likelihoods(model, data),
        }
        return ScoredCounts(observed_rates(data), ranked, not own_exit, by_subject, threads)

    def scores(self, copies: Floats) -> dict[str, float]:
        drawn = np.arange(len(copies)).repeat(copies.astype(np.int64))
        concordance = rate_concordance(
            self.rates[drawn],
            self.ranked[drawn],
            credit_ties=self.credit_ties,
            threads=self.threads,
        )
        means = {name: float(values[drawn].mean()) for name, values in self.means.items()}
        return {"concordance": concordance, **means}


def _log_likelihoods(model: ScoredModel, data: EventData) -> Floats:
    fit = model.fit
    if not (hasattr(fit, "log_likelihood") and getattr(fit, "has_intensity", True)):
        return np.full(data.subjects.height, np.nan)
    return np.asarray(model.call("log_likelihood", data)["log_likelihood"], np.float64)
