"""`with_features`: covariates from all of a cohort's codes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from recurtrees._base.arguments import whole_number
from recurtrees._base.errors import DataError, warn
from recurtrees._base.limits import MAX_COVARIATES, MAX_SUBJECTS
from recurtrees._base.sorted_keys import run_starts, sorted_rows
from recurtrees._tables.columns import check_covariate_names, is_text
from recurtrees._tables.frames import Frame, as_polars, examples, require_columns
from recurtrees._tables.units import Length
from recurtrees.data.cohort import Cohort, SomeCohort
from recurtrees.data.covariate import Covariate
from recurtrees.data.formulas import refresh_formulas
from recurtrees.data.records import choice, scores, steps, vocabulary
from recurtrees.data.records.codes import FORMS, normalised
from recurtrees.data.records.recipe import HasRecipes, Recipe
from recurtrees.data.records.table import TABLE, Records, column_of, measured_values

_UNDOTTED = {9: (vocabulary.LONGEST_ICD9, 0), 10: (0, vocabulary.LONGEST_ICD10), False: ()}
_SCORES = {"charlson": scores.CHARLSON, "elixhauser": scores.ELIXHAUSER["van_walraven"]}


class RecordColumns(NamedTuple):
    """None is the name in training, or else the usual one."""

    time: str | None
    code: str | None
    value: str | None
    id: str | None


class FeatureOptions(NamedTuple):
    """How features are chosen. None is the default."""

    recent: Length | Iterable[Length] | None = None
    min_subjects: int | None = None
    max_codes: int | None = None
    icd: int | None = None
    prefix: str | None = None


def with_features(
    data: SomeCohort,
    records: Frame,
    columns: RecordColumns,
    like: HasRecipes | None,
    options: FeatureOptions,
) -> SomeCohort:
    """See `EventData.with_features`."""
    table = as_polars(records)
    if like is None:
        value = columns.value or ("value" if "value" in table.collect_schema() else None)
        recipe = Recipe(pl.DataFrame(), columns.time or "time", columns.code or "code", value, ())
        recipe, coded = _chosen(data, _read(data, table, recipe, columns.id), recipe, options)
    else:
        recipe = _saved_recipe(data, like, columns, options)
        coded = _read(data, table, recipe, columns.id).keyed(recipe.undotted)
        _warn_if_unknown(coded, recipe)
    check_covariate_names({*data.covariates, *recipe.features["name"]})
    built = dict(_covariates(data, coded, recipe.features))
    covariates = {**data.covariates, **{name: built[name] for name in recipe.features["name"]}}
    names = recipe.features["name"]
    earlier = [each for each in data.recipes if not each.features["name"].equals(names)]
    extended = replace(data, covariates=covariates, recipes=(*earlier, recipe))
    return extended if data.covariates.keys().isdisjoint(built) else refresh_formulas(extended)


@dataclass(frozen=True, eq=False)
class _Coded:
    rows: pl.DataFrame
    """subject, time, value and `spelling`, a row of `codes`. None is dated after exit."""
    codes: pl.DataFrame
    """Each distinct code with a value, and without one."""

    def keyed(self, undotted: tuple[int, ...]) -> "_Coded":
        codes = vocabulary.rolled_up(self.codes, undotted)
        keys = codes["key"].cast(pl.Enum(codes["key"].unique().sort()))
        return _Coded(self.rows.with_columns(key=keys.gather(self.rows["spelling"])), codes)

    def diagnoses(self) -> scores.Coded:
        codes = self.codes.with_row_index("spelling").drop_nulls("system")
        rows = self.rows.filter(pl.col("spelling").is_in(codes["spelling"].implode()))
        codes = codes.join(rows.group_by("spelling").agg("subject", "time"), on="spelling")
        coded = {}
        for system in ("icd9", "icd10"):
            own = codes.filter(system=system)
            own = own.select("subject", "time", code=normalised(own["icd"], system))
            coded[system] = own.filter(pl.col("code").str.contains(FORMS[system]))
        return coded


def _read(
    data: Cohort, table: pl.DataFrame | pl.LazyFrame, recipe: Recipe, id: str | None
) -> _Coded:
    schema = table.collect_schema()
    require_columns(schema.names(), [recipe.code], TABLE)
    if schema[recipe.code] == pl.String:
        table = table.with_columns(pl.selectors.by_name(recipe.code).cast(pl.Categorical))
    records = Records(table, recipe.time, id)
    values = {} if recipe.value is None else {"value": recipe.value}
    rows = records.of_cohort(data).read(data, code=recipe.code, **values)
    if not (is_text(rows["code"]) or rows["code"].dtype.is_integer() or rows.is_empty()):
        raise DataError(
            f"Column {recipe.code!r} of the records is {rows['code'].dtype}, but codes must be "
            f"text or integers. Read it with `schema_overrides={{{recipe.code!r}: pl.String}}`."
        )
    if rows.is_empty():
        warn(f"`with_features` found nothing to read. {records.why_none(data)}.")
    rows = rows.filter(rows["time"] <= data.subjects["exit"].gather(rows["subject"]))
    if recipe.value is None:
        rows = rows.with_columns(value=pl.lit(None, pl.Float64))
    else:
        column = column_of(data, rows, "value", recipe.value)
        advice = " To keep a worded result, add it to the record's code."
        rows = rows.with_columns(value=measured_values(column, advice))
    rows = rows.with_columns(valued=pl.col("value").is_not_null())
    codes = vocabulary.spellings(rows.select("code", "valued").unique())
    codes = codes.filter(pl.col("folded") != "")
    numbered = codes.select("code", "valued").with_row_index("spelling")
    return _Coded(rows.join(numbered, on=["code", "valued"]).drop("code", "valued"), codes)


def _chosen(
    data: Cohort, coded: _Coded, recipe: Recipe, options: FeatureOptions
) -> tuple[Recipe, _Coded]:
    least, most = choice.least_subjects(data), choice.MOST_CODES
    if options.min_subjects is not None:
        least = whole_number("min_subjects", options.min_subjects, 1, MAX_SUBJECTS)
    if options.max_codes is not None:
        most = whole_number("max_codes", options.max_codes, 1, MAX_COVARIATES)
    if options.icd not in (None, *_UNDOTTED):
        raise DataError(f"`icd` must be 9, 10, False or None, not {options.icd!r}.")
    undotted = (
        vocabulary.undotted_lengths(coded.codes) if options.icd is None else _UNDOTTED[options.icd]
    )
    coded = coded.keyed(undotted)
    common = choice.common_codes(coded.rows, coded.codes, least, most)
    if common.is_empty() and coded.rows.height:
        warn(
            f"No code is in the records of {least:,} subjects by their exit, so `with_features` "
            "gives only totals. Lower `min_subjects`, or group the codes."
        )
    prefix = options.prefix or ""
    features = choice.feature_table(
        data,
        common,
        _windows(data, options.recent),
        scored=coded.codes["system"].count() > 0,
        prefix=prefix,
        total=f"any code of table {len(data.recipes) + 1}"
        if data.recipes and not prefix
        else "any code",
    )
    if taken := [name for name in features["name"] if name in data.covariates]:
        raise DataError(
            f"The data already has the features {examples(pl.Series(taken))}. Start from the "
            "cohort without them or, for a second table, give `prefix=`."
        )
    return replace(recipe, features=features, undotted=undotted), coded


def _windows(data: Cohort, recent: Length | Iterable[Length] | None) -> list[float]:
    if recent is None:
        recent = choice.recent_window(data)
    listed = list(recent) if isinstance(recent, Iterable) else [recent]
    if not listed:
        raise DataError("`recent` must list at least one length of time.")
    return sorted({data.length(each, "recent") for each in listed})


def _saved_recipe(
    data: Cohort, like: HasRecipes, columns: RecordColumns, options: FeatureOptions
) -> Recipe:
    if given := [name for name, value in options._asdict().items() if value is not None]:
        raise DataError(f"`like` fixes the choice of features, so leave out `{given[0]}`.")
    if not hasattr(like, "recipes"):
        raise DataError(
            f"`like` must be a fit or a cohort, not {type(like).__name__}. "
            "Open a saved model with `rt.load`."
        )
    if not like.recipes:
        raise DataError(
            "The data behind `like` had no features from `with_features`. "
            "Build its covariates as they were built then, with `with_covariates`."
        )
    # Features from several tables are rebuilt by as many calls, in the same order.
    recipe = like.recipes[len(data.recipes) % len(like.recipes)]
    measures = (recipe.features["kind"] == "latest").any()
    return replace(
        recipe,
        time=columns.time or recipe.time,
        code=columns.code or recipe.code,
        value=columns.value or (recipe.value if measures else None),
    )


def _warn_if_unknown(coded: _Coded, recipe: Recipe) -> None:
    wanted, keys = recipe.features["code"].drop_nulls(), coded.codes["key"]
    if len(wanted) and len(keys) and not keys.is_in(wanted.implode()).any():
        warn(
            f"No record has a code that the features use: the records have {examples(keys.sort())}"
            f", and training had {examples(wanted)}. Give the same tables, in the same order."
        )


def _covariates(
    data: Cohort, coded: _Coded, features: pl.DataFrame
) -> Iterator[tuple[str, Covariate]]:
    keys = coded.codes["key"].filter(coded.codes["key"].is_in(features["code"].implode()))
    used = coded.rows.filter(pl.col("key").is_in(keys.unique().to_list())).drop("spelling")
    by_key = used.partition_by("key", as_dict=True, include_key=False)
    for key, group in features.rows_by_key("code").items():
        rows = coded.rows if key is None else by_key.pop((key,), used.clear())
        times = sorted_rows(rows["subject", "time"], "subject", "time")
        # Times are counted, not rows, so that a record sent twice changes nothing.
        times = times.filter(run_starts(*(column.to_numpy() for column in times)))
        diagnoses = coded.diagnoses() if any(kind in _SCORES for _, kind, _ in group) else {}
        for name, kind, window in group:
            if kind == "ever":
                yield name, steps.ever(data, times)
            elif kind == "count":
                yield name, steps.moving_total(data, times, 0, window)
            elif kind == "latest":
                values = rows.select("subject", "time", "value").drop_nulls()
                yield name, steps.latest(data, values.sort(pl.all()), math.inf)
            else:
                yield name, scores.total_score(data, diagnoses, _SCORES[kind])
