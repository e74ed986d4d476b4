//! The weighted paths of a block of subjects under one draw, taken one event at a time.

use std::ops::Range;

use recurtrees_core::{Error, Monitor, Result};

use super::arrivals::Arrivals;
use super::numbers::{NumberSet, Numbers, Slots, Use};
use super::survey::Survey;
use super::terms::{COUNT, Column, Dynamics, SINCE, TIME, add_steady};
use super::{BLOCK_SUBJECTS, Forecast};
use crate::layout::CLOCK_VARIABLES;
use crate::simd::{Lanes, WORD, Word, flat, vectorized};

const MAX_EVENTS: usize = 10_000;
/// Below this share of its first weight, a path goes on only by lot, and at this weight.
const LIGHT: f32 = 0.125;
/// The least share of the paths for a subject who starts inside a stay, whose end is unknown.
const STAY_SHARE: f32 = 0.25;

/// By subject.
#[derive(Default)]
pub struct Outcomes {
    /// `[subject][horizon]`.
    pub events: Vec<f32>,
    pub any_event: Vec<f32>,
    pub death: Vec<f32>,
}

#[derive(Clone, Copy)]
struct Path {
    /// Within the block.
    subject: u32,
    /// Its random numbers. Paths that have yet to part are one path with several slots.
    slots: Slots,
    /// The chance of the path's events so far, over the number of paths.
    weight: f32,
    least_weight: f32,
    /// Positions are counted in periods, and `last_event` in time.
    now: f64,
    discharge: f64,
    last_event: f64,
    time_step: u8,
    since_step: u8,
}

/// What all draws share of a subject's start.
struct Subject {
    now: f64,
    time_bin: u8,
    since_bin: u8,
    slots: Slots,
}

/// A block's covariates, laid out twice.
struct Completion {
    /// `[word of subjects][variable]`.
    columns: Vec<Column>,
    /// `[covariate][subject]`.
    covariates: Vec<[u8; BLOCK_SUBJECTS]>,
}

impl Completion {
    fn new(bins: &[u8], subjects: usize, covariates: usize) -> Self {
        let variables = CLOCK_VARIABLES + covariates;
        let mut completion = Self {
            columns: vec![[0; WORD]; subjects.div_ceil(WORD) * variables],
            covariates: vec![[0; BLOCK_SUBJECTS]; covariates],
        };
        for subject in 0..subjects {
            for (covariate, &bin) in bins[subject * covariates..][..covariates]
                .iter()
                .enumerate()
            {
                let column = subject / WORD * variables + CLOCK_VARIABLES + covariate;
                completion.columns[column][subject % WORD] = bin;
                completion.covariates[covariate][subject] = bin;
            }
        }
        completion
    }
}

pub struct Simulator<'a> {
    forecast: &'a Forecast<'a>,
    monitor: &'a Monitor,
    first: usize,
    subjects: Vec<Subject>,
    /// `[subject][horizon]`, as positions.
    horizons: Vec<f64>,
    completions: Vec<Completion>,
    /// The one in use.
    completion: usize,
    /// The last serves for all larger counts.
    count_bins: Vec<u8>,
    fixed: [Vec<Word>; 2],
    survey: Survey<'a>,
    paths: Vec<Path>,
    next_paths: Vec<Path>,
    /// The events of the last few `next_paths`, which have yet to be placed.
    arrivals: Arrivals,
    /// By slot.
    stays: Vec<f64>,
    outcomes: Outcomes,
}

impl<'a> Simulator<'a> {
    pub fn new(forecast: &'a Forecast<'a>, block: Range<usize>, monitor: &'a Monitor) -> Self {
        let (layout, starts) = (&forecast.posterior.layout, forecast.starts);
        let (clock, variables) = (&layout.clock, layout.on_rows.len());
        let subject = |subject: usize| {
            let now = clock.position(starts.time[subject]);
            let bin = |cuts: &[f64], origin: f64| {
                cuts.partition_point(|cut| clock.last_end(clock.position(origin + cut)) <= now)
            };
            Subject {
                now,
                time_bin: bin(&layout.time_cuts, 0.0) as u8,
                since_bin: bin(&layout.since_cuts, starts.last_event[subject]) as u8,
                slots: Slots::ONE,
            }
        };
        let horizons = starts.time[block.clone()].iter().flat_map(|time| {
            let horizons = forecast.horizons.iter();
            horizons.map(move |horizon| clock.position(time + horizon))
        });
        let covariates = variables - CLOCK_VARIABLES;
        let completion = |index: usize| {
            let first = index * starts.time.len() + block.start;
            Completion::new(&starts.bins[first * covariates..], block.len(), covariates)
        };
        let completions = starts.bins.len() / (starts.time.len() * covariates).max(1);
        let completions = (0..completions.max(1)).map(completion).collect();
        let largest_count = layout.count_cuts.last().map_or(0, |cut| *cut as u32 + 1);
        Self {
            forecast,
            monitor,
            first: block.start,
            subjects: block.map(subject).collect(),
            horizons: horizons.collect(),
            completions,
            completion: 0,
            count_bins: (0..=largest_count).map(|n| layout.count_bin(n)).collect(),
            fixed: Default::default(),
            survey: Survey::new(clock, forecast.posterior.link, variables),
            paths: Vec::new(),
            next_paths: Vec::new(),
            arrivals: Arrivals::EMPTY,
            stays: Vec::new(),
            outcomes: Outcomes::default(),
        }
    }

