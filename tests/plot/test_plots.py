import runpy
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from every_model import cohort, fit, fitted
from matplotlib import pyplot
from recurtrees._stats import convergence

matplotlib.use("agg")

AWKWARD = ["_under $5^^$", "<b>"]
CURVES = pl.DataFrame(
    {"time": [2, 1, 1, 2], "mean": [2.0, 1, 3, 4], "lower": [1.5, 0.5, 2, 3], "upper": [3, 2, 4, 5]}
).with_columns(name=pl.Series(np.repeat(AWKWARD, 2)))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def points(ax):
    return [line.get_xydata().tolist() for line in ax.lines]


def drawn_text(ax):
    """The labels, after a draw that fails on any text taken for bad mathematics."""
    ax.figure.canvas.draw()
    labels = [*ax.get_xticklabels(), *ax.get_yticklabels()]
    labels += ax.get_legend().get_texts() if ax.get_legend() else []
    return [label.get_text().replace("\\$", "$") for label in labels]


def test_importing_the_package_loads_no_optional_library():
    optional = {"matplotlib", "scipy", "pandas", "distributed", "hypothesis", "tqdm"}
    script = f"import sys, recurtrees; recurtrees.plot; assert not {optional} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_histories_show_the_papers_vignette():
    subjects = pl.DataFrame({"id": AWKWARD[::-1], "exit": [9, 12], "died": [False, True]})
    events = pl.DataFrame({"id": subjects["id"][[0, 0, 1]], "time": [3, 8, 4], "left": [7, 8, 7]})
    ax = rt.plot.histories(rt.from_events(subjects, events, until="left", death="died"))
    at_risk, stays = ([(*s[:, 0], s[0, 1]) for s in c.get_segments()] for c in ax.collections)
    assert at_risk == [(0, 3, 0), (7, 8, 0), (8, 9, 0), (0, 4, 1), (7, 12, 1)]
    assert stays == [(3, 7, 0), (4, 7, 1)]
    assert points(ax) == [[[3, 0], [8, 0], [4, 1]], [[12, 1]]]
    assert set(AWKWARD) <= set(drawn_text(ax))


@pytest.mark.parametrize(
    ("plot", "key"), [(rt.plot.cumulative_intensity, "id"), (rt.plot.profiles, "profile")]
)
def test_curves_are_drawn_in_time_order_with_bands_on_the_given_axes(plot, key):
    _, ax = pyplot.subplots()
    assert plot(CURVES.rename({"name": key}), ax=ax) is ax
    assert points(ax) == [[[1, 1], [2, 2]], [[1, 3], [2, 4]]]
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0.5, 1.5, 2, 3}
    assert drawn_text(ax)[-2:] == AWKWARD


def test_differences_are_dashed():
    ax = rt.plot.profiles(CURVES.rename({"name": "profile"}), {"a - b": CURVES.tail(2)})
    assert [line.get_linestyle() for line in ax.lines[:3]] == ["-", "-", "--"]
    assert drawn_text(ax)[-1] == "a - b"


def test_many_curves_lose_their_legend_and_too_many_are_refused():
    many = pl.DataFrame({"id": range(1001), "time": 1, "mean": 1.0})
    ax = rt.plot.cumulative_intensity(many.head(11))
    assert (len(ax.lines), ax.get_legend()) == (11, None)
    with pytest.raises(rt.DataError, match="1,001 curves"):
        rt.plot.cumulative_intensity(many)


def test_partial_dependence_shows_the_last_time_for_numbers_and_levels():
    levels = rt.plot.partial_dependence(CURVES.rename({"name": "profile"}))
    assert points(levels) == [[[0, 2], [1, 4]]]
    assert drawn_text(levels)[:2] == AWKWARD
    numbers = rt.plot.partial_dependence(CURVES.with_columns(profile=pl.Series([9, 9, 5, 5])))
    assert points(numbers) == [[[5, 4], [9, 2]]]


def test_relative_intensity_keeps_one_in_view():
    ax = rt.plot.relative_intensity(CURVES.tail(2))
    assert points(ax)[0] == [[1, 3], [2, 4]]
    assert ax.get_yscale() == "log"
    assert ax.get_ylim()[0] < 1


