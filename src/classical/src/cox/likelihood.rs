//! The partial likelihood and its derivatives, in time linear in the rows.

use ndarray::{Array1, Array2, ArrayView2};
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::ghosh_lin::Dead;
use super::risk_sets::RiskSets;
use crate::linear::{Gram, RowMajor, add_scaled, dot, sum_rows, weighted_gram};
use crate::newton::Objective;

/// Expected events must total the observed ones. A larger relative gap shows that the risk sums
/// have lost their precision.
const BALANCE: f64 = 1e-7;

pub struct Likelihood<'a> {
    pub sets: &'a RiskSets,
    pub x: ArrayView2<'a, f64>,
    /// For Ghosh and Lin's model, which has Breslow's rule for ties in place of Efron's.
    pub dead: Option<Dead>,
    /// Events by pattern.
    pub observed: Vec<f64>,
    monitor: &'a Monitor,
}

/// Sums over the d tied events of a slot. The k-th has f = k / d and the denominator
/// D = (risk of the risk set) − f × (risk of the rows with events).
#[derive(Clone, Copy, Default)]
pub struct Efron {
    pub events: f64,
    log_denominators: f64,
    /// Σ 1 / D and Σ f / D.
    pub first: [f64; 2],
    /// Σ 1 / D², Σ f / D² and Σ f² / D².
    pub second: [f64; 3],
}

/// The likelihood at one value of the coefficients.
pub struct Point {
    pub log_likelihood: f64,
    /// exp(x'β) by pattern.
    pub risk: Vec<f64>,
    /// Expected events by pattern.
    pub expected: Vec<f64>,
    /// By slot: Σ risk, then Σ risk × x, over the risk set.
    pub sums: Array2<f64>,
    /// The same over the rows with tied events.
    tied: Array2<f64>,
    pub efron: Vec<Efron>,
}

impl Point {
    pub fn total_risk(&self, slot: usize) -> f64 {
        self.sums[(slot, 0)]
    }

    pub fn tied_moment(&self, slot: usize) -> &[f64] {
        &RowMajor::new(self.tied.view()).row(slot)[1..]
    }

    pub fn risk_moment(&self, slot: usize) -> &[f64] {
        &RowMajor::new(self.sums.view()).row(slot)[1..]
    }
}

impl<'a> Likelihood<'a> {
    pub fn new(
        sets: &'a RiskSets,
        dead: Option<Dead>,
        x: ArrayView2<'a, f64>,
        monitor: &'a Monitor,
    ) -> Self {
        Self {
            sets,
            x,
            dead,
            observed: observed(sets, x.nrows(), |_| 1.0),
            monitor,
        }
    }

    /// Multiplies each slot's part of the derivatives by its positive weight, to the given power.
    /// `point` holds the power before.
    pub fn weigh(&mut self, point: &mut Point, weights: &[f64], power: i32) {
        for (efron, weight) in point.efron.iter_mut().zip(weights) {
            let sums = efron.first.iter_mut().chain(&mut efron.second);
            sums.for_each(|sum| *sum *= weight);
        }
        self.observed = observed(self.sets, self.x.nrows(), |slot| weights[slot].powi(power));
        point.expected = self.expected(&point.risk, &point.efron);
    }

    fn expected(&self, risk: &[f64], efron: &[Efron]) -> Vec<f64> {
        let hazard = self.sets.running(|slot| efron[slot].first[0]);
        let expect = |(pattern, risk): (usize, &f64)| {
            let exposures = self.sets.spans.of(pattern).iter().map(|span| {
                let last = span.last as usize;
                let spared = if span.events > 0 {
                    efron[last].first[1]
                } else {
                    0.0
                };
                risk * (hazard[last] - hazard[span.after as usize] - spared)
            });
            exposures.sum()
        };
        let mut expected: Vec<f64> = risk.par_iter().enumerate().map(expect).collect();
        if let Some(dead) = &self.dead {
            for (pattern, exposure) in dead.exposures(self.sets, efron) {
                expected[pattern] += risk[pattern] * exposure;
            }
        }
        expected
    }
}

fn observed(sets: &RiskSets, patterns: usize, weight: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
    let events = |pattern| {
        let spans = sets.spans.of(pattern).iter();
        (spans.map(|span| f64::from(span.events) * weight(span.last as usize))).sum()
    };
    (0..patterns).into_par_iter().map(events).collect()
}

