"""Columns as a plain `pl.read_csv` hands them over."""

import contextlib
from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import recurtrees as rt
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from polars.testing.parametric import series
from recurtrees import testing
from recurtrees._tables.columns import covariate_values, match_training
from recurtrees.data.read.coerce import as_event_data

CLEAN = pl.DataFrame({"id": [1, 2, 3], "start": 0, "stop": [30, 40, 50], "event": [1, 0, 1]})


def build(**columns):
    frame = CLEAN.with_columns(pl.Series(name, values) for name, values in columns.items())
    return rt.from_intervals(frame, covariates=[name for name in columns if name not in CLEAN])


@pytest.mark.parametrize(
    "flags",
    [[True, False, True], [1.0, 0.0, 1.0], ["Yes", "no", " YES"], ["TRUE", "False", "true"]],
)
def test_flags(flags):
    assert_frame_equal(build(event=flags).intervals, build().intervals)
    assert build(x=flags).intervals["x"].cast(pl.Float64).to_list() == [1, 0, 1]
    subjects = pl.DataFrame({"id": [1, 2, 3], "exit": 9, "died": flags})
    data = rt.from_events(subjects, {"id": [], "time": []}, death="died")
    assert data.subjects["death"].to_list() == [True, False, True]


@pytest.mark.parametrize("stop", [[30.0, 40.0, 50.0], ["30", " 40", "50.0"]])
def test_times(stop):
    assert_frame_equal(build(stop=stop).intervals, build().intervals)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"stop": ["03/04/2020"] * 3}, r"str\.to_date"),
        ({"stop": ["3 Apr 2020"] * 3}, r"str\.to_date"),
        ({"stop": ["2020-01-01", "03.04.2020", "2020-01-01"]}, r"str\.to_date"),
        ({"stop": [20200304, 20200305, 20200306]}, r"str\.to_date"),
        ({"stop": ["2020-02-30"] * 3}, "should hold dates"),
        ({"stop": ["1", "NA", "3"]}, r"null_values=\['NA'\]"),
        ({"x": ["1.5", "NA", "3"]}, r"null_values=\['NA'\]"),
        ({"x": ["1", ".", "3"]}, r"null_values=\['\.'\]"),
        ({"x": ["yes", "n/a", "no"]}, "null_values="),
        ({"x": ["1,5", "2", "3,25"]}, "decimal_comma=True"),
        ({"x": ["1.5", "<0.1", "3"]}, "should hold numbers but has '<0.1' .id 2"),
        ({"x": ["1.5", "about 2", "3"]}, "should hold numbers but has 'about 2'"),
        ({"x": ["Male", "male", "F"]}, "only in case"),
        ({"x": [1, np.inf, 2.0]}, "infinite"),
        ({"stop": [1.0, np.inf, 2.0]}, "infinite"),
        ({"stop": [1.0, np.nan, 2.0]}, "null times"),
        ({"x": [date(2020, 1, 1)] * 3}, "Convert it to a number"),
        ({"time": [1, 2, 3]}, "cannot be called 'time'"),
    ],
)
def test_errors(columns, message):
    with pytest.raises(rt.DataError, match=message):
        build(**{name: pl.Series(values, strict=False) for name, values in columns.items()})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"ID ,start,stop,event\n1,0,1,0", "Near matches: 'ID '"),
        (b"id;start;stop;event\n1;0;1;0", "one unsplit column.*separator=';'"),
        (b"start,stop,event,id\r0,1,0,1", "eol_char"),
        (b"My cohort,,,\nid,start,stop,event\n1,0,1,0", "title.*skip_rows"),
    ],
)
def test_absent_columns(text, message):
    with pytest.raises(rt.DataError, match=message):
        rt.from_intervals(pl.read_csv(text))


def test_ids_may_differ_in_width_but_not_in_kind():
    subjects, events = pl.DataFrame({"id": [1, 2], "exit": 9}), pl.DataFrame({"id": 2, "time": 3})
    assert rt.from_events(subjects, events.cast({"id": pl.UInt8})).spells["event"].sum() == 1
    with pytest.raises(rt.DataError, match="Text and integer ids"):
        rt.from_events(subjects, events.cast({"id": pl.String}))
    with pytest.raises(rt.DataError, match="not in `subjects`"):
        rt.from_events(subjects.cast({"id": pl.UInt8}), events.with_columns(id=258))


def test_nan_is_null():
    assert build(x=[1.0, np.nan, None]).intervals["x"].to_list() == [1, None, None]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["b", "a"])])
def test_categories(dtype):
    values = build(x=pl.Series(["b", None, "a"], dtype=dtype)).intervals["x"]
    assert values.dtype == pl.Enum
    assert values.to_list() == ["b", None, "a"]


def test_numbers_typed_as_text_are_numbers_but_a_few_codes_are_categories():
    assert build(x=["1.5", " 2", ""]).intervals["x"].to_list() == [1.5, 2, None]
    assert build(x=["1", "2", "3a"]).intervals["x"].dtype == pl.Enum
    assert build(x=["01", "02", "03"]).intervals["x"].dtype == pl.Enum


