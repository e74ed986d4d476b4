//! Stratified Cox regression on `(start, stop]` rows, with Efron ties and errors clustered by
//! subject.

mod baseline;
mod expected;
mod likelihood;
mod linear;
mod newton;
mod path;
mod returns;
mod risk_sets;
mod sandwich;

use ndarray::{Array1, Array2, ArrayView2};
use recurtrees_core::{Monitor, Result};

pub use baseline::{Baseline, BaselineErrors, Hazard};
pub use expected::{Process, Profile, Recurrence, Stays};
pub use path::{PathModel, Paths};

use likelihood::Likelihood;
use risk_sets::RiskSets;

/// Time at risk, sorted by `pattern`.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub strata: usize,
    /// The row of the design matrix in force. Rows share one while the covariates stay the same.
    pub pattern: &'a [u32],
    pub stratum: &'a [u32],
    pub start: &'a [f64],
    pub stop: &'a [f64],
    pub events: &'a [u32],
}

#[derive(Clone, Copy)]
pub struct Design<'a> {
    /// Patterns by terms, row-major and standardised.
    pub x: ArrayView2<'a, f64>,
    /// Each pattern's subject, ascending.
    pub subject: &'a [u32],
    /// The terms' names, for messages.
    pub terms: &'a [String],
}

pub struct CoxFit {
    pub coefficients: Array1<f64>,
    pub covariance: Array2<f64>,
    pub robust_covariance: Array2<f64>,
    pub null_log_likelihood: f64,
    pub log_likelihood: f64,
    pub baseline: Baseline,
}

/// Maximises the partial likelihood less `ridge` × |β|² / 2.
///
/// With `robust_baseline`, which needs a single stratum, the baseline's errors are clustered too.
pub fn fit(
    rows: Rows,
    design: Design,
    ridge: f64,
    robust_baseline: bool,
    monitor: &Monitor,
) -> Result<CoxFit> {
    let sets = RiskSets::new(rows, design.x.nrows());
    let likelihood = Likelihood::new(&sets, design.x, monitor);
    let optimum = newton::maximise(&likelihood, design.terms, ridge)?;
    let scores = sandwich::subject_scores(&likelihood, &optimum.point, design.subject);
    monitor.check()?;
    let influences = scores.dot(&optimum.covariance);
    let mut baseline = Baseline::new(&sets, &optimum.point);
    if robust_baseline {
        baseline.cluster(&sets, &optimum.point, design.subject, influences.view());
    }
    Ok(CoxFit {
        robust_covariance: linear::weighted_gram(influences.view(), |_| 1.0, monitor)?,
        null_log_likelihood: optimum.null_log_likelihood,
        log_likelihood: optimum.point.log_likelihood,
        coefficients: optimum.coefficients,
        covariance: optimum.covariance,
        baseline,
    })
}
