//! What Ghosh and Lin's model adds to Cox's: the dead stay in the risk set, weighted by the chance
//! that they would still be under observation.
//!
//! With Y subjects observed and the Kaplan-Meier curve of death S, the cohort would have
//! H(t) = Y(t) / S(t−) members had nobody died, and one who died at D weighs H(t) / H(D). Under
//! right censoring that is G(t−) / G(D−), for the Kaplan-Meier curve of censoring in which deaths
//! come before censorings. It holds with late entry and gaps too (Geskus 2011).

use ndarray::{Array2, s};
use recurtrees_core::Result;

use super::Rows;
use super::likelihood::{Efron, Point};
use super::risk_sets::{Lists, RiskSets};
use crate::linear::{RowMajor, add_scaled};
use crate::mean_function::all_died;

pub struct Dead {
    /// Patterns by slot of death.
    deaths: Lists<u32>,
    /// Y and H by slot.
    observed: Vec<f64>,
    cohort: Vec<f64>,
}

impl Dead {
    /// `None` unless the rows are those of Ghosh and Lin's model.
    pub fn new(rows: Rows, sets: &RiskSets) -> Result<Option<Self>> {
        let Some(died) = rows.died else {
            return Ok(None);
        };
        let patterns = (0..died.len())
            .filter(|&row| died[row])
            .map(|row| rows.pattern[row]);
        let with_slot =
            |pattern: u32| Some((sets.spans.of(pattern as usize).last()?.last, pattern));
        let deaths = Lists::new(sets.slots(), patterns.filter_map(with_slot));
        let observed = sets.sums(1, |total, sign, _| total[0] += sign);
        let observed = observed.into_raw_vec_and_offset().0;
        let mut cohort = vec![1.0; sets.slots()];
        for slots in sets.event_slots() {
            let mut alive = 1.0;
            for slot in slots.clone() {
                cohort[slot] = observed[slot] / alive;
                alive *= 1.0 - deaths.of(slot).len() as f64 / observed[slot];
                if alive == 0.0 {
                    if sets.events[slot + 1..slots.end]
                        .iter()
                        .any(|&events| events > 0)
                    {
                        return Err(all_died(observed[slot], sets.time[slot]));
                    }
                    break;
                }
            }
        }
        Ok(Some(Self {
            deaths,
            observed,
            cohort,
        }))
    }

    /// Each death's pattern and slot, and the last slot of its stratum.
    fn each<'a>(&'a self, sets: &'a RiskSets) -> impl Iterator<Item = (usize, usize, usize)> {
        sets.event_slots().flat_map(move |slots| {
            let last = slots.end - 1;
            slots.flat_map(move |slot| {
                (self.deaths.of(slot).iter()).map(move |&pattern| (pattern as usize, slot, last))
            })
        })
    }

    /// By slot: Σ weight × risk, then Σ weight × risk × x, over those who died before it.
    pub fn sums(&self, sets: &RiskSets, x: RowMajor, risk: &[f64]) -> Array2<f64> {
        let mut sums = sets.cumulative(1 + x.width, |slot, row| {
            for &pattern in self.deaths.of(slot - 1) {
                let weighted = risk[pattern as usize] / self.cohort[slot - 1];
                row[0] += weighted;
                add_scaled(&mut row[1..], weighted, x.row(pattern as usize));
            }
        });
        for (mut row, &cohort) in sums.rows_mut().into_iter().zip(&self.cohort) {
            row *= cohort;
        }
        sums
    }

    /// Each dead pattern, and Σ weight × the baseline's jump after its death.
    pub fn exposures(&self, sets: &RiskSets, efron: &[Efron]) -> Vec<(usize, f64)> {
        let hazard = sets.running(|slot| self.cohort[slot] * efron[slot].first[0]);
        let after = |(pattern, slot, last): (usize, usize, usize)| {
            (pattern, (hazard[last] - hazard[slot]) / self.cohort[slot])
        };
        self.each(sets).map(after).collect()
    }

    /// Adds to the subjects' scores the mean x of their time after death, and their influence
    /// through the estimated weights.
    pub fn complete_scores(
        &self,
        sets: &RiskSets,
        x: RowMajor,
        point: &Point,
        subject: &[u32],
        scores: &mut Array2<f64>,
    ) {
        let width = x.width;
        let sums = self.sums(sets, x, &point.risk);
        let means = sets.cumulative(width, |slot, row| {
            let weight = self.cohort[slot] * point.efron[slot].second[0];
            add_scaled(row, weight, point.risk_moment(slot));
        });
        // The slope of the total score in log H(slot): first as the numerator of weights...
        let mut slopes = Array2::zeros((sets.slots(), width));
        for slot in sets.event_slots().flatten() {
            let (efron, mut slope) = (point.efron[slot], slopes.row_mut(slot));
            slope.scaled_add(-efron.first[0], &sums.slice(s![slot, 1..]));
            let of_mean = efron.second[0] * sums[(slot, 0)];
            slope.scaled_add(of_mean, &point.sums.slice(s![slot, 1..]));
        }
        // ...and then as their denominator.
        let exposures = self.exposures(sets, &point.efron);
        for ((pattern, slot, last), (_, exposure)) in self.each(sets).zip(exposures) {
            let risk = point.risk[pattern];
            let mean = (&means.row(last) - &means.row(slot)) * (risk / self.cohort[slot]);
            let mut score = scores.row_mut(subject[pattern] as usize);
            score += &mean;
            let mut slope = slopes.row_mut(slot);
            slope -= &mean;
            slope.scaled_add(risk * exposure, &ndarray::aview1(x.row(pattern)));
        }
        self.add_influence(sets, &slopes, subject, scores);
    }

    /// A subject moves log H(t) by Yᵢ(t) / Y(t), and by dMᵢ(u) / (Y(u) − deaths(u)) for each of its
    /// death residuals before t.
    fn add_influence(
        &self,
        sets: &RiskSets,
        slopes: &Array2<f64>,
        subject: &[u32],
        scores: &mut Array2<f64>,
    ) {
        let (width, slopes) = (slopes.ncols(), RowMajor::new(slopes.view()));
        let deaths = |slot: usize| self.deaths.of(slot).len() as f64;
        // The slopes of a stratum sum to zero, so those after a slot are minus those up to it.
        let so_far = sets.cumulative(width, |slot, row| row.copy_from_slice(slopes.row(slot)));
        let so_far = RowMajor::new(so_far.view());
        let by_death = |slot: usize| -1.0 / (self.observed[slot] - deaths(slot)).max(1.0);
        let by_presence = sets.cumulative(width, |slot, row| {
            let share = 1.0 / self.observed[slot];
            add_scaled(row, share, slopes.row(slot));
            add_scaled(
                row,
                -share * deaths(slot) * by_death(slot),
                so_far.row(slot),
            );
        });
        let by_presence = RowMajor::new(by_presence.view());
        let scores = scores.as_slice_mut().expect("the scores are row-major");
        for &(pattern, after, last) in &sets.runs {
            let score = &mut scores[subject[pattern as usize] as usize * width..][..width];
            add_scaled(score, 1.0, by_presence.row(last as usize));
            add_scaled(score, -1.0, by_presence.row(after as usize));
        }
        for (pattern, slot, _) in self.each(sets) {
            let score = &mut scores[subject[pattern] as usize * width..][..width];
            add_scaled(score, by_death(slot), so_far.row(slot));
        }
    }
}
