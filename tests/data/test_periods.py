"""Person-periods and the risk set."""

import polars as pl
import pytest
import recurtrees as rt
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from recurtrees import testing
from recurtrees.data import periods


def test_the_vignette_gives_the_papers_eight_rows():
    subjects = pl.DataFrame({"id": [1, 2], "exit": [9, 12]})
    stays = pl.DataFrame({"id": [1, 1, 2], "time": [3, 8, 4], "until": [7, 8, 7]})
    rows = rt.from_events(subjects, stays, until="until").person_periods().collect()
    assert rows.columns == ["id", "time", "since_event", "prior_events", "event"]
    assert rows.rows() == [
        (1, 3, 3, 0, 1),
        (1, 8, 5, 1, 1),
        (1, 9, 1, 2, 0),
        (2, 3, 3, 0, 0),
        (2, 4, 4, 0, 1),
        (2, 8, 4, 1, 0),
        (2, 9, 5, 1, 0),
        (2, 12, 8, 1, 0),
    ]


def day_by_day(subjects, events):
    for id, entry, exit, *_ in subjects.iter_rows():
        stays = events.filter(id=id).select("time", "until").rows()
        last, count = 0, 0
        for day in range(entry + 1, exit + 1):
            at_risk = not any(admit < day <= discharge for admit, discharge in stays)
            event = at_risk and any(admit == day for admit, _ in stays)
            yield id, day, day - last, count, event, at_risk
            if event:
                last, count = day, count + 1


@pytest.mark.filterwarnings("ignore::recurtrees._base.errors.DataWarning")
@settings(max_examples=120)
@given(testing.event_tables(untidy=True))
def test_the_risk_set_equals_a_day_by_day_twin(tables):
    rows = tables.build().person_periods(1, at_risk_only=False).drop("x", "group").collect()
    assert rows.rows() == list(day_by_day(*tables))


@given(testing.interval_tables())
def test_covariates_are_those_of_the_row_that_holds_the_time(table):
    rows = rt.from_intervals(table, covariates="x").person_periods(1).collect()
    assert rows.select("id", "time", "x").rows() == [
        (id, day, x)
        for id, start, stop, _, _, x in table.iter_rows()
        for day in range(start + 1, stop + 1)
    ]


@given(testing.event_data(), st.sampled_from([None, 0.7, 7, 1000, [4, 5, 11]]))
def test_no_grid_loses_an_event_or_time_at_risk(data, grid):
    rows = data.person_periods(grid, start=True).collect()
    spells = data.spells.filter("at_risk")
    assert rows["event"].sum() == spells["event"].sum()
    exposure = (spells["stop"] - spells["start"]).sum()
    assert (rows["time"] - rows["start"]).sum() == pytest.approx(exposure)


def test_queries_and_sinks_work_block_by_block(monkeypatch, tmp_path):
    data = rt.datasets.bladder()
    whole = data.person_periods().collect()
    monkeypatch.setattr(periods, "_BLOCK_CELLS", 5000)
    lazy = data.person_periods()
    lazy.sink_parquet(tmp_path / "rows.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "rows.parquet"), whole)
    for query in [
        lambda rows: rows.filter(pl.col("size") > 2).select("time"),
        lambda rows: rows.head(700).filter(event=1),
        lambda rows: rows.filter(event=1).head(50),
        lambda rows: rows.select(pl.len()),
        lambda rows: rows.select("size", "id").tail(3),
    ]:
        assert_frame_equal(query(lazy).collect(), query(whole))
