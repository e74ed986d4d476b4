"""A table of codes, checked against its system and grouped by code."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.frames import Frame, as_polars, examples
from recurtrees.data.cohort import Cohort
from recurtrees.data.records.codes import FORMS, PREFIXED, code_text, icd_systems, normalised
from recurtrees.data.records.scores import Coded
from recurtrees.data.records.table import Records, column_of

# A few mistyped codes are ordinary. More than this share means that the system is another.
MOST_MALFORMED = 0.05
ICD = ("icd9", "icd10")


class Contents(NamedTuple):
    coded: Coded
    repairs: pl.DataFrame


@dataclass(frozen=True, eq=False)
class CodedTable:
    """It is read once for all the conditions that are added to a cohort together."""

    records: Records
    code: str
    systems: tuple[str, ...]
    """Both ICD versions, if the column `version` or else each code's prefix tells them apart."""
    version: str | None = None
    checks_form: bool = True
    _last_read: list[tuple[pl.DataFrame, Contents]] = field(default_factory=list)

    def contents(self, data: Cohort) -> Contents:
        for subjects, contents in self._last_read:
            if subjects is data.subjects:
                return contents
        contents = self._read(data)
        self._last_read[:] = [(data.subjects, contents)]
        return contents

    def _read(self, data: Cohort) -> Contents:
        extra = {} if self.version is None else {"system": self.version}
        rows = self.records.read(data, code=self.code, **extra)
        rows = rows.with_columns(
            code=code_text(column_of(data, rows, "code", self.code), self.systems[0]),
            system=pl.lit(self.systems[0])
            if self.version is None or rows.is_empty()
            else icd_systems(column_of(data, rows, "system", self.version)),
        )
        codes = rows.group_by("system", "code").agg("subject", "time").with_columns(written="code")
        if len(self.systems) > 1 and self.version is None:
            parts = pl.col("code").str.extract_groups(PREFIXED).struct
            codes = codes.with_columns(system="icd" + parts["version"], code=parts["code"])
        coded, malformed = {}, []
        for system in self.systems:
            own = codes.filter(system=system)
            own = own.with_columns(normalised(own["code"], system))
            formed = own["code"].str.contains(FORMS[system]) | (not self.checks_form)
            coded[system] = own.filter(formed)
            malformed.append(own.filter(~formed))
        set_aside = pl.concat(malformed).select("system", "written", "subject").explode("subject")
        if set_aside.height > MOST_MALFORMED * rows.height:
            raise DataError(self._wrong_form(set_aside, rows.height))
        repairs = set_aside.select(
            rule=pl.lit("malformed_code"),
            id=data.subjects["id"].gather(set_aside["subject"]),
            detail=pl.format("{} is no {} code; set aside", "written", "system"),
        )
        return Contents(coded, repairs)

    def _wrong_form(self, set_aside: pl.DataFrame, rows: int) -> str:
        system, column = str(set_aside["system"].mode().min()), f"pl.col({self.code!r})"
        written = set_aside.filter(system=system)["written"].sort()
        other = "icd10" if system == "icd9" else "icd9"

        def mostly(pattern: str, codes: pl.Series = written) -> bool:
            return 2 * codes.str.contains(pattern).sum() > len(codes)

        if system in ICD and mostly(PREFIXED):
            advice = "They name their own version, so leave `version` out."
        elif mostly(r"\w\s*[;,|]\s*\w"):
            advice = (
                f'Give each code a row: `.with_columns({column}.str.extract_all(r"[^;,|]+"))'
                f".explode({self.code!r})`."
            )
        elif mostly(r"\w[/:]+\w"):
            advice = f'Remove the prefix with `{column}.str.replace(r"^.*[/:]", "")`.'
        elif system in ICD and mostly(FORMS[other], normalised(written, other)):
            advice = (
                f"They look like {other}: pass `version={other[3:]}`, or, if the table has both "
                "versions, the name of a column that gives each row's."
            )
        else:
            advice = (
                "Filter those rows out. For another vocabulary, such as SNOMED, use "
                f"`data.with_features`, or `rt.ehr.ever(table.filter({column}.is_in([...])))`."
            )
        return (
            f"Column {self.code!r} of the records has {set_aside.height:,} of {rows:,} codes that "
            f"lack the form of {system}: {examples(written)}. {advice}"
        )


def diagnosis_table(
    diagnoses: Frame, version: int | str | None, time: str, code: str, id: str | None
) -> CodedTable:
    records = Records(as_polars(diagnoses), time, id)
    if isinstance(version, str):
        return CodedTable(records, code, ICD, version)
    if version in (9, 10):
        return CodedTable(records, code, (f"icd{version:.0f}",))
    if version is None and code in records.table.collect_schema():
        prefixed = records.table.lazy().filter(pl.col(code).cast(pl.String).str.contains(PREFIXED))
        if prefixed.select(code).head(1).collect().height:
            return CodedTable(records, code, ICD)
    raise DataError(
        "`version` must be 9, 10 or the name of a column that gives it, unless the codes name it, "
        "as ICD10CM/I50.9 does. It is never guessed, since E and V codes exist in both."
    )
