//! The risks that lie ahead of a word of paths, if nothing were to happen to them.

#![expect(clippy::needless_range_loop, reason = "lanes index many arrays alike")]

use super::arrivals::Arrival;
use super::terms::{
    Column, Dynamics, IN_STAY, SINCE, TIME, Term, add_steady, add_where, lanes_where,
};
use crate::layout::Clock;
use crate::link::{Link, specialized};
use crate::simd::math::chance;
use crate::simd::{Lanes, WORD, Word};

/// Positions on the clock, counted in periods.
pub type Positions = [f64; WORD];

/// For each lane, periods of equal risk. It is empty once the lane has reached its horizon.
#[derive(Clone)]
struct Stretch {
    from: Positions,
    periods: Word,
    /// Of an event or a death. They can share a period.
    hazard: Word,
    /// The chance of either in the stretch, for those who reach it.
    leaves: Word,
    /// The chance of getting here, times the share of events in `leaves`.
    event_scale: Word,
    events_before: Word,
    /// The chance of an event that the subject survives, here or earlier.
    goes_on: Word,
    time_step: Column,
}

pub struct Survey<'a> {
    clock: &'a Clock,
    link: Link,
    pub columns: Vec<Column>,
    /// The fixed part of f, for events and for death.
    pub fixed: [Word; 2],
    pub now: Positions,
    pub discharge: Positions,
    pub end: Positions,
    /// In time, not in periods.
    pub last_event: [f64; WORD],
    /// The chances that the next step is an event, is death, and is an event without death.
    pub event: Word,
    pub death: Word,
    pub goes_on: Word,
    /// The timed terms whose steady rules let any lane through, with those lanes.
    open_terms: [Vec<(&'a Term, u64)>; 2],
    since_ends: Positions,
    stretches: Vec<Stretch>,
}

impl<'a> Survey<'a> {
    pub fn new(clock: &'a Clock, link: Link, variables: usize) -> Self {
        Self {
            clock,
            link,
            columns: vec![[0; WORD]; variables],
            fixed: [Word::ZERO; 2],
            now: [0.0; WORD],
            discharge: [0.0; WORD],
            end: [0.0; WORD],
            last_event: [0.0; WORD],
            event: Word::ZERO,
            death: Word::ZERO,
            goes_on: Word::ZERO,
            open_terms: Default::default(),
            since_ends: [0.0; WORD],
            stretches: Vec::new(),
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
        (self.event, self.death, self.goes_on) = (Word::ZERO, Word::ZERO, Word::ZERO);
        self.stretches.clear();
        let mut reached = Word([1.0; WORD]);
        while self.any_short_of_its_end() {
            let mut in_stay = [0; WORD];
            for lane in 0..WORD {
                in_stay[lane] = (self.now[lane] < self.discharge[lane]).into();
            }
            self.columns[IN_STAY] = in_stay;
            let mut hazards = [Word::ZERO; 2];
            for index in 0..dynamics.models.len() {
                hazards[index] = self.hazards(simd, index, steady[index]);
            }
            let (from, time_step) = (self.now, self.columns[TIME]);
            self.advance(dynamics, lanes);
            self.add_stretch(from, time_step, &hazards, &mut reached);
        }
    }

    #[inline(always)]
    fn any_short_of_its_end(&self) -> bool {
        let mut any = false;
        for lane in 0..WORD {
            any |= self.now[lane] < self.end[lane];
        }
        any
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
            let unit = clock.unit();
            for lane in 0..WORD {
                self.since_ends[lane] =
                    clock.last_end((self.last_event[lane] + since_ends[lane]) / unit);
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

    #[inline(always)]
    fn add_stretch(
        &mut self,
        from: Positions,
        time_step: Column,
        [events, deaths]: &[Word; 2],
        reached: &mut Word,
    ) {
        let (mut periods, mut hazard) = (Word::ZERO, Word::ZERO);
        let (mut event, mut death, in_stay) = (*events, *deaths, self.columns[IN_STAY]);
        for lane in 0..WORD {
            periods.0[lane] = (self.now[lane] - from[lane]) as f32;
            event.0[lane] *= f32::from(1 - in_stay[lane]);
            hazard.0[lane] = event.0[lane] + death.0[lane] + f32::MIN_POSITIVE;
        }
        // In continuous time the two never coincide, and their rates stand in for chances.
        let coincide = f32::from(u8::from(self.link != Link::Poisson));
        if self.link != Link::Poisson {
            for lane in 0..WORD {
                event.0[lane] = chance(event.0[lane]);
                death.0[lane] = chance(death.0[lane]);
            }
        }
        let (mut leaves, mut event_scale, events_before) = (Word::ZERO, Word::ZERO, self.event);
        for lane in 0..WORD {
            leaves.0[lane] = chance(hazard.0[lane] * periods.0[lane]);
        }
        for lane in 0..WORD {
            let (event, death, leaves) = (event.0[lane], death.0[lane], leaves.0[lane]);
            let survived = event * (1.0 - coincide * death);
            let scale = reached.0[lane] / (survived + death + f32::MIN_POSITIVE);
            event_scale.0[lane] = scale * event;
            self.event.0[lane] += scale * event * leaves;
            self.death.0[lane] += scale * death * leaves;
            self.goes_on.0[lane] += scale * survived * leaves;
            reached.0[lane] *= 1.0 - leaves;
        }
        self.stretches.push(Stretch {
            from,
            periods,
            hazard,
            leaves,
            event_scale,
            events_before,
            goes_on: self.goes_on,
            time_step,
        });
    }

    /// The chance that the next step is an event, and comes by `horizons`.
    #[inline(always)]
    pub fn event_by(&self, horizons: &Positions) -> Word {
        let (mut events, mut scale, mut exposure) = (Word::ZERO, Word::ZERO, Word::ZERO);
        for stretch in &self.stretches {
            for lane in 0..WORD {
                let periods = (horizons[lane] - stretch.from[lane]) as f32;
                let begun = |new: f32, old: f32| if periods > 0.0 { new } else { old };
                events.0[lane] = begun(stretch.events_before.0[lane], events.0[lane]);
                scale.0[lane] = begun(stretch.event_scale.0[lane], scale.0[lane]);
                exposure.0[lane] = begun(stretch.hazard.0[lane] * periods, exposure.0[lane]);
            }
        }
        for lane in 0..WORD {
            events.0[lane] += scale.0[lane] * chance(exposure.0[lane]);
        }
        events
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
            time_step: stretch.time_step[lane],
        }
    }
}
