"""The forest's formulas on subject-by-time matrices, and small cohorts to try them on."""

import numpy as np
import polars as pl
import recurtrees as rt
from hypothesis import strategies as st
from recurtrees import _native

COVARIATES = ["number", "flag", "group"]


@st.composite
def cohorts(draw, deaths=False, changing=False, sizes=(4, 24)):
    """Ties, late entry, gaps, repeated events, missing values and a category."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    step = draw(st.sampled_from([1, 0.37]))

    def covariates():
        return {
            "number": random.choice([0.0, 1.5, 2.0, 4.0, 9.0, np.nan]),
            "flag": bool(random.random() < 0.5),
            "group": str(random.choice(list("abcd"))),
        }

    rows = []
    for subject in range(draw(st.integers(*sizes))):
        time, values = int(random.choice([0, 0, 0, 1, 4])), covariates()
        for _ in range(random.integers(1, 5)):
            stop = time + int(random.integers(1, 5))
            event = int(random.choice([0, 1, 1, 2])) if subject else 3
            span = {"start": time * step, "stop": stop * step}
            rows.append({"id": subject, **span, "event": event, "death": False, **values})
            time = stop + int(random.random() < 0.2)
            if changing and random.random() < 0.6:
                values = covariates()
        rows[-1]["death"] = bool(deaths and random.random() < 0.4)
    rows.append({**rows[-1], "id": 99, "event": 0})
    return rt.from_intervals(pl.DataFrame(rows), death="death", covariates=COVARIATES, counts=True)


def processes(data, grid, at_risk_only=False):
    """Subjects by times: under observation, events and deaths."""
    risk, events, deaths = np.zeros((3, data.subjects.height, len(grid)))
    for spell in data.spells.iter_rows(named=True):
        if spell["at_risk"] or not at_risk_only:
            risk[spell["subject"]] += (spell["start"] < grid) & (grid <= spell["stop"])
            events[spell["subject"]] += spell["event"] * (grid == spell["stop"])
    deaths += data.subjects["death"].to_numpy()[:, None] * (
        data.subjects["exit"].to_numpy()[:, None] == grid
    )
    return risk, events, deaths


def rate(weights, counts, risk):
    return weights @ counts / np.maximum(weights @ risk, 1e-300)


def pseudo_score(left, right, risk, events):
    """Equation 1 of Murris et al., for two groups given as weights."""
    y_left, y_right = left @ risk, right @ risk
    difference = rate(left, events, risk) - rate(right, events, risk)
    return np.sum(y_left * y_right / np.maximum(y_left + y_right, 1) * difference)


def ghosh_lin_rises(event_rate, death_rate):
    return np.concatenate([[1], np.cumprod(1 - death_rate)[:-1]]) * event_rate


def nodes(tree):
    """Rows of variable, first, span, left."""
    return _native.forest_nodes(tree).reshape(-1, 4).astype(int)


def memberships(tree, bins):
    """Each node's parent, and which rows of `bins` reach it. Categories must have two levels."""
    parents, members = {0: None}, {0: np.ones(len(bins), bool)}
    for node, (variable, first, span, left) in enumerate(nodes(tree)):
        if left:
            goes_left = (bins[:, variable].astype(int) - first) % 256 <= span
            members[left], members[left + 1] = members[node] & goes_left, members[node] & ~goes_left
            parents[left] = parents[left + 1] = node
    return parents, members


def tree_rises(tree, bins, copies, risk, events, deaths):
    """Rows by times: each rate comes from the deepest node that has someone at risk."""
    parents, members = memberships(tree, bins)
    rates, rises = {None: np.zeros((2, risk.shape[1]))}, np.zeros_like(risk)
    for node, (*_, left) in enumerate(nodes(tree)):
        weights = copies * members[node]
        own = [rate(weights, events, risk), rate(weights, deaths, risk)]
        rates[node] = np.where(weights @ risk > 0, own, rates[parents[node]])
        if not left:
            rises[members[node]] = ghosh_lin_rises(*rates[node])
    return rises
