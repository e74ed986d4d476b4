"""The hospital module of MIMIC-IV."""

from collections.abc import Iterator

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.frames import Frame
from recurtrees._tables.units import Length
from recurtrees.ehr import extract
from recurtrees.ehr.extract import MIMIC_FOLLOW_UP, Extract
from recurtrees.ehr.table import Table, joined, long_form

_PRESSURE = r"^(?<systolic>\d+)/(?<diastolic>\d+)$"


def from_mimic(
    patients: Frame,
    admissions: Frame,
    diagnoses_icd: Frame | None = None,
    *,
    procedures_icd: Frame | None = None,
    drgcodes: Frame | None = None,
    labevents: Frame | None = None,
    prescriptions: Frame | None = None,
    omr: Frame | None = None,
    follow_up: Length = MIMIC_FOLLOW_UP,
) -> Extract:
    """Survivors of a first stay, followed from its discharge for `follow_up` days.

    `patients` and `admissions` give the cohort. `diagnoses_icd`, `procedures_icd` and `drgcodes`
    are coded after a stay, so their records are dated at its discharge. `labevents`,
    `prescriptions` and `omr` have dates of their own. MIMIC-IV knows of deaths for only a year
    after the last discharge, so a longer `follow_up` ends there.
    """
    people, visits = Table("patients", patients), Table("admissions", admissions)
    stays = visits.rows.select(
        id=visits.id("subject_id"),
        stay=visits.id("hadm_id"),
        admitted=visits.instant("admittime"),
        discharged=visits.instant("dischtime"),
        kind=joined("HOSPITAL_ADMISSION", visits.text("admission_type")),
        destination=joined("HOSPITAL_DISCHARGE", visits.text("discharge_location")),
    ).collect()
    tidy = extract.tidy_stays(stays)
    subjects = people.rows.select(
        id=people.id("subject_id"),
        sex=people.column("gender"),
        # `anchor_age` is the age in `anchor_year`, whenever the patient's stays were.
        born=people.number("anchor_year") - people.number("anchor_age"),
        died=people.day("dod"),
    ).collect()
    subjects = subjects.join(extract.first_discharges(tidy), on="id")
    subjects = extract.with_mimic_end(subjects, tidy).with_columns(
        exit=extract.exit_day(follow_up), age=pl.col("entry").dt.year() - pl.col("born")
    )
    id, discharge = pl.col("id"), pl.col("discharged").dt.date()
    records = [
        long_form(stays.lazy(), id, pl.col("admitted").dt.date(), pl.col("kind")),
        long_form(stays.lazy(), id, discharge, pl.col("destination")),
        *(
            long_form(rows.join(stays.lazy(), on="stay"), id, discharge, pl.col("code"))
            for rows in _billed(diagnoses_icd, procedures_icd, drgcodes)
        ),
        *_dated(labevents, prescriptions, omr),
    ]
    return Extract(
        extract.cohort(subjects, tidy, ["age", "sex"]),
        pl.concat(records),
        extract.tally(stays.with_columns(counted=True)),
    )


def _billed(
    diagnoses: Frame | None, procedures: Frame | None, groups: Frame | None
) -> Iterator[pl.LazyFrame]:
    """stay, code."""
    for name, kind, frame in (
        ("diagnoses_icd", "DIAGNOSIS", diagnoses),
        ("procedures_icd", "PROCEDURE", procedures),
    ):
        if frame is not None:
            table = Table(name, frame)
            version, code = table.number("icd_version", pl.Int64), table.column("icd_code")
            if table.schema["icd_code"].is_numeric():
                raise DataError(
                    f"Column 'icd_code' of {table.name} was read as numbers, which loses leading "
                    "zeros. Read it with `schema_overrides={'icd_code': pl.String}`."
                )
            code = pl.format(f"{kind}//ICD//{{}}//{{}}", version, code)
            yield table.rows.select(stay=table.id("hadm_id"), code=code)
    if groups is not None:
        table = Table("drgcodes", groups)
        code = joined("DRG", table.column("drg_type"), table.number("drg_code", pl.Int64))
        yield table.rows.select(stay=table.id("hadm_id"), code=code)


def _dated(labs: Frame | None, drugs: Frame | None, omr: Frame | None) -> Iterator[pl.LazyFrame]:
    if labs is not None:
        table = Table("labevents", labs)
        # A result is known when it is stored, which may be days after the sample was taken.
        days = [table.day("charttime"), *(table.day(x) for x in ["storetime"] if x in table.schema)]
        code = joined("LAB", table.column("itemid"), table.text("valueuom").fill_null("UNK"))
        id, value = table.id("subject_id"), table.number("valuenum")
        yield long_form(table.rows, id, pl.max_horizontal(days), code, value)
    if drugs is not None:
        table = Table("prescriptions", drugs)
        code = "MEDICATION//" + table.column("drug")
        yield long_form(table.rows, table.id("subject_id"), table.day("starttime"), code)
    if omr is not None:
        table = Table("omr", omr)
        id, day = table.id("subject_id"), table.day("chartdate")
        name, result = table.column("result_name"), table.column("result_value").cast(pl.String)
        paired = result.str.contains(_PRESSURE).fill_null(False)
        yield long_form(
            table.rows.filter(~paired), id, day, name, result.cast(pl.Float64, strict=False)
        )
        for part in ("systolic", "diastolic"):
            value = result.str.extract_groups(_PRESSURE).struct[part].cast(pl.Float64)
            yield long_form(table.rows.filter(paired), id, day, joined(name, part), value)
