"""Lists of diagnosis, procedure and drug codes, and what they match."""

import re
from importlib.resources import files

import polars as pl

from recurtrees._base.errors import DataError
from recurtrees._tables.columns import is_text
from recurtrees._tables.frames import Column

# What a code of each system looks like, once it is normalised.
FORMS = {
    "icd9": r"^(\d{3,5}|V\d{2,4}|E(0[0-3]|[89]\d)\d{1,2})$",
    "icd10": r"^[A-Z]\d[0-9AB][0-9A-Z]{0,4}$",
    "hcpcs": r"^([A-Z]\d{4}|\d{4}[0-9A-Z])(-?[A-Z][0-9A-Z]|-\d[0-9A-Z])*$",
    "drug_class": r"^\d{2}[\dA-Z-]{0,18}$",
}
SYSTEMS = tuple(FORMS)
# A diagnosis that names its own system, as DIAGNOSIS//ICD//10//I509 and ICD9CM/428.0 do.
PREFIXED = r"(?i)^\s*(?:DIAGNOSIS//)?ICD[-_/ ]*(?<version>9|10)[-_ ]?(?:CM)?[/:_ ]+(?<code>[^/]+)$"
_CATEGORY_WIDTH = {"icd9": 3, "icd10": 3, "hcpcs": 5, "drug_class": 2}


def code_table() -> pl.DataFrame:
    """The built-in conditions: condition, group, system, codes.

    These are Table 1 of Sparapani et al.'s supplement, and the Charlson and Elixhauser groups of
    Quan et al. (2005). Elixhauser's seven that another group defines alike are listed once.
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
    if system == "icd10":
        # The dagger and asterisk of dual coding, and the dash of an incomplete code.
        codes = codes.str.strip_chars_end("\N{DAGGER}+*!-")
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
            # Letters sort among numbers, yet C7A is not in C77:C80, nor 1000F in 10000:19999.
            shared = zip(low[: _CATEGORY_WIDTH[system]], high, strict=False)
            form = "".join(r"\d" if (a + b).isdigit() else "." for a, b in shared)
            return (
                (code >= low) & (code.str.head(len(high)) <= high) & code.str.contains(f"^{form}")
            )
    raise DataError(
        f"{pattern!r} is not a code, a wildcard or an ascending range. "
        'List each as text, as in ["428.0", "250.x1", "430:438"].'
    )
