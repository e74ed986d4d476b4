//! Sequential BART (Xu, Daniels and Winterstein 2016): missing covariates, drawn by
//! Metropolis-Hastings from a chain of BART regressions.
//!
//! Targets are ordered from the least missing to the most. Each is regressed on the complete
//! covariates and the targets before it. A missing value is proposed from its own regression and
//! accepted by the later regressions and, inside a fit, by the events.

mod regression;
mod target_model;
mod without_events;

use rand::{RngExt, SeedableRng};
use recurtrees_core::{BinnedCovariate, Monitor, Result, Stream};

use regression::RegressionState;
use target_model::TargetModel;
pub use without_events::{complete_cohort, impute_table};

use crate::ensemble::accepts;
use crate::trees::Packed;

/// Bins from this one on mark a value to impute. There are two, so that one unknown value can
/// follow another as a change.
pub const UNKNOWN: u8 = 254;

/// A covariate to impute.
#[derive(Clone)]
pub struct Target {
    pub covariate: usize,
    /// Empty for a discrete covariate, whose values are its bins.
    pub cuts: Vec<f32>,
    /// Standardised, or NaN: the values at entry, then those of the changes.
    pub values: Vec<f32>,
}

/// Whatever else depends on the imputed values.
pub trait Likelihood {
    /// Adds each unknown's log likelihood ratio of its `proposed` bin to its current one.
    fn weigh(&mut self, covariate: usize, proposed: &[u8], log_ratios: &mut [f64]);

    /// The bins that were kept.
    fn settle(&mut self, covariate: usize, bins: &[u8]);
}

impl Likelihood for () {
    fn weigh(&mut self, _: usize, _: &[u8], _: &mut [f64]) {}

    fn settle(&mut self, _: usize, _: &[u8]) {}
}

/// Draws of every regression, by draw and then in the order of the targets.
#[derive(Clone, Default)]
pub struct ImputerDraws {
    pub trees: Packed,
    pub noise_sds: Vec<f32>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct ImputerState {
    regressions: Vec<RegressionState>,
    values: Vec<Vec<f32>>,
}

#[derive(Clone)]
pub struct Imputer {
    models: Vec<TargetModel>,
    /// For each target, the share of its latest proposals that was accepted.
    pub acceptance: Vec<f64>,
}

impl Imputer {
    /// With `look_ahead`, values recorded during a missing stretch inform it, as in the joint
    /// model. Without it only those known at its start do.
    pub fn new(
        covariates: &[BinnedCovariate],
        targets: &[Target],
        trees: usize,
        look_ahead: bool,
    ) -> Self {
        let model = |index| TargetModel::new(covariates, targets, index, trees, look_ahead);
        Self {
            models: (0..targets.len()).map(model).collect(),
            acceptance: vec![0.0; targets.len()],
        }
    }

    /// Draws every unknown from its own regression, in order.
    pub fn draw_forward(&mut self, random: &mut Stream) {
        for index in 0..self.models.len() {
            self.models[index].refresh();
            let values = self.models[index].propose(random.random());
            self.assign(index, &values);
        }
    }

    pub fn update_regressions(&mut self, random: &mut Stream, monitor: &Monitor) -> Result<()> {
        self.models
            .iter_mut()
            .try_for_each(|model| model.update(random, monitor))
    }

    /// One Metropolis-Hastings step for each unknown. Those of one target share no row of any
    /// regression, so they all step at once.
    pub fn update_values(
        &mut self,
        likelihood: &mut impl Likelihood,
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        for index in 0..self.models.len() {
            monitor.check()?;
            let (model, later) = self.models[index..]
                .split_first_mut()
                .expect("the index is in range");
            let mut values = model.propose(random.random());
            let mut bins = model.bins_of(&values);
            let mut log_ratios = vec![0.0; values.len()];
            likelihood.weigh(model.covariate, &bins, &mut log_ratios);
            for (other, spans) in later.iter_mut().zip(&model.spans) {
                other.weigh(model.covariate, spans, &bins, &mut log_ratios);
            }
            let (seed, mut moved) = (random.random::<u64>(), vec![true; values.len()]);
            for (unknown, (current, key)) in model.unknowns().enumerate() {
                if !accepts(log_ratios[unknown], &mut Stream::seed_from_u64(seed ^ key)) {
                    (values[unknown], bins[unknown], moved[unknown]) =
                        (current, model.bin(current), false);
                }
            }
            let accepted = moved.iter().filter(|&&moved| moved).count();
            self.acceptance[index] = accepted as f64 / moved.len().max(1) as f64;
            likelihood.settle(model.covariate, &bins);
            for (other, spans) in later.iter_mut().zip(&model.spans) {
                other.keep_changes(spans, &moved);
            }
            self.assign(index, &values);
        }
        Ok(())
    }

    fn assign(&mut self, index: usize, values: &[f32]) {
        let (model, later) = self.models[index..]
            .split_first_mut()
            .expect("the index is in range");
        model.set_unknowns(values);
        let bins = model.bins_of(values);
        for (other, spans) in later.iter_mut().zip(&model.spans) {
            other.set_predictor(model.covariate, spans, &bins);
        }
    }

    /// Recomputes the regressions' values, and tells `likelihood` the current bins.
    pub fn refresh(&mut self, likelihood: &mut impl Likelihood) {
        for model in &mut self.models {
            model.refresh();
            likelihood.settle(model.covariate, &model.bins_of(&model.unknown_values()));
        }
    }

    pub fn record(&self, draws: &mut ImputerDraws) {
        for regression in self.models.iter().flat_map(|model| &model.regressions) {
            draws.trees.extend(&regression.ensemble.trees);
            draws.noise_sds.push(regression.noise_sd);
        }
    }

    pub fn state(&self) -> ImputerState {
        let regressions = self.models.iter().flat_map(|model| &model.regressions);
        ImputerState {
            regressions: regressions.map(|regression| regression.state()).collect(),
            values: self
                .models
                .iter()
                .map(TargetModel::unknown_values)
                .collect(),
        }
    }

    pub fn restore(&mut self, state: ImputerState) -> Result<()> {
        for (index, values) in state.values.iter().enumerate() {
            self.assign(index, values);
        }
        let regressions = self
            .models
            .iter_mut()
            .flat_map(|model| &mut model.regressions);
        regressions
            .zip(state.regressions)
            .try_for_each(|(regression, state)| regression.restore(state))
    }
}
