//! The arrays of `recurtrees._base.arrays`, borrowed as core views.

use numpy::PyReadonlyArray1 as Array;
use pyo3::prelude::*;
use recurtrees_core::{BinnedCovariate, Spells};

#[derive(FromPyObject)]
pub struct SpellArrays<'py> {
    offsets: Array<'py, u32>,
    start: Array<'py, f64>,
    stop: Array<'py, f64>,
    events: Array<'py, u32>,
    at_risk: Array<'py, bool>,
    death: Array<'py, bool>,
}

impl SpellArrays<'_> {
    pub fn view(&self) -> PyResult<Spells<'_>> {
        Ok(Spells {
            offsets: self.offsets.as_slice()?,
            start: self.start.as_slice()?,
            stop: self.stop.as_slice()?,
            events: self.events.as_slice()?,
            at_risk: self.at_risk.as_slice()?,
            death: self.death.as_slice()?,
        })
    }
}

#[derive(FromPyObject)]
pub struct BinnedArrays<'py> {
    bins: u8,
    categorical: bool,
    has_missing: bool,
    initial: Array<'py, u8>,
    offsets: Array<'py, u32>,
    times: Array<'py, f64>,
    values: Array<'py, u8>,
}

pub fn covariate_views<'a>(arrays: &'a [BinnedArrays<'_>]) -> PyResult<Vec<BinnedCovariate<'a>>> {
    let view = |covariate: &'a BinnedArrays<'_>| {
        Ok(BinnedCovariate {
            bins: covariate.bins,
            categorical: covariate.categorical,
            has_missing: covariate.has_missing,
            initial: covariate.initial.as_slice()?,
            offsets: covariate.offsets.as_slice()?,
            times: covariate.times.as_slice()?,
            values: covariate.values.as_slice()?,
        })
    };
    arrays.iter().map(view).collect()
}
