"""`fit_cox`."""

import polars as pl

from recurtrees._base.arguments import number_between, one_of, whole_number
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import job
from recurtrees.cox.estimate import estimate
from recurtrees.cox.layout import MODELS, Layout, time_at_risk
from recurtrees.cox.model import CoxFit
from recurtrees.cox.process import learn_process
from recurtrees.cox.smoothing import stratum_spans
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import require_event_data
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.design import learn_terms


def fit_cox(
    data: EventData,
    model: str = "ag",
    max_strata: int | None = None,
    *,
    missing: str = "error",
    ridge: float = 0.0,
    threads: int | None = None,
    progress: bool = True,
) -> CoxFit:
    """A Cox model with Efron ties and errors clustered by subject.

    `model` is "ag", "pwp_total", "pwp_gap" or "wlw". With `max_strata` the PWP models pool the
    higher counts in the last stratum, and "wlw" drops later events. `missing="indicator"` fills
    missing values with the median or commonest level, and gives them a term. `ridge` is the
    precision of a Normal prior on each coefficient, per standard deviation of its term.
    """
    require_event_data(data)
    one_of("model", model, MODELS)
    one_of("missing", missing, ("error", "indicator"))
    if max_strata is not None:
        max_strata = whole_number("max_strata", max_strata, 1, 2**31)
    ridge = 0.0 if ridge == 0 else number_between("ridge", ridge, 0, 1e12)
    events = int(data.spells["event"].to_numpy().sum())
    if not events:
        raise DataError("The data has no events, so there is no Cox model to fit.")

    layout = Layout.of(data, model, max_strata)
    table, values = time_at_risk(data)
    if missing == "error":
        _refuse_missing(data, table, values)
    terms, rows = learn_terms(values), layout.arrange(table)
    with job(threads, progress, label="Fitting") as running:
        x = terms.design(values)
        fitted = estimate(
            table, rows, x, terms.names, running, ridge=ridge, robust_baseline=model == "ag"
        )
        del x
        process = learn_process(data, layout, terms, fitted, ridge, running)
    return CoxFit(
        layout=layout,
        terms=terms,
        count_formulas=CountFormulas.of(data),
        estimate=fitted,
        process=process,
        stratum_spans=stratum_spans(rows),
        ridge=ridge,
        subjects=data.subjects.height,
        events=int(rows.events.sum()),
        dropped_events=events - int(rows.events.sum()),
    )


def _refuse_missing(data: EventData, table: pl.DataFrame, values: pl.DataFrame) -> None:
    if incomplete := [column.name for column in values if column.has_nulls()]:
        subjects = table["subject"].filter(values[incomplete[0]].is_null()[table["pattern"]])
        ids = data.subjects["id"].gather(subjects.unique(maintain_order=True).head(3)).to_list()
        raise DataError(
            f"A Cox model needs complete covariates, but {incomplete} have missing values (the "
            f'first for ids such as {ids}). Fill them, or pass `missing="indicator"` to give them '
            "a term of their own."
        )
