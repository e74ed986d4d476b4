//! The score for adding x g(t) to a fitted model (Grambsch and Therneau 1994).

use ndarray::{Array1, Array2, Axis, concatenate};
use recurtrees_core::{Error, Monitor, Result};

use super::ghosh_lin::Dead;
use super::likelihood::Likelihood;
use super::risk_sets::RiskSets;
use super::sandwich::subject_scores;
use super::{Design, Rows};
use crate::linear::weighted_gram;
use crate::newton::Objective;

/// g, which must be positive, at every time of an event, ascending.
#[derive(Clone, Copy)]
pub struct Transform<'a> {
    pub time: &'a [f64],
    pub value: &'a [f64],
}

/// For the terms x, followed by the terms x g(t).
pub struct TimeScores {
    pub log_likelihood: f64,
    pub score: Array1<f64>,
    pub information: Array2<f64>,
    /// The sum over subjects of their scores' outer products.
    pub clustered: Array2<f64>,
}

pub fn time_scores(
    rows: Rows,
    design: Design,
    coefficients: &[f64],
    transform: Transform,
    monitor: &Monitor,
) -> Result<TimeScores> {
    let sets = RiskSets::new(rows, design.x.nrows());
    let mut likelihood = Likelihood::new(&sets, Dead::new(rows, &sets)?, design.x, monitor);
    let overflow = || Error::Invalid("This is not the data that the model was fitted to.".into());
    let mut point = likelihood.at(coefficients)?.ok_or_else(overflow)?;
    let at = |&time: &f64| {
        let place = transform.time.partition_point(|&known| known < time);
        transform.value.get(place).copied().unwrap_or(1.0)
    };
    let weights: Vec<f64> = sets.time.iter().map(at).collect();

    let plain = likelihood.information(&point)?.0;
    let plain_scores = subject_scores(&likelihood, &point, design.subject);
    likelihood.weigh(&mut point, &weights, 1);
    let mixed = likelihood.information(&point)?.0;
    let timed_scores = subject_scores(&likelihood, &point, design.subject);
    likelihood.weigh(&mut point, &weights, 2);
    let timed = likelihood.information(&point)?.0;

    let scores = concatenate![Axis(1), plain_scores, timed_scores];
    let scores = scores.as_standard_layout();
    Ok(TimeScores {
        log_likelihood: point.log_likelihood,
        score: scores.sum_axis(Axis(0)),
        information: concatenate![
            Axis(0),
            concatenate![Axis(1), plain, mixed],
            concatenate![Axis(1), mixed, timed]
        ],
        clustered: weighted_gram(scores.view(), |_| 1.0, monitor)?,
    })
}
