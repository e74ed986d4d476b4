//! The covariates of a block of starts, laid out for filling lanes.

use std::ops::Range;

use super::terms::{Column, Dynamics, add_steady};
use super::{BLOCK_STARTS, Forecast};
use crate::layout::CLOCK_VARIABLES;
use crate::simd::{Lanes, WORD, Word, flat, flat_mut};

/// One completion of the missing values, laid out twice.
struct Completion {
    /// `[word of starts][variable]`.
    columns: Vec<Column>,
    /// `[covariate][start]`.
    covariates: Vec<[u8; BLOCK_STARTS]>,
}

impl Completion {
    /// `bins` is `[covariate][start]`, of all `starts`.
    fn new(bins: &[u8], starts: usize, block: Range<usize>) -> Self {
        let variables = CLOCK_VARIABLES + bins.len() / starts;
        let mut columns = vec![[0; WORD]; block.len().div_ceil(WORD) * variables];
        let mut covariates = vec![[0; BLOCK_STARTS]; bins.len() / starts];
        for (index, (own, bins)) in covariates.iter_mut().zip(bins.chunks(starts)).enumerate() {
            own[..block.len()].copy_from_slice(&bins[block.clone()]);
            for (word, bins) in columns.chunks_mut(variables).zip(own.as_chunks().0) {
                word[CLOCK_VARIABLES + index] = *bins;
            }
        }
        Self {
            columns,
            covariates,
        }
    }
}

pub struct Covariates<'a> {
    forecast: &'a Forecast<'a>,
    block: Range<usize>,
    completions: Vec<Completion>,
    /// The one in use.
    completion: usize,
    /// By start, the part of f that no simulation changes: for events, then for death.
    fixed: [Vec<Word>; 2],
}

impl<'a> Covariates<'a> {
    pub fn new(forecast: &'a Forecast<'a>, block: Range<usize>) -> Self {
        let (bins, starts) = (forecast.starts.bins, forecast.starts.time.len());
        let size = starts * (forecast.posterior.layout.on_rows.len() - CLOCK_VARIABLES);
        let completion =
            |index| Completion::new(&bins[index * size..][..size], starts, block.clone());
        let count = bins.len().checked_div(size).unwrap_or(1);
        Self {
            forecast,
            completions: (0..count).map(completion).collect(),
            block,
            completion: 0,
            fixed: Default::default(),
        }
    }

    /// Prepares for the forecast's draw at this place. Draws take the completions in turn.
    #[inline(always)]
    pub fn begin_draw(&mut self, simd: impl Lanes, dynamics: &Dynamics, place: usize) {
        let (posterior, starts) = (self.forecast.posterior, &self.forecast.starts);
        self.completion = place % self.completions.len();
        let models = dynamics.models.iter().zip(posterior.outcomes());
        for (fixed, (model, draws)) in self.fixed.iter_mut().zip(models) {
            fixed.clear();
            let columns = &self.completions[self.completion].columns;
            for columns in columns.chunks(posterior.layout.on_rows.len()) {
                fixed.push(add_steady(simd, Word::ZERO, &model.fixed, columns));
            }
            let factors = starts.levels.chunks(starts.time.len());
            for (effects, levels) in draws.level_effects(self.forecast.draws[place]).zip(factors) {
                for (f, &level) in flat_mut(fixed).iter_mut().zip(&levels[self.block.clone()]) {
                    *f += effects[(level as usize).min(effects.len() - 1)];
                }
            }
        }
    }

    /// Fills the lanes for paths from these starts of the block, each after so many further events.
    #[inline(always)]
    pub fn load(
        &self,
        dynamics: &Dynamics,
        (starts, events): (&[usize], &[u16]),
        columns: &mut [Column],
        fixed: &mut [Word; 2],
    ) {
        for (word, fixed) in fixed.iter_mut().zip(&self.fixed) {
            if let fixed @ [_, ..] = flat(fixed) {
                for (f, &start) in word.0.iter_mut().zip(starts) {
                    *f = fixed[start];
                }
            }
        }
        for &covariate in &dynamics.covariates {
            let bins = &self.completions[self.completion].covariates[covariate];
            for (bin, start) in columns[CLOCK_VARIABLES + covariate].iter_mut().zip(starts) {
                // The remainder spares a bounds check.
                *bin = bins[start % BLOCK_STARTS];
            }
        }
        let (formulas, all) = (
            &self.forecast.posterior.formula_covariates,
            &self.forecast.starts,
        );
        for (index, &covariate) in formulas.iter().enumerate() {
            let counts = all.formula_bins.len() / (formulas.len() * all.time.len());
            let bins = columns[CLOCK_VARIABLES + covariate].iter_mut();
            for ((bin, start), &events) in bins.zip(starts).zip(events) {
                let row = (self.block.start + start) * counts + usize::from(events).min(counts - 1);
                *bin = all.formula_bins[row * formulas.len() + index];
            }
        }
    }
}
