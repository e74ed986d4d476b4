//! One BART regression with Normal errors, or a probit one.

use rand::RngExt;
use rand_distr::{ChiSquared, Distribution};
use recurtrees_core::{Monitor, Result, Stream};

use crate::ensemble::{DataView, Ensemble, EnsembleState, Prior};
use crate::evaluator::Evaluator;
use crate::kernel::{Action, Field};
use crate::layout::{Block, Resolution};
use crate::simd::{Uniforms, Word, flat, flat_mut, vectorized};
use crate::trees::{Domain, Family, Split, SufficientStats};

/// σ² ~ νλ/χ²(ν), with nine tenths of the prior below the outcome's variance.
const NOISE_DEGREES: f64 = 3.0;
const NOISE_SCALE: f64 = 0.1948;
const LEAF_SCALE: f64 = 1.5;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct RegressionState(EnsembleState, f32);

#[derive(Clone)]
pub struct Regression {
    pub ensemble: Ensemble,
    /// 1 under probit.
    pub noise_sd: f32,
    pub fitted: Field,
    /// What `fitted` would be with the proposed values.
    pub proposed: Vec<Word>,
}

struct Residuals<'a> {
    block: &'a Block,
    field: &'a mut Field,
    precision: f64,
}

impl DataView for Residuals<'_> {
    fn update_and_tally(&mut self, changes: &[f32], splits: &[Split]) -> &[SufficientStats] {
        self.field.update_and_tally(
            (self.block, Resolution::Segments),
            (Action::Add, changes),
            splits,
        );
        for tally in &mut self.field.tallies {
            (tally.count, tally.sum) = (tally.count * self.precision, tally.sum * self.precision);
        }
        &self.field.tallies
    }
}

impl Regression {
    pub fn new(block: &Block, domains: &[Domain], trees: usize) -> Self {
        let leaf_sds = vec![(LEAF_SCALE / (trees as f64).sqrt(), 1.0)];
        let prior = Prior {
            trees,
            base: 0.95,
            power: 2.0,
            leaf_sds,
            sparse: false,
        };
        Self {
            ensemble: Ensemble::stumps(&prior, Family::Normal, domains),
            noise_sd: 1.0,
            fitted: Field::new(&block.segments),
            proposed: Word::zeros(block.segments.len),
        }
    }

    pub fn refresh(&mut self, block: &Block) {
        Evaluator::new(0.0, &self.ensemble.trees, &[]).evaluate_segments(block, &mut self.fitted);
    }

    pub fn update_normal(
        &mut self,
        block: &Block,
        outcomes: &[f32],
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        let values = flat_mut(&mut self.fitted.values);
        values[outcomes.len()..].fill(0.0);
        values
            .iter_mut()
            .zip(outcomes)
            .for_each(|(value, outcome)| *value = outcome - *value);
        self.sweep(block, random, monitor)?;
        let residuals = flat(&self.fitted.values).iter();
        let squares: f64 = residuals
            .map(|&residual| f64::from(residual * residual))
            .sum();
        let chi_squared =
            ChiSquared::new(NOISE_DEGREES + outcomes.len() as f64).expect("it is positive");
        self.noise_sd =
            ((NOISE_DEGREES * NOISE_SCALE + squares) / chi_squared.sample(random)).sqrt() as f32;
        self.refresh(block);
        Ok(())
    }

    /// `signs` is 1 for a success, −1 for a failure and 0 for a row that takes no part.
    pub fn update_probit(
        &mut self,
        block: &Block,
        signs: &[Word],
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        let mut uniforms = Uniforms::new(random);
        vectorized!(|_| {
            for (values, signs) in self.fitted.values.iter_mut().zip(signs) {
                *values = uniforms.truncated_noise(values, signs);
            }
        });
        self.sweep(block, random, monitor)?;
        self.refresh(block);
        Ok(())
    }

    /// While this runs, `fitted` holds the residuals.
    fn sweep(&mut self, block: &Block, random: &mut Stream, monitor: &Monitor) -> Result<()> {
        let precision = f64::from(self.noise_sd).powi(-2);
        self.ensemble.sweep(
            &mut Residuals {
                block,
                field: &mut self.fitted,
                precision,
            },
            random,
            monitor,
        )
    }

    pub fn draw_normal(&self, row: usize, random: &mut Stream) -> f32 {
        flat(&self.fitted.values)[row]
            + self.noise_sd * random.sample::<f32, _>(rand_distr::StandardNormal)
    }

    pub fn state(&self) -> RegressionState {
        RegressionState(self.ensemble.state(), self.noise_sd)
    }

    pub fn restore(&mut self, RegressionState(ensemble, noise_sd): RegressionState) -> Result<()> {
        self.noise_sd = noise_sd;
        self.ensemble.restore(ensemble)
    }
}
