"""One cohort's posterior: planned, checked against memory, and drawn."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Job, job
from recurtrees.bart.chains import Chain, Problem, run_chains
from recurtrees.bart.checkpoint import Checkpoint
from recurtrees.bart.imputer import Imputer, find_targets
from recurtrees.bart.layout import (
    CohortArrays,
    Layout,
    cohort_arrays,
    estimated_rows,
    offset,
    plan_layout,
)
from recurtrees.bart.posterior import Posterior, TreeDraws
from recurtrees.bart.settings import Settings, table_units
from recurtrees.data.event_data import EventData
from recurtrees.data.periods import Grid
from recurtrees.features.binning import Variable, learn_variables

IMPUTER_TREES = 30


class Binning(NamedTuple):
    """The arguments of `fit_bart` that decide the rows and their bins."""

    link: str
    grid: Grid
    tick: float | None
    max_cuts: int
    cuts: str
    missing: str


@dataclass(frozen=True, eq=False)
class Plan:
    variables: tuple[Variable, ...]
    cohort: CohortArrays
    layout: Layout
    imputer: Imputer | None
    rows: int

    @staticmethod
    def of(data: EventData, binning: Binning, threads: int) -> "Plan":
        link, grid, tick, max_cuts, cuts, missing = binning
        variables = learn_variables(data, max_cuts, cuts, threads)
        cohort = cohort_arrays(variables, data, threads)
        layout, imputer = plan_layout(data, cohort, link, grid, tick, max_cuts, cuts), None
        if missing != "split" and (targets := find_targets(variables, data)):
            imputer = Imputer(targets, IMPUTER_TREES)
            if missing == "impute_periods":
                ends = layout.grid if len(layout.grid) else layout.time_cuts
                imputer = replace(imputer, redraw_at=ends)
            cohort = imputer.cohort(variables, data)
            layout = layout.placing(cohort)
        return Plan(variables, cohort, layout, imputer, estimated_rows(layout, cohort))

    @cached_property
    def offsets(self) -> dict[str, float]:
        """For each outcome that the data has, the centre of its f."""
        spells = self.cohort.spells
        outcomes = ["events", "deaths"] if spells.death.any() else ["events"]
        return {name: offset(self.layout, spells, name == "deaths") for name in outcomes}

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
        chain = 10 * rows + 12 * segments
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


@dataclass
class Run:
    """The chains of each outcome of a plan."""

    name: str
    plan: Plan
    settings: Settings
    executor: Executor | None
    checkpoint: Checkpoint | None
    chains: dict[str, list[Chain]] = field(default_factory=dict)

    @property
    def sweeps(self) -> int:
        return len(self.plan.offsets) * self.settings.chains * self.settings.sweeps

    def sample(self, running: Job) -> None:
        for outcome in self.plan.offsets:
            self._finish(outcome, [Chain()] * self.settings.chains, running)

    def double(self, threads: int, progress: bool) -> None:
        """Run the event model for as long again, and keep every second draw."""
        settings = self.settings = replace(self.settings, thin=2 * self.settings.thin)
        halved = [chain.every_second_draw(settings.trees) for chain in self.chains["events"]]
        with job(threads, progress, settings.chains * settings.sweeps, "Sampling on") as running:
            self._finish("events", halved, running)

    def _finish(self, outcome: str, chains: list[Chain], running: Job) -> None:
        plan, settings, save = self.plan, self.settings, None
        if self.checkpoint:
            key = f"{self.name} {outcome}, thinned by {settings.thin}"
            chains = self.checkpoint.chains.get(key, chains)
            save = partial(self.checkpoint.save, key)
        at_once = plan.chains_that_fit(settings, local=self.executor is None)
        death, centre = outcome == "deaths", plan.offsets[outcome]
        problem = Problem(
            plan.layout,
            plan.cohort,
            death,
            centre,
            replace(settings, frailty=settings.frailty and not death),
            running.threads,
            [],
            table_units(plan.layout.link),
        )
        self.chains[outcome] = run_chains(problem, chains, running, at_once, self.executor, save)

    def expected(self) -> dict[str, Floats]:
        """For each outcome, [chain, draw] of its cumulative intensity summed over the subjects."""
        return {
            outcome: np.stack([chain.expected_events for chain in chains])
            for outcome, chains in self.chains.items()
        }

    def posterior(self) -> Posterior:
        plan = self.plan
        whole = {outcome: Chain.joined(chains) for outcome, chains in self.chains.items()}
        trees = {
            outcome: TreeDraws(
                plan.offsets[outcome],
                x.rules,
                x.values,
                self.settings.trees,
                x.frailty_variance if len(x.frailty_variance) else None,
            )
            for outcome, x in whole.items()
        }
        events, imputer = whole["events"], plan.imputer
        if imputer:
            imputer = replace(
                imputer,
                rules=events.imputer_rules,
                values=events.imputer_values,
                noise_sds=events.noise_sds,
                acceptance=tuple(events.acceptance.reshape(-1, len(imputer.targets)).mean(axis=0)),
            )
        return Posterior(
            self.settings,
            plan.layout,
            plan.variables,
            trees["events"],
            trees.get("deaths"),
            imputer,
        )
