//! Cumulative baseline hazards, and the sums that their errors need.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::likelihood::Point;
use super::risk_sets::{Lists, RiskSets};
use crate::influence::Influences;
use crate::linear::{RowMajor, add_scaled};

/// Cumulative sums by slot. With d events at a time and S the total risk of its risk set:
pub struct Baseline {
    pub strata: Vec<u32>,
    pub time: Vec<f64>,
    /// Σ d / S, which makes expected events total the observed ones.
    pub breslow: Vec<f64>,
    /// With Efron's denominators, so that exp(−hazard) is a survival curve under ties too.
    pub efron: Vec<f64>,
    /// Σ d / S².
    pub variance: Vec<f64>,
    /// Σ (mean x) d / S: the slope of the baseline in −β.
    pub slope: Array2<f64>,
    /// The square root of what the clustered variance adds to `variance`.
    pub excess: Vec<f64>,
    /// The clustered covariance of the baseline at fixed β with the coefficients. Without
    /// clustering it has no columns.
    pub cross: Array2<f64>,
}

/// The like-named fields of a [`Baseline`], borrowed.
#[derive(Clone, Copy)]
pub struct BaselineErrors<'a> {
    pub variance: &'a [f64],
    pub slope: ArrayView2<'a, f64>,
    pub excess: &'a [f64],
    pub cross: ArrayView2<'a, f64>,
}

impl Baseline {
    pub(super) fn new(sets: &RiskSets, point: &Point) -> Self {
        let rise = |slot: usize| point.efron[slot].events / point.total_risk(slot);
        let spread = |slot| rise(slot) / point.total_risk(slot);
        Self {
            strata: sets.strata.clone(),
            time: sets.time.clone(),
            breslow: sets.running(rise),
            efron: sets.running(|slot| point.efron[slot].first[0]),
            variance: sets.running(spread),
            slope: sets.cumulative(point.sums.ncols() - 1, |slot, row| {
                add_scaled(row, spread(slot), point.risk_moment(slot));
            }),
            excess: vec![0.0; sets.slots()],
            cross: Array2::zeros((sets.slots(), 0)),
        }
    }

    /// A subject's influence on the baseline is ∫ dM / S; `on_coefficients` holds that on β. No
    /// subject may be in two strata.
    pub(super) fn cluster(
        &mut self,
        sets: &RiskSets,
        point: &Point,
        subject: &[u32],
        on_coefficients: ArrayView2<f64>,
    ) {
        let owner = |pattern: u32| subject[pattern as usize] as usize;
        let spread = |slot: usize| point.efron[slot].events / point.total_risk(slot).powi(2);
        let excess = || {
            let runs = sets.runs.iter();
            let leaving = Lists::new(sets.slots(), runs.clone().map(|run| (run.2, run.0)));
            let entering = Lists::new(sets.slots(), runs.map(|run| (run.1, run.0)));
            let mut influences = Influences::new(on_coefficients.nrows());
            let mut of_earlier_strata = 0.0;
            for slot in 1..sets.slots() {
                for (sign, patterns) in [(-1.0, &leaving), (1.0, &entering)] {
                    for &pattern in patterns.of(slot - 1) {
                        influences.reweigh(owner(pattern), sign * point.risk[pattern as usize]);
                    }
                }
                if sets.time[slot].is_infinite() {
                    of_earlier_strata = influences.variance(0.0);
                    continue;
                }
                influences.drift([spread(slot), 0.0]);
                for &(pattern, events) in sets.tied.of(slot) {
                    influences.jump(
                        owner(pattern),
                        [f64::from(events) / point.total_risk(slot), 0.0],
                    );
                }
                self.excess[slot] =
                    (influences.variance(0.0) - of_earlier_strata - self.variance[slot])
                        .max(0.0)
                        .sqrt();
            }
        };
        let cross = || {
            let table = RowMajor::new(on_coefficients);
            let at_risk = sets.sums(table.width, |total, sign, pattern| {
                add_scaled(
                    total,
                    sign * point.risk[pattern],
                    table.row(owner(pattern as u32)),
                );
            });
            let at_risk = RowMajor::new(at_risk.view());
            sets.cumulative(table.width, |slot, row| {
                add_scaled(row, -spread(slot), at_risk.row(slot));
                for &(pattern, events) in sets.tied.of(slot) {
                    let jump = f64::from(events) / point.total_risk(slot);
                    add_scaled(row, jump, table.row(owner(pattern)));
                }
            })
        };
        self.cross = rayon::join(excess, cross).1;
    }
}

/// Cumulative hazards by stratum, each opening with zero at time −∞.
#[derive(Clone, Copy)]
pub struct Hazard<'a> {
    pub strata: &'a [u32],
    pub time: &'a [f64],
    pub cumulative: &'a [f64],
}

impl Hazard<'_> {
    pub(super) fn count(&self) -> usize {
        self.strata.len() - 1
    }

    /// Strata past the last one share its slots.
    pub(super) fn slots(&self, stratum: usize) -> Range<usize> {
        let stratum = stratum.min(self.count() - 1);
        self.strata[stratum] as usize..self.strata[stratum + 1] as usize
    }

    /// The stratum's last slot at or before `time`.
    pub(super) fn slot(&self, stratum: usize, time: f64) -> usize {
        let slots = self.slots(stratum);
        slots.start + self.time[slots.start + 1..slots.end].partition_point(|&t| t <= time)
    }

    pub(super) fn at(&self, stratum: usize, time: f64) -> f64 {
        self.cumulative[self.slot(stratum, time)]
    }

    pub(super) fn rise(&self, slot: usize) -> f64 {
        self.cumulative[slot] - self.cumulative[slot - 1]
    }
}
