"""What every fitted model can do."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from recurtrees._base.arguments import Times, sorted_times
from recurtrees._base.errors import DataError
from recurtrees._base.html import html_table
from recurtrees._tables.frames import Frame
from recurtrees.data.event_data import EventData
from recurtrees.data.records.recipe import Recipe
from recurtrees.features import drift
from recurtrees.features.training import TrainingSummary
from recurtrees.storage import models


class Fit(ABC):
    """An immutable fitted model. Subclasses are frozen dataclasses of plain values."""

    training: TrainingSummary = TrainingSummary()

    @property
    @abstractmethod
    def covariate_names(self) -> Sequence[str]:
        """The columns that `predict` needs in a plain frame."""

    @abstractmethod
    def summary(self) -> pl.DataFrame:
        """item, value: the model's settings and results, as text."""

    @abstractmethod
    def predict(
        self, data: Any, times: Times, *, threads: int | None = None, progress: bool = True
    ) -> pl.DataFrame:
        """id, time, mean: expected events from time zero to each of `times`, given the covariates
        at entry.

        `data` is a cohort or a frame of covariates. `threads` does not change the result, and
        `progress` shows a bar.
        """

    @property
    def recipes(self) -> tuple[Recipe, ...]:
        """What `with_features` chose for the training data, for its `like=`."""
        return self.training.recipes

    def drift(self, data: EventData | Frame) -> pl.DataFrame:
        """variable, training, now, distance, level, missing_training, missing_now, alert: how the
        covariates of `data`, at each subject's exit, differ from those of training.

        `training` and `now` are means, or a category's share at `level`. `distance` is Hellinger's,
        from 0 for the same distribution to 1 for no overlap, and the largest comes first. `alert`
        is "vanished", "rescaled" or null.
        """
        return drift.drift(self.training, data)

    def _warn_of_drift(self, data: EventData) -> None:
        drift.warn_of_drift(self.training, data, self._influential)

    def _influential(self) -> Sequence[str]:
        return self.covariate_names

    def expected_events(self, time: float) -> pl.Expr:
        """An expression for each row's expected events by `time`, from its covariate columns.

        It is elementwise, so a streaming query evaluates it batch by batch.
        """
        times = sorted_times(time, "time")
        if len(times) != 1:
            raise DataError("`time` must be one number. Use one expression for each time.")
        if self.covariate_names:
            expected = pl.struct(pl.selectors.by_name(self.covariate_names)).map_batches(
                partial(self._predict_batch, times[0]), pl.Float64, is_elementwise=True
            )
        else:
            anyone = pl.DataFrame({"id": [0]})
            expected = pl.lit(self._predicted_means(anyone, times)[0], pl.Float64)
        return expected.alias("expected_events")

    def _predict_batch(self, time: float, rows: pl.Series) -> pl.Series:
        if rows.is_empty():
            return pl.Series(dtype=pl.Float64)
        return self._predicted_means(rows.struct.unnest(), time)

    def _predicted_means(self, data: Frame, times: Times) -> pl.Series:
        return self.predict(data, times, progress=False)["mean"]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to the file `path`, which `recurtrees.load` opens. An existing file is
        replaced.
        """
        models.save(self, path)

    def __post_init__(self) -> None:
        _freeze_arrays(self)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        _freeze_arrays(self)

    def __repr__(self) -> str:
        rows = self.summary().rows()
        width = max(len(item) for item, _ in rows)
        lines = (f"  {item:<{width}}  {value}" for item, value in rows)
        return "\n".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        return html_table(type(self).__name__, self.summary().rows())


def _freeze_arrays(value: object) -> None:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple):
        for item in value:
            _freeze_arrays(item)
    elif isinstance(value, Mapping):
        _freeze_arrays(tuple(value.values()))
    elif dataclasses.is_dataclass(value):
        _freeze_arrays(tuple(getattr(value, field.name) for field in dataclasses.fields(value)))
