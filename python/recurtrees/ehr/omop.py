"""The OMOP common data model, versions 5.3 and 5.4."""

from collections.abc import Iterable, Iterator
from numbers import Integral

import polars as pl

from recurtrees._base.errors import DataError, warn
from recurtrees._tables.frames import Frame, examples
from recurtrees.ehr import extract
from recurtrees.ehr.extract import Day, Extract
from recurtrees.ehr.table import Table, joined, long_form

# Inpatient visit, with or without the emergency room; inpatient hospital; two for intensive care.
INPATIENT = (9201, 262, 8717, 32037, 581379)
# Some conversions give emergency admissions the concept of the hospital's emergency room. By the
# model's own definition, a visit there that lasts more than a day is an inpatient one.
EMERGENCY_ROOM = 8870
SEXES = {8507: "M", 8532: "F"}
ICD_VOCABULARIES = {"ICD9CM": "ICD9CM/", "ICD10CM": "ICD10CM/", "ICD10": "ICD10/"}
# Each table's columns begin with a word of its own, and one of them dates a record.
DOMAINS = {
    "drug_exposure": ("drug", "drug_exposure_start_date"),
    "procedure_occurrence": ("procedure", "procedure_date"),
    "device_exposure": ("device", "device_exposure_start_date"),
    "measurement": ("measurement", "measurement_date"),
    "observation": ("observation", "observation_date"),
}
_ID, _CONCEPT = pl.col("id"), pl.col("concept")
_ADMITTED, _DISCHARGED = pl.col("admitted"), pl.col("discharged")


def from_omop(
    person: Frame,
    observation_period: Frame,
    visit_occurrence: Frame,
    death: Frame | None = None,
    *,
    condition_occurrence: Frame | None = None,
    drug_exposure: Frame | None = None,
    procedure_occurrence: Frame | None = None,
    device_exposure: Frame | None = None,
    measurement: Frame | None = None,
    observation: Frame | None = None,
    concept: Frame | None = None,
    concept_ancestor: Frame | None = None,
    visits: Iterable[int] | None = None,
    end: Day | None = None,
) -> Extract:
    """Everyone with an observation period, followed through each, with inpatient visits as events.

    `person`, `observation_period`, `visit_occurrence` and `death` give the cohort.
    `condition_occurrence`, `drug_exposure`, `procedure_occurrence`, `device_exposure`,
    `measurement` and `observation` give its records, by standard concept and unit.

    Args:
        concept: Names the codes, and adds the ICD code of each condition that came from one.
        concept_ancestor: Makes the descendants of the inpatient concepts count too.
        visits: The visit concepts to count as admissions, instead of the usual inpatient ones.
        end: Follows everyone's last period to this date, whenever it is said to end.
    """
    vocabulary = _Vocabulary(concept)
    seen = _visits(Table("visit_occurrence", visit_occurrence), visits, concept_ancestor)
    seen = vocabulary.coded(seen.lazy(), "VISIT").collect()
    if visits is None:
        _warn_of_uncounted(seen)
    stays = extract.tidy_stays(seen.filter("counted"))
    people = _people(Table("person", person), Table("observation_period", observation_period), end)
    deaths = people.clear().select("id", died="entry")
    if death is not None:
        table = Table("death", death)
        dates = table.rows.select(id=table.id("person_id"), died=table.day("death_date")).collect()
        deaths = dates.cast(deaths.schema).group_by("id").min()

    records = [long_form(seen.lazy(), _ID, _ADMITTED, pl.col("code"))]
    if condition_occurrence is not None:
        records += _conditions(
            Table("condition_occurrence", condition_occurrence), seen, vocabulary
        )
    frames = drug_exposure, procedure_occurrence, device_exposure, measurement, observation
    for (name, (word, day)), frame in zip(DOMAINS.items(), frames, strict=True):
        if frame is not None:
            records.append(_domain(Table(name, frame), word, day, vocabulary))
    return Extract(
        extract.cohort(people.join(deaths, on="id", how="left"), stays, ["age", "sex"]),
        pl.concat(records),
        extract.tally(seen.select("counted", kind=pl.col("code").fill_null("VISIT"))),
    )


