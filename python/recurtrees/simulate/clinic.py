"""Synthetic patients and the records of their clinic visits."""

from datetime import date

import numpy as np
import polars as pl
from numpy.random import Generator

from recurtrees._base.arrays import Floats
from recurtrees._base.sorted_keys import Positions
from recurtrees.data.records.codes import code_table

FIRST_DAY = (date(2007, 1, 1) - date(1970, 1, 1)).days
LOOK_BACK, LONGEST = 365, 1826
DAYS_BETWEEN_VISITS = 150

# The mean, the spread between patients and between visits, and the share of visits with a result.
TESTS = {
    "a1c": (7.5, 1.3, 0.5, 0.8),
    "systolic": (132, 12, 9, 0.8),
    "diastolic": (77, 7, 6, 0.8),
    "weight": (92, 16, 2, 0.7),
    "height": (1.7, 0.09, 0.005, 0.3),
    "pulse": (76, 8, 7, 0.3),
    "temperature": (36.7, 0.2, 0.3, 0.2),
    "respirations": (17, 1.5, 1.5, 0.2),
    "creatinine": (1.1, 0.2, 0.1, 0.4),
    "sodium": (139, 2, 2, 0.25),
    "potassium": (4.3, 0.3, 0.3, 0.25),
    "bicarbonate": (26, 2, 2, 0.2),
    "bun": (18, 4, 3, 0.2),
    "calcium": (9.4, 0.3, 0.3, 0.2),
    "chloride": (102, 2, 2, 0.2),
}
# How often these are coded, beside a weight of 1 for one code of each of the paper's conditions.
COMMON_CODES = {"250.00": 500, "401.9": 80, "272.4": 80, "V70.0": 60, "443.9": 14, "428.0": 12}
# The share of patients who come to take each diabetes drug, which are all in Medi-Span class 27.
DRUGS = {"insulin": 0.4, "metformin": 0.5, "sulfonylurea": 0.25}
# Further codes: how many a visit has, and the share of them that repeat a patient's own few.
MOST_OTHER_CODES, OTHERS_AT_A_VISIT, OWN_CODES, OWN_SHARE = 48_000, 10, 8, 0.5
# ICD-9-CM's categories of injury, none of which is part of a condition.
INJURIES = range(800, 960)


def as_dates(days: Floats | Positions) -> pl.Series:
    return pl.Series(days.astype(np.int32)).cast(pl.Date)


def _labels(names: list[str], chosen: Positions) -> pl.Series:
    return pl.Series(names, dtype=pl.Enum(sorted(set(names)))).gather(chosen)


def _other_code(rank: int) -> str:
    """Injuries, drugs and tests in turn."""
    number, kind = divmod(rank, 3)
    detail, category = divmod(number, len(INJURIES))
    return (f"ICD9CM/{INJURIES[category]}.{detail:02}", f"DRUG//{number}", f"LAB//{number}")[kind]


def _one_code_each(system: str) -> list[str]:
    papers = (pl.col("group") != "elixhauser") & ~pl.col("condition").is_in(["diabetes", "aids"])
    first = code_table().filter(papers, system=system)["codes"].list.first()
    return first.str.replace(":.*", "").str.replace_all("x", "0").to_list()


