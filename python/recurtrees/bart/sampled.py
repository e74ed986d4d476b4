"""What a BART fit holds, and what that says of the run and of the trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import (
    whole_number,
)
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.optional import optional_module
from recurtrees._stats import convergence
from recurtrees._stats.summaries import summary_frame
from recurtrees._tables.frames import require_columns
from recurtrees.bart import diagnostics, importance
from recurtrees.bart.posterior import Posterior
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.training import TrainingSummary
from recurtrees.features.windows import Windows
from recurtrees.fits.fit import Fit

NO_FRAILTY = "This model has no frailty. Fit it under cloglog, with `frailty=True`."


@dataclass(frozen=True, eq=False, repr=False)
class Sampled(Fit):
    posterior: Posterior
    entry_posterior: Posterior | None
    """If covariates vary over time, a model of their values at entry, which `predict` uses."""
    stays: StayLengths
    count_formulas: CountFormulas
    watched: dict[str, Floats]
    mixing: pl.DataFrame
    runs: pl.DataFrame
    """model, chains, warmup, draws, thin: what ran for each model."""
    counts: dict[str, int]
    sampling_seconds: float
    """The event model's time after warm-up, summed over the chains."""
    window_posterior: Posterior | None = None
    """A model of `windows`, which forecasts use."""
    windows: Windows | None = None
    training: TrainingSummary = field(default_factory=TrainingSummary, kw_only=True)

    @property
    def variables(self) -> tuple[Any, ...]:
        return (*self.posterior.variables, *self.posterior.factors)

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
        rows = [(self.posterior.variables[target.covariate].name, rate) for target, rate in rates]
        return pl.DataFrame(rows, {"variable": pl.String, "acceptance": pl.Float64}, orient="row")

    @property
    def frailty_variance(self) -> pl.DataFrame:
        """mean, lower, upper: the variance of the frailty, whose mean is 1.

        Trees on `time` and `prior_events` can imitate a frailty, so it is what they leave over.
        """
        draws = self.posterior.events.frailty_variance
        if draws is None:
            raise DataError(NO_FRAILTY)
        return summary_frame(pl.DataFrame({"key": [0]}), draws.reshape(1, -1, 1)).drop("key")

    def level_effects(self, name: str, *, level: float = 0.95) -> pl.DataFrame:
        """level, subjects, mean, lower, upper: what each level of the category `name` multiplies
        the rate by, against the average level. The last row, with a null level, is any other level:
        one that is unseen, or that too few subjects hold to be named.

        Under logit it multiplies the odds, and under probit it is added to f.
        """
        require_columns([x.name for x in self.variables], [name], "the model's covariates")
        pairs = zip(self.posterior.factors, self.posterior.events.level_effects, strict=True)
        for factor, effects in pairs:
            if factor.name == name:
                keys = pl.DataFrame({"level": [*factor.levels, None], "subjects": factor.subjects})
                values = effects if self.posterior.layout.link == "probit" else np.exp(effects)
                return summary_frame(keys.cast({"level": pl.String}), values[None], level)
        raise DataError(
            f"Covariate {name!r} has no level effects. For a category with few levels, use "
            f"`partial_dependence`, or refit with `level_effects={name!r}`."
        )

    def summary(self) -> pl.DataFrame:
        settings, layout = self.posterior.settings, self.posterior.layout
        if len(layout.grid):
            periods = f"{len(layout.grid) - 1:,} periods"
        else:
            tick = f"tick {layout.tick:g}" if layout.tick else "continuous time (tick 0)"
            periods = f"{tick}, {len(layout.time_cuts) + 1} steps in time"
        leading = self.importance().head(5).select("variable", "importance").rows()
        fitted = self.watched[diagnostics.COHORT_MEAN].mean() * self.counts["subjects"]
        rows = [
            ("data", ", ".join(f"{count:,} {name}" for name, count in self.counts.items())),
            ("covariates", f"{len(self.variables):,}"),
            ("link", f"{layout.link}, {periods}"),
            ("trees", f"{settings.trees}" + ", sparse" * settings.sparse),
            *self._other_terms(),
            ("fitted events", f"{fitted:,.1f}"),
            ("most used", ", ".join(f"{name} {share:.0%}" for name, share in leading)),
            *self._run_report(),
        ]
        return pl.DataFrame(rows, schema=["item", "value"], orient="row")

    def _other_terms(self) -> Iterator[tuple[str, str]]:
        posterior = self.posterior
        if posterior.settings.treatment is not None:
            yield "treatment", posterior.settings.treatment
        if posterior.settings.frailty:
            yield (
                "frailty variance",
                "{:.2f} ({:.2f} to {:.2f})".format(*self.frailty_variance.row(0)),
            )
        if posterior.factors:
            named = (f"{x.name} ({len(x.levels):,} levels)" for x in posterior.factors)
            yield "level effects", ", ".join(named)
        if rates := self.acceptance["acceptance"].to_list():
            accepted = f"{min(rates):.0%} to {max(rates):.0%} of proposals accepted"
            yield "imputed", f"{len(rates)} covariates, {accepted}"

    def _run_report(self) -> Iterator[tuple[str, str]]:
        checks = {x["quantity"]: x for x in diagnostics.headline(self.mixing).iter_rows(named=True)}
        for model, chains, warmup, draws, thin in self.runs.rows():
            is_main = model == diagnostics.MAIN
            ran = f"{chains} chains of {draws:,}, thinned by {thin}, after {warmup:,} sweeps"
            if is_main:
                yield "draws", ran
                for name in (diagnostics.COHORT_MEAN, diagnostics.MEDIAN_SUBJECT):
                    yield name, diagnostics.describe(checks[name])
            else:
                check = checks[f"{diagnostics.MEDIAN_SUBJECT}, {model}"]
                yield model, f"{ran}; {diagnostics.describe(check)}"
        yield "precision", diagnostics.precision(self.mixing)

    def _influential(self) -> Sequence[str]:
        posterior = self.window_posterior or self.posterior
        used = importance.split_shares(posterior, 0.95).filter(pl.col("inclusion") >= 0.5)
        return [*used["variable"], *(factor.name for factor in posterior.factors)]

    def importance(self, *, level: float = 0.95) -> pl.DataFrame:
        """variable, importance, lower, upper, inclusion: each variable's share of the splits, and
        the chance that any tree uses it."""
        return importance.split_shares(self.posterior, level)

    def interactions(self) -> pl.DataFrame:
        """variable, other, importance, inclusion: each pair's share of the splits that lie below a
        split on another variable, and the chance that any tree nests the pair."""
        return importance.nested_pairs(self.posterior)

    def diagnostics(self) -> pl.DataFrame:
        """quantity, rhat, ess, geweke_z, nested_rhat, mcse, relative_mcse: a row for each trace,
        and for the median subject of each other model in the fit.

        Judge many short chains by `nested_rhat`, not `rhat`. `mcse` is the Monte Carlo error of the
        posterior mean, and `relative_mcse` its share of that mean.
        """
        if "geweke_z" in self.mixing.columns:
            return self.mixing
        return self.mixing.with_columns(
            geweke_z=pl.Series(convergence.geweke_z(diagnostics.stacked(self.watched))).fill_nan(
                None
            )
        )

    def traces(self) -> pl.DataFrame:
        """quantity, chain, draw, value: final cumulative intensities, for each model's cohort mean
        and for up to 50 subjects spread over the training data."""
        return pl.concat(
            summary_frame(pl.DataFrame({"quantity": [name]}), values[:, :, None], draws=True)
            for name, values in self.watched.items()
        )

    def autocorrelation(self, lags: int = 40) -> pl.DataFrame:
        """quantity, lag, autocorrelation of the traces up to `lags`, averaged over the chains."""
        lags = whole_number("lags", lags, 1, 10**6)
        return pl.concat(
            pl.DataFrame({"quantity": name, "lag": np.arange(len(found)), "autocorrelation": found})
            for name, values in self.watched.items()
            for found in convergence.autocorrelation(values[:, :, None], lags).T
        ).fill_nan(None)

    def to_arviz(self) -> Any:
        """The traces that have the event model's chains and draws, as an xarray DataTree. Needs the
        `arviz` extra."""
        arviz = optional_module("arviz_base", "Exporting to ArviZ")
        shape = self.watched[diagnostics.COHORT_MEAN].shape
        traces = {name: values for name, values in self.watched.items() if values.shape == shape}
        return arviz.from_dict(
            {"posterior": {"cumulative_intensity": diagnostics.stacked(traces)}},
            dims={"cumulative_intensity": ["quantity"]},
            coords={"quantity": list(traces)},
        )
