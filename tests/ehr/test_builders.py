"""Each builder against a twin that looks at every record on every day."""

from datetime import date, datetime
from statistics import fmean

import polars as pl
import pytest
import recurtrees as rt
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from recurtrees import ehr, testing
from recurtrees._base.errors import DataWarning


def builders(table, first, last):
    return {
        "ever": ehr.ever(table),
        "recent": ehr.recent(table, within=last),
        "count": ehr.window_count(table, window=(first, last)),
        "sum": ehr.window_sum(table, window=(first, last)),
        "total": ehr.window_sum(table, window=(first, None)),
        "fresh": ehr.last_value(table, expires=last),
        "latest": ehr.last_value(table, expires=None),
    }


def twin(records, day, first, last):
    ages = [day - time for time, _ in records if time < day]
    values = [(day - time, value) for time, value in records if time < day and value is not None]
    newest = min((age for age, _ in values), default=None)
    latest = fmean(value for age, value in values if age == newest) if values else None
    return {
        "ever": float(bool(ages)),
        "recent": float(any(age <= last for age in ages)),
        "count": sum(first <= age <= last for age in ages),
        "sum": sum(value for age, value in values if first <= age <= last),
        "total": sum(value for age, value in values if first <= age),
        "fresh": latest if values and newest <= last else None,
        "latest": latest,
    }


def daily(data, table, window):
    data = data.with_covariates(builders(table, *window))
    return data.person_periods(1, at_risk_only=False).collect()


windows = st.tuples(st.integers(1, 8), st.integers(1, 8)).map(sorted)
cohorts, records = testing.event_data(max_subjects=3), testing.records(max_subjects=3)


@given(cohorts, records, windows)
def test_builders_equal_their_twins(data, table, window):
    for row in daily(data, table, window).iter_rows(named=True):
        own = [(time, value) for id, time, value in table.iter_rows() if id == row["id"]]
        expected = twin(own, row["time"], *window)
        assert {name: row[name] for name in expected} == pytest.approx(expected)


@given(cohorts, records, windows, st.integers(1, 20))
def test_neither_row_order_nor_a_record_dated_that_day_or_later_matters(data, table, window, day):
    earlier = table.filter(pl.col("time") < day).reverse()
    full, known = (
        daily(data, each, window).filter(pl.col("time") <= day) for each in (table, earlier)
    )
    assert_frame_equal(full, known, check_exact=True)


@given(cohorts, records, windows)
def test_changes_are_sorted_real_and_inside_follow_up(data, table, window):
    for covariate in data.with_covariates(builders(table, *window)).covariates.values():
        for subject, (entry, exit) in enumerate(data.subjects.select("entry", "exit").rows()):
            time, value = entry, covariate.initial[subject]
            for _, next_time, next_value in covariate.changes.filter(subject=subject).rows():
                assert time < next_time <= exit
                assert next_value != value
                time, value = next_time, next_value


@pytest.fixture
def patient():
    subjects = pl.DataFrame({"mrn": 7, "entry": date(2020, 1, 1), "exit": date(2020, 12, 31)})
    return rt.from_events(subjects, {"mrn": [], "time": []}, id="mrn", entry="entry")


def test_the_papers_windows_with_dates(patient):
    bills = pl.LazyFrame({"mrn": 7, "time": datetime(2020, 1, 11, 15), "value": 50})
    data = patient.with_covariates(
        charges=ehr.window_sum(bills), drug=ehr.recent(bills), lab=ehr.last_value(bills)
    )
    assert data.intervals.select("stop", "charges", "drug", "lab").rows() == [
        (10, 0, 0, None),
        (40, 0, 1, 50),
        (100, 50, 1, 50),
        (190, 0, 1, 50),
        (280, 0, 1, None),
        (365, 0, 0, None),
    ]


def test_admissions_before_entry_as_a_baseline_count(patient):
    stays = pl.DataFrame(
        {"mrn": 7, "time": ["2018-01-01", "2019-06-01", "2020-01-01", "2020-01-02"]}
    )
    data = patient.with_covariates(before=ehr.at_entry(ehr.window_count(stays, window=(1, 365))))
    assert data.intervals["before"].to_list() == [2]


@pytest.mark.parametrize("values", [["current", "former", "current"], [False, True, False]])
def test_last_value_of_a_category_or_flag(patient, values):
    table = pl.DataFrame({"mrn": 7, "time": ["2019-12-31"] * 2 + ["2020-02-01"], "value": values})
    data = patient.with_covariates(smoking=ehr.last_value(table))
    assert data.intervals["smoking"].to_list() == [values[1], values[2], None]


def test_whole_numbers_in_a_text_column_of_results_are_numbers(patient):
    table = pl.DataFrame({"mrn": 7, "time": "2020-01-01", "value": ["16", "18"]})
    assert patient.with_covariates(x=ehr.last_value(table)).intervals["x"][0] == 17


def test_only_the_named_columns_of_a_lazy_table_are_read(patient):
    table = pl.LazyFrame({"mrn": 7, "time": "2020-03-01"}).with_columns(
        bad=pl.col("time").cast(int)
    )
    assert patient.with_covariates(x=ehr.ever(table)).intervals["x"].to_list() == [0, 1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": 5}, "holds numbers, but the data was built from dates"),
        ({"time": None}, "null times"),
        ({"mrn": "7"}, "Text and integer ids"),
        ({"value": ["7.1", "NA"]}, "'value'.*null_values"),
    ],
)
def test_errors(patient, columns, message):
    table = pl.DataFrame({"mrn": 7, "time": "2020-03-01", "value": 1} | columns)
    with pytest.raises(rt.DataError, match=message):
        patient.with_covariates(x=ehr.last_value(table))


@pytest.mark.parametrize("window", [(-1, 5), (9, 5), 30, (3, 1.5), (None, 3), ("1", 3)])
def test_bad_windows(window):
    with pytest.raises(rt.DataError, match="window"):
        ehr.window_sum(pl.DataFrame(), window=window)


def test_a_table_with_other_ids_altogether_is_reported():
    strangers = pl.DataFrame({"id": range(1000, 1050), "time": 1})
    with pytest.warns(DataWarning, match="No record belongs"):
        rt.datasets.cgd().with_covariates(x=ehr.ever(strangers))
