"""What expected counts need: events and death given the covariates at entry, and stays."""

from dataclasses import dataclass

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import run_ends, run_starts
from recurtrees._runtime.execution import Job
from recurtrees.cox.estimate import Estimate, Hazard, estimate
from recurtrees.cox.layout import Layout, time_at_risk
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


def learn_process(
    data: EventData, layout: Layout, terms: Terms, events: Estimate, ridge: float, running: Job
) -> Process:
    if any(x.changes.height and x.formula is None for x in data.covariates.values()):
        # Risk that comes with later diagnoses would be lost by freezing the fitted model's input.
        table, values = time_at_risk(refresh_formulas(data.at_entry()))
        rows, x, ridge = layout.arrange(table), terms.design(values), max(ridge, ENTRY_RIDGE)
        events = estimate(table, rows, x, terms.names, running, ridge=ridge)
    has_formulas = any(x.formula is not None for x in data.covariates.values())
    follows_count = layout.model.startswith("pwp") or (layout.model == "ag" and has_formulas)
    deaths, coefficients = _death_model(data, layout, terms, follows_count, running)
    has_stays = not data.spells["at_risk"].all()
    return Process(
        layout.model,
        follows_count or has_stays,
        events.hazard,
        events.coefficients,
        deaths,
        coefficients[: len(terms.scale)],
        float(coefficients[len(terms.scale) :].sum()),
        *(_stays(data) if has_stays else (np.zeros(1), np.zeros(1))),
        float(data.times_of(None).max()),
        layout.tolerance,
    )


def _death_model(
    data: EventData, layout: Layout, terms: Terms, follows_count: bool, running: Job
) -> tuple[Hazard, Floats]:
    """A Cox model on the covariates at entry, over all observed time."""
    if not data.has_deaths:
        never = Hazard(np.array([0, 1], np.uint32), np.array([-np.inf]), np.zeros(1))
        return never, np.zeros(len(terms.scale))
    table = with_history(data.spells).with_columns(pattern="subject")
    subject = table["subject"].to_numpy()
    died = data.subjects["death"].to_numpy()[subject] & run_ends(run_starts(subject))
    x, names = terms.design(entry_values(data)), terms.names
    if follows_count:
        prior = table["prior_events"].to_numpy()
        new = run_starts(subject, prior)
        table = table.with_columns(pattern=new.cumsum(dtype=np.uint32) - 1)
        x, names = np.pad(x, ((0, 0), (0, 1))).take(subject[new], axis=0), [*names, "events"]
        x[:, -1] = np.log1p(prior[new])
    if layout.model == "wlw":
        row, stratum, reached = layout.marginal_copies(table)
        rows = layout.copied(table, row, stratum, died[row] * (1 - reached))
    else:
        rows = Layout("ag", 1, 0).in_total_time(table)._replace(events=died.astype(np.uint32))
    fit = estimate(table, rows, x, names, running, ridge=DEATH_RIDGE, hazard="efron")
    return fit.hazard, fit.coefficients


def _stays(data: EventData) -> tuple[Floats, Floats]:
    """Equally likely lengths of the stay at entry and of one after an event; 0 means no stay."""
    at_entry, after_event = StayLengths.at_entry(data), StayLengths.after_events(data)
    return at_entry.quantiles(STAY_QUANTILES), after_event.quantiles(STAY_QUANTILES)
