//! The arrays of `recurtrees._base.arrays`, borrowed as core views.

use numpy::{Element, PyReadonlyArray1 as Array};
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

pub struct BinnedArrays<'py, Bin: Element = u8> {
    bins: u32,
    categorical: bool,
    has_missing: bool,
    initial: Array<'py, Bin>,
    offsets: Array<'py, u32>,
    times: Array<'py, f64>,
    values: Array<'py, Bin>,
}

// The derive would ask that `Bin` itself be extractable with any lifetime.
impl<'py, Bin: Element> FromPyObject<'_, 'py> for BinnedArrays<'py, Bin> {
    type Error = PyErr;

    fn extract(arrays: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            bins: arrays.getattr("bins")?.extract()?,
            categorical: arrays.getattr("categorical")?.extract()?,
            has_missing: arrays.getattr("has_missing")?.extract()?,
            initial: arrays.getattr("initial")?.extract()?,
            offsets: arrays.getattr("offsets")?.extract()?,
            times: arrays.getattr("times")?.extract()?,
            values: arrays.getattr("values")?.extract()?,
        })
    }
}

pub fn covariate_views<'a, Bin>(
    arrays: &'a [BinnedArrays<'_, Bin>],
) -> PyResult<Vec<BinnedCovariate<'a, Bin>>>
where
    Bin: Element + TryFrom<u32, Error: Into<PyErr>>,
{
    let view = |covariate: &'a BinnedArrays<'_, Bin>| {
        Ok(BinnedCovariate {
            bins: Bin::try_from(covariate.bins).map_err(Into::into)?,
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