    /// Only the events after the first are random, so each subject gets paths in proportion to
    /// their share of its events in a trial run.
    pub fn share_out_paths(&mut self, dynamics: &'a [Dynamics], numbers: &Numbers) -> Result<()> {
        let slots = numbers.slots(1.0);
        self.subjects
            .iter_mut()
            .for_each(|subject| subject.slots = slots);
        self.run(dynamics, dynamics.len() / 2, numbers.set(0))?;
        let in_stay_for = &self.forecast.starts.in_stay_for[self.first..];
        let events = self.outcomes.events.chunks(self.forecast.horizons.len());
        for (index, (subject, events)) in self.subjects.iter_mut().zip(events).enumerate() {
            let later = 1.0 - self.outcomes.any_event[index] / events[events.len() - 1];
            let least = STAY_SHARE * f32::from(!in_stay_for[index].is_nan());
            subject.slots = numbers.slots(later.max(least));
        }
        Ok(())
    }

    /// Draws take the completions of the missing values in turn.
    pub fn run(
        &mut self,
        dynamics: &'a [Dynamics],
        draw: usize,
        numbers: NumberSet,
    ) -> Result<&Outcomes> {
        self.completion = draw % self.completions.len();
        let dynamics = &dynamics[draw];
        self.start(dynamics, numbers);
        vectorized!(|simd| self.evaluate_fixed_terms(simd, dynamics));
        for event in 0..MAX_EVENTS {
            let paths = std::mem::take(&mut self.paths);
            let uniforms = numbers.uniforms(Use::Stay, event + 1).iter();
            self.stays.clear();
            self.stays
                .extend(uniforms.map(|&uniform| self.forecast.stays.length(uniform.into())));
            for word in paths.chunks(WORD) {
                self.monitor.check()?;
                vectorized!(|simd| {
                    self.load(dynamics, word, event);
                    self.survey.run(simd, dynamics, word.len());
                    self.credit(word, event);
                    self.draw_next_events(word, event, numbers);
                });
            }
            vectorized!(|_| self.place_arrivals());
            self.paths = std::mem::replace(&mut self.next_paths, paths);
            self.next_paths.clear();
            if self.paths.is_empty() {
                return Ok(&self.outcomes);
            }
        }
        let message = "A simulated subject passed 10,000 events. Ask for a shorter time.";
        Err(Error::Invalid(message.into()))
    }

    fn start(&mut self, dynamics: &Dynamics, numbers: NumberSet) {
        let Forecast {
            posterior,
            stays,
            starts,
            ..
        } = self.forecast;
        let (clock, uniforms) = (&posterior.layout.clock, numbers.uniforms(Use::Stay, 0));
        for (totals, length) in [
            (&mut self.outcomes.events, self.horizons.len()),
            (&mut self.outcomes.any_event, self.subjects.len()),
            (&mut self.outcomes.death, self.subjects.len()),
        ] {
            totals.clear();
            totals.resize(length, 0.0);
        }
        self.paths.clear();
        for (index, subject) in self.subjects.iter().enumerate() {
            let path = Path {
                subject: index as u32,
                slots: subject.slots,
                weight: 1.0,
                least_weight: 0.0,
                now: subject.now,
                discharge: subject.now,
                last_event: starts.last_event[self.first + index],
                time_step: dynamics.time.of_bin[usize::from(subject.time_bin)],
                since_step: dynamics.since.of_bin[usize::from(subject.since_bin)],
            };
            let elapsed = starts.in_stay_for[self.first + index];
            if elapsed.is_nan() {
                self.paths.push(path);
                continue;
            }
            for slot in subject.slots.range() {
                let rest = stays.remainder(elapsed, uniforms[slot].into());
                let discharge = clock.position(starts.time[self.first + index] + rest);
                self.paths.push(Path {
                    slots: Slots::only(slot),
                    weight: 1.0 / subject.slots.range().len() as f32,
                    discharge: clock.last_end(discharge),
                    ..path
                });
            }
        }
    }

    #[inline(always)]
    fn evaluate_fixed_terms(&mut self, simd: impl Lanes, dynamics: &Dynamics) {
        for (fixed, model) in self.fixed.iter_mut().zip(&dynamics.models) {
            fixed.clear();
            for columns in self.completions[self.completion]
                .columns
                .chunks(self.survey.columns.len())
            {
                fixed.push(add_steady(simd, Word::ZERO, &model.fixed, columns));
            }
        }
    }

