"""Fits on simulated cohorts, against the truth and against what happens next."""

from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_trees import Trees, changed_fit, on_tables, quiet_fit

bench = SimpleNamespace(**run_path(Path(__file__).parents[2] / "benches" / "forecasts.py"))
SHORT = {"chains": 2, "warmup": 300, "draws": 100, "thin": 2, "segment_passes": 2}


@pytest.fixture(scope="module")
def model():
    return quiet_fit(bench.admissions(12_000, 0, days=730), **SHORT)


@pytest.fixture(scope="module")
def new_subjects():
    return bench.admissions(30_000, 1, days=730)


@pytest.mark.parametrize(("horizon", "at"), [(180, 365), (730, 0)])
def test_forecasts_for_new_subjects_are_calibrated(model, new_subjects, horizon, at):
    table = bench.outcomes(model, new_subjects, horizon, at, samples=24)
    ratios = bench.totals(table)
    assert [ratios["events"], ratios["any_event"]] == pytest.approx([1, 1], abs=0.05)
    assert ratios["deaths"] == pytest.approx(1, abs=0.12)
    deciles = bench.deciles(table)
    error = np.sqrt(1.5 * deciles["forecast"] / (table.height / 10))
    allowed = 0.08 * deciles["forecast"] + 3 * error
    assert ((deciles["observed"] - deciles["forecast"]).abs() < allowed).all(), deciles


@pytest.mark.parametrize(("horizon", "at"), [(90, 365), (1825, 0)])
def test_simulation_noise_is_small_and_does_not_widen_intervals(model, new_subjects, horizon, at):
    error, width = bench.simulation_error(model, new_subjects.take(np.arange(16)), horizon, at)
    assert error < 0.01
    assert width == pytest.approx(1, abs=0.05)


def test_the_proportional_simulation_gives_up_its_effects():
    simulation = rt.simulate.proportional(2500, seed=0)
    fit = quiet_fit(simulation.data, chains=4, warmup=1000, draws=100, thin=10, segment_passes=2)
    x11, x12, truth = bench.relative_intensities(fit, simulation)
    assert x11["mean"].mean() == pytest.approx(truth, rel=0.15)
    assert x12["lower"].max() <= 1 <= x12["upper"].min()
    assert set(fit.importance()["variable"][:3]) == {"x1", "x11", "prior_events"}


@pytest.mark.parametrize(
    "settings",
    [{}, {"grid": 200}, {"tick": 0}, {"link": "probit"}, {"link": "logit"}],
    ids=str,
)
def test_fitted_events_add_up_to_those_observed(settings):
    data = bench.admissions(700, 2, days=400 if "link" in settings else 1200)
    thin = 30 if "link" in settings else 2
    fit = quiet_fit(data, **settings, **SHORT | {"trees": 20, "draws": 50, "thin": thin})
    finals = fit.cumulative_intensity(data).group_by("id").last()
    assert finals["mean"].sum() == pytest.approx(data.spells["event"].sum(), rel=0.05)


def test_frailty_does_not_make_noise_look_predictive():
    random, n = np.random.default_rng(0), 600
    counts = random.poisson(3 * random.gamma(0.5, 2, n).clip(max=8))
    noise = {f"x{k}": random.random(n) for k in range(5)}
    events = pl.DataFrame({"id": np.arange(n).repeat(counts)})
    events = events.with_columns(time=random.uniform(0, 100, events.height))
    subjects = pl.DataFrame({"id": np.arange(n), "exit": 100, **noise})
    data = rt.from_events(subjects, events, covariates=list(noise))
    scores = rt.cross_validate(lambda part, **_: quiet_fit(part, trees=20, **SHORT), data, folds=3)
    assert scores["concordance"].mean() == pytest.approx(0.5, abs=0.05)


def test_every_chain_on_tables_finds_the_few_variables_among_many():
    """Direct moves are made as rare as they are for a million subjects."""
    build, _ = run_path(Path(bench.__file__).with_name("scale.py"))["daily"](3000, covariates=400)
    posterior = changed_fit(
        build(), lambda model: on_tables(model, 50), chains=8, warmup=200, draws=1, thin=1
    ).posterior
    trees, names = Trees(posterior.events.rules), [x.name for x in posterior.variables]
    since_event, flag = 1, 4 + names.index("x11")
    for variable in (since_event, flag):
        assert trees.count(trees.variable == variable).reshape(8, -1).any(axis=1).all()


@pytest.mark.parametrize("frailty", [True, False])
def test_a_falling_rate_does_not_climb_past_the_training_follow_up(frailty):
    """Subjects differ widely, and drop out of the habit unseen."""
    random, n = np.random.default_rng(0), 800
    active = random.exponential(400, n).clip(max=365)
    who = np.arange(n).repeat(random.poisson(0.03 * random.gamma(0.7, 1 / 0.7, n) * active))
    events = pl.DataFrame({"id": who, "time": random.uniform(0, active[who])})
    data = rt.from_events(pl.DataFrame({"id": range(n), "exit": 365}), events)
    fit, years = quiet_fit(data, frailty=frailty, **SHORT), 365 * np.arange(1, 6)
    for at in (None, 0):
        means = fit.forecast(data.take(range(300)), years, at, level=None)["mean"].to_numpy()
        yearly = np.diff(means.reshape(-1, len(years)).mean(axis=0), prepend=0)
        assert (yearly[1:] < 1.03 * yearly[:-1]).all(), yearly
