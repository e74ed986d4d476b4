//! Expected events and deaths ahead, by simulating events and stays forward.
//!
//! The chance of a path's next event is integrated exactly. Only its time and its stay are drawn,
//! given that it happens, and the path carries that chance on as a weight. The result is smooth in
//! f and far less noisy than a count of simulated events.

mod hazards;
mod numbers;
mod paths;
mod stays;

use std::ops::Range;

use hazards::Dynamics;
use numbers::Numbers;
use paths::Simulator;
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};
pub use stays::Stays;

use crate::posterior::{Posterior, Reduction, in_tasks};

/// Subjects simulated together, draw by draw, while that draw's trees are in the cache.
const BLOCK_SUBJECTS: usize = 128;
/// Posterior draws that share their random numbers when an interval is wanted.
const GROUP: usize = 8;

/// What is known of each subject at the start.
#[derive(Clone, Copy)]
pub struct Starts<'a> {
    pub time: &'a [f64],
    /// Or zero.
    pub last_event: &'a [f64],
    pub prior_events: &'a [u32],
    /// Time since the current stay began, or NaN outside one.
    pub in_stay_for: &'a [f64],
    /// `[subject][covariate]`.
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
    pub paths: usize,
    pub seed: u64,
}

impl Forecast<'_> {
    /// For each subject, the posterior mean of the events by each horizon.
    pub fn means(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let dynamics = self.dynamics();
        let numbers = Numbers::new(self.seed, dynamics.len(), self.paths);
        let width = self.horizons.len();
        self.in_blocks(monitor, |subjects, simulator, out| {
            let mut means = vec![0.0; subjects.len() * width];
            for (draw, dynamics) in dynamics.iter().enumerate() {
                for (subject, means) in subjects.clone().zip(means.chunks_mut(width)) {
                    monitor.check()?;
                    let outcome = simulator.run(dynamics, subject, numbers.set(draw))?;
                    means
                        .iter_mut()
                        .zip(&outcome.events)
                        .for_each(|(mean, &events)| *mean += f64::from(events));
                }
            }
            out.extend(means.iter().map(|total| total / dynamics.len() as f64));
            Ok(())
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
        let own_runs = dynamics
            .iter()
            .enumerate()
            .map(|(draw, dynamics)| (dynamics, draw / GROUP));
        let runs: Vec<_> = own_runs
            .chain((0..groups).map(|group| (&dynamics[draws / 2], group)))
            .collect();
        self.in_blocks(monitor, |subjects, simulator, out| {
            let mut events = vec![0.0; subjects.len() * runs.len()];
            let mut chances = vec![[0.0; 2]; subjects.len()];
            for (run, &(dynamics, group)) in runs.iter().enumerate() {
                for (index, subject) in subjects.clone().enumerate() {
                    monitor.check()?;
                    let outcome = simulator.run(dynamics, subject, numbers.set(group))?;
                    events[index * runs.len() + run] = outcome.events[self.horizons.len() - 1];
                    if run < draws {
                        chances[index][0] += f64::from(outcome.any_event);
                        chances[index][1] += f64::from(outcome.death);
                    }
                }
            }
            for (events, chances) in events.chunks_mut(runs.len()).zip(chances) {
                let (values, references) = events.split_at_mut(draws);
                divide_out_noise(values, references);
                reduction.append(values, out);
                out.extend(chances.map(|total| (total / draws as f64).min(1.0)));
            }
            Ok(())
        })
    }

    fn dynamics(&self) -> Vec<Dynamics> {
        let of_draw = |draw| Dynamics::new(self.posterior, draw, self.starts.followers);
        (0..self.posterior.events.count())
            .into_par_iter()
            .map(of_draw)
            .collect()
    }

    fn in_blocks(
        &self,
        monitor: &Monitor,
        work: impl Fn(Range<usize>, &mut Simulator, &mut Vec<f64>) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let parts = in_tasks(self.starts.time.len(), |subjects| {
            let (mut simulator, mut out) = (Simulator::new(self), Vec::new());
            for first in subjects.clone().step_by(BLOCK_SUBJECTS) {
                let block = first..subjects.end.min(first + BLOCK_SUBJECTS);
                work(block.clone(), &mut simulator, &mut out)?;
                monitor.advance(block.len() as u64)?;
            }
            Ok(out)
        })?;
        Ok(parts.concat())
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
