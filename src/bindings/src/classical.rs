//! The arrays of `recurtrees.mean_function` and `recurtrees.negative_binomial`, borrowed.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use numpy::{PyReadonlyArray1 as Array, PyReadonlyArray2 as Matrix};
use pyo3::prelude::*;
use rayon::prelude::*;
use recurtrees_classical::{Estimand, Group, MeanPoint, MeanTest, PairCounts, negative_binomial};
use recurtrees_core::{Monitor, Result};

use crate::cohort::SpellArrays;
use crate::job::Job;

pub type Floats<'py> = Bound<'py, PyArray1<f64>>;
pub type FloatMatrix<'py> = Bound<'py, PyArray2<f64>>;

#[derive(FromPyObject)]
struct Groups<'py> {
    spells: SpellArrays<'py>,
    of_subject: Array<'py, u32>,
    size: usize,
}

impl Groups<'_> {
    /// Splits the cohort, which is part of the work, and runs the rest on its groups.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        job: Job,
        work: impl FnOnce(&[Group], &Monitor) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (spells, groups, size) = (self.spells.view()?, self.of_subject.as_slice()?, self.size);
        job.run(py, |monitor| {
            work(&Group::split(spells, groups, size), monitor)
        })
    }
}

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

#[derive(IntoPyObject)]
struct Curves<'py> {
    group: Bound<'py, PyArray1<u32>>,
    time: Floats<'py>,
    at_risk: Floats<'py>,
    events: Floats<'py>,
    alive: Floats<'py>,
    mean: Floats<'py>,
    variance: Floats<'py>,
}

#[pyfunction]
fn mean_functions<'py>(
    py: Python<'py>,
    groups: Groups<'_>,
    also: Array<'_, f64>,
    job: Job,
) -> PyResult<Curves<'py>> {
    let also = also.as_slice()?;
    let curves: Vec<_> = groups.run(py, job, |groups, _| {
        (groups.par_iter().map(|group| group.mean_function(also))).collect()
    })?;
    let column =
        |of: fn(&MeanPoint) -> f64| PyArray1::from_iter(py, curves.iter().flatten().map(of));
    let labels = (0..)
        .zip(&curves)
        .flat_map(|(group, curve)| curve.iter().map(move |_| group));
    Ok(Curves {
        group: PyArray1::from_iter(py, labels),
        time: column(|point| point.step.time),
        at_risk: column(|point| point.step.at_risk),
        events: column(|point| point.step.events),
        alive: column(|point| point.step.alive),
        mean: column(|point| point.mean),
        variance: column(|point| point.variance),
    })
}

/// By group, then time.
#[derive(IntoPyObject)]
struct Estimates<'py> {
    value: Floats<'py>,
    variance: Floats<'py>,
}

#[pyfunction]
fn mean_estimates<'py>(
    py: Python<'py>,
    groups: Groups<'_>,
    estimand: &str,
    origin: f64,
    times: Array<'_, f64>,
    job: Job,
) -> PyResult<Estimates<'py>> {
    let times = times.as_slice()?;
    let estimand = match estimand {
        "while_alive" => Estimand::WhileAlive,
        "area" => Estimand::Area,
        _ => Estimand::Mean,
    };
    let estimates: Vec<_> = groups.run(py, job, |groups, monitor| {
        let of = |group: &Group| group.estimates(estimand, origin, times, monitor);
        groups.par_iter().map(of).collect()
    })?;
    Ok(Estimates {
        value: PyArray1::from_iter(py, estimates.iter().flatten().map(|x| x.value)),
        variance: PyArray1::from_iter(py, estimates.iter().flatten().map(|x| x.variance)),
    })
}

#[derive(FromPyObject)]
struct TestForm {
    robust: bool,
    pooled: bool,
    uncensored: bool,
}

#[derive(IntoPyObject)]
struct PairTest {
    group_a: usize,
    group_b: usize,
    statistic: f64,
    variance: f64,
}

#[pyfunction]
fn mean_tests(
    py: Python<'_>,
    groups: Groups<'_>,
    form: TestForm,
    job: Job,
) -> PyResult<Vec<PairTest>> {
    let test = MeanTest {
        robust: form.robust,
        pooled: form.pooled,
        uncensored: form.uncensored,
    };
    groups.run(py, job, |groups, monitor| {
        let pairs = (0..groups.len())
            .into_par_iter()
            .flat_map(|a| (a + 1..groups.len()).into_par_iter().map(move |b| (a, b)));
        let compare = |(group_a, group_b): (usize, usize)| {
            monitor.advance(1)?;
            let (statistic, variance) = test.compare(&groups[group_a], &groups[group_b])?;
            Ok(PairTest {
                group_a,
                group_b,
                statistic,
                variance,
            })
        };
        pairs.map(compare).collect()
    })
}

#[derive(FromPyObject)]
struct Counts<'py> {
    x: Matrix<'py, f64>,
    terms: Vec<String>,
    events: Array<'py, u32>,
    exposure: Array<'py, f64>,
}

#[derive(IntoPyObject)]
struct CountFit<'py> {
    coefficients: Floats<'py>,
    covariance: FloatMatrix<'py>,
    robust_covariance: FloatMatrix<'py>,
    dispersion: f64,
    log_likelihood: f64,
}

#[pyfunction]
fn negative_binomial_fit<'py>(
    py: Python<'py>,
    counts: Counts<'_>,
    job: Job,
) -> PyResult<CountFit<'py>> {
    let counts = negative_binomial::Counts {
        x: counts.x.as_array(),
        terms: &counts.terms,
        events: counts.events.as_slice()?,
        exposure: counts.exposure.as_slice()?,
    };
    let fit = job.run(py, |monitor| negative_binomial::fit(counts, monitor))?;
    Ok(CountFit {
        coefficients: fit.coefficients.into_pyarray(py),
        covariance: fit.covariance.into_pyarray(py),
        robust_covariance: fit.robust_covariance.into_pyarray(py),
        dispersion: fit.dispersion,
        log_likelihood: fit.log_likelihood,
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(mean_functions, module)?)?;
    module.add_function(wrap_pyfunction!(mean_estimates, module)?)?;
    module.add_function(wrap_pyfunction!(negative_binomial_fit, module)?)?;
    module.add_function(wrap_pyfunction!(mean_tests, module)?)?;
    module.add_function(wrap_pyfunction!(concordance, module)?)
}
