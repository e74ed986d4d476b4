"""Readers of health records, and builders of covariates for `EventData.with_covariates`.

A record dated d affects only times after d. Records from before entry count, and those of
subjects who are not in the cohort are ignored.
"""

from recurtrees.data.records.codes import code_table
from recurtrees.ehr.builders import at_entry, ever, last_value, recent, window_count, window_sum
from recurtrees.ehr.comorbidities import charlson, conditions, elixhauser
from recurtrees.ehr.extract import Extract
from recurtrees.ehr.meds import from_meds
from recurtrees.ehr.mimic import from_mimic
from recurtrees.ehr.omop import from_omop
from recurtrees.ehr.shards import forecast_shards

__all__ = [
    "Extract",
    "at_entry",
    "charlson",
    "code_table",
    "conditions",
    "elixhauser",
    "ever",
    "forecast_shards",
    "from_meds",
    "from_mimic",
    "from_omop",
    "last_value",
    "recent",
    "window_count",
    "window_sum",
]
