"""Covariates whose codes would be read as something else."""

import polars as pl

from recurtrees._base.errors import DataError

IDENTIFIER_SUBJECTS = 50
IDENTIFIER_SHARE = 0.9
SHIFTED_SHARE = 0.05


def refuse_identifier(values: pl.Series) -> None:
    """Refuse a category, a value for each training subject, that tells the subjects apart.

    The message shows no value, since they may be record numbers.
    """
    if values.dtype != pl.Enum or values.count() < IDENTIFIER_SUBJECTS:
        return
    alone = int(values.drop_nulls().to_physical().is_unique().sum())
    if alone > IDENTIFIER_SHARE * values.count():
        raise DataError(
            f"Covariate {values.name!r} looks like an identifier: {alone:,} of {values.count():,} "
            "subjects have a level to themselves, and a model would store them all. Leave it out, "
            f"as with `data.drop_covariates({values.name!r})`, or group its levels."
        )


def refuse_shifted_flag(values: pl.Series) -> None:
    """Refuse new values coded 1 and 2, of a covariate that was only 0 or 1 in training."""
    if not values.dtype.is_numeric():
        return
    twos = int((values == 2).sum())
    if twos >= max(2, SHIFTED_SHARE * values.count()) and not (values == 0).any():
        raise DataError(
            f"Covariate {values.name!r} was 0 or 1 in training, but now has {twos:,} values of 2 "
            "and no 0, as if it were coded 1 and 2. Recode it as in training, as with "
            f"`pl.col({values.name!r}) - 1` if 2 means yes."
        )
