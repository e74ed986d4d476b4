//! The arrays of `recurtrees.cox`, borrowed for the Cox models.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1 as Array, PyReadonlyArray2 as Matrix};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use recurtrees_classical::cox::{self, Recurrence};

use crate::job::Job;

type Floats<'py> = Bound<'py, PyArray1<f64>>;

#[derive(FromPyObject)]
struct Rows<'py> {
    strata: usize,
    pattern: Array<'py, u32>,
    stratum: Array<'py, u32>,
    start: Array<'py, f64>,
    stop: Array<'py, f64>,
    events: Array<'py, u32>,
}

impl Rows<'_> {
    fn view(&self) -> PyResult<cox::Rows<'_>> {
        Ok(cox::Rows {
            strata: self.strata,
            pattern: self.pattern.as_slice()?,
            stratum: self.stratum.as_slice()?,
            start: self.start.as_slice()?,
            stop: self.stop.as_slice()?,
            events: self.events.as_slice()?,
        })
    }
}

#[derive(FromPyObject)]
struct Hazard<'py> {
    strata: Array<'py, u32>,
    time: Array<'py, f64>,
    cumulative: Array<'py, f64>,
}

impl Hazard<'_> {
    fn view(&self) -> PyResult<cox::Hazard<'_>> {
        Ok(cox::Hazard {
            strata: self.strata.as_slice()?,
            time: self.time.as_slice()?,
            cumulative: self.cumulative.as_slice()?,
        })
    }
}

#[derive(FromPyObject)]
struct Estimate<'py> {
    coefficients: Array<'py, f64>,
    robust_covariance: Matrix<'py, f64>,
    hazard: Hazard<'py>,
    variance: Array<'py, f64>,
    slope: Matrix<'py, f64>,
    excess: Array<'py, f64>,
    cross: Matrix<'py, f64>,
}

#[derive(FromPyObject)]
struct Process<'py> {
    model: String,
    feedback: bool,
    events: Hazard<'py>,
    deaths: Hazard<'py>,
    entry_stays: Array<'py, f64>,
    event_stays: Array<'py, f64>,
    horizon: f64,
    tolerance: f64,
}

#[pyfunction]
fn cox_fit<'py>(
    py: Python<'py>,
    rows: Rows<'_>,
    design: (Matrix<'_, f64>, Array<'_, u32>, Vec<String>),
    ridge: f64,
    robust_baseline: bool,
    job: Job,
) -> PyResult<Bound<'py, PyDict>> {
    let rows = rows.view()?;
    let design = cox::Design {
        x: design.0.as_array(),
        subject: design.1.as_slice()?,
        terms: &design.2,
    };
    let fit = job.run(py, |monitor| {
        cox::fit(rows, design, ridge, robust_baseline, monitor)
    })?;
    let result = PyDict::new(py);
    result.set_item("coefficients", fit.coefficients.into_pyarray(py))?;
    result.set_item("covariance", fit.covariance.into_pyarray(py))?;
    result.set_item("robust_covariance", fit.robust_covariance.into_pyarray(py))?;
    result.set_item("null_log_likelihood", fit.null_log_likelihood)?;
    result.set_item("log_likelihood", fit.log_likelihood)?;
    result.set_item("strata", fit.baseline.strata.into_pyarray(py))?;
    result.set_item("time", fit.baseline.time.into_pyarray(py))?;
    result.set_item("breslow", fit.baseline.breslow.into_pyarray(py))?;
    result.set_item("efron", fit.baseline.efron.into_pyarray(py))?;
    result.set_item("variance", fit.baseline.variance.into_pyarray(py))?;
    result.set_item("slope", fit.baseline.slope.into_pyarray(py))?;
    result.set_item("excess", fit.baseline.excess.into_pyarray(py))?;
    result.set_item("cross", fit.baseline.cross.into_pyarray(py))?;
    Ok(result)
}

/// `subjects` holds the subjects' row offsets, the rows' clock origins and the design matrix.
#[pyfunction]
fn cox_paths<'py>(
    py: Python<'py>,
    fit: Estimate<'_>,
    rows: Rows<'_>,
    subjects: (Array<'_, u32>, Array<'_, f64>, Matrix<'_, f64>),
    times: Array<'_, f64>,
    tolerance: f64,
    job: Job,
) -> PyResult<(Floats<'py>, Floats<'py>)> {
    let paths = cox::Paths {
        rows: rows.view()?,
        offsets: subjects.0.as_slice()?,
        origin: subjects.1.as_slice()?,
        x: subjects.2.as_array(),
    };
    let model = cox::PathModel {
        coefficients: fit.coefficients.as_slice()?,
        covariance: fit.robust_covariance.as_array(),
        hazard: fit.hazard.view()?,
        errors: cox::BaselineErrors {
            variance: fit.variance.as_slice()?,
            slope: fit.slope.as_array(),
            excess: fit.excess.as_slice()?,
            cross: fit.cross.as_array(),
        },
        tolerance,
    };
    let times = times.as_slice()?;
    let (means, errors) = job.run(py, |monitor| model.along(paths, times, monitor))?;
    Ok((means.into_pyarray(py), errors.into_pyarray(py)))
}

/// `profile` and `log_risks` each hold an array for events and one for death.
#[pyfunction]
fn cox_means<'py>(
    py: Python<'py>,
    process: Process<'_>,
    profile: (Array<'_, f64>, Array<'_, f64>),
    log_risks: (Array<'_, f64>, Array<'_, f64>),
    times: Array<'_, f64>,
    job: Job,
) -> PyResult<Floats<'py>> {
    let process = cox::Process {
        recurrence: match process.model.as_str() {
            "wlw" => Recurrence::Marginal,
            "pwp_gap" => Recurrence::GapTime,
            _ if process.feedback => Recurrence::TotalTime,
            _ => Recurrence::Independent,
        },
        events: process.events.view()?,
        deaths: process.deaths.view()?,
        stays: cox::Stays {
            at_entry: process.entry_stays.as_slice()?,
            after_event: process.event_stays.as_slice()?,
        },
        profile: cox::Profile {
            event: profile.0.as_slice()?,
            death: profile.1.as_slice()?,
        },
        horizon: process.horizon,
        tolerance: process.tolerance,
    };
    let (event, death, times) = (
        log_risks.0.as_slice()?,
        log_risks.1.as_slice()?,
        times.as_slice()?,
    );
    let means = job.run(py, |monitor| process.means(event, death, times, monitor))?;
    Ok(means.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cox_fit, module)?)?;
    module.add_function(wrap_pyfunction!(cox_paths, module)?)?;
    module.add_function(wrap_pyfunction!(cox_means, module)?)
}
