"""Forecasts for an extract that is too large to hold, one shard of subjects at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from recurtrees._base.errors import DataError, about
from recurtrees._runtime.distribute import map_tasks
from recurtrees._runtime.execution import Execution, ExecutorLike
from recurtrees._tables.frames import examples
from recurtrees.data.event_data import At, EventData
from recurtrees.data.read.coerce import forecast_data
from recurtrees.ehr.extract import Extract
from recurtrees.fits.fit import Fit
from recurtrees.fits.forecasts import Horizons
from recurtrees.fits.starts import NoStartsError, read_starts


def forecast_shards(
    fit: Fit,
    shards: Iterable[Any],
    read: Callable[[Any], Any],
    horizon: Horizons = None,
    at: At = None,
    *,
    into: str | PathLike[str] | None = None,
    threads: int | None = None,
    executor: ExecutorLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> pl.LazyFrame:
    """`fit.forecast` for each shard in turn, so that memory holds only one shard on each worker.

    Args:
        fit: Any model that forecasts.
        shards: Whatever `read` takes, such as file names. Each subject must be in only one.
        read: Gives a shard's `EventData`, or its `data, records`, to which the fit's features are
            then added. With an executor it runs on the workers.
        horizon: With `at`, `threads` and any other `settings`, as for `forecast`.
        into: A new or empty folder that gets a Parquet file for each shard, which the result scans.
            Without it the forecasts are held in memory.
        executor: Scores the shards side by side, with the same results.
        progress: Whether to show a bar.
    """
    if not isinstance(fit, Fit):
        raise DataError(f"`fit` must be a model, not {type(fit).__name__}. Open it with `rt.load`.")
    several = isinstance(shards, Iterable) and not isinstance(shards, str | pl.DataFrame)
    if not several or not (listed := list(shards)):
        raise DataError(
            '`shards` must list some, as `sorted(Path("data").glob("*.parquet"))` does.'
        )
    folder = None if into is None else _empty_folder(Path(into))
    execution = Execution(threads, progress, executor)
    scoring = _Scoring(
        fit, read, {"horizon": horizon, "at": at, "threads": threads, **settings}, folder
    )
    with execution.job(len(listed), "Forecasting") as running:
        parts = map_tasks(
            executor, _Scoring.forecast, scoring, enumerate(listed), lambda _: running.advance(1)
        )
    frames = [
        pl.scan_parquet(part, glob=False) if isinstance(part, Path) else part.lazy()
        for part in parts
        if part is not None
    ]
    if not frames:
        raise DataError(
            "No subject of any shard is alive and under observation at `at`. "
            "Leave `at` out to start from each exit."
        )
    _refuse_shared_subjects(frames)
    return pl.concat(frames, how="vertical_relaxed")


@dataclass(frozen=True, eq=False)
class _Scoring:
    fit: Any
    read: Callable[[Any], Any]
    arguments: dict[str, Any]
    folder: Path | None

    def forecast(self, numbered: tuple[int, Any]) -> pl.DataFrame | Path | None:
        number, shard = numbered
        with about(f"Shard {shard if isinstance(shard, str | PathLike) else number}"):
            data = self._cohort(shard)
            if not _has_starts(data, self.arguments["at"]):
                return None
            rows: pl.DataFrame = self.fit.forecast(data, progress=False, **self.arguments)
        if self.folder is None:
            return rows
        path = self.folder / f"{number:05}.parquet"
        rows.write_parquet(path)
        return path

    def _cohort(self, shard: Any) -> EventData:
        match self.read(shard):
            case EventData() as data:
                return data
            case Extract(data, records) | (EventData() as data, records):
                return data.with_features(records, like=self.fit) if self.fit.recipes else data
            case other:
                raise DataError(
                    f"`read` must return EventData or `data, records`, not {type(other).__name__}."
                )


def _has_starts(data: EventData, at: At) -> bool:
    """To have none is an error for a whole cohort, but a shard may hold only old cases."""
    try:
        read_starts(forecast_data(data), at)
    except NoStartsError:
        return False
    return True


def _empty_folder(folder: Path) -> Path:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(
            f"{folder} is not an empty folder, and old forecasts would mix with the new. "
            "Give `into` a new one, such as one named for the day."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def _refuse_shared_subjects(frames: list[pl.LazyFrame]) -> None:
    each = [frame.select(pl.col("id").unique()) for frame in frames]
    ids = pl.concat(each, how="vertical_relaxed").collect().to_series()
    if ids.n_unique() < len(ids):
        raise DataError(
            f"Subjects {examples(ids.filter(ids.is_duplicated()).sort())} are in several shards, "
            "so each forecast saw only part of their records. Split the extract by subject."
        )
