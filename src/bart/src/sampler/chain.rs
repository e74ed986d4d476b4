//! One chain, advanced an epoch at a time.

use std::time::Instant;

use recurtrees_core::{Error, Monitor, Result, Stream, stream};

use super::event_likelihood::EventLikelihood;
use super::model::{Sampler, Schedule};
use super::tree_moves::TreeMoves;
use super::workspace::Workspace;
use crate::imputation::{Imputer, ImputerDraws, ImputerState};
use crate::layout::{Grouping, Resolution};
use crate::predictor::{Predictor, PredictorState};
use crate::trees::Packed;
use crate::tuning::{
    EXPLORING_SWEEPS, EXPLORING_SWEEPS_A_VARIABLE, IMPUTE_EVERY, MOST_TRIAL_SWEEPS, TRIAL_VARIANCES,
};

/// Every so many sweeps a chain restarts from its [`ChainState`] alone, on a fresh random stream.
/// A run that stops and resumes there, with any number of threads, equals one that never stopped.
pub const EPOCH: usize = 25;

/// Raised whenever a seed would give other draws, so that older checkpoints are refused.
pub const SAMPLER_VERSION: u32 = 3;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct ChainState {
    pub sweep: usize,
    predictor: PredictorState,
    imputer: Option<ImputerState>,
}

impl ChainState {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain vectors always serialise")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes)
            .map_err(|_| Error::Invalid("The chain's state is damaged.".into()))
    }
}

/// What a stretch of one chain drew.
#[derive(Default)]
pub struct Drawn {
    pub trees: Packed,
    /// For each draw, the cumulative intensity summed over the training subjects.
    pub expected_events: Vec<f64>,
    /// For each draw, if the model has a frailty.
    pub frailty_variance: Vec<f32>,
    /// For each draw, the effects of every factor's levels in turn.
    pub level_effects: Vec<f32>,
    pub imputer: ImputerDraws,
    /// For each draw and imputed covariate, the share of the latest proposals that was accepted.
    pub acceptance: Vec<f64>,
    pub sampling_seconds: f64,
}

pub struct Chain<'a> {
    sampler: &'a Sampler,
    number: u64,
    sweep: usize,
    predictor: Predictor,
    imputer: Option<Imputer>,
    workspace: Workspace<'a>,
    drawn: Drawn,
}

impl<'a> Chain<'a> {
    pub fn new(sampler: &'a Sampler, number: u64, state: Option<ChainState>) -> Result<Self> {
        let mut chain = Self {
            sampler,
            number,
            sweep: 0,
            predictor: sampler.predictor.clone(),
            imputer: sampler.imputer.clone(),
            workspace: Workspace::new(&sampler.design),
            drawn: Drawn::default(),
        };
        if let Some(state) = state {
            chain.sweep = state.sweep;
            chain.predictor.restore(state.predictor)?;
            if let Some((imputer, state)) = chain.imputer.as_mut().zip(state.imputer) {
                imputer.restore(state)?;
            }
        } else {
            let Schedule { seed, groups, .. } = sampler.schedule;
            let key = [sampler.schedule.stream, number % groups, u64::MAX];
            chain.predictor.ensemble.scatter(&mut stream(seed, key));
        }
        Ok(chain)
    }

    /// Stops at `until`, or after the trial starts if they take longer.
    pub fn advance(mut self, until: usize, monitor: &Monitor) -> Result<(ChainState, Drawn)> {
        let schedule = self.sampler.schedule;
        if self.sweep == 0 {
            self.choose_start(monitor)?;
        }
        while self.sweep < until {
            let key = [schedule.stream, self.number, self.sweep as u64];
            let (random, mut clock) = (&mut stream(schedule.seed, key), Instant::now());
            self.restart(random);
            for _ in 0..EPOCH.min(until - self.sweep) {
                self.step(random, monitor)?;
                self.sweep += 1;
                if let Some(draw) = self.draw_number() {
                    self.keep_draw(draw);
                }
                let elapsed = std::mem::replace(&mut clock, Instant::now()).elapsed();
                if self.sweep > schedule.warmup {
                    self.drawn.sampling_seconds += elapsed.as_secs_f64();
                }
                monitor.advance(1)?;
            }
        }
        let state = ChainState {
            sweep: self.sweep,
            predictor: self.predictor.state(),
            imputer: self.imputer.as_ref().map(Imputer::state),
        };
        Ok((state, self.drawn))
    }

    /// A frailty and trees on the count of events explain the same thing, and whichever has it first
    /// tends to keep it. So the chain tries giving it to each, and goes on with the better fit.
    fn choose_start(&mut self, monitor: &Monitor) -> Result<()> {
        let Schedule { warmup, seed, .. } = self.sampler.schedule;
        let spent = (warmup / 2).min(MOST_TRIAL_SWEEPS) / EPOCH * EPOCH;
        if spent == 0 || self.predictor.frailty().is_none() {
            return Ok(());
        }
        let random = &mut stream(seed, [self.sampler.schedule.stream, self.number, 0]);
        let (start, mut trials) = ((self.predictor.clone(), self.imputer.clone()), Vec::new());
        for variance in TRIAL_VARIANCES {
            (self.predictor, self.imputer) = start.clone();
            let fit = self.try_start(variance, spent / 2, random, monitor)?;
            trials.push((fit, (self.predictor.clone(), self.imputer.clone())));
        }
        let best = trials.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
        (self.predictor, self.imputer) = best.expect("there are two trials").1;
        self.sweep = spent;
        monitor.advance(spent as u64)
    }

