"""BART's curves under profiles, and its contrasts between them."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from recurtrees._base.arguments import Times, checked_level
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError, warn
from recurtrees._runtime.execution import Execution
from recurtrees.bart import importance
from recurtrees.bart.curves import Curves, observed_from
from recurtrees.bart.forecast import Predictor
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.sampled import Sampled
from recurtrees.bart.simulation import Simulator
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.fits.effects import CohortMean, Effects, quotient
from recurtrees.fits.profiles import Profile, ProfileLike, as_profile, differing

SAMPLES = 256
# Paths under each draw, over the whole cohort. A larger cohort has one for each subject.
COHORT_PATHS = 1024
# A contrast is said to be shrunk if a smaller share of the draws has its covariate in any tree.
LEAST_INCLUSION = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class Contrasts(Sampled, Effects):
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
        """time, mean, lower, upper: the mean over subjects of their intensity under `high` divided
        by that under `low`, at each of the `times`.

        Like a hazard ratio it compares subjects with the same history: their own, unless the
        profiles give `events`. It is not the effect on the count, which is `cumulative_ratio`.
        `mean` is the geometric mean of the draws, which one wild ratio cannot swamp. `level`,
        `draws`, `threads` and `progress` are as in `partial_dependence`.
        """
        data, level = require_event_data(data), checked_level(level)
        points, pair = self._effect_times(data, times), [as_profile(high), as_profile(low)]
        above, below = (self._along_history(data, profile) for profile in pair)
        curves = Curves(self.posterior, Execution(threads, progress))
        ratios = curves.cohort_mean("probability", points, above, below)
        self._warn_if_shrunk(self.posterior, differing(*pair))
        frame = ratios.frame(pl.DataFrame({"time": points}), level, draws)
        with np.errstate(divide="ignore"):
            return (
                frame if draws else frame.with_columns(mean=np.exp(np.log(ratios.values).mean(0)))
            )

    @property
    def _scales(self) -> tuple[str, ...]:
        return "cumulative", "while_alive", "f"

    def _profile_mean(
        self, data: EventData, profile: Profile, times: Floats, scale: str, execution: Execution
    ) -> CohortMean:
        if profile.events is not None and scale == "while_alive":
            raise DataError(
                'The scale "while_alive" simulates events and death. Leave out `events`.'
            )
        if profile.events is not None or scale == "f":
            cohort = self._along_history(data, profile)
            return Curves(self.posterior, execution).cohort_mean(scale, times, cohort)
        cohort = self._with_profile(self.count_formulas.attached(data.at_entry()), profile)
        paths = math.ceil(COHORT_PATHS / data.subjects.height)
        simulator = Simulator(self.stays, SAMPLES, paths, 0, execution)
        events, alive, draws = simulator.cohort_means(Predictor.of(self).states(cohort), times)
        return CohortMean(
            quotient(events, alive) if scale == "while_alive" else events, draws.labels
        )

    def _along_history(self, data: EventData, profile: Profile) -> EventData:
        cohort = self._with_profile(data, profile)
        made_up = isinstance(profile.events, tuple)
        return observed_from(cohort, self.posterior.layout.start) if made_up else cohort

    def _review_contrast(self, high: Profile, low: Profile) -> None:
        posterior = Predictor.of(self).posterior if high.events is None else self.posterior
        self._warn_if_shrunk(posterior, differing(high, low))

    def _warn_if_shrunk(self, posterior: Posterior, names: Collection[str]) -> None:
        shares = dict(
            importance.split_shares(posterior, 0.95).select("variable", "inclusion").rows()
        )
        for name in names:
            if name != posterior.settings.treatment and shares.get(name, 1) < LEAST_INCLUSION:
                warn(
                    f"{1 - shares[name]:.0%} of the draws leave {name!r} out of every tree, so "
                    "this contrast is shrunk towards no effect. If it is the question asked, "
                    f"refit with `treatment={name!r}`."
                )

    def _default_times(self, data: EventData) -> Floats:
        return self.posterior.layout.steps
