//! Chains, advanced an epoch at a time.

use std::sync::Mutex;
use std::time::Instant;

use rayon::prelude::*;
use recurtrees_core::{Error, Monitor, Result, Stream, stream};

use super::design::Design;
use super::ensemble::{Ensemble, Prior};
use super::workspace::Workspace;
use crate::trees::{Packed, VariableWeights};

/// Every so many sweeps a chain restarts from its [`ChainState`] alone, on a fresh random stream.
/// A run that stops and resumes there, on any machine's threads, equals one that never stopped.
pub const EPOCH: usize = 25;

/// Raised whenever a seed would give other draws, so that older checkpoints are refused.
pub const SAMPLER_VERSION: u32 = 1;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub warmup: usize,
    pub draws: usize,
    pub thin: usize,
    /// Passes over the segments for each pass over the rows.
    pub segment_passes: usize,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct ChainState {
    sweep: usize,
    trees: Packed,
    scales: Vec<u8>,
    weights: VariableWeights,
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

/// What a stretch of one chain produced.
pub struct Advance {
    pub state: ChainState,
    pub draws: Packed,
    /// For each draw, the cumulative intensity summed over the training subjects.
    pub expected_events: Vec<f64>,
    pub sampling_seconds: f64,
}

pub struct Sampler {
    pub design: Design,
    pub offset: f32,
    pub prior: Prior,
    pub schedule: Schedule,
    pub seed: u64,
    /// Tells apart the random streams of models that share a seed.
    pub model: u64,
}

impl Sampler {
    /// Advances each numbered chain to sweep `until`, at most `at_once` of them at a time. Threads
    /// that are left over work within the chains.
    pub fn advance_all(
        &self,
        chains: Vec<(u64, Option<ChainState>)>,
        until: usize,
        at_once: usize,
        monitor: &Monitor,
    ) -> Result<Vec<Advance>> {
        let threads = rayon::current_num_threads();
        let teams = chains.len().min(threads).min(at_once).max(1);
        let waiting = Mutex::new(chains.into_iter().enumerate());
        let next = || {
            waiting
                .lock()
                .expect("nothing panics under the lock")
                .next()
        };
        let run_team = |team| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads((threads + team) / teams)
                .build();
            let pool = pool.map_err(|error| Error::Invalid(error.to_string()))?;
            let run =
                |(index, (chain, state))| Ok((index, self.advance(chain, state, until, monitor)?));
            pool.install(|| {
                std::iter::from_fn(next)
                    .map(run)
                    .collect::<Result<Vec<_>>>()
            })
        };
        let finished: Vec<_> = (0..teams)
            .into_par_iter()
            .map(run_team)
            .collect::<Result<_>>()?;
        let mut finished: Vec<_> = finished.into_iter().flatten().collect();
        finished.sort_by_key(|(index, _)| *index);
        Ok(finished.into_iter().map(|(_, advance)| advance).collect())
    }

    fn advance(
        &self,
        chain: u64,
        state: Option<ChainState>,
        until: usize,
        monitor: &Monitor,
    ) -> Result<Advance> {
        let Schedule {
            warmup,
            draws: wanted,
            thin,
            ..
        } = self.schedule;
        let until = until.min(warmup + wanted * thin);
        let mut ensemble =
            Ensemble::stumps(&self.prior, self.design.link.family(), &self.design.domains);
        let mut sweep = 0;
        if let Some(state) = state {
            ensemble.trees = state.trees.unpack(self.design.domains.len())?;
            (sweep, ensemble.scales, ensemble.tree_prior.weights) =
                (state.sweep, state.scales, state.weights);
        }
        let mut workspace = Workspace::new(&self.design);
        let (mut draws, mut expected_events, mut sampling_seconds) =
            (Packed::default(), Vec::new(), 0.0);
        while sweep < until {
            let random = &mut stream(self.seed, [self.model, chain, sweep as u64]);
            let mut clock = Instant::now();
            workspace.restart(self.offset, &ensemble.trees, random);
            for _ in 0..EPOCH.min(until - sweep) {
                // Sparsity waits until the trees have had the chance to find every variable.
                let sparse = self.prior.sparse && 2 * sweep >= warmup;
                self.sweep(&mut ensemble, &mut workspace, sparse, random, monitor)?;
                sweep += 1;
                if sweep > warmup && (sweep - warmup).is_multiple_of(thin) {
                    draws.extend(&ensemble.trees);
                    expected_events.push(workspace.expected_events());
                }
                let elapsed = std::mem::replace(&mut clock, Instant::now()).elapsed();
                sampling_seconds += if sweep > warmup {
                    elapsed.as_secs_f64()
                } else {
                    0.0
                };
            }
        }
        let mut trees = Packed::default();
        trees.extend(&ensemble.trees);
        let state = ChainState {
            sweep,
            trees,
            scales: ensemble.scales,
            weights: ensemble.tree_prior.weights,
        };
        Ok(Advance {
            state,
            draws,
            expected_events,
            sampling_seconds,
        })
    }

    /// Moves that involve a row variable run on the rows, and all others on the segments' totals.
    fn sweep(
        &self,
        ensemble: &mut Ensemble,
        workspace: &mut Workspace,
        sparse: bool,
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        ensemble.sweep(workspace, random);
        workspace.gather_segments();
        for _ in 0..self.schedule.segment_passes {
            monitor.check()?;
            ensemble.sweep(workspace, random);
            if self.prior.leaf_sds.len() > 1 {
                ensemble.exchange_levels(random);
                ensemble.update_scales(random);
            }
            if sparse {
                ensemble.update_variable_weights(random);
            }
        }
        workspace.return_to_rows();
        monitor.advance(1)
    }
}
