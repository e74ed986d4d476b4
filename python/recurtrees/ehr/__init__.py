"""Covariates from tables of dated records, for `EventData.with_covariates`.

A record dated d affects only times after d. Records from before entry count, and those of
subjects who are not in the cohort are ignored.
"""

from recurtrees.ehr.builders import at_entry, ever, last_value, recent, window_count, window_sum
from recurtrees.ehr.codes import code_table
from recurtrees.ehr.comorbidities import conditions

__all__ = [
    "at_entry",
    "code_table",
    "conditions",
    "ever",
    "last_value",
    "recent",
    "window_count",
    "window_sum",
]
