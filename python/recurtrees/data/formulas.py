"""Covariates computed from other covariates and the count of events."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._base.sorted_keys import keys_of, run_starts
from recurtrees._tables.columns import covariate_values
from recurtrees._tables.frames import require_columns
from recurtrees.data.cohort import Cohort, SomeCohort
from recurtrees.data.covariate import Covariate
from recurtrees.data.history import event_count

COUNT = "prior_events"


def derive(data: Cohort, name: str, expression: pl.Expr) -> Covariate:
    """The expression's value wherever one of its inputs changes."""
    if expression.meta.has_multiple_outputs():
        raise DataError(
            f"The expression for {name!r} must name each covariate that it uses, as in "
            '`pl.sum_horizontal("a", "b")`: a selector could pick others on other data.'
        )
    names = list(dict.fromkeys(expression.meta.root_names()))
    require_columns([*data.covariates, COUNT], names, f"the covariates that {name!r} can use")
    inputs = {each: event_count(data) if each == COUNT else data.covariates[each] for each in names}
    entries = keys_of(np.arange(data.subjects.height), data.subjects["entry"].to_numpy())
    # A stable sort merges runs that are already sorted.
    keys = np.sort(np.concatenate([entries, *(x.keys() for x in inputs.values())]), kind="stable")
    keys = keys[run_starts(keys)]
    subject = keys.real.astype(np.uint32)
    rows = pl.DataFrame(
        {each: covariate.values_at(keys, after=True) for each, covariate in inputs.items()}
        or {COUNT: np.zeros(len(keys))}
    )
    values = evaluate(rows, name, expression)
    if not expression.meta.is_row_separable(schema=rows.schema):
        raise DataError(
            f"The expression for {name!r} reads other rows, as a mean, rank or shift does, which "
            "would leak later values. Compute such constants first, and write them into it; "
            "give `is_in` and `replace` plain lists."
        )
    values = covariate_values(values, data.subjects["id"].gather(subject))
    follows_count = COUNT in inputs or any(x.formula is not None for x in inputs.values())
    derived = Covariate.from_rows(subject, keys.imag, values)
    return replace(derived, formula=expression if follows_count else None)


def evaluate(rows: pl.DataFrame, name: str, expression: pl.Expr) -> pl.Series:
    try:
        return rows.with_columns(expression.alias(name))[name]
    except pl.exceptions.PolarsError as error:
        raise DataError(f"The expression for {name!r} failed: {error}") from error


def formulas_in_order(covariates: Mapping[str, Covariate]) -> dict[str, pl.Expr]:
    """The formulas, each after those that it uses."""
    formulas = {name: x.formula for name, x in covariates.items() if x.formula is not None}
    uses = {name: formula.meta.root_names() for name, formula in formulas.items()}
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        raise DataError(
            f"Covariate {error.args[1][0]!r} depends on `prior_events` and on itself. "
            "Give the new covariate another name."
        ) from error
    return {name: formulas[name] for name in order if name in formulas}


def refresh_formulas(data: SomeCohort) -> SomeCohort:
    """Recompute the formula covariates after their inputs or the events have changed."""
    for name, formula in formulas_in_order(data.covariates).items():
        data = replace(data, covariates={**data.covariates, name: derive(data, name, formula)})
    return data


def at_count(data: Cohort, rows: pl.DataFrame, count: pl.Series) -> pl.DataFrame:
    """Rows of covariate values, with the formulas evaluated at another count of events."""
    rows = rows.with_columns(count.alias(COUNT))
    for name, formula in formulas_in_order(data.covariates).items():
        values = evaluate(rows, name, formula)
        if data.covariates[name].initial.dtype == pl.Enum:
            values = values.cast(pl.String).cast(pl.Categorical)
        rows = rows.with_columns(covariate_values(values))
    return rows.drop(COUNT)
