//! Expected events and deaths ahead, by simulating events and stays forward.
//!
//! The chance of a path's next event is integrated exactly. Only its time and its stay are drawn,
//! given that it happens, and the path carries that chance on as a weight. The result is smooth in
//! f and far less noisy than a count of simulated events. The paths of a block of subjects move in
//! step, one event at a time, and those still going are packed into the lanes of vectors.

mod arrivals;
mod numbers;
mod paths;
mod stays;
mod survey;
mod terms;

use numbers::Numbers;
use paths::Simulator;
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};
pub use stays::Stays;
use terms::Dynamics;

use crate::posterior::{Posterior, Reduction};
use crate::simd::WORD;

/// Subjects simulated together: enough to fill the lanes when few paths are still going.
const BLOCK_SUBJECTS: usize = 1024;
/// Posterior draws that share their random numbers when an interval is wanted.
const GROUP: usize = 4;

/// What is known of each subject at the start.
#[derive(Clone, Copy)]
pub struct Starts<'a> {
    pub time: &'a [f64],
    /// Or zero.
    pub last_event: &'a [f64],
    pub prior_events: &'a [u32],
    /// Time since the current stay began, or NaN outside one.
    pub in_stay_for: &'a [f64],
    /// `[completion][subject][covariate]`. There are several completions if values were imputed.
    pub bins: &'a [u8],
    /// The covariates that follow the count of events.
    pub followers: &'a [u32],
    /// `[subject][further events][follower]`.
    pub follower_bins: &'a [u8],
}

pub struct Forecast<'a> {
    pub posterior: &'a Posterior,
    pub stays: Stays<'a>,
    pub starts: Starts<'a>,
    /// Ascending, and counted from each subject's start.
    pub horizons: &'a [f64],
    /// The most that a subject gets under each draw.
    pub paths: usize,
    pub seed: u64,
}

impl Forecast<'_> {
    /// For each subject, the posterior mean of the events by each horizon.
    pub fn means(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let dynamics = self.dynamics();
        let numbers = Numbers::new(self.seed, dynamics.len(), self.paths);
        self.in_blocks(&dynamics, &numbers, monitor, |subjects, mut simulator| {
            let mut means = vec![0.0; subjects * self.horizons.len()];
            for draw in 0..dynamics.len() {
                let outcomes = simulator.run(&dynamics, draw, numbers.set(draw))?;
                add(&mut means, &outcomes.events);
            }
            let draws = dynamics.len() as f64;
            Ok(means.iter().map(|total| total / draws).collect())
        })
    }

    /// For each subject: the reduced draws of the events by the last horizon, then the chances of
    /// at least one event and of death.
    ///
    /// Simulation noise would widen the interval. So each group of draws shares its random numbers
    /// with a run of one reference draw, whose departure from its own average is divided out.
    pub fn with_uncertainty(&self, reduction: Reduction, monitor: &Monitor) -> Result<Vec<f64>> {
        let dynamics = self.dynamics();
        let (draws, groups) = (dynamics.len(), dynamics.len().div_ceil(GROUP));
        let numbers = Numbers::new(self.seed, groups, self.paths);
        let own_runs = (0..draws).map(|draw| (draw, draw / GROUP));
        let reference_runs = (0..groups).map(|group| (draws / 2, group));
        let runs: Vec<_> = own_runs.chain(reference_runs).collect();
        self.in_blocks(&dynamics, &numbers, monitor, |subjects, mut simulator| {
            let mut events = vec![0.0; subjects * runs.len()];
            let (mut any_event, mut death) = (vec![0.0; subjects], vec![0.0; subjects]);
            for (run, &(draw, group)) in runs.iter().enumerate() {
                let outcomes = simulator.run(&dynamics, draw, numbers.set(group))?;
                let by_subject = outcomes.events.chunks(self.horizons.len());
                for (events, found) in events.chunks_mut(runs.len()).zip(by_subject) {
                    events[run] = found[found.len() - 1];
                }
                if run < draws {
                    add(&mut any_event, &outcomes.any_event);
                    add(&mut death, &outcomes.death);
                }
            }
            let mut out = Vec::new();
            for (subject, events) in events.chunks_mut(runs.len()).enumerate() {
                let (values, references) = events.split_at_mut(draws);
                divide_out_noise(values, references);
                reduction.append(values, &mut out);
                let totals = [any_event[subject], death[subject]];
                out.extend(totals.map(|total| (total / draws as f64).min(1.0)));
            }
            Ok(out)
        })
    }

    fn dynamics(&self) -> Vec<Dynamics> {
        let of_draw = |draw| Dynamics::new(self.posterior, draw, self.starts.followers);
        (0..self.posterior.events.count())
            .into_par_iter()
            .map(of_draw)
            .collect()
    }

    /// Lanes never mix, so the size of the blocks changes no result.
    fn in_blocks<'a>(
        &'a self,
        dynamics: &'a [Dynamics],
        numbers: &Numbers,
        monitor: &'a Monitor,
        work: impl Fn(usize, Simulator<'a>) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<f64>> {
        let subjects = self.starts.time.len();
        let size = subjects.div_ceil(rayon::current_num_threads());
        let size = size.clamp(1, BLOCK_SUBJECTS).next_multiple_of(WORD);
        let block = |index: usize| {
            let block = index * size..subjects.min((index + 1) * size);
            let mut simulator = Simulator::new(self, block.clone(), monitor);
            simulator.share_out_paths(dynamics, numbers)?;
            let out = work(block.len(), simulator)?;
            monitor.advance(block.len() as u64).map(|()| out)
        };
        let blocks = (0..subjects.div_ceil(size)).into_par_iter().with_max_len(1);
        Ok(blocks.map(block).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn add(totals: &mut [f64], values: &[f32]) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total += f64::from(value);
    }
}

/// Keeps the mean of `values`.
fn divide_out_noise(values: &mut [f32], references: &[f32]) {
    if references.iter().any(|&reference| reference < 1e-20) {
        return;
    }
    let total: f32 = values.iter().sum();
    for (group, reference) in values.chunks_mut(GROUP).zip(references) {
        group.iter_mut().for_each(|value| *value /= reference);
    }
    let scale = total / values.iter().sum::<f32>();
    values.iter_mut().for_each(|value| *value *= scale);
}
