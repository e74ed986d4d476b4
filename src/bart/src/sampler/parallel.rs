//! Shares the threads among the chains.

use std::sync::Mutex;

use rayon::prelude::*;
use recurtrees_core::{Error, Monitor, Result};

use super::chain::{Chain, ChainState, Drawn};
use super::model::Sampler;

/// A chain to take from its state, or from the start, up to a sweep.
pub struct Leg<'a> {
    pub sampler: &'a Sampler,
    pub chain: u64,
    pub state: Option<ChainState>,
    pub until: usize,
}

/// Runs at most `at_once` legs at a time. Threads that are left over work within the chains.
pub fn advance(
    legs: Vec<Leg>,
    at_once: usize,
    monitor: &Monitor,
) -> Result<Vec<(ChainState, Drawn)>> {
    let threads = rayon::current_num_threads();
    let pools = legs.len().min(threads).min(at_once).max(1);
    let waiting = Mutex::new(legs.into_iter().enumerate());
    let next = || {
        waiting
            .lock()
            .expect("nothing panics under the lock")
            .next()
    };
    let run = |(place, leg): (usize, Leg)| {
        let chain = Chain::new(leg.sampler, leg.chain, leg.state)?;
        Ok((place, chain.advance(leg.until, monitor)?))
    };
    let run_pool = |index| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads((threads + index) / pools)
            .build();
        let pool = pool.map_err(|error| Error::Invalid(error.to_string()))?;
        pool.install(|| {
            std::iter::from_fn(next)
                .map(run)
                .collect::<Result<Vec<_>>>()
        })
    };
    let finished: Vec<_> = (0..pools)
        .into_par_iter()
        .map(run_pool)
        .collect::<Result<_>>()?;
    let mut finished: Vec<_> = finished.into_iter().flatten().collect();
    finished.sort_by_key(|(place, _)| *place);
    Ok(finished.into_iter().map(|(_, chain)| chain).collect())
}
