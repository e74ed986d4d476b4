//! Stratified Cox regression on `(start, stop]` rows, with Efron ties and errors clustered by
//! subject, and Ghosh and Lin's regression of the mean count.

mod baseline;
mod expected;
mod ghosh_lin;
mod grouped;
mod intensity;
mod likelihood;
mod proportionality;
mod risk_sets;
mod sandwich;

use ndarray::{Array1, Array2, ArrayView2};
use recurtrees_core::{Monitor, Result};

pub use baseline::{Baseline, BaselineErrors, Hazard};
pub use expected::{Jumps, Process, Recurrence, Stays, Subjects};
pub use intensity::{Histories, IntensityModel};
pub use proportionality::{TimeScores, Transform, time_scores};

use crate::{linear, newton};
use ghosh_lin::Dead;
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
    /// For Ghosh and Lin's model: whether each row ends in death. Its rows are all the observed
    /// time, and a subject has one pattern.
    pub died: Option<&'a [bool]>,
}

impl Rows<'_> {
    fn died(&self, row: usize) -> bool {
        self.died.is_some_and(|died| died[row])
    }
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

#[derive(Clone, Copy)]
pub struct Method {
    /// The fit maximises the partial likelihood less `ridge` × |β|² / 2.
    pub ridge: f64,
    /// Cluster the baseline's errors too. No subject may then be in two strata.
    pub robust_baseline: bool,
    /// Times are those of a grid, with at most one event each for a subject.
    pub on_grid: bool,
}

pub struct CoxFit {
    pub coefficients: Array1<f64>,
    pub covariance: Array2<f64>,
    pub robust_covariance: Array2<f64>,
    pub null_log_likelihood: f64,
    pub log_likelihood: f64,
    pub baseline: Baseline,
    /// The cumulative hazard in grouped time, if Breslow's gives chances above one on the grid.
    pub grouped: Option<Vec<f64>>,
}

pub fn fit(rows: Rows, design: Design, method: Method, monitor: &Monitor) -> Result<CoxFit> {
    let sets = RiskSets::new(rows, design.x.nrows());
    let likelihood = Likelihood::new(&sets, Dead::new(rows, &sets)?, design.x, monitor);
    let optimum = newton::maximise(&likelihood, design.terms, method.ridge)?;
    let scores = sandwich::subject_scores(&likelihood, &optimum.point, design.subject);
    monitor.check()?;
    let influences = scores.dot(&optimum.covariance);
    let mut baseline = Baseline::new(&sets, &optimum.point);
    if method.robust_baseline {
        baseline.cluster(&sets, &optimum.point, design.subject, influences.view());
    }
    Ok(CoxFit {
        grouped: (method
            .on_grid
            .then(|| grouped::hazard(&sets, &optimum.point)))
        .flatten(),
        robust_covariance: linear::weighted_gram(influences.view(), |_| 1.0, monitor)?,
        null_log_likelihood: optimum.null_log_likelihood,
        log_likelihood: optimum.point.log_likelihood,
        coefficients: optimum.coefficients,
        covariance: optimum.covariance,
        baseline,
    })
}
