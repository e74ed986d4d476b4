"""Which features a table of records gives. The cohort's events are never looked at."""

import math
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from recurtrees._base.ties import are_whole
from recurtrees._tables.units import DAY, MILLISECONDS
from recurtrees.data.cohort import Cohort

# A code must be this common, which also keeps rare, identifying ones out of saved models.
LEAST_SUBJECTS, LEAST_SHARE = 5, 0.01
MOST_CODES = 300
RECENT_DAYS = 180
# With times of no stated unit, "recent" is this part of the median follow-up.
RECENT_SHARE = 0.1
# The total of all records also gets a window this many times shorter.
SHORTER = 6
SCORES = ("charlson", "elixhauser")

SCHEMA = {"name": pl.String, "kind": pl.String, "code": pl.String, "window": pl.Float64}


def least_subjects(data: Cohort) -> int:
    return max(LEAST_SUBJECTS, math.ceil(LEAST_SHARE * data.subjects.height))


def recent_window(data: Cohort) -> float:
    if data.unit is not None:
        return data.length(timedelta(days=RECENT_DAYS), "recent")
    follow_up = (data.subjects["exit"] - data.subjects["entry"]).to_numpy()
    typical = np.median(follow_up[follow_up > 0]) if follow_up.any() else 1
    return _rounded(data, RECENT_SHARE * typical)


def _rounded(data: Cohort, window: float) -> float:
    """To one figure, and to whole days or the whole units that a clock counts."""
    if data.unit is not None:
        days = max(float(f"{_days(data.unit, window):.1g}"), 1)
        return data.length(timedelta(days=days), "recent")
    return max(float(f"{window:.1g}"), float(are_whole(data.subjects["exit"].to_numpy())))


def _days(unit: str, window: float) -> float:
    return window * MILLISECONDS[unit] / DAY


def _count_in(data: Cohort, window: float) -> str:
    length = f"{window:g}" if data.unit is None else f"{_days(data.unit, window):g} days"
    return f"count in {length}"


def common_codes(rows: pl.DataFrame, codes: pl.DataFrame, least: int, most: int) -> pl.DataFrame:
    """key, label, measured, for the commonest codes.

    Tests and drugs reach more subjects than diagnoses do and would crowd them out, so
    measurements, diagnoses and other codes take turns.
    """
    subject, value = pl.col("subject"), pl.col("value")
    counts = rows.group_by("key").agg(
        subjects=subject.n_unique(),
        with_value=subject.filter(value.is_not_null()).n_unique(),
        varies=value.min() < value.max(),
    )
    # A code is shown as it was written, unless it was rolled up.
    whole = (pl.col("folded") == pl.col("key")) | pl.col("key").str.starts_with("OMOP/")
    written = pl.col("written").filter(whole).max()
    labels = codes.group_by("key").agg(label=written, diagnosis=pl.col("system").count() > 0)
    common = (
        counts.filter(pl.col("subjects") >= least)
        .with_columns(pl.col("key").cast(pl.String))
        .join(labels, on="key")
        .with_columns(
            label=pl.coalesce("label", "key"),
            measured=(pl.col("with_value") >= least) & pl.col("varies").fill_null(False),
        )
        .sort("subjects", "key", descending=[True, False])
    )
    turn = pl.int_range(pl.len()).over("measured", "diagnosis")
    return common.sort(turn, maintain_order=True).head(most).sort("key")


def feature_table(
    data: Cohort,
    common: pl.DataFrame,
    windows: Sequence[float],
    *,
    scored: bool,
    prefix: str,
    total: str,
) -> pl.DataFrame:
    """`Recipe.features`. `total` names the count of all records."""
    rows: list[tuple[str, str, str | None, float | None]] = []
    for key, label, measured in common.select("key", "label", "measured").iter_rows():
        kind = "latest" if measured else "ever"
        rows.append((f"{label}: {kind}", kind, key, None))
        rows += [(f"{label}: {_count_in(data, x)}", "count", key, x) for x in windows]
    for window in sorted({_rounded(data, min(windows) / SHORTER), *windows}):
        rows.append((f"{total}: {_count_in(data, window)}", "count", None, window))
    rows += [(f"{score} score", score, None, None) for score in SCORES if scored]
    table = pl.DataFrame(rows, SCHEMA, orient="row")
    return table.with_columns(name=pl.lit(prefix) + pl.col("name"))
