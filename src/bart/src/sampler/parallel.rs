//! Shares the threads among the chains.

use std::sync::Mutex;

use rayon::prelude::*;
use recurtrees_core::{Error, Monitor, Result};

use super::chain::{Chain, ChainState, Drawn};
use super::model::Sampler;

impl Sampler {
    /// Advances each numbered chain to sweep `until`, at most `at_once` of them at a time. Threads
    /// that are left over work within the chains.
    pub fn advance(
        &self,
        chains: Vec<(u64, Option<ChainState>)>,
        until: usize,
        at_once: usize,
        monitor: &Monitor,
    ) -> Result<Vec<(ChainState, Drawn)>> {
        let threads = rayon::current_num_threads();
        let pools = chains.len().min(threads).min(at_once).max(1);
        let waiting = Mutex::new(chains.into_iter());
        let next = || {
            waiting
                .lock()
                .expect("nothing panics under the lock")
                .next()
        };
        let run = |(number, state)| {
            Ok((
                number,
                Chain::new(self, number, state)?.advance(until, monitor)?,
            ))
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
        finished.sort_by_key(|(number, _)| *number);
        Ok(finished.into_iter().map(|(_, chain)| chain).collect())
    }
}
