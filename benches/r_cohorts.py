"""Public cohorts with recurrent events, exported from the R packages survival and mets.

NAFLD is of Allen et al. (2018), HF-ACTION of O'Connor et al. (2009) and rhDNase of Fuchs et al.
(1994). The first use needs Rscript, and leaves the tables in benches/output.
"""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
import recurtrees as rt

OUTPUT = Path(__file__).parent / "output"
CARDIOVASCULAR = ["afib", "ang/isc", "cardiac arrest", "heart failure", "MI", "stroke"]


class Task(NamedTuple):
    load: Callable
    """Gives the cohort with its fixed covariates, and builders of some that change."""
    horizon: float
    later: tuple[float, ...]
    """The times, besides entry, from which forecasts start."""


def exported(package, collection, name):
    path = OUTPUT / f"{name}.csv"
    if not path.exists():
        OUTPUT.mkdir(exist_ok=True)
        script = f'data({collection}, package = "{package}"); '
        script += f"write.csv({name}, commandArgs(TRUE)[1], row.names = FALSE)"
        subprocess.run(["Rscript", "-e", script, path], check=True)
    return pl.read_csv(path, null_values="NA", infer_schema_length=None)


def nafld(outcome):
    """Olmsted County's records. The events are days with a cardiovascular diagnosis, or with a
    test of HDL cholesterol."""
    people = exported("survival", "nafld", "nafld1").rename({"futime": "exit"})
    labs, diagnoses = (
        exported("survival", "nafld", f"nafld{k}").rename({"days": "time"}) for k in (2, 3)
    )
    diagnoses = diagnoses.drop_nulls("time")
    cardiovascular = diagnoses.filter(pl.col("event").is_in(CARDIOVASCULAR))
    days = labs.filter(test="hdl") if outcome == "tests" else cardiovascular
    events = days.join(people, "id").filter(pl.col("time").is_between(0, "exit", "right"))
    data = rt.from_events(
        people, events["id", "time"].unique(), death="status", covariates=["age", "male", "bmi"]
    )
    changing = {
        f"had {name}": rt.ehr.ever(diagnoses.filter(event=name))
        for name in sorted(set(diagnoses["event"]))
    }
    for test in ("hdl", "sbp"):
        values = labs.filter(test=test).group_by("id", "time").agg(pl.col("value").mean())
        changing[test] = rt.ehr.last_value(values, expires=365)
    changing["recent labs"] = rt.ehr.window_count(labs, window=(1, 180))
    data = data.with_covariates({name: rt.ehr.at_entry(x) for name, x in changing.items()})
    return data, changing


def hf_action():
    """Hospitalisations and deaths in a trial of exercise training, in days."""
    days = (pl.col("time") * 365.25).round().clip(1).cast(pl.Int64)
    rows = exported("mets", "hfactioncpx12", "hfactioncpx12").with_columns(days)
    people = rows.group_by("id").agg(
        pl.col("trt").first(), exit=pl.col("time").max(), died=(pl.col("status") == 2).any()
    )
    events = rows.filter(status=1)["id", "time"].unique()
    return rt.from_events(people, events, death="died", covariates="trt"), recent_events(events)


def rhdnase():
    """Courses of intravenous antibiotics in cystic fibrosis, during which no other can start."""
    rows = exported("survival", "rhDNase", "rhDNase")
    followed = pl.col("end.dt").str.to_date() - pl.col("entry.dt").str.to_date()
    people = rows.select("id", "trt", "fev", exit=followed.dt.total_days()).unique()
    events = rows.select("id", time="ivstart", until="ivstop").drop_nulls()
    data = rt.from_events(people, events, until="until", covariates=["trt", "fev"])
    return data, recent_events(events)


def recent_events(events):
    return {f"last {days}": rt.ehr.window_count(events, window=(1, days)) for days in (30, 90)}


TASKS = {
    "nafld_diagnoses": Task(partial(nafld, "diagnoses"), 1095, (1095, 2190)),
    "nafld_tests": Task(partial(nafld, "tests"), 730, (730, 1825)),
    "hf_action": Task(hf_action, 365, (180, 365, 730)),
    "rhdnase": Task(rhdnase, 60, (45, 90)),
    "bladder": Task(lambda: (rt.datasets.bladder(), {}), 12, (6, 12, 24)),
    "cgd": Task(lambda: (rt.datasets.cgd().drop_covariates("hospital"), {}), 120, (60, 150)),
}