@pytest.mark.parametrize("by", [None, "ward"])
def test_the_mcf_steps_up_from_zero(by):
    curves = rt.mcf(cohort(), by=by)
    ax = rt.plot.mcf(curves)
    groups = curves.partition_by(by) if by else [curves]
    assert points(ax) == [[[0, 0], *map(list, group["time", "mean"].rows())] for group in groups]
    assert {line.get_drawstyle() for line in ax.lines} == {"steps-post"}


def test_importance_puts_the_largest_on_top():
    table = pl.DataFrame({"variable": ["least", *AWKWARD], "importance": [0.1, 0.3, 0.6]})
    ax = rt.plot.importance(table, variables=2)
    assert [bar.get_width() for bar in ax.patches] == [0.6, 0.3]
    assert drawn_text(ax)[-2:] == AWKWARD[::-1]
    assert ax.yaxis_inverted()


def test_calibration_has_equal_axes():
    table = rt.calibration(fitted("forest"), cohort(), 90, groups=4)
    ax = rt.plot.calibration(table)
    assert points(ax)[0] == table["predicted", "observed"].to_numpy().tolist()
    assert ax.get_xlim() == ax.get_ylim()


def test_oob_error_ends_at_the_forests_own():
    forest = fitted("forest")
    assert points(rt.plot.oob_error(forest))[0][-1] == [12, 1 - forest.oob_concordance]


@pytest.mark.parametrize("name", sorted(set(rt.plot.__all__) - {"diagnostics"}))
def test_the_wrong_input_gets_a_clear_error_and_no_figure(name):
    for wrong in (pl.DataFrame({"a": [1]}), fitted("cox_ag")):
        with pytest.raises(rt.DataError):
            getattr(rt.plot, name)(wrong)
    assert pyplot.get_fignums() == []


def test_the_diagnostic_panels_show_the_fits_own_draws():
    model, data = fitted("bart"), cohort().take([3])
    (effect, lags), (traces, geweke) = rt.plot.diagnostics(model, data, "ward")
    assert drawn_text(effect)[:3] == ["east", "north", "west"]
    times, z = geweke.lines[0].get_data()
    draws = model.intensity(data, times, scale="f", draws=True).sort("chain", "draw", "time")
    values = draws["value"].to_numpy().reshape(2, -1, len(times))
    np.testing.assert_allclose(z, convergence.geweke_z(values))
    trace = traces.lines[0].get_ydata().reshape(2, -1, 1)
    assert (values == trace).all(axis=(0, 1)).any()
    np.testing.assert_allclose(lags.lines[0].get_ydata(), convergence.autocorrelation(trace)[:, 0])


def test_diagnostics_need_bart_but_no_covariates():
    _, given = pyplot.subplots(1, 4)
    axes = rt.plot.diagnostics(fit("bart", covariates=[]), cohort([]), axes=given)
    assert [ax.axison for ax in axes.ravel()] == [False, True, True, True]
    with pytest.raises(rt.DataError, match="fit_bart"):
        rt.plot.diagnostics(fitted("forest"), cohort())


def test_the_demo_prints_a_summary_and_saves_a_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_module("recurtrees.demo", run_name="__main__")
    assert "thiotepa" in capsys.readouterr().out
    assert pyplot.imread("demo.png").std() > 0.05


def test_each_group_of_by_gets_curves_of_its_own():
    rows = pl.DataFrame({"sex": ["F", "M"]}).join(
        pl.DataFrame({"variable": "dose", "profile": [0, 0, 1, 1], "time": [1, 2, 1, 2]}),
        how="cross",
    )
    curves = rows.with_columns(mean=pl.int_range(8))
    difference = curves.filter(profile=1).drop("variable", "profile")
    ax = rt.plot.profiles(curves, {"gain": difference})
    assert points(ax)[:4] == [[[1, k], [2, k + 1]] for k in (0, 2, 4, 6)]
    assert drawn_text(ax)[-6:] == ["F, 0", "F, 1", "M, 0", "M, 1", "gain, F", "gain, M"]
    assert ax.get_legend().get_title().get_text() == "sex, dose"

    ax = rt.plot.partial_dependence(curves)
    assert points(ax) == [[[0, 1], [1, 3]], [[0, 5], [1, 7]]]
    ax = rt.plot.partial_dependence(curves.cast({"profile": pl.String}))
    assert [np.round(line).tolist() for line in points(ax)] == [[[0, 1], [1, 3]], [[0, 5], [1, 7]]]
    assert drawn_text(ax)[:2] + drawn_text(ax)[-2:] == ["0", "1", "F", "M"]