class _Vocabulary:
    def __init__(self, concept: Frame | None) -> None:
        self.table = None if concept is None else Table("concept", concept)

    def coded(self, rows: pl.LazyFrame, domain: str) -> pl.LazyFrame:
        """Adds `code` to rows of concept, source and perhaps unit and unit_name.

        Features match on the numbers alone, so the name can change between vocabularies.
        """
        if "unit" not in rows.collect_schema():
            blank = pl.lit(None, pl.String)
            rows = rows.with_columns(unit=blank, unit_name=blank)
        if (table := self.table) is None:
            rows = rows.with_columns(name=pl.lit(None, pl.String))
        else:
            names = table.rows.select(
                concept=table.number("concept_id", pl.Int64), name=table.column("concept_name")
            )
            rows = rows.join(names.unique("concept"), on="concept", how="left")
        number = pl.concat_str(pl.lit("OMOP"), "concept", "unit", separator="/", ignore_nulls=True)
        standard = joined(number, pl.col("name"), pl.col("unit_name"))
        unmapped = joined(domain, pl.col("source"), pl.col("unit"))
        code = pl.when(_CONCEPT > 0).then(standard).when(pl.col("source").is_not_null())
        return rows.with_columns(code=code.then(unmapped))

    def icd_codes(self) -> pl.LazyFrame | None:
        """source_concept, code."""
        if (table := self.table) is None or "vocabulary_id" not in table.schema:
            return None
        prefix = table.text("vocabulary_id").replace_strict(ICD_VOCABULARIES, default=None)
        if not table.rows.select(prefix.count()).collect().item():
            return None
        return table.rows.select(
            source_concept=table.number("concept_id", pl.Int64),
            code=prefix + table.column("concept_code").cast(pl.String),
        ).drop_nulls()


def _visits(table: Table, asked: Iterable[int] | None, ancestry: Frame | None) -> pl.DataFrame:
    """id, visit, concept, source, admitted, discharged, lasting, counted."""
    roots = INPATIENT if asked is None else list(asked) if isinstance(asked, Iterable) else [asked]
    if not roots or not all(isinstance(each, Integral) for each in roots):
        raise DataError(f"`visits` must list concept ids, as in [9201, 262], not {asked!r}.")
    concepts = [int(each) for each in roots]
    if ancestry is not None:
        tree = Table("concept_ancestor", ancestry)
        below = tree.rows.filter(tree.number("ancestor_concept_id", pl.Int64).is_in(concepts))
        below = below.select(tree.number("descendant_concept_id", pl.Int64))
        concepts.extend(below.collect().to_series())
    start, stop = table.day("visit_start_date"), table.day("visit_end_date")
    lasting = (stop - start).dt.total_days() > 1
    if {"visit_start_datetime", "visit_end_datetime"} <= table.schema.keys():
        hours = table.instant("visit_end_datetime") - table.instant("visit_start_datetime")
        lasting |= hours > pl.duration(days=1)
    has_ids = "visit_occurrence_id" in table.schema
    rows = table.rows.select(
        id=table.id("person_id"),
        visit=table.id("visit_occurrence_id") if has_ids else pl.lit(None, pl.Int64),
        concept=table.number("visit_concept_id", pl.Int64),
        source=pl.lit(None, pl.String),
        admitted=start,
        discharged=stop,
        lasting=lasting.fill_null(False),
    )
    admitted_there = (_CONCEPT == EMERGENCY_ROOM) & pl.col("lasting") & (asked is None)
    return rows.with_columns(
        counted=(_CONCEPT.is_in(concepts) | admitted_there).fill_null(False)
    ).collect()


def _warn_of_uncounted(visits: pl.DataFrame) -> None:
    """Only of kinds whose visits mostly last, since any kind has a few that do."""
    kinds = visits.filter(
        pl.col("lasting").mean().over("concept") > 0.5, "lasting", ~pl.col("counted")
    )
    if kinds.height:
        warn(
            f"{kinds.height:,} visits that last more than a day were not counted as admissions. "
            f"Their concepts are {examples(kinds['concept'].sort())}. Give `concept_ancestor`, or "
            "list the concepts to count in `visits=`. `.counted` shows every kind of visit."
        )


