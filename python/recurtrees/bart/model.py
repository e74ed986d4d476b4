"""The fitted BART model, and the questions that it answers."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from recurtrees import convergence
from recurtrees.arguments import (
    Times,
    checked_level,
    checked_seed,
    number_between,
    one_of,
    sorted_times,
    whole_number,
)
from recurtrees.bart import diagnostics, importance
from recurtrees.bart.curves import Curves
from recurtrees.bart.forecast import Forecaster
from recurtrees.bart.posterior import Posterior
from recurtrees.batches import in_batches
from recurtrees.data.arrays import Floats
from recurtrees.data.coerce import as_event_data, require_event_data
from recurtrees.data.encoding import Variable
from recurtrees.data.event_data import At, EventData
from recurtrees.data.tables import Frame
from recurtrees.effects import Effects
from recurtrees.fit import Fit
from recurtrees.profiles import ProfileLike
from recurtrees.summaries import summary_frame

SAMPLES = 200


@dataclass(frozen=True, eq=False, repr=False)
class BartFit(Fit, Effects):
    """Posterior draws of the trees. Summaries have `mean`, `lower` and `upper` at `level`; with
    `draws=True` they have `chain`, `draw` and `value` instead."""

    posterior: Posterior
    entry_posterior: Posterior | None
    """If covariates vary over time, a model of their values at entry, which `predict` uses."""
    stays: pl.DataFrame
    """length, longer: the chance that the stay after an event lasts longer."""
    followers: tuple[str, ...]
    """The covariates that depend on `prior_events`."""
    watched: dict[str, Floats]
    mixing: pl.DataFrame
    counts: dict[str, int]
    sampling_seconds: float
    """The event model's time after warm-up, summed over the chains."""

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.posterior.variables

    @property
    def covariate_names(self) -> Sequence[str]:
        return [variable.name for variable in self.variables]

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

    def intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        scale: str = "rate",
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time and the intensity along each subject's own history.

        The "rate" is expected events per unit of time, and zero when the subject is not at risk.
        "probability" is the chance of an event in the period, if at risk. "f" is the sum of trees.
        By default the times are the model's steps within each subject's follow-up, and its exit.
        """
        one_of("scale", scale, ("rate", "probability", "f"))
        curves = Curves(self.posterior, threads, progress and executor is None)
        work = partial(curves.by_subject, scale, _optional(times), _level(level, draws))
        return in_batches(work, require_event_data(data), executor, progress, self.variables)

    def cumulative_intensity(
        self,
        data: EventData,
        times: Times | None = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time and the rate summed over time at risk. Past a subject's exit its history is
        carried forward. The default times are those of `intensity`."""
        curves = Curves(self.posterior, threads, progress and executor is None)
        work = partial(curves.by_subject, "cumulative", _optional(times), _level(level, draws))
        return in_batches(work, require_event_data(data), executor, progress, self.variables)

    def incidence(
        self,
        data: EventData | Frame,
        times: Times | None = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, S, F1, F2 and their intervals: the chances of being alive without an event, of
        having died first, and of having had an event first."""
        cohort = as_event_data(data, self.covariate_names)
        curves = Curves(self.posterior, threads, progress and executor is None)
        work = partial(curves.incidence, self._effect_times(cohort, times), _level(level, draws))
        return in_batches(work, cohort, executor, progress, self.variables)

    def log_likelihood(
        self, data: EventData, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, log_likelihood: the log of the posterior mean chance of each subject's events."""
        return Curves(self.posterior, threads, progress).log_likelihood(require_event_data(data))

    def predict(
        self,
        data: EventData | Frame,
        times: Times,
        *,
        samples: int = SAMPLES,
        paths: int = 4,
        seed: int = 0,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, time, mean: expected events from time zero, given the covariates at entry.

        Events, stays and death are simulated for each of `samples` draws, on up to `paths` paths:
        fewer for a subject who is unlikely to have several events.
        """
        forecaster = self._forecaster(samples, paths, seed, threads, progress and executor is None)
        forecaster = replace(forecaster, posterior=self.entry_posterior or self.posterior)
        work = partial(forecaster.from_time_zero, sorted_times(times))
        return in_batches(
            work, as_event_data(data, self.covariate_names), executor, progress, self.variables
        )

    def forecast(
        self,
        data: EventData,
        horizon: float = 90,
        at: At = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        samples: int = SAMPLES,
        paths: int = 16,
        seed: int = 0,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """id, mean, lower, upper, p_event, p_death: expected events in the `horizon` after `at`,
        and the chances of at least one and of death.

        `at` is each subject's exit by default, or a time, a date, a column of the subjects table
        or a frame of ids and times. Nothing dated after it is read, and covariates are held as
        they are then. Subjects who are dead or not under observation at `at` get no row.
        """
        forecaster = self._forecaster(samples, paths, seed, threads, progress and executor is None)
        data, horizon = require_event_data(data), number_between("horizon", horizon, 0, 1e15)
        starts = data.subjects.select("id").with_columns(at=data.times_of(at))
        work = partial(forecaster.ahead, horizon, starts, _level(level, draws))
        return in_batches(work, data, executor, progress, self.variables)

    def relative_intensity(
        self,
        data: EventData,
        high: ProfileLike,
        low: ProfileLike,
        times: Times | None = None,
        *,
        level: float = 0.95,
        draws: bool = False,
        threads: int | None = None,
        progress: bool = True,
    ) -> pl.DataFrame:
        """time and the mean over subjects of their chance of an event under `high`, divided by
        that under `low`."""
        data, level = require_event_data(data), checked_level(level)
        points = self._effect_times(data, times)
        ratios = Curves(self.posterior, threads, progress).cohort_means(
            "probability", points, self._with_profile(data, high), self._with_profile(data, low)
        )
        return summary_frame(pl.DataFrame({"time": points}), ratios, level, draws)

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

    def _forecaster(
        self, samples: int, paths: int, seed: int, threads: int | None, progress: bool
    ) -> Forecaster:
        return Forecaster(
            self.posterior,
            self.stays,
            self.followers,
            whole_number("samples", samples, 1, 10_000),
            whole_number("paths", paths, 1, 1024),
            checked_seed(seed),
            threads,
            progress,
        )

    def _cohort_mean(
        self, data: EventData, times: Floats, *, scale: str, threads: int | None, progress: bool
    ) -> Floats:
        return Curves(self.posterior, threads, progress).cohort_means(scale, times, data)

    def _default_times(self, data: EventData) -> Floats:
        return self.posterior.layout.steps


def _optional(times: Times | None) -> Floats | None:
    return None if times is None else sorted_times(times)


def _level(level: float, draws: bool) -> float | None:
    """None asks for the draws."""
    level = checked_level(level)
    return None if draws else level
