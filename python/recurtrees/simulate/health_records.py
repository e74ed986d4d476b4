"""A synthetic extract of health records, with admissions and deaths from a known model."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.random import Generator

from recurtrees._base.arguments import checked_seed, whole_number
from recurtrees._base.arrays import Flags, Floats
from recurtrees._base.errors import DataWarning
from recurtrees._base.sorted_keys import keys_of
from recurtrees.data.covariate import Covariate
from recurtrees.data.event_data import Builder, EventData
from recurtrees.data.read.from_events import from_events
from recurtrees.ehr import conditions, last_value, recent, window_sum
from recurtrees.simulate.clinic import MOST_OTHER_CODES, Clinic, as_dates
from recurtrees.simulate.simulation import MAX_SIMULATED

_AGE, _HEART_FAILURE = pl.col("age") - 60, pl.col("heart_failure")
_ADMISSION_RATE = 1.3e-4 * pl.Expr.exp(
    0.9 * pl.col("insulin")
    + 0.8 * pl.col("pvd")
    + 0.6 * _HEART_FAILURE
    + 0.2 * (pl.col("a1c").fill_null(0) - 8).clip(0, 4)
    + 0.015 * _AGE
)
_DEATH_RATE = 4e-5 * (0.05 * _AGE + 0.7 * _HEART_FAILURE).exp()
_PER_ADMISSION, _DEATH_PER_ADMISSION, _MOST_COUNTED = 0.35, 0.3, 3
_READMISSION, _READMISSION_DAYS = 1.0, 30


@dataclass(frozen=True, eq=False, repr=False)
class EhrSimulation:
    patients: pl.DataFrame
    """id, age, sex, insurance, enrolled, last_seen, died (a date or null)."""
    admissions: pl.DataFrame
    """id, admitted, discharged. A transfer starts a second row."""
    diagnoses: pl.DataFrame
    """id, date, code (ICD-9-CM)."""
    orders: pl.DataFrame
    """id, date, drug, drug_class (Medi-Span)."""
    bills: pl.DataFrame
    """id, date, charge."""
    labs: pl.DataFrame
    """id, date, test, result."""
    _stays: pl.DataFrame
    _others: pl.DataFrame | None = None

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        names = ["patients", "admissions", "diagnoses", "orders", "bills", "labs"]
        return {name: getattr(self, name) for name in names}

    @cached_property
    def records(self) -> pl.DataFrame:
        """id, time, code, value: diagnoses, orders, bills, labs and any further codes, in the long
        form that `with_features` takes."""
        drug = pl.when(drug="other").then(pl.format("class {}", "drug_class"))
        parts = [
            self.diagnoses.with_columns(code=pl.format("ICD9CM/{}", "code")),
            self.orders.with_columns(
                code=pl.format("DRUG//{}", drug.otherwise(pl.col("drug").cast(pl.String)))
            ),
            self.bills.with_columns(code=pl.lit("CHARGE"), value="charge"),
            self.labs.with_columns(code=pl.format("LAB//{}", "test"), value="result"),
            *([] if self._others is None else [self._others.cast({"code": pl.String})]),
        ]
        rows = pl.concat(parts, how="diagonal").select(
            "id", time="date", code="code", value="value"
        )
        return rows.sort("id", "time", maintain_order=True)

    @cached_property
    def data(self) -> EventData:
        """The cohort with stays, deaths and 20 covariates, built from the tables at first use."""
        labs, orders = self.labs, self.orders
        others = ["hypertension", "renal_disease", "neuropathy", "depression"]
        return self._true_covariates().with_covariates(
            {x: _drug(orders, x) for x in ("metformin", "sulfonylurea")}
            | {x: _lab(labs, x) for x in ("systolic", "creatinine")},
            **conditions(self.diagnoses, version=9, time="date", orders=orders, names=others),
            weight=_lab(labs, "weight", 365),
            height=_lab(labs, "height", None),
            bmi=pl.col("weight") / pl.col("height") ** 2,
            charges_31_90=window_sum(self.bills, time="date", value="charge"),
            charges_91_180=window_sum(self.bills, time="date", value="charge", window=(91, 180)),
        )

    @cached_property
    def truth(self) -> pl.DataFrame:
        """id, start, time, intensity, death_intensity, cumulative_intensity.

        The intensities are each day's probabilities on (start, time], along the subject's own
        history. That of admission is 0 during a stay.
        """
        count = pl.col("prior_events").clip(0, _MOST_COUNTED)
        history = _PER_ADMISSION * count + _READMISSION * pl.col("just_admitted")
        rows = self._true_covariates().with_covariates(
            just_admitted=recent(self._stays, time="admitted", within=_READMISSION_DAYS),
            intensity=1 - (-_ADMISSION_RATE * history.exp()).exp(),
            death_intensity=1 - (-_DEATH_RATE * (_DEATH_PER_ADMISSION * count).exp()).exp(),
        )
        intensity = pl.col("intensity") * pl.col("at_risk")
        return rows.intervals.select(
            "id",
            "start",
            pl.col("stop").alias("time"),
            intensity,
            "death_intensity",
            cumulative_intensity=(intensity * (pl.col("stop") - pl.col("start")))
            .cum_sum()
            .over("id"),
        )

    def _true_covariates(self) -> EventData:
        return _cohort(self.patients, self._stays, self.diagnoses, self.orders, self.labs)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{table.height:,} {name}" for name, table in self.tables.items())
        return f"EhrSimulation({sizes})"


def ehr(n: int = 1000, *, codes: int = 0, seed: int = 0) -> EhrSimulation:
    """Raw tables for `n` patients with diabetes, followed for up to five years, with daily dates.

    With N prior admissions, counted up to 3, the daily rates are

        admission: 0.00013 exp(0.9 insulin + 0.8 pvd + 0.6 heart_failure + 0.015 (age - 60)
                               + 0.2 clip(a1c - 8, 0, 4) + 0.35 N + [admitted in the last 30 days])
        death:     0.00004 exp(0.05 (age - 60) + 0.7 heart_failure + 0.3 N)

    A missing a1c adds nothing, and no other covariate matters. `codes` adds that many further
    codes to `records`, a few common and most rare. They matter no more, and change nothing else
    that a `seed` gives.
    """
    codes = whole_number("codes", codes, 0, MOST_OTHER_CODES)
    n = whole_number("n", n, 1, MAX_SIMULATED)
    rng = np.random.default_rng(checked_seed(seed))
    clinic = Clinic(n, rng)
    patients = clinic.patients().with_columns(died=pl.lit(None, pl.Date))
    diagnoses, orders, labs = clinic.diagnoses(), clinic.orders(), clinic.labs()
    no_stays = patients.clear().select("id", admitted="enrolled", discharged="enrolled")
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        cohort = _cohort(patients, no_stays, diagnoses, orders, labs)
    days, exit, dead = _follow(cohort, rng)

    last_day = as_dates(clinic.enrolled + exit)
    patients = patients.with_columns(
        last_seen=last_day, died=pl.when(pl.Series(dead)).then(last_day)
    )
    patient, admitted, discharged = (column.to_numpy() for column in days)
    discharged = np.where(dead[patient], np.minimum(discharged, exit[patient]), discharged)
    stays = pl.DataFrame(
        {
            "id": patient + 1,
            "admitted": as_dates(clinic.enrolled[patient] + admitted),
            "discharged": as_dates(clinic.enrolled[patient] + discharged),
        }
    )
    charges = stays.select(
        "id", date="discharged", charge=rng.lognormal(9, 0.7, len(stays)).round(2)
    )

    def by_exit(table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(table["date"] <= last_day.gather(table["id"] - 1)).rechunk()

    bills = pl.concat([clinic.bills(), charges])
    diagnoses, orders, bills, labs = map(by_exit, (diagnoses, orders, bills, labs))
    transferred = (rng.random(len(stays)) < 0.1) & (
        admitted + 1 < np.minimum(discharged, exit[patient])
    )
    admissions = _with_transfers(stays, transferred)
    others = by_exit(clinic.others(codes)) if codes else None
    return EhrSimulation(patients, admissions, diagnoses, orders, bills, labs, stays, others)


def _drug(orders: pl.DataFrame, name: str) -> Builder:
    return recent(orders.lazy().filter(drug=name), time="date")


def _lab(labs: pl.DataFrame, name: str, expires: int | None = 180) -> Builder:
    return last_value(labs.lazy().filter(test=name), time="date", value="result", expires=expires)


def _cohort(
    patients: pl.DataFrame,
    stays: pl.DataFrame,
    diagnoses: pl.DataFrame,
    orders: pl.DataFrame,
    labs: pl.DataFrame,
) -> EventData:
    """The cohort with its baseline covariates and those that the rates depend on."""
    data = from_events(
        patients,
        stays,
        entry="enrolled",
        exit="last_seen",
        death="died",
        time="admitted",
        until="discharged",
        covariates=["age", "sex", "insurance"],
    )
    names = ["pvd", "heart_failure"]
    coded = conditions(diagnoses, version=9, time="date", orders=orders, names=names)
    return data.with_covariates(coded, insulin=_drug(orders, "insulin"), a1c=_lab(labs, "a1c"))


class _Rate:
    """A rate's path, prepared for many small look-ups."""

    def __init__(self, path: Covariate) -> None:
        subjects = np.arange(len(path.initial))
        keys = np.concatenate([keys_of(subjects, np.zeros(len(subjects))), path.keys()])
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._values = path.all_values().to_numpy()[order]
        self.highest = np.maximum.reduceat(self._values, np.flatnonzero(self._keys.imag == 0))

    def on(self, subject: np.ndarray, day: Floats) -> Floats:
        return self._values[np.searchsorted(self._keys, keys_of(subject, day)) - 1]


