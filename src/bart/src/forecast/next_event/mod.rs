//! The distribution of the next event, or death, for a word of paths.

mod horizons;

pub use horizons::Cursor;

use super::arrivals::Arrival;
use super::stretch::{Departures, Parts, Risks};
use super::terms::{
    Column, Dynamics, IN_STAY, SINCE, TIME, Term, add_steady, add_where, lanes_where,
};
use crate::layout::Clock;
use crate::link::{Link, specialized};
use crate::posterior::Posterior;
use crate::simd::{Lanes, WORD, Word};

/// Positions on the clock, counted in periods.
pub type Positions = [f64; WORD];

/// What is expected of each path up to its next event or death.
#[derive(Clone, Copy)]
pub struct Expected {
    /// The chances that the next step is an event, and that it is death.
    pub event: Word,
    pub death: Word,
    /// The time alive, and the part of it in a stay.
    pub alive: Word,
    pub in_stay: Word,
}

impl Expected {
    const NOTHING: Self = Self {
        event: Word::ZERO,
        death: Word::ZERO,
        alive: Word::ZERO,
        in_stay: Word::ZERO,
    };

    /// `widths` are the mean lengths of the stretch's periods.
    #[inline(always)]
    fn add(&mut self, risks: &Risks, departures: &Departures, widths: &Word) {
        for lane in 0..WORD {
            let reached = risks.reached.0[lane];
            let time = reached * departures.periods.0[lane] * widths.0[lane];
            self.event.0[lane] += reached * departures.event.0[lane];
            self.death.0[lane] += reached * departures.death.0[lane];
            self.alive.0[lane] += time;
            self.in_stay.0[lane] += if risks.event.0[lane] > 0.0 { 0.0 } else { time };
        }
    }
}

/// For each lane, periods of equal risk. It is empty once the lane has reached its horizon.
struct Stretch {
    from: Positions,
    periods: Word,
    risks: Risks,
    hazard: Word,
    leaves: Word,
    /// The chance of an event that the subject survives, here or earlier.
    goes_on: Word,
    time_step: Column,
}

