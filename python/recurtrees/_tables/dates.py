"""Dates that arrive as text or as digits."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from recurtrees._tables.columns import refuse_null_words
from recurtrees._tables.frames import Column

YEAR_FIRST = r"^\d{4}[-/]\d{1,2}[-/]\d{1,2}([T ]\d{1,2}:\d{2}.*)?$"
_OTHER_DATE = r"^\d{1,4}[-/. ]+\w+[-/., ]+\d{2,4}|^\p{L}{3,}\.? \d|^\d{1,2}\p{L}{3}\d{2}"
_TIME_OF_DAY = (
    r"(?i)[T ](?<hour>\d{1,2}):(?<minute>\d{2})(?::(?<second>\d{2}(?:\.\d+)?))?\s*(?<half>[AP]M)?"
    r"\s*(?<utc>Z|UTC|GMT)?(?:(?<sign>[-+])(?<hours>\d{2}):?(?<minutes>\d{2})?)?"
)
_DAY_FORMATS = [
    *(f"%d{mark}%m{mark}%Y" for mark in "/.- "),
    *(f"%m{mark}%d{mark}%Y" for mark in "/.- "),
    *(f"%d{mark}%B{mark}%Y" for mark in ["", *"/- "]),
    *["%B %d, %Y", "%B %d %Y", "%B. %d, %Y", "%Y.%m.%d", "%Y-%B-%d", "%Y %B %d"],
]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S%.f", ":%H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"]
# Each with its count of digits. Those of fewer than eight are also ordinary numbers now and then.
_PACKED_FORMATS = {
    **dict.fromkeys(["%Y%m%d", "%d%m%Y", "%m%d%Y"], 8),
    **{"%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14, "%Y%j": 7},
    **dict.fromkeys(["%Y%m", "%y%m%d", "%d%m%y", "%m%d%y"], 6),
    **dict.fromkeys(["1%y%m%d", "3%y%m%d"], 7),
}
_SAMPLED = 2000


class Written(NamedTuple):
    """Dates as text gives them."""

    days: pl.Series
    stamps: pl.Series | None = None
    """With the times of day, if there are any. In UTC if the text has offsets."""
    offset: int | None = None
    """The commonest offset from UTC, in minutes."""


def parse_dates(column: Column) -> Written | None:
    """Dates written year first, which are never ambiguous. None if the text is no dates."""
    text = column.values
    year_first = text.str.contains(YEAR_FIRST)
    if not year_first.all():
        other = ~year_first & text.str.contains(_OTHER_DATE)
        if other.any():
            advice = _parsing_advice(text.filter(other))
            column.refuse(other, "has dates that are not written year first: {}", advice)
    if not year_first.any():
        return None
    days = text.str.to_date("%Y-%m-%d", strict=False)
    if days.null_count() > text.null_count():
        refuse_null_words(column)
        day = text.str.extract(r"^([^T ]+)").str.replace_all("/", "-", literal=True)
        days = day.str.to_date("%Y-%m-%d", strict=False)
    column.refuse(
        text.is_not_null() & (days.is_null() | ~year_first),
        "should hold dates but has {}",
        "Correct those values, or list marks for missing values in `null_values=`.",
    )
    return _with_times(days, text) if text.str.contains(":", literal=True).any() else Written(days)


def _with_times(days: pl.Series, text: pl.Series) -> Written:
    plain = text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="ms", strict=False)
    if plain.null_count() == text.null_count():
        return Written(days, plain)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half, sign = pl.col("half").str.to_lowercase(), pl.col("sign")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12)
    minutes = 60 * (hour + 12 * half.eq_missing("pm")) + number("minute")
    east = (60 * number("hours") + number("minutes")) * (1 - 2 * sign.eq_missing("-").cast(pl.Int8))
    parts = text.str.extract_groups(_TIME_OF_DAY).struct.unnest()
    seconds, offsets = parts.select(
        seconds=60 * minutes + number("second"),
        offset=pl.when(sign.is_not_null() | pl.col("utc").is_not_null()).then(east),
    )
    wall = days.dt.epoch("ms") + (1000 * seconds).round().cast(pl.Int64)
    if not offsets.count():
        return Written(days, wall.cast(pl.Datetime("ms")))
    usual = int(offsets.drop_nulls().mode().sort()[0])
    instants = wall - 60_000 * offsets.fill_null(usual).cast(pl.Int64)
    return Written(days, instants.cast(pl.Datetime("ms", "UTC")), usual)


def _read_share(text: pl.Series, format: str) -> float:
    """The share that the format reads as dates of living memory, or shifted ones."""
    if format.endswith("%H"):
        text, format = text + "00", format + "%M"
    years = text.str.to_date(format, strict=False).dt.year()
    return int(years.is_between(1850, 2299).sum()) / len(text)


def _calls(expression: str, formats: Iterable[str], more: str = "") -> str:
    """The call with the first format, then the other formats."""
    first, *others = formats
    if first.endswith("%H"):  # Polars reads no hour without its minutes.
        expression, first = f'{expression}.add("00")', first + "%M"
    method = "to_datetime" if "%M" in first else "to_date"
    return " or ".join(
        [f'`{expression}.str.{method}("{first}"{more})`', *(f'`"{x}"`' for x in others)]
    )


def _parsing_advice(text: pl.Series) -> str:
    sample = text.unique(maintain_order=True).head(_SAMPLED)
    has_times = sample.str.contains(":", literal=True).any()
    formats = [
        day + time for day in _DAY_FORMATS for time in _TIME_FORMATS if bool(time) == has_times
    ]
    column = f"pl.col({text.name!r})"
    for year in ("%Y", "%y"):
        tried = (format.replace("%Y", year) for format in formats)
        if fitting := [format for format in tried if _read_share(sample, format) == 1]:
            return f"Parse them first, as with {_calls(column, fitting[:2])}."
    return f"Parse them first with `{column}.str.to_date`, giving each format that they have."


def refuse_packed_dates(numbers: pl.Series, column: Column) -> None:
    """Refuse numbers such as 20200304, whose differences are no lengths of time."""
    if not (numbers > 10_100).any():
        return
    known = numbers.drop_nulls()
    sample = known.gather_every(len(known) // _SAMPLED + 1).unique().sort()
    if (sample != sample.floor()).any():
        return
    digits = sample.cast(pl.Int64).cast(pl.String)
    real = ~digits.str.contains(r"^(0|9999\d*)$")
    sample, digits = sample.filter(real), digits.filter(real)
    if sample.is_empty():
        return
    # Day numbers, as spreadsheets count them, have five digits and lie close together.
    telling = len(sample) >= 2 and sample[-1] >= 100_000
    telling |= len(sample) >= 8 and sample[-1] - sample[0] > 10_000
    shares = {}
    for format, width in _PACKED_FORMATS.items():
        if (width >= 8 or telling) and width - 1 <= len(digits[len(digits) // 2]) <= width:
            padded = digits.str.zfill(width).filter(digits.str.len_chars() <= width)
            if len(padded):
                shares[format] = _read_share(padded, format) * len(padded) / len(digits)
    if fitting := [format for format, share in shares.items() if share >= 0.9]:
        width = _PACKED_FORMATS[fitting[0]]
        text = f"pl.col({numbers.name!r}).cast(pl.Int64).cast(pl.String).str.zfill({width})"
        lenient = "" if real.all() and shares[fitting[0]] == 1 else ", strict=False"
        column.refuse(
            numbers.is_not_null(),
            "seems to hold dates written as numbers: {}",
            f"Use {_calls(text, fitting, lenient)}. If they are times, give them in a larger unit.",
        )


def is_written_date(value: str) -> bool:
    return re.match(YEAR_FIRST, value) is not None
