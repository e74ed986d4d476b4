"""Format 1's records as format 2's. Both are fixed, so this file never changes."""

import zlib
from typing import Any

import numpy as np
import polars as pl

from recurtrees.storage.schema import Record


def upgrade(record: Record) -> Record:
    model, fit = record["tag"], _untagged(record)
    if model == "bart":
        stays = fit["stays"]
        fit["stays"] = {"lengths": stays["length"].to_numpy(), "longer": stays["longer"].to_numpy()}
        fit["count_formulas"] = {"names": fit.pop("followers")}
        run = {
            key: fit["posterior"]["settings"][key] for key in ("chains", "warmup", "draws", "thin")
        }
        fit["runs"] = pl.DataFrame({"model": "events", **run})
        for posterior in filter(None, (fit["posterior"], fit["entry_posterior"])):
            for draws in filter(None, (posterior["events"], posterior["deaths"])):
                draws["trees"] = posterior["settings"]["trees"]
                draws["values"] = draws["values"][draws["rules"] >> 16 == 65535]
                draws["rules"] = zlib.compress(draws["rules"].tobytes(), level=1)
    elif model == "cox":
        terms = fit["count_formulas"] = fit.pop("count_terms")
        values = terms.pop("by_count")
        if values is not None and values.width:
            terms["values"] = values.with_columns(prior_events=np.arange(values.height))
    return {"model": model, "fit": fit}


def _untagged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _untagged(item) for key, item in value.items() if key != "tag"}
    return type(value)(map(_untagged, value)) if isinstance(value, tuple | list) else value
