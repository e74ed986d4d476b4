//! Drawn events, collected so that their times and discharges are worked out a word at a time.

use super::survey::Positions;
use crate::layout::Clock;
use crate::simd::math::ln_1p;
use crate::simd::{WORD, Word};

/// An event in a stretch of constant hazard.
pub struct Arrival {
    pub from: f64,
    pub periods: f32,
    pub hazard: f32,
    /// The chance of leaving the stretch before it.
    pub quantile: f32,
    pub time_step: u8,
}

pub struct Arrivals {
    pub len: usize,
    from: Positions,
    periods: Word,
    hazard: Word,
    quantile: Word,
    stay: [f64; WORD],
}

impl Arrivals {
    pub const EMPTY: Self = Self {
        len: 0,
        from: [0.0; WORD],
        periods: Word::ZERO,
        hazard: Word([1.0; WORD]),
        quantile: Word::ZERO,
        stay: [0.0; WORD],
    };

    #[inline(always)]
    pub fn push(&mut self, arrival: &Arrival, stay: f64) {
        let lane = self.len;
        (self.from[lane], self.periods.0[lane]) = (arrival.from, arrival.periods);
        (self.hazard.0[lane], self.quantile.0[lane]) = (arrival.hazard, arrival.quantile);
        (self.stay[lane], self.len) = (stay, lane + 1);
    }

    /// Each event's position, its time, and the position of its discharge. As in training, a
    /// period with any time at risk is a whole trial.
    #[inline(always)]
    pub fn placed(&self, clock: &Clock) -> [Positions; 3] {
        let mut waits = Word::ZERO;
        for lane in 0..WORD {
            let quantile = self.quantile.0[lane].min(1.0 - f32::EPSILON);
            waits.0[lane] = (-ln_1p(-quantile) / self.hazard.0[lane]).min(self.periods.0[lane]);
        }
        let [mut positions, mut times, mut discharges] = [[0.0; WORD]; 3];
        let (unit, period) = (clock.unit(), f64::from(u8::from(!clock.is_continuous())));
        for lane in 0..WORD {
            let (from, wait) = (self.from[lane], f64::from(waits.0[lane]));
            let position = clock
                .next_end(from + wait)
                .max(clock.last_end(from) + period);
            positions[lane] = position;
            times[lane] = position * unit;
            discharges[lane] = clock.last_end(position + self.stay[lane] / unit);
        }
        if !clock.grid.is_empty() {
            for lane in 0..self.len {
                times[lane] = clock.time(positions[lane]);
                discharges[lane] = clock.last_end(clock.position(times[lane] + self.stay[lane]));
            }
        }
        [positions, times, discharges]
    }
}
