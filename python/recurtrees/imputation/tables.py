"""Multiple imputation of a plain table by Sequential BART."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recurtrees import _native
from recurtrees._base.arguments import checked_seed, whole_number
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_COVARIATES, require_at_most
from recurtrees._runtime import memory
from recurtrees._runtime.execution import Execution
from recurtrees._tables.clock import holds_dates
from recurtrees._tables.frames import Frame, is_empty_row, require_columns, unsplit_hint
from recurtrees._tables.ids import is_id_name
from recurtrees.bart.imputer import Imputer, Target, find_targets, is_continuous
from recurtrees.bart.settings import MAX_TREES
from recurtrees.data.read.coerce import as_event_data, as_frame, training_data
from recurtrees.features.binning import Variable, learn_variables

CUTS = 100


class Run(NamedTuple):
    imputations: int
    trees: int
    sweeps: int
    seed: int


class Imputations(list[pl.DataFrame]):
    """Completed copies of a frame."""

    acceptance: pl.DataFrame
    """variable, acceptance: the share of proposals accepted, from the least missing column."""


def impute(
    frame: Frame,
    imputations: int = 5,
    *,
    columns: Iterable[str] | None = None,
    trees: int = 50,
    sweeps: int = 400,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> Imputations:
    """Multiple imputation by Sequential BART: a list of completed copies of a table.

    It fills the nulls and NaNs of numbers, flags and categories. Every column keeps its type and
    its observed values, and imputed numbers stay within the observed range.

    Args:
        frame: The table, with a row per subject.
        imputations: How many copies to make, each from its own chain.
        columns: Those that predict and are filled. By default all but `id` and dates.
        trees: In the model of each incomplete column.
        sweeps: The iterations of each chain, of which the last gives its copy.
        seed: One seed gives one answer, on any `threads`.
        threads: By default all.
        progress: Shows a bar for long calls.
    """
    table, execution = as_frame(frame), Execution(threads, progress)
    if any(map(is_id_name, table.columns)):
        # Without ids, a row of nulls may be a subject of whom nothing is known.
        table = table.filter(~is_empty_row(table.schema))
    run = Run(
        whole_number("imputations", imputations, 1, 1000),
        whole_number("trees", trees, 1, MAX_TREES),
        whole_number("sweeps", sweeps, 1, 1_000_000),
        checked_seed(seed),
    )
    names = _chosen_columns(table, columns)
    # Positions stand in for ids, so that the rows keep their order and none is dropped.
    # Plain labels stand in for names, which may be "id" or look like a pattern.
    rows = pl.DataFrame([table[name].alias(_label(name)) for name in names])
    data = training_data(as_event_data(rows, rows.columns))
    variables = learn_variables(data, CUTS)
    imputer = Imputer(find_targets(variables, data), trees)
    per_chain = table.height * len(imputer.targets) * (len(names) + 12 * len(imputer.targets) + 60)
    memory.require(
        (1 + min(imputations, execution.thread_count)) * per_chain
        + 12 * imputations * table.height * len(imputer.targets),
        f"Imputing {len(imputer.targets)} columns of {table.height:,} rows",
        "Use fewer `columns`, `imputations` or `threads`.",
    )
    with execution.job(imputations * sweeps, "Imputing") as running:
        cohort = imputer.cohort(variables, data)
        chains = _native.impute_table(running, cohort, run)

    copies = Imputations()
    for chain in chains:
        drawn = {
            target.covariate: (target, values)
            for target, (values, _) in zip(imputer.targets, chain, strict=True)
        }
        copies.append(
            table.with_columns(
                _filled(table[name], data.covariates[variable.name].initial, variable, drawn.get(k))
                for k, (name, variable) in enumerate(zip(names, variables, strict=True))
                if variable.has_missing
            )
        )
    copies.acceptance = pl.DataFrame(
        {
            "variable": [names[target.covariate] for target in imputer.targets],
            "acceptance": np.mean([[rate for _, rate in chain] for chain in chains], axis=0),
        },
        schema={"variable": pl.String, "acceptance": pl.Float64},
    )
    return copies


def _label(name: str) -> str:
    return f"{name} " if name == "id" or name.startswith("^") else name


def _chosen_columns(table: pl.DataFrame, columns: Iterable[str] | None) -> list[str]:
    if columns is None:
        if unsplit := unsplit_hint(table.columns):
            raise DataError(unsplit)
        names = [x.name for x in table if not is_id_name(x.name) and not holds_dates(x)]
    else:
        one = isinstance(columns, str) or not isinstance(columns, Iterable)
        names = [str(columns)] if one else list(dict.fromkeys(map(str, columns)))
    require_at_most(len(names), MAX_COVARIATES, "columns", "Name fewer in `columns`.")
    require_columns(table.columns, names, "the frame")
    if not names:
        raise DataError("There is no column to impute. Name some in `columns`.")
    return names


def _filled(
    column: pl.Series,
    typed: pl.Series,
    variable: Variable,
    drawn: tuple[Target, NDArray[np.float32]] | None,
) -> pl.Series:
    """`typed` is the column as the model read it. Without draws it has only one value."""
    missing = typed.is_null()
    if missing.all():
        raise DataError(f"Column {column.name!r} has no value to learn from. Leave it out.")
    if drawn is not None and is_continuous(variable):
        target, values = drawn
        observed = typed.drop_nulls().to_numpy()
        numbers = values.astype(np.float64) * target.scale + target.centre
        numbers = numbers.clip(observed.min(), observed.max())
        filler = pl.Series(numbers.round() if column.dtype.is_integer() else numbers)
        # The largest integers round up past their type.
        filler = filler.cast(column.dtype, strict=False).fill_null(column.max())
        return filler.zip_with(missing, column).alias(column.name)
    # A level is copied from a row that has it, which keeps the column's own spelling and type.
    bins = variable.encode(typed)[0]
    levels, donors = np.unique(bins, return_index=True)
    chosen = np.zeros(len(bins)) if drawn is None else drawn[1]
    rows = np.where(missing, donors[np.searchsorted(levels, chosen)], np.arange(len(bins)))
    return column.gather(rows)
