//! Efron's partial likelihood and its derivatives, in time linear in the rows.

use ndarray::{Array1, Array2, ArrayView2};
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::linear::{Gram, Table, add_scaled, blocks, dot, weighted_gram};
use super::risk_sets::RiskSets;

/// Expected events must total the observed ones. A larger relative gap shows that the risk sums
/// have lost their precision.
const BALANCE: f64 = 1e-7;

pub struct Likelihood<'a> {
    pub sets: &'a RiskSets,
    pub x: ArrayView2<'a, f64>,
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
        &Table::new(self.tied.view()).row(slot)[1..]
    }

    pub fn risk_moment(&self, slot: usize) -> &[f64] {
        &Table::new(self.sums.view()).row(slot)[1..]
    }
}

impl<'a> Likelihood<'a> {
    pub fn new(sets: &'a RiskSets, x: ArrayView2<'a, f64>, monitor: &'a Monitor) -> Self {
        let events = |pattern| {
            sets.spans
                .of(pattern)
                .iter()
                .map(|span| f64::from(span.events))
                .sum()
        };
        let observed = (0..x.nrows()).into_par_iter().map(events).collect();
        Self {
            sets,
            x,
            observed,
            monitor,
        }
    }

    /// `None` where the coefficients are too large to compute with.
    pub fn at(&self, coefficients: &[f64]) -> Result<Option<Point>> {
        self.monitor.check()?;
        let (sets, x) = (self.sets, Table::new(self.x));
        let patterns = || (0..self.observed.len()).into_par_iter();
        let (risk, fit): (Vec<f64>, Vec<f64>) = patterns()
            .map(|pattern| dot(x.row(pattern), coefficients))
            .zip(&self.observed)
            .map(|(predictor, events)| (predictor.exp(), predictor * events))
            .unzip();
        let add = |total: &mut [f64], sign: f64, pattern: usize| {
            total[0] += sign * risk[pattern];
            add_scaled(&mut total[1..], sign * risk[pattern], x.row(pattern));
        };
        let (sums, tied) = rayon::join(
            || sets.sums(1 + x.width, add),
            || sets.tied_sums(1 + x.width, add),
        );
        self.monitor.check()?;
        let efron: Vec<Efron> = (0..sets.slots())
            .into_par_iter()
            .map(|slot| Efron::new(sets.events[slot], sums[(slot, 0)], tied[(slot, 0)]))
            .collect();
        let hazard = sets.running(|slot| efron[slot].first[0]);
        let expect = |pattern| {
            let exposures = sets.spans.of(pattern).iter().map(|span| {
                let last = span.last as usize;
                let spared = if span.events > 0 {
                    efron[last].first[1]
                } else {
                    0.0
                };
                risk[pattern] * (hazard[last] - hazard[span.after as usize] - spared)
            });
            exposures.sum()
        };
        let expected: Vec<f64> = patterns().map(expect).collect();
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
    pub fn gradient(&self, point: &Point) -> Array1<f64> {
        let x = Table::new(self.x);
        let sum_block = |block: std::ops::Range<usize>| {
            let mut total = vec![0.0; x.width];
            for pattern in block {
                let residual = self.observed[pattern] - point.expected[pattern];
                add_scaled(&mut total, residual, x.row(pattern));
            }
            Array1::from(total)
        };
        let parts: Vec<_> = blocks(self.observed.len()).map(sum_block).collect();
        parts
            .iter()
            .fold(Array1::zeros(x.width), |total, part| total + part)
    }

    /// Σ expected × x x' less the sum over events of (mean x)(mean x)', and the diagonal of the
    /// first sum, which is the scale of the rounding error.
    pub fn information(&self, point: &Point) -> Result<(Array2<f64>, Array1<f64>)> {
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
