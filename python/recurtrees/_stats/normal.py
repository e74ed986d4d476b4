"""Intervals and p-values from the Normal approximation."""

import math
from statistics import NormalDist

import polars as pl

from recurtrees._base.arguments import checked_level


def critical_value(level: float) -> float:
    return -NormalDist().inv_cdf((1 - checked_level(level)) / 2)


def log_interval(level: float, estimate: str = "mean") -> dict[str, pl.Expr]:
    """lower and upper from `se`, symmetric on the log scale so that both stay positive."""
    mean = pl.col(estimate)
    factor = pl.when(mean > 0).then(critical_value(level) * pl.col("se") / mean).otherwise(0).exp()
    return {"lower": mean / factor, "upper": mean * factor}


def p_values(z: pl.Series) -> pl.Series:
    """Two-sided."""
    tails = [None if value is None else math.erfc(abs(value) / math.sqrt(2)) for value in z]
    return pl.Series("p_value", tails, pl.Float64)


def chi_square_tail(value: float, df: int) -> float:
    """The chance of a larger sum of `df` squared Normals: a finite series for a whole `df`."""
    half = value / 2
    if half <= 0:
        return 1.0
    powers = (k / 2 for k in range(df % 2, df, 2))
    series = sum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(series + df % 2 * math.erfc(math.sqrt(half)), 1.0)
