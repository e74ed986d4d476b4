//! One step of a word of paths: what is expected up to the next event, and that event.

use super::{Detail, SimulatedPath, Simulator};
use crate::forecast::control::control_stay;
use crate::forecast::next_event::Cursor;
use crate::forecast::numbers::{EventNumbers, Numbers, Slots};
use crate::forecast::terms::{COUNT, Dynamics, SINCE, TIME};
use crate::simd::{Lanes, WORD, Word};

/// Below this share of its first weight a path faces Russian roulette, and survives at this weight.
const LIGHT: f32 = 0.125;

impl Simulator<'_> {
    /// Puts paths that have had `events` further events in the lanes.
    #[inline(always)]
    pub(super) fn load(&mut self, dynamics: &Dynamics, paths: &[SimulatedPath], events: usize) {
        let (lanes, horizons) = (&mut self.next_event, self.forecast.horizons());
        let prior_events = &self.forecast.starts.prior_events[self.first..];
        let (mut starts, mut counted) = ([0; WORD], [0; WORD]);
        let (mut times, mut sinces, mut counts) = ([0; WORD], [0; WORD], [0; WORD]);
        for (lane, path) in (0..WORD).zip(paths) {
            let start = path.start as usize;
            let count = prior_events[start] as usize + usize::from(path.counted);
            (starts[lane], counted[lane]) = (start, path.counted);
            (times[lane], sinces[lane]) = (path.time_step, path.since_step);
            counts[lane] = self.count_bins[count.min(self.count_bins.len() - 1)];
            lanes.now[lane] = path.now;
            lanes.discharge[lane] = path.discharge;
            lanes.last_event[lane] = path.last_event;
            lanes.end[lane] = self.ends[(start + 1) * horizons - 1];
            lanes.frailty_shape.0[lane] = self.starts[start].frailty_shape + events as f32;
            lanes.frailty_rate.0[lane] = path.frailty_rate;
        }
        let (columns, starts) = (&mut lanes.columns, &starts[..paths.len()]);
        (columns[TIME], columns[SINCE], columns[COUNT]) = (times, sinces, counts);
        self.covariates
            .load(dynamics, (starts, &counted), columns, &mut lanes.fixed);
    }

    /// Adds what is expected of each path up to its next event.
    #[inline(always)]
    pub(super) fn credit(&mut self, simd: impl Lanes, paths: &[SimulatedPath], event: usize) {
        let (horizons, mut cursor) = (self.forecast.horizons(), Cursor::START);
        let (mut weights, mut survives) = (Word::ZERO, Word::ZERO);
        for (weight, path) in weights.0.iter_mut().zip(paths) {
            *weight = path.credited_weight();
        }
        for lane in 0..WORD {
            let any = self.next_event.expected.event.0[lane] + f32::MIN_POSITIVE;
            survives.0[lane] = self.next_event.goes_on.0[lane] / any;
        }
        for horizon in 0..horizons {
            let index = |path: &SimulatedPath| path.start as usize * horizons + horizon;
            let earlier;
            let expected = if horizon + 1 < horizons {
                let mut ends = [f64::INFINITY; WORD];
                for (end, path) in ends.iter_mut().zip(paths) {
                    *end = self.ends[index(path)];
                }
                let everything = matches!(self.detail, Detail::TimeAlive | Detail::Totals);
                earlier = self
                    .next_event
                    .expected_by(simd, &ends, &mut cursor, everything);
                &earlier
            } else {
                &self.next_event.expected
            };
            let mut events = expected.event;
            for lane in 0..WORD {
                events.0[lane] *= survives.0[lane];
            }
            let mut periods = Word([f32::INFINITY; WORD]);
            if !self.forecast.posterior.layout.clock.is_continuous() {
                for (periods, path) in periods.0.iter_mut().zip(paths) {
                    *periods = (self.ends[index(path)] - path.discharge.max(path.now)) as f32;
                }
            }
            let shapes = &self.next_event.frailty_shape;
            events = self.control.set(horizon, &events, shapes, &periods);
            for lane in 0..WORD {
                events.0[lane] = (events.0[lane] + expected.event.0[lane]) * weights.0[lane];
            }
            for (path, events) in paths.iter().zip(&events.0) {
                self.events[index(path)] += events;
            }
            if event == 0 {
                for (path, chance) in paths.iter().zip(&expected.event.0) {
                    self.first_events[index(path)] += path.weight * chance;
                }
            }
            if self.detail == Detail::TimeAlive {
                for (path, time) in paths.iter().zip(&expected.alive.0) {
                    self.time_alive[index(path)] += path.credited_weight() * time;
                }
            }
            if self.detail == Detail::Totals {
                let totals = &mut self.totals;
                for (totals, values) in [
                    (&mut totals.at_least[event][..], &expected.event),
                    (&mut totals.death[..], &expected.death),
                    (&mut totals.stay_time[..], &expected.in_stay),
                ] {
                    for (path, value) in paths.iter().zip(&values.0) {
                        totals[index(path)] += f64::from(path.credited_weight() * value);
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn draw_next_events(
        &mut self,
        paths: &[SimulatedPath],
        event: usize,
        numbers: impl Fn(usize) -> EventNumbers,
        roulette: &[f32],
    ) {
        let horizons = self.forecast.horizons();
        for (lane, path) in (0..WORD).zip(paths) {
            let slots = path.slots.range();
            let share = match event {
                0 if path.slots == Numbers::OCCASIONAL => self.occasional_weight,
                0 => 1.0 / slots.len() as f32,
                _ => 1.0,
            };
            let weight = path.weight * self.next_event.goes_on.0[lane] * share;
            let least_weight = match event {
                0 => LIGHT * weight,
                _ => path.least_weight,
            };
            for slot in slots {
                if weight > roulette[slot] * least_weight {
                    let EventNumbers { time, stay } = numbers(slot);
                    let arrival = self.next_event.draw_event(lane, time);
                    self.arrivals.push(&arrival, stay);
                    let totals = &mut self.controls[path.start as usize * horizons..];
                    let chance = time * self.next_event.goes_on.0[lane];
                    self.control
                        .subtract(lane, chance, weight.max(least_weight), totals);
                    self.next_paths.push(SimulatedPath {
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
    pub(super) fn place_arrivals(&mut self) {
        let (forecast, posterior) = (self.forecast, self.forecast.posterior);
        let placed = self
            .arrivals
            .placed(&posterior.layout.clock, posterior.events.has_frailty());
        let first = self.next_paths.len() - std::mem::take(&mut self.arrivals.len);
        for (lane, path) in (0..WORD).zip(&mut self.next_paths[first..]) {
            (path.now, path.last_event) = (placed.positions[lane], placed.times[lane]);
            path.discharge = placed.discharges[lane];
            path.counted += u16::from(path.last_event <= forecast.follow_up);
            path.frailty_rate = placed.frailty_rates.0[lane];
        }
        if self.detail == Detail::Totals && forecast.stays.take_time() {
            for (path, &stay) in self.next_paths[first..].iter().zip(&self.arrivals.stay) {
                let start = path.start as usize;
                control_stay(
                    &mut self.totals.stay_controls[start * forecast.horizons()..],
                    forecast.ends(self.first + start),
                    path.credited_weight(),
                    (path.last_event, stay),
                    |most| forecast.stays.restricted_mean(most),
                );
            }
        }
    }
}
