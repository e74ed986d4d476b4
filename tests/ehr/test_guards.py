"""Records that could be misread give the right value, or an error whose advice works."""

import re
import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from recurtrees import ehr

YEAR = 365.25


def cohort(exit=400, ids=range(40), event=5, **options):
    ids = list(ids)
    return rt.from_events({"id": ids, "exit": exit}, {"id": ids[:1], "time": [event]}, **options)


def table(**columns):
    size = len(next(iter(columns.values())))
    return pl.DataFrame({"id": range(size), "time": 0} | columns)


def at_entry(builder, data=None):
    return (data or cohort()).with_covariates(x=builder).covariates["x"].initial


def advice(builder, data=None):
    with pytest.raises(rt.DataError, match="Covariate 'x'") as error:
        at_entry(builder, data)
    return str(error.value)


def advised_code(message, start):
    return re.search(rf"`({re.escape(start)}[^`]*)`", message)[1]


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        (["5.1 mg/dL", "12 mg/dL", "-0.5 mg/dL"], [5.1, 12, -0.5]),
        (["138", "140", "HEMOLYZED"], [138, 140, None]),
        (["138", "138", "138", "QNS", "cancelled"], [138, 138, 138, None, None]),
        (["7%", "8%"], [7, 8]),
        (["pH 7.4", "pH 7.2"], [7.4, 7.2]),
        ([">60", "45"], [60, 45]),
    ],
)
def test_results_with_units_or_stray_words(written, numbers):
    labs = table(value=written)
    message = advice(ehr.last_value(labs))
    mended = labs.with_columns(eval(advised_code(message, "pl.col")))
    assert at_entry(ehr.last_value(mended)).head(len(numbers)).to_list() == numbers
    assert "pl.Categorical" in message
    levels = at_entry(ehr.last_value(labs.cast({"value": pl.Categorical})))
    assert levels.head(len(written)).to_list() == written
    assert "Categorical" not in advice(ehr.window_sum(labs))


@pytest.mark.parametrize("written", [["stage 3", "stage 4"], ["never", "former", "current"]])
def test_worded_results_stay_categories(written):
    assert at_entry(ehr.last_value(table(value=written))).head(2).to_list() == written[:2]


@pytest.mark.parametrize(("age", "counted"), [(30, 0), (31, 1), (73, 1), (90, 1), (91, 0)])
def test_a_window_in_years_includes_both_ends(age, counted):
    bills = pl.DataFrame({"id": [0], "time": [200 / YEAR]})
    for unit, builder in [
        (None, ehr.window_count(bills, window=(31 / YEAR, 90 / YEAR))),
        ("year", ehr.window_count(bills, window=(timedelta(31), np.timedelta64(90, "D")))),
        ("year", ehr.window_count(bills)),
    ]:
        data = cohort(3.0, [0], (200 + age) / YEAR, unit=unit).with_covariates(x=builder)
        assert data.intervals.filter(event=1)["x"].item() == counted


@pytest.mark.parametrize("length", [30, 30.0, timedelta(30), np.timedelta64(720, "h")])
def test_lengths_with_dates(length):
    people = {"id": [0], "entry": [date(2020, 1, 1)], "exit": [date(2020, 3, 1)]}
    data = rt.from_events(people, {"id": [], "time": []}, entry="entry")
    rows = table(time=[date(2020, 1, 11)], value=[4])
    data = data.with_covariates(
        a=ehr.recent(rows, within=length),
        b=ehr.last_value(rows, expires=length),
        c=ehr.window_sum(rows, window=(length, length)),
        default=ehr.recent(rows),
    )
    assert data.intervals.select("stop", "a", "b", "c", "default").rows() == [
        (10, 0, None, 0, 0),
        (39, 1, 4, 0, 1),
        (40, 1, 4, 4, 1),
        (60, 0, None, 0, 1),
    ]


@pytest.mark.parametrize(
    ("build", "name", "length"),
    [
        (ehr.recent, "within", 0.5),
        (ehr.last_value, "expires", 0.5),
        (ehr.window_sum, "window", (0, 0.5)),
    ],
)
def test_a_default_in_days_is_refused_for_years(build, name, length):
    rows, years = table(value=[1.0], time=[-0.1]), cohort(9.5)
    message = advice(build(rows), years)
    assert f"`{name}`" in message
    assert at_entry(build(rows, **{name: length}), years)[0] == 1
    with pytest.warns(rt.DataWarning, match="longer than all follow-up"):
        at_entry(build(rows), cohort(9.5, [0]))
    assert 'unit="year"' in message
    assert at_entry(build(rows), cohort(9.5, unit="year"))[0] == 1


