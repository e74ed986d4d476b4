"""A small, awkward cohort, and BART's quantities on it computed half a day at a time."""

from functools import cache
from itertools import product

import numpy as np
import polars as pl
import recurtrees as rt
from bart_trees import LINKS, MISSING, Trees, chosen_cuts, quiet_fit
from scipy import special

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
}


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
    cuts = {"time": [2.5, 7, 11.5, 20], "since": [0.5, 3, 4.5, 9]} if model == "continuous" else {}
    with chosen_cuts(**cuts):
        return quiet_fit(cohort(), **MODELS[model], **prior, **schedule)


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
    sums = Trees(draws.rules, draws.values).sums(distinct, posterior.settings.trees)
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
        self.exits = np.array([rows[-1]["stop"] for rows in subjects])
        self.f = f_of(self.posterior, "events", self.bins)
        self.probability = expected(self.layout, self.f)
        self.rate = self.exposed * self.probability / self.width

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
        return self.rate @ np.clip(np.asarray(times) - (ENDS[:, None] - STEP), 0, STEP)

    def at_exit(self):
        return (self.rate * STEP * (self.exits[:, None] >= ENDS)).sum(axis=2)

    def log_likelihood(self):
        """[draw, subject]."""
        p, observed = self.probability, self.exits[:, None] >= ENDS
        if not self.layout.tick:
            return ((self.events * self.f - self.rate * STEP) * observed).sum(axis=2)
        trials = self.opens if len(self.layout.grid) else self.exposed * STEP / self.width
        terms = self.events * np.log(p) + (trials - self.events) * np.log1p(-p)
        return (terms * observed).sum(axis=2)

    def incidence(self):
        """S, F1 and F2 of Sparapani et al.'s Appendix F."""
        event = self.probability
        death = expected(self.layout, f_of(self.posterior, "deaths", self.bins))
        if self.layout.tick:
            edges = self.layout.grid if len(self.layout.grid) else np.zeros(1)
            ticks = edges[-1] + self.layout.tick * np.arange(DAYS)
            period_ends = np.isin(ENDS, [*edges, *ticks])
            dies, admitted = period_ends * death, period_ends * (1 - death) * event
        else:
            leaves = -np.expm1(-STEP * (death + event)) / (death + event)
            dies, admitted = leaves * death, leaves * event
        survival = np.cumprod(1 - dies - admitted, axis=2)
        before = survival / (1 - dies - admitted)
        return survival, (before * dies).cumsum(axis=2), (before * admitted).cumsum(axis=2)


twin_of = cache(lambda model: Twin(fitted(model)))


def simulate(posterior, stays, covariates, start, horizon, history=(0, 0, None), paths=8000):
    """A function that counts events by a time, and the deaths, each as [draw, path].

    `history` is the last event, the count, and the time so far in a stay or None.
    """
    layout, random = posterior.layout, np.random.default_rng(0)
    edges = [np.append(cuts, 1e9) for cuts in (layout.time_cuts, layout.since_cuts)]
    counts = np.arange(len(layout.count_cuts) + 2)
    table = np.array([[bins_of(posterior, 0, 0, count, False, covariates)] for count in counts])
    states = list(product(range(len(edges[0])), range(len(edges[1])), [0, 1]))
    table = table.repeat(len(states), axis=1)
    table[:, :, [0, 1, 3]] = states
    shape = CHAINS * DRAWS, len(counts), len(edges[0]), len(edges[1]), 2
    event_risk, death_risk = (
        expected(layout, f_of(posterior, outcome, table)).reshape(shape)
        for outcome in ("events", "deaths")
    )
    event_risk[..., 1] = 0
    bound = (event_risk + death_risk).max(axis=(2, 3, 4))

    lengths, masses = stays.lengths, -np.diff(stays.longer, prepend=1)
    draw = np.arange(shape[0]).repeat(paths)
    now, last, count = (np.full(len(draw), x) for x in (start + 0.0, history[0] + 0.0, history[1]))
    discharge, dead, found = np.zeros(len(draw)), np.zeros(len(draw), bool), []
    if history[2] is not None:
        longer = masses * (lengths > history[2])
        discharge += start - history[2] + random.choice(lengths, len(draw), p=longer / longer.sum())
    going = np.arange(len(draw))
    while len(going):
        held = np.minimum(count[going], counts[-1])
        limit = bound[draw[going], held]
        now[going] += layout.tick or random.exponential(1 / limit)
        time, inside = now[going], now[going] <= start + horizon
        state = np.searchsorted(edges[0], time), np.searchsorted(edges[1], time - last[going])
        state = draw[going], held, *state, (time <= discharge[going]).astype(int)
        first, second = random.random((2, len(going)))
        if not layout.tick:
            first, second = first * limit, (1 - first) * limit
        admitted = going[inside & (first < event_risk[state])]
        dead[going] = inside & (second < death_risk[state])
        found.append((admitted, now[admitted]))
        last[admitted], count[admitted] = now[admitted], count[admitted] + 1
        discharge[admitted] = now[admitted] + random.choice(lengths, len(admitted), p=masses)
        going = going[inside & ~dead[going]]
    who, when = map(np.concatenate, zip(*found, strict=True))

    def events_by(time):
        return np.bincount(who, when <= time, len(draw)).reshape(-1, paths)

    return events_by, dead.reshape(-1, paths)
