"""What expected counts need: events and death given the covariates at entry, and stays."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import run_starts
from recurtrees._runtime.execution import Execution
from recurtrees.cox.estimate import Design, Hazard, Method, Solution, solve
from recurtrees.cox.formulation import Formulation, Rows
from recurtrees.cox.outcomes import ends_in_death
from recurtrees.cox.problem import Problem
from recurtrees.cox.strata import Strata
from recurtrees.data.cohort import entry_values
from recurtrees.data.event_data import EventData
from recurtrees.data.formulas import refresh_formulas
from recurtrees.data.history import with_history
from recurtrees.data.stay_lengths import StayLengths
from recurtrees.features.design import Terms

# A prior standard deviation of 0.5 per standard deviation, so that a few deaths are enough.
DEATH_RIDGE = 4.0
# Slight, but a condition that nobody has at entry still gets a coefficient: zero.
ENTRY_RIDGE = 1.0
STAY_QUANTILES = 2000
# Events lie on a grid if this many share a time on average, and the times are not too many.
GRID_TIES, MOST_GRID_TIMES = 2, 50_000


class Specification(NamedTuple):
    formulation: Formulation
    terms: Terms
    strata: Strata
    method: Method
    recurs: bool


@dataclass(frozen=True, eq=False)
class Process:
    model: str
    feedback: bool
    """Whether an event changes the chance of the next, through the count or a stay."""
    events: Hazard
    event_coefficients: Floats
    deaths: Hazard
    death_coefficients: Floats
    death_by_count: float
    """The coefficient of log(1 + prior events) in the death model."""
    entry_stays: Floats
    event_stays: Floats
    horizon: float
    tolerance: float
    jumps: str = "count"
    """What a relative risk times a jump of `events` is: a mean "count", or on a grid the "chance"
    or the "hazard" of the one event that a time can hold."""

    def of_stratum(self, stratum: int, strata: int) -> "Process":
        events, deaths = (hazard.part(stratum, strata) for hazard in (self.events, self.deaths))
        return replace(self, events=events, deaths=deaths)


def is_on_grid(rows: Rows) -> bool:
    """Whether many subjects have their events at the same times, and none has two at once."""
    if rows.events.max(initial=0) != 1:
        return False
    times = pl.Series(rows.stop[rows.events > 0])
    return times.n_unique() <= min(len(times) / GRID_TIES, MOST_GRID_TIMES)


def learn_process(
    data: EventData, specification: Specification, events: Solution, execution: Execution
) -> Process:
    formulation, terms, strata, method, recurs = specification
    if any(x.changes.height and x.formula is None for x in data.covariates.values()):
        # Risk that comes with later diagnoses would be lost by freezing the fitted model's input.
        problem = Problem.of(refresh_formulas(data.at_entry()), formulation, strata)
        refit = Method(max(method.ridge, ENTRY_RIDGE), on_grid=method.on_grid)
        events = solve(problem.rows, problem.design(terms), refit, execution)
    # An outcome that happens once is the first event of the marginal model.
    model = formulation.model if recurs else "wlw"
    has_formulas = any(x.formula is not None for x in data.covariates.values())
    follows_count = model.startswith("pwp") or (model == "ag" and has_formulas)
    deaths, coefficients = _death_model(data, specification, follows_count, execution)
    has_stays = model != "ghosh_lin" and not data.spells["at_risk"].all()
    return Process(
        model,
        follows_count or has_stays,
        events.grouped or events.estimate.hazard,
        events.estimate.coefficients,
        deaths,
        coefficients[: len(terms.scale)],
        float(coefficients[len(terms.scale) :].sum()),
        *(_stays(data) if has_stays else (np.zeros(1), np.zeros(1))),
        float(data.times_of(None).max()),
        formulation.tolerance,
        "hazard" if events.grouped else "chance" if method.on_grid else "count",
    )


def _death_model(
    data: EventData, specification: Specification, follows_count: bool, execution: Execution
) -> tuple[Hazard, Floats]:
    """A Cox model on the covariates at entry, over all observed time."""
    formulation, terms, strata = specification[:3]
    # The Ghosh-Lin mean allows for death already.
    if not data.has_deaths or formulation.model == "ghosh_lin":
        slots = np.arange(strata.size + 1, dtype=np.uint32)
        never = Hazard(slots, np.full(strata.size, -np.inf), np.zeros(strata.size))
        return never, np.zeros(len(terms.scale))
    table, values = with_history(data.spells).with_columns(pattern="subject"), entry_values(data)
    died = ends_in_death(data, table["subject"])
    design = Design(terms.design(values), np.arange(values.height, dtype=np.uint32), terms.names)
    if follows_count:
        subject, prior = table["subject"].to_numpy(), table["prior_events"].to_numpy()
        new = run_starts(subject, prior)
        table = table.with_columns(pattern=new.cumsum(dtype=np.uint32) - 1)
        x = np.pad(design.x, ((0, 0), (0, 1))).take(subject[new], axis=0)
        x[:, -1] = np.log1p(prior[new])
        design = Design(x, subject[new], [*terms.names, "events"])
    if formulation.model == "wlw":
        row, stratum, reached = formulation.marginal_copies(table)
        rows = formulation.copied(table, row, stratum, died[row] * (1 - reached))
    else:
        reached = table["event"].to_numpy() * (not specification.recurs)
        rows = Rows.plain(table)._replace(events=died.astype(np.uint32))
    # Whoever has the awaited event is no longer at risk of a death at the same time.
    rows = rows._replace(stop=np.where(reached, np.nextafter(rows.stop, rows.start), rows.stop))
    rows = rows.within(strata.numbers(values)[design.subject], strata.size)
    solution = solve(rows, design, Method(DEATH_RIDGE), execution)
    return solution.efron, solution.estimate.coefficients


def _stays(data: EventData) -> tuple[Floats, Floats]:
    """Equally likely lengths of the stay at entry and of one after an event; 0 means no stay."""
    at_entry, after_event = StayLengths.at_entry(data), StayLengths.after_events(data)
    return at_entry.quantiles(STAY_QUANTILES), after_event.quantiles(STAY_QUANTILES)
