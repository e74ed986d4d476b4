"""`fit_cox`."""

from collections.abc import Sequence
from functools import partial

from recurtrees._base.arguments import is_number, number_between, one_of, whole_number
from recurtrees._base.errors import DataError
from recurtrees._runtime.execution import Execution
from recurtrees.cox.deferred import Deferred
from recurtrees.cox.estimate import Method, solve
from recurtrees.cox.formulation import MODELS, Formulation
from recurtrees.cox.landmarks import learn_forecaster
from recurtrees.cox.model import CoxFit
from recurtrees.cox.outcomes import OUTCOMES, SINGLE_OUTCOMES, with_outcome
from recurtrees.cox.problem import Problem
from recurtrees.cox.process import Specification, is_on_grid, learn_process
from recurtrees.cox.smoothing import stratum_spans
from recurtrees.cox.strata import stratified
from recurtrees.data.event_data import EventData
from recurtrees.data.read.coerce import training_data
from recurtrees.features.count_formulas import CountFormulas
from recurtrees.features.design import MISSING, learn_terms, refuse_missing, require_few_terms
from recurtrees.features.training import TrainingSummary


def fit_cox(
    data: EventData,
    model: str = "ag",
    max_strata: int | None = None,
    *,
    strata: str | Sequence[str] | None = None,
    outcome: str = "events",
    missing: str = "error",
    ridge: float = 0.0,
    threads: int | None = None,
    progress: bool = True,
) -> CoxFit:
    """A Cox model of the events in `data`, with errors clustered by subject.

    `model` is "ag" (the proportional rates model of Lin, Wei, Yang and Ying), "pwp_total",
    "pwp_gap", "wlw", or "ghosh_lin" for the mean count when subjects die. With `max_strata` the PWP
    models pool the higher counts in the last stratum, and "wlw" drops later events.

    `strata` names the covariates or columns of the subjects table whose values each get their own
    baseline. `outcome` is "events", "composite" (death counts as an event too), "first_event",
    "first_composite" or "death". `missing="indicator"` fills missing values with the median or
    commonest level, and gives them a term. `ridge` is the precision of a Normal prior on each
    coefficient, per standard deviation of its term. `threads` does not change the result, and
    `progress` shows a bar.
    """
    given, execution = training_data(data), Execution(threads, progress)
    one_of("model", model, MODELS)
    one_of("missing", missing, MISSING)
    if one_of("outcome", outcome, OUTCOMES) in SINGLE_OUTCOMES and model != "ag":
        raise DataError(
            f"The outcome {outcome!r} happens once, and the model {model!r} is for events that "
            "recur. Leave `model` out for the ordinary Cox model."
        )
    if max_strata is not None:
        max_strata = whole_number("max_strata", max_strata, 1, 2**31)
    ridge = 0.0 if is_number(ridge) and ridge == 0 else number_between("ridge", ridge, 0, 1e12)
    data, groups = stratified(given, strata)
    require_few_terms(given, groups.names)
    data = with_outcome(data, outcome)
    events = int(data.spells["event"].to_numpy().sum())
    if not events:
        lacking = "deaths" if outcome == "death" else "events"
        raise DataError(f"The data has no {lacking}, so there is no Cox model to fit.")

    formulation = Formulation.of(data, model, max_strata)
    problem = Problem.of(data, formulation, groups)
    values = problem.values.drop(groups.names)
    if missing == "error":
        refuse_missing(values, data.subjects["id"].gather(problem.subject))
    count_formulas = CountFormulas.of(data)
    terms, rows = learn_terms(values, count_formulas.names), problem.rows
    recurs = outcome not in SINGLE_OUTCOMES
    on_grid = recurs and formulation.has_intensity and is_on_grid(rows)
    method = Method(ridge, robust_baseline=model == "ag", on_grid=on_grid)
    solution = solve(rows, problem.design(terms), method, execution)
    # Many fits are read only for their coefficients, so what predicts waits until it is asked for.
    kept, specification = (
        data.without_source(),
        Specification(formulation, terms, groups, method, recurs),
    )
    process = partial(learn_process, kept, specification, solution, execution.quiet)
    forecaster = partial(learn_forecaster, kept, terms, groups, ridge, execution.quiet)
    return CoxFit(
        formulation=formulation,
        terms=terms,
        count_formulas=count_formulas,
        estimate=solution.estimate.with_floored_errors() if ridge else solution.estimate,
        deferred_process=Deferred(process),
        stratum_spans=stratum_spans(rows),
        ridge=ridge,
        subjects=data.subjects.height,
        events=int(rows.events.sum()),
        dropped_events=events - int(rows.events.sum()),
        strata=groups,
        outcome=outcome,
        forecaster=Deferred(forecaster) if outcome == "events" else None,
        training=TrainingSummary.of(given),
    )
