use numpy::PyReadonlyArray1 as Array;
use pyo3::prelude::*;
use recurtrees_classical::PairCounts;

use crate::job::Job;

#[pyfunction]
fn concordance(
    py: Python<'_>,
    observed: Array<'_, f64>,
    predicted: Array<'_, f64>,
    tie_credit: f64,
    job: Job,
) -> PyResult<f64> {
    let (observed, predicted) = (observed.as_slice()?, predicted.as_slice()?);
    job.run(py, |_| {
        Ok(PairCounts::new(observed, predicted).share(tie_credit))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(concordance, module)?)
}
