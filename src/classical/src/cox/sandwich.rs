//! Score residuals by subject, from cumulative sums over the event times.

use ndarray::Array2;

use super::likelihood::{Likelihood, Point};
use super::risk_sets::Lists;
use crate::linear::{RowMajor, add_scaled, fill_rows};

/// Each subject's ∫ (x − mean x) dM, with Efron's weights at tied times.
pub fn subject_scores(likelihood: &Likelihood, point: &Point, subject: &[u32]) -> Array2<f64> {
    let (sets, x) = (likelihood.sets, RowMajor::new(likelihood.x));
    let weighted_means = sets.cumulative(x.width, |slot, row| {
        let [plain, mixed, _] = point.efron[slot].second;
        add_scaled(row, plain, point.risk_moment(slot));
        add_scaled(row, -mixed, point.tied_moment(slot));
    });
    let weighted_means = RowMajor::new(weighted_means.view());

    let subjects = subject.last().map_or(0, |&last| last as usize + 1);
    let patterns = Lists::new(subjects, subject.iter().copied().zip(0..subject.len()));
    let mut scores = fill_rows(subjects, x.width, |subject, score| {
        for &pattern in patterns.of(subject) {
            let residual = likelihood.observed[pattern] - point.expected[pattern];
            add_scaled(score, residual, x.row(pattern));
            let risk = point.risk[pattern];
            for span in sets.spans.of(pattern) {
                let last = span.last as usize;
                add_scaled(score, risk, weighted_means.row(last));
                add_scaled(score, -risk, weighted_means.row(span.after as usize));
                if span.events > 0 {
                    let efron = point.efron[last];
                    let share = f64::from(span.events) / efron.events;
                    let of_all = share * efron.first[0] + risk * efron.second[1];
                    add_scaled(score, -of_all, point.risk_moment(last));
                    if efron.events > 1.0 {
                        let of_tied = share * efron.first[1] + risk * efron.second[2];
                        add_scaled(score, of_tied, point.tied_moment(last));
                    }
                }
            }
        }
    });
    if let Some(dead) = &likelihood.dead {
        dead.complete_scores(sets, x, point, subject, &mut scores);
    }
    scores
}
