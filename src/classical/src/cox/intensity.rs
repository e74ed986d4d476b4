//! Cumulative intensity along each subject's own history, with its standard error.

use ndarray::ArrayView2;
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::Rows;
use super::baseline::{BaselineErrors, Hazard};
use crate::linear::{RowMajor, add_scaled, dot};

/// Time at risk, sorted by subject and time.
#[derive(Clone, Copy)]
pub struct Histories<'a> {
    /// Subject `i` owns rows `offsets[i]..offsets[i + 1]`.
    pub offsets: &'a [u32],
    pub rows: Rows<'a>,
    /// The time at which the baseline's clock reads zero.
    pub origin: &'a [f64],
    pub x: ArrayView2<'a, f64>,
}

pub struct IntensityModel<'a> {
    pub coefficients: &'a [f64],
    pub covariance: ArrayView2<'a, f64>,
    pub hazard: Hazard<'a>,
    pub errors: BaselineErrors<'a>,
    /// Times closer than this are the same time.
    pub tolerance: f64,
}

/// Sums along a history of its risk times the rises of the baseline's sums.
struct Totals {
    mean: f64,
    variance: f64,
    excess: f64,
    /// The derivative of the mean in β.
    slope: Vec<f64>,
    cross: Vec<f64>,
}

impl IntensityModel<'_> {
    /// The mean and its standard error for each subject and time, subject-major.
    pub fn along(
        &self,
        histories: Histories,
        times: &[f64],
        monitor: &Monitor,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let cells = (histories.offsets.len() - 1) * times.len();
        let (mut means, mut errors) = (vec![0.0; cells], vec![0.0; cells]);
        (means
            .par_chunks_mut(times.len())
            .zip(errors.par_chunks_mut(times.len())))
        .enumerate()
        .try_for_each(|(subject, (means, errors))| {
            self.follow(histories, subject, times, |index, totals| {
                (means[index], errors[index]) = (totals.mean, self.standard_error(totals));
            });
            monitor.advance(1)
        })?;
        Ok((means, errors))
    }

    fn follow(
        &self,
        histories: Histories,
        subject: usize,
        times: &[f64],
        mut report: impl FnMut(usize, &Totals),
    ) {
        let (rows, patterns) = (histories.rows, RowMajor::new(histories.x));
        let mut totals = Totals {
            mean: 0.0,
            variance: 0.0,
            excess: 0.0,
            slope: vec![0.0; patterns.width],
            cross: vec![0.0; patterns.width],
        };
        let mut next = 0;
        for row in histories.offsets[subject] as usize..histories.offsets[subject + 1] as usize {
            let x = patterns.row(rows.pattern[row] as usize);
            let risk = dot(x, self.coefficients).exp();
            let slot = |time: f64| {
                let clock = time.max(rows.start[row]) - histories.origin[row] + self.tolerance;
                self.hazard.slot(rows.stratum[row] as usize, clock)
            };
            let mut reached = slot(rows.start[row]);
            while next < times.len() {
                let until = slot(times[next].min(rows.stop[row]));
                if until > reached {
                    self.add(&mut totals, x, risk, reached, until);
                    reached = until;
                }
                if times[next] > rows.stop[row] {
                    break;
                }
                report(next, &totals);
                next += 1;
            }
        }
        (next..times.len()).for_each(|index| report(index, &totals));
    }

    fn add(&self, totals: &mut Totals, x: &[f64], risk: f64, from: usize, to: usize) {
        let rise = |sums: &[f64]| risk * (sums[to] - sums[from]);
        totals.mean += rise(self.hazard.cumulative);
        totals.variance += risk * rise(self.errors.variance);
        totals.excess += rise(self.errors.excess);
        add_scaled(&mut totals.slope, rise(self.hazard.cumulative), x);
        for (slot, factor) in [(to, risk), (from, -risk)] {
            add_scaled(
                &mut totals.slope,
                -factor,
                RowMajor::new(self.errors.slope).row(slot),
            );
            add_scaled(
                &mut totals.cross,
                factor,
                RowMajor::new(self.errors.cross).row(slot),
            );
        }
    }

    fn standard_error(&self, totals: &Totals) -> f64 {
        let covariance = RowMajor::new(self.covariance);
        let of_baseline = totals.variance + totals.excess.powi(2);
        let of_coefficients: f64 = (totals.slope.iter().enumerate())
            .map(|(term, slope)| slope * dot(covariance.row(term), &totals.slope))
            .sum();
        // Where the variance is approximated, the covariance must still be a possible one.
        let bound = (of_baseline * of_coefficients).abs().sqrt();
        let shared = dot(&totals.slope, &totals.cross).max(-bound).min(bound);
        (of_baseline + of_coefficients + 2.0 * shared).abs().sqrt()
    }
}
