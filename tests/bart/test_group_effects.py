"""Frailties, level effects and a treatment's main effect, against their prior and quadrature."""

from functools import cache

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from bart_trees import (
    LINKS,
    Trees,
    assert_agrees,
    fit_with_cuts,
    leaf_distribution,
    never_at_risk,
    on_tables,
    quiet_fit,
    specified,
)
from scipy import special, stats

CHAINS, DRAWS, TICKS, LEAF_SD, BASE = 48, 400, 4, 0.8, 0.6
RUN = {"chains": CHAINS, "warmup": 100, "draws": DRAWS, "thin": 4, "segment_passes": 1}
MODEL = {"trees": 1, "sparse": False, "leaf_scale": LEAF_SD, "base": BASE, "grid": 1}
SHORT = {"chains": 4, "warmup": 120, "draws": 40, "thin": 2}
SITE = np.repeat([0, 1], 5)
EVENTS = np.array([0, 0, 1, 0, 3, 4, 1, 2, 0, 3])

# The sd is Exponential(1) between 0.01 and 5. These are its equally likely variances.
ENDS = stats.expon.cdf([0.01, 5])
VARIANCES = stats.expon.ppf(ENDS[0] + np.diff(ENDS) * (np.arange(40) + 0.5) / 40) ** 2
STEP = 0.04
LOGS = np.arange(-9, 5, STEP)


@cache
def tiny():
    """`x` and `site` part the subjects alike."""
    rows = [
        (id, tick, tick + 1, tick < events, site, "ab"[site])
        for id, (site, events) in enumerate(zip(SITE, EVENTS, strict=True))
        for tick in range(TICKS)
    ]
    frame = pl.DataFrame(rows, ["id", "start", "stop", "event", "x", "site"], orient="row")
    return rt.from_intervals(frame, covariates=["x", "site"])


def likelihoods(link, shift):
    """[subject, ...] when `shift` is added to the offset."""
    mean, events = EVENTS.mean() / TICKS, EVENTS.reshape(-1, *[1] * shift.ndim)
    if link == "continuous":
        return np.exp(events * shift - TICKS * mean * np.exp(shift))
    chance = {
        "ticks": lambda: -np.expm1(-mean * np.exp(shift)),
        "logit": lambda: special.expit(special.logit(mean) + shift),
        "probit": lambda: special.ndtr(special.ndtri(mean) + shift),
    }[link]()
    return chance**events * (1 - chance) ** (TICKS - events)


def effect_masses(link):
    """[variance, point of LOGS]. The outer points take the tails."""
    edges, variance = LOGS[:-1] + STEP / 2, VARIANCES[:, None]
    if link == "probit":
        below = special.ndtr(edges / np.sqrt(variance))
    else:
        below = special.gammainc(1 / variance, np.exp(edges) / variance)
    return np.diff(below, prepend=0, append=1, axis=1)


def leaf_masses(link, sd=LEAF_SD):
    return leaf_distribution(link, sd).pdf(LOGS) * STEP


def over_trees(link, first, second):
    """The tree is a stump or splits on x. Each site's [..., leaf] is integrated over its leaves."""
    leaves = leaf_masses(link)
    return (1 - BASE) * (first * second) @ leaves + BASE * (first @ leaves) * (second @ leaves)


def agrees(found, exact):
    by_chain = np.column_stack([x.reshape(CHAINS, -1).mean(axis=1) for x in found.values()])
    assert_agrees(by_chain, np.array(exact), list(found), error=0.001)


def f_by_site(posterior):
    events = posterior.events
    return Trees(events.rules, events.values).sums(np.array([[0] * 5, [0] * 4 + [1]]), events.trees)


