//! The arrays of `recurtrees.cox`, borrowed for the Cox models.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1 as Array, PyReadonlyArray2 as Matrix};
use pyo3::prelude::*;
use recurtrees_classical::cox::{self, Jumps, Recurrence};

use crate::classical::{FloatMatrix, Floats};
use crate::job::Job;

#[derive(FromPyObject)]
struct Rows<'py> {
    strata: usize,
    pattern: Array<'py, u32>,
    stratum: Array<'py, u32>,
    start: Array<'py, f64>,
    stop: Array<'py, f64>,
    events: Array<'py, u32>,
    died: Option<Array<'py, bool>>,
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
            died: self.died.as_ref().map(|died| died.as_slice()).transpose()?,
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
    jumps: String,
    events: Hazard<'py>,
    deaths: Hazard<'py>,
    entry_stays: Array<'py, f64>,
    event_stays: Array<'py, f64>,
    horizon: f64,
    tolerance: f64,
}

#[derive(FromPyObject)]
struct Design<'py> {
    x: Matrix<'py, f64>,
    subject: Array<'py, u32>,
    terms: Vec<String>,
}

impl Design<'_> {
    fn view(&self) -> PyResult<cox::Design<'_>> {
        Ok(cox::Design {
            x: self.x.as_array(),
            subject: self.subject.as_slice()?,
            terms: &self.terms,
        })
    }
}

#[derive(FromPyObject)]
struct Method {
    ridge: f64,
    robust_baseline: bool,
    on_grid: bool,
}

#[derive(IntoPyObject)]
struct CoxFit<'py> {
    coefficients: Floats<'py>,
    covariance: FloatMatrix<'py>,
    robust_covariance: FloatMatrix<'py>,
    null_log_likelihood: f64,
    log_likelihood: f64,
    strata: Bound<'py, PyArray1<u32>>,
    time: Floats<'py>,
    breslow: Floats<'py>,
    efron: Floats<'py>,
    grouped: Option<Floats<'py>>,
    variance: Floats<'py>,
    slope: FloatMatrix<'py>,
    excess: Floats<'py>,
    cross: FloatMatrix<'py>,
}

#[pyfunction]
fn cox_fit<'py>(
    py: Python<'py>,
    rows: Rows<'_>,
    design: Design<'_>,
    method: Method,
    job: Job,
) -> PyResult<CoxFit<'py>> {
    let (rows, design) = (rows.view()?, design.view()?);
    let method = cox::Method {
        ridge: method.ridge,
        robust_baseline: method.robust_baseline,
        on_grid: method.on_grid,
    };
    let fit = job.run(py, |monitor| cox::fit(rows, design, method, monitor))?;
    Ok(CoxFit {
        coefficients: fit.coefficients.into_pyarray(py),
        covariance: fit.covariance.into_pyarray(py),
        robust_covariance: fit.robust_covariance.into_pyarray(py),
        null_log_likelihood: fit.null_log_likelihood,
        log_likelihood: fit.log_likelihood,
        strata: fit.baseline.strata.into_pyarray(py),
        time: fit.baseline.time.into_pyarray(py),
        breslow: fit.baseline.breslow.into_pyarray(py),
        efron: fit.baseline.efron.into_pyarray(py),
        grouped: fit.grouped.map(|hazard| hazard.into_pyarray(py)),
        variance: fit.baseline.variance.into_pyarray(py),
        slope: fit.baseline.slope.into_pyarray(py),
        excess: fit.baseline.excess.into_pyarray(py),
        cross: fit.baseline.cross.into_pyarray(py),
    })
}

#[derive(FromPyObject)]
struct Transform<'py> {
    time: Array<'py, f64>,
    value: Array<'py, f64>,
}

#[derive(IntoPyObject)]
struct TimeScores<'py> {
    log_likelihood: f64,
    score: Floats<'py>,
    information: FloatMatrix<'py>,
    clustered: FloatMatrix<'py>,
}

