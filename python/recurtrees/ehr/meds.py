"""The Medical Event Data Standard."""

from collections.abc import Iterable
from datetime import date
from typing import Any

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.frames import Frame, examples
from recurtrees._tables.units import Length
from recurtrees.ehr import extract
from recurtrees.ehr.extract import MIMIC_FOLLOW_UP, Day, Extract
from recurtrees.ehr.table import Table

BIRTH, DEATH = "MEDS_BIRTH", "MEDS_DEATH"
# Dates from this year on were shifted, patient by patient, to hide who they are.
SHIFTED_YEAR = 2100
_SEX = r"^(?:GENDER|Gender|SEX|Sex)/+(.+)$"
_CODE, _TIME = pl.col("code"), pl.col("time")


def from_meds(
    events: Frame,
    *,
    admission: str | Iterable[str] = "HOSPITAL_ADMISSION",
    discharge: str | Iterable[str] | None = "HOSPITAL_DISCHARGE",
    entry: Day = "first_discharge",
    end: Day | None = None,
    follow_up: Length | None = None,
) -> Extract:
    """A cohort from MEDS data, such as `pl.scan_parquet("data/**/*.parquet")` or one shard.

    Args:
        events: subject_id, time, code and perhaps numeric_value.
        admission: The codes of an admission, with any that add parts to them after a `/`.
        discharge: Likewise. None makes admissions events with no stay.
        entry: "first_discharge", "first_record", or a date, from which those with an earlier
            record are followed. The others enter at their first.
        end: The extract's last day. By default that of its latest record.
        follow_up: The most days to follow anyone. If dates were shifted past 2100, as MIMIC's
            are, the extract has no last day, and the default is 365.
    """
    table = Table("events", events)
    id = table.id(
        "patient_id"
        if "subject_id" not in table.schema and "patient_id" in table.schema
        else "subject_id"
    )
    table.column("code")
    value = table.number("numeric_value") if "numeric_value" in table.schema else None
    rows = table.rows.select(
        id=id,
        time=table.instant("time"),
        code=_CODE.cast(pl.String),
        value=pl.lit(None, pl.Float64) if value is None else value,
    )
    admits, leaves = _any_of(admission, "admission"), _any_of(discharge, "discharge")
    personal = _CODE.is_in([BIRTH, DEATH]) | _CODE.str.contains(_SEX)
    marks = rows.filter(admits | leaves | personal).drop("value").collect().unique()
    admissions, discharges = (marks.filter(x).drop_nulls("time") for x in (admits, leaves))
    _require_some(admissions, rows, "admission", admission)
    if discharge is None:
        discharges = admissions
    _require_some(discharges, rows, "discharge", discharge)
    stays = extract.tidy_stays(_paired(admissions, discharges))

    facts = marks.group_by("id").agg(
        born=_TIME.filter(_CODE == BIRTH).min().dt.date(),
        died=_TIME.filter(_CODE == DEATH).min().dt.date(),
        sex=_CODE.str.extract(_SEX).max(),
    )
    people = _entries(entry, stays, rows.filter(~personal)).join(facts, on="id", how="left")
    if end is not None:
        people = people.with_columns(end=extract.read_day(end, "end"))
    elif admissions["time"].dt.year().ge(SHIFTED_YEAR).all():
        people = extract.with_mimic_end(people, stays)
        follow_up = MIMIC_FOLLOW_UP if follow_up is None else follow_up
    else:
        # An appointment can be booked ahead, but follow-up cannot run ahead.
        days = _TIME.dt.date()
        latest = rows.select(days.filter(days <= date.today()).max()).collect().item()
        people = people.with_columns(end=pl.lit(latest, pl.Date))
    people = people.with_columns(
        exit=extract.exit_day(follow_up),
        age=extract.age_at(pl.col("entry"), pl.col("born")),
    )
    # What is true of a subject at all times is known from birth, or at least from entry.
    always = people.lazy().select("id", time=pl.coalesce("born", "entry"))
    coded = rows.filter(~personal).with_columns(_TIME.dt.date())
    static = coded.filter(_TIME.is_null()).drop("time").join(always, on="id")
    return Extract(
        extract.cohort(people, stays, [x for x in ("age", "sex") if people[x].count()]),
        pl.concat([coded.drop_nulls("time"), static.select("id", "time", "code", "value")]),
        extract.tally(admissions.select(kind="code", counted=True)),
    )


def _any_of(codes: str | Iterable[str] | None, name: str) -> pl.Expr:
    several = isinstance(codes, Iterable) and not isinstance(codes, str)
    listed: list[Any] = [] if codes is None else list(codes) if several else [codes]
    if not all(isinstance(x, str) for x in listed):
        raise DataError(f"`{name}` must be a code or a list of codes, not {codes!r}.")
    matches = ((x == _CODE) | _CODE.str.starts_with(x.rstrip("/") + "/") for x in listed)
    return pl.any_horizontal(False, *matches)


def _require_some(found: pl.DataFrame, rows: pl.LazyFrame, name: str, codes: object) -> None:
    if found.height:
        return
    stems = rows.select(_CODE.str.replace("//.*", "")).group_by("code").len().collect()
    likely = _CODE.str.contains("(?i)admi|disch|visit|inpat|hosp")
    stems = stems.sort(likely, "len", "code", descending=True)
    raise DataError(
        f"No dated row of `events` has the code {codes!r}. MEDS leaves such codes to each site: "
        f"give yours in `{name}=`{', or None if it has none' * (name == 'discharge')}. "
        f"Its codes begin with {examples(stems['code'])}."
    )


def _paired(admissions: pl.DataFrame, discharges: pl.DataFrame) -> pl.DataFrame:
    """id, admitted, discharged. MEDS does not say which discharge ends which stay."""
    admitted, discharged = pl.col("admitted"), pl.col("discharged")
    starts, ends = (
        rows.select("id", _TIME.alias(name))
        .sort("id", name)
        .with_columns(turn=pl.int_range(pl.len()).over("id"))
        for rows, name in ((admissions, "admitted"), (discharges, "discharged"))
    )
    # Taken in turn, they give the right time in hospital even where a transfer's stays overlap.
    in_turn = starts.join(ends, on=["id", "turn"], how="full", coalesce=True)
    consistent = (discharged.dt.date() >= admitted.dt.date()).fill_null(False).all().over("id")
    in_turn = in_turn.filter(consistent)
    others = starts.join(in_turn, on="id", how="anti", maintain_order="left").join_asof(
        ends.drop("turn"),
        left_on="admitted",
        right_on="discharged",
        by="id",
        strategy="forward",
        check_sortedness=False,
    )
    # A stay whose discharge was lost must not run on to the end of the next.
    own = (discharged.dt.date() <= admitted.shift(-1).over("id").dt.date()).fill_null(True)
    others = others.with_columns(discharged=pl.when(own).then(discharged))
    return pl.concat([x.select("id", admitted, discharged) for x in (in_turn, others)])


def _entries(entry: Day, stays: pl.DataFrame, rows: pl.LazyFrame) -> pl.DataFrame:
    """id, entry."""
    if entry == "first_discharge":
        return extract.first_discharges(stays)
    first = _TIME.min().dt.date()
    if entry != "first_record":
        try:
            first = first.clip(lower_bound=extract.read_day(entry, "entry"))
        except DataError:
            raise DataError(
                f'`entry` must be "first_discharge", "first_record" or a date, not {entry!r}.'
            ) from None
    return rows.group_by("id").agg(entry=first).drop_nulls().collect()
