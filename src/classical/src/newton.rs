//! Newton's method, and what to say when the likelihood has no single maximum.

use ndarray::{Array1, Array2, ArrayView2};
use recurtrees_core::{Error, Result};

use crate::linear::{Dependence, invert};

const MAX_STEPS: usize = 100;
const MAX_HALVINGS: usize = 40;
/// The squared length of a step in standard errors, below which the fit has converged.
const CONVERGED: f64 = 1e-14;
/// A step that gains less than this, yet moves a log hazard ratio by `LARGE_MOVE`, is running
/// along a ridge to infinity.
const NO_GAIN: f64 = 1e-6;
const LARGE_MOVE: f64 = 0.1;
/// The share of a term's variation that must be its own.
const INDEPENDENT: f64 = 1e-10;
const MOST_NAMED: usize = 5;

/// A log-likelihood in the coefficients of a design matrix.
pub trait Objective {
    /// What one evaluation leaves for the derivatives.
    type Point;
    /// The end of a sentence that says what else the user can do.
    const ADVICE: &str;

    fn x(&self) -> ArrayView2<'_, f64>;
    /// `None` where the coefficients are too large to compute with.
    fn at(&self, coefficients: &[f64]) -> Result<Option<Self::Point>>;
    fn value(point: &Self::Point) -> f64;
    fn gradient(&self, point: &Self::Point) -> Array1<f64>;
    /// With it, the scale of each diagonal element's rounding error.
    fn information(&self, point: &Self::Point) -> Result<(Array2<f64>, Array1<f64>)>;
}

pub struct Optimum<Point> {
    pub coefficients: Array1<f64>,
    pub covariance: Array2<f64>,
    pub null_log_likelihood: f64,
    pub point: Point,
}

pub fn maximise<O: Objective>(
    likelihood: &O,
    terms: &[String],
    ridge: f64,
) -> Result<Optimum<O::Point>> {
    let mut coefficients = Array1::zeros(terms.len());
    let at = |coefficients: &Array1<f64>| likelihood.at(&coefficients.to_vec());
    let penalised =
        |point: &O::Point, beta: &Array1<f64>| O::value(point) - ridge * beta.dot(beta) / 2.0;
    let reach = largest_values(likelihood.x());
    let mut point = at(&coefficients)?.expect("unit risks sum exactly");
    let null_log_likelihood = O::value(&point);
    let mut moves = Array1::zeros(terms.len());
    let mut idle_steps = 0;

    'steps: for steps in 0..MAX_STEPS {
        let gradient = likelihood.gradient(&point) - ridge * &coefficients;
        let (mut information, scale) = likelihood.information(&point)?;
        information.diag_mut().mapv_inplace(|value| value + ridge);
        let covariance = match invert(information, (scale * INDEPENDENT).view()) {
            Ok(covariance) => covariance,
            Err(dependence) if steps == 0 => return Err(collinear(&dependence, terms, O::ADVICE)),
            Err(_) => break,
        };
        let mut step = covariance.dot(&gradient);
        let gain = step.dot(&gradient);
        moves = (&step * &reach).abs();
        let is_moving = moves.iter().any(|&size| size > LARGE_MOVE);
        if gain < CONVERGED && !is_moving {
            return Ok(Optimum {
                coefficients,
                covariance,
                null_log_likelihood,
                point,
            });
        }
        idle_steps = if gain < NO_GAIN && is_moving {
            idle_steps + 1
        } else {
            0
        };
        if idle_steps == 3 {
            break;
        }
        let current = penalised(&point, &coefficients);
        let least = current - 1e-11 * (1.0 + current.abs());
        drop(point);
        for _ in 0..MAX_HALVINGS {
            let trial = &coefficients + &step;
            if let Some(better) = at(&trial)?.filter(|point| penalised(point, &trial) >= least) {
                (point, coefficients) = (better, trial);
                continue 'steps;
            }
            step /= 2.0;
        }
        break;
    }
    Err(diverging(&moves, terms, O::ADVICE))
}

fn largest_values(x: ArrayView2<f64>) -> Array1<f64> {
    let mut largest = Array1::<f64>::zeros(x.ncols());
    for row in x.rows() {
        largest.zip_mut_with(&row, |largest, value| *largest = largest.max(value.abs()));
    }
    largest
}

fn collinear(dependence: &Dependence, terms: &[String], advice: &str) -> Error {
    let term = &terms[dependence.column];
    let partners = named(terms, &dependence.on_earlier, 1e-5);
    Error::Invalid(match partners.is_empty() {
        true => format!(
            "The term '{term}' is constant among the subjects at risk at each event, so it is \
             collinear with the baseline and has no coefficient. Leave it out{advice}"
        ),
        false => format!(
            "The term '{term}' is collinear with {partners}, so their effects cannot be told \
             apart. Leave one out{advice}"
        ),
    })
}

fn diverging(moves: &Array1<f64>, terms: &[String], advice: &str) -> Error {
    let largest = moves.fold(0.0, |largest: f64, &size| largest.max(size));
    Error::Invalid(format!(
        "The coefficient of {} diverges: the likelihood keeps rising as it goes to infinity. This \
         happens when a level has no events or all of them, or when there are too few events for \
         the terms. Leave it out or group its levels{advice}",
        named(terms, moves, largest / 10.0)
    ))
}

fn named(terms: &[String], sizes: &Array1<f64>, least: f64) -> String {
    let large = (terms.iter().zip(sizes)).filter(|(_, size)| size.abs() >= least);
    let quoted: Vec<_> = large.map(|(term, _)| format!("'{term}'")).collect();
    match quoted.split_at_checked(MOST_NAMED) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => quoted.join(", "),
    }
}
