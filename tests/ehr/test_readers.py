"""The three standards, on small tables whose cohorts are worked by hand."""

from datetime import date, datetime, timedelta
from io import StringIO

import polars as pl
import pytest
import recurtrees as rt
from polars.testing import assert_frame_equal
from recurtrees import ehr

READINGS = [{}, {"infer_schema": False}, {"try_parse_dates": True}]
MIMIC = {
    "patients": """subject_id,gender,anchor_age,anchor_year,dod
        1,F,70,2147,2150-01-31
        2,M,50,2160,
        3,M,80,2170,2170-01-05
        4,F,30,2170,""",
    "admissions": """subject_id,hadm_id,admittime,dischtime
        1,5,2149-12-28 10:00:00,2150-01-01 12:00:00
        1,6,2150-01-11 09:00:00,2150-01-13 09:00:00
        2,7,2160-01-01 09:00:00,2160-01-02 09:00:00
        2,8,2160-01-12 09:00:00,2160-01-12 02:00:00
        2,9,2163-01-01 09:00:00,2163-01-02 09:00:00
        3,10,2170-01-01 09:00:00,2170-01-05 09:00:00""",
    "diagnoses_icd": """subject_id,hadm_id,icd_code,icd_version
        1,6,I509,10
        2,7,042,9""",
    "labevents": """subject_id,itemid,charttime,storetime,valuenum,valueuom
        1,50912,2149-12-30 23:00:00,2149-12-31 01:00:00,1.5,mg/dL""",
    "omr": """subject_id,chartdate,result_name,result_value
        1,2150-01-05,BP,120/80
        1,2150-01-05,Weight,150""",
}
OMOP = {
    "person": """PERSON_ID,GENDER_CONCEPT_ID,YEAR_OF_BIRTH,MONTH_OF_BIRTH
        1,8532,1950,6
        2,8507,1980,""",
    "observation_period": """person_id,observation_period_start_date,observation_period_end_date
        1,2020-01-01,2020-12-31
        2,2020-03-01,2020-03-31
        2,2020-01-01,2020-01-31""",
    "death": """person_id,death_date
        1,2020-02-01
        1,2020-01-31""",
    "visit_occurrence": """visit_occurrence_id,person_id,\
visit_concept_id,visit_start_date,visit_end_date
        1,1,8717,2020-01-11,2020-01-13
        2,1,9202,2020-01-20,2020-01-20
        3,2,8870,2020-01-05,2020-01-06
        4,2,8870,2020-01-11,2020-01-15
        5,2,777,2020-03-11,2020-03-12""",
    "condition_occurrence": """person_id,condition_concept_id,\
condition_start_date,visit_occurrence_id,condition_source_value,condition_source_concept_id
        1,316139,2020-01-11,1,I50.9,45
        2,0,2020-01-12,,local,0""",
    "measurement": """person_id,measurement_concept_id,\
measurement_date,value_as_number,unit_concept_id
        1,3004410,2019-12-01,8,8554
        2,3004410,2019-12-01,64,9579""",
    "concept": """concept_id,concept_name,vocabulary_id,concept_code
        316139,Heart failure,SNOMED,84114007
        45,Heart failure NOS,ICD10CM,I50.9""",
    "concept_ancestor": "ancestor_concept_id,descendant_concept_id",
}


def tables(texts, **reading):
    return {
        name: pl.read_csv(StringIO(text.replace("\n        ", "\n")), **reading).lazy()
        for name, text in texts.items()
    }


def outcomes(data):
    return data.intervals.select("id", "start", "stop", "event", "death", "at_risk").rows()


def found(extract, pattern):
    rows = extract.records.filter(pl.col("code").str.contains(pattern)).collect().sort("id", "code")
    return rows.with_columns(pl.col("time").cast(pl.String)).rows()


@pytest.mark.parametrize("reading", READINGS)
def test_mimic(reading):
    extract = ehr.from_mimic(**tables(MIMIC, **reading))
    assert outcomes(extract.data) == [
        (1, 0, 10, 1, False, True),
        (1, 10, 12, 0, False, False),
        (1, 12, 30, 0, True, True),
        (2, 0, 10, 1, False, True),
        (2, 10, 365, 0, False, True),
    ]
    assert extract.data.covariates_after([0, 0]).rows() == [(73, "F"), (50, "M")]
    assert found(extract, "^[^H]") == [
        (1, "2150-01-05", "BP//diastolic", 80),
        (1, "2150-01-05", "BP//systolic", 120),
        (1, "2150-01-13", "DIAGNOSIS//ICD//10//I509", None),
        (1, "2149-12-31", "LAB//50912//mg/dL", 1.5),
        (1, "2150-01-05", "Weight", 150),
        (2, "2160-01-02", "DIAGNOSIS//ICD//9//042", None),
    ]


def test_mimic_follow_up_ends_when_deaths_cease_to_be_known():
    data, _ = ehr.from_mimic(**tables(MIMIC), follow_up=timedelta(10_000))
    assert data.subjects["exit"].to_list() == [30, (date(2164, 1, 2) - date(2160, 1, 2)).days]
    assert data.spells["event"].sum() == 3


