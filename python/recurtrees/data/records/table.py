"""A table of dated records, placed on a cohort's clock."""

from dataclasses import dataclass, replace

import polars as pl

from recurtrees._tables.clock import read_times
from recurtrees._tables.columns import number_values, refuse_null_words
from recurtrees._tables.frames import Column, examples, read_columns, require_columns
from recurtrees._tables.ids import id_values, subject_rows
from recurtrees.data.cohort import Cohort
from recurtrees.data.lookup import since_zero

TABLE = "the records"
_NUMBER = r"-?\d*\.?\d+"


@dataclass(frozen=True, eq=False)
class Records:
    table: pl.DataFrame | pl.LazyFrame
    time: str
    id: str | None
    """By default the name that the cohort's ids had, or else `id`."""

    def read(self, data: Cohort, **columns: str) -> pl.DataFrame:
        """subject, time and the columns under their keyword, in no particular order.

        Rows with a null in the first of the columns record nothing, and are left out.
        """
        id = self._id(data)
        rows = read_columns(
            self.table, [id, self.time, *columns.values()], TABLE, codes=columns.get("code")
        )
        rows = rows.drop_nulls(list(columns.values())[:1]) if columns else rows
        ids = id_values(rows[id])
        subject = subject_rows(data.subjects["id"], ids, TABLE)
        if subject.has_nulls():
            ours = subject.is_not_null()
            rows, ids, subject = rows.filter(ours), ids.filter(ours), subject.drop_nulls()
        time = since_zero(data, read_times(Column(rows[self.time], ids)), subject.to_numpy())
        values = {key: rows[name] for key, name in columns.items()}
        return pl.DataFrame({"subject": subject, "time": time, **values})

    def of_cohort(self, data: Cohort) -> "Records":
        """Filtered lazily, so that other subjects' records are never held in memory."""
        if isinstance(self.table, pl.DataFrame):
            return self
        written = self._distinct_ids(data)
        ids = read_columns(written.to_frame().with_row_index("#"), ["#", written.name], TABLE)
        ids = ids.drop_nulls()
        found = subject_rows(data.subjects["id"], id_values(ids[written.name]), TABLE)
        if not found.has_nulls():
            return self
        ours = written.gather(ids["#"].filter(found.is_not_null()))
        kept = pl.col(written.name).is_in(ours.implode()).fill_null(True)
        return replace(self, table=self.table.filter(kept))

    def why_none(self, data: Cohort) -> str:
        """The cause of a `read` with no rows."""
        ids = self.table.lazy().select(self._id(data)).head(3).collect().to_series()
        if ids.is_empty():
            return "The table has no rows: check its filter"
        return (
            f"No record belongs to the cohort, or has a value: column {ids.name!r} has "
            f"{examples(ids)}, and the subjects are {examples(data.subjects['id'])}"
        )

    def _id(self, data: Cohort) -> str:
        if self.id is not None:
            return self.id
        present = self.table.collect_schema()
        return "id" if data.id_name not in present and "id" in present else data.id_name

    def _distinct_ids(self, data: Cohort) -> pl.Series:
        id = self._id(data)
        require_columns(self.table.collect_schema().names(), [id], TABLE)
        return self.table.lazy().select(pl.col(id).unique()).collect().to_series()


def column_of(data: Cohort, rows: pl.DataFrame, key: str, name: str) -> Column:
    """A column of read records, under the user's name for it."""
    return Column(rows[key].alias(name), data.subjects["id"].gather(rows["subject"]))


def is_measured(text: pl.Series) -> bool:
    """Whether results are mostly numbers, with units or without. "Stage 3" is no number."""
    numeric = r"^[^\p{L}\d]*\d|\d[.,]\d"
    return any(0 < len(x) <= 2 * x.str.contains(numeric).sum() for x in (text, text.unique()))


def measured_values(column: Column, otherwise: str = "") -> pl.Series:
    """Results as numbers. `otherwise` is advice for results that are not meant to be numbers."""
    if column.values.dtype == pl.String:
        text, name = column.values, column.values.name
        words = text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()
        if words.any():
            refuse_null_words(column)
            commas = (
                "replace each comma with a point, or with nothing if it separates thousands; then "
                if text.str.contains(r"\d,\d").any()
                else ""
            )
            column.refuse(
                words,
                "should hold numbers but has units or words: {}",
                f"If each test has one unit, {commas}keep the numbers with "
                f'`pl.col({name!r}).str.extract(r"{_NUMBER}", 0).cast(pl.Float64)`, '
                f"which makes words null.{otherwise}",
            )
    return number_values(column)
