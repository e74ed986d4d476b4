"""A small, awkward cohort, and BART's quantities on it computed half a day at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
import recurtrees as rt
from bart_trees import LINKS, MISSING, Trees, changed_fit, with_cuts
from scipy import special, stats

DAYS, STEP = 44, 0.5
ENDS = np.arange(STEP, DAYS + STEP, STEP)
CHAINS, DRAWS, TREES = 2, 4, 16
MODELS = {
    "ticks": LINKS["ticks"],
    "continuous": LINKS["continuous"],
    "probit": {"link": "probit", "grid": 1},
    "logit": {"link": "logit", "grid": 1},
    "coarse ticks": {"link": "cloglog", "grid": 7},
    "coarse probit": {"link": "probit", "grid": 3},
    "frail ticks": LINKS["ticks"],
    "frail continuous": LINKS["continuous"],
}
VARIANCES = np.float32([0.001, 0.3, 1, 2, 0.6, 0.1, 1.5, 0.8])
FRAILTIES = np.exp(np.concatenate([np.arange(-26, -0.3, 0.1), np.arange(-0.3, 4.5, 0.02)]))


@cache
def daily_rows(subjects=40):
    """Has late entry, gaps, stays, deaths, missing values and covariates that change."""
    random, rows = np.random.default_rng(3), []
    for id in range(subjects):
        age, ward = int(random.integers(20, 90)), ["east", "north", "west", None][id % 4]
        lab, dose, admitted, discharged = None, 0, -9, 0
        for stop in range(1 + 4 * (id % 5 == 1), int(random.integers(16, 32))):
            if id % 6 == 2 and 8 < stop <= 12:
                continue
            lab = [None, 1.0, 2.5, 4.0][random.integers(4)] if random.random() < 0.4 else lab
            dose += id % 9 == 0 and stop == 7
            at_risk = stop > discharged
            event = at_risk and stop >= admitted + 3 and random.random() < 0.06 + age / 500
            death = random.random() < (0.01 if at_risk else 0.05)
            rows.append((id, stop - 1, stop, int(event), death, at_risk, age, ward, lab, dose))
            if event:
                admitted, discharged = stop, stop + random.choice([0, 1, 2, 5])
            if death:
                break
    names = ["id", "start", "stop", "event", "death", "at_risk", "age", "ward", "lab", "dose"]
    return pl.DataFrame(rows, names, orient="row", infer_schema_length=None)


def cohort(rows=None):
    data = rt.from_intervals(
        daily_rows() if rows is None else rows,
        death="death",
        at_risk="at_risk",
        covariates=["age", "ward", "lab", "dose"],
    )
    return data.with_covariates(burden=pl.col("prior_events") * pl.col("age"))


@cache
def fitted(model):
    """Deep trees on every variable."""
    prior = {"trees": TREES, "sparse": False, "leaf_scale": 0.8, "base": 0.95, "power": 1}
    schedule = {"chains": CHAINS, "warmup": 60, "draws": DRAWS, "thin": 10, "segment_passes": 2}
    # The twin needs f to step on half days, and in continuous time it would step anywhere.
    cuts = {"time": [2.5, 7, 11.5, 20], "since": [0.5, 3, 4.5, 9]} if "continuous" in model else {}
    settings = MODELS[model] | prior | schedule | {"frailty": False}
    fit = changed_fit(cohort(), lambda model: with_cuts(model, **cuts), **settings)
    if "frail" not in model:
        return fit
    names = "posterior", "entry_posterior", "window_posterior"
    return replace(fit, **{name: with_frailty(getattr(fit, name)) for name in names})


def with_frailty(posterior):
    return replace(posterior, events=replace(posterior.events, frailty_variance=VARIANCES))


def main_model_only(fit):
    """It forecasts as a fit does whose covariates never change."""
    return replace(fit, entry_posterior=None, window_posterior=None, windows=None)


def frailty_prior(posterior):
    """[draw, node]: the chances of `FRAILTIES`."""
    shape = 1 / posterior.events.frailty_variance[:, None].astype(float)
    return stats.gamma.pdf(FRAILTIES, shape, scale=1 / shape) * np.gradient(FRAILTIES)


def bins_of(posterior, time, since, count, in_stay, covariates):
    layout = posterior.layout
    history = [(layout.time_cuts, time), (layout.since_cuts, since), (layout.count_cuts, count)]
    bins = [int((cuts < value).sum()) for cuts, value in history] + [int(in_stay)]
    values = {"burden": count * covariates["age"], **covariates}
    for variable in posterior.variables:
        value = values[variable.name]
        if value is None:
            bins.append(MISSING)
        elif variable.levels:
            bins.append(variable.levels.index(value))
        else:
            bins.append(int((variable.cuts < value).sum()))
    return bins


def f_of(posterior, outcome, bins):
    """[draw, ...] for `bins` [..., variable]."""
    draws, bins = getattr(posterior, outcome), np.asarray(bins)
    distinct, index = np.unique(bins.reshape(-1, bins.shape[-1]), axis=0, return_inverse=True)
    sums = Trees(draws.rules, draws.values).sums(distinct, draws.trees)
    return draws.offset + sums[:, index.reshape(bins.shape[:-1])]


def expected(layout, f):
    """Events in one period, or in one unit of continuous time."""
    if layout.link == "cloglog":
        return -np.expm1(-layout.tick * np.exp(f)) if layout.tick else np.exp(f)
    return special.ndtr(f) if layout.link == "probit" else special.expit(f)


def covariates_at(rows, time):
    """Those of the last row to start before `time`, or else of the first."""
    row = ([rows[0]] + [row for row in rows if row["start"] < time])[-1]
    return {name: row[name] for name in ("age", "ward", "lab", "dose")}


class Twin:
    """Arrays are [draw, subject, half day], or lack the first axis."""

    def __init__(self, fit, values=None, events=None):
        self.posterior, self.layout = fit.posterior, fit.posterior.layout
        subjects = [rows.to_dicts() for rows in daily_rows().partition_by("id")]
        walks = [list(self._walk(rows, values or {}, events)) for rows in subjects]
        self.bins, self.exposed, self.events, self.width, self.opens = (
            np.array([[step[part] for step in walk] for walk in walks]) for part in range(5)
        )
        self.exits = np.array([max(rows[-1]["stop"], 0, *(events or [])) for rows in subjects])
        self.f = f_of(self.posterior, "events", self.bins)
        self.probability = expected(self.layout, self.f)
        self.frail = self.posterior.events.frailty_variance is not None
        if self.frail:
            self.probability, self.frailties = self._given_the_past()
        self.rate = self.exposed * self.probability / self.width
        self.counted = self.rate * STEP
        if len(self.layout.grid):
            self._count_whole_periods()
        elif self.frail and not self.layout.tick:
            self.counted = -np.log((self.frailties[:, :, :-1] * self._quiet()).sum(axis=3))

    def _count_whole_periods(self):
        """A period with any time at risk is a whole trial, which is over at exit."""
        period = np.searchsorted(self.layout.grid, ENDS)
        for index in range(1, len(self.layout.grid)):
            inside = np.flatnonzero(period == index)
            begun = self.opens[:, inside].cumsum(axis=1) * STEP * np.arange(1, len(inside) + 1)
            exits = self.exits[:, None]
            left = (exits > self.layout.grid[index - 1]) & (exits <= ENDS[inside])
            begun = np.where(left & (begun > 0), self.width[:, inside], begun)
            shares = np.diff(begun, prepend=0) / self.width[:, inside]
            self.counted[:, :, inside] = self.probability[:, :, inside] * shares

    def _quiet(self):
        """[draw, subject, half day, node]: the chance of no event."""
        return np.exp(-(self.exposed * np.exp(self.f) * STEP)[..., None] * FRAILTIES)

    def _given_the_past(self):
        """By quadrature: the chance or rate of an event, and the chances of `FRAILTIES` at time
        zero and after each half day."""
        weights = frailty_prior(self.posterior)[:, None].repeat(len(self.exits), axis=1)
        found, known, quiet = [], [weights / weights.sum(axis=2, keepdims=True)], self._quiet()
        for step, end in enumerate(ENDS):
            given = expected(self.layout, self.f[:, :, step, None] + np.log(FRAILTIES))
            event, weights = self.events[:, step, None], known[-1] * quiet[:, :, step]
            if self.layout.tick:
                found.append((known[-1] * given).sum(axis=2))
                whole = np.where(event, given, quiet[:, :, step] ** 2)
                weights = known[-1] * whole if end % 1 == 0 else known[-1]
            else:
                found.append((weights * given).sum(axis=2) / weights.sum(axis=2))
                weights = weights * given**event
            known.append(weights / weights.sum(axis=2, keepdims=True))
        return np.stack(found, axis=2), np.stack(known, axis=2)

    def _walk(self, rows, values, events):
        grid, last_event, count, period = self.layout.grid, 0, 0, (None, None)
        by_day = {row["stop"]: row for row in rows}
        for end in ENDS:
            row = by_day.get(np.ceil(end), {"at_risk": end > rows[-1]["stop"], "event": 0})
            exposed, event = row["at_risk"], row["event"] * (end % 1 == 0)
            if events is not None:
                exposed, event = True, events.count(end)
            index = np.searchsorted(grid, end)
            on_grid = index < len(grid)
            read = grid[index] if on_grid else end
            covariates = covariates_at(rows, end) | values
            bins = bins_of(self.posterior, read, read - last_event, count, False, covariates)
            opens = exposed and period[0] != read
            if opens:
                period = read, bins
            width = read - grid[index - 1] if on_grid else self.layout.tick or 1
            yield period[1] if period[0] == read else bins, exposed, event, width, opens
            last_event, count = end if event else last_event, count + event

    def cumulative(self, times):
        """[draw, subject, time]."""
        return self.counted @ np.clip((np.asarray(times) - ENDS[:, None]) / STEP + 1, 0, 1)

    def at_exit(self):
        return (self.counted * (self.exits[:, None] >= ENDS)).sum(axis=2)

    def log_likelihood(self):
        """[draw, subject]."""
        p, observed = self.probability, self.exits[:, None] >= ENDS
        if not self.layout.tick:
            return ((self.events * np.log(p) - self.counted) * observed).sum(axis=2)
        trials = self.opens if len(self.layout.grid) else self.exposed * STEP / self.width
        terms = self.events * np.log(p) + (trials - self.events) * np.log1p(-p)
        return (terms * observed).sum(axis=2)

    def incidence(self):
        """S, F1 and F2 of Sparapani et al.'s Appendix F."""
        if not self.frail:
            return self._incidence(self.probability)
        weights = self.frailties[:, 0, 0].T[:, :, None, None]
        given = (self._incidence(expected(self.layout, self.f + np.log(z))) for z in FRAILTIES)
        return sum(weight * np.array(each) for weight, each in zip(weights, given, strict=True))

    @cached_property
    def death(self):
        return expected(self.layout, f_of(self.posterior, "deaths", self.bins))

    def _incidence(self, event):
        death = self.death
        if self.layout.tick:
            edges = self.layout.grid if len(self.layout.grid) else np.zeros(1)
            ticks = edges[-1] + self.layout.tick * np.arange(DAYS)
            period_ends = np.isin(ENDS, [*edges, *ticks])
            dies, admitted = period_ends * death, period_ends * (1 - death) * event
        else:
            leaves = -np.expm1(-STEP * (death + event)) / (death + event)
            dies, admitted = leaves * death, leaves * event
        survival = np.cumprod(1 - dies - admitted, axis=2)
        before = np.concatenate([np.ones_like(survival[:, :, :1]), survival[:, :, :-1]], axis=2)
        return survival, (before * dies).cumsum(axis=2), (before * admitted).cumsum(axis=2)


