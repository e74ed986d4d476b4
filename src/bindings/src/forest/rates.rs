use numpy::{IntoPyArray, PyReadonlyArray1 as Array, PyReadonlyArray2 as Matrix};
use pyo3::prelude::*;
use recurtrees_forest::{Rate, RateForest, Units, mean_rates};

use super::{ColumnArrays, GrowthSettings, Numbers, Output, arrays, read, slices};
use crate::job::Job;

/// `recurtrees.forest.outcomes.Rate`.
#[derive(FromPyObject)]
struct RateArrays<'py> {
    amounts: Matrix<'py, f32>,
    exposures: Matrix<'py, f32>,
}

impl RateArrays<'_> {
    fn view(&self) -> PyResult<Rate<'_>> {
        Ok(Rate {
            amounts: self.amounts.as_slice()?,
            exposures: self.exposures.as_slice()?,
        })
    }
}

/// `recurtrees.forest.forecast_growth.Regression`.
#[derive(FromPyObject)]
pub(super) struct Regression<'py> {
    offsets: Array<'py, u32>,
    columns: ColumnArrays<'py>,
    observed: Array<'py, f64>,
    expected: Array<'py, f64>,
    parts: Array<'py, u8>,
    part_count: usize,
    sizes: Array<'py, u8>,
    rates: Vec<RateArrays<'py>>,
    shape_prior: f32,
    level_prior: f32,
}

#[pyfunction]
pub(super) fn forest_grow_rates<'py>(
    py: Python<'py>,
    regression: Regression<'py>,
    settings: GrowthSettings,
    trees: Numbers,
    job: Job,
) -> PyResult<Vec<Output<'py, u8>>> {
    let (offsets, columns) = (regression.offsets.as_slice()?, regression.columns.view()?);
    let rates: Vec<_> = (regression.rates.iter().map(RateArrays::view)).collect::<PyResult<_>>()?;
    let (observed, expected) = (
        regression.observed.as_slice()?,
        regression.expected.as_slice()?,
    );
    let (parts, part_count) = (regression.parts.as_slice()?, regression.part_count);
    let sizes = regression.sizes.as_slice()?;
    let (shape_prior, level_prior) = (regression.shape_prior, regression.level_prior);
    let grown = job.run(py, |monitor| {
        let forest = RateForest {
            units: &Units::windows(offsets, columns.columns()),
            observed,
            expected,
            parts,
            part_count,
            sizes,
            rates: &rates,
            shape_prior,
            level_prior,
        };
        forest.grow(settings.into(), trees.start..trees.stop, monitor)
    })?;
    Ok(arrays(py, grown))
}

#[pyfunction]
pub(super) fn forest_rates<'py>(
    py: Python<'py>,
    trees: Vec<Array<'py, u8>>,
    columns: ColumnArrays<'py>,
    rows: usize,
    job: Job,
) -> PyResult<Output<'py, f32>> {
    let (trees, columns) = (slices(&trees)?, columns.view()?);
    let rates = job.run(py, |monitor| {
        mean_rates(
            &read(&trees)?,
            &Units::at_entry(rows, columns.columns()),
            monitor,
        )
    })?;
    Ok(rates.into_pyarray(py))
}