@pytest.mark.parametrize("change", [lambda model: model, on_tables], ids=["direct", "tables"])
@pytest.mark.parametrize("link", ["ticks", "continuous"])
def test_a_frailty_and_level_effects_match_the_enumerated_posterior(link, change):
    masses, sums = effect_masses(link), LOGS[:, None] + LOGS
    # [frailty variance, leaf + level effect], on a grid that holds every such sum.
    totals = np.arange(2 * len(LOGS) - 1) * STEP + 2 * LOGS[0]
    by_subject = np.einsum("vz,szt->svt", masses, likelihoods(link, LOGS[:, None] + totals))
    place = np.rint((sums - totals[0]) / STEP).astype(int)
    sites = [by_subject[k == SITE].prod(axis=0)[:, place] for k in (0, 1)]

    def site(k, weight=1.0):
        """[frailty variance, level variance, leaf]."""
        return (masses * weight) @ sites[k]

    joint = over_trees(link, site(0), site(1))
    exact = [
        joint.sum(axis=1) @ np.sqrt(VARIANCES),
        over_trees(link, site(0) * LOGS, site(1)).sum(),
        over_trees(link, site(0), site(1) * LOGS**2).sum(),
        over_trees(link, site(0, np.exp(LOGS)), site(1)).sum(),
        over_trees(link, site(0), site(1, np.exp(LOGS))).sum(),
        joint.sum(axis=0) @ masses @ (LOGS < -0.5),
    ]
    settings = {"frailty": True, "level_effects": "site", "change": change}
    posterior = fit_with_cuts(tiny(), **LINKS[link], **MODEL, **RUN, **settings)
    f, (effects,) = f_by_site(posterior), posterior.events.level_effects
    found = {
        "frailty sd": np.sqrt(posterior.events.frailty_variance),
        "f at a": f[:, 0],
        "f squared at b": f[:, 1] ** 2,
        "effect of a": np.exp(effects[:, 0]),
        "effect of b": np.exp(effects[:, 1]),
        # Midway between two points of LOGS.
        "a low effect of an unseen level": effects[:, 2] < -0.5,
    }
    agrees(found, np.array(exact) / joint.sum())


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_level_effects_match_the_enumerated_posterior_under_the_other_links(link):
    masses, each = effect_masses(link), likelihoods(link, LOGS[:, None] + LOGS)
    first, second = (each[k == SITE].prod(axis=0) for k in (0, 1))
    bounded = np.tanh(LOGS)
    total = over_trees(link, masses @ first, masses @ second).sum()
    exact = [
        over_trees(link, masses @ first * LOGS, masses @ second).sum() / total,
        over_trees(link, masses * bounded @ first, masses @ second).sum() / total,
        over_trees(link, masses @ first, masses * bounded**2 @ second).sum() / total,
    ]
    posterior = fit_with_cuts(tiny(), **LINKS[link], **MODEL, **RUN, level_effects="site")
    effects = np.tanh(posterior.events.level_effects[0])
    agrees({"f": f_by_site(posterior)[:, 0], "a": effects[:, 0], "b": effects[:, 1] ** 2}, exact)


@pytest.mark.parametrize("link", LINKS)
def test_a_main_effect_matches_the_enumerated_posterior(link):
    masses, sums = leaf_masses(link, 1.0), LOGS[:, None] + LOGS
    first, second = (likelihoods(link, sums)[k == SITE].prod(axis=0) for k in (0, 1))
    total = over_trees(link, masses @ first, masses @ second)
    exact = [
        over_trees(link, masses @ (first * sums), masses @ second) / total,
        over_trees(link, masses @ first, masses @ (second * sums**2)) / total,
    ]
    data = tiny().drop_covariates("site")
    f = f_by_site(fit_with_cuts(data, **LINKS[link], **MODEL, **RUN, treatment="x"))
    agrees({"f at 0": f[:, 0], "f squared at 1": f[:, 1] ** 2}, exact)


def test_without_data_they_return_their_prior():
    settings = {"frailty": True, "level_effects": "site", "change": never_at_risk}
    events = fit_with_cuts(tiny(), **MODEL, **RUN, **settings).events
    sds, points = [0.05, 0.3, 1, 2.5], [-2.02, -0.3, 0.1, 0.82]
    found = {f"sd below {sd}": events.frailty_variance < sd**2 for sd in sds}
    found |= {f"effect below {x}": events.level_effects[0][:, 0] < x for x in points}
    exact = list((stats.expon.cdf(sds) - ENDS[0]) / np.diff(ENDS))
    exact += [special.gammainc(1 / VARIANCES, np.exp(x) / VARIANCES).mean() for x in points]
    agrees(found, exact)


