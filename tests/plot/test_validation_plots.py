from datetime import date, datetime

import matplotlib
import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from every_model import cohort, fitted
from matplotlib import pyplot
from recurtrees.evaluation.calibration import calibration_summary
from recurtrees.evaluation.decisions import decision_curve
from recurtrees.plot import validation
from recurtrees.plot.calendar import event_rate
from recurtrees.plot.levels import level_effects

matplotlib.use("agg")

AWKWARD = "_under $5^^$"
FORECAST = {"horizon": 30, "at": "discharge"}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def texts(ax, labels):
    ax.figure.canvas.draw()
    return [label.get_text().replace("\\$", "$") for label in labels]


def test_subgroups_get_a_curve_or_a_row_each():
    table = rt.calibration(fitted("forest"), cohort(), by="ward", groups=2, **FORECAST)
    ax = rt.plot.calibration(table)
    assert texts(ax, ax.get_legend().get_texts()) == ["east", "north", "west"]
    assert ax.lines[1].get_ydata().tolist() == table.filter(ward="north")["observed"].to_list()
    summary = calibration_summary(fitted("forest"), cohort(), by="ward", **FORECAST)
    ax = validation.calibration_summary(summary, "slope")
    assert ax.lines[0].get_xdata().tolist() == summary["slope"].to_list()
    assert texts(ax, ax.get_yticklabels())[0] == f"east ({summary['subjects'][0]})"


def test_scores_are_drawn_with_their_intervals():
    scores = rt.evaluate(fitted("forest"), cohort(), level=0.9, resamples=20, **FORECAST)
    folds = rt.cross_validate(lambda _: fitted("forest"), cohort(), 2, **FORECAST)
    ax = validation.evaluation({AWKWARD: scores, "cv": folds})
    assert texts(ax, ax.get_yticklabels()) == [AWKWARD, "cv, fold 1", "cv, fold 2"]
    assert ax.lines[0].get_xdata().tolist() == [*scores["auc"], *folds["auc"]]
    assert tuple(ax.collections[0].get_segments()[0][:, 0]) == scores["auc_lower", "auc_upper"].row(
        0
    )


def test_a_decision_curve_has_both_default_policies():
    curve = decision_curve(fitted("forest"), cohort(), resamples=20, **FORECAST)
    ax = validation.decision_curve({AWKWARD: curve})
    assert texts(ax, ax.get_legend().get_texts()) == [AWKWARD, "everybody", "nobody"]
    assert ax.lines[1].get_ydata().tolist() == curve["treat_all"].to_list()


@pytest.mark.parametrize(
    ("kind", "unit", "in_a_day"),
    [(date, "day", 1), (date, "year", 1 / 365.25), (date, "hour", 24), (datetime, "hour", 24)],
)
def test_event_rates_are_by_calendar_period(kind, unit, in_a_day):
    days = [kind(2020, 1, day) for day in range(1, 22)]
    subjects = pl.DataFrame({"id": [1, 2], "entry": [days[10], days[0]], "exit": days[20]})
    events = pl.DataFrame({"id": [2, 2, 1], "time": [days[4], days[10], days[20]]})
    ax = event_rate(rt.from_events(subjects, events, entry="entry", unit=unit), days[10], periods=2)
    assert [in_a_day * bar.get_height() for bar in ax.patches] == pytest.approx([2 / 10, 1 / 20])
    assert ax.lines[0].get_xdata()[0] == np.datetime64(days[10])


@pytest.mark.parametrize("count", [4, 20_000])
def test_a_caterpillar_names_all_of_few_levels_and_the_ends_of_many(count):
    names = [*(f"level {k}" for k in range(count - 1)), AWKWARD, None]
    table = pl.DataFrame({"level": names, "mean": [*np.geomspace(0.5, 2, count), 1]})
    ax = level_effects(table.with_columns(lower=pl.col("mean") / 1.5, upper=pl.col("mean") * 1.5))
    if count == 4:
        assert texts(ax, ax.get_yticklabels())[:3] == [AWKWARD, "level 2", "any other level"]
    else:
        assert texts(ax, ax.texts)[0].startswith(f"Highest\n{AWKWARD}: 2.00")
    assert ax.lines[0].get_xdata()[0] == 2
    assert len(ax.collections[0].get_segments()) <= 3000
