"""Codes of any vocabulary in the form in which they are matched, with ICD codes rolled up."""

import polars as pl

from recurtrees.data.records.codes import FORMS, PREFIXED

CATEGORY, LONGEST_ICD9, LONGEST_ICD10 = 3, 5, 7
# Made-up codes such as D123 have one or two first letters. A table of ICD-10 codes has many.
LEAST_CHAPTERS = 3

_DOTTED_9 = r"^(\d{3}|V\d{2}|E\d{3})\.\d{0,2}$"
_DOTTED_10 = r"^[A-Z]\d[0-9AB]\.[0-9A-Z]{0,4}-?$"
_PROCEDURE_9 = r"^(PROCEDURE//ICD//9//\d{2}).*"
_PROCEDURE_10 = r"^(PROCEDURE//ICD//10//\w{3}).*"
# OMOP/3004410/8554//Hemoglobin A1c: the concept and its unit, then a name that may change.
_OMOP = r"^(OMOP/\d+.*?)//.*"
_FOLDED, _LENGTH = pl.col("folded"), pl.col("folded").str.len_chars()


def spellings(codes: pl.DataFrame) -> pl.DataFrame:
    """To rows of `code`, adds it `written` tidily, and `folded` so that case does not matter."""
    text = pl.col("code").cast(pl.String).str.normalize("NFC")
    written = text.str.replace_all(r"\s+", " ").str.strip_chars()
    return codes.with_columns(written=written, folded=written.str.to_uppercase())


def undotted_lengths(codes: pl.DataFrame) -> tuple[int, int]:
    """`Recipe.undotted`, from the spellings of a table's codes.

    Alone, 4280 or J1815 could be of any vocabulary. Dotted codes show that a table holds ICD
    codes, and so do codes such as I509 from several chapters, which no other vocabulary has.
    """
    folded, bare = codes["folded"], codes.filter(~pl.col("valued"))["folded"]

    def longest(dotted: str, form: str, most: int) -> int:
        if not folded.str.contains(dotted).any():
            return 0
        others = bare.str.contains(form) & (bare.str.len_chars() > CATEGORY)
        return CATEGORY if others.any() else most

    chapters = bare.filter(bare.str.contains(r"^[A-Z]\d{3}$")).str.head(1).n_unique()
    icd9 = longest(r"^\d{3}\.\d{1,2}$", FORMS["icd9"], LONGEST_ICD9)
    icd10 = longest(r"^[A-UW-Z]\d{2}\.\d", FORMS["icd10"], LONGEST_ICD10)
    return icd9, LONGEST_ICD10 if chapters >= LEAST_CHAPTERS else icd10


def rolled_up(codes: pl.DataFrame, undotted: tuple[int, ...]) -> pl.DataFrame:
    """To spellings, adds the `key` that features go by, and a diagnosis's `system` and `icd` code.

    A bare code that comes with a value, as B12 may, is a measurement and no diagnosis.
    """
    if not undotted:
        blank = pl.lit(None, pl.String)
        return codes.with_columns(key=_FOLDED, system=blank, icd=blank)
    longest_9, longest_10 = undotted
    prefixed = _FOLDED.str.extract_groups(PREFIXED).struct
    bare_9, bare_10 = (
        ~pl.col("valued") & _FOLDED.str.contains(FORMS[system]) & (most >= _LENGTH)
        for system, most in (("icd9", longest_9), ("icd10", longest_10))
    )
    # Both versions have V codes: common ones in ICD-9, and rare road accidents in ICD-10.
    v_code = _FOLDED.str.starts_with("V")
    version = (
        pl.when(prefixed["version"].is_not_null())
        .then(prefixed["version"])
        .when(_FOLDED.str.contains(_DOTTED_9) & (~v_code | (longest_9 > 0)) | (bare_9 & v_code))
        .then(pl.lit("9"))
        .when(_FOLDED.str.contains(_DOTTED_10) | bare_10)
        .then(pl.lit("10"))
        .when(bare_9)
        .then(pl.lit("9"))
    )
    icd = pl.coalesce(prefixed["code"], _FOLDED).str.replace_all(r"[.\s]", "")
    external_cause = (version == "9") & icd.str.starts_with("E")
    category = icd.str.head(CATEGORY + external_cause.cast(pl.Int64))
    other = pl.coalesce(
        *(_FOLDED.str.extract(x) for x in (_PROCEDURE_9, _PROCEDURE_10, _OMOP)), _FOLDED
    )
    return codes.with_columns(
        key=pl.coalesce("ICD" + version + "/" + category, other), system="icd" + version, icd=icd
    )
