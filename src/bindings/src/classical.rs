use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1 as Array};
use pyo3::prelude::*;
use rayon::prelude::*;
use recurtrees_classical::{Group, MeanPoint, MeanTest, PairCounts};

use crate::cohort::SpellArrays;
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

/// Rows of group, time, at risk, events, chance of being alive, mean and variance.
#[pyfunction]
fn mean_functions<'py>(
    py: Python<'py>,
    spells: SpellArrays<'_>,
    groups: Array<'_, u32>,
    count: usize,
    job: Job,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (spells, groups) = (spells.view()?, groups.as_slice()?);
    let table = job.run(py, |_| {
        let groups = Group::split(spells, groups, count);
        let curves: Vec<_> = groups.par_iter().map(Group::mean_function).collect();
        let mut rows = Vec::new();
        for (group, curve) in curves.into_iter().enumerate() {
            rows.extend(curve?.into_iter().map(
                |MeanPoint {
                     step,
                     mean,
                     variance,
                 }| {
                    [
                        group as f64,
                        step.time,
                        step.at_risk,
                        step.events,
                        step.alive,
                        mean,
                        variance,
                    ]
                },
            ));
        }
        Ok(Array2::from(rows))
    })?;
    Ok(table.into_pyarray(py))
}

/// Both groups, the statistic and its variance, for every pair of groups.
#[pyfunction]
fn mean_tests(
    py: Python<'_>,
    spells: SpellArrays<'_>,
    groups: Array<'_, u32>,
    count: usize,
    form: (bool, bool, bool),
    job: Job,
) -> PyResult<Vec<(usize, usize, f64, f64)>> {
    let (spells, groups) = (spells.view()?, groups.as_slice()?);
    let (robust, pooled, uncensored) = form;
    let test = MeanTest {
        robust,
        pooled,
        uncensored,
    };
    job.run(py, |monitor| {
        let groups = Group::split(spells, groups, count);
        let pairs = (0..count)
            .into_par_iter()
            .flat_map(|a| (a + 1..count).into_par_iter().map(move |b| (a, b)));
        let compare = |(a, b): (usize, usize)| {
            monitor.advance(1)?;
            let (statistic, variance) = test.compare(&groups[a], &groups[b])?;
            Ok((a, b, statistic, variance))
        };
        pairs.map(compare).collect()
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(mean_functions, module)?)?;
    module.add_function(wrap_pyfunction!(mean_tests, module)?)?;
    module.add_function(wrap_pyfunction!(concordance, module)?)
}