def _follow(cohort: EventData, rng: Generator) -> tuple[pl.DataFrame, Floats, Flags]:
    """Everyone's stays, exit and death, by thinning a Poisson process whose rate bounds both.

    Rates are constant through a day, so rounding times up gives each day 1 - exp(-rate).
    """
    rates = cohort.with_covariates(admission=_ADMISSION_RATE, dying=_DEATH_RATE).covariates
    admission, dying = _Rate(rates["admission"]), _Rate(rates["dying"])
    n, exit = cohort.subjects.height, cohort.subjects["exit"].to_numpy().copy()
    clock, count, dead = np.zeros(n), np.zeros(n), np.zeros(n, np.bool_)
    admitted, discharged = np.full(n, -np.inf), np.zeros(n)
    active, stays = np.arange(n), []
    while len(active):
        history = np.exp(_PER_ADMISSION * np.minimum(count[active], _MOST_COUNTED))
        bound = history * (admission.highest[active] * np.exp(_READMISSION) + dying.highest[active])
        clock[active] += rng.exponential(1 / bound)
        inside = clock[active] < exit[active]
        active, history, bound = active[inside], history[inside], bound[inside]
        day, draw = np.floor(clock[active]) + 1, rng.random(len(active)) * bound

        soon = day - admitted[active] <= _READMISSION_DAYS
        rate = admission.on(active, day) * history * np.exp(_READMISSION * soon)
        before_today = np.minimum(count[active] - (admitted[active] == day), _MOST_COUNTED)
        dies = bound - draw < dying.on(active, day) * np.exp(_DEATH_PER_ADMISSION * before_today)
        exit[active[dies]], dead[active[dies]] = day[dies], True

        enters = (draw < rate) & (day > discharged[active])
        who = active[enters]
        admitted[who], discharged[who] = day[enters], day[enters] + 1 + rng.poisson(3, len(who))
        count[who] += 1
        stays.append(pl.DataFrame({"who": who, "from": admitted[who], "to": discharged[who]}))
    return pl.concat(stays).sort("who", "from"), exit, dead


def _with_transfers(stays: pl.DataFrame, transferred: Flags) -> pl.DataFrame:
    moved, next_day = stays.filter(transferred), pl.col("admitted") + pl.duration(days=1)
    wards = [moved.with_columns(discharged=next_day), moved.with_columns(admitted=next_day)]
    return pl.concat([stays.filter(~transferred), *wards]).sort("id", "admitted")
