//! The weighted paths of one subject under one draw.

use recurtrees_core::{Error, Result};

use super::Forecast;
use super::hazards::{Dynamics, Hazards, Risk};
use super::numbers::{NumberSet, Use};
use crate::simd::math::{chance, ln_1p};
use crate::simd::vectorized;

const MAX_EVENTS: usize = 10_000;
/// Below this share of its first weight, a path goes on only by lot, and at this weight.
const LIGHT: f32 = 0.125;

#[derive(Default)]
pub struct Outcome {
    /// By each horizon.
    pub events: Vec<f32>,
    pub any_event: f32,
    pub death: f32,
}

/// Positions are counted in periods, and `last_event` in time.
#[derive(Clone, Copy, PartialEq)]
struct State {
    now: f64,
    discharge: f64,
    last_event: f64,
}

#[derive(Clone, Copy)]
struct Path {
    state: State,
    /// The chance of the path's events so far, over the number of paths. Zero once it has ended.
    weight: f32,
    least_weight: f32,
}

/// Periods of equal risk on the way to the horizon.
struct Stretch {
    from: f64,
    to: f64,
    risk: Risk,
    /// The chance of getting here, and that of going no further.
    reached: f32,
    ends: f32,
}

pub struct Simulator<'a> {
    forecast: &'a Forecast<'a>,
    hazards: Hazards<'a>,
    horizons: Vec<f64>,
    paths: Vec<Path>,
    stretches: Vec<Stretch>,
    outcome: Outcome,
}

impl<'a> Simulator<'a> {
    pub fn new(forecast: &'a Forecast<'a>) -> Self {
        Self {
            forecast,
            hazards: Hazards::new(forecast.posterior, forecast.starts),
            horizons: Vec::new(),
            paths: Vec::new(),
            stretches: Vec::new(),
            outcome: Outcome::default(),
        }
    }

    pub fn run(
        &mut self,
        dynamics: &Dynamics,
        subject: usize,
        numbers: NumberSet,
    ) -> Result<&Outcome> {
        if !vectorized!(|_| self.simulate(dynamics, subject, numbers)) {
            let message = "A simulated subject passed 10,000 events. Ask for a shorter time.";
            return Err(Error::Invalid(message.into()));
        }
        Ok(&self.outcome)
    }

