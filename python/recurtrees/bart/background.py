"""How the time at risk in training was shared among each variable's bins."""

import numpy as np
from numpy.typing import NDArray

from recurtrees._base.arrays import BinnedArrays, Floats
from recurtrees._base.sorted_keys import Positions, keys_of
from recurtrees.bart.layout import CohortArrays, Layout, spell_histories
from recurtrees.features.binning import MISSING

# The shares are counted at so many moments, evenly spaced through all the time at risk.
MOMENTS = 20_000


def bin_shares(layout: Layout, cohort: CohortArrays) -> NDArray[np.float32]:
    """Variable after variable, the share of each of its bins and then that of missing values."""
    spells = cohort.spells
    ends = ((spells.stop - spells.start) * spells.at_risk).cumsum()
    moments = (np.arange(MOMENTS) + 0.5) * ends[-1] / MOMENTS
    spell = np.searchsorted(ends, moments)
    subject = np.searchsorted(spells.offsets, spell, "right") - 1
    time = spells.stop[spell] - (ends[spell] - moments)
    past = spell_histories(cohort)[spell]
    count, last_event = past["prior_events"].to_numpy(), past["last_event"].to_numpy()
    if len(cohort.last_event):
        last_event = np.where(count > 0, last_event, cohort.last_event[subject])
    history = [
        (layout.time_cuts, time),
        (layout.since_cuts, time - last_event),
        (layout.count_cuts, count),
        (np.zeros(1), np.zeros(MOMENTS)),
    ]
    shares = [_shares(np.searchsorted(cuts, x), len(cuts) + 1, False) for cuts, x in history]
    shares += [
        _shares(_bins_at(x, subject, time), x.bins, x.has_missing) for x in cohort.covariates
    ]
    return np.concatenate(shares, dtype=np.float32)


def _bins_at(covariate: BinnedArrays, subject: Positions, time: Floats) -> Positions:
    if not len(covariate.times):
        return covariate.initial[subject]
    owner = np.arange(len(covariate.initial)).repeat(np.diff(covariate.offsets))
    latest = np.searchsorted(keys_of(owner, covariate.times), keys_of(subject, time)) - 1
    changed = (latest >= 0) & (owner[latest] == subject)
    return np.where(changed, covariate.values[latest], covariate.initial[subject])


def _shares(bins: Positions, count: int, has_missing: bool) -> Floats:
    """Values that were imputed count as the known ones do."""
    counts = np.bincount(bins, minlength=MISSING + 1)
    kept = np.append(counts[:count], counts[MISSING] * has_missing).astype(np.float64)
    if not kept.any():
        kept[:count] = 1
    return np.asarray(kept / kept.sum())
