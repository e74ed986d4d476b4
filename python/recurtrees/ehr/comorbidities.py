"""Indicators of conditions, from diagnosis codes, procedure codes and drug orders."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import polars as pl

from recurtrees._base.arguments import one_of
from recurtrees._base.errors import DataError
from recurtrees._tables.frames import Frame, as_polars, require_columns
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import Builder, EventData
from recurtrees.ehr.codes import SYSTEMS, code_table, code_text, icd_systems, matcher, normalised
from recurtrees.ehr.records import Records, column_of, from_steps

CodeList: TypeAlias = str | Iterable[str]
Definition: TypeAlias = dict[str, list[pl.Expr]]

SUPERSEDED_BY = {"mild_liver_disease": "severe_liver_disease", "malignancy": "metastatic_tumor"}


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

    `diagnoses` has ICD codes, whose `version` is 9, 10 or a column's name. `procedures` has HCPCS
    codes, and `orders` has Medi-Span drug classes. By default the result has every condition of
    `code_table()` that these tables can show; `names` picks some. `codes` gives your own lists
    instead, as `{"name": ["250.x1", "430:438"]}` or `{"name": {"icd9": [...], "icd10": [...]}}`.
    """
    sources: list[_Source] = []
    if diagnoses is not None:
        if not isinstance(version, str) and version not in (9, 10):
            raise DataError(
                "`version` must be 9, 10 or the name of a column that gives it. "
                "It is never guessed, since E and V codes exist in both."
            )
        column = version if isinstance(version, str) else None
        icd = ("icd9", "icd10") if column is not None else (f"icd{version}",)
        sources.append(_Source(Records(as_polars(diagnoses), time, id), code, icd, column))
    if procedures is not None:
        sources.append(_Source(Records(as_polars(procedures), time, id), code, ("hcpcs",)))
    if orders is not None:
        sources.append(_Source(Records(as_polars(orders), time, id), drug_class, ("drug_class",)))
    if not sources:
        raise DataError("Give at least one of `diagnoses`, `procedures` and `orders`.")
    systems = [system for source in sources for system in source.systems]

    built_in, findable = _built_in(systems)
    if names is not None:
        findable = [names] if isinstance(names, str) else list(names)
        require_columns(list(built_in), findable, "`rt.ehr.code_table()`")
    builders: dict[str, Builder] = {}
    if codes is None or names is not None:
        for name in findable:
            unless = built_in[SUPERSEDED_BY[name]] if name in SUPERSEDED_BY else {}
            builders[name] = _Condition(sources, _usable(name, built_in[name], systems), unless)
    if not isinstance(codes, Mapping | None):
        raise DataError('`codes` must map names to lists, as in {"diabetes": ["250.x"]}.')
    for name, lists in (codes or {}).items():
        builders[name] = _Condition(sources, _usable(name, _own(name, lists, systems), systems), {})
    return builders


def _built_in(systems: list[str]) -> tuple[dict[str, Definition], list[str]]:
    """Every definition, and the names of those that the systems can show."""
    definitions: dict[str, Definition] = {}
    findable = []
    for name, group, system, patterns in code_table().iter_rows():
        definitions.setdefault(name, {})[system] = [matcher(each, system) for each in patterns]
        # The diabetes group lacks ICD-10 lists, so there it would miss most cases.
        partial = group == "diabetes" and "icd10" in systems and "icd9" in definitions[name]
        if system in systems and not partial:
            findable.append(name)
    return definitions, list(dict.fromkeys(findable))


def _own(name: str, lists: CodeList | Mapping[str, CodeList], systems: list[str]) -> Definition:
    if not isinstance(lists, Mapping):
        if len(systems) > 1:
            raise DataError(
                f"The tables hold {', '.join(systems)}, so the codes for {name!r} must name their "
                f"system, as in {{{systems[0]!r}: [...]}}."
            )
        lists = {systems[0]: lists}
    definition: Definition = {}
    for system, patterns in lists.items():
        several = isinstance(patterns, Iterable) and not isinstance(patterns, str)
        listed: Iterable[object] = patterns if several else [patterns]
        definition[one_of("system", system, SYSTEMS)] = [matcher(each, system) for each in listed]
    return definition


def _usable(name: str, definition: Definition, systems: list[str]) -> Definition:
    if not any(definition.get(system) for system in systems):
        raise DataError(f"Condition {name!r} has no codes in {', '.join(systems)}.")
    return definition


@dataclass(frozen=True, eq=False)
class _Source:
    """A table of codes, read once for all the conditions that are added to a cohort together."""

    records: Records
    code: str
    systems: tuple[str, ...]
    version: str | None = None
    _last_read: list[tuple[pl.DataFrame, dict[str, pl.DataFrame]]] = field(default_factory=list)

    def by_code(self, data: EventData) -> dict[str, pl.DataFrame]:
        """For each system, a row per distinct code with lists of its subjects and times."""
        for subjects, grouped in self._last_read:
            if subjects is data.subjects:
                return grouped
        grouped = self._grouped(data)
        self._last_read[:] = [(data.subjects, grouped)]
        return grouped

    def _grouped(self, data: EventData) -> dict[str, pl.DataFrame]:
        extra = {} if self.version is None else {"system": self.version}
        rows = self.records.read(data, code=self.code, **extra)
        rows = rows.with_columns(
            code=code_text(column_of(data, rows, "code", self.code), self.systems[0]),
            system=pl.lit(self.systems[0])
            if self.version is None or rows.is_empty()
            else icd_systems(column_of(data, rows, "system", self.version)),
        )
        grouped = {}
        for system in self.systems:
            codes = rows.filter(system=system).group_by("code").agg("subject", "time")
            grouped[system] = codes.with_columns(normalised(codes["code"], system))
        return grouped


@dataclass(frozen=True, eq=False)
class _Condition:
    sources: list[_Source]
    definition: Definition
    unless: Definition
    """A graver condition that replaces this one from the time it is coded."""

    def build(self, data: EventData) -> Covariate:
        onset, end = (self._first_coded(data, each) for each in (self.definition, self.unless))
        subject = np.flatnonzero(onset < end)
        times = np.column_stack([onset[subject], end[subject]]).ravel()
        values = pl.Series(np.tile([1.0, 0.0], len(subject)))
        return from_steps(data, subject.repeat(2), times, values, 0.0)

    def _first_coded(self, data: EventData, definition: Definition) -> np.ndarray:
        first = np.full(data.subjects.height, np.inf)
        for source in self.sources:
            for system in source.systems:
                if matchers := definition.get(system):
                    found = source.by_code(data)[system].filter(pl.any_horizontal(matchers))
                    subject, time = (
                        found[name].explode().to_numpy() for name in ("subject", "time")
                    )
                    np.minimum.at(first, subject, time)
        return first
