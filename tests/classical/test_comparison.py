"""Mean functions at chosen times, and contrasts between groups."""

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import mortal, steady, with_gaps, with_stays
from numpy.testing import assert_allclose


def plain_estimands(data, time, weights):
    """From weighted subjects, one time after another."""
    spells, died = data.spells, data.subjects["death"].to_numpy()
    owner, start, stop, event = (
        spells[x].to_numpy() for x in ("subject", "start", "stop", "event")
    )
    deaths = died[owner] & (stop == data.times_of(None)[owner])
    alive, mean, area, lived, before = 1.0, 0.0, 0.0, 0.0, 0.0
    for now in np.unique([*stop[stop <= time], time]):
        area, lived = area + mean * (now - before), lived + alive * (now - before)
        observed = weights[owner] @ ((start < now) & (now <= stop)) or 1
        mean += alive * (weights[owner] @ (event * (stop == now))) / observed
        alive *= 1 - weights[owner] @ (deaths & (stop == now)) / observed
        before = now
    return {"mean": mean, "area": area, "while_alive": mean / lived}


@pytest.mark.parametrize("estimand", ["mean", "while_alive", "area"])
@pytest.mark.parametrize("tied", [False, True])
def test_estimates_are_the_plain_ones_and_errors_their_jackknife(estimand, tied):
    data = with_gaps(1, 240, tied)
    found = rt.mcf_compare(data, "arm", 4.5, estimand=estimand).row(0, named=True)
    group = data.take(np.flatnonzero(data.subject_column("arm") == "a"))
    ones = np.ones(group.subjects.height)
    value = plain_estimands(group, 4.5, ones)[estimand]
    nudged = [plain_estimands(group, 4.5, ones + 1e-6 * x)[estimand] for x in np.diag(ones)]
    assert found["a"] == pytest.approx(value, rel=1e-12)
    # The hazard of death is linearised at its risk set, not at those who survive it.
    assert found["a_se"] == pytest.approx(np.linalg.norm(np.array(nudged) - value) / 1e-6, rel=0.02)


def test_contrasts_follow_from_the_two_estimates():
    data = rt.datasets.bladder()
    table = rt.mcf_compare(data, "treatment", [12, 36], reference="placebo", level=0.9)
    assert table["group_a", "group_b", "time"].rows() == [
        (arm, "placebo", time) for arm in ("pyridoxine", "thiotepa") for time in (12, 36)
    ]
    curves, row = rt.mcf(data, "treatment", 36), table.row(3, named=True)
    (b, _, a), (b_se, _, a_se) = curves["mean"], curves["se"]
    error, spread = np.hypot(a_se, b_se), np.exp(1.644853627 * np.hypot(a_se / a, b_se / b))
    assert_allclose(
        [row[x] for x in ("difference", "difference_upper", "ratio", "ratio_lower")],
        [a - b, a - b + 1.644853627 * error, a / b, a / b / spread],
    )
    at_the_edge = rt.mcf_compare(data, "treatment", 36, level=1 - row["p_value"])
    assert at_the_edge["difference_lower"][1] == pytest.approx(0, abs=1e-9)


def test_without_deaths_the_while_alive_rate_is_the_mean_over_the_time():
    data = rt.datasets.cgd()
    mean, rate = (
        rt.mcf_compare(data, "treatment", 200, estimand=x) for x in ("mean", "while_alive")
    )
    assert_allclose(rate["a", "b", "a_se"], mean["a", "b", "a_se"] / 200)


def test_the_mean_at_chosen_times_is_read_from_the_curve():
    data = with_stays(0, 200, steady, 1.0, mortal, tick=1.0)
    curve, found = rt.mcf(data), rt.mcf(data, times=[0, 0.5, 3, 7.5, 99])
    steps = curve[np.searchsorted(curve["time"], [3, 7.5], "right") - 1]
    assert_allclose(found[2:4]["mean", "se", "lower"], steps["mean", "se", "lower"])
    assert found["mean"].to_list()[:2] == [0, 0]
    assert found["mean", "se", "upper", "at_risk"].row(4) == (None, None, None, 0)
    assert found["at_risk"].to_list() == [(data.times_of(None) >= t).sum() for t in found["time"]]
    assert found["events"].sum() == curve["events"].sum()


def test_a_time_that_is_an_event_time_but_for_rounding_includes_the_event():
    data = rt.from_events({"id": [1, 2], "exit": [1, 1]}, {"id": [1], "time": [0.1 + 0.2]})
    assert rt.mcf(data, times=0.3)["time", "mean"].row(0) == (0.3, 0.5)


def test_times_must_lie_within_every_groups_follow_up_unless_all_have_died():
    subjects = pl.DataFrame({"id": range(4), "exit": [4, 5, 8, 9], "arm": [0, 0, 1, 1]})
    events = {"id": [0, 2], "time": [1, 7]}
    data = rt.from_events(subjects, events)
    assert rt.mcf_compare(data, "arm")["time"].to_list() == [5]
    for time, cause in ((6, "Group 0 is followed only to 5"), (0, "nothing to compare")):
        with pytest.raises(rt.DataError, match=cause):
            rt.mcf_compare(data, "arm", time)
    dead = rt.from_events(subjects.with_columns(died=pl.col("id") == 1), events, death="died")
    assert rt.mcf_compare(dead, "arm", 8)["a", "b"].row(0) == (0.5, 0.5)
    assert rt.mcf_compare(dead, "arm", 2)["ratio", "ratio_upper"].row(0) == (None, None)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.Float64, pl.Boolean])
def test_groups_keep_their_type(dtype):
    rows = rt.datasets.cgd_frame().with_columns(arm=pl.col("interferon").cast(dtype))
    data = rt.from_intervals(rows, covariates=["arm"])
    assert rt.mcf(data, "arm")["arm"].dtype == dtype
    assert rt.mcf_test(data, "arm")["group_a"].dtype == dtype
    assert rt.mcf_compare(data, "arm", reference=0)["group_b"].dtype == dtype
