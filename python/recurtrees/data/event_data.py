"""The validated cohort that every model takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from recurtrees._base.arguments import event_times
from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._base.limits import MAX_ROWS, require_at_most
from recurtrees._base.sorted_keys import keys_of
from recurtrees._tables.columns import check_covariate_names
from recurtrees._tables.frames import Frame, require_columns
from recurtrees._tables.units import Length
from recurtrees.data import display, formulas, lookup, periods, subsets
from recurtrees.data.cohort import Cohort, for_everyone
from recurtrees.data.covariate import Covariate
from recurtrees.data.lookup import At
from recurtrees.data.periods import Grid
from recurtrees.data.records import features
from recurtrees.data.records.recipe import HasRecipes
from recurtrees.data.records.report import BuildReport

__all__ = ["At", "Builder", "Covariate", "EventData"]


@runtime_checkable
class Builder(Protocol):
    """Makes a covariate from dated records. See `recurtrees.ehr`."""

    def build(self, data: "EventData") -> Covariate: ...


@dataclass(frozen=True, eq=False, repr=False)
class EventData(Cohort):
    """Subjects, their events and their covariates. Build it with `from_events` or
    `from_intervals`."""

    @property
    def intervals(self) -> pl.DataFrame:
        """id, start, stop, event, death, at_risk and the covariates, cut at every change."""
        return periods.intervals(self)

    def person_periods(
        self, grid: Grid | Length = None, at_risk_only: bool = True, *, start: bool = False
    ) -> pl.LazyFrame:
        """id, time, since_event, prior_events, event and the covariates in force at `time`.

        `grid` is a period width or a list of times; by default it is every distinct entry, event,
        discharge and exit time. A subject's own events, discharges and exit always end a period,
        so none is lost. `start=True` adds each period's start, and `at_risk_only=False` adds the
        periods inside stays, with an `at_risk` column.
        """
        return periods.person_periods(self, grid, bool(at_risk_only), bool(start))

    def with_covariates(
        self,
        covariates: Mapping[str, Builder | pl.Expr] | None = None,
        /,
        **named: Builder | pl.Expr,
    ) -> "EventData":
        """Add or replace covariates, in order, from `rt.ehr` builders or Polars expressions.

        Give them in the mapping `covariates`, or as `named` arguments such as
        `frequent=pl.col("prior_events") >= 3`. An expression can use `prior_events` and any
        covariate that comes before it.
        """
        if not isinstance(covariates, Mapping | None):
            raise DataError("Name each covariate, as in `with_covariates(name=...)`.")
        recipes = {**(covariates or {}), **named}
        check_covariate_names({*self.covariates, *recipes})
        report = BuildReport()
        add = partial(_with_covariate, report)
        return for_everyone(self, lambda data: report.finish(reduce(add, recipes.items(), data)))

    def with_features(
        self,
        records: Frame,
        *,
        time: str | None = None,
        code: str | None = None,
        value: str | None = None,
        id: str | None = None,
        like: HasRecipes | None = None,
        recent: Length | Iterable[Length] | None = None,
        min_subjects: int | None = None,
        max_codes: int | None = None,
        icd: int | None = None,
        prefix: str | None = None,
    ) -> "EventData":
        """Add covariates for every common code in `records`, chosen without the outcome.

        A code gives an ever flag, or its latest value if it is measured, and a recent count. ICD
        codes roll up to their categories, and give the Charlson and Elixhauser scores.

        Args:
            time: With `code`, `value` and `id`, the columns of `records`. By default they have
                these names, or those of training. `value` may be absent, and `id` is the cohort's.
            like: A fit, or a cohort, whose features are rebuilt instead of chosen.
            recent: The counts' window, or several. By default 180 days, or with times in no stated
                unit, a tenth of the median follow-up.
            min_subjects: How many must have a code. By default 1%, and at least 5.
            max_codes: How many of the commonest codes are kept. By default 300.
            icd: 9 or 10 if codes such as 4280 or I509 are ICD diagnoses, or False if none is.
            prefix: Begins each name, to keep apart the features of several tables.
        """
        columns = features.RecordColumns(time, code, value, id)
        options = features.FeatureOptions(recent, min_subjects, max_codes, icd, prefix)
        return for_everyone(
            self, lambda data: features.with_features(data, records, columns, like, options)
        )

    def drop_covariates(self, *names: str) -> "EventData":
        """Without the covariates in `names`, such as those that served only to compute another."""
        require_columns(list(self.covariates), names, "the covariates")
        kept = {name: x for name, x in self.covariates.items() if name not in names}
        for name, formula in formulas.formulas_in_order(kept).items():
            if needed := sorted(set(names).intersection(formula.meta.root_names())):
                raise DataError(
                    f"Covariate {name!r} follows `prior_events` and needs {needed} to do so."
                )
        return for_everyone(
            self, lambda data: replace(data, covariates={n: data.covariates[n] for n in kept})
        )

    def covariates_on_grid(self, grid: Length | Iterable[float]) -> "EventData":
        """Covariates read at entry and at the start of each period, and held through it.

        `grid` is a period width or a list of times. This bounds the changes per subject and reads
        nothing early. Covariates that depend on `prior_events` still change at events.
        """
        times = periods.grid_times(self, grid)

        def on_grid(data: EventData) -> EventData:
            covariates = {
                name: x if x.formula is not None else periods.read_on_grid(data, x, times)
                for name, x in data.covariates.items()
            }
            return formulas.refresh_formulas(replace(data, covariates=covariates))

        return for_everyone(self, on_grid)

    def at_entry(self) -> "EventData":
        """With every covariate frozen at its value at entry."""
        return replace(
            self,
            covariates={name: x.frozen() for name, x in self.covariates.items()},
            with_entrants=self.with_entrants and self.with_entrants.at_entry(),
        )

    def filter(self, *conditions: pl.Expr, **equal_to: object) -> "EventData":
        """The subjects who meet every condition, such as `pl.col("age") > 65` or `sex="F"`.

        `conditions` and `equal_to` can name covariates, which are read at entry, and any column of
        the subjects table.
        """
        listed = [*conditions, *(pl.col(name).eq(value) for name, value in equal_to.items())]
        return for_everyone(self, lambda data: subsets.matching(data, listed))

    def until(self, when: At) -> "EventData":
        """The cohort as it was known at `when`: a date, a time, or a column or frame of them.

        Later events, discharges, deaths, covariate changes and entrants are unknown, so a stay
        that goes on is open. What happens at `when` itself is known.
        """
        return for_everyone(self, lambda data: subsets.known_until(data, when))

    def since(self, when: At) -> "EventData":
        """The follow-up after `when`, to score a model that was fitted on `until(when)`.

        It holds the subjects who are observed after then, later entrants included. Their earlier
        events stay as history, and `subjects["since"]` is where each one's scoring starts.
        """
        return subsets.followed_since(self, when)

    def covariates_after(
        self, times: ArrayLike, prior_events: ArrayLike | None = None
    ) -> pl.DataFrame:
        """The values in force just after `times`, which has one time for each subject.

        There is a row per subject. With `prior_events`, covariates that depend on the count are
        evaluated at that count.
        """
        count = self.subjects.height
        keys = keys_of(np.arange(count), np.nan_to_num(np.asarray(times, np.float64), nan=-np.inf))
        rows = pl.DataFrame({n: x.values_at(keys, after=True) for n, x in self.covariates.items()})
        if prior_events is None or not self.covariates:
            return rows
        counts = np.broadcast_to(prior_events, count).astype(np.int64)
        return formulas.at_count(self, rows, pl.Series(counts))

    def times_of(self, at: At) -> Floats:
        """Each subject's time since time zero, or NaN where it has none.

        `at` is None for exit, a time, a calendar date, the name of a column in the subjects
        table, or a frame with `id` and one column of times or dates.
        """
        return lookup.times_of(self, at)

    def subject_column(self, name: str) -> pl.Series:
        """The column `name`, a row per subject: a covariate's value at entry, or any column of the
        subjects table.
        """
        return lookup.subject_column(self, name)

    def with_events(self, times: Iterable[float]) -> "EventData":
        """Everyone alive and observed from time zero, with events at exactly these `times` and no
        stays.
        """
        events, ties = np.unique(event_times(times), return_counts=True)
        count = self.subjects.height
        require_at_most(count * (len(events) + 1), MAX_ROWS, "spells", "List fewer events.")
        exits = np.maximum(self.subjects["exit"].to_numpy(), events.max(initial=0))
        repeats = np.append(ties, 0).astype(np.uint32)
        spells = pl.DataFrame(
            {
                "subject": np.repeat(np.arange(count, dtype=np.uint32), len(repeats)),
                "start": np.tile(np.append(0.0, events), count),
                "stop": np.column_stack([np.tile(events, (count, 1)), exits]).ravel(),
                "event": np.tile(repeats, count),
            }
        )
        data = replace(
            self,
            subjects=self.subjects.with_columns(entry=0.0, exit=exits, death=False, in_stay=False),
            spells=spells.filter(pl.col("stop") > pl.col("start"))
            .with_columns(at_risk=True)
            .rechunk(),
            with_entrants=None,
        )
        return formulas.refresh_formulas(data)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def _with_covariate(
    report: BuildReport, data: EventData, named: tuple[str, Builder | pl.Expr]
) -> EventData:
    name, recipe = named
    if isinstance(recipe, pl.Expr):
        covariate = formulas.derive(data, name, recipe)
    elif isinstance(recipe, Builder):
        covariate = report.build(name, recipe, data)
    else:
        raise DataError(
            f"Covariate {name!r} must be a Polars expression or an `rt.ehr` builder, "
            f"not {type(recipe).__name__}."
        )
    changed = replace(data, covariates={**data.covariates, name: covariate})
    return formulas.refresh_formulas(changed) if name in data.covariates else changed
