"""Conditions and comorbidity scores, from diagnosis codes, procedure codes and drug orders."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arguments import one_of
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._tables.frames import Frame, as_polars, require_columns
from recurtrees.data.cohort import Cohort
from recurtrees.data.event_data import Builder
from recurtrees.data.records import scores
from recurtrees.data.records.codes import SYSTEMS, code_table, matcher
from recurtrees.data.records.report import Built, RecordBuilder
from recurtrees.data.records.scores import SUPERSEDED_BY, Definition, Score
from recurtrees.data.records.table import Records
from recurtrees.ehr.coded_table import CodedTable, diagnosis_table

CodeList: TypeAlias = str | Iterable[str]

NO_CODE = "No subject has any of the codes"


def conditions(
    diagnoses: Frame | None = None,
    *,
    version: int | str | None = None,
    time: str = "time",
    code: str = "code",
    procedures: Frame | None = None,
    orders: Frame | None = None,
    drug_class: str = "drug_class",
    names: Iterable[str] | None = None,
    codes: Mapping[str, CodeList | Mapping[str, CodeList]] | None = None,
    id: str | None = None,
) -> dict[str, Builder]:
    """Builders, by name, that are 1 after a condition is first coded: `with_covariates(**these)`.

    `diagnoses` has ICD codes, whose `version` is 9, 10 or a column's name. Without `version`, only
    codes that name theirs are read, such as ICD10CM/I50.9 among an extract's records. `procedures`
    has HCPCS codes, and `orders` has Medi-Span classes in `drug_class`. `time`, `code` and `id`
    name columns of them all.

    By default the result has every condition of `code_table()` that these tables can show, but for
    the Elixhauser group; `names` picks any. `codes` gives your own lists instead, as
    `{"name": ["250.x1", "430:438"]}` or `{"name": {"icd9": [...], "icd10": [...]}}`.
    """
    tables = [] if diagnoses is None else [diagnosis_table(diagnoses, version, time, code, id)]
    built_in = codes is None or names is not None
    if procedures is not None:
        tables.append(CodedTable(Records(as_polars(procedures), time, id), code, ("hcpcs",)))
    if orders is not None:
        # Your own lists may hold any classes or names of drugs.
        records = Records(as_polars(orders), time, id)
        tables.append(CodedTable(records, drug_class, ("drug_class",), checks_form=built_in))
    if not tables:
        raise DataError("Give at least one of `diagnoses`, `procedures` and `orders`.")
    systems = [system for table in tables for system in table.systems]

    known = scores.definitions()
    if names is None:
        wanted = _findable(systems) if built_in else []
    else:
        wanted = [names] if isinstance(names, str) else list(names)
        require_columns(list(known), wanted, "`rt.ehr.code_table()`")
    builders: dict[str, Builder] = {}
    for name in wanted:
        unless = known[SUPERSEDED_BY[name]] if name in SUPERSEDED_BY else {}
        definition = _usable(name, known[name], systems)
        builders[name] = _Condition(tables, definition, unless, by_name=names is not None)
    if not isinstance(codes, Mapping | None):
        raise DataError('`codes` must map names to lists, as in {"diabetes": ["250.x"]}.')
    for name, lists in (codes or {}).items():
        definition = _usable(name, _own(name, lists, systems), systems)
        builders[name] = _Condition(tables, definition, {}, by_name=True)
    return builders


def charlson(
    diagnoses: Frame,
    *,
    version: int | str | None = None,
    time: str = "time",
    code: str = "code",
    id: str | None = None,
) -> Builder:
    """The Charlson index of everything coded so far, with the original weights and no age.

    `diagnoses`, `version`, `time`, `code` and `id` are as for `conditions`.
    """
    return _Score(diagnosis_table(diagnoses, version, time, code, id), scores.CHARLSON)


def elixhauser(
    diagnoses: Frame,
    *,
    version: int | str | None = None,
    weights: str = "van_walraven",
    time: str = "time",
    code: str = "code",
    id: str | None = None,
) -> Builder:
    """The Elixhauser score of everything coded so far. `weights="count"` counts the conditions.

    `diagnoses`, `version`, `time`, `code` and `id` are as for `conditions`.
    """
    score = scores.ELIXHAUSER[one_of("weights", weights, scores.ELIXHAUSER)]
    return _Score(diagnosis_table(diagnoses, version, time, code, id), score)


def _findable(systems: list[str]) -> list[str]:
    """The conditions that the systems can show."""
    findable = []
    for name, group, system, _ in code_table().iter_rows():
        # The diabetes group lacks ICD-10 lists, so there it would miss most cases.
        partial = group == "diabetes" and "icd10" in systems and name != "hypertension"
        partial = partial and "icd9" in scores.definitions()[name]
        if system in systems and not partial and group != "elixhauser":
            findable.append(name)
    return list(dict.fromkeys(findable))


def _own(name: str, lists: CodeList | Mapping[str, CodeList], systems: list[str]) -> Definition:
    if not isinstance(lists, Mapping):
        if len(systems) > 1:
            raise DataError(
                f"The tables hold {', '.join(systems)}, so the codes for {name!r} must name their "
                f"system, as in {{{systems[0]!r}: [...]}}."
            )
        lists = {systems[0]: lists}
    definition: dict[str, list[pl.Expr]] = {}
    for system, patterns in lists.items():
        several = isinstance(patterns, Iterable) and not isinstance(patterns, str)
        listed: Iterable[object] = patterns if several else [patterns]
        definition[one_of("system", system, SYSTEMS)] = [matcher(each, system) for each in listed]
    return definition


def _usable(name: str, definition: Definition, systems: list[str]) -> Definition:
    if not any(definition.get(system) for system in systems):
        raise DataError(f"Condition {name!r} has no codes in {', '.join(systems)}.")
    return definition


def _why_none(data: Cohort, tables: list[CodedTable]) -> str | None:
    """The cause, if the tables have no code of any subject."""
    if any(codes.height for table in tables for codes in table.contents(data).coded.values()):
        return None
    return tables[0].records.why_none(data)


@dataclass(frozen=True, eq=False)
class _Condition(RecordBuilder):
    tables: list[CodedTable]
    definition: Definition
    unless: Definition
    """A graver condition that replaces this one from the time it is coded."""
    by_name: bool
    """Of the default conditions, some are too rare for any one cohort to have them."""

    def built(self, data: Cohort) -> Built:
        onset, end = (self._first_coded(data, each) for each in (self.definition, self.unless))
        uncoded = self.by_name and np.isinf(onset).all()
        return Built(
            scores.weighted_spans(data, [(onset, end, 1)]),
            _why_none(data, self.tables) or (NO_CODE if uncoded else None),
            tuple(table.contents(data).repairs for table in self.tables),
        )

    def _first_coded(self, data: Cohort, definition: Definition) -> Floats:
        firsts = [scores.first_coded(data, x.contents(data).coded, definition) for x in self.tables]
        return np.asarray(np.min(firsts, axis=0))


@dataclass(frozen=True, eq=False)
class _Score(RecordBuilder):
    table: CodedTable
    score: Score

    def built(self, data: Cohort) -> Built:
        coded, repairs = self.table.contents(data)
        total = scores.total_score(data, coded, self.score)
        uncoded = not total.all_values().abs().max()
        unmatched = _why_none(data, [self.table]) or (NO_CODE if uncoded else None)
        return Built(total, unmatched, (repairs,))