class Clinic:
    """Patients, with visits from a year before enrolment until they would leave if they lived."""

    def __init__(self, n: int, rng: Generator) -> None:
        self.rng = rng
        self.enrolled = FIRST_DAY + rng.integers(0, 730, n)
        self.follow_up = np.minimum(np.ceil(30 + rng.exponential(2600, n)), LONGEST)
        span = self.follow_up + LOOK_BACK
        self.patient = np.repeat(np.arange(n), rng.poisson(span / DAYS_BETWEEN_VISITS))
        since = np.floor(rng.random(len(self.patient)) * span[self.patient]) - LOOK_BACK
        order = np.argsort(self.patient * (LONGEST + LOOK_BACK) + since, kind="stable")
        self.since_enrolment = since[order]
        days = as_dates(self.enrolled[self.patient] + self.since_enrolment)
        self.visits = pl.DataFrame({"id": self.patient + 1, "date": days})

    def _some_visits(self, share: float | Floats) -> Positions:
        return np.flatnonzero(self.rng.random(len(self.patient)) < share)

    def patients(self) -> pl.DataFrame:
        rng, n = self.rng, len(self.enrolled)
        insurers = ["commercial", "medicaid", "medicare"]
        return pl.DataFrame(
            {
                "id": np.arange(1, n + 1),
                "age": rng.normal(60, 12, n).clip(21, 95).astype(np.int64),
                "sex": _labels(["F", "M"], rng.integers(0, 2, n)),
                "insurance": _labels(insurers, rng.choice(3, n, p=[0.45, 0.15, 0.4])),
                "enrolled": as_dates(self.enrolled),
                "last_seen": as_dates(self.enrolled + self.follow_up),
            }
        )

    def diagnoses(self) -> pl.DataFrame:
        weights = dict.fromkeys(_one_code_each("icd9"), 1) | COMMON_CODES
        visit = np.repeat(np.arange(len(self.patient)), self.rng.poisson(1.3, len(self.patient)))
        shares = np.array(list(weights.values())) / sum(weights.values())
        chosen = self.rng.choice(len(weights), len(visit), p=shares)
        return self.visits[visit].with_columns(code=_labels(list(weights), chosen))

    def orders(self) -> pl.DataFrame:
        rng, n = self.rng, len(self.enrolled)
        others = _one_code_each("drug_class")
        visits = [self._some_visits(0.12)]
        chosen = [rng.integers(0, len(others), len(visits[0]))]
        for index, share in enumerate(DRUGS.values(), start=len(others)):
            starts = np.where(rng.random(n) < share, rng.uniform(-1500, 1200, n), np.inf)
            visits.append(self._some_visits(0.9 * (self.since_enrolment > starts[self.patient])))
            chosen.append(np.full(len(visits[-1]), index))
        drug = np.concatenate(chosen)
        return self.visits[np.concatenate(visits)].with_columns(
            drug=_labels(["other"] * len(others) + list(DRUGS), drug),
            drug_class=_labels(others + ["27"] * len(DRUGS), drug),
        )

    def bills(self) -> pl.DataFrame:
        return self.visits.with_columns(
            charge=self.rng.lognormal(5.5, 0.8, len(self.patient)).round(2)
        )

    def labs(self) -> pl.DataFrame:
        results = []
        for index, (mean, between, within, share) in enumerate(TESTS.values()):
            visit = self._some_visits(share)
            usual = self.rng.normal(mean, between, len(self.enrolled))[self.patient[visit]]
            results.append(
                self.visits[visit].with_columns(
                    test=_labels(list(TESTS), np.full(len(visit), index)),
                    result=self.rng.normal(usual, within).clip(min=mean / 3).round(2),
                )
            )
        return pl.concat(results)

    def others(self, codes: int) -> pl.DataFrame:
        """Records of codes whose frequencies follow Zipf's law."""
        rng, weights = self.rng, 1 / np.arange(1, codes + 1)
        counts = rng.poisson(OTHERS_AT_A_VISIT, len(self.patient))
        visit = np.repeat(np.arange(len(self.patient)), counts)
        chosen = rng.choice(codes, len(visit), p=weights / weights.sum())
        own = rng.choice(codes, (len(self.enrolled), OWN_CODES), p=weights / weights.sum())
        repeated = own[self.patient[visit], rng.integers(0, OWN_CODES, len(visit))]
        chosen = np.where(rng.random(len(visit)) < OWN_SHARE, repeated, chosen)
        code = _labels([_other_code(rank) for rank in range(codes)], chosen)
        result = np.where(chosen % 3 == 2, rng.lognormal(chosen % 5, 0.3).round(2), np.nan)
        return self.visits[visit].with_columns(code=code, value=pl.Series(result, nan_to_null=True))