def test_a_timedelta_needs_the_unit():
    builder = ehr.recent(table(time=[-30, -29]), within=timedelta(30))
    assert 'unit="day"' in advice(builder)
    assert at_entry(builder, cohort(unit="day")).head(2).to_list() == [0, 1]


def heart_failure(codes, **options):
    return ehr.conditions(codes, names="heart_failure", **options)["heart_failure"]


def test_the_wrong_version():
    for code, right, wrong in [("I50.9", 10, 9), ("428.0", 9, 10)]:
        codes = table(code=[code])
        assert f"`version={right}`" in advice(heart_failure(codes, version=wrong))
        assert at_entry(heart_failure(codes, version=right))[0] == 1


def test_prefixed_codes():
    named = table(code=["ICD10CM/I50.9", "DIAGNOSIS//ICD//9//4280", "ICD9CM:401.9"])
    assert "leave `version` out" in advice(heart_failure(named, version=10))
    among_others = pl.concat([named, table(code=["LAB//4280"])])
    assert at_entry(heart_failure(among_others)).head(3).to_list() == [1, 1, 0]
    local = table(code=["DX:I50.9"])
    mend = eval(advised_code(advice(heart_failure(local, version=10)), "pl.col"))
    assert at_entry(heart_failure(local.with_columns(mend), version=10))[0] == 1


def test_several_codes_in_a_cell():
    codes = table(code=["J44.1; I50.9"])
    mend = advised_code(advice(heart_failure(codes, version=10)), ".with_columns")
    assert at_entry(heart_failure(eval(f"codes{mend}"), version=10))[0] == 1


def test_snomed_pharyngitis_is_no_malignancy():
    codes = table(code=["195662009"] * 2 + ["250.00"] * 38)
    with pytest.warns(rt.DataWarning, match="2 malformed_code"):
        data = cohort().with_covariates(ehr.conditions(codes, version=9))
    assert data.covariates["malignancy"].initial.sum() == 0
    assert data.covariates["diabetes"].initial.sum() == 38
    assert data.repairs.select("rule", "id").rows() == [
        ("malformed_code", 0),
        ("malformed_code", 1),
    ]
    assert "rt.ehr.ever(" in advice(heart_failure(codes.head(39), version=9))
    assert at_entry(ehr.ever(codes.filter(pl.col("code").is_in(["195662009"])))).sum() == 2


def test_drug_names_are_no_classes_but_suit_your_own_lists():
    orders = table(drug_class=["Insulin"])
    assert "drug_class" in advice(ehr.conditions(orders=orders)["gout"])
    assert at_entry(ehr.conditions(orders=orders, codes={"x": ["insulin"]})["x"])[0] == 1


def test_a_numeric_range_of_procedures_holds_no_lettered_code():
    builders = ehr.conditions(procedures=table(code=["1000F", "10021"]), codes={"x": "10000:19999"})
    assert at_entry(builders["x"]).head(2).to_list() == [0, 1]


def test_builders_that_match_nothing_warn_once_by_name():
    rows = table(code=["401.9"], value=[1.0])
    with pytest.warns(rt.DataWarning) as caught:
        cohort().with_covariates(
            found=ehr.ever(rows),
            insulin=ehr.at_entry(ehr.recent(rows.lazy().filter(code="INSULIN"))),
            a1c=ehr.last_value(rows.with_columns(id=99)),
            failing=heart_failure(rows, version=9),
        )
    (message,) = (str(each.message) for each in caught)
    assert re.search(
        "'insulin': The table has no rows.*'a1c': No record.*'failing': No sub", message
    )
    assert "'found'" not in message
    with warnings.catch_warnings(action="error"):
        cohort().with_covariates(ehr.conditions(rows, version=9))


def test_ids_that_match_only_when_padded():
    data, rows = cohort(ids=["007", "008"]), table(id=["7", "8"], code=["a", "a"]).lazy()
    assert "padded" in advice(ehr.ever(rows), data)
    with pytest.raises(rt.DataError, match="padded"):
        data.with_features(rows)
    assert at_entry(ehr.ever(rows.with_columns(pl.col("id").str.zfill(3))), data).sum() == 2


def test_an_error_names_its_builder():
    assert "null times" in advice(ehr.ever(table(time=[1, None], other=[1, 1])))
