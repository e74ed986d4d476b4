"""How `EventData` prints."""

import polars as pl

from recurtrees._base.html import html_table
from recurtrees._tables.frames import first_few
from recurtrees.data.cohort import Cohort

_NAMES_SHOWN = 12


def _facts(data: Cohort) -> dict[str, str]:
    length = pl.col("stop") - pl.col("start")
    events, observed, in_stays = data.spells.select(
        events=pl.col("event").cast(pl.Int64).sum(),
        observed=length.sum(),
        in_stays=length.filter(~pl.col("at_risk")).sum(),
    ).row(0)
    median, longest = data.subjects.select(
        median=(pl.col("exit") - pl.col("entry")).median(), longest=pl.col("exit").max()
    ).row(0)
    unit = "" if data.unit is None else f" {data.unit}s"
    varying = [name for name, x in data.covariates.items() if x.changes.height]
    entrants = (data.with_entrants or data).subjects.height - data.subjects.height
    facts = {
        "subjects": f"{data.subjects.height:,}",
        "entrants": f"{entrants:,} more with no follow-up yet, for forecasts" if entrants else "",
        "scored": "from the column `since` of .subjects on" if "since" in data.subjects else "",
        "events": f"{events:,}",
        "deaths": f"{data.subjects['death'].sum():,}" if data.has_deaths else "",
        "follow-up": f"median {median:,g}{unit}, last exit at {longest:,g}",
        "in stays": f"{in_stays / observed:.1%} of observed time" if in_stays else "",
        "baseline": first_few([x for x in data.covariates if x not in varying], _NAMES_SHOWN),
        "time-varying": first_few(varying, _NAMES_SHOWN),
        "repairs": f"{data.repairs.height:,}, listed in .repairs" if data.repairs.height else "",
    }
    return {label: fact for label, fact in facts.items() if fact}


def as_text(data: Cohort) -> str:
    return "\n".join(["EventData", *(f"  {k:<13}{fact}" for k, fact in _facts(data).items())])


def as_html(data: Cohort) -> str:
    return html_table("EventData", _facts(data).items())
