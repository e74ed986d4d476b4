import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from classical_cohorts import cohorts, quietly, with_gaps
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose


class Dense:
    """The definitions, on subject-by-time matrices."""

    def __init__(self, rows, grid):
        subject = rows["id"].rle_id().to_numpy()
        start, stop = (rows[name].to_numpy()[:, None] for name in ("start", "stop"))

        def by_subject(cells):
            return (subject == np.unique(subject)[:, None]) @ cells.astype(float)

        seen = by_subject((start < grid) & (grid <= stop))
        self.size = seen.sum(0)
        self.divisor = self.size.clip(1)
        counts = [
            by_subject((stop == grid) * rows[c].to_numpy()[:, None]) for c in ("event", "death")
        ]
        rate, hazard = (count.sum(0) / self.divisor for count in counts)
        self.residuals = counts[0] - seen * rate, counts[1] - seen * hazard
        self.alive = np.append(1, np.cumprod(1 - hazard)[:-1])
        self.rise, self.defined = self.alive * rate, (self.alive[rate > 0] > 0).all()

    def variance(self, weight):
        beyond = weight @ self.rise - np.cumsum(weight * self.rise)
        events, deaths = (residual / self.divisor for residual in self.residuals)
        return np.square(events @ (weight * self.alive) - deaths @ beyond).sum()


def jump_times(rows):
    return np.unique(rows.filter((pl.col("event") > 0) | pl.col("death"))["stop"])


@given(cohorts(3, 25))
def test_mean_and_error_equal_their_definitions(data):
    grid = jump_times(data.intervals)
    assume(len(grid))
    dense = Dense(data.intervals, grid)
    assume(dense.defined)
    curve, kept = rt.mcf(data), dense.rise > 0
    assert_allclose(curve["mean"], dense.rise.cumsum()[kept])
    assert_allclose(curve["at_risk"], dense.size[kept])
    assert_allclose(curve["se"] ** 2, [dense.variance(grid <= t) for t in grid[kept]], atol=1e-12)


@given(cohorts(6, 25), st.sampled_from(["at_risk", "uncensored"]))
def test_statistic_equals_its_definition(data, weight):
    data = data.with_covariates(side=pl.col("x") > 0)
    assume(data.subject_column("side").n_unique() == 2)
    grid = jump_times(data.intervals)
    a, b = (Dense(data.intervals.filter(side=side), grid) for side in (False, True))
    assume(a.defined and b.defined and a.alive.all() and b.alive.all())
    sizes = [group.size / (group.alive if weight == "uncensored" else 1) for group in (a, b)]
    weights = sizes[0] * sizes[1] / (sizes[0] + sizes[1])
    found = rt.mcf_test(data, "side", weight=weight)
    assert found["statistic"].item() == pytest.approx(weights @ (a.rise - b.rise))
    assert found["variance"].item() == pytest.approx(a.variance(weights) + b.variance(weights))


def test_a_subject_in_a_stay_still_counts():
    subjects = pl.DataFrame({"id": [1, 2], "exit": [10, 10]})
    events = pl.DataFrame({"id": [1, 2], "time": [2, 4], "until": [6, 5]})
    assert rt.mcf(rt.from_events(subjects, events, until="until"))["mean"].to_list() == [0.5, 1]


def test_groups_are_separate_cohorts_and_blanks_form_one():
    rows = with_gaps(1, 60, deaths=False).intervals
    site = pl.col("id").mod(4).replace_strict({0: "north", 1: "north ", 2: "", 3: None})
    data = quietly(rt.from_intervals, rows.with_columns(site=site))
    curves = rt.mcf(data, "site")
    assert curves["site"].unique(maintain_order=True).to_list() == ["north", None]
    alone = rt.mcf(data.take(np.flatnonzero(np.arange(60) % 4 >= 2)))
    assert curves.filter(pl.col("site").is_null()).drop("site").equals(alone)


def test_an_emptied_risk_set_before_late_entry_is_refused():
    rows = {"id": [1, 2], "start": [0, 2], "stop": [1, 3], "event": [0, 1], "death": [1, 0]}
    with pytest.raises(rt.DataError, match="died then"):
        rt.mcf(rt.from_intervals(pl.DataFrame(rows), death="death"))


def test_poisson_variance_is_refused_with_deaths():
    with pytest.raises(rt.DataError, match="only the robust"):
        rt.mcf(rt.datasets.bladder(), variance="poisson")
