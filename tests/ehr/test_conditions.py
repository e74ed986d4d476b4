"""Conditions from codes."""

import polars as pl
import pytest
import recurtrees as rt
from recurtrees import ehr

PATIENT = rt.from_events({"id": [1], "exit": [100]}, {"id": [], "time": []})


def coded(codes, time=0, column="code", **columns):
    return pl.DataFrame({"id": 1, "time": time, column: codes, **columns})


def found(builders):
    row = PATIENT.with_covariates(builders).covariates_after([50]).row(0, named=True)
    return {name for name, value in row.items() if value}


def test_the_table_has_the_papers_groups():
    table = ehr.code_table().unique(["condition", "group"])
    assert dict(table["group"].value_counts().rows()) == {
        "diabetes": 26,
        "charlson": 17,
        "elixhauser": 24,
        "rxrisk": 18,
    }
    assert table["condition"].n_unique() == 26 + 17 + 24 + 18 - 7
    assert ehr.code_table().filter(group="charlson", system="icd10").height == 17
    empty = coded(["0"])
    assert len(ehr.conditions(empty, version=9, procedures=empty, orders=empty)) == 54


@pytest.mark.parametrize(
    ("code", "version", "expected"),
    [
        ("585.6", 9, {"chronic_kidney_disease", "kidney_failure", "renal_disease"}),
        (" v45 .11", 9, {"dialysis", "renal_disease"}),
        ("4280 ", 9, {"heart_failure"}),
        ("438.89", 9, {"cerebrovascular_disease"}),
        ("439", 9, set()),
        ("195.8", 9, {"malignancy"}),
        ("173.0", 9, set()),
        ("70.22", 9, {"mild_liver_disease"}),
        ("41.01", 9, set()),
        ("V42.0", 10, set()),
        ("E849.0", 9, set()),
        ("e1122", 10, {"diabetes", "diabetic_complications"}),
        ("250.70", 9, {"diabetes", "diabetic_complications"}),
        ("E11.52", 10, {"diabetes", "diabetic_complications"}),
        ("I10X", 10, {"hypertension"}),
        ("I50.-", 10, {"heart_failure"}),
        ("C7A.010", 10, set()),
        ("C4A.0", 10, set()),
        ("C78.7", 10, {"metastatic_tumor"}),
        ("I50.33", 10, {"heart_failure"}),
        ("C44.9", 10, set()),
    ],
)
def test_built_in_codes(code, version, expected):
    assert found(ehr.conditions(coded([code]), version=version)) == expected


def test_the_version_can_be_a_column():
    table = coded(["V42.0", "V42.7", "I21.4"], icd=["ICD9CM", "ICD-10", "10"])
    assert found(ehr.conditions(table, version="icd")) == {"renal_disease", "myocardial_infarction"}


def test_conditions_without_icd10_lists_are_given_only_by_name():
    table = coded(["E11.22"])
    assert "chronic_kidney_disease" not in ehr.conditions(table, version=10)
    assert found(ehr.conditions(table, version=10, names=["chronic_kidney_disease"]))


def test_composites_start_at_the_first_code_procedure_or_order():
    builders = ehr.conditions(
        coded(["401.9", "V45.86"], 30),
        version=9,
        procedures=coded(["43644"], 10),
        orders=coded([36, 9], 20, "drug_class"),
        names=["hypertension", "bariatric_surgery", "tuberculosis"],
    )
    rows = PATIENT.with_covariates(**builders).intervals.select("stop", *builders).rows()
    assert rows == [(10, 0, 0, 0), (20, 0, 1, 0), (100, 1, 1, 1)]


@pytest.mark.parametrize(
    ("codes", "names"),
    [
        (["571.5", "572.2"], ["mild_liver_disease", "severe_liver_disease"]),
        (["162.9", "197.0"], ["malignancy", "metastatic_tumor"]),
    ],
)
def test_the_graver_of_a_pair_replaces_the_other_when_it_is_coded(codes, names):
    builders = ehr.conditions(coded([*codes, codes[0]], [10, 20, 30]), version=9, names=names)
    rows = PATIENT.with_covariates(builders).intervals.select("stop", *names).rows()
    assert rows == [(10, 0, 0), (20, 1, 0), (100, 0, 1)]


def test_own_lists():
    lists = {
        "type1": ["250.x1", "250.x3"],
        "type2": "250.x2",
        "range": ["249-251"],
        "star": {"icd9": ["25*"], "icd10": ["E10"]},
    }
    assert found(ehr.conditions(coded(["25041"]), version=9, codes=lists)) == {
        "type1",
        "range",
        "star",
    }


def test_builders_can_serve_several_cohorts():
    builders = ehr.conditions(coded(["428.0"]), version=9, names="heart_failure")
    other = rt.from_events({"id": [0, 1], "exit": [9, 9]}, {"id": [], "time": []})
    assert found(builders) == {"heart_failure"}
    assert other.with_covariates(builders).intervals["heart_failure"].to_list() == [0, 1]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (coded(["428"]), {}, "never guessed"),
        (coded([42.0]), {"version": 9}, "codes must be text"),
        (coded(["428"], v=[11]), {"version": "v"}, "9 or 10"),
        (coded(["428"], v=[9]), {"version": "v", "codes": {"a": ["428"]}}, "name their system"),
        (coded(["428"]), {"version": 9, "codes": {"a": [428]}}, "not a code"),
        (coded(["428"]), {"version": 9, "codes": {"a": ["438:430"]}}, "ascending"),
        (coded(["428"]), {"version": 9, "codes": {"a": ["428, 429"]}}, "not a code"),
        (coded(["428"]), {"version": 9, "names": ["gout"]}, "no codes in icd9"),
        (coded(["428"]), {"version": 9, "names": ["heart failure"]}, "'heart_failure'"),
    ],
)
def test_errors(table, options, message):
    with pytest.raises(rt.DataError, match=message):
        found(ehr.conditions(table, **options))
