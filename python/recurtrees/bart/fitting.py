"""`fit_bart`: from EventData to a checked posterior."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real
from os import PathLike

import numpy as np
import polars as pl

from recurtrees._base.arguments import (
    checked_seed,
    number_between,
    one_of,
    sorted_times,
    whole_number,
)
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution
from recurtrees._tables.frames import require_columns
from recurtrees.bart import diagnostics, tuning
from recurtrees.bart.checkpoint import Checkpoint
from recurtrees.bart.layout import MAX_CUTS, Steps, resolution
from recurtrees.bart.model import BartFit
from recurtrees.bart.plan import Binning, Plan
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.sampling import Model, Outcome
from recurtrees.bart.settings import (
    DEFAULT_LEAF_SCALES,
    MAX_TREES,
    Settings,
    checked_effort,
    leaf_sds,
)
from recurtrees.data.event_data import EventData
from recurtrees.data.formulas import refresh_formulas
from recurtrees.data.periods import Grid
from recurtrees.data.read.coerce import training_data
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.factors import learn_factors
from recurtrees.features.training import TrainingSummary
from recurtrees.features.windows import Windows

# What each plan's models of events and of death are called.
MODELS = {
    "main": (diagnostics.MAIN, "death"),
    "entry": ("events from entry", "death from entry"),
    "windows": ("events in windows", "death in windows"),
}


def fit_bart(
    data: EventData,
    *,
    link: str = "cloglog",
    frailty: bool | None = None,
    treatment: str | None = None,
    level_effects: str | Iterable[str] = (),
    trees: int = 50,
    chains: int | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int | None = None,
    segment_passes: int | None = None,
    sparse: bool = True,
    leaf_scale: float | Mapping[float, float] | None = None,
    base: float = 0.95,
    power: float = 2.0,
    max_cuts: int = 100,
    cuts: str = "quantile",
    grid: Grid = None,
    tick: float | None = None,
    missing: str = "split",
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> BartFit:
    """Fit recurrent-event BART, and a second model for death if the data has deaths.

    Args:
        link: "cloglog", or the paper's "probit" or "logit".
        frailty: Whether each subject has a gamma frailty. By default it has under cloglog.
        treatment: A covariate whose effect must not be shrunk away: it gets a main effect with a
            weak prior of its own, and the trees model what is left.
        level_effects: Categories whose levels get shrunken effects of their own, as those with
            more than 16 levels always do.
        trees: Trees in each sum.
        chains: Independent chains. With none of this and the next three given, each model gets as
            many as its precision needs, within a bounded budget.
        warmup: Sweeps discarded from each chain. This and the next three default by link and size.
        draws: Draws kept from each chain.
        thin: Sweeps for each kept draw.
        segment_passes: Cheap passes over the slowly changing variables in each sweep.
        sparse: Whether to learn the chance of splitting on each variable (a Dirichlet prior).
        leaf_scale: The prior sd of f, or a mixture `{sd: chance}` from which each tree picks one.
        base: With `power`, a node at depth d splits with prior chance base / (1 + d)^power.
        max_cuts: Cut points for each variable, spaced as `cuts` says: "quantile" or "uniform".
        grid: A width or a list of times: where f may step under cloglog, or else the periods.
        tick: The span that holds at most one event under cloglog; 0 is continuous time.
            By default the greatest common divisor of the times.
        missing: "split" lets each split send missing values either way. "impute" draws one value
            for each missing stretch by Sequential BART, and "impute_periods" one for each period.
        seed: One seed gives one answer, on any `threads` or `executor`.
        executor: Runs the chains, each with `threads` threads.
        checkpoint: A file that is kept up to date, and from which the same call resumes.
    """
    data = training_data(data)
    one_of("link", link, DEFAULT_LEAF_SCALES)
    one_of("cuts", cuts, ("quantile", "uniform"))
    one_of("missing", missing, ("split", "impute", "impute_periods"))
    execution, seed = Execution(threads, progress, executor), checked_seed(seed)
    trees = whole_number("trees", trees, 1, MAX_TREES)
    if frailty and link != "cloglog":
        raise DataError(f'A frailty needs `link="cloglog"`. Leave out `frailty` to use {link}.')
    if treatment is not None:
        require_columns(list(data.covariates), [treatment], "the data's covariates")
    if not data.spells["event"].sum():
        raise DataError("The data has no events, so there is no intensity to fit.")
    grid = grid if grid is None or isinstance(grid, Real) else sorted_times(grid, "grid")
    steps = Steps(link, grid, tick, whole_number("max_cuts", max_cuts, 1, MAX_CUTS), cuts)
    chosen = [level_effects] if isinstance(level_effects, str) else list(level_effects)
    binning = Binning(steps, missing, learn_factors(data, chosen, treatment))
    base, power = number_between("base", base, 0, 1), number_between("power", power, 0, 20)
    given = {"chains": chains, "warmup": warmup, "draws": draws, "thin": thin}

    def model(role: str, plan: Plan, death: bool) -> Model:
        own_link = plan.layout.link
        default = tuning.default_effort(
            role + " death" * death, own_link, plan.rows(), float(np.mean(plan.layout.on_rows))
        )
        effort = checked_effort(default, **given, segment_passes=segment_passes)
        settings = Settings(
            trees=trees,
            base=base,
            power=power,
            leaf_sds=leaf_sds(leaf_scale if own_link == link else None, own_link, trees),
            sparse=bool(sparse),
            imputer_trees=tuning.IMPUTER_TREES,
            chains=effort.chains,
            warmup=effort.warmup,
            draws=effort.draws,
            thin=effort.thin,
            segment_passes=effort.segment_passes,
            seed=seed,
            frailty=own_link == "cloglog" and not death and frailty is True,
            treatment=treatment,
        )
        return Model(MODELS[role][death], plan, death, settings, effort.most_chains, effort.ess)

    plans, windows = _plans(data, binning, seed, threads)
    deaths = (False, True) if data.has_deaths else (False,)
    models = [model(role, plan, death) for role, plan in plans.items() for death in deaths]
    saved = None
    if checkpoint is not None:
        saved = Checkpoint(checkpoint, plans["main"], [(x.settings, x.most_chains) for x in models])
    with execution.job(sum(x.most_cost for x in models), "Sampling") as running:
        outcomes = {x.name: x.sample(execution, running, saved) for x in models}
    return _assembled(data, outcomes, windows)


def _plans(
    data: EventData, binning: Binning, seed: int, threads: int | None
) -> tuple[dict[str, Plan], Windows | None]:
    """The main model reads covariates as they are now, so it cannot hold them through a forecast.
    Where they change, others are trained on their values at entry and at the starts of windows."""
    main, steps = Plan.of(data, binning, threads), binning.steps
    plans = {"main": main}
    tick = main.layout.tick if steps.link == "cloglog" else resolution(main.cohorts[0], None)
    if any(x.formula is None and x.changes.height for x in data.covariates.values()):
        same_tick = steps._replace(tick=tick if steps.link == "cloglog" else None)
        known = refresh_formulas(data.at_entry())
        plans["entry"] = Plan.of(known, binning._replace(steps=same_tick), threads)
    elif not tuning._try("ALLW", 0):
        return plans, None
    windows = Windows.of(data)
    cuts = [windows.cut(data, seed, number, tick) for number in range(tuning.WINDOW_CUTS)]
    own_steps = steps._replace(link="cloglog", grid=None, tick=tick)
    plans["windows"] = Plan.of_windows(cuts, binning._replace(steps=own_steps), threads)
    return plans, windows


def _assembled(data: EventData, outcomes: dict[str, Outcome], windows: Windows | None) -> BartFit:
    def posterior(role: str) -> Posterior | None:
        events, death = (outcomes.get(name) for name in MODELS[role])
        deaths = death.posterior.events if death else None
        return replace(events.posterior, deaths=deaths) if events else None

    main = outcomes[diagnostics.MAIN]
    mixing = pl.concat(diagnostics.mixing(name, x.traces) for name, x in outcomes.items())
    diagnostics.warn_unless_converged(mixing, main.posterior.settings, main.posterior.layout.link)
    runs = (
        (name, s.chains, s.warmup, s.draws, s.thin)
        for name, x in outcomes.items()
        for s in [x.posterior.settings]
    )
    means = {
        f"{diagnostics.COHORT_MEAN}, {name}": x.traces[diagnostics.COHORT_MEAN]
        for name, x in outcomes.items()
        if x is not main
    }
    return BartFit(
        posterior=posterior("main") or main.posterior,
        entry_posterior=posterior("entry"),
        window_posterior=posterior("windows"),
        windows=windows,
        stays=StayLengths.after_events(data),
        count_formulas=CountFormulas.of(data),
        training=TrainingSummary.of(data),
        watched=main.traces | means,
        mixing=mixing,
        runs=pl.DataFrame(runs, ["model", "chains", "warmup", "draws", "thin"], orient="row"),
        counts={
            "subjects": data.subjects.height,
            "events": int(data.spells["event"].sum()),
            "deaths": int(data.subjects["death"].sum()),
        },
        sampling_seconds=main.seconds,
    )
