//! Drawn events, collected so that their times and discharges are worked out a word at a time.

use super::next_event::Positions;
use crate::layout::Clock;
use crate::posterior::{Frailty, mean_survival};
use crate::simd::math::ln_1p;
use crate::simd::{WORD, Word};

/// An event in a stretch of constant f.
pub struct Arrival {
    pub from: f64,
    pub periods: f32,
    /// Of leaving the stretch, as if it were constant.
    pub hazard: f32,
    /// The chance of leaving the stretch before the event.
    pub quantile: f32,
    /// At a frailty of 1.
    pub event_hazard: f32,
    /// At the start of the stretch.
    pub frailty_rate: f32,
    pub time_step: u8,
}

pub struct Arrivals {
    pub len: usize,
    from: Positions,
    periods: Word,
    hazard: Word,
    quantile: Word,
    event_hazard: Word,
    frailty_rate: Word,
    pub stay: [f64; WORD],
}

pub struct Placed {
    pub positions: Positions,
    pub times: [f64; WORD],
    pub discharges: Positions,
    /// Given each event's very moment, so that the frailty stays Gamma under ticks too.
    pub frailty_rates: Word,
}

impl Arrivals {
    pub const EMPTY: Self = Self {
        len: 0,
        from: [0.0; WORD],
        periods: Word([1.0; WORD]),
        hazard: Word([1.0; WORD]),
        quantile: Word::ZERO,
        event_hazard: Word::ZERO,
        frailty_rate: Word([1.0; WORD]),
        stay: [0.0; WORD],
    };

    #[inline(always)]
    pub fn push(&mut self, arrival: &Arrival, stay: f64) {
        let lane = self.len % WORD;
        (self.from[lane], self.periods.0[lane]) = (arrival.from, arrival.periods);
        (self.hazard.0[lane], self.quantile.0[lane]) = (arrival.hazard, arrival.quantile);
        self.event_hazard.0[lane] = arrival.event_hazard;
        self.frailty_rate.0[lane] = arrival.frailty_rate;
        (self.stay[lane], self.len) = (stay, lane + 1);
    }

    /// As in training, a period with any time at risk is a whole trial.
    #[inline(always)]
    pub fn placed(&self, clock: &Clock, has_frailty: bool) -> Placed {
        let (mut waits, mut frailty_rates) = (Word::ZERO, self.frailty_rate);
        for lane in 0..WORD {
            let quantile = self.quantile.0[lane].min(1.0 - f32::EPSILON);
            waits.0[lane] = (-ln_1p(-quantile) / self.hazard.0[lane]).min(self.periods.0[lane]);
        }
        if has_frailty {
            // The hazard is constant on a clock that runs as the log of the frailty's rate.
            for lane in 0..WORD {
                let (hazard, periods) = (self.event_hazard.0[lane], self.periods.0[lane]);
                let (wait, rate) = (waits.0[lane], frailty_rates.0[lane]);
                let (relative, log) = Frailty { shape: 1.0, rate }.growth(hazard * periods);
                let wait = wait * log / relative * mean_survival(-log * wait / periods);
                waits.0[lane] = wait.min(periods);
                frailty_rates.0[lane] = rate + hazard * waits.0[lane];
            }
        }
        let [mut positions, mut times, mut discharges] = [[0.0; WORD]; 3];
        let (unit, period) = (clock.unit(), f64::from(u8::from(!clock.is_continuous())));
        let per_time = unit.recip();
        for lane in 0..WORD {
            let (from, wait) = (self.from[lane], f64::from(waits.0[lane]));
            let position = clock
                .next_end(from + wait)
                .max(clock.last_end(from) + period);
            positions[lane] = position;
            times[lane] = position * unit;
            discharges[lane] = clock.last_end(position + self.stay[lane] * per_time);
        }
        if !clock.grid.is_empty() {
            for lane in 0..self.len {
                times[lane] = clock.time(positions[lane]);
                discharges[lane] = clock.last_end(clock.position(times[lane] + self.stay[lane]));
            }
        }
        Placed {
            positions,
            times,
            discharges,
            frailty_rates,
        }
    }
}
