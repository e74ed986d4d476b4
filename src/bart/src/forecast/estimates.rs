//! From runs of the simulation to posterior draws and their summaries.
//!
//! Simulation noise would widen an interval. So one reference draw is also run on each draw's random
//! numbers, and its departure from its own average is divided out.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::numbers::Numbers;
use super::paths::{Detail, Simulator, Totals};
use super::{BLOCK_STARTS, Forecast};
use crate::posterior::Reduction;
use crate::simd::WORD;

/// Of the run that decides how many paths each start gets.
const TRIAL_PATHS: usize = 8;
/// When a cohort is averaged: the groups of draws that share their numbers, and the most subjects
/// with numbers of their own.
const COHORT_GROUPS: usize = 8;
const COHORT_SETS: usize = 8192;
/// A cohort is dealt to at most this many tasks for each group, whatever the number of threads.
const COHORT_TASKS: usize = 16;
/// The most values of draws that a block holds.
const BLOCK_VALUES: usize = 1 << 23;

/// Each is `[start][horizon]`. All but `events` are empty unless the details were asked for.
#[derive(Default)]
pub struct Estimates {
    /// The reduced draws of the expected count.
    pub events: Vec<f64>,
    pub p_event: Vec<f64>,
    pub p_death: Vec<f64>,
    pub stay_time: Vec<f64>,
    /// Quantiles of the count itself. They need a reduction with a level.
    pub count_lower: Vec<u32>,
    pub count_upper: Vec<u32>,
}

/// Each is `[draw][horizon]`.
pub struct CohortMeans {
    pub events: Vec<f64>,
    pub time_alive: Vec<f64>,
}

impl Estimates {
    fn add_details(&mut self, totals: &Totals, draws: usize, reduction: Reduction) {
        let mean = |total: &f64| (total / draws as f64).max(0.0);
        let chance = |total: &f64| mean(total).min(1.0);
        self.p_event.extend(totals.at_least[0].iter().map(chance));
        self.p_death.extend(totals.death.iter().map(chance));
        let stays = totals.stay_time.iter().zip(&totals.stay_controls);
        self.stay_time
            .extend(stays.map(|(time, control)| mean(&(time + control))));
        if let Reduction::Summary(level) = reduction {
            let tail = (1.0 - level) / 2.0;
            for (ends, beyond) in [
                (&mut self.count_lower, 1.0 - tail),
                (&mut self.count_upper, tail),
            ] {
                ends.extend((0..totals.death.len()).map(|output| {
                    let passed = |totals: &&Vec<f64>| mean(&totals[output]) > beyond;
                    totals.at_least.iter().filter(passed).count() as u32
                }));
            }
        }
    }

    fn joined(mut self, later: Self) -> Self {
        self.events.extend(later.events);
        self.p_event.extend(later.p_event);
        self.p_death.extend(later.p_death);
        self.stay_time.extend(later.stay_time);
        self.count_lower.extend(later.count_lower);
        self.count_upper.extend(later.count_upper);
        self
    }
}

