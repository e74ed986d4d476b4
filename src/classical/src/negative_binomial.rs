//! Negative binomial regression: a count with mean μ = exposure × exp(x'β) and variance μ + αμ².

use std::cell::Cell;

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rayon::prelude::*;
use recurtrees_core::{Error, Monitor, Result};

use crate::linear::{RowMajor, add_scaled, dot, fill_rows, invert, sum_rows, weighted_gram};
use crate::newton::{self, Objective};

/// The range that is searched for α. Below it the counts are Poisson.
const DISPERSIONS: [f64; 2] = [1e-6, 1e6];
const MAX_STEPS: usize = 100;
/// The step in log α below which it has converged.
const CONVERGED: f64 = 1e-7;
const MAX_MEAN: f64 = 1e50;

#[derive(Clone, Copy)]
pub struct Counts<'a> {
    /// Subjects by terms, row-major and standardised, with a column of ones.
    pub x: ArrayView2<'a, f64>,
    pub terms: &'a [String],
    pub events: &'a [u32],
    /// Positive, and scaled to total the events, so that the coefficients can start at zero.
    pub exposure: &'a [f64],
}

pub struct Fit {
    pub coefficients: Array1<f64>,
    /// From the expected information.
    pub covariance: Array2<f64>,
    /// The sandwich for β and α together, which holds when the model does not.
    pub robust_covariance: Array2<f64>,
    pub dispersion: f64,
    pub log_likelihood: f64,
}

/// The likelihood with α profiled out.
struct Likelihood<'a, 'm> {
    counts: Counts<'a>,
    /// How many subjects have more than k events. With it no gamma function is needed.
    above: Vec<f64>,
    /// Where the next search for α starts.
    latest: Cell<f64>,
    monitor: &'m Monitor,
}

struct Point {
    means: Vec<f64>,
    dispersion: f64,
    log_likelihood: f64,
}

pub fn fit(counts: Counts, monitor: &Monitor) -> Result<Fit> {
    let mut above = vec![0.0; counts.events.iter().max().map_or(0, |&most| most as usize)];
    for &events in counts.events {
        above[..events as usize]
            .iter_mut()
            .for_each(|sum| *sum += 1.0);
    }
    let likelihood = Likelihood {
        counts,
        above,
        latest: Cell::new(1.0),
        monitor,
    };
    let optimum = newton::maximise(&likelihood, counts.terms, 0.0)?;
    let Point {
        means, dispersion, ..
    } = &optimum.point;
    let weight = |subject: usize| means[subject] / (1.0 + dispersion * means[subject]);
    Ok(Fit {
        covariance: inverse(weighted_gram(counts.x, weight, monitor)?)?,
        robust_covariance: likelihood.sandwich(&optimum.point)?,
        dispersion: *dispersion,
        log_likelihood: optimum.point.log_likelihood,
        coefficients: optimum.coefficients,
    })
}

fn inverse(information: Array2<f64>) -> Result<Array2<f64>> {
    let floor = Array1::zeros(information.nrows());
    invert(information, floor.view()).map_err(|_| {
        Error::Invalid("There are too few events for these terms. Use fewer covariates.".into())
    })
}

/// The first two derivatives in α of −(y + 1/α) log(1 + αμ).
fn dispersion_slopes(events: f64, mean: f64, dispersion: f64) -> [f64; 2] {
    let (size, log) = (dispersion.recip(), (dispersion * mean).ln_1p());
    let damped = mean / (1.0 + dispersion * mean);
    [
        size * size * log - (events + size) * damped,
        2.0 * size * size * (damped - size * log) + (events + size) * damped * damped,
    ]
}

impl Likelihood<'_, '_> {
    /// The first two derivatives of the log-likelihood in α.
    fn slopes(&self, means: &[f64], dispersion: f64) -> [f64; 2] {
        let events = self.counts.events;
        let mut sums = sum_rows(means.len(), 2, |total, subject| {
            let own = dispersion_slopes(events[subject].into(), means[subject], dispersion);
            add_scaled(total, 1.0, &own);
        });
        for (count, above) in self.above.iter().enumerate() {
            let damped = count as f64 / (1.0 + dispersion * count as f64);
            sums[0] += above * damped;
            sums[1] -= above * damped * damped;
        }
        [sums[0], sums[1]]
    }

