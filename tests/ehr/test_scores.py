"""The Charlson and Elixhauser scores, on patients worked by hand."""

import polars as pl
import pytest
import recurtrees as rt
from recurtrees import ehr
from recurtrees.data.records import scores

PATIENTS = rt.from_events({"id": [1, 2], "exit": 100}, {"id": [1], "time": [100]})


def path(score, codes, **options):
    rows = pl.DataFrame({"id": 1, "time": range(0, 10 * len(codes), 10), "code": codes})
    data = PATIENTS.with_covariates(x=score(rows, **options))
    after = [data.covariates_after([time, time])["x"] for time in rows["time"]]
    assert {each[1] for each in after} == {0}
    return [each[0] for each in after]


@pytest.mark.parametrize(
    ("version", "codes"),
    [
        (9, ["250.00", "428.0", "428.22", "250.40", "162.9", "197.0", "174.9", "042", "401.9"]),
        (10, ["E11.9", "I50.9", "I11.0", "E11.22", "C34.9", "C78.0", "C50.9", "B20", "I10"]),
    ],
)
def test_charlson_counts_each_condition_once_and_the_graver_of_a_pair(version, codes):
    assert path(ehr.charlson, codes, version=version) == [1, 2, 2, 3, 5, 9, 9, 15, 15]


@pytest.mark.parametrize(
    ("version", "codes"),
    [
        (9, ["401.9", "403.90", "427.31", "278.00", "162.9", "197.0", "304.00", "250.80"]),
        (10, ["I10", "I12.9", "I48.0", "E66.9", "C34.9", "C78.0", "F11.2", "E11.65"]),
    ],
)
def test_elixhauser(version, codes):
    assert path(ehr.elixhauser, codes, version=version) == [0, 0, 5, 1, 5, 13, 6, 6]
    assert path(ehr.elixhauser, codes, version=version, weights="count") == [1, 1, 2, 3, 4, 4, 5, 6]


def test_every_group_has_both_versions():
    for score, groups in [(scores.CHARLSON, 17), (scores.ELIXHAUSER["count"], 31)]:
        assert len(score.weights) == groups
        assert all({"icd9", "icd10"} <= scores.definitions()[x].keys() for x in score.weights)


def test_a_condition_coded_in_both_versions_counts_once():
    assert path(ehr.charlson, ["ICD9CM/428.0", "ICD10CM/I50.9", "ICD10CM/K70.4"]) == [1, 1, 4]
