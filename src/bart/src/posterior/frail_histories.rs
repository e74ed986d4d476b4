//! Quantities along histories when each subject has a frailty, which its past reveals row by row.

use std::ops::Range;

use super::curves::Quantity;
use super::frailty::Frailty;
use super::histories::{GROUP, Group};
use crate::layout::{Clock, Piece};
use crate::simd::math::{chance, ln};

/// A row's time at risk, counted in ticks or in units of continuous time.
#[derive(Clone, Copy)]
pub struct Span {
    periods: f32,
    /// How much of the tick in which the row ends has passed by then.
    in_tick: f32,
    /// One over the length of a period, or zero when not at risk.
    per_time: f32,
    events: u32,
}

impl Span {
    pub fn new(clock: &Clock, piece: &Piece) -> Self {
        let (exposed, end) = (
            f64::from(u8::from(piece.exposed)),
            clock.position(piece.stop),
        );
        let in_tick = match clock.is_continuous() {
            true => 0.0,
            false => end + 1.0 - clock.next_end(end),
        };
        Self {
            periods: (exposed * (piece.stop - piece.start) / piece.period) as f32,
            in_tick: (exposed * in_tick) as f32,
            per_time: (exposed / piece.period) as f32,
            events: piece.outcomes,
        }
    }
}

/// A frailty for each draw of a group.
#[derive(Clone, Copy)]
pub struct Frailties {
    shape: Group,
    rate: Group,
}

impl Frailties {
    pub fn new(of_lane: impl Fn(usize) -> Frailty) -> Self {
        Self {
            shape: std::array::from_fn(|lane| of_lane(lane).shape),
            rate: std::array::from_fn(|lane| of_lane(lane).rate),
        }
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> Frailty {
        Frailty {
            shape: self.shape[lane],
            rate: self.rate[lane],
        }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, frailty: Frailty) {
        (self.shape[lane], self.rate[lane]) = (frailty.shape, frailty.rate);
    }
}

/// Follows subjects' rows under a group of draws.
pub struct Filter<'a> {
    pub prior: Frailties,
    pub quantity: Quantity,
    pub in_ticks: bool,
    pub spans: &'a [Span],
    /// Each row's hazard in one period, at a frailty of 1.
    pub hazards: &'a [Group],
}

impl Filter<'_> {
    /// Takes a subject's outputs from the front of `wanted`, the rows at whose ends they are due,
    /// and writes them to the front of `out`.
    #[inline(always)]
    pub fn follow<'o>(
        &self,
        rows: Range<usize>,
        wanted: &mut &[u32],
        out: &mut impl Iterator<Item = &'o mut Group>,
    ) {
        let (mut frailties, mut totals) = (self.prior, [0.0; GROUP]);
        for row in rows {
            let (span, hazards) = (self.spans[row], &self.hazards[row]);
            let due = wanted.iter().take_while(|&&at| at as usize == row).count();
            *wanted = &wanted[due..];
            let mut values = match self.quantity {
                Quantity::Cumulative => self.expected_events(span, hazards, &frailties),
                Quantity::Probability if due > 0 => self.intensity(span, 1.0, hazards, &frailties),
                Quantity::Rate if due > 0 => {
                    self.intensity(span, span.per_time, hazards, &frailties)
                }
                _ => [0.0; GROUP],
            };
            self.update(span, hazards, &mut frailties, &mut values);
            if matches!(
                self.quantity,
                Quantity::Cumulative | Quantity::LogLikelihood
            ) {
                for lane in 0..GROUP {
                    totals[lane] += f64::from(values[lane]);
                    values[lane] = totals[lane] as f32;
                }
            }
            let outputs = match self.quantity {
                Quantity::Frailty => &[frailties.shape, frailties.rate][..],
                _ => std::slice::from_ref(&values),
            };
            for _ in 0..due {
                for (output, out) in outputs.iter().zip(&mut *out) {
                    *out = *output;
                }
            }
        }
    }

    #[inline(always)]
    fn expected_events(&self, span: Span, hazards: &Group, frailties: &Frailties) -> Group {
        let mut values = [0.0; GROUP];
        if self.in_ticks && span.periods <= span.in_tick {
            values = self.intensity(span, span.periods, hazards, frailties);
        } else if self.in_ticks {
            for lane in 0..GROUP {
                values[lane] = frailties
                    .get(lane)
                    .summed_chances(hazards[lane], span.periods);
            }
        } else {
            for lane in 0..GROUP {
                values[lane] = frailties.get(lane).hazard(hazards[lane] * span.periods);
            }
        }
        values
    }

    /// At the row's end, given the past up to then or to the start of that tick, times `weight`.
    #[inline(always)]
    fn intensity(&self, span: Span, weight: f32, hazards: &Group, frailties: &Frailties) -> Group {
        let mut values = [0.0; GROUP];
        for lane in 0..GROUP {
            let (hazard, past) = (hazards[lane], span.periods - span.in_tick);
            let known = frailties.get(lane).exposed(hazard * past);
            let (in_tick, in_time) = (chance(known.hazard(hazard)), hazard * known.mean());
            values[lane] = weight * if self.in_ticks { in_tick } else { in_time };
        }
        values
    }

    /// Takes in the row, and adds its log-likelihood to `values` if that is the quantity.
    #[inline(always)]
    fn update(&self, span: Span, hazards: &Group, frailties: &mut Frailties, values: &mut Group) {
        let scored = self.quantity == Quantity::LogLikelihood;
        let eventless = span.periods - f32::from(u8::from(self.in_ticks)) * span.events as f32;
        if scored {
            for (lane, value) in values.iter_mut().enumerate() {
                *value -= frailties.get(lane).hazard(hazards[lane] * eventless);
            }
        }
        for (lane, hazard) in hazards.iter().enumerate() {
            frailties.set(lane, frailties.get(lane).exposed(hazard * eventless));
        }
        for _ in 0..span.events {
            if scored {
                for lane in 0..GROUP {
                    let (known, hazard) = (frailties.get(lane), hazards[lane]);
                    let (in_tick, in_time) = (chance(known.hazard(hazard)), hazard * known.mean());
                    values[lane] += ln(if self.in_ticks { in_tick } else { in_time });
                }
            }
            if self.in_ticks {
                for (lane, &hazard) in hazards.iter().enumerate() {
                    frailties.set(lane, frailties.get(lane).after_event_in_tick(hazard));
                }
            } else {
                for lane in 0..GROUP {
                    frailties.set(lane, frailties.get(lane).after_event());
                }
            }
        }
    }
}
