"""Whether a model can be trusted on other subjects, or in a later period."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from recurtrees._base.arguments import one_of
from recurtrees._base.errors import DataError
from recurtrees.plot.canvas import (
    GUIDE,
    MAX_COLOURS,
    labelled,
    literal,
    refuse_more_than,
    result_of,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 60
SCORES = {
    "auc": "AUC",
    "concordance": "Concordance",
    "brier": "Brier score",
    "imse": "Integrated squared error",
    "score": "Fall in squared error",
    "log_likelihood": "Log-likelihood per subject",
}
SUMMARIES = {"observed_expected": "Observed / expected", "slope": "Calibration slope"}
NO_SKILL = {"auc": 0.5, "concordance": 0.5, "score": 0.0}


def calibration(table: pl.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Observed against predicted for each group in `table`, a result of `rt.calibration`, with a
    colour for each subgroup.

    It draws on `ax`, or on new axes.
    """
    table = result_of("calibration", table, ["predicted", "observed", "lower", "upper"])
    by = table.columns[0] if table.columns[1] == "group" else None
    parts = table.partition_by(by, maintain_order=True) if by else [table]
    refuse_more_than(MAX_COLOURS, len(parts), "subgroups")
    ax, lines = labelled(ax, "Predicted", "Observed"), []
    for part in parts:
        predicted = part["predicted"].to_numpy()
        lines += ax.plot(predicted, part["observed"].to_numpy(), "o-" if by else "o", linewidth=0.8)
        ax.vlines(predicted, *part["lower", "upper"].to_numpy().T, color=lines[-1].get_color())
    if by:
        ax.legend(lines, [literal(part[by][0]) for part in parts], title=literal(by), frameon=False)
    ax.axline((0, 0), slope=1, **GUIDE)
    limits = 0, max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=limits, ylim=limits)
    return ax


def calibration_summary(
    table: pl.DataFrame, measure: str = "observed_expected", *, ax: "Axes | None" = None
) -> "Axes":
    """Each subgroup's `measure`, with its interval, in `table`, a result of
    `rt.calibration_summary`.

    `measure` is "observed_expected" or "slope". It draws on `ax`, or on new axes.
    """
    table = result_of("calibration_summary", table, list(SUMMARIES))
    one_of("measure", measure, SUMMARIES)
    by = None if table.columns[0] == "subjects" else table.columns[0]
    names = [literal(name) for name in table[by]] if by else ["all"] * table.height
    labels = [f"{name} ({count:,})" for name, count in zip(names, table["subjects"], strict=True)]
    ax = _dots(ax, table, measure, labels, SUMMARIES[measure])
    ax.set_ylabel(f"{literal(by)} (subjects)" if by else "")
    ax.axvline(1, **GUIDE)
    return ax


def evaluation(
    tables: pl.DataFrame | Mapping[str, pl.DataFrame],
    score: str | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """One `score`, with any interval, for each model or fold.

    `tables` is a result of `evaluate` or `cross_validate`, or maps names to several. By default the
    score is the AUC, or else the concordance. It draws on `ax`, or on new axes.
    """
    rows, labels = [], []
    for name, table in _named(tables).items():
        table = result_of("evaluate", table, ["subjects", "events"])
        score = one_of("score", score or ("auc" if "auc" in table else "concordance"), SCORES)
        rows.append(result_of("evaluate", table, [score]).select(pl.col(f"^{score}.*$")))
        folds = [f"fold {literal(x)}" for x in table["fold"]] if "fold" in table else [""]
        labels += [", ".join(filter(None, (name, fold))) for fold in folds]
    assert score is not None
    ax = _dots(ax, pl.concat(rows, how="diagonal_relaxed"), score, labels, SCORES[score])
    if score in NO_SKILL:
        ax.axvline(NO_SKILL[score], **GUIDE)
    return ax


def decision_curve(
    tables: pl.DataFrame | Mapping[str, pl.DataFrame], *, ax: "Axes | None" = None
) -> "Axes":
    """Net benefit by threshold, beside that of acting on everybody or on nobody.

    `tables` is a result of `rt.decision_curve`, or maps names to several. It draws on `ax`, or on
    new axes.
    """
    columns = ["threshold", "net_benefit", "lower", "upper", "treat_all"]
    curves = {name: result_of("decision_curve", x, columns) for name, x in _named(tables).items()}
    refuse_more_than(MAX_COLOURS, len(curves), "curves")
    ax, lines = labelled(ax, "Threshold of risk", "Net benefit"), []
    for curve in curves.values():
        threshold, benefit, lower, upper, _ = curve[columns].to_numpy().T
        lines += ax.plot(threshold, benefit, marker="o" if curve.height == 1 else "")
        ax.fill_between(
            threshold, lower, upper, color=lines[-1].get_color(), alpha=0.2, linewidth=0
        )
    every = pl.concat(curve[columns] for curve in curves.values())
    widest = max(curves.values(), key=lambda curve: curve["threshold"][-1])
    lines += ax.plot(widest["threshold"], widest["treat_all"], color="0.3", linestyle="--")
    lines.append(ax.axhline(0, **GUIDE))
    ax.legend(lines, [*(name or "model" for name in curves), "everybody", "nobody"], frameon=False)
    # Acting on everybody falls without limit, and would flatten the rest.
    top = np.nanmax(every["upper", "treat_all"].to_numpy(), initial=1e-3)
    ax.set(xlim=(0, None), ylim=(-0.2 * top, 1.1 * top))
    return ax


def _named(tables: pl.DataFrame | Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    if not isinstance(tables, Mapping):
        return {"": tables}
    if not tables:
        raise DataError("There are no results to plot.")
    return {literal(name): table for name, table in tables.items()}


def _dots(
    ax: "Axes | None", table: pl.DataFrame, column: str, labels: list[str], title: str
) -> "Axes":
    refuse_more_than(MAX_ROWS, table.height, "rows")
    ax, rows = labelled(ax, title, ""), np.arange(table.height)
    (points,) = ax.plot(table[column].to_numpy(), rows, "o")
    if f"{column}_lower" in table:
        bounds = table[f"{column}_lower", f"{column}_upper"].to_numpy().T
        ax.hlines(rows, *bounds, color=points.get_color())
    ax.set_yticks(rows, labels, fontsize=min(10, 260 / table.height))
    ax.set_ylim(table.height - 0.4, -0.6)
    return ax