twin_of = cache(lambda model: Twin(fitted(model)))


class Simulated(NamedTuple):
    """Each is a function of a time that gives [draw, path]."""

    events: Callable
    dead: Callable
    alive: Callable
    in_stay: Callable


def simulate(
    posterior, stays, covariates, start, horizon, history=(0, 0, None), frailty=None, paths=6000
):
    """`history` is the last event, the count, and the time so far in a stay or None. `frailty` has
    the chances of `FRAILTIES`, if they are not the prior's."""
    layout, random = posterior.layout, np.random.default_rng(0)
    edges = [np.append(cuts, 1e9) for cuts in (layout.time_cuts, layout.since_cuts)]
    counts = np.arange(len(layout.count_cuts) + 2)
    table = np.array([[bins_of(posterior, 0, 0, count, False, covariates)] for count in counts])
    states = list(product(range(len(edges[0])), range(len(edges[1])), [0, 1]))
    table = table.repeat(len(states), axis=1)
    table[:, :, [0, 1, 3]] = states
    shape = CHAINS * DRAWS, len(counts), len(edges[0]), len(edges[1]), 2
    event_f, death_f = (f_of(posterior, x, table).reshape(shape) for x in ("events", "deaths"))
    event_f[..., 1] = -np.inf
    highest_event, highest_death = (f.max(axis=(2, 3, 4)) for f in (event_f, death_f))

    lengths, masses = stays.lengths, -np.diff(stays.longer, prepend=1)
    draw = np.arange(shape[0]).repeat(paths)
    log_z = np.zeros(len(draw))
    if posterior.events.frailty_variance is not None:
        chances = frailty_prior(posterior) if frailty is None else frailty
        log_z = np.log([random.choice(FRAILTIES, paths, p=p / p.sum()) for p in chances]).ravel()
    now, last, count = (np.full(len(draw), x) for x in (start + 0.0, history[0] + 0.0, history[1]))
    discharge, death, found = np.zeros(len(draw)), np.full(len(draw), np.inf), []
    if history[2] is not None:
        longer = masses * (lengths > history[2])
        discharge += start - history[2] + random.choice(lengths, len(draw), p=longer / longer.sum())
    first_discharge, going = discharge.copy(), np.arange(len(draw))
    while len(going):
        held = draw[going], np.minimum(count[going], counts[-1])
        limit = np.exp(highest_event[held] + log_z[going]) + np.exp(highest_death[held])
        now[going] += layout.tick or random.exponential(1 / limit)
        time, inside = now[going], now[going] <= start + horizon
        state = np.searchsorted(edges[0], time), np.searchsorted(edges[1], time - last[going])
        state = *held, *state, (time <= discharge[going]).astype(int)
        first, second = random.random((2, len(going)))
        if not layout.tick:
            first, second = first * limit, (1 - first) * limit
        admitted = going[inside & (first < expected(layout, event_f[state] + log_z[going]))]
        dies = inside & (second < expected(layout, death_f[state]))
        death[going[dies]] = time[dies]
        last[admitted] = now[admitted]
        count[admitted] += now[admitted] <= layout.end
        discharge[admitted] = now[admitted] + random.choice(lengths, len(admitted), p=masses)
        found.append((admitted, now[admitted], discharge[admitted]))
        going = going[inside & ~dies]
    who, when, until = map(np.concatenate, zip(*found, strict=True))

    def in_stay(time):
        end = np.minimum(death, time)
        later = np.bincount(who, (np.minimum(until, end[who]) - when).clip(0), len(draw))
        return (later + (np.minimum(first_discharge, end) - start).clip(0)).reshape(-1, paths)

    return Simulated(
        lambda time: np.bincount(who, when <= time, len(draw)).reshape(-1, paths),
        lambda time: (death <= time).reshape(-1, paths),
        lambda time: (np.minimum(death, time) - start).reshape(-1, paths),
        in_stay,
    )
