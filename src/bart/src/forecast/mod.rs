//! Expected events and deaths ahead, by simulating events and stays forward.
//!
//! The chance of a path's next event is integrated, over its frailty too. Only its time and its
//! stay are drawn, given that it happens, and the path carries that chance on as a weight. The
//! result is smooth in f and far less noisy than a count of simulated events. The paths from a block
//! of starts move in step, one event at a time, and those still going are packed into the lanes of
//! vectors.

#![allow(clippy::needless_range_loop, reason = "lanes index many arrays alike")]

mod arrivals;
mod control;
mod covariates;
mod estimates;
mod next_event;
mod numbers;
mod paths;
mod shapley;
mod stays;
mod stretch;
mod terms;

pub use estimates::{CohortMeans, Estimates};
pub use shapley::{Background, Explanation};
pub use stays::Stays;
pub(crate) use terms::Dynamics;

use crate::posterior::{Frailty, Posterior};

/// Starts simulated together: enough to fill the lanes when few paths are still going.
const BLOCK_STARTS: usize = 1024;

/// What is known at each start.
#[derive(Clone, Copy)]
pub struct Starts<'a> {
    pub time: &'a [f64],
    /// `[start][horizon]`: the ascending times by which results are wanted.
    pub ends: &'a [f64],
    /// Or zero.
    pub last_event: &'a [f64],
    pub prior_events: &'a [u32],
    /// Time since the current stay began, or NaN outside one.
    pub in_stay_for: &'a [f64],
    /// `[completion][covariate][start]`. There are several completions if values were imputed.
    pub bins: &'a [u8],
    /// `[start][further events][formula covariate]`.
    pub formula_bins: &'a [u8],
    /// `[factor][start]`.
    pub levels: &'a [u32],
    /// `[start][shape, rate][draw]`. Empty if the past says nothing of the frailty.
    pub frailties: &'a [f64],
}

pub struct Forecast<'a> {
    pub posterior: &'a Posterior,
    /// Those of the posterior to use. A "place" is an index in this list.
    pub draws: &'a [usize],
    pub stays: Stays<'a>,
    pub starts: Starts<'a>,
    /// The end of the training follow-up. There f stops following time, so it stops following the
    /// count too: a count that rose alone would read as an ever higher rate.
    pub follow_up: f64,
    /// The most that a start gets under each draw.
    pub paths: usize,
    pub seed: u64,
}

impl Forecast<'_> {
    fn horizons(&self) -> usize {
        self.starts.ends.len() / self.starts.time.len()
    }

    fn ends(&self, start: usize) -> &[f64] {
        &self.starts.ends[start * self.horizons()..][..self.horizons()]
    }

    /// The place of the draw on which trial runs are made.
    fn reference(&self) -> usize {
        self.draws.len() / 2
    }

    fn frailty(&self, start: usize, place: usize) -> Option<Frailty> {
        let draws = self.draws.len();
        let part = |part| {
            self.starts
                .frailties
                .get((2 * start + part) * draws + place)
        };
        Some(Frailty {
            shape: *part(0)? as f32,
            rate: *part(1)? as f32,
        })
    }
}
