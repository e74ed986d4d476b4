"""The record of what a constructor merged, clipped or set aside."""

import polars as pl

from recurtrees._base.arrays import Flags, Floats, Indices
from recurtrees._base.errors import warn


class Repairs:
    def __init__(self, ids: pl.Series) -> None:
        self._ids = ids
        self._found = [
            pl.DataFrame(schema={"rule": pl.String, "id": ids.dtype, "detail": pl.String})
        ]

    def add(self, rule: str, where: Flags, subject: Indices, detail: str, *times: Floats) -> None:
        """Note the rows `where`. Each `{}` in the detail takes one of the times."""
        if not where.any():
            return
        columns = {str(index): values[where] for index, values in enumerate(times)}
        shown = (pl.col(name).cast(pl.String).str.strip_suffix(".0") for name in columns)
        rows = pl.DataFrame({"id": self._ids.gather(subject[where]), **columns})
        self._found.append(
            rows.select(rule=pl.lit(rule), id="id", detail=pl.format(detail, *shown))
        )

    def report(self) -> pl.DataFrame:
        """The repairs, counted in one warning."""
        repairs = pl.concat(self._found).sort("id", "rule", "detail")
        if repairs.height:
            counts = repairs["rule"].value_counts().sort("rule").iter_rows()
            listed = ", ".join(f"{count:,} {rule}" for rule, count in counts)
            warn(f"The input needed repairs: {listed}. They are listed in `.repairs`.")
        return repairs