def poisson_cohort(random, rates, **covariates):
    who = np.arange(len(rates)).repeat(random.poisson(rates))
    people = pl.DataFrame({"id": range(len(rates)), "exit": 730.0, **covariates})
    events = pl.DataFrame({"id": who, "time": random.uniform(0, 730, len(who))})
    return rt.from_events(people, events, covariates=list(covariates))


@pytest.mark.parametrize(("variance", "least", "most"), [(0.8, 0.6, 1.0), (0, 0, 0.04)])
def test_the_frailty_variance_is_recovered(variance, least, most):
    random, n = np.random.default_rng(1), 3000
    frailty, x = random.gamma(1 / variance, variance, n) if variance else 1, random.normal(size=n)
    fit = quiet_fit(poisson_cohort(random, 3.8 * frailty * np.exp(0.3 * x), x=x), **SHORT)
    assert least < fit.frailty_variance["mean"].item() < most


@cache
def hospitals():
    random = np.random.default_rng(2)
    effects = random.gamma(5, 0.2, 320)
    site = np.append(np.arange(300).repeat(12), np.arange(300, 320).repeat(2))
    data = poisson_cohort(random, 2 * effects[site], site=[f"H{k:03}" for k in site])
    return data, effects, quiet_fit(data, **SHORT)


def test_level_effects_are_shrunken_and_cover_the_truth():
    _, truth, fit = hospitals()
    table = fit.level_effects("site")
    named, truth = table.drop_nulls("level"), pl.Series(truth[:300])
    assert named["level"].to_list() == [f"H{k:03}" for k in range(300)]
    assert 0.9 < ((named["lower"] < truth) & (truth < named["upper"])).mean() < 0.99
    assert np.polyfit(named["mean"], truth, 1)[0] == pytest.approx(1, abs=0.1)
    assert table.row(-1)[:2] == (None, 40)
    assert table["mean"][-1] == pytest.approx(1, abs=0.12)


def test_rare_levels_are_not_saved_and_unseen_ones_get_the_prior(tmp_path):
    _, _, fit = hospitals()
    fit.save(tmp_path / "fit.rt")
    assert b"H299" in (tmp_path / "fit.rt").read_bytes()
    assert b'"H310"' not in (tmp_path / "fit.rt").read_bytes()
    effects = fit.level_effects("site").drop_nulls("level").sort("mean")
    sites = pl.DataFrame({"site": [effects["level"][0], "H310", "new", effects["level"][-1]]})
    low, rare, unseen, high = rt.load(tmp_path / "fit.rt").predict(sites, 730)["mean"]
    assert rare == unseen == pytest.approx(2, rel=0.15)
    assert [low, high] == pytest.approx(2 * effects["mean"].gather([0, -1]).to_numpy(), rel=0.1)


def test_what_cannot_have_these_effects_is_refused():
    for settings, cause in [
        ({"frailty": True, "link": "probit"}, "cloglog"),
        ({"level_effects": "x"}, "must be a category"),
        ({"treatment": "arm"}, "'arm' is not in"),
    ]:
        with pytest.raises(rt.DataError, match=cause):
            quiet_fit(tiny(), **settings)
    with pytest.raises(rt.DataError, match="level_effects='site'"):
        quiet_fit(tiny(), **SHORT).level_effects("site")
    with pytest.raises(rt.DataError, match="Tables need"):
        fit_with_cuts(tiny(), link="probit", change=on_tables, **SHORT)


def test_the_default_has_a_frailty_unless_events_saturate_the_ticks():
    def has_frailty(simulate, **settings):
        return specified(simulate(250).data, **settings).models[0].settings.frailty

    assert has_frailty(rt.simulate.proportional)
    assert not has_frailty(rt.simulate.nonproportional)
    assert has_frailty(rt.simulate.nonproportional, frailty=True)
    assert has_frailty(rt.simulate.nonproportional, tick=0)
