"""`fit_bart`: from EventData to a checked posterior."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real
from os import PathLike

import numpy as np

from recurtrees._base.arguments import (
    checked_seed,
    number_between,
    one_of,
    sorted_times,
    whole_number,
)
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import job, thread_count
from recurtrees.bart import diagnostics
from recurtrees.bart.checkpoint import Checkpoint
from recurtrees.bart.layout import (
    MAX_CUTS,
)
from recurtrees.bart.model import SAMPLES, BartFit
from recurtrees.bart.sampling import IMPUTER_TREES, Binning, Plan, Run
from recurtrees.bart.settings import (
    DEFAULT_LEAF_SCALES,
    MAX_CHAINS,
    MAX_TREES,
    Settings,
    checked_schedule,
    default_schedule,
    leaf_sds,
)
from recurtrees.data.event_data import EventData
from recurtrees.data.formulas import refresh_formulas
from recurtrees.data.periods import Grid
from recurtrees.data.read.coerce import require_event_data
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.training import TrainingSummary

MOST_DOUBLINGS = 4


def fit_bart(
    data: EventData,
    *,
    link: str = "cloglog",
    frailty: bool = False,
    trees: int = 50,
    chains: int = 4,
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
        warmup: Sweeps discarded from each chain. This and the next three default by link and size.
            With none of `warmup`, `draws` and `thin` given, a run that mixes slowly is extended.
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
        executor: Runs the chains, each with `threads` threads.
        checkpoint: A file that is kept up to date, and from which the same call resumes.
    """
    data = require_event_data(data)
    one_of("link", link, DEFAULT_LEAF_SCALES)
    one_of("cuts", cuts, ("quantile", "uniform"))
    one_of("missing", missing, ("split", "impute", "impute_periods"))
    trees, threads = whole_number("trees", trees, 1, MAX_TREES), thread_count(threads)
    if not data.spells["event"].sum():
        raise DataError("The data has no events, so there is no intensity to fit.")
    grid = grid if grid is None or isinstance(grid, Real) else sorted_times(grid, "grid")
    binning = Binning(
        link, grid, tick, whole_number("max_cuts", max_cuts, 1, MAX_CUTS), cuts, missing
    )
    plan = Plan.of(data, binning, threads)
    schedule = checked_schedule(
        default_schedule(link, plan.rows, float(np.mean(plan.layout.on_rows))),
        warmup=warmup,
        draws=draws,
        thin=thin,
        segment_passes=segment_passes,
    )
    settings = Settings(
        trees=trees,
        base=number_between("base", base, 0, 1),
        power=number_between("power", power, 0, 20),
        leaf_sds=leaf_sds(leaf_scale, link, trees),
        sparse=bool(sparse),
        imputer_trees=IMPUTER_TREES,
        chains=whole_number("chains", chains, 1, MAX_CHAINS),
        seed=checked_seed(seed),
        frailty=frailty,
        **schedule._asdict(),
    )
    saved = (
        None if checkpoint is None else Checkpoint(checkpoint, plan.cohort, plan.layout, settings)
    )
    main, entry = Run("main", plan, settings, executor, saved), None
    if any(x.formula is None and x.changes.height for x in data.covariates.values()):
        # Holding covariates at entry would lose the risk that later diagnoses bring, so `predict`
        # gets a model that sees only what it will be given. It needs few draws.
        same_tick = binning._replace(tick=plan.layout.tick if link == "cloglog" else None)
        few = replace(settings, draws=min(settings.draws, max(SAMPLES // settings.chains, 1)))
        known = Plan.of(refresh_formulas(data.at_entry()), same_tick, threads)
        entry = Run("entry", known, few, executor, saved)
    runs = [main, entry] if entry else [main]
    with job(threads, progress, sum(run.sweeps for run in runs), "Sampling") as running:
        for run in runs:
            run.sample(running)

    doublings = MOST_DOUBLINGS if warmup is draws is thin is None else 0
    while True:
        posterior = main.posterior()
        traces = diagnostics.watched_traces(posterior, data, main.expected(), threads)
        mixing = diagnostics.mixing(traces)
        if not doublings or not diagnostics.is_worth_doubling(mixing, main.settings, plan.rows):
            break
        main.double(threads, progress)
        doublings -= 1
    diagnostics.warn_unless_converged(mixing, posterior)
    return BartFit(
        posterior=posterior,
        entry_posterior=entry.posterior() if entry else None,
        stays=StayLengths.after_events(data),
        count_formulas=CountFormulas.of(data),
        training=TrainingSummary.of(data),
        watched=traces,
        mixing=mixing,
        counts={
            "subjects": data.subjects.height,
            "events": int(data.spells["event"].sum()),
            "deaths": int(data.subjects["death"].sum()),
        },
        sampling_seconds=sum(chain.seconds for chain in main.chains["events"]),
    )
