//! Cut points and bins. Each call takes one column and releases the interpreter.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1 as Array};
use pyo3::prelude::*;

#[pyfunction]
fn cut_points<'py>(
    py: Python<'py>,
    sorted: Array<'_, f64>,
    most: usize,
    by_quantile: bool,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let sorted = sorted.as_slice()?;
    let cuts = py.detach(|| recurtrees_core::cut_points(sorted, most, by_quantile));
    Ok(cuts.into_pyarray(py))
}

#[pyfunction]
fn bin_numbers<'py>(
    py: Python<'py>,
    values: Array<'_, f64>,
    cuts: Array<'_, f64>,
) -> PyResult<Bound<'py, PyArray1<u8>>> {
    let (values, cuts) = (values.as_slice()?, cuts.as_slice()?);
    let bins = py.detach(|| recurtrees_core::bin_numbers(values, cuts));
    Ok(bins.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cut_points, module)?)?;
    module.add_function(wrap_pyfunction!(bin_numbers, module)?)
}