def _people(person: Table, periods: Table, end: Day | None) -> pl.DataFrame:
    """id, entry, exit, age, sex: a row for each observation period."""
    entry = pl.col("entry")
    rows = periods.rows.select(
        id=periods.id("person_id"),
        entry=periods.day("observation_period_start_date"),
        exit=periods.day("observation_period_end_date"),
    )
    if end is not None:
        last = pl.lit(extract.read_day(end, "end"))
        # A period that had ended by then is extended only if no later one is on record.
        final = entry == entry.max().over("id")
        exit = pl.when(final).then(last).otherwise(pl.min_horizontal("exit", last))
        rows = rows.with_columns(exit=exit)
    month, day = (
        person.number(x, pl.Int64).fill_null(1).clip(1) if x in person.schema else pl.lit(1)
        for x in ("month_of_birth", "day_of_birth")
    )
    facts = person.rows.select(
        id=person.id("person_id"),
        born=pl.date(person.number("year_of_birth", pl.Int64), month, 1)
        + pl.duration(days=day - 1),
        sex=person.number("gender_concept_id", pl.Int64).replace_strict(SEXES, default=None),
    )
    age = extract.age_at(entry.min().over("id"), pl.col("born")).clip(0)
    return rows.join(facts, on="id").with_columns(age=age).collect()


def _columns(table: Table, word: str, day: str) -> dict[str, pl.Expr]:
    return {
        "id": table.id("person_id"),
        "time": table.day(day),
        "concept": table.number(f"{word}_concept_id", pl.Int64),
        "source": table.text(f"{word}_source_value"),
    }


def _domain(table: Table, word: str, day: str, vocabulary: _Vocabulary) -> pl.LazyFrame:
    columns, value = _columns(table, word, day), None
    if "value_as_number" in table.schema:
        # One concept comes in several units, as HbA1c does in % and mmol/mol. Each is a code.
        written, unit = table.text("unit_source_value"), table.text("unit_concept_id")
        unit = unit.str.strip_suffix(".0")
        mapped = (unit != "0").fill_null(False)
        columns |= {
            "value": table.number("value_as_number"),
            "unit": pl.when(mapped).then(unit).otherwise(written.str.replace_all("/+", "/")),
            "unit_name": pl.when(mapped).then(written),
        }
        value = pl.col("value")
    rows = vocabulary.coded(table.rows.select(**columns), word.upper())
    return long_form(rows, _ID, pl.col("time"), pl.col("code"), value)


def _conditions(
    table: Table, visits: pl.DataFrame, vocabulary: _Vocabulary
) -> Iterator[pl.LazyFrame]:
    """A stay's diagnoses may be dated at admission, but are coded after it: they get its end."""
    columns = _columns(table, "condition", "condition_start_date")
    for name, column in (
        ("visit", "visit_occurrence_id"),
        ("source_concept", "condition_source_concept_id"),
    ):
        columns[name] = table.id(column) if column in table.schema else pl.lit(None, pl.Int64)
    stays = extract.tidy_stays(visits.filter("counted"))
    days = stays.drop_nulls().select(
        "id", "discharged", time=pl.date_ranges(_ADMITTED, _DISCHARGED)
    )
    in_stay = days.explode("time").group_by("id", "time").agg(stay_end=_DISCHARGED.max())
    still_in = stays.filter(_DISCHARGED.is_null()).group_by("id").agg(open_since=_ADMITTED.min())
    rows = (
        table.rows.select(**columns)
        .join(visits.lazy().select("visit", "discharged").unique("visit"), on="visit", how="left")
        .join(in_stay.lazy(), on=["id", "time"], how="left")
        .join(still_in.lazy(), on="id", how="left")
        .filter((pl.col("time") < pl.col("open_since")).fill_null(True))
    )
    time = pl.max_horizontal("time", "discharged", "stay_end")
    yield long_form(vocabulary.coded(rows, "CONDITION"), _ID, time, pl.col("code"))
    if (icd := vocabulary.icd_codes()) is not None:
        yield long_form(rows.join(icd, on="source_concept"), _ID, time, pl.col("code"))
