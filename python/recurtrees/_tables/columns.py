"""What a column of numbers, flags or covariate values may hold."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import TypeAlias

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_COVARIATES, require_at_most
from recurtrees._tables.frames import Column

CovariateNames: TypeAlias = str | pl.Expr | Iterable[str | pl.Expr] | None

RESERVED_NAMES = frozenset(
    {"id", "start", "stop", "time", "event", "death", "at_risk", "since_event", "prior_events"}
)
FLAG_WORDS = {
    **dict.fromkeys(["yes", "y", "true", "t", "1", "1.0"], True),
    **dict.fromkeys(["no", "n", "false", "f", "0", "0.0"], False),
}
NULL_WORDS = [
    *["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "nil"],
    *[".", "-", "--", "?", "\\n", "\N{EN DASH}", "\N{EM DASH}", "#value!", "#div/0!", "#null!"],
]
_DECIMAL_COMMA = r"^[-+]?[\d.]*\d,\d+$"
_THOUSANDS = r"^[-+]?\d{1,3}(,\d{3})+(\.\d+)?$"
_FORMATTED_NUMBER = r"^[-+\u2212<>=~(\p{Sc}'\s]*\d[\d.,'\u2019\s]*[%)\p{Sc}]?$"
_MAX_CODES = 32


def is_null_word(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(NULL_WORDS)


def refuse_null_words(column: Column) -> None:
    text = column.values.cast(pl.String)
    marks = is_null_word(text)
    column.refuse(
        marks,
        "is text because missing values are written as {}",
        f"Read the file with `null_values={text.filter(marks).unique().sort().to_list()}`.",
    )


def number_values(column: Column, otherwise: str = "") -> pl.Series:
    """Finite Float64 or null. `otherwise` is further advice for text that is no numbers."""
    values = column.values
    if values.dtype.is_temporal():
        raise DataError(f"Column {values.name!r} is {values.dtype}. Convert it to a number.")
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        numbers = values.cast(pl.Float64)
    else:
        text = values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            refuse_null_words(column)
            column.refuse(
                text.str.contains(f"{_DECIMAL_COMMA}|{_THOUSANDS}"),
                "is text because of the commas in {}",
                "Read the file with `decimal_comma=True`, or, if they separate thousands, "
                "remove them with `str.replace_all`.",
            )
            column.refuse(
                numbers.is_null() & text.is_not_null(),
                "should hold numbers but has {}",
                "Correct those values, or list marks for missing values in `null_values=`."
                + otherwise,
            )
    column.refuse(
        numbers.is_infinite(), "has infinite values", "Replace them with null or a number."
    )
    return numbers.fill_nan(None)


def holds_flags(values: pl.Series) -> bool:
    """Whether text holds yes/no words, and otherwise only marks for missing values."""
    words = values.drop_nulls().unique().cast(pl.String).str.to_lowercase()
    flags = words.is_in(list(FLAG_WORDS))
    return flags.any() and (flags | is_null_word(words)).all()


def _flags_of_text(column: Column) -> pl.Series:
    refuse_null_words(column)
    words = column.values.cast(pl.String).str.to_lowercase()
    return words.replace_strict(FLAG_WORDS, default=None, return_dtype=pl.Boolean)


def is_text(values: pl.Series) -> bool:
    return values.dtype in (pl.String, pl.Categorical, pl.Enum)


def holds_words(values: pl.Series) -> bool:
    """Whether a column is text with flags, or with words and no digits: no times, that is."""
    if not is_text(values):
        return False
    words = values.drop_nulls().unique().cast(pl.String)
    words = words.filter(~is_null_word(words))
    labels = words.str.contains(r"^(\d+\s*[-:=.]?\s*)?\p{L}\D*$")
    return holds_flags(values) or (len(words) > 0 and labels.all())


def _refuse_words(column: Column) -> None:
    words = column.values.drop_nulls().unique().cast(pl.String).sort()
    likely = words.filter(words.str.contains(r"(?i)\b(dea[dt]|die|dece|expir|event|d$)"))
    column.refuse(
        column.values.is_not_null(),
        "should be a flag but has {}",
        f"Make it one, as with `pl.col({words.name!r}) == {[*likely, words[-1]][0]!r}` "
        "if that means yes.",
    )


def count_values(column: Column) -> pl.Series:
    """Flags or numbers as Float64, never null."""
    flags = is_text(column.values) and holds_flags(column.values)
    if not flags and holds_words(column.values):
        _refuse_words(column)
    counts = _flags_of_text(column).cast(pl.Float64) if flags else number_values(column)
    column.refuse(counts.is_null(), "has nulls", "If they mean no, use `fill_null`.")
    return counts


def flag_values(column: Column) -> pl.Series:
    counts = count_values(column)
    column.refuse(
        ~counts.is_in([0.0, 1.0]),
        "should be a flag but has {}",
        "Use 0/1, true/false or yes/no. For a status, compare it with the code that means yes, as "
        f"with `pl.col({counts.name!r}) == {1 if (counts == 0).any() else 2}`.",
    )
    return counts == 1


def covariate_values(series: pl.Series, ids: pl.Series | None = None) -> pl.Series:
    """A column as a covariate holds it: finite Float64, Boolean or Enum, with null for missing."""
    if series.dtype in (pl.Boolean, pl.Enum):
        return series
    if series.dtype == pl.Categorical:
        return _categories(series.cast(pl.String))
    if series.dtype == pl.String:
        text = series.str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
        return _text_covariate(Column(text.str.strip_chars().replace("", None), ids))
    if series.dtype.is_numeric() or series.dtype == pl.Null:
        return number_values(Column(series, ids))
    raise DataError(
        f"Covariate {series.name!r} is {series.dtype}. Convert it to a number, such as an age or "
        "a year, or to text."
    )


def match_training(values: pl.Series, levels: Collection[str] | None) -> pl.Series:
    """Undo a typing that depended on the batch. `levels` is None for a number or flag.

    Alone, "yes" reads as a flag though training had yes, no and unknown; "N" reads as a level.
    """
    if levels is None:
        return _as_trained_number(values) if is_text(values) else values
    distinct = values.drop_nulls().unique().sort()
    if values.dtype == pl.Float64:
        meanings = pl.Series(list(levels), dtype=pl.String).cast(pl.Float64, strict=False).to_list()
        keys = distinct.to_list()
    elif values.dtype == pl.Boolean:
        meanings, keys = [FLAG_WORDS.get(level.lower()) for level in levels], distinct.to_list()
    elif is_text(values):
        # Only where both answers are levels: among regions, "F" is no spelling of "N".
        answers = {FLAG_WORDS.get(level.lower()) for level in levels} >= {True, False}
        words = FLAG_WORDS if answers else {}
        distinct = distinct.cast(pl.String)
        distinct = distinct.filter(~distinct.is_in(list(levels)))
        meanings, keys = (
            [words.get(folded := x.strip().lower(), folded) for x in texts]
            for texts in (levels, distinct)
        )
    else:
        return values
    by_meaning = defaultdict(list)
    for meaning, level in zip(meanings, levels, strict=True):
        by_meaning[meaning].append(level)
    spellings = {}
    for text, key in zip(distinct.cast(pl.String), keys, strict=True):
        if len(found := by_meaning.get(key, [])) == 1:
            spellings[text] = found[0]
        elif found and not is_text(values):
            raise DataError(
                f"Covariate {values.name!r} has {text}, which could be any of the levels {found} "
                "of training. Read it as text and cast it to `pl.Categorical`."
            )
    return values.cast(pl.String).replace(spellings) if spellings else values


def _as_trained_number(text: pl.Series) -> pl.Series:
    column = Column(text.cast(pl.String))
    if holds_flags(text):
        return _flags_of_text(column)
    refuse_null_words(column)
    column.refuse(
        column.values.is_not_null()
        & column.values.cast(pl.Float64, strict=False).is_null()
        & ~column.values.str.to_lowercase().is_in(list(FLAG_WORDS)),
        "was a number or flag in training but has {}",
        "Correct those values, or make them null.",
    )
    return number_values(column)


def _categories(text: pl.Series) -> pl.Series:
    return text.cast(pl.Enum(text.drop_nulls().unique().sort()))


def _text_covariate(column: Column) -> pl.Series:
    text = column.values
    levels = text.drop_nulls().unique()
    # A lone "F" or "N" is more likely a sex or a region than a flag.
    lone_letter = len(levels) == 1 and len(levels[0]) == 1 and levels[0].isalpha()
    # So are letters that no one would pair as answers, such as "F" with "N".
    folded = levels.str.to_lowercase()
    unpaired = folded.is_in(["y", "n"]).any() and folded.is_in(["t", "f"]).any()
    codes = lone_letter or unpaired or levels.str.contains(r"^[0-9]+$").all()
    if holds_flags(levels) and not codes:
        return _flags_of_text(column)
    if _holds_numbers(levels):
        return number_values(column, " If it holds categories, cast it to `pl.Categorical`.")
    if folded.n_unique() < len(levels):
        column.refuse(
            text.is_in(levels.filter(folded.is_duplicated()).implode()),
            "has levels that differ only in case: {}",
            "Use `str.to_lowercase`, or cast it to `pl.Categorical` if they are distinct.",
        )
    return _categories(text)


def _holds_numbers(levels: pl.Series) -> bool:
    """Whether text is a numeric column in disguise. A few whole-number codes are categories."""
    if levels.is_empty():
        return True
    if levels.str.contains(r"^\d+$").all():
        return len(levels) > _MAX_CODES and not levels.str.contains(r"^0\d").any()
    plain = levels.cast(pl.Float64, strict=False).is_not_null()
    plain |= levels.str.contains(_DECIMAL_COMMA)
    numeric = plain | levels.str.contains(_FORMATTED_NUMBER)
    if plain.any() and (numeric | is_null_word(levels)).all():
        return True
    decimals = (plain & levels.str.contains(r"[.,]")).any()
    return int(numeric.sum()) > max(len(levels) / 2, 0 if decimals else 5)


def covariate_names(
    covariates: CovariateNames, schema: pl.Schema, outcomes: Collection[str | None]
) -> list[str]:
    """The columns named or selected. A selector passes over those that describe the outcome."""
    if covariates is None:
        return []
    several = isinstance(covariates, Iterable) and not isinstance(covariates, str | pl.Expr)
    names: list[str] = []
    for item in covariates if several else [covariates]:  # type: ignore[union-attr]
        if isinstance(item, pl.Expr) and item.meta.is_column_selection():
            try:
                selected = pl.LazyFrame(schema=schema).select(item).collect_schema()
            except pl.exceptions.ColumnNotFoundError as error:
                raise DataError(f"`covariates` selects an absent column: {error}") from error
            names += [name for name in selected if name not in outcomes]
        elif not isinstance(item, str):
            raise DataError(
                f"`covariates` takes column names or a selector, not {item!r}. "
                "Derive new ones with `with_covariates`."
            )
        elif item in outcomes:
            raise DataError(
                f"Column {item!r} gives the subjects or their outcome, so it cannot be a covariate."
            )
        else:
            names.append(item)
    names = list(dict.fromkeys(names))
    check_covariate_names(names)
    return names


def check_covariate_names(names: Collection[str]) -> None:
    require_at_most(len(names), MAX_COVARIATES, "covariates", "Name fewer.")
    if taken := sorted(RESERVED_NAMES.intersection(names)):
        raise DataError(
            f"A covariate cannot be called {taken[0]!r}, which names a column of the results. "
            "Rename it."
        )
    if patterns := [name for name in names if name == "*" or name[:1] + name[-1:] == "^$"]:
        raise DataError(
            f"Polars reads the name {patterns[0]!r} as a pattern. Rename the covariate."
        )
