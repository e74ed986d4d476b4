"""Covariates as the columns of bytes that trees read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recurtrees._base.arrays import BinnedArrays
from recurtrees._runtime.execution import Execution
from recurtrees.data.event_data import EventData
from recurtrees.features.binning import Variable, encode, learn_variables
from recurtrees.features.factors import Factor


class PooledColumn(NamedTuple):
    variable: int
    codes: int


class Columns(NamedTuple):
    binned: list[BinnedArrays]
    """The variables, the lowest byte of each factor's codes, then each factor's two others."""
    pooled: list[PooledColumn]


def learn_others(
    data: EventData, factors: Sequence[Factor], cuts: int, execution: Execution
) -> tuple[Variable, ...]:
    """Bins for the covariates that are not among the factors."""
    pooled = {factor.name for factor in factors}
    others = {name: x for name, x in data.covariates.items() if name not in pooled}
    return learn_variables(replace(data, covariates=others), cuts, threads=execution.threads)


def columns_of(
    data: EventData, variables: Sequence[Variable], factors: Sequence[Factor], execution: Execution
) -> Columns:
    codes = [factor.encode(data) for factor in factors]
    return Columns(
        [
            *encode(variables, data, execution.threads),
            *(_byte(arrays, 0) for arrays in codes),
            *(_byte(arrays, place) for arrays in codes for place in (1, 2)),
        ],
        [PooledColumn(len(variables) + k, len(x.levels) + 1) for k, x in enumerate(factors)],
    )


def _byte(codes: BinnedArrays, place: int) -> BinnedArrays:
    initial, values = ((x >> 8 * place).astype(np.uint8) for x in (codes.initial, codes.values))
    return codes._replace(bins=0, categorical=False, initial=initial, values=values)
