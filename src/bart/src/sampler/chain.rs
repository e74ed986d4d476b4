//! One chain, advanced an epoch at a time.

use std::time::Instant;

use recurtrees_core::{Error, Monitor, Result, Stream, stream};

use super::design::Design;
use super::event_likelihood::EventLikelihood;
use super::tree_moves::Sweep;
use super::workspace::Workspace;
use crate::ensemble::{Ensemble, EnsembleState, Prior};
use crate::imputation::{Imputer, ImputerDraws, ImputerState};
use crate::trees::Packed;

/// Every so many sweeps a chain restarts from its [`ChainState`] alone, on a fresh random stream.
/// A run that stops and resumes there, with any number of threads, equals one that never stopped.
pub const EPOCH: usize = 25;

/// Raised whenever a seed would give other draws, so that older checkpoints are refused.
pub const SAMPLER_VERSION: u32 = 2;

/// Draws of the imputer that each chain keeps, for completing new subjects.
const IMPUTER_DRAWS: usize = 5;
/// Imputation costs several sweeps, so it runs after at most this many, and before each draw.
const IMPUTE_EVERY: usize = 5;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub warmup: usize,
    pub draws: usize,
    pub thin: usize,
    /// Passes over the segments for each pass over the rows.
    pub segment_passes: usize,
    /// A resolution with this many units is also summed into tables.
    pub table_units: usize,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct ChainState {
    sweep: usize,
    ensemble: EnsembleState,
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
    pub imputer: ImputerDraws,
    /// For each draw and imputed covariate, the share of the latest proposals that was accepted.
    pub acceptance: Vec<f64>,
    pub sampling_seconds: f64,
}

pub struct Sampler {
    pub design: Design,
    /// At its starting state, if any covariate is imputed.
    pub imputer: Option<Imputer>,
    pub offset: f32,
    pub prior: Prior,
    pub schedule: Schedule,
    pub seed: u64,
    /// Tells apart the random streams of models that share a seed.
    pub model: u64,
}

pub struct Chain<'a> {
    sampler: &'a Sampler,
    number: u64,
    sweep: usize,
    ensemble: Ensemble,
    imputer: Option<Imputer>,
    workspace: Workspace<'a>,
    drawn: Drawn,
}

impl<'a> Chain<'a> {
    pub fn new(sampler: &'a Sampler, number: u64, state: Option<ChainState>) -> Result<Self> {
        let design = &sampler.design;
        let mut chain = Self {
            sampler,
            number,
            sweep: 0,
            ensemble: Ensemble::stumps(&sampler.prior, design.link.family(), &design.domains),
            imputer: sampler.imputer.clone(),
            workspace: Workspace::new(design),
            drawn: Drawn::default(),
        };
        if let Some(state) = state {
            chain.sweep = state.sweep;
            chain.ensemble.restore(state.ensemble)?;
            if let Some((imputer, state)) = chain.imputer.as_mut().zip(state.imputer) {
                imputer.restore(state)?;
            }
        }
        Ok(chain)
    }

    pub fn advance(mut self, until: usize, monitor: &Monitor) -> Result<(ChainState, Drawn)> {
        let Schedule { warmup, thin, .. } = self.sampler.schedule;
        while self.sweep < until {
            let random = &mut stream(
                self.sampler.seed,
                [self.sampler.model, self.number, self.sweep as u64],
            );
            let mut clock = Instant::now();
            self.restart(random);
            for _ in 0..EPOCH.min(until - self.sweep) {
                // Sparsity waits until the trees have had the chance to find every variable.
                let learns_weights = self.sampler.prior.sparse && 2 * self.sweep >= warmup;
                let (ensemble, workspace) = (&mut self.ensemble, &mut self.workspace);
                Sweep {
                    ensemble,
                    workspace,
                    random,
                    monitor,
                    table_units: self.sampler.schedule.table_units,
                    learns_weights,
                }
                .run(self.sampler.schedule.segment_passes)?;
                self.sweep += 1;
                let sampling = self.sweep > warmup;
                let keeps = sampling && (self.sweep - warmup).is_multiple_of(thin);
                if keeps
                    || self
                        .sweep
                        .is_multiple_of(if sampling { IMPUTE_EVERY } else { 2 })
                {
                    self.impute(random, monitor)?;
                }
                if keeps {
                    self.keep_draw((self.sweep - warmup) / thin);
                }
                let elapsed = std::mem::replace(&mut clock, Instant::now()).elapsed();
                self.drawn.sampling_seconds += if sampling { elapsed.as_secs_f64() } else { 0.0 };
                monitor.advance(1)?;
            }
        }
        let imputer = self.imputer.as_ref().map(Imputer::state);
        Ok((
            ChainState {
                sweep: self.sweep,
                ensemble: self.ensemble.state(),
                imputer,
            },
            self.drawn,
        ))
    }

    fn restart(&mut self, random: &mut Stream) {
        let (offset, trees) = (self.sampler.offset, &self.ensemble.trees);
        if let Some(imputer) = &mut self.imputer {
            if self.sweep == 0 {
                imputer.draw_forward(random);
            }
            imputer.refresh(&mut EventLikelihood::new(
                self.workspace.own_design(),
                offset,
                trees,
            ));
        }
        self.workspace.restart(offset, trees, random);
    }

    fn impute(&mut self, random: &mut Stream, monitor: &Monitor) -> Result<()> {
        if let Some(imputer) = &mut self.imputer {
            let (offset, trees) = (self.sampler.offset, &self.ensemble.trees);
            imputer.update_regressions(random, monitor)?;
            let evidence = &mut EventLikelihood::new(self.workspace.own_design(), offset, trees);
            imputer.update_values(evidence, random, monitor)?;
            self.workspace.restart(offset, trees, random);
        }
        Ok(())
    }

    /// `draw` counts from 1.
    fn keep_draw(&mut self, draw: usize) {
        self.drawn.trees.extend(&self.ensemble.trees);
        self.drawn
            .expected_events
            .push(self.workspace.expected_events());
        if let Some(imputer) = &self.imputer {
            self.drawn.acceptance.extend(&imputer.acceptance);
            if draw.is_multiple_of((self.sampler.schedule.draws / IMPUTER_DRAWS).max(1)) {
                imputer.record(&mut self.drawn.imputer);
            }
        }
    }
}
