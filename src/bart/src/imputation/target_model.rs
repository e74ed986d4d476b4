//! One target's regression data: a row for each stretch over which its value is constant.
//!
//! A value that is carried forward is one measurement, and is predicted from the covariates at
//! the start of its stretch. A discrete target is a series of probits: is it the first level; if
//! not, is it the second; and so on.

use std::ops::Range;

use rand::SeedableRng;
use recurtrees_core::{BinnedCovariate, Monitor, Result, Stream, Stretch};

use super::regression::Regression;
use super::{Target, UNKNOWN};
use crate::evaluator::Evaluator;
use crate::kernel::Field;
use crate::layout::Block;
use crate::layout::Counts;
use crate::simd::math::{ln, normal_cdf};
use crate::simd::{Word, flat, flat_mut, vectorized};
use crate::trees::Domain;

/// The rows of a later model that begin during an unknown's stretch, and how many inform it.
#[derive(Clone)]
pub struct Span {
    rows: Range<usize>,
    informative: usize,
}

#[derive(Clone)]
struct Unknown {
    row: usize,
    subject: usize,
    start: f64,
    /// Selects its random numbers.
    key: u64,
}

#[derive(Clone)]
pub struct TargetModel {
    pub covariate: usize,
    pub regressions: Vec<Regression>,
    /// For each later model, the span of each unknown.
    pub spans: Vec<Vec<Span>>,
    cuts: Vec<f32>,
    block: Block,
    values: Vec<f32>,
    /// Each row's place in [`Target::values`].
    sources: Vec<u32>,
    unknowns: Vec<Unknown>,
    scratch: Field,
}

impl TargetModel {
    pub fn new(
        covariates: &[BinnedCovariate],
        targets: &[Target],
        index: usize,
        trees: usize,
        look_ahead: bool,
    ) -> Self {
        let Target {
            covariate,
            cuts,
            values,
        } = &targets[index];
        let own = &covariates[*covariate];
        let stretches = (0..own.initial.len()).flat_map(|subject| own.stretches(subject));
        let stretches: Vec<_> = stretches.collect();
        let unknown = || {
            stretches
                .iter()
                .enumerate()
                .filter(|(_, stretch)| stretch.bin >= UNKNOWN)
        };

        let excluded = |other| {
            targets[index..]
                .iter()
                .any(|target| target.covariate == other)
        };
        let (mut columns, mut domains) = (Vec::new(), Vec::new());
        for (other, x) in covariates.iter().enumerate() {
            let rows = if excluded(other) { &[] } else { &stretches[..] };
            columns.push(
                rows.iter()
                    .map(|row| x.after(row.subject, row.times.start))
                    .collect(),
            );
            domains.push(Domain::new(
                if excluded(other) { 1 } else { x.bins },
                x.categorical,
                false,
            ));
        }
        let mut block = Block::flat(stretches.len(), columns);
        block.segments.counts = Counts::numbers(&vec![1; stretches.len()]);

        let spans_in = |later: &Target| {
            let later = &covariates[later.covariate];
            let span = |(_, stretch): (_, &Stretch)| {
                let before = |time| later.stretches_before(stretch.subject, time);
                let rows = before(stretch.times.start)..before(stretch.times.end);
                let at_start = before(stretch.times.start.next_up()) - rows.start;
                Span {
                    informative: if look_ahead { rows.len() } else { at_start },
                    rows,
                }
            };
            unknown().map(span).collect()
        };
        let regressions = if cuts.is_empty() {
            usize::from(own.bins) - 1
        } else {
            1
        };
        Self {
            covariate: *covariate,
            regressions: vec![Regression::new(&block, &domains, trees); regressions],
            spans: targets[index + 1..].iter().map(spans_in).collect(),
            cuts: cuts.clone(),
            values: stretches
                .iter()
                .map(|stretch| values[stretch.place])
                .collect(),
            sources: stretches
                .iter()
                .map(|stretch| stretch.place as u32)
                .collect(),
            unknowns: unknown()
                .map(|(row, stretch)| Unknown {
                    row,
                    subject: stretch.subject,
                    start: stretch.times.start,
                    key: row as u64,
                })
                .collect(),
            scratch: Field::new(&block.segments),
            block,
        }
    }

    pub fn key_by_content(&mut self, covariates: &[BinnedCovariate]) {
        for Unknown {
            subject,
            start,
            key,
            ..
        } in &mut self.unknowns
        {
            let bins = covariates
                .iter()
                .map(|x| u64::from(x.after(*subject, *start)));
            // FNV-1a. The generator's own seeding does the mixing.
            *key = bins.fold(start.to_bits(), |hash, bin| {
                (hash ^ bin).wrapping_mul(0x0100_0000_01b3)
            });
        }
    }

    pub fn bin(&self, value: f32) -> u8 {
        match self.cuts.is_empty() {
            true => value as u8,
            false => self.cuts.partition_point(|&cut| cut < value) as u8,
        }
    }

    pub fn bins_of(&self, values: &[f32]) -> Vec<u8> {
        values.iter().map(|&value| self.bin(value)).collect()
    }

    /// Each unknown's current value, and the key of its random numbers.
    pub fn unknowns(&self) -> impl Iterator<Item = (f32, u64)> {
        self.unknowns
            .iter()
            .map(|unknown| (self.values[unknown.row], unknown.key))
    }

