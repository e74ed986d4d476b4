"""What a BART fit holds, and what that says of the run and of the trees."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import (
    whole_number,
)
from recurtrees._base.arrays import Floats
from recurtrees._stats import convergence
from recurtrees._stats.summaries import summary_frame
from recurtrees.bart import diagnostics, importance
from recurtrees.bart.posterior import Posterior
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.binning import Variable
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.training import TrainingSummary
from recurtrees.fits.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Sampled(Fit):
    posterior: Posterior
    entry_posterior: Posterior | None
    """If covariates vary over time, a model of their values at entry, which `predict` uses."""
    stays: StayLengths
    count_formulas: CountFormulas
    watched: dict[str, Floats]
    mixing: pl.DataFrame
    counts: dict[str, int]
    sampling_seconds: float
    """The event model's time after warm-up, summed over the chains."""
    training: TrainingSummary = field(default_factory=TrainingSummary, kw_only=True)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.posterior.variables

    @property
    def covariate_names(self) -> Sequence[str]:
        return [
            variable.name
            for variable in self.variables
            if variable.name not in self.count_formulas.rebuilt
        ]

    @property
    def acceptance(self) -> pl.DataFrame:
        """variable, acceptance: the share of proposals accepted for each imputed covariate."""
        imputer = self.posterior.imputer
        rates = zip(imputer.targets, imputer.acceptance, strict=True) if imputer else ()
        rows = [(self.variables[target.covariate].name, rate) for target, rate in rates]
        return pl.DataFrame(rows, {"variable": pl.String, "acceptance": pl.Float64}, orient="row")

    def summary(self) -> pl.DataFrame:
        settings, layout = self.posterior.settings, self.posterior.layout
        if len(layout.grid):
            periods = f"{len(layout.grid) - 1:,} periods"
        else:
            tick = f"tick {layout.tick:g}" if layout.tick else "continuous time (tick 0)"
            periods = f"{tick}, {len(layout.time_cuts) + 1} steps in time"
        leading = self.importance().head(5).select("variable", "importance").rows()
        rows = [
            ("data", ", ".join(f"{count:,} {name}" for name, count in self.counts.items())),
            ("covariates", f"{len(self.variables):,}"),
            ("link", f"{layout.link}, {periods}"),
            ("trees", f"{settings.trees}" + ", sparse" * settings.sparse),
            (
                "draws",
                f"{settings.chains} chains of {settings.draws:,}, thinned by {settings.thin}, "
                f"after {settings.warmup:,} sweeps",
            ),
            (
                "fitted events",
                f"{self.watched['cohort mean'].mean() * self.counts['subjects']:,.1f}",
            ),
            *(
                (name, diagnostics.describe(rhat, ess))
                for name, rhat, ess in diagnostics.headline(self.mixing).rows()
            ),
            ("most used", ", ".join(f"{name} {share:.0%}" for name, share in leading)),
        ]
        if rates := self.acceptance["acceptance"].to_list():
            accepted = f"{min(rates):.0%} to {max(rates):.0%} of proposals accepted"
            rows.append(("imputed", f"{len(rates)} covariates, {accepted}"))
        return pl.DataFrame(rows, schema=["item", "value"], orient="row")

    def importance(self, *, level: float = 0.95) -> pl.DataFrame:
        """variable, importance, lower, upper, inclusion: each variable's share of the splits, and
        the chance that any tree uses it."""
        return importance.split_shares(self.posterior, level)

    def interactions(self) -> pl.DataFrame:
        """variable, other, importance, inclusion: each pair's share of the splits that lie below a
        split on another variable, and the chance that any tree nests the pair."""
        return importance.nested_pairs(self.posterior)

    def diagnostics(self) -> pl.DataFrame:
        """quantity, rhat, ess, geweke_z for the traces."""
        return self.mixing.with_columns(geweke_z=diagnostics.geweke(self.watched))

    def traces(self) -> pl.DataFrame:
        """quantity, chain, draw, value: final cumulative intensities, for the cohort's mean and
        for up to 50 subjects spread over the training data."""
        values = diagnostics.stacked(self.watched)
        return summary_frame(self.mixing.select("quantity"), values, draws=True)

    def autocorrelation(self, lags: int = 40) -> pl.DataFrame:
        """quantity, lag, autocorrelation of the traces, averaged over the chains."""
        values = diagnostics.stacked(self.watched)
        found = convergence.autocorrelation(values, whole_number("lags", lags, 1, 10**6))
        return pl.DataFrame(
            {
                "quantity": np.repeat(list(self.watched), len(found)),
                "lag": np.tile(np.arange(len(found)), len(self.watched)),
                "autocorrelation": found.T.ravel(),
            }
        ).fill_nan(None)

    def to_arviz(self) -> Any:
        """The traces as an xarray DataTree. Needs the `arviz` extra."""
        from arviz_base import from_dict

        values = diagnostics.stacked(self.watched)
        return from_dict(
            {"posterior": {"cumulative_intensity": values}},
            dims={"cumulative_intensity": ["quantity"]},
            coords={"quantity": list(self.watched)},
        )