    /// Holds the frailty's variance for half of the sweeps. Returns the last quarter's total log
    /// likelihood.
    fn try_start(
        &mut self,
        variance: f64,
        sweeps: usize,
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<f64> {
        let mut fit = 0.0;
        self.sweep = 0;
        self.restart(random);
        while self.sweep < sweeps {
            if let Some(frailty) = self.predictor.frailty() {
                frailty.hold_variance((2 * self.sweep < sweeps).then_some(variance));
            }
            self.step(random, monitor)?;
            self.sweep += 1;
            if 4 * self.sweep > 3 * sweeps
                && let Some(frailty) = self.predictor.frailty()
            {
                fit += self.workspace.log_likelihood(frailty);
            }
        }
        Ok(fit)
    }

    /// One sweep of the Gibbs sampler.
    fn step(&mut self, random: &mut Stream, monitor: &Monitor) -> Result<()> {
        self.update_trees(Resolution::Rows, random, monitor)?;
        self.workspace.sum_rows_into_segments();
        for pass in 0..self.sampler.schedule.segment_passes {
            self.update_group_effects(pass, random);
            self.update_trees(Resolution::Segments, random, monitor)?;
            self.predictor.ensemble.update_intercepts_and_scales(random);
            self.update_variable_weights(random);
        }
        self.workspace.update_latents();
        self.update_imputed_values(random, monitor)
    }

    /// Each tree's shape with its leaves integrated out, then its leaves (Chipman et al. 2010).
    fn update_trees(
        &mut self,
        resolution: Resolution,
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        if let Some(main_effect) = &mut self.predictor.main_effect {
            main_effect.update(&mut self.workspace, random);
        }
        TreeMoves {
            explores: self.explores(),
            ensemble: &mut self.predictor.ensemble,
            workspace: &mut self.workspace,
            random,
            monitor,
            tables: self.sampler.schedule.tables,
        }
        .run(resolution)
    }

    /// The effects of factors' levels, and the subjects' frailties. Early in warm-up they may
    /// have far to go, and move in every pass.
    fn update_group_effects(&mut self, pass: usize, random: &mut Stream) {
        if pass > 0 && 2 * self.sweep >= self.sampler.schedule.warmup.min(MOST_TRIAL_SWEEPS) {
            return;
        }
        for index in 0..self.predictor.group_effects.len() {
            let effects = &mut self.predictor.group_effects[index];
            self.workspace.sum_into_groups(effects);
            effects.update(random);
            self.workspace.spread_from_groups(effects);
            self.predictor.recentre(index, random);
        }
    }

    /// The chance of splitting on each variable (Linero 2018).
    fn update_variable_weights(&mut self, random: &mut Stream) {
        if self.sampler.sparse && !self.explores() {
            self.predictor.ensemble.update_variable_weights(random);
        }
    }

    /// Sparsity waits until the trees have had the chance to find every variable.
    fn explores(&self) -> bool {
        let variables = self.predictor.ensemble.variable_weights().len();
        let enough = EXPLORING_SWEEPS + EXPLORING_SWEEPS_A_VARIABLE * variables;
        2 * self.sweep < self.sampler.schedule.warmup && self.sweep < enough
    }

    /// Sequential BART (Xu et al. 2016), with the latents integrated out and then drawn afresh.
    fn update_imputed_values(&mut self, random: &mut Stream, monitor: &Monitor) -> Result<()> {
        let Schedule { warmup, thin, .. } = self.sampler.schedule;
        let sweep = self.sweep + 1;
        let is_due = match sweep > warmup {
            true => (sweep - warmup).is_multiple_of(thin) || sweep.is_multiple_of(IMPUTE_EVERY),
            false => sweep.is_multiple_of(2),
        };
        if is_due && let Some(imputer) = &mut self.imputer {
            imputer.update_regressions(random, monitor)?;
            let events = &mut EventLikelihood::new(self.workspace.own_design(), &self.predictor);
            imputer.update_values(events, random, monitor)?;
            self.workspace.restart(&self.predictor, random);
        }
        Ok(())
    }

    fn restart(&mut self, random: &mut Stream) {
        if let Some(imputer) = &mut self.imputer {
            if self.sweep == 0 {
                imputer.draw_forward(random);
            }
            imputer.refresh(&mut EventLikelihood::new(
                self.workspace.own_design(),
                &self.predictor,
            ));
        }
        self.workspace.restart(&self.predictor, random);
    }

    /// If the latest sweep is kept, its number among the draws, from 1.
    fn draw_number(&self) -> Option<usize> {
        let Schedule { warmup, thin, .. } = self.sampler.schedule;
        let sampled = self.sweep.saturating_sub(warmup);
        (sampled > 0 && sampled.is_multiple_of(thin)).then_some(sampled / thin)
    }

    fn keep_draw(&mut self, draw: usize) {
        let drawn = &mut self.drawn;
        drawn.trees.extend(self.predictor.trees());
        drawn.expected_events.push(self.workspace.expected_events());
        for effects in &self.predictor.group_effects {
            match effects.grouping {
                Grouping::Subject => drawn.frailty_variance.push(effects.variance as f32),
                Grouping::Factor(_) => drawn.level_effects.extend(effects.values()),
            }
        }
        if let Some(imputer) = &self.imputer {
            drawn.acceptance.extend(&imputer.acceptance);
            if draw.is_multiple_of(
                (self.sampler.schedule.draws / self.sampler.schedule.imputer_draws).max(1),
            ) {
                imputer.record(&mut drawn.imputer);
            }
        }
    }
}
