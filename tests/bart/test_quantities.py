"""Each quantity equals a plain computation from the stored trees."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_trees import LINKS, Trees, quiet_fit
from bart_twin import (
    CHAINS,
    DRAWS,
    ENDS,
    MODELS,
    TREES,
    Twin,
    cohort,
    expected,
    f_of,
    fitted,
    twin_of,
)
from scipy import special

TIMES = [0, 0.3, 1, 4.5, 10, 17.25, 29, 30, 41.7]
STEPS = np.array([1, 5, 17, 20, 40, 59, 80])
every_model = pytest.mark.parametrize("model", MODELS)


TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


@pytest.fixture(autouse=True)
def tolerance(request, monkeypatch):
    """A frailty is integrated approximately between events and death, and under ticks."""
    if "frail" in request.node.name:
        monkeypatch.setitem(TOLERANCE, "rtol", 0.03 if "ticks" in request.node.name else 0.01)
        monkeypatch.setitem(TOLERANCE, "atol", 0.001)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, **TOLERANCE)


def draws_of(frame, *keys, value="value"):
    """[draw, key, ...]."""
    ordered = frame.sort("chain", "draw", *keys)[value].to_numpy()
    return ordered.reshape(CHAINS * DRAWS, *(frame[key].n_unique() for key in keys))


def assert_summarises(frame, draws, level, columns=("mean", "lower", "upper")):
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    for name, values in zip(columns, [draws.mean(axis=0), *ends], strict=True):
        assert_close(frame[name], values.ravel())


@every_model
def test_intensity(model):
    fit, twin = fitted(model), twin_of(model)
    for times in (ENDS, ENDS[STEPS]):
        chosen = np.searchsorted(ENDS, times)
        exposed = twin.exposed[:, chosen]
        found = {
            scale: draws_of(fit.intensity(cohort(), times, scale=scale, draws=True), "id", "time")
            for scale in ("f", "rate", *["probability"] * bool(twin.layout.tick))
        }
        assert_close(found["rate"], twin.rate[:, :, chosen])
        assert_close(found["f"][:, exposed], twin.f[:, :, chosen][:, exposed])
        if twin.layout.tick:
            chances = twin.probability[:, :, chosen]
            assert_close(found["probability"][:, exposed], chances[:, exposed])
    assert_summarises(fit.intensity(cohort(), ENDS, level=0.8), twin.rate, 0.8)


@every_model
def test_cumulative_intensity(model):
    fit, twin = fitted(model), twin_of(model)
    # Only in these models is the curve not straight within a half day.
    times = (
        np.ceil(np.multiply(TIMES, 2)) / 2
        if model in ("coarse probit", "frail continuous")
        else TIMES
    )
    draws = fit.cumulative_intensity(cohort(), times, draws=True)
    assert_close(draws_of(draws, "id", "time"), twin.cumulative(times))
    assert_summarises(fit.cumulative_intensity(cohort(), times), twin.cumulative(times), 0.95)
    by_default = fit.cumulative_intensity(cohort()).group_by("id", maintain_order=True).last()
    assert_close(by_default["time"], twin.exits)
    assert_summarises(by_default, twin.at_exit(), 0.95)


@every_model
def test_log_likelihood(model):
    by_draw = twin_of(model).log_likelihood()
    mean = special.logsumexp(by_draw, axis=0) - np.log(len(by_draw))
    assert_close(fitted(model).log_likelihood(cohort())["log_likelihood"], mean)


@every_model
def test_incidence(model):
    fit, times = fitted(model), ENDS[STEPS]
    frame, summary = (fit.incidence(cohort(), times, draws=draws) for draws in (True, False))
    for name, values in zip(["S", "F1", "F2"], Twin(fit, events=[]).incidence(), strict=True):
        assert_close(draws_of(frame, "id", "time", value=name), values[:, :, STEPS])
        columns = name, f"{name}_lower", f"{name}_upper"
        assert_summarises(summary, values[:, :, STEPS], 0.95, columns)
    for table in (frame, summary):
        np.testing.assert_allclose(table["S"] + table["F1"] + table["F2"], 1, atol=1e-6)


@every_model
@pytest.mark.filterwarnings("ignore:.*shrunk")
def test_effects(model):
    fit, data, times = fitted(model), cohort(), ENDS[STEPS]
    high, low = (
        rt.Profile({"age": 80, "lab": None}, events=[6, 15]),
        rt.Profile({"ward": "west", "dose": 1}, "observed"),
    )
    above, below = Twin(fit, high.values, [6, 15]), Twin(fit, low.values)
    means = np.stack([twin.cumulative(times).mean(axis=1) for twin in (above, below)], axis=1)
    dependence = fit.partial_dependence(data, {"high": high, "low": low}, times, draws=True)
    assert_close(draws_of(dependence, "profile", "time"), means)
    difference = fit.cumulative_difference(data, high, low, times, level=0.5)
    assert_summarises(difference, means[:, 0] - means[:, 1], 0.5)
    on_f = fit.partial_dependence(data, {"high": high}, times, scale="f")
    assert_summarises(on_f, above.f[:, :, STEPS].mean(axis=1), 0.95)
    ratios = above.probability / Twin(fit, low.values, []).probability
    relative = fit.relative_intensity(data, high, rt.Profile(low.values, []), times, draws=True)
    assert_close(draws_of(relative, "time"), ratios[:, :, STEPS].mean(axis=1))


@pytest.mark.parametrize("model", [name for name in MODELS if "frail" not in name])
def test_the_traces_are_final_cumulative_intensities(model):
    traces, finals = fitted(model).traces(), twin_of(model).at_exit()
    assert_close(draws_of(traces.filter(quantity="subject 7")), finals[:, 6])
    assert_close(draws_of(traces.filter(quantity="cohort mean")), finals.mean(axis=1))


@pytest.mark.parametrize("link", ["ticks", "probit"])
def test_the_largest_trees(link):
    """A tree and its proposal can cut the rows into hundreds of cells."""
    prior = {"trees": 4, "sparse": False, "leaf_scale": 0.3, "base": 0.99, "power": 0.25}
    schedule = {"chains": CHAINS, "warmup": 1500, "draws": DRAWS, "thin": 13, "frailty": False}
    fit = quiet_fit(cohort(), **MODELS[link], **prior, **schedule)
    trees, finals = Trees(fit.posterior.events.rules), Twin(fit).at_exit()
    assert trees.count(trees.is_leaf).max() > 16
    assert_close(draws_of(fit.traces().filter(quantity="cohort mean")), finals.mean(axis=1))
    assert_close(draws_of(fit.traces().filter(quantity="subject 7")), finals[:, 6])


def test_importance_and_interactions():
    fit = fitted("ticks")
    names, trees = fit.posterior.variable_names, Trees(fit.posterior.events.rules)
    splits = [trees.count(trees.variable == v).reshape(-1, TREES).sum(axis=1) for v in range(9)]
    splits = np.transpose(splits)
    order = [names.index(name) for name in fit.importance()["variable"]]
    assert sorted(order) == [0, 1, 2, 4, 5, 6, 7, 8]
    shares = (splits / splits.sum(axis=1, keepdims=True))[:, order]
    assert_summarises(fit.importance(level=0.6), shares, 0.6, ("importance", "lower", "upper"))
    assert_close(fit.importance()["inclusion"], (splits > 0).mean(axis=0)[order])
    assert fit.importance()["importance"].is_sorted(descending=True)

    def nested(node, above):
        if trees.is_leaf[node]:
            return []
        name = names[trees.variable[node]]
        below = [nested(child, [*above, name]) for child in (node + 1, trees.right[node])]
        return [frozenset([name, other]) for other in above if other != name] + below[0] + below[1]

    pairs = [(pair, k // TREES) for k, root in enumerate(trees.roots) for pair in nested(root, [])]
    totals, used = (Counter(pair for pair, _ in listed) for listed in (pairs, set(pairs)))
    assert fit.interactions().height == len(totals)
    for *pair, importance, inclusion in fit.interactions().rows():
        assert importance == pytest.approx(totals[frozenset(pair)] / len(pairs))
        assert inclusion == pytest.approx(used[frozenset(pair)] / (CHAINS * DRAWS))


@pytest.mark.parametrize("link", LINKS)
def test_a_cohort_of_several_blocks(link):
    """The trace comes from the sampler's running values, so it also shows that they kept up."""
    data = rt.simulate.proportional(3000, seed=1).data
    schedule = {"chains": CHAINS, "warmup": 30, "draws": DRAWS, "thin": 3, "frailty": False}
    fit = quiet_fit(data, **LINKS[link], grid=30, trees=10, sparse=False, **schedule)
    posterior, layout = fit.posterior, fit.posterior.layout
    rows = data.person_periods(30).collect()
    assert rows.height > 2 * 65_536
    curves = fit.cumulative_intensity(data, [1800], draws=True)
    finals = draws_of(curves, "id")
    assert_close(draws_of(fit.traces().filter(quantity="cohort mean")), finals.mean(axis=1))
    rows = rows.filter(pl.col("id") % 23 == 0)
    history = {"time": layout.time_cuts, "since_event": layout.since_cuts}
    cuts = history | {"prior_events": layout.count_cuts, "event": [9]}
    cuts |= {variable.name: variable.cuts for variable in posterior.variables}
    bins = np.column_stack([np.searchsorted(cut, rows[name]) for name, cut in cuts.items()])
    times = rows["time"].unique()
    scale = "probability" if layout.tick else "rate"
    found = fit.intensity(data, times, scale=scale).filter(pl.col("id") % 23 == 0)
    assert_close(found["mean"], expected(layout, f_of(posterior, "events", bins)).mean(axis=0))


@pytest.mark.parametrize("instructions", ["avx2", "portable"])
def test_other_instruction_sets(instructions):
    """The best set that the processor has runs every other test."""
    chosen = "(ticks or probit or continuous) and not coarse and not effects and not blocks"
    forecasts = __file__.replace("quantities", "forecasts")
    tests = [__file__, f"{forecasts}::test_forecast_matches_a_naive_simulation[ticks]"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *tests, "-k", chosen],
        env=os.environ | {"RECURTREES_SIMD": instructions},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