#[pyfunction]
fn cox_time_scores<'py>(
    py: Python<'py>,
    rows: Rows<'_>,
    design: Design<'_>,
    coefficients: Array<'_, f64>,
    transform: Transform<'_>,
    job: Job,
) -> PyResult<TimeScores<'py>> {
    let (rows, design, coefficients) = (rows.view()?, design.view()?, coefficients.as_slice()?);
    let transform = cox::Transform {
        time: transform.time.as_slice()?,
        value: transform.value.as_slice()?,
    };
    let scores = job.run(py, |monitor| {
        cox::time_scores(rows, design, coefficients, transform, monitor)
    })?;
    Ok(TimeScores {
        log_likelihood: scores.log_likelihood,
        score: scores.score.into_pyarray(py),
        information: scores.information.into_pyarray(py),
        clustered: scores.clustered.into_pyarray(py),
    })
}

#[derive(FromPyObject)]
struct Histories<'py> {
    rows: Rows<'py>,
    offsets: Array<'py, u32>,
    origin: Array<'py, f64>,
    x: Matrix<'py, f64>,
    tolerance: f64,
}

#[derive(IntoPyObject)]
struct Intensities<'py> {
    mean: Floats<'py>,
    se: Floats<'py>,
}

#[pyfunction]
fn cox_intensities<'py>(
    py: Python<'py>,
    fit: Estimate<'_>,
    histories: Histories<'_>,
    times: Array<'_, f64>,
    job: Job,
) -> PyResult<Intensities<'py>> {
    let model = cox::IntensityModel {
        coefficients: fit.coefficients.as_slice()?,
        covariance: fit.robust_covariance.as_array(),
        hazard: fit.hazard.view()?,
        errors: cox::BaselineErrors {
            variance: fit.variance.as_slice()?,
            slope: fit.slope.as_array(),
            excess: fit.excess.as_slice()?,
            cross: fit.cross.as_array(),
        },
        tolerance: histories.tolerance,
    };
    let histories = cox::Histories {
        rows: histories.rows.view()?,
        offsets: histories.offsets.as_slice()?,
        origin: histories.origin.as_slice()?,
        x: histories.x.as_array(),
    };
    let times = times.as_slice()?;
    let (mean, se) = job.run(py, |monitor| model.along(histories, times, monitor))?;
    Ok(Intensities {
        mean: mean.into_pyarray(py),
        se: se.into_pyarray(py),
    })
}

#[derive(FromPyObject)]
struct Risks<'py> {
    event: Array<'py, f64>,
    death: Array<'py, f64>,
    group: Array<'py, u32>,
    event_by_count: Matrix<'py, f64>,
    death_by_count: Array<'py, f64>,
}

#[pyfunction]
fn cox_means<'py>(
    py: Python<'py>,
    process: Process<'_>,
    risks: Risks<'_>,
    times: Array<'_, f64>,
    paths: u32,
    job: Job,
) -> PyResult<Floats<'py>> {
    let process = cox::Process {
        recurrence: match process.model.as_str() {
            "wlw" => Recurrence::Marginal,
            "pwp_gap" => Recurrence::GapTime,
            _ if process.feedback => Recurrence::TotalTime,
            _ => Recurrence::Independent,
        },
        jumps: match process.jumps.as_str() {
            "chance" => Jumps::Chance,
            "hazard" => Jumps::Hazard,
            _ => Jumps::Count,
        },
        events: process.events.view()?,
        deaths: process.deaths.view()?,
        stays: cox::Stays {
            at_entry: process.entry_stays.as_slice()?,
            after_event: process.event_stays.as_slice()?,
        },
        death_by_count: risks.death_by_count.as_slice()?,
        paths,
        horizon: process.horizon,
        tolerance: process.tolerance,
    };
    let subjects = cox::Subjects {
        event: risks.event.as_slice()?,
        death: risks.death.as_slice()?,
        group: risks.group.as_slice()?,
        by_count: risks.event_by_count.as_array(),
    };
    let times = times.as_slice()?;
    let means = job.run(py, |monitor| process.means(subjects, times, monitor))?;
    Ok(means.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cox_fit, module)?)?;
    module.add_function(wrap_pyfunction!(cox_time_scores, module)?)?;
    module.add_function(wrap_pyfunction!(cox_intensities, module)?)?;
    module.add_function(wrap_pyfunction!(cox_means, module)?)
}