    pub fn unknown_values(&self) -> Vec<f32> {
        self.unknowns().map(|(value, _)| value).collect()
    }

    pub fn set_unknowns(&mut self, values: &[f32]) {
        for (unknown, &value) in self.unknowns.iter().zip(values) {
            self.values[unknown.row] = value;
        }
    }

    /// All values, in the order of [`Target::values`].
    pub fn values_as_given(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.values.len()];
        for (&place, &value) in self.sources.iter().zip(&self.values) {
            values[place as usize] = value;
        }
        values
    }

    pub fn refresh(&mut self) {
        self.regressions
            .iter_mut()
            .for_each(|regression| regression.refresh(&self.block));
    }

    pub fn update(&mut self, random: &mut Stream, monitor: &Monitor) -> Result<()> {
        if !self.cuts.is_empty() {
            return self.regressions[0].update_normal(&self.block, &self.values, random, monitor);
        }
        for (level, regression) in self.regressions.iter_mut().enumerate() {
            let signs = Word::pack(self.values.iter().map(|&value| sign(value, level)));
            let taking_part: Vec<u32> = self
                .values
                .iter()
                .map(|&value| u32::from(value >= level as f32))
                .collect();
            self.block.segments.counts = Counts::numbers(&taking_part);
            regression.update_probit(&self.block, &signs, random, monitor)?;
        }
        Ok(())
    }

    /// A draw of each unknown from this model's regression.
    pub fn propose(&self, seed: u64) -> Vec<f32> {
        let draw = |unknown: &Unknown| {
            let random = &mut Stream::seed_from_u64(seed ^ unknown.key);
            let mut draws = self
                .regressions
                .iter()
                .map(|regression| regression.draw_normal(unknown.row, random));
            match self.cuts.is_empty() {
                true => draws.take_while(|&latent| latent <= 0.0).count() as f32,
                false => draws
                    .next()
                    .expect("a continuous target has one regression"),
            }
        };
        self.unknowns.iter().map(draw).collect()
    }

    pub fn set_predictor(&mut self, covariate: usize, spans: &[Span], bins: &[u8]) {
        let column = &mut self.block.segments.columns[covariate];
        for (span, &bin) in spans.iter().zip(bins) {
            column[span.rows.clone()].fill(bin);
        }
    }

    /// Adds the log likelihood ratios of proposed bins for an earlier target.
    pub fn weigh(&mut self, covariate: usize, spans: &[Span], bins: &[u8], log_ratios: &mut [f64]) {
        let affected = |regression: &Regression| {
            Evaluator::of_trees_using(covariate, &regression.ensemble.trees, &[])
        };
        let affected: Vec<_> = self.regressions.iter().map(affected).collect();
        for (regression, trees) in self.regressions.iter_mut().zip(&affected) {
            trees.evaluate_segments(&self.block, &mut self.scratch);
            regression.proposed.copy_from_slice(&self.scratch.values);
        }
        self.set_predictor(covariate, spans, bins);
        let mut row_ratios = vec![0.0; self.values.len()];
        for (level, (regression, trees)) in self.regressions.iter_mut().zip(&affected).enumerate() {
            trees.evaluate_segments(&self.block, &mut self.scratch);
            let (fitted, proposed) = (
                flat(&regression.fitted.values),
                flat_mut(&mut regression.proposed),
            );
            for ((proposed, fitted), after) in proposed
                .iter_mut()
                .zip(fitted)
                .zip(flat(&self.scratch.values))
            {
                *proposed = fitted + (after - *proposed);
            }
            let rows = row_ratios
                .iter_mut()
                .zip(&self.values)
                .zip(fitted.iter().zip(&*proposed));
            let half_precision = 0.5 * regression.noise_sd.powi(-2);
            vectorized!(|_| if self.cuts.is_empty() {
                for ((ratio, &value), (old, new)) in rows {
                    let sign = sign(value, level);
                    *ratio += ln(normal_cdf(sign * new) / normal_cdf(sign * old));
                }
            } else {
                for ((ratio, value), (old, new)) in rows {
                    *ratio += half_precision * (new - old) * (2.0 * value - new - old);
                }
            });
        }
        for (span, log_ratio) in spans.iter().zip(log_ratios) {
            *log_ratio += f64::from(
                row_ratios[span.rows.clone()][..span.informative]
                    .iter()
                    .sum::<f32>(),
            );
        }
    }

    /// Takes over the values that [`Self::weigh`] computed, where the proposal was accepted.
    pub fn keep_changes(&mut self, spans: &[Span], moved: &[bool]) {
        for Regression {
            fitted, proposed, ..
        } in &mut self.regressions
        {
            let (fitted, proposed) = (flat_mut(&mut fitted.values), flat(proposed));
            for (span, _) in spans.iter().zip(moved).filter(|(_, moved)| **moved) {
                span.rows
                    .clone()
                    .for_each(|row| fitted[row] = proposed[row]);
            }
        }
    }
}

/// A discrete value's outcome in the probit for `level`: success, failure, or no part in it.
#[inline(always)]
fn sign(value: f32, level: usize) -> f32 {
    f32::from(u8::from(value == level as f32)) - f32::from(u8::from(value > level as f32))
}
