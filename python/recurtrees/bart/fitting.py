"""`fit_bart`: from EventData to a checked posterior."""

from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from os import PathLike

import numpy as np

from recurtrees import memory
from recurtrees.arguments import checked_seed, number_between, one_of, whole_number
from recurtrees.bart import diagnostics
from recurtrees.bart.chains import Chain, Problem, run_chains
from recurtrees.bart.checkpoint import Checkpoint
from recurtrees.bart.layout import (
    MAX_CUTS,
    CohortArrays,
    Layout,
    cohort_arrays,
    estimated_rows,
    plan_layout,
)
from recurtrees.bart.model import BartFit
from recurtrees.bart.posterior import Posterior, TreeDraws
from recurtrees.bart.settings import (
    DEFAULT_LEAF_SCALES,
    MAX_CHAINS,
    MAX_TREES,
    Settings,
    checked_schedule,
    default_schedule,
    leaf_sds,
)
from recurtrees.bart.stays import stay_distribution
from recurtrees.data.coerce import require_event_data
from recurtrees.data.encoding import learn_variables
from recurtrees.data.event_data import EventData
from recurtrees.data.periods import Grid
from recurtrees.errors import DataError
from recurtrees.runtime import job, thread_count


def fit_bart(
    data: EventData,
    *,
    link: str = "cloglog",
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
        missing: "split" lets each split send missing values either way.
        executor: Runs the chains, each with `threads` threads.
        checkpoint: A file that is kept up to date, and from which the same call resumes.
    """
    data = require_event_data(data)
    one_of("link", link, DEFAULT_LEAF_SCALES)
    one_of("cuts", cuts, ("quantile", "uniform"))
    one_of("missing", missing, ("split",))
    trees, threads = whole_number("trees", trees, 1, MAX_TREES), thread_count(threads)
    if not data.spells["event"].sum():
        raise DataError("The data has no events, so there is no intensity to fit.")
    variables = learn_variables(data, whole_number("max_cuts", max_cuts, 1, MAX_CUTS), cuts)
    cohort = cohort_arrays(variables, data)
    layout = plan_layout(data, cohort, link, grid, tick, max_cuts, cuts)
    rows = estimated_rows(layout, cohort)
    schedule = checked_schedule(
        default_schedule(link, rows, float(np.mean(layout.on_rows))),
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
        chains=whole_number("chains", chains, 1, MAX_CHAINS),
        seed=checked_seed(seed),
        **schedule._asdict(),
    )
    at_once = _chains_that_fit(layout, cohort, rows, settings, local=executor is None)

    problem = partial(Problem, layout, cohort, settings=settings, threads=threads)
    saved = None if checkpoint is None else Checkpoint(checkpoint, problem(death=False))
    outcomes = ["events", "deaths"] if data.has_deaths else ["events"]
    drawn, expected, seconds = {}, {}, 0.0
    sweeps = len(outcomes) * settings.chains * settings.sweeps
    with job(threads, progress, sweeps, "Sampling") as running:
        for outcome in outcomes:
            current = problem(death=outcome == "deaths")
            begun = (saved and saved.chains.get(outcome)) or [Chain()] * settings.chains
            save = partial(saved.save, outcome) if saved else None
            ended = run_chains(current, begun, running, at_once, executor, save)
            drawn[outcome] = TreeDraws(
                current.offset,
                np.concatenate([chain.rules for chain in ended]),
                np.concatenate([chain.values for chain in ended]),
            )
            expected[outcome] = np.stack([chain.expected_events for chain in ended])
            seconds += sum(chain.seconds for chain in ended)

    posterior = Posterior(settings, layout, variables, drawn["events"], drawn.get("deaths"))
    traces = diagnostics.watched_traces(posterior, data, expected, threads)
    mixing = diagnostics.mixing(traces)
    diagnostics.warn_unless_converged(mixing, posterior)
    return BartFit(
        posterior=posterior,
        stays=stay_distribution(data),
        followers=tuple(name for name, x in data.covariates.items() if x.formula is not None),
        watched=traces,
        mixing=mixing,
        counts={
            "subjects": data.subjects.height,
            "events": int(data.spells["event"].sum()),
            "deaths": int(data.subjects["death"].sum()),
        },
        sampling_seconds=seconds,
    )


def _chains_that_fit(
    layout: Layout, cohort: CohortArrays, rows: int, settings: Settings, local: bool
) -> int:
    """How many chains can run at once. Refuses the job if not even one can."""
    flagged = list(zip(cohort.covariates, layout.on_rows[-len(cohort.covariates) :], strict=False))
    changes = sum(len(covariate.times) for covariate, on_rows in flagged if not on_rows)
    segments = min(rows, len(cohort.spells.stop) + changes)
    shared = rows * (5 + sum(layout.on_rows)) + segments * (16 + layout.on_rows.count(False))
    chain = 10 * (rows + segments)
    stored = settings.chains * settings.draws * (300 * settings.trees + 2000)
    memory.require(stored, "Keeping the draws", "Lower `draws`, and raise `thin` instead.")
    if not local:
        return 1
    if len(layout.grid):
        advice = 'Use a coarser `grid`, or `link="cloglog"`, which needs far fewer rows.'
    elif sum(len(covariate.times) for covariate in cohort.covariates) > rows / 2:
        advice = "Read the covariates less often, as with `data.covariates_on_grid(90)`."
    else:
        advice = f"Use a coarser `grid`, such as `grid={layout.end / 5:.3g}`, or fewer subjects."
    memory.require(shared + chain + stored, f"A fit on about {rows:,} rows", advice)
    return int(np.clip((0.8 * memory.available() - shared - stored) // chain, 1, settings.chains))
