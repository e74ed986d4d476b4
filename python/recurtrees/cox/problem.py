"""A cohort as the arrays of one model's partial likelihood."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.sorted_keys import run_starts
from recurtrees.cox.estimate import Design
from recurtrees.cox.formulation import Formulation, Rows, time_at_risk
from recurtrees.cox.outcomes import ends_in_death
from recurtrees.cox.strata import Strata
from recurtrees.data.cohort import entry_values
from recurtrees.data.event_data import EventData
from recurtrees.features.design import Terms, require_fixed


class Problem(NamedTuple):
    rows: Rows
    values: pl.DataFrame
    """The covariates that the rows' patterns point to."""
    subject: np.ndarray
    """Of each pattern."""

    @staticmethod
    def of(data: EventData, formulation: Formulation, strata: Strata) -> "Problem":
        if formulation.model == "ghosh_lin":
            require_fixed(data, "The Ghosh-Lin model")
            spells, values = data.spells, entry_values(data)
            subject = np.arange(values.height, dtype=np.uint32)
            rows = Rows.plain(spells.with_columns(pattern="subject"))
            rows = rows._replace(died=ends_in_death(data, spells["subject"]))
        else:
            table, values = time_at_risk(data)
            subject = table["subject"].to_numpy()[run_starts(table["pattern"].to_numpy())]
            rows = formulation.arrange(table)
        return Problem(rows.within(strata.numbers(values), strata.size), values, subject)

    def design(self, terms: Terms) -> Design:
        return Design(terms.design(self.values), self.subject, terms.names)