    /// Puts paths that have had `events` further events in the survey's lanes.
    #[inline(always)]
    fn load(&mut self, dynamics: &Dynamics, paths: &[Path], events: usize) {
        let (survey, starts) = (&mut self.survey, self.forecast.starts);
        let horizons = self.forecast.horizons.len();
        let mut subjects = [0; WORD];
        let (mut times, mut sinces, mut counts) = ([0; WORD], [0; WORD], [0; WORD]);
        for (lane, path) in (0..WORD).zip(paths) {
            let subject = path.subject as usize;
            let count = starts.prior_events[self.first + subject] as usize + events;
            subjects[lane] = subject;
            (times[lane], sinces[lane]) = (path.time_step, path.since_step);
            counts[lane] = self.count_bins[count.min(self.count_bins.len() - 1)];
            survey.now[lane] = path.now;
            survey.discharge[lane] = path.discharge;
            survey.last_event[lane] = path.last_event;
            survey.end[lane] = self.horizons[(subject + 1) * horizons - 1];
        }
        let (columns, subjects) = (&mut survey.columns, &subjects[..paths.len()]);
        (columns[TIME], columns[SINCE], columns[COUNT]) = (times, sinces, counts);
        for (word, fixed) in survey.fixed.iter_mut().zip(&self.fixed) {
            if let fixed @ [_, ..] = flat(fixed) {
                for (f, &subject) in word.0.iter_mut().zip(subjects) {
                    *f = fixed[subject];
                }
            }
        }
        for &covariate in &dynamics.covariates {
            let (column, bins) = (
                &mut columns[CLOCK_VARIABLES + covariate],
                &self.completions[self.completion].covariates[covariate],
            );
            for (bin, subject) in column.iter_mut().zip(subjects) {
                // The remainder spares a bounds check.
                *bin = bins[subject % BLOCK_SUBJECTS];
            }
        }
        let followers = starts.followers.len();
        for (index, &follower) in starts.followers.iter().enumerate() {
            let counts = starts.follower_bins.len() / (followers * starts.time.len());
            let column = &mut columns[CLOCK_VARIABLES + follower as usize];
            for (bin, subject) in column.iter_mut().zip(subjects) {
                let row = (self.first + subject) * counts + events.min(counts - 1);
                *bin = starts.follower_bins[row * followers + index];
            }
        }
    }

    /// Adds the chances that each path's next step is an event, or death.
    #[inline(always)]
    fn credit(&mut self, paths: &[Path], event: usize) {
        let (outcomes, horizons) = (&mut self.outcomes, self.forecast.horizons.len());
        let weight = |path: &Path| path.weight.max(path.least_weight);
        for horizon in 0..horizons {
            let index = |path: &Path| path.subject as usize * horizons + horizon;
            let mut chances = self.survey.event;
            if horizon + 1 < horizons {
                let mut positions = [0.0; WORD];
                for (position, path) in positions.iter_mut().zip(paths) {
                    *position = self.horizons[index(path)];
                }
                chances = self.survey.event_by(&positions);
            }
            for (path, chance) in paths.iter().zip(chances.0) {
                outcomes.events[index(path)] += weight(path) * chance;
            }
        }
        for (lane, path) in (0..WORD).zip(paths) {
            outcomes.death[path.subject as usize] += weight(path) * self.survey.death.0[lane];
            if event == 0 {
                outcomes.any_event[path.subject as usize] +=
                    path.weight * self.survey.event.0[lane];
            }
        }
    }

    #[inline(always)]
    fn draw_next_events(&mut self, paths: &[Path], event: usize, numbers: NumberSet) {
        let (times, lots) = (numbers.uniforms(Use::Time, event), numbers.lots());
        for (lane, path) in (0..WORD).zip(paths) {
            let slots = path.slots.range();
            let weight = path.weight * self.survey.goes_on.0[lane] / slots.len() as f32;
            let least_weight = match event {
                0 => LIGHT * weight,
                _ => path.least_weight,
            };
            for slot in slots {
                if weight > lots[slot] * least_weight {
                    let arrival = self.survey.draw_event(lane, times[slot]);
                    self.arrivals.push(&arrival, self.stays[slot]);
                    self.next_paths.push(Path {
                        slots: Slots::only(slot),
                        weight,
                        least_weight,
                        time_step: arrival.time_step,
                        since_step: 0,
                        ..*path
                    });
                    if self.arrivals.len == WORD {
                        self.place_arrivals();
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn place_arrivals(&mut self) {
        let [positions, times, discharges] =
            self.arrivals.placed(&self.forecast.posterior.layout.clock);
        let first = self.next_paths.len() - std::mem::take(&mut self.arrivals.len);
        for (lane, path) in (0..WORD).zip(&mut self.next_paths[first..]) {
            (path.now, path.last_event) = (positions[lane], times[lane]);
            path.discharge = discharges[lane];
        }
    }
}
