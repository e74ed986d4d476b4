"""One cohort's posterior: planned, checked against memory, and drawn."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recurtrees import memory
from recurtrees.bart.chains import Chain, Problem, run_chains
from recurtrees.bart.checkpoint import Checkpoint
from recurtrees.bart.imputer import Imputer, find_targets
from recurtrees.bart.layout import CohortArrays, Layout, cohort_arrays, estimated_rows, plan_layout
from recurtrees.bart.posterior import Posterior, TreeDraws
from recurtrees.bart.settings import Settings
from recurtrees.data.arrays import Floats
from recurtrees.data.encoding import Variable, learn_variables
from recurtrees.data.event_data import EventData
from recurtrees.data.periods import Grid
from recurtrees.runtime import Job

IMPUTER_TREES = 30


class Binning(NamedTuple):
    """The arguments of `fit_bart` that decide the rows and their bins."""

    link: str
    grid: Grid
    tick: float | None
    max_cuts: int
    cuts: str
    missing: str


class Sampled(NamedTuple):
    posterior: Posterior
    expected: dict[str, Floats]
    """For each outcome, [chain, draw] of its cumulative intensity summed over the subjects."""
    seconds: float
    """Of the event model after warm-up, summed over the chains."""


@dataclass(frozen=True, eq=False)
class Plan:
    variables: tuple[Variable, ...]
    cohort: CohortArrays
    layout: Layout
    imputer: Imputer | None
    rows: int

    @staticmethod
    def of(data: EventData, binning: Binning) -> "Plan":
        link, grid, tick, max_cuts, cuts, missing = binning
        variables = learn_variables(data, max_cuts, cuts)
        cohort = cohort_arrays(variables, data)
        layout, imputer = plan_layout(data, cohort, link, grid, tick, max_cuts, cuts), None
        if missing != "split" and (targets := find_targets(variables, data)):
            imputer = Imputer(targets, IMPUTER_TREES)
            if missing == "impute_periods":
                ends = layout.grid if len(layout.grid) else layout.time_cuts
                imputer = replace(imputer, redraw_at=ends)
            cohort = imputer.cohort(variables, data)
            layout = layout.placing(cohort)
        return Plan(variables, cohort, layout, imputer, estimated_rows(layout, cohort))

    @property
    def outcomes(self) -> list[str]:
        return ["events", "deaths"] if self.cohort.spells.death.any() else ["events"]

    def chains_that_fit(self, settings: Settings, local: bool) -> int:
        """How many chains can run at once. Refuses the job if not even one can."""
        layout, cohort, rows = self.layout, self.cohort, self.rows
        stored = settings.chains * settings.draws * (300 * settings.trees + 2000)
        memory.require(stored, "Keeping the draws", "Lower `draws`, and raise `thin` instead.")
        if not local:
            return 1
        changes = np.array([len(covariate.times) for covariate in cohort.covariates], np.int64)
        on_rows = np.array(layout.on_rows[len(layout.on_rows) - len(changes) :], np.bool_)
        segments = min(rows, len(cohort.spells.stop) + int(changes[~on_rows].sum()))
        shared = rows * (5 + sum(layout.on_rows)) + segments * (16 + layout.on_rows.count(False))
        chain = 10 * (rows + segments)
        if cohort.targets:
            stretches = sum(len(target.values) for target in cohort.targets)
            imputing = stretches * (len(changes) + 12 * len(cohort.targets) + 60)
            shared, chain = shared + imputing, chain + shared + imputing + 5 * rows
        if len(layout.grid):
            advice = 'Use a coarser `grid`, or `link="cloglog"`, which needs far fewer rows.'
        elif changes.sum() > rows / 2:
            advice = "Read the covariates less often, as with `data.covariates_on_grid(90)`."
        else:
            advice = (
                f"Use a coarser `grid`, such as `grid={layout.end / 5:.3g}`, or fewer subjects."
            )
        memory.require(shared + chain + stored, f"A fit on about {rows:,} rows", advice)
        spare = 0.8 * memory.available() - shared - stored
        return int(np.clip(spare // chain, 1, settings.chains))

    def sample(
        self,
        name: str,
        settings: Settings,
        running: Job,
        executor: Executor | None,
        checkpoint: Checkpoint | None,
    ) -> Sampled:
        at_once, drawn, ended = self.chains_that_fit(settings, executor is None), {}, {}
        for outcome in self.outcomes:
            death, key = outcome == "deaths", f"{name} {outcome}"
            problem = Problem(self.layout, self.cohort, death, settings, running.threads)
            begun = (checkpoint and checkpoint.chains.get(key)) or [Chain()] * settings.chains
            save = partial(checkpoint.save, key) if checkpoint else None
            chains = run_chains(problem, begun, running, at_once, executor, save)
            ended[outcome] = whole = Chain.joined(chains)
            drawn[outcome] = TreeDraws(problem.offset, whole.rules, whole.values)
        events, imputer = ended["events"], self.imputer
        if imputer:
            imputer = replace(
                imputer,
                rules=events.imputer_rules,
                values=events.imputer_values,
                noise_sds=events.noise_sds,
                acceptance=tuple(events.acceptance.reshape(-1, len(imputer.targets)).mean(axis=0)),
            )
        return Sampled(
            Posterior(
                settings, self.layout, self.variables, drawn["events"], drawn.get("deaths"), imputer
            ),
            {
                key: chain.expected_events.reshape(settings.chains, -1)
                for key, chain in ended.items()
            },
            events.seconds,
        )
