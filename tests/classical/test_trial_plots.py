"""The figures of a trial show the numbers of their tables."""

import polars as pl
import pytest
import recurtrees as rt
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


def test_numbers_at_risk_stand_under_their_times_and_inside_the_figure(ax):
    data = rt.datasets.bladder()
    table = rt.mcf(data, "treatment", [0, 24, 48])
    rt.plot.mcf(rt.mcf(data, "treatment"), table, ax=ax).figure.draw_without_rendering()
    written = [(text.xy[0], int(text.get_text())) for text in ax.texts if text.get_text().isdigit()]
    assert written == table["time", "at_risk"].rows()
    assert min(text.get_window_extent().y0 for text in ax.texts) > 0
    ends = [(line.get_xdata()[-1], line.get_ydata()[-1]) for line in ax.lines]
    assert ends == table.filter(time=48)["time", "mean"].rows()


def test_a_forest_plot_has_a_line_for_each_ratio(ax):
    data = rt.datasets.bladder()
    cox = rt.fit_cox(data).coefficients
    means = rt.mcf_compare(data, "treatment", 36, reference="placebo")
    subgroups = pl.DataFrame({"sex": [0, 1], "time": 2.0, "mean": 0.5, "lower": 0.0, "upper": 1e9})
    rt.plot.forest_plot({"$Cox$": cox, "Mean": means, "BART": subgroups}, "size", ax=ax)
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        r"\$Cox\$",
        "Mean: pyridoxine vs placebo",
        "Mean: thiotepa vs placebo",
        "BART: sex 0",
        "BART: sex 1",
    ]
    points = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "s"]
    assert points == [cox["hazard_ratio"][3], *means["ratio"], 0.5, 0.5]
    assert 0.05 < ax.get_xlim()[0] < ax.get_xlim()[1] < 20
    for result, term in ((cox, "absent"), (rt.datasets.cgd_frame()[:5], None)):
        with pytest.raises(rt.DataError):
            rt.plot.forest_plot(result, term, ax=ax)
