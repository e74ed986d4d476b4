"""Running builders, so that their errors, repairs and empty matches bear their names."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from recurtrees._base.errors import about, warn
from recurtrees._tables.frames import first_few
from recurtrees.data.cohort import Cohort, SomeCohort
from recurtrees.data.covariate import Covariate

MOST_NAMED = 10


class Built(NamedTuple):
    covariate: Covariate
    unmatched: str | None = None
    """Why no record was found, if none was."""
    repairs: tuple[pl.DataFrame, ...] = ()
    """Builders that share a table return the very same frames."""


class RecordBuilder(ABC):
    """A builder that can say what became of its records."""

    @abstractmethod
    def built(self, data: Cohort) -> Built: ...

    def build(self, data: Cohort) -> Covariate:
        return self.built(data).covariate


def run(builder: Any, data: Cohort) -> Built:
    return builder.built(data) if isinstance(builder, RecordBuilder) else Built(builder.build(data))


class BuildReport:
    """For the builders of one call, so that each kind of finding gets one warning."""

    def __init__(self) -> None:
        self._unmatched: dict[str, list[str]] = defaultdict(list)
        self._repairs: dict[int, pl.DataFrame] = {}

    def build(self, name: str, builder: Any, data: Cohort) -> Covariate:
        with about(f"Covariate {name!r}"):
            built = run(builder, data)
        if built.unmatched is not None:
            self._unmatched[built.unmatched].append(repr(name))
        self._repairs |= {id(frame): frame for frame in built.repairs if frame.height}
        return built.covariate

    def finish(self, data: SomeCohort) -> SomeCohort:
        """Warn, and add the repairs to the data's."""
        if self._unmatched:
            causes = (
                f"{first_few(names, MOST_NAMED)}: {why}." for why, names in self._unmatched.items()
            )
            warn(f"Covariates that match no record are 0 or missing for all. {' '.join(causes)}")
        if not self._repairs:
            return data
        found = pl.concat(self._repairs.values())
        warn(
            f"The input needed repairs: {found.height:,} {found['rule'][0]}. "
            "They are listed in `.repairs`."
        )
        return replace(data, repairs=pl.concat([data.repairs, found]).sort(pl.all()))
