"""`fit_bart`: from EventData to a checked posterior."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike

import polars as pl

from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees.bart import diagnostics
from recurtrees.bart.checkpoint import Checkpoint
from recurtrees.bart.model import BartFit
from recurtrees.bart.posterior import Posterior
from recurtrees.bart.sampling import Outcome
from recurtrees.bart.specification import MODELS, Options, Specification, specify
from recurtrees.data.event_data import EventData
from recurtrees.data.periods import Grid
from recurtrees.data.read.coerce import training_data
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.training import TrainingSummary
from recurtrees.storage.container import FilePath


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
    executor: ExecutorLike | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> BartFit:
    """Fit recurrent-event BART, and a second model for death if the data has deaths.

    Args:
        data: The cohort to fit.
        link: "cloglog", or the paper's "probit" or "logit".
        frailty: Whether each subject has a gamma frailty. By default it has under cloglog, unless
            most events come in unbroken runs of ticks, which do not show how high a rate is.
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
        progress: Shows a bar for long fits.
    """
    options = Options(
        link=link,
        frailty=frailty,
        treatment=treatment,
        level_effects=level_effects,
        trees=trees,
        chains=chains,
        warmup=warmup,
        draws=draws,
        thin=thin,
        segment_passes=segment_passes,
        sparse=sparse,
        leaf_scale=leaf_scale,
        base=base,
        power=power,
        max_cuts=max_cuts,
        cuts=cuts,
        grid=grid,
        tick=tick,
        missing=missing,
        seed=seed,
    )
    execution = Execution(threads, progress, executor)
    return sample(specify(training_data(data), options, threads), execution, checkpoint)


def sample(
    specification: Specification, execution: Execution, checkpoint: FilePath | None = None
) -> BartFit:
    models, saved = specification.models, None
    if checkpoint is not None:
        saved = Checkpoint(
            checkpoint, models[0].plan, [(x.settings, x.most_chains) for x in models]
        )
    with execution.job(sum(x.most_cost for x in models), "Sampling") as running:
        outcomes = {x.name: x.sample(execution, running, saved) for x in models}
    mixing = {name: diagnostics.mixing(name, x.traces) for name, x in outcomes.items()}
    found = (
        diagnostics.complaint(x.name, outcomes[x.name].traces, mixing[x.name], x.need.least_ess)
        for x in models
    )
    main = outcomes[diagnostics.MAIN].posterior
    diagnostics.warn_of(list(filter(None, found)), main.settings, main.layout.link)
    return _assembled(specification, outcomes, pl.concat(mixing.values()))


def _assembled(
    specification: Specification, outcomes: dict[str, Outcome], mixing: pl.DataFrame
) -> BartFit:
    def posterior(role: str) -> Posterior | None:
        events, death = (outcomes.get(name) for name in MODELS[role])
        deaths = death.posterior.events if death else None
        return replace(events.posterior, deaths=deaths) if events else None

    (data, _, windows), main = specification, outcomes[diagnostics.MAIN]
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
