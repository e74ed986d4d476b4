"""Which models a fit needs, and the settings of each."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recurtrees._base.arguments import (
    checked_seed,
    number_between,
    one_of,
    sorted_times,
    whole_number,
)
from recurtrees._base.errors import DataError
from recurtrees._tables.frames import require_columns
from recurtrees.bart import diagnostics, tuning
from recurtrees.bart.layout import MAX_CUTS, Steps, offset, resolution
from recurtrees.bart.plan import Binning, Plan
from recurtrees.bart.sampling import Model
from recurtrees.bart.settings import (
    DEFAULT_LEAF_SCALES,
    MAX_CHAINS,
    MAX_TREES,
    Settings,
    checked_effort,
    leaf_sds,
)
from recurtrees.data.event_data import EventData
from recurtrees.data.formulas import refresh_formulas
from recurtrees.data.periods import Grid
from recurtrees.features.factors import learn_factors
from recurtrees.features.windows import Windows

# What each plan's models of events and of death are called.
MODELS = {
    "main": (diagnostics.MAIN, "death"),
    "entry": ("events from entry", "death from entry"),
    "windows": ("events in windows", "death in windows"),
}


class Options(NamedTuple):
    """The arguments of `fit_bart` that decide its draws, unchecked."""

    link: str
    frailty: bool | None
    treatment: str | None
    level_effects: str | Iterable[str]
    trees: int
    chains: int | None
    warmup: int | None
    draws: int | None
    thin: int | None
    segment_passes: int | None
    sparse: bool
    leaf_scale: float | Mapping[float, float] | None
    base: float
    power: float
    max_cuts: int
    cuts: str
    grid: Grid
    tick: float | None
    missing: str
    seed: int


class Specification(NamedTuple):
    data: EventData
    models: list[Model]
    """The main model of events comes first."""
    windows: Windows | None


def specify(data: EventData, options: Options, threads: int | None = None) -> Specification:
    binning = _binning(data, options)
    if options.frailty and options.link != "cloglog":
        raise DataError(f'A frailty needs `link="cloglog"`. Leave it out to use {options.link}.')
    if not data.spells["event"].sum():
        raise DataError("The data has no events, so there is no intensity to fit.")
    plans, windows = _plans(data, binning, options, threads)
    models = [
        _model(role, plan, x, options) for role, plan in plans.items() for x in _outcomes(plan)
    ]
    return Specification(data, models, windows)


def _outcomes(plan: Plan) -> list[bool]:
    """Whether each is death."""
    return [False, True] if plan.cohorts[0].spells.death.any() else [False]


def _binning(data: EventData, options: Options) -> Binning:
    grid, chosen, treatment = options.grid, options.level_effects, options.treatment
    steps = Steps(
        one_of("link", options.link, DEFAULT_LEAF_SCALES),
        sorted_times(grid, "grid") if isinstance(grid, Iterable) else grid,
        options.tick,
        whole_number("max_cuts", options.max_cuts, 1, MAX_CUTS),
        one_of("cuts", options.cuts, ("quantile", "uniform")),
    )
    if treatment is not None:
        require_columns(list(data.covariates), [treatment], "the data's covariates")
    several = isinstance(chosen, Iterable) and not isinstance(chosen, str)
    names = list(chosen) if several else [str(chosen)]
    missing = one_of("missing", options.missing, ("split", "impute", "impute_periods"))
    return Binning(steps, missing, learn_factors(data, names, treatment))


def _plans(
    data: EventData, binning: Binning, options: Options, threads: int | None
) -> tuple[dict[str, Plan], Windows | None]:
    """The main model reads covariates as they are now, so it cannot hold them through a forecast.
    Others are trained on their values at entry and at the starts of windows."""
    main, steps = Plan.of(data, binning, threads), binning.steps
    plans, is_default_link = {"main": main}, steps.link == "cloglog"
    tick = main.layout.tick if is_default_link else resolution(main.cohorts[0], None)
    if any(x.formula is None and x.changes.height for x in data.covariates.values()):
        same_tick = steps._replace(tick=tick if is_default_link else None)
        known = refresh_formulas(data.at_entry())
        plans["entry"] = Plan.of(known, binning._replace(steps=same_tick), threads)
    elif not is_default_link:
        return plans, None
    seed, subjects, windows = checked_seed(options.seed), data.subjects.height, Windows.of(data)
    if subjects > tuning.MOST_WINDOW_SUBJECTS:
        order = np.random.default_rng(seed).permutation(subjects)
        with_event = data.spells["subject"].filter(data.spells["event"] > 0)[0]
        data = data.take(np.union1d(order[: tuning.MOST_WINDOW_SUBJECTS], [with_event]))
    count = tuning.window_cuts(subjects, len(data.covariates))
    if options.chains is not None:
        count = min(count, whole_number("chains", options.chains, 1, MAX_CHAINS))
    cuts = (windows.cut(data, seed, number, tick) for number in range(count))
    own_steps = steps._replace(link="cloglog", grid=None, tick=tick)
    plan = Plan.of_windows(cuts, binning._replace(steps=own_steps), threads)
    if main.is_saturated:
        return plans | {"windows": plan}, windows
    # A window's frailty stands for its count. Trees on the count forecast no better, and with few
    # long windows to learn from they would make the rate climb.
    without_count = replace(plan.layout, count_cuts=np.empty(0))
    return plans | {"windows": replace(plan, layout=without_count)}, windows


def _model(role: str, plan: Plan, death: bool, options: Options) -> Model:
    link, trees = plan.layout.link, whole_number("trees", options.trees, 1, MAX_TREES)
    need = tuning.Need["DEATH" if death else role.upper()]
    effort = checked_effort(
        tuning.default_effort(need, link, plan.rows, len(plan.layout.on_rows), plan.is_saturated),
        chains=options.chains,
        warmup=options.warmup,
        draws=options.draws,
        thin=options.thin,
        segment_passes=options.segment_passes,
    )
    is_frail = not plan.is_saturated if options.frailty is None else bool(options.frailty)
    if role == "windows":
        is_frail = not len(plan.layout.count_cuts)
    settings = Settings(
        trees=trees,
        base=number_between("base", options.base, 0, 1),
        power=number_between("power", options.power, 0, 20),
        leaf_sds=leaf_sds(options.leaf_scale if link == options.link else None, link, trees),
        sparse=bool(options.sparse),
        imputer_trees=tuning.IMPUTER_TREES,
        chains=effort.chains,
        warmup=effort.warmup,
        draws=effort.draws,
        thin=effort.thin,
        segment_passes=effort.segment_passes,
        seed=checked_seed(options.seed),
        frailty=is_frail and link == "cloglog" and not death,
        treatment=options.treatment,
    )
    centre = offset(plan.layout, plan.cohorts[0].spells, death)
    name, tables = MODELS[role][death], tuning.tables(link)
    return Model(name, plan, death, centre, settings, tables, effort.most_chains, need)
