"""Two public trials with recurrent events, as distributed in the R package survival (Therneau)."""

from importlib.resources import files

import polars as pl

from recurtrees.data.event_data import EventData
from recurtrees.data.read.from_intervals import from_intervals

__all__ = ["bladder", "bladder_frame", "cgd", "cgd_frame"]


def _read(name: str) -> pl.DataFrame:
    return pl.read_csv(files(__name__).joinpath(name).read_bytes())


def bladder_frame() -> pl.DataFrame:
    """The rows behind `bladder`, with 0/1 columns for the two active arms."""
    return _read("bladder.csv")


def bladder() -> EventData:
    """Tumour recurrences and deaths, in months, in the Veterans Administration bladder trial.

    Covariates are the treatment and the initial tumours' number and largest size in cm. Source:
    Byar (1980), by way of `bladder1` in survival, less two subjects with no follow-up.
    """
    return from_intervals(
        bladder_frame(), death="death", covariates=["treatment", "number", "size"]
    )


def cgd_frame() -> pl.DataFrame:
    """The rows behind `cgd`, with a 0/1 column for the active arm."""
    return _read("cgd.csv")


def cgd() -> EventData:
    """Serious infections, in days, in a trial of interferon in chronic granulomatous disease.

    Source: Fleming and Harrington (1991), appendix D.2, by way of `cgd` in survival.
    """
    baseline = ["female", "age", "height", "weight", "autosomal", "steroids", "propylac"]
    return from_intervals(cgd_frame(), covariates=["treatment", *baseline, "hospital"])
