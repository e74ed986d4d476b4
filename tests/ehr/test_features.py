"""Features from all codes, against a twin that reads every record on every day."""

import re
from statistics import fmean

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from polars.testing import assert_frame_equal

COLUMNS = {"time": "day", "code": "item", "value": "result"}


def cohort(seed=0, subjects=30):
    rng = np.random.default_rng(seed)
    events = {"id": np.arange(subjects), "time": rng.integers(1, 20, subjects)}
    return rt.from_events({"id": range(subjects), "exit": 20 + np.arange(subjects) % 9}, events)


@pytest.fixture(scope="module")
def records():
    rng = np.random.default_rng(1)
    codes = rng.choice(["Insulin", "a1c", "I50.9", "I50.22", "E11.9"], 400)
    rows = {"id": rng.integers(0, 33, 400), "day": rng.integers(-5, 35, 400), "item": codes}
    rare = pl.DataFrame({"id": [3, 4], "day": [2, 2], "item": "Kuru"})
    values = pl.Series(rng.normal(7, 1, 402).round(1))
    return pl.concat([pl.DataFrame(rows), rare]).with_columns(
        result=pl.when(item="a1c").then(values)
    )


@pytest.fixture(scope="module")
def featured(records):
    return cohort().with_features(records.lazy(), recent=6, **COLUMNS)


def twin(records, day):
    past = [(time, code, value) for time, code, value in records if time < day]
    found = {}
    for name, start in {
        "Insulin": "Ins",
        "a1c": "a1c",
        "ICD10/I50": "I50",
        "ICD10/E11": "E",
        "any code": "",
    }.items():
        times = {time for time, code, _ in past if code.startswith(start)}
        found[f"{name}: count in 6"] = sum(day - time <= 6 for time in times)
        if name == "a1c":
            last = [x for time, code, x in past if code == name and time == max(times)]
            found["a1c: latest"] = fmean(last) if last else None
        elif start:
            found[f"{name}: ever"] = bool(times)
    found["any code: count in 1"] = int(day - 1 in times)
    found["charlson score"] = found["ICD10/I50: ever"] + found["ICD10/E11: ever"]
    found["elixhauser score"] = 7 * found["ICD10/I50: ever"]
    return found


def test_features_equal_their_twin(records, featured):
    own = {key: rows.drop("id").rows() for (key,), rows in records.group_by("id")}
    for row in featured.person_periods(1).collect().iter_rows(named=True):
        expected = twin(own[row["id"]], row["time"])
        assert {name: row[name] for name in featured.covariates} == pytest.approx(expected)


def test_neither_the_outcome_nor_later_records_choose_features(records, featured):
    later = pl.DataFrame({"id": range(30), "day": 29, "item": "Hospice"})
    untidy = pl.concat([records, records, later], how="diagonal_relaxed").reverse()
    other = cohort(seed=5).with_features(untidy, recent=6, **COLUMNS)
    assert_frame_equal(other.recipes[0].features, featured.recipes[0].features)
    assert_frame_equal(other.covariates_after([15] * 30), featured.covariates_after([15] * 30))


@pytest.mark.parametrize("model", ["bart", "forest", "cox"])
def test_a_saved_model_rebuilds_its_features_and_names_no_rare_code(
    model, records, featured, tmp_path
):
    settings = {
        "bart": {"trees": 3, "chains": 1, "warmup": 5, "draws": 5},
        "forest": {"trees": 3},
        "cox": {"missing": "indicator", "ridge": 1.0},
    }
    getattr(rt, f"fit_{model}")(featured, **settings[model]).save(tmp_path / "model")
    assert b"KURU" not in (tmp_path / "model").read_bytes().upper()
    respelt = pl.col("item").str.to_uppercase().str.replace(".", "", literal=True) + " "
    today = cohort().take([3, 7])
    today = today.with_features(records.with_columns(respelt), like=rt.load(tmp_path / "model"))
    assert_frame_equal(today.intervals, featured.take([3, 7]).intervals)


def names(codes, **options):
    rows = pl.DataFrame({"id": range(30), "time": 0}).join(
        pl.DataFrame({"code": codes}), how="cross"
    )
    features = cohort().with_features(rows, **options).covariates
    return {name.removesuffix(": ever") for name in features if name.endswith("ever")}


@pytest.mark.parametrize(
    ("codes", "options", "expected"),
    [
        (["428.0", "428.22", "V45.1", "E849.0", "311"], {}, "ICD9/428 ICD9/V45 ICD9/E849 ICD9/311"),
        (["I509", "I5022", "E119", "J45", "N183"], {}, "ICD10/I50 ICD10/E11 ICD10/J45 ICD10/N18"),
        (["J18.9", "I10", "J1815", "99213"], {}, "ICD10/J18 ICD10/I10 J1815 99213"),
        (["DIAGNOSIS//ICD//10//I509", "ICD10CM/I50.1", "ICD9CM/042"], {}, "ICD10/I50 ICD9/042"),
        (["PROCEDURE//ICD//9//5491", "D123", "D124"], {}, "PROCEDURE//ICD//9//54 D123 D124"),
        (["4280", "42822"], {}, "4280 42822"),
        (["4280", "42822"], {"icd": 9}, "ICD9/428"),
        (["I50.9"], {"icd": False}, "I50.9"),
        ([320128, 201826], {}, "320128 201826"),
    ],
)
def test_only_icd_codes_roll_up(codes, options, expected):
    assert names(codes, **options) == set(expected.split())


def test_drugs_do_not_crowd_out_diagnoses():
    assert names(["a", "b", "c", "ICD9CM/428", "ICD9CM/401"], max_codes=2) == {"a", "ICD9/401"}


def test_several_tables_are_rebuilt_in_order(records):
    tables = records.filter(item="a1c"), records.filter(item="Insulin")
    data = cohort().with_features(tables[0], **COLUMNS).with_features(tables[1], **COLUMNS)
    again = cohort().with_features(tables[0], like=data).with_features(tables[1], like=data)
    assert_frame_equal(again.intervals, data.intervals)
    with pytest.warns(rt.DataWarning, match="same order"):
        cohort().with_features(tables[1], like=data)
    with pytest.raises(rt.DataError, match="prefix="):
        data.with_features(tables[0], **COLUMNS)
    assert "2 a1c: latest" in data.with_features(tables[0], prefix="2 ", **COLUMNS).covariates


def test_no_records_give_the_features_of_no_history(records, featured):
    with pytest.warns(rt.DataWarning, match="no rows"):
        data = cohort().with_features(records.clear(), like=featured)
    assert list(data.covariates) == list(featured.covariates)
    assert set(data.covariates_after([9] * 30).row(0)) == {0, None}


def test_results_with_units_are_refused_with_advice_that_works(records, featured):
    worded = records.with_columns(result=pl.format("{} %", "result"))
    with pytest.raises(rt.DataError, match="units") as error:
        cohort().with_features(worded, like=featured)
    mended = worded.with_columns(eval(re.search("`(pl.col.*?)`", str(error.value))[1]))
    assert_frame_equal(cohort().with_features(mended, like=featured).intervals, featured.intervals)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"like": "model.rt"}, "rt.load"),
        ({"like": cohort()}, "no features"),
        ({"like": cohort(), "recent": 3}, "leave out `recent`"),
        ({"icd": 11}, "`icd`"),
        ({"recent": []}, "`recent`"),
        ({"code": "result"}, "text or integers"),
        ({"code": "items"}, "'item'"),
    ],
)
def test_errors(records, options, message):
    with pytest.raises(rt.DataError, match=message):
        cohort().with_features(records, **COLUMNS | options)
