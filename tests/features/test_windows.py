"""Windows share out follow-up exactly, and know only what was known at their starts."""

import numpy as np
import polars as pl
import pytest
from bart_twin import cohort, daily_rows
from hypothesis import given
from hypothesis import strategies as st
from recurtrees import testing
from recurtrees.features.windows import MEMORIES, SUMMARIES, Windows

pytestmark = pytest.mark.filterwarnings("ignore::recurtrees._base.errors.DataWarning")


def totals(spells, subject):
    length = pl.col("stop") - pl.col("start")
    sums = spells.group_by(pl.Series("owner", subject)).agg(
        pl.col("event").sum(), observed=length.sum(), at_risk=(length * pl.col("at_risk")).sum()
    )
    return sums.sort("owner").to_numpy()


@given(testing.event_data(), st.integers(0, 100))
def test_each_event_death_and_moment_lies_in_one_window(data, seed):
    windows = Windows.of(data)
    if not windows.mean_rate:
        windows = Windows(windows.longest, 1.0)
    cut = windows.cut(data, seed)
    spells = cut.windows.spells
    found = totals(spells, cut.subject[spells["subject"]])
    np.testing.assert_allclose(found, totals(data.spells, data.spells["subject"]), atol=1e-6)
    died = cut.subject[cut.windows.subjects["death"].to_numpy()]
    assert died.tolist() == data.subjects["death"].arg_true().to_list()
    ends = cut.start + cut.windows.subjects["exit"].to_numpy()
    same = cut.subject[1:] == cut.subject[:-1]
    assert (ends[:-1][same] <= cut.start[1:][same] + 1e-6).all()


def test_with_a_tick_windows_begin_on_ticks_and_differ_from_cut_to_cut():
    first, second = (Windows.of(cohort()).cut(cohort(), 0, number, 1.0) for number in (0, 1))
    assert (first.start == first.start.round()).all()
    assert len(first.start) > 2 * cohort().subjects.height
    assert not np.array_equal(first.start, second.start)


def test_a_window_holds_the_covariates_and_the_history_at_its_start():
    data = cohort()
    windows = Windows.of(data)
    cut = windows.cut(data, 0, tick=1.0)
    found = cut.windows.covariates_after(np.zeros(len(cut.start)))
    for subject, start, row in zip(cut.subject, cut.start, found.to_dicts(), strict=True):
        days = daily_rows().filter(id=subject)
        ages = start - days.filter(pl.col("event") > 0, pl.col("stop") <= start)["stop"].to_numpy()
        followed = start - days["start"].min()
        expected = [
            start,
            len(ages),
            ages.min(initial=followed),
            (len(ages) + 1) / (followed + 1 / windows.mean_rate),
            *(np.exp(-ages / (share * windows.longest)).sum() for share in MEMORIES.values()),
        ]
        assert [row[name] for name in SUMMARIES] == pytest.approx(expected, rel=1e-5, abs=1e-12)
        for today in days.filter(start=start).to_dicts():
            assert (row["dose"], row["ward"]) == (today["dose"], today["ward"])
