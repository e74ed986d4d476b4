//! One draw's hazards for one subject, evaluated only where a path needs them.

use super::Starts;
use crate::layout::{Axes, CLOCK_VARIABLES, Variable};
use crate::link::Link;
use crate::posterior::{Draws, Posterior};
use crate::simd::math::chance;
use crate::trees::Tree;

/// Trees, by how often a simulation changes their value.
#[derive(Default)]
struct SortedTrees {
    offset: f32,
    fixed: Vec<Tree>,
    by_count: Vec<Tree>,
    by_time: Vec<Tree>,
}

fn total(trees: &[Tree], bins: &[u8]) -> f32 {
    trees.iter().map(|tree| tree.value_at(bins)).sum()
}

impl SortedTrees {
    fn new(draws: &Draws, draw: usize, followers: &[u32]) -> Self {
        let timed = [Variable::Time, Variable::SinceEvent, Variable::InStay]
            .map(|variable| variable as usize);
        let counted = |variable: usize| match variable.checked_sub(CLOCK_VARIABLES) {
            Some(covariate) => followers.contains(&(covariate as u32)),
            None => true,
        };
        let mut sorted = Self {
            offset: draws.offset,
            ..Self::default()
        };
        for tree in draws.trees(draw) {
            if tree.variables().any(|variable| timed.contains(&variable)) {
                sorted.by_time.push(tree.clone());
            } else if tree.variables().any(counted) {
                sorted.by_count.push(tree.clone());
            } else {
                sorted.fixed.push(tree.clone());
            }
        }
        sorted
    }
}

/// The stretches of one time axis between the cuts that a draw uses: the last bin and the end of each.
pub type Steps = Vec<(u8, f64)>;

pub struct Dynamics {
    /// The event model, then the death model if there is one.
    models: Vec<SortedTrees>,
    pub time_steps: Steps,
    pub since_steps: Steps,
}

impl Dynamics {
    pub fn new(posterior: &Posterior, draw: usize, followers: &[u32]) -> Self {
        let models = std::iter::once(&posterior.events).chain(&posterior.deaths);
        let models: Vec<_> = models
            .map(|draws| SortedTrees::new(draws, draw, followers))
            .collect();
        let steps = |variable: Variable, cuts: &[f64]| {
            let nodes = models
                .iter()
                .flat_map(|model| &model.by_time)
                .flat_map(|tree| &tree.nodes);
            let rules = nodes
                .map(|node| node.rule)
                .filter(|rule| rule.variable == variable as u16);
            let mut bins: Vec<u8> = rules
                .map(|rule| rule.last())
                .chain([cuts.len() as u8])
                .collect();
            bins.sort_unstable();
            bins.dedup();
            let end = |bin: u8| cuts.get(usize::from(bin)).copied().unwrap_or(f64::INFINITY);
            bins.into_iter().map(|bin| (bin, end(bin))).collect()
        };
        let time_steps = steps(Variable::Time, &posterior.axes.time_cuts);
        let since_steps = steps(Variable::SinceEvent, &posterior.axes.since_cuts);
        Self {
            models,
            time_steps,
            since_steps,
        }
    }
}

/// What happens in one period. An event and a death can share it.
#[derive(Clone, Copy, Default)]
pub struct Risk {
    /// Of an event or a death.
    pub hazard: f32,
    /// Given one of them: the chance of an event, and that of death.
    pub event: f32,
    pub death: f32,
}

pub struct Hazards<'a> {
    axes: &'a Axes,
    link: Link,
    starts: Starts<'a>,
    subject: usize,
    bins: Vec<u8>,
    fixed: [f32; 2],
    with_count: [f32; 2],
    /// Each risk is stamped with the `generation` in which it was computed.
    known: Vec<(u64, Risk)>,
    generation: u64,
}

impl<'a> Hazards<'a> {
    pub fn new(posterior: &'a Posterior, starts: Starts<'a>) -> Self {
        let axes = &posterior.axes;
        let states = 2 * (axes.time_cuts.len() + 1) * (axes.since_cuts.len() + 1);
        Self {
            axes,
            link: posterior.link,
            starts,
            subject: 0,
            bins: vec![0; axes.on_rows.len()],
            fixed: [0.0; 2],
            with_count: [0.0; 2],
            known: vec![Default::default(); states],
            generation: 0,
        }
    }

    pub fn set_subject(&mut self, dynamics: &Dynamics, subject: usize) {
        let covariates = &mut self.bins[CLOCK_VARIABLES..];
        covariates
            .copy_from_slice(&self.starts.bins[subject * covariates.len()..][..covariates.len()]);
        self.subject = subject;
        for (fixed, model) in self.fixed.iter_mut().zip(&dynamics.models) {
            *fixed = model.offset + total(&model.fixed, &self.bins);
        }
    }

    pub fn set_further_events(&mut self, dynamics: &Dynamics, events: usize) {
        let Starts {
            followers,
            follower_bins,
            prior_events,
            ..
        } = self.starts;
        let count_bin = self
            .axes
            .count_bin(prior_events[self.subject] + events as u32);
        let unchanged =
            std::mem::replace(&mut self.bins[Variable::PriorEvents as usize], count_bin)
                == count_bin;
        if !followers.is_empty() {
            let counts = follower_bins.len() / (followers.len() * prior_events.len());
            let bins = &follower_bins
                [(self.subject * counts + events.min(counts - 1)) * followers.len()..];
            for (&follower, &bin) in followers.iter().zip(bins) {
                self.bins[CLOCK_VARIABLES + follower as usize] = bin;
            }
        } else if unchanged && events > 0 {
            return;
        }
        for (index, model) in dynamics.models.iter().enumerate() {
            self.with_count[index] = self.fixed[index] + total(&model.by_count, &self.bins);
        }
        self.generation += 1;
    }

    #[inline(always)]
    pub fn at(
        &mut self,
        dynamics: &Dynamics,
        time_step: usize,
        since_step: usize,
        in_stay: bool,
    ) -> Risk {
        let state =
            2 * (time_step * dynamics.since_steps.len() + since_step) + usize::from(in_stay);
        if self.known[state].0 != self.generation {
            self.bins[Variable::Time as usize] = dynamics.time_steps[time_step].0;
            self.bins[Variable::SinceEvent as usize] = dynamics.since_steps[since_step].0;
            self.bins[Variable::InStay as usize] = in_stay.into();
            let mut hazards = [0.0; 2];
            for (index, model) in dynamics.models.iter().enumerate().skip(in_stay.into()) {
                hazards[index] = self
                    .link
                    .hazard(self.with_count[index] + total(&model.by_time, &self.bins));
            }
            let hazard = hazards[0] + hazards[1] + f32::MIN_POSITIVE;
            let [event, death] = match self.link {
                _ if dynamics.models.len() == 1 => [f32::from(u8::from(!in_stay)), 0.0],
                Link::Poisson => [hazards[0] / hazard, hazards[1] / hazard],
                _ => [
                    chance(hazards[0]) / chance(hazard),
                    chance(hazards[1]) / chance(hazard),
                ],
            };
            self.known[state] = (
                self.generation,
                Risk {
                    hazard,
                    event,
                    death,
                },
            );
        }
        self.known[state].1
    }
}
