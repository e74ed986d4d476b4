"""Categories with many levels."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt


def cohort(subjects, levels, spread, seed=0):
    """Rates follow `age` and a log-normal effect of `site`."""
    random = np.random.default_rng(seed)
    effects = np.random.default_rng(99).normal(0, spread, levels)
    site, age = random.integers(levels, size=subjects), random.normal(size=subjects)
    rate = np.exp(0.4 * age + effects[site])
    people = pl.DataFrame({"id": range(subjects), "exit": 2, "age": age, "site": site})
    people = people.with_columns(site=pl.format("site-{}-", "site"))
    owner = np.arange(subjects).repeat(random.poisson(2 * rate))
    events = pl.DataFrame({"id": owner, "time": random.uniform(0, 2, len(owner))})
    return rt.from_events(people, events, covariates=["age", "site"]), 2 * rate


def error(fit, data, truth):
    return np.mean((fit.predict(data, 2)["mean"].to_numpy() - truth) ** 2)


def test_the_effects_of_many_levels_are_learned():
    (data, _), (new, truth) = cohort(9000, 600, 0.7), cohort(3000, 600, 0.7, seed=1)
    fit = rt.fit_forest(data, trees=30)
    blind = rt.fit_forest(data.drop_covariates("site"), trees=30, forecast_trees=0)
    assert error(fit, new, truth) < 0.25 * error(blind, new, truth)
    assert fit.importance(data)["variable"][0] == "site"
    assert np.corrcoef(fit.forecast(new, 2, at=0)["mean"], truth)[0, 1] > 0.85
    held_out = rt.evaluate(fit, new)["concordance"][0]
    assert fit.oob_concordance == pytest.approx(held_out, abs=0.02)


def test_levels_without_effects_neither_overfit_nor_flatter():
    (data, _), (new, truth) = cohort(4000, 500, 0), cohort(3000, 500, 0, seed=1)
    fit, blind = (
        rt.fit_forest(each, trees=50, forecast_trees=0)
        for each in (data, data.drop_covariates("site"))
    )
    assert error(fit, new, truth) < 1.1 * error(blind, new, truth)
    assert abs(fit.importance(data).filter(variable="site")["importance"][0]) < 0.01


def test_a_subjects_own_events_do_not_reach_its_out_of_bag_prediction():
    def predicted(own_events):
        random = np.random.default_rng(0)
        site = np.arange(400) % 40
        counts = np.append(own_events, random.poisson(1 + site[1:] % 4))
        rows = pl.DataFrame({"id": range(400), "event": counts, "site": site})
        rows = rows.with_columns(start=0, stop=1, site=pl.format("s{}", "site"))
        data = rt.from_intervals(rows, covariates="site", counts=True)
        fit = rt.fit_forest(data, trees=20, forecast_trees=0)
        return fit.oob_predict(data, 1)["mean"].to_numpy()

    few, many = predicted(0), predicted(30)
    assert few[0] == many[0]
    assert many[40] > few[40]


@pytest.mark.parametrize("paths", [False, True])
def test_rare_levels_are_pooled_and_not_stored(tmp_path, paths):
    data, _ = cohort(1500, 300, 0.7)
    rt.fit_forest(data, trees=10, time_varying=paths).save(tmp_path / "forest")
    fit, stored = rt.load(tmp_path / "forest"), (tmp_path / "forest").read_bytes()
    counts = dict(data.subject_column("site").value_counts().rows())
    assert all((level.encode() in stored) == (count >= 5) for level, count in counts.items())
    ask = fit.cumulative_intensity if paths else fit.predict
    rare, unseen = (
        ask(data.with_covariates(site=pl.lit(level)), 2)
        for level in (min(counts, key=counts.get), "new")
    )
    assert rare.equals(unseen)


def test_codes_that_need_three_bytes_keep_their_own_effects():
    site = np.arange(350_000) // 5
    counts = np.random.default_rng(0).poisson(np.where(site % 3 == 0, 6, 0.2))
    rows = pl.DataFrame({"id": range(len(site)), "event": counts, "site": site})
    rows = rows.with_columns(start=0, stop=1, site=pl.format("s{}", "site"))
    data = rt.from_intervals(rows, covariates="site", counts=True)
    fit = rt.fit_forest(data, trees=5, min_subjects=1000, forecast_trees=0)
    high = fit.predict(rows["id", "site"], 1)["mean"].to_numpy() > 2
    assert np.mean(high == (site % 3 == 0)) > 0.99


def test_partial_dependence_takes_a_many_level_category():
    data, _ = cohort(1000, 20, 1.0)
    fit = rt.fit_forest(data, trees=20, forecast_trees=0)
    curves = fit.partial_dependence(data, "site", 2).sort("profile")
    own = fit.predict(data, 2).group_by(site=data.subject_column("site").cast(pl.String)).mean()
    assert np.corrcoef(curves["mean"], own.sort("site")["mean"])[0, 1] > 0.95