    /// Newton's method in log α, which halves its bracket when a step would leave it.
    fn best_dispersion(&self, means: &[f64]) -> f64 {
        if self.slopes(means, DISPERSIONS[0])[0] <= 0.0 {
            return 0.0;
        }
        let ([mut low, mut high], mut log) = (DISPERSIONS.map(f64::ln), self.latest.get().ln());
        for _ in 0..MAX_STEPS {
            let [first, second] = self.slopes(means, log.exp());
            *(if first > 0.0 { &mut low } else { &mut high }) = log;
            let newton = log - first / (first + log.exp() * second);
            let next = match (low..=high).contains(&newton) {
                true => newton,
                false => low.midpoint(high),
            };
            if (std::mem::replace(&mut log, next) - next).abs() < CONVERGED {
                break;
            }
        }
        self.latest.set(log.exp());
        log.exp()
    }

    /// Each subject's score for β, less its regression on that for α.
    fn sandwich(&self, point: &Point) -> Result<Array2<f64>> {
        let (x, events) = (RowMajor::new(self.counts.x), self.counts.events);
        let (means, dispersion) = (&point.means, point.dispersion);
        let residual = |i: usize| (f64::from(events[i]) - means[i]) / (1.0 + dispersion * means[i]);
        let mut information = self.information(point)?.0;
        let mut scores = fill_rows(means.len(), x.width, |subject, score| {
            add_scaled(score, residual(subject), x.row(subject));
        });
        if dispersion > 0.0 {
            let cross = sum_rows(means.len(), x.width, |total, subject| {
                let damped = means[subject] / (1.0 + dispersion * means[subject]);
                add_scaled(total, residual(subject) * damped, x.row(subject));
            });
            let regression = &cross / -self.slopes(means, dispersion)[1];
            information -= &(&cross.insert_axis(Axis(1)) * &regression);
            for (subject, mut score) in scores.rows_mut().into_iter().enumerate() {
                let counts = (0..events[subject]).map(f64::from);
                let own = counts.map(|k| k / (1.0 + dispersion * k)).sum::<f64>()
                    + dispersion_slopes(events[subject].into(), means[subject], dispersion)[0];
                score.scaled_add(-own, &regression);
            }
        }
        let bread = inverse(information)?;
        let meat = weighted_gram(scores.view(), |_| 1.0, self.monitor)?;
        Ok(bread.dot(&meat).dot(&bread))
    }
}

impl Objective for Likelihood<'_, '_> {
    type Point = Point;
    const ADVICE: &'static str = ".";

    fn x(&self) -> ArrayView2<'_, f64> {
        self.counts.x.view()
    }

    fn value(point: &Point) -> f64 {
        point.log_likelihood
    }

    fn at(&self, coefficients: &[f64]) -> Result<Option<Point>> {
        self.monitor.check()?;
        let (x, events) = (RowMajor::new(self.counts.x), self.counts.events);
        let means: Vec<f64> = (self.counts.exposure.par_iter().enumerate())
            .map(|(subject, exposure)| exposure * dot(x.row(subject), coefficients).exp())
            .collect();
        if !means.iter().all(|&mean| mean < MAX_MEAN) {
            return Ok(None);
        }
        let dispersion = self.best_dispersion(&means);
        let of_means = sum_rows(means.len(), 1, |total, subject| {
            let (events, mean) = (f64::from(events[subject]), means[subject]);
            total[0] += if events > 0.0 {
                events * mean.ln()
            } else {
                0.0
            };
            total[0] -= match dispersion > 0.0 {
                true => (events + dispersion.recip()) * (dispersion * mean).ln_1p(),
                false => mean,
            };
        });
        let of_count = |(count, above): (usize, &f64)| {
            above * ((dispersion * count as f64).ln_1p() - (count as f64).ln_1p())
        };
        let log_likelihood = of_means[0] + self.above.iter().enumerate().map(of_count).sum::<f64>();
        Ok(log_likelihood.is_finite().then_some(Point {
            means,
            dispersion,
            log_likelihood,
        }))
    }

    fn gradient(&self, point: &Point) -> Array1<f64> {
        let (x, events) = (RowMajor::new(self.counts.x), self.counts.events);
        sum_rows(events.len(), x.width, |total, subject| {
            let mean = point.means[subject];
            let residual = (f64::from(events[subject]) - mean) / (1.0 + point.dispersion * mean);
            add_scaled(total, residual, x.row(subject));
        })
    }

    /// The observed information for β at fixed α.
    fn information(&self, point: &Point) -> Result<(Array2<f64>, Array1<f64>)> {
        let (events, dispersion) = (self.counts.events, point.dispersion);
        let weight = |subject: usize| {
            let mean = point.means[subject];
            mean * (1.0 + dispersion * f64::from(events[subject]))
                / (1.0 + dispersion * mean).powi(2)
        };
        let information = weighted_gram(self.counts.x, weight, self.monitor)?;
        let scale = information.diag().to_owned();
        Ok((information, scale))
    }
}
