"""Lists of diagnosis, procedure and drug codes, and what they match."""

import re
from importlib.resources import files

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.columns import is_text
from recurtrees._tables.frames import Column

SYSTEMS = ("icd9", "icd10", "hcpcs", "drug_class")


def code_table() -> pl.DataFrame:
    """The built-in conditions: condition, group, system, codes.

    These are Table 1 of Sparapani et al.'s supplement, and the Charlson groups in ICD-10 from
    Quan et al. (2005).
    """
    table = pl.read_csv(files(__package__).joinpath("conditions.csv").read_bytes())
    return table.with_columns(pl.col("codes").str.split(" "))


def code_text(column: Column, system: str) -> pl.Series:
    values = column.values
    small = values.dtype.is_integer() and values.is_between(0, 99).all()
    if not (is_text(values) or values.is_empty() or (system == "drug_class" and small)):
        raise DataError(
            f"Column {values.name!r} is {values.dtype}, but codes must be text: as numbers, 042 "
            f"and 0042 collide. Read it with `schema_overrides={{{values.name!r}: pl.String}}`."
        )
    return values.cast(pl.String)


def icd_systems(column: Column) -> pl.Series:
    """The system that each label names, such as icd9 for 9 or ICD-9-CM."""
    text = column.values.cast(pl.String)
    labels = text.unique()
    bare = labels.str.to_lowercase().str.replace_all(r"\.0$|[^a-z0-9]", "")
    named = "icd" + bare.str.extract(r"^(?:icd)?0?(9|10)(?:cm)?$")
    systems = text.replace_strict(labels, named, return_dtype=pl.String)
    column.refuse(
        systems.is_null(),
        "should give the ICD version, 9 or 10, but has {}",
        "Correct those rows or filter them out.",
    )
    return systems


def normalised(codes: pl.Series, system: str) -> pl.Series:
    """Upper case with no dots or spaces. Leading zeros that a spreadsheet dropped are put back."""
    codes = codes.str.to_uppercase().str.replace_all(r"\s", "")
    if system == "icd9":
        codes = codes.str.replace(r"^(\d{1,2})(\.|$)", "0${1}.").str.replace(r"^(0\d)\.", "0${1}.")
    elif system == "drug_class":
        codes = codes.str.replace(r"^(\d)$", "0${1}")
    return codes.str.replace_all(".", "", literal=True)


def matcher(pattern: object, system: str) -> pl.Expr:
    """Whether a normalised `code` matches a code, wildcard or range, or is a subcode of one."""
    ends = re.split(r"[:\-\N{EN DASH}]", pattern) if isinstance(pattern, str) else []
    ends = [end.rstrip("X*?") for end in normalised(pl.Series(ends, dtype=pl.String), system)]
    code = pl.col("code")
    if len(ends) == 1 and re.fullmatch(r"[A-Z0-9][A-Z0-9?]*", ends[0]):
        return code.str.contains(f"^{ends[0][0]}{re.sub('[X?]', '.', ends[0][1:])}")
    if len(ends) == 2 and all(re.fullmatch("[A-Z0-9]+", end) for end in ends):
        low, high = ends
        if low[: len(high)] <= high:
            return (code >= low) & (code.str.head(len(high)) <= high)
    raise DataError(
        f"{pattern!r} is not a code, a wildcard or an ascending range. "
        'List each as text, as in ["428.0", "250.x1", "430:438"].'
    )