impl Forecast<'_> {
    /// Lanes never mix, so the size of the blocks changes no result.
    pub fn by_start(
        &self,
        reduction: Reduction,
        details: bool,
        monitor: &Monitor,
    ) -> Result<Estimates> {
        let (starts, draws) = (self.starts.time.len(), self.draws.len());
        let halvings = (0..=self.paths.next_power_of_two().ilog2()).rev();
        let choices: Vec<_> = halvings.map(|k| self.paths.div_ceil(1 << k)).collect();
        let numbers = Numbers::new(&self.stays, self.seed, 0, draws, &choices);
        let trial = Numbers::new(&self.stays, self.seed, 1, 1, &[TRIAL_PATHS]);
        let size = starts.div_ceil(rayon::current_num_threads());
        let size = size.min(BLOCK_STARTS).next_multiple_of(WORD);
        let size = size.min(BLOCK_VALUES.div_ceil(draws * self.horizons()));
        let block = |index: usize| {
            let block = index * size..starts.min((index + 1) * size);
            let mut simulator = Simulator::new(self, block.clone(), monitor);
            simulator.share_out_paths(&trial, &numbers)?;
            let mut estimates = Estimates::default();
            let detail = if details {
                Detail::Totals
            } else {
                Detail::None
            };
            estimates.events = self.reduced_events(&mut simulator, &numbers, reduction, detail)?;
            if details {
                estimates.add_details(&simulator.totals, draws, reduction);
            }
            monitor.advance(block.len() as u64).map(|()| estimates)
        };
        let blocks = (0..starts.div_ceil(size)).into_par_iter().with_max_len(1);
        let blocks = blocks.map(block).collect::<Result<Vec<_>>>()?;
        Ok(blocks
            .into_iter()
            .fold(Estimates::default(), Estimates::joined))
    }

    fn reduced_events(
        &self,
        simulator: &mut Simulator,
        numbers: &Numbers,
        reduction: Reduction,
        detail: Detail,
    ) -> Result<Vec<f64>> {
        let (draws, outputs) = (self.draws.len(), simulator.events.len());
        let (mut means, mut least, mut runs) = (vec![0.0; outputs], vec![0.0; outputs], Vec::new());
        let occasional = |output: usize| simulator.is_occasional(output / self.horizons());
        let occasional = Vec::from_iter((0..outputs).map(occasional));
        for place in 0..draws {
            simulator.run(place, numbers.set(place), detail)?;
            for (mean, &events) in means.iter_mut().zip(&simulator.events) {
                *mean += f64::from(events);
            }
            for (least, &events) in least.iter_mut().zip(&simulator.first_events) {
                *least += f64::from(events);
            }
            if reduction != Reduction::Mean {
                let both = simulator.first_events.iter().zip(&simulator.events);
                let chosen = |((&first, &all), &rare): ((&f32, &f32), &bool)| {
                    if rare { first } else { all.max(first) }
                };
                runs.extend(both.zip(&occasional).map(chosen));
            }
        }
        // The control variate's noise could take a mean below its first events, or an earlier mean.
        for output in 0..outputs {
            let earlier = if output % self.horizons() == 0 {
                0.0
            } else {
                means[output - 1]
            };
            means[output] = (means[output].max(least[output]) / draws as f64).max(earlier);
        }
        if reduction == Reduction::Mean {
            return Ok(means);
        }
        let mut references = Vec::new();
        for place in (0..draws).filter(|_| occasional.contains(&false)) {
            simulator.run(self.reference(), numbers.set(place), Detail::Noise)?;
            let both = simulator.first_events.iter().zip(&simulator.events);
            references.extend(both.map(|(first, &all)| first.max(all)));
        }
        let mut out = Vec::new();
        for (output, mean) in means.into_iter().enumerate() {
            let by_draw =
                |runs: &[f32]| Vec::from_iter(runs[output..].iter().step_by(outputs).copied());
            let mut values = by_draw(&runs);
            if occasional[output] {
                add_later_events(&mut values, mean);
            } else {
                divide_out_noise(
                    &mut values,
                    &by_draw(&references),
                    mean as f32 * draws as f32,
                );
            }
            let first = out.len();
            reduction.append(&values, &mut out);
            if let Reduction::Summary(_) = reduction {
                // To the last bit what it is without the interval.
                out[first] = mean;
            }
        }
        Ok(out)
    }

    /// The means over the starts, which all have `paths` paths.
    pub fn cohort_means(&self, monitor: &Monitor) -> Result<CohortMeans> {
        let (starts, draws, horizons) = (self.starts.time.len(), self.draws.len(), self.horizons());
        let groups = COHORT_GROUPS.min(draws);
        let size = starts.div_ceil(COHORT_TASKS).next_multiple_of(BLOCK_STARTS);
        let of_group = |group: usize| {
            let sets = starts.min(COHORT_SETS);
            let numbers = Numbers::new(&self.stays, self.seed, 1 + group, sets, &[self.paths]);
            let places: Vec<_> = (group..draws)
                .step_by(groups)
                .chain([self.reference()])
                .collect();
            let task = |index: usize| {
                let part = index * size..starts.min((index + 1) * size);
                self.cohort_totals(part, &places, &numbers, monitor)
            };
            (0..starts.div_ceil(size))
                .into_par_iter()
                .map(task)
                .collect()
        };
        let totals: Vec<Vec<_>> = (0..groups)
            .into_par_iter()
            .map(of_group)
            .collect::<Result<_>>()?;
        let [events, time_alive] = [0, 1].map(|measure| {
            let mut means = vec![0.0; draws * horizons];
            for horizon in 0..horizons {
                let mean = |group: usize, run: usize| {
                    let parts = totals[group].iter().map(|part| part[run][horizon][measure]);
                    (parts.sum::<f64>() / starts as f64) as f32
                };
                let mut values = Vec::from_iter((0..draws).map(|k| mean(k % groups, k / groups)));
                let reference = |group| mean(group, totals[group][0].len() - 1);
                let total = values.iter().sum();
                divide_out_noise(
                    &mut values,
                    &Vec::from_iter((0..groups).map(reference)),
                    total,
                );
                for (means, value) in means.chunks_mut(horizons).zip(values) {
                    means[horizon] = value.into();
                }
            }
            means
        });
        Ok(CohortMeans { events, time_alive })
    }

    /// `[place][horizon]`: the events and the time alive, summed over some starts.
    fn cohort_totals(
        &self,
        part: Range<usize>,
        places: &[usize],
        numbers: &Numbers,
        monitor: &Monitor,
    ) -> Result<Vec<Vec<[f64; 2]>>> {
        let mut totals = vec![vec![[0.0; 2]; self.horizons()]; places.len()];
        for first in part.clone().step_by(BLOCK_STARTS) {
            let mut simulator =
                Simulator::new(self, first..part.end.min(first + BLOCK_STARTS), monitor);
            simulator.give_each_start_its_own_numbers(numbers);
            for (totals, &place) in totals.iter_mut().zip(places) {
                simulator.run(place, numbers.set(0), Detail::TimeAlive)?;
                let [events, alive] = [&simulator.events, &simulator.time_alive]
                    .map(|values| values.chunks(self.horizons()));
                for (events, alive) in events.zip(alive) {
                    for (total, (&events, &alive)) in
                        totals.iter_mut().zip(events.iter().zip(alive))
                    {
                        *total = [total[0] + f64::from(events), total[1] + f64::from(alive)];
                    }
                }
            }
        }
        Ok(totals)
    }
}

/// From each draw's chance of a first event to its expected events, whose mean is known. While
/// later events are rare they go as the square of that chance.
fn add_later_events(chances: &mut [f32], mean: f64) {
    let sum = |power: i32| {
        chances
            .iter()
            .map(|&p| f64::from(p).powi(power))
            .sum::<f64>()
    };
    let factor = ((mean * chances.len() as f64 - sum(1)) / sum(2)).max(0.0);
    for chance in chances.iter_mut().filter(|_| factor.is_finite()) {
        *chance += (factor * f64::from(*chance).powi(2)) as f32;
    }
}

/// Draws take the references in turn. The values end with this total.
fn divide_out_noise(values: &mut [f32], references: &[f32], total: f32) {
    if total < 1e-20 || references.iter().any(|&reference| reference < 1e-20) {
        return;
    }
    for turn in values.chunks_mut(references.len()) {
        for (value, reference) in turn.iter_mut().zip(references) {
            *value /= reference;
        }
    }
    let scale = total / values.iter().sum::<f32>();
    values.iter_mut().for_each(|value| *value *= scale);
}
