"""When conditions were first coded, and the comorbidity scores that add them up."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees.data.cohort import Cohort
from recurtrees.data.covariate import Covariate
from recurtrees.data.records import steps
from recurtrees.data.records.codes import code_table, matcher

Definition: TypeAlias = Mapping[str, Sequence[pl.Expr]]
"""For each system, the matchers of a condition's codes."""
Coded: TypeAlias = Mapping[str, pl.DataFrame]
"""For each system, a row per normalised `code` with lists of its `subject` and `time`."""


class Score(NamedTuple):
    weights: Mapping[str, int]
    superseded_by: Mapping[str, str]
    """Of a milder and a graver condition, only the graver counts."""


def _weights(by_weight: Mapping[int, str]) -> dict[str, int]:
    return {name: weight for weight, names in by_weight.items() for name in names.split()}


SUPERSEDED_BY = {"mild_liver_disease": "severe_liver_disease", "malignancy": "metastatic_tumor"}
_CHARLSON_PAIRS = SUPERSEDED_BY | {"diabetes": "diabetic_complications"}
_ELIXHAUSER_PAIRS = {
    "hypertension": "hypertension_complicated",
    "diabetes_uncomplicated": "diabetes_complicated",
    "solid_tumor": "metastatic_tumor",
}
_CHARLSON_1987 = {
    1: "myocardial_infarction heart_failure pvd cerebrovascular_disease dementia "
    "chronic_pulmonary_disease rheumatic_disease peptic_ulcer mild_liver_disease diabetes",
    2: "diabetic_complications hemiplegia renal_disease malignancy",
    3: "severe_liver_disease",
    6: "metastatic_tumor aids",
}
_VAN_WALRAVEN_2009 = {
    -7: "drug_abuse",
    -4: "obesity",
    -3: "depressive_disorder",
    -2: "blood_loss_anemia deficiency_anemia",
    -1: "valvular_disease",
    0: "hypertension hypertension_complicated diabetes_uncomplicated diabetes_complicated aids "
    "hypothyroidism ulcer_without_bleeding collagen_vascular_disease alcohol_abuse "
    "psychotic_disorder",
    2: "pvd",
    3: "chronic_pulmonary_disease coagulopathy",
    4: "pulmonary_circulation_disorder solid_tumor",
    5: "arrhythmia renal_failure electrolyte_disorder",
    6: "other_neurological_disorder weight_loss",
    7: "heart_failure hemiplegia",
    9: "lymphoma",
    11: "liver_disease",
    12: "metastatic_tumor",
}
CHARLSON = Score(_weights(_CHARLSON_1987), _CHARLSON_PAIRS)
ELIXHAUSER = {
    "van_walraven": Score(_weights(_VAN_WALRAVEN_2009), _ELIXHAUSER_PAIRS),
    "count": Score(dict.fromkeys(_weights(_VAN_WALRAVEN_2009), 1), _ELIXHAUSER_PAIRS),
}


@cache
def definitions() -> Mapping[str, Definition]:
    """Of every built-in condition."""
    found: dict[str, dict[str, list[pl.Expr]]] = {}
    for name, _, system, patterns in code_table().iter_rows():
        found.setdefault(name, {})[system] = [matcher(each, system) for each in patterns]
    return found


def first_coded(data: Cohort, coded: Coded, definition: Definition) -> Floats:
    """Each subject's time, or infinity."""
    first = np.full(data.subjects.height, np.inf)
    for system, codes in coded.items():
        if codes.height and (matchers := definition.get(system)):
            found = codes.filter(pl.any_horizontal(matchers))
            subject, time = (found[name].explode().to_numpy() for name in ("subject", "time"))
            np.minimum.at(first, subject, time)
    return first


def weighted_spans(data: Cohort, spans: Sequence[tuple[Floats, Floats, int]]) -> Covariate:
    """The sum of weights that each hold from a subject's onset until its end."""
    changes = []
    for onset, end, weight in spans:
        subject = np.flatnonzero(onset < end)
        for time, change in ((onset, weight), (end, -weight)):
            changes.append((subject, time[subject], np.full(len(subject), float(change))))
    subject, time, changed = (np.concatenate(column) for column in zip(*changes, strict=True))
    order = np.lexsort([time, subject])
    # Every span ends, if only at infinity, so the running sum is 0 again before the next subject.
    totals = steps.Steps(subject[order], time[order], changed[order].cumsum())
    return steps.from_steps(data, totals)


def total_score(data: Cohort, coded: Coded, score: Score) -> Covariate:
    onsets = {name: first_coded(data, coded, definitions()[name]) for name in score.weights}
    never = np.full(data.subjects.height, np.inf)
    return weighted_spans(
        data,
        [
            (onsets[name], onsets.get(score.superseded_by.get(name, ""), never), weight)
            for name, weight in score.weights.items()
        ],
    )
