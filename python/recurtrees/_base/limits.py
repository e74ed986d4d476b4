"""The largest inputs that are accepted."""

from recurtrees._base.errors import DataError

MAX_SUBJECTS = 100_000_000
MAX_ROWS = 1_000_000_000
MAX_COVARIATES = 4096
MAX_EVENTS_AT_ONCE = 1000
MAX_TIME = 1e15
MAX_PERIODS = 100_000_000_000


def require_at_most(count: float, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise DataError(f"There are {count:,.0f} {what} and the limit is {limit:,}. {advice}")