pub struct NextEvent<'a> {
    clock: &'a Clock,
    link: Link,
    parts: Parts,
    pub columns: Vec<Column>,
    /// The fixed part of f, for events and for death.
    pub fixed: [Word; 2],
    pub now: Positions,
    pub discharge: Positions,
    pub end: Positions,
    /// In time, not in periods.
    pub last_event: [f64; WORD],
    pub frailty_shape: Word,
    pub frailty_rate: Word,
    /// By the end.
    pub expected: Expected,
    /// The chance that the next step is an event without death.
    pub goes_on: Word,
    /// The timed terms whose steady rules let any lane through, with those lanes.
    open_terms: [Vec<(&'a Term, u64)>; 2],
    since_ends: Positions,
    stretches: Vec<Stretch>,
    /// What was expected before each stretch. Kept only if there are earlier horizons.
    earlier: Option<Vec<Expected>>,
}

impl<'a> NextEvent<'a> {
    pub fn new(posterior: &'a Posterior, horizons: usize) -> Self {
        Self {
            clock: &posterior.layout.clock,
            link: posterior.link,
            parts: Parts {
                periods: posterior.link != Link::Poisson,
                frailty: posterior.events.has_frailty(),
                death: posterior.deaths.is_some(),
            },
            columns: vec![[0; WORD]; posterior.layout.on_rows.len()],
            fixed: [Word::ZERO; 2],
            now: [0.0; WORD],
            discharge: [0.0; WORD],
            end: [0.0; WORD],
            last_event: [0.0; WORD],
            frailty_shape: Word([1.0; WORD]),
            frailty_rate: Word([1.0; WORD]),
            expected: Expected::NOTHING,
            goes_on: Word::ZERO,
            open_terms: Default::default(),
            since_ends: [0.0; WORD],
            stretches: Vec::new(),
            earlier: (horizons > 1).then(Vec::new),
        }
    }

    /// Takes the first `lanes` lanes to their ends.
    #[inline(always)]
    pub fn run(&mut self, simd: impl Lanes, dynamics: &'a Dynamics, lanes: usize) {
        let (mut steady, present) = (self.fixed, u64::MAX >> (WORD - lanes));
        for (index, model) in dynamics.models.iter().enumerate() {
            steady[index] = add_steady(simd, steady[index], &model.by_count, &self.columns);
            self.open_terms[index].clear();
            for term in &model.by_time {
                let open = present & lanes_where(simd, &term.steady, &self.columns);
                if open != 0 {
                    self.open_terms[index].push((term, open));
                }
            }
        }
        self.now[lanes..].fill(0.0);
        self.end[lanes..].fill(0.0);
        self.since_ends = [f64::NEG_INFINITY; WORD];
        (self.expected, self.goes_on) = (Expected::NOTHING, Word::ZERO);
        self.stretches.clear();
        self.earlier.iter_mut().for_each(Vec::clear);
        let mut risks = Risks {
            frailty_rate: self.frailty_rate,
            reached: Word([1.0; WORD]),
            ..Risks::NONE
        };
        while count_before(&self.now, &self.end) > 0 {
            let mut in_stay = [0; WORD];
            for lane in 0..WORD {
                in_stay[lane] = (self.now[lane] < self.discharge[lane]).into();
            }
            self.columns[IN_STAY] = in_stay;
            risks.event = self.hazards(simd, 0, steady[0]);
            for lane in 0..WORD {
                risks.event.0[lane] *= f32::from(1 - in_stay[lane]);
            }
            if self.parts.death {
                risks.death = self.hazards(simd, 1, steady[1]);
            }
            let (from, time_step) = (self.now, self.columns[TIME]);
            self.advance(dynamics, lanes);
            self.add_stretch(from, time_step, &mut risks);
        }
    }

    #[inline(always)]
    fn hazards(&self, simd: impl Lanes, model: usize, mut f: Word) -> Word {
        for &(term, open) in &self.open_terms[model] {
            let lanes = open & lanes_where(simd, &term.timed, &self.columns);
            add_where(simd, &mut f, lanes, term.value);
        }
        let mut hazards = f;
        specialized!(self.link, |link| {
            for value in &mut hazards.0 {
                *value = link.hazard(*value);
            }
        });
        hazards
    }

    /// Moves each lane on to its next step in time, its discharge or its end.
    #[inline(always)]
    fn advance(&mut self, dynamics: &Dynamics, lanes: usize) {
        let (clock, mut time_steps, mut since_steps) =
            (self.clock, self.columns[TIME], self.columns[SINCE]);
        let (mut time_ends, mut since_ends) = ([0.0; WORD], [0.0; WORD]);
        for lane in 0..lanes {
            time_ends[lane] = dynamics.time.ends[usize::from(time_steps[lane])];
            since_ends[lane] = dynamics.since.ends[usize::from(since_steps[lane])];
        }
        if clock.grid.is_empty() {
            let per_time = clock.unit().recip();
            for lane in 0..WORD {
                self.since_ends[lane] =
                    clock.last_end((self.last_event[lane] + since_ends[lane]) * per_time);
            }
        } else {
            for lane in 0..lanes {
                if self.since_ends[lane] <= self.now[lane] {
                    self.since_ends[lane] =
                        clock.last_end(clock.position(self.last_event[lane] + since_ends[lane]));
                }
            }
        }
        let earlier = |a: f64, b: f64| if a < b { a } else { b };
        for lane in 0..WORD {
            let (now, discharge, end) = (self.now[lane], self.discharge[lane], self.end[lane]);
            let step_end = earlier(time_ends[lane], self.since_ends[lane]);
            let to = earlier(
                earlier(step_end, end),
                if now < discharge { discharge } else { end },
            );
            let to = if to > now { to } else { now };
            time_steps[lane] = time_steps[lane].saturating_add((time_ends[lane] <= to).into());
            since_steps[lane] =
                since_steps[lane].saturating_add((self.since_ends[lane] <= to).into());
            self.now[lane] = to;
        }
        (self.columns[TIME], self.columns[SINCE]) = (time_steps, since_steps);
    }

    /// Adds the stretch that ends now, and moves `risks` on to its end.
    #[inline(always)]
    fn add_stretch(&mut self, from: Positions, time_step: Column, risks: &mut Risks) {
        let periods = periods_between(&from, &self.now);
        let departures = risks.departures(self.parts, &self.frailty_shape, &periods);
        if let Some(earlier) = &mut self.earlier {
            earlier.push(self.expected);
        }
        let widths = self.widths(&from, &self.now);
        self.expected.add(risks, &departures, &widths);
        for lane in 0..WORD {
            self.goes_on.0[lane] += risks.reached.0[lane] * departures.goes_on.0[lane];
        }
        self.stretches.push(Stretch {
            from,
            periods,
            risks: *risks,
            hazard: departures.hazard,
            leaves: departures.leaves,
            goes_on: self.goes_on,
            time_step,
        });
        for lane in 0..WORD {
            risks.reached.0[lane] *= 1.0 - departures.leaves.0[lane];
            risks.frailty_rate.0[lane] += risks.event.0[lane] * periods.0[lane];
        }
    }

    #[inline(always)]
    fn widths(&self, from: &Positions, to: &Positions) -> Word {
        let mut widths = Word([self.clock.unit() as f32; WORD]);
        if !self.clock.grid.is_empty() {
            let time = |position: f64| {
                let [before, after] = [0.0, 1.0].map(|k| self.clock.time(position.floor() + k));
                before + (after - before) * (position - position.floor())
            };
            for lane in (0..WORD).filter(|&lane| from[lane] < to[lane]) {
                let length = time(to[lane]) - time(from[lane]);
                widths.0[lane] = (length / (to[lane] - from[lane])) as f32;
            }
        }
        widths
    }

    /// A lane's next event, given that there is one and that the subject survives its period. The
    /// lane's `goes_on` must be positive.
    #[inline(always)]
    pub fn draw_event(&self, lane: usize, uniform: f32) -> Arrival {
        let total = self.goes_on.0[lane];
        let point = (uniform * total).min(total.next_down());
        let index = self
            .stretches
            .partition_point(|stretch| stretch.goes_on.0[lane] <= point);
        let stretch = &self.stretches[index];
        let before = match index {
            0 => 0.0,
            _ => self.stretches[index - 1].goes_on.0[lane],
        };
        let share = (point - before) / (stretch.goes_on.0[lane] - before);
        Arrival {
            from: stretch.from[lane],
            periods: stretch.periods.0[lane],
            hazard: stretch.hazard.0[lane],
            quantile: share * stretch.leaves.0[lane],
            event_hazard: stretch.risks.event.0[lane],
            frailty_rate: stretch.risks.frailty_rate.0[lane],
            time_step: stretch.time_step[lane],
        }
    }
}

/// The number of lanes whose position is before their end.
#[inline(always)]
fn count_before(positions: &Positions, ends: &Positions) -> usize {
    let mut count = 0;
    for lane in 0..WORD {
        count += usize::from(positions[lane] < ends[lane]);
    }
    count
}

#[inline(always)]
fn periods_between(from: &Positions, to: &Positions) -> Word {
    let mut periods = Word::ZERO;
    for lane in 0..WORD {
        periods.0[lane] = ((to[lane] - from[lane]) as f32).max(0.0);
    }
    periods
}