def test_meds_gives_mimics_cohort(tmp_path):
    mimic = tables(MIMIC, try_parse_dates=True)
    people, stays = mimic["patients"], mimic["admissions"]
    parts = [
        (people, None, "GENDER//" + pl.col("gender")),
        (people, pl.date(pl.col("anchor_year") - pl.col("anchor_age"), 1, 1), pl.lit("MEDS_BIRTH")),
        (people.drop_nulls(), pl.col("dod"), pl.lit("MEDS_DEATH")),
        (stays, pl.col("admittime"), pl.lit("HOSPITAL_ADMISSION//URGENT")),
        (stays, pl.col("dischtime"), pl.lit("HOSPITAL_DISCHARGE")),
    ]
    events = pl.concat(
        rows.select("subject_id", time=time, code=code).cast({"time": pl.Datetime("us")})
        for rows, time, code in parts
    )
    for (key,), shard in events.collect().group_by("subject_id"):
        shard.write_parquet(tmp_path / f"{key}.parquet")
    data, records = ehr.from_meds(pl.scan_parquet(tmp_path / "*.parquet"))
    assert_frame_equal(data.intervals, ehr.from_mimic(**mimic).data.intervals)
    assert not records.collect()["code"].str.contains("MEDS|GENDER").any()


def meds(*rows):
    start = datetime(2020, 1, 1)
    rows = [(id, None if day is None else start + timedelta(day), code) for id, day, code in rows]
    return pl.DataFrame(rows, ["subject_id", "time", "code"], orient="row")


@pytest.mark.filterwarnings("ignore:The input needed repairs")
def test_meds_stays_that_overlap_lack_a_discharge_or_go_on():
    events = meds(
        *[(1, 0, "LAB"), (1, 2, "IN"), (1, 4, "IN/ward"), (1, 5, "OUT"), (1, 8, "OUT")],
        *[(2, 0, "INSULIN"), (2, 2, "IN"), (2, 6, "IN"), (2, 7, "OUT"), (2, 9, "IN")],
        *[(3, None, "BLOOD//A"), (3, 10, "LAB"), (3, 12, "LAB")],
    )
    with pytest.raises(rt.DataError, match="`admission=`"):
        ehr.from_meds(events)
    extract = ehr.from_meds(events, admission="IN", discharge="OUT", entry="first_record")
    rows = extract.data.intervals
    assert rows.filter(~pl.col("at_risk")).select("id", "start", "stop").rows() == [
        (1, 2, 8),
        (2, 6, 7),
        (2, 9, 12),
    ]
    assert rows.group_by("id", maintain_order=True).sum()["event"].to_list() == [1, 3, 0]
    assert found(extract, "BLOOD") == [(3, "2020-01-11", "BLOOD//A", None)]
    with pytest.raises(rt.DataError, match="or None"):
        ehr.from_meds(events, admission="IN")
    later = ehr.from_meds(
        events, admission="IN", discharge=None, entry="2020-01-06", end="2020-01-31"
    )
    assert later.data.subjects["exit"].to_list() == [25, 25, 20]
    assert later.data.spells["event"].sum() == 2


@pytest.mark.parametrize("reading", READINGS)
def test_omop(reading):
    extract = ehr.from_omop(**tables(OMOP, **reading))
    assert outcomes(extract.data) == [
        (1, 0, 10, 1, False, True),
        (1, 10, 12, 0, False, False),
        (1, 12, 30, 0, True, True),
        (2, 0, 10, 1, False, True),
        (2, 10, 14, 0, False, False),
        (2, 14, 30, 0, False, True),
        (2, 60, 90, 0, False, True),
    ]
    assert extract.data.covariates_after([0, 0]).rows() == [(69, "F"), (40, "M")]
    assert extract.counted.head(2).rows() == [("OMOP/8870", 2, 1), ("OMOP/8717", 1, 1)]
    assert found(extract, "^[^O]|/3") == [
        (1, "2020-01-13", "ICD10CM/I50.9", None),
        (1, "2019-12-01", "OMOP/3004410/8554", 8),
        (1, "2020-01-13", "OMOP/316139//Heart failure", None),
        (2, "2020-01-15", "CONDITION//local", None),
        (2, "2019-12-01", "OMOP/3004410/9579", 64),
    ]


def test_omop_descendants_and_a_fixed_end():
    below = pl.DataFrame(
        {"ancestor_concept_id": [9201, 9202], "descendant_concept_id": [777, 9202]}
    )
    data, _ = ehr.from_omop(**tables(OMOP) | {"concept_ancestor": below}, end=date(2020, 4, 30))
    assert data.spells["event"].sum() == 3
    assert data.subjects["exit"].to_list() == [30, 120]


def test_omop_tells_of_long_visits_that_it_did_not_count():
    texts = OMOP | {"visit_occurrence": OMOP["visit_occurrence"].replace("8717", "555")}
    with pytest.warns(rt.DataWarning, match="555.*`visits=`"):
        ehr.from_omop(**tables(texts))
    assert ehr.from_omop(**tables(texts), visits=[555]).counted.row(0) == ("OMOP/555", 1, 1)


def test_omop_features_outlive_a_change_of_names():
    data, records = ehr.from_omop(**tables(OMOP))
    trained = data.with_features(records, min_subjects=1)
    renamed = tables(OMOP | {"concept": OMOP["concept"].replace("Heart failure", "CHF")})
    today = data.with_features(ehr.from_omop(**renamed).records, like=trained)
    assert today.intervals["OMOP/316139//Heart failure: ever"].any()
    assert_frame_equal(today.intervals, trained.intervals)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("admissions", "2149-12-28 10:00:00", "12/28/2149", "`admissions`.*to_date"),
        ("patients", "anchor_year", "year", "'anchor_year' is not in `patients`"),
        ("diagnoses_icd", "I509", "4280", "schema_overrides"),
        ("labevents", "1.5", "NA", "null_values"),
    ],
)
def test_errors_name_the_table(name, old, new, message):
    with pytest.raises(rt.DataError, match=message):
        ehr.from_mimic(**tables(MIMIC | {name: MIMIC[name].replace(old, new)}))
