"""The manual's OMOP and MIMIC-IV recipes, on tiny tables with those schemas."""

import re
from pathlib import Path

import polars as pl
import pytest
import recurtrees as rt

PAGE = Path(__file__).parents[2] / "docs" / "ehr-covariates.md"


def run(recipe, *tables):
    namespace = {"pl": pl, "rt": rt}
    exec(re.search(rf"def {recipe}.*?(?=```)", PAGE.read_text("utf-8"), re.DOTALL)[0], namespace)
    frames = (pl.read_csv(table.encode(), try_parse_dates=True).lazy() for table in tables)
    return namespace[recipe](*frames).intervals


def test_omop():
    rows = run(
        "from_omop",
        "person_id,observation_period_start_date,observation_period_end_date\n"
        "1,2021-01-01,2021-12-31\n1,2020-01-01,2020-12-31",
        "person_id,death_date\n1,2020-01-31",
        "person_id,visit_concept_id,visit_start_date,visit_end_date\n"
        "1,9201,2020-01-11,2020-01-13\n1,9202,2020-01-20,2020-01-20",
        "person_id,condition_start_date,condition_source_value\n1,2020-01-11,I50.9",
        "person_id,measurement_concept_id,measurement_date,value_as_number\n1,3004410,2019-12-01,8",
    )
    assert rows.select("stop", "event", "death", "heart_failure", "a1c").rows() == [
        (10, 1, False, 0, 8),
        (12, 0, False, 1, 8),
        (30, 0, True, 1, 8),
    ]


@pytest.mark.filterwarnings("ignore:.*1 before_entry")
def test_mimic():
    rows = run(
        "from_mimic",
        "subject_id,gender,anchor_age,dod\n1,F,70,2150-01-31",
        "subject_id,hadm_id,admittime,dischtime\n1,5,2149-12-28 10:00:00,2150-01-01 12:00:00\n"
        "1,6,2150-01-11 09:00:00,2150-01-13 09:00:00",
        "subject_id,hadm_id,icd_code,icd_version\n1,6,I509,10",
        "subject_id,itemid,charttime,valuenum\n1,50912,2149-12-30 06:00:00,1.5",
    )
    assert rows.select("stop", "event", "heart_failure", "creatinine").rows() == [
        (10, 1, 0, 1.5),
        (12, 0, 0, 1.5),
        (30, 0, 1, 1.5),
    ]