    /// Whether every path ended.
    #[inline(always)]
    fn simulate(&mut self, dynamics: &Dynamics, subject: usize, numbers: NumberSet) -> bool {
        self.start(subject, numbers);
        self.hazards.set_subject(dynamics, subject);
        let lots = numbers.uniforms(Use::Survival, 0);
        for event in 0..MAX_EVENTS {
            self.hazards.set_further_events(dynamics, event);
            let (times, stays) = (
                numbers.uniforms(Use::Time, event),
                numbers.uniforms(Use::Stay, event + 1),
            );
            let (mut surveyed, mut going) = (None, false);
            for index in 0..self.paths.len() {
                let mut path = self.paths[index];
                if path.weight == 0.0 {
                    continue;
                }
                if surveyed.replace(path.state) != Some(path.state) {
                    self.survey(dynamics, path.state);
                }
                self.credit(path.weight.max(path.least_weight), event == 0);
                self.move_to_next_event(&mut path, times[index], stays[index]);
                if event == 0 {
                    path.least_weight = LIGHT * path.weight;
                }
                if path.weight < lots[index] * path.least_weight {
                    path.weight = 0.0;
                }
                going |= path.weight > 0.0;
                self.paths[index] = path;
            }
            if !going {
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn start(&mut self, subject: usize, numbers: NumberSet) {
        let Forecast {
            posterior,
            stays,
            starts,
            horizons,
            paths,
            ..
        } = self.forecast;
        let (clock, time, elapsed) = (
            &posterior.axes.clock,
            starts.time[subject],
            starts.in_stay_for[subject],
        );
        self.horizons.clear();
        self.horizons.extend(
            horizons
                .iter()
                .map(|horizon| clock.position(time + horizon)),
        );
        self.outcome.events.clear();
        self.outcome.events.resize(horizons.len(), 0.0);
        (self.outcome.any_event, self.outcome.death) = (0.0, 0.0);
        self.paths.clear();
        for &uniform in numbers.uniforms(Use::Stay, 0) {
            let rest = if elapsed.is_nan() {
                0.0
            } else {
                stays.remainder(elapsed, uniform.into())
            };
            let (now, discharge) = (clock.position(time), clock.position(time + rest));
            let state = State {
                now,
                discharge,
                last_event: starts.last_event[subject],
            };
            self.paths.push(Path {
                state,
                weight: 1.0 / *paths as f32,
                least_weight: 0.0,
            });
        }
    }

    /// Lays out the risks from `state` to the last horizon, if nothing were to happen.
    #[inline(always)]
    fn survey(
        &mut self,
        dynamics: &Dynamics,
        State {
            mut now,
            discharge,
            last_event,
        }: State,
    ) {
        let (clock, end) = (
            &self.forecast.posterior.axes.clock,
            self.horizons[self.horizons.len() - 1],
        );
        let time_end = |step: usize| clock.last_end(clock.position(dynamics.time_steps[step].1));
        let since_end =
            |step: usize| clock.last_end(clock.position(last_event + dynamics.since_steps[step].1));
        let (mut time_step, mut since_step, mut reached) = (0, 0, 1.0);
        let (mut time_ends, mut since_ends) = (time_end(0), since_end(0));
        self.stretches.clear();
        while now < end {
            while time_ends <= now {
                time_step += 1;
                time_ends = time_end(time_step);
            }
            while since_ends <= now {
                since_step += 1;
                since_ends = since_end(since_step);
            }
            let in_stay = now < discharge;
            let to = time_ends
                .min(since_ends)
                .min(if in_stay { discharge.min(end) } else { end });
            let risk = self.hazards.at(dynamics, time_step, since_step, in_stay);
            let ends = reached * chance(risk.hazard * (to - now) as f32);
            self.stretches.push(Stretch {
                from: now,
                to,
                risk,
                reached,
                ends,
            });
            (now, reached) = (to, reached - ends);
        }
    }

    /// Adds the chances that the path's next step is an event, or death.
    #[inline(always)]
    fn credit(&mut self, weight: f32, first: bool) {
        let (mut horizon, mut so_far, last) = (0, 0.0, self.horizons.len() - 1);
        for Stretch {
            from,
            to,
            risk,
            reached,
            ends,
        } in &self.stretches
        {
            while horizon < last && self.horizons[horizon] < *to {
                let periods = (self.horizons[horizon] - from).max(0.0) as f32;
                self.outcome.events[horizon] +=
                    so_far + weight * reached * risk.event * chance(risk.hazard * periods);
                horizon += 1;
            }
            so_far += weight * ends * risk.event;
            self.outcome.death += weight * ends * risk.death;
        }
        self.outcome.events[horizon..]
            .iter_mut()
            .for_each(|events| *events += so_far);
        self.outcome.any_event += if first { so_far } else { 0.0 };
    }

    /// Draws the next event, given that there is one and that the subject survives its period.
    #[inline(always)]
    fn move_to_next_event(&self, path: &mut Path, time_uniform: f32, stay_uniform: f32) {
        let goes_on = |stretch: &Stretch| {
            stretch.ends * (1.0 - stretch.risk.death) * f32::from(stretch.risk.event > 0.0)
        };
        let total: f32 = self.stretches.iter().map(goes_on).sum();
        let mut point = time_uniform * total;
        for stretch in &self.stretches {
            let share = goes_on(stretch);
            if point >= share {
                point -= share;
                continue;
            }
            let Forecast {
                posterior, stays, ..
            } = self.forecast;
            let (clock, ended) = (
                &posterior.axes.clock,
                point / share * stretch.ends / stretch.reached,
            );
            let wait = f64::from(-ln_1p(-ended.min(1.0 - f32::EPSILON)) / stretch.risk.hazard);
            let earliest =
                clock.last_end(stretch.from) + if clock.is_continuous() { 0.0 } else { 1.0 };
            let now = clock
                .next_end((stretch.from + wait).min(stretch.to))
                .max(earliest);
            let last_event = clock.time(now);
            let stay = stays.length(stay_uniform.into());
            let discharge = if stay > 0.0 {
                clock.position(last_event + stay)
            } else {
                now
            };
            (path.state, path.weight) = (
                State {
                    now,
                    discharge,
                    last_event,
                },
                path.weight * total,
            );
            return;
        }
        path.weight = 0.0;
    }
}
