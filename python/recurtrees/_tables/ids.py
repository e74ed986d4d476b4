"""Subject ids, and matching them between tables."""

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.frames import Column, examples


def is_id_name(name: str) -> bool:
    return name.strip().lower() == "id"


def id_values(values: pl.Series, table: str | None = None) -> pl.Series:
    """Integers or text, never null."""
    column = Column(values, table=table)
    column.refuse(values.is_null(), "has null ids", "Fill them in or drop those rows.")
    if values.dtype.is_float() or values.dtype.is_decimal():
        numbers = values.cast(pl.Float64)
        exact = 2**24 if values.dtype == pl.Float32 else 2**53
        column.refuse(
            (numbers != numbers.floor()) | (numbers.abs() >= exact),
            "has ids that are fractions or may have been rounded: {}",
            "Read ids as integers or text.",
        )
        return numbers.cast(pl.Int64)
    if (
        values.dtype == pl.Enum
        and values.cast(pl.String).str.contains(r"^(0|[1-9]\d{0,17})$").all()
    ):
        # As from a pandas Categorical of integers.
        return values.cast(pl.String).cast(pl.Int64)
    return values if values.dtype.is_integer() else values.cast(pl.String)


def subject_rows(known: pl.Series, ids: pl.Series, table: str) -> pl.Series:
    """Each id's position among the distinct `known` ids, or null."""
    if len(ids) and len(known) and (ids.dtype == pl.String) != (known.dtype == pl.String):
        text = ids if ids.dtype == pl.String else known
        words = text.filter(text.cast(pl.Int64, strict=False).is_null())
        theirs, ours = (examples(words if x is text and len(words) else x) for x in (ids, known))
        raise DataError(
            f"Column {ids.name!r} of {table} is {ids.dtype} ({theirs}) but the subjects' "
            f"ids are {known.dtype} ({ours}). Text and "
            "integer ids cannot be matched safely: read both as one type, as with "
            f"`schema_overrides={{{ids.name!r}: pl.String}}`."
        )
    positions = known.to_frame("id").with_row_index("subject")
    keys = ids.cast(known.dtype, strict=False).to_frame("id")
    rows = keys.join(positions, on="id", how="left", maintain_order="left")["subject"]
    if rows.has_nulls():
        refuse_near_ids(known, ids.filter(rows.is_null()), table)
    return rows


def refuse_near_ids(known: pl.Series, unmatched: pl.Series, table: str) -> None:
    """Refuse ids that would match a subject's but for spaces, leading zeros, case or a `.0`."""
    if known.dtype != pl.String or unmatched.dtype != pl.String:
        return
    unmatched = unmatched.unique(maintain_order=True)
    ours, theirs = _bare(known), _bare(unmatched)
    near = theirs.is_in(ours.implode())
    if near.any():
        raise DataError(
            f"Column {unmatched.name!r} of {table} has ids that match the subjects' only when "
            f"trimmed, padded or put in one case: {examples(unmatched.filter(near))} for "
            f"{examples(known.filter(ours.is_in(theirs.implode())))}. Write them alike in both "
            f"tables, as with `pl.col({unmatched.name!r}).str.strip_chars()"
            '.str.strip_suffix(".0").str.strip_chars_start("0").str.to_uppercase()`.'
        )


def _bare(ids: pl.Series) -> pl.Series:
    return (
        ids.str.strip_chars().str.strip_suffix(".0").str.strip_chars_start("0").str.to_uppercase()
    )