def test_spaces_and_blank_lines_do_not_make_numbers_text():
    frame = pl.read_csv(b"id,start,stop,event,x\n1,0,30,1,64 \n   \n2,0,40,0,7\n3,0,50,1,7\n")
    assert_frame_equal(
        rt.from_intervals(frame, covariates="x").intervals, build(x=[64, 7, 7]).intervals
    )


def test_levels_that_look_the_same_are_the_same():
    typed = ["S\u00e3o Paulo", "Sa\u0303o\u00a0Paulo", " S\u00e3o Paulo"]
    assert build(x=typed).intervals["x"].to_list() == typed[:1] * 3


@pytest.mark.parametrize(
    "column",
    [["yes", "no", "unknown"], ["Y", "N", "Y"], ["N", "S", "E"], ["1", "2.5", "x", "y", "z"]],
)
def test_a_value_alone_is_matched_to_its_meaning_in_training(column):
    trained = covariate_values(pl.Series(column))
    levels = trained.dtype.categories.to_list() if trained.dtype == pl.Enum else None
    alone = [match_training(covariate_values(pl.Series([x])), levels).item() for x in column]
    assert alone == trained.to_list()


def test_constant_and_all_null_covariates_and_no_events():
    data = build(event=[0, 0, 0], one=[1, 1, 1], none=[None] * 3)
    assert data.person_periods().select("event", "one", "none").unique().collect().rows() == [
        (0, 1, None)
    ]


def test_covariates_are_named_never_assumed_and_selectors_skip_the_outcome():
    frame = CLEAN.with_columns(age=50, sex=pl.lit("F"))
    assert not rt.from_intervals(frame).covariates
    assert list(rt.from_intervals(frame, covariates=cs.numeric()).covariates) == ["age"]


def test_a_plain_frame_is_matched_by_name():
    data = as_event_data(pl.DataFrame({"extra": 0, "b": [1, 2], "a": ["x", "y"]}), ["a", "b"])
    assert data.intervals.select("id", "a", "b").rows() == [(0, "x", 1), (1, "y", 2)]
    with pytest.raises(rt.DataError, match="twice"):
        as_event_data(pl.DataFrame({"id": [1, 1], "a": 0}), ["a"])


def test_a_lazy_input_is_read_only_in_the_named_columns():
    failing = pl.col("id").cast(pl.String).str.to_date("%Y-%m")
    assert rt.from_intervals(CLEAN.lazy().with_columns(other=failing)).subjects.height == 3


def test_limits():
    with pytest.raises(rt.DataError, match="4,097 covariates and the limit is 4,096"):
        rt.from_intervals(CLEAN, covariates=[f"x{k}" for k in range(4097)])
    with pytest.raises(rt.DataError, match="grid times and the limit is 100,000"):
        build().person_periods(1e-9)
    with pytest.raises(rt.DataError, match="Use a larger unit"):
        build(stop=[1e300] * 3)


WORDS = ["", " ", "NA", "1", "0", "2", "-3", "1,5", "yes", "inf", "nan", "2020-01-05", "1/2/2020"]
NUMBERS = [0.0, -0.0, 1.0, 2.0, 7.5, -1.0, 1e-320, 1e14, 1e308, np.inf, np.nan, None]


def spoiled(draw, table):
    """The table with one column replaced by anything."""
    size = {"min_size": table.height, "max_size": table.height}
    column = draw(
        series(**size, allow_chunks=False)
        | st.lists(st.sampled_from([*WORDS, None]), **size).map(pl.Series)
        | st.lists(st.sampled_from(NUMBERS), **size).map(pl.Series)
    )
    return table.with_columns(column.alias(draw(st.sampled_from(table.columns))))


def assert_sound(data):
    rows = data.intervals
    assert (
        rows.select(cs.float().is_finite().all()).row(0) == (True,) * rows.select(cs.float()).width
    )
    assert ((rows["start"] >= 0) & (rows["start"] < rows["stop"])).all()
    assert rows["id"].unique(maintain_order=True).equals(data.subjects["id"])
    assert data.person_periods().collect()["event"].sum() == rows["event"].sum()


@pytest.mark.filterwarnings("ignore::recurtrees._base.errors.DataWarning")
@settings(max_examples=200)
@given(st.data(), st.integers(0, 3))
def test_any_frame_gives_a_sound_result_or_a_data_error(source, which):
    draw = source.draw
    with contextlib.suppress(rt.DataError):
        if which == 0:
            rows = spoiled(draw, draw(testing.interval_tables(max_subjects=2)))
            data = rt.from_intervals(rows, death="death", covariates="x")
        elif which == 1:
            table = spoiled(draw, draw(testing.records(max_size=4)))
            data = (
                build()
                .with_covariates(ever=rt.ehr.ever(table), last=rt.ehr.last_value(table))
                .with_covariates(total=rt.ehr.window_sum(table, window=(1, 9)))
            )
        else:
            tables = list(draw(testing.event_tables(max_subjects=2, untidy=True)))
            tables[which - 2] = spoiled(draw, tables[which - 2])
            data = testing.EventTables(*tables).build()
        assert_sound(data)
