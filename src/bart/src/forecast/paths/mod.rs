//! The weighted paths from a block of starts under one draw, taken one event at a time.

mod step;

use std::ops::Range;

use recurtrees_core::{Error, Monitor, Result};

use super::Forecast;
use super::arrivals::Arrivals;
use super::control::{Control, control_stay};
use super::covariates::Covariates;
use super::next_event::NextEvent;
use super::numbers::{NumberSet, Numbers, OCCASIONALLY, Slots};
use super::terms::Dynamics;
use crate::posterior::Frailty;
use crate::simd::{WORD, vectorized};

const MAX_EVENTS: usize = 10_000;

/// A start whose share of the paths comes to less than this has its later events followed in only
/// some of the draws.
const LEAST_PATHS: f32 = 0.3;

/// What a run records beside the events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    None,
    TimeAlive,
    /// Adds to the [`Totals`].
    Totals,
    /// Nothing, and leaves out the starts whose later events are rare.
    Noise,
}

/// Sums over runs, each `[start][horizon]`.
#[derive(Default)]
pub struct Totals {
    /// The chances of at least 1, 2, ... events.
    pub at_least: Vec<Vec<f64>>,
    pub death: Vec<f64>,
    pub stay_time: Vec<f64>,
    /// To be added to it. Summed apart, as are `Simulator::controls`.
    pub stay_controls: Vec<f64>,
}

#[derive(Clone, Copy)]
struct SimulatedPath {
    /// Within the block.
    start: u32,
    /// Its random numbers. Paths that have yet to part are one path with several slots.
    slots: Slots,
    /// The chance of the path's events so far, over the number of paths.
    weight: f32,
    least_weight: f32,
    frailty_rate: f32,
    /// Positions are counted in periods, and `last_event` in time.
    now: f64,
    discharge: f64,
    last_event: f64,
    /// The simulated events that f sees.
    counted: u16,
    time_step: u8,
    since_step: u8,
}

impl SimulatedPath {
    /// Given that it has survived the roulette.
    #[inline(always)]
    fn credited_weight(&self) -> f32 {
        self.weight.max(self.least_weight)
    }
}

struct Start {
    now: f64,
    time_bin: u8,
    since_bin: u8,
    slots: Slots,
    /// Under the draw that is being run.
    frailty_shape: f32,
}

pub struct Simulator<'a> {
    forecast: &'a Forecast<'a>,
    monitor: &'a Monitor,
    first: usize,
    starts: Vec<Start>,
    /// `[start][horizon]`, as positions.
    ends: Vec<f64>,
    covariates: Covariates<'a>,
    /// The last serves for all larger counts.
    count_bins: Vec<u8>,
    next_event: NextEvent<'a>,
    paths: Vec<SimulatedPath>,
    next_paths: Vec<SimulatedPath>,
    /// The events of the last few `next_paths`, which have yet to be placed.
    arrivals: Arrivals,
    control: Control,
    detail: Detail,
    /// What this run's later events count for, where they are followed only in some draws.
    occasional_weight: f32,
    /// Of the latest run, `[start][horizon]`.
    pub events: Vec<f32>,
    /// Summed apart until a run ends, so that the order of a start's terms does not depend on the
    /// other starts in its words.
    controls: Vec<f32>,
    /// The part of `events` that are first events.
    pub first_events: Vec<f32>,
    pub time_alive: Vec<f32>,
    pub totals: Totals,
}

impl<'a> Simulator<'a> {
    pub fn new(forecast: &'a Forecast<'a>, block: Range<usize>, monitor: &'a Monitor) -> Self {
        let (layout, starts) = (&forecast.posterior.layout, &forecast.starts);
        let (clock, horizons) = (&layout.clock, forecast.horizons());
        let start = |start: usize| {
            let now = clock.position(starts.time[start]);
            let bin = |cuts: &[f64], origin: f64| {
                cuts.partition_point(|cut| clock.last_end(clock.position(origin + cut)) <= now)
            };
            Start {
                now,
                time_bin: bin(&layout.time_cuts, 0.0) as u8,
                since_bin: bin(&layout.since_cuts, starts.last_event[start]) as u8,
                slots: Numbers::OCCASIONAL,
                frailty_shape: 1.0,
            }
        };
        let ends = &starts.ends[block.start * horizons..block.end * horizons];
        let largest_count = layout.count_cuts.last().map_or(0, |cut| *cut as u32 + 1);
        Self {
            forecast,
            monitor,
            first: block.start,
            starts: block.clone().map(start).collect(),
            ends: ends.iter().map(|&end| clock.position(end)).collect(),
            covariates: Covariates::new(forecast, block),
            count_bins: (0..=largest_count).map(|n| layout.count_bin(n)).collect(),
            next_event: NextEvent::new(forecast.posterior, horizons),
            paths: Vec::new(),
            next_paths: Vec::new(),
            arrivals: Arrivals::EMPTY,
            control: Control::new(horizons),
            detail: Detail::None,
            events: vec![0.0; ends.len()],
            controls: vec![0.0; ends.len()],
            first_events: vec![0.0; ends.len()],
            occasional_weight: 0.0,
            time_alive: vec![0.0; ends.len()],
            totals: Totals::default(),
        }
    }