impl Objective for Likelihood<'_> {
    type Point = Point;
    const ADVICE: &'static str = ", or pass `ridge=1` to shrink the coefficients.";

    fn x(&self) -> ArrayView2<'_, f64> {
        self.x.view()
    }

    fn value(point: &Point) -> f64 {
        point.log_likelihood
    }

    fn at(&self, coefficients: &[f64]) -> Result<Option<Point>> {
        self.monitor.check()?;
        let (sets, x) = (self.sets, RowMajor::new(self.x));
        let (risk, fit): (Vec<f64>, Vec<f64>) = (0..self.observed.len())
            .into_par_iter()
            .map(|pattern| dot(x.row(pattern), coefficients))
            .zip(&self.observed)
            .map(|(predictor, events)| (predictor.exp(), predictor * events))
            .unzip();
        let add = |total: &mut [f64], sign: f64, pattern: usize| {
            total[0] += sign * risk[pattern];
            add_scaled(&mut total[1..], sign * risk[pattern], x.row(pattern));
        };
        let (mut sums, tied) = rayon::join(
            || sets.sums(1 + x.width, add),
            || sets.tied_sums(1 + x.width, add),
        );
        self.monitor.check()?;
        if let Some(dead) = &self.dead {
            sums += &dead.sums(sets, x, &risk);
        }
        let of_slot = |slot| match self.dead {
            Some(_) => Efron::breslow(sets.events[slot], sums[(slot, 0)]),
            None => Efron::new(sets.events[slot], sums[(slot, 0)], tied[(slot, 0)]),
        };
        let efron: Vec<Efron> = (0..sets.slots()).into_par_iter().map(of_slot).collect();
        let expected = self.expected(&risk, &efron);
        let log_likelihood =
            fit.iter().sum::<f64>() - efron.iter().map(|slot| slot.log_denominators).sum::<f64>();
        let events: f64 = self.observed.iter().sum();
        let balanced = (expected.iter().sum::<f64>() - events).abs() <= BALANCE * events;
        let point = Point {
            log_likelihood,
            risk,
            expected,
            sums,
            tied,
            efron,
        };
        Ok((balanced && log_likelihood.is_finite()).then_some(point))
    }

    /// Σ x × (observed − expected).
    fn gradient(&self, point: &Point) -> Array1<f64> {
        let x = RowMajor::new(self.x);
        sum_rows(self.observed.len(), x.width, |total, pattern| {
            let residual = self.observed[pattern] - point.expected[pattern];
            add_scaled(total, residual, x.row(pattern));
        })
    }

    /// Σ expected × x x' less the sum over events of (mean x)(mean x)', and the diagonal of the
    /// first sum, which is the scale of the rounding error.
    fn information(&self, point: &Point) -> Result<(Array2<f64>, Array1<f64>)> {
        let width = self.x.ncols();
        let squares = weighted_gram(self.x, |pattern| point.expected[pattern], self.monitor)?;
        // A slot's means mix two vectors, so their outer products sum to two squares.
        let means = Gram::sum(self.sets.slots(), width, self.monitor, |block, gram| {
            for slot in block.filter(|&slot| point.efron[slot].events > 0.0) {
                let [plain, mixed, squared] = point.efron[slot].second;
                let root = plain.sqrt();
                let has_ties = point.efron[slot].events > 1.0;
                let tied = if has_ties {
                    point.tied_moment(slot)
                } else {
                    &[]
                };
                if has_ties {
                    let rest = (squared - mixed * (mixed / plain)).max(0.0).sqrt();
                    gram.push(|row| add_scaled(row, rest, tied));
                }
                gram.push(|row| {
                    add_scaled(row, root, point.risk_moment(slot));
                    add_scaled(row, -mixed / root, tied);
                });
            }
        })?;
        Ok((&squares - means, squares.diag().to_owned()))
    }
}

impl Efron {
    /// With f = 0 for every event.
    fn breslow(count: u64, total_risk: f64) -> Self {
        let (one, events) = (Self::new(count.min(1), total_risk, 0.0), count as f64);
        Self {
            events,
            log_denominators: events * one.log_denominators,
            first: one.first.map(|sum| events * sum),
            second: one.second.map(|sum| events * sum),
        }
    }

    fn new(count: u64, total_risk: f64, tied_risk: f64) -> Self {
        let mut sums = Self {
            events: count as f64,
            ..Self::default()
        };
        for k in 0..count {
            let share = k as f64 / sums.events;
            let inverse = 1.0 / (total_risk - share * tied_risk);
            sums.log_denominators -= inverse.ln();
            add_scaled(&mut sums.first, inverse, &[1.0, share]);
            add_scaled(
                &mut sums.second,
                inverse * inverse,
                &[1.0, share, share * share],
            );
        }
        sums
    }
}