    /// Only the events after the first are random, so each start gets paths in proportion to
    /// their share of its events in a trial run. One inside a stay, whose end is unknown, gets all.
    pub fn share_out_paths(&mut self, trial: &Numbers, numbers: &Numbers) -> Result<()> {
        let (forecast, slots) = (self.forecast, numbers.slots(1.0));
        self.starts
            .iter_mut()
            .for_each(|start| start.slots = trial.slots(1.0));
        self.run(forecast.reference(), trial.set(0), Detail::None)?;
        let in_stay_for = &forecast.starts.in_stay_for[self.first..];
        for (index, start) in self.starts.iter_mut().enumerate() {
            let last = (index + 1) * forecast.horizons() - 1;
            let first = self.first_events[last];
            // Few paths can miss the later events, whose share is seldom far below the first's chance.
            let later = (1.0 - first / self.events[last].max(first)).max(first);
            // Where they are common they come in runs, whose noise would widen the interval.
            let share = later * (4.0 * later).clamp(0.5, 1.0);
            start.slots = match in_stay_for[index].is_nan() {
                true if share * (forecast.paths as f32) < LEAST_PATHS => Numbers::OCCASIONAL,
                true => numbers.slots(share),
                false => slots,
            };
        }
        Ok(())
    }

    /// Whether a start's later events are followed in only some of the draws.
    pub fn is_occasional(&self, start: usize) -> bool {
        self.starts[start].slots == Numbers::OCCASIONAL
    }

    /// So that the noise averages out over a cohort.
    pub fn give_each_start_its_own_numbers(&mut self, numbers: &Numbers) {
        for (index, start) in self.starts.iter_mut().enumerate() {
            start.slots = numbers.own_slots(self.first + index);
        }
    }

    /// Simulates the forecast's draw at this place.
    pub fn run(&mut self, place: usize, numbers: NumberSet, detail: Detail) -> Result<()> {
        let dynamics = self.forecast.posterior.dynamics(self.forecast.draws[place]);
        self.detail = detail;
        self.begin(dynamics, place, numbers);
        vectorized!(|simd| self.covariates.begin_draw(simd, dynamics, place));
        for event in 0..MAX_EVENTS {
            if detail == Detail::Totals && self.totals.at_least.len() == event {
                self.totals.at_least.push(vec![0.0; self.ends.len()]);
            }
            let (paths, of_slot) = (std::mem::take(&mut self.paths), numbers.of_event(event));
            for word in paths.chunks(WORD) {
                self.monitor.check()?;
                vectorized!(|simd| {
                    self.load(dynamics, word, event);
                    self.next_event.run(simd, dynamics, word.len());
                    self.credit(simd, word, event);
                    self.draw_next_events(word, event, of_slot, numbers.roulette());
                });
            }
            if self.arrivals.len > 0 {
                vectorized!(|_| self.place_arrivals());
            }
            self.paths = std::mem::replace(&mut self.next_paths, paths);
            self.next_paths.clear();
            if self.paths.is_empty() {
                for (events, control) in self.events.iter_mut().zip(&self.controls) {
                    *events += control;
                }
                return Ok(());
            }
        }
        let message = "A simulated subject passed 10,000 events. Ask for a shorter time.";
        Err(Error::Invalid(message.into()))
    }

    fn begin(&mut self, dynamics: &Dynamics, place: usize, numbers: NumberSet) {
        let (forecast, starts) = (self.forecast, &self.forecast.starts);
        let clock = &forecast.posterior.layout.clock;
        self.events.fill(0.0);
        self.controls.fill(0.0);
        self.first_events.fill(0.0);
        match self.detail {
            Detail::None | Detail::Noise => {}
            Detail::TimeAlive => self.time_alive.fill(0.0),
            Detail::Totals => {
                self.totals.death.resize(self.ends.len(), 0.0);
                self.totals.stay_time.resize(self.ends.len(), 0.0);
                self.totals.stay_controls.resize(self.ends.len(), 0.0);
            }
        }
        let draws = forecast.draws.len();
        self.occasional_weight = match place % OCCASIONALLY {
            0 => draws as f32 / draws.div_ceil(OCCASIONALLY) as f32,
            _ => 0.0,
        };
        let prior = forecast.posterior.events.frailty(forecast.draws[place]);
        for (index, start) in self.starts.iter_mut().enumerate() {
            if self.detail == Detail::Noise && start.slots == Numbers::OCCASIONAL {
                continue;
            }
            let known = self.first + index;
            let Frailty { shape, rate } = forecast.frailty(known, place).unwrap_or(prior);
            start.frailty_shape = shape;
            let path = SimulatedPath {
                start: index as u32,
                slots: start.slots,
                weight: 1.0,
                least_weight: 0.0,
                frailty_rate: rate,
                now: start.now,
                discharge: start.now,
                last_event: starts.last_event[known],
                counted: 0,
                time_step: dynamics.time.of_bin[usize::from(start.time_bin)],
                since_step: dynamics.since.of_bin[usize::from(start.since_bin)],
            };
            let (time, elapsed) = (starts.time[known], starts.in_stay_for[known]);
            if elapsed.is_nan() {
                self.paths.push(path);
                continue;
            }
            for slot in start.slots.range() {
                let rest = forecast
                    .stays
                    .remainder(elapsed, numbers.first_stay()[slot].into());
                let weight = 1.0 / start.slots.range().len() as f32;
                self.paths.push(SimulatedPath {
                    slots: Slots::only(slot),
                    weight,
                    discharge: clock.last_end(clock.position(time + rest)),
                    ..path
                });
                if self.detail == Detail::Totals {
                    let mean = |most| forecast.stays.restricted_remainder(elapsed, most);
                    let totals = &mut self.totals.stay_controls[index * forecast.horizons()..];
                    control_stay(totals, forecast.ends(known), weight, (time, rest), mean);
                }
            }
        }
    }
}
