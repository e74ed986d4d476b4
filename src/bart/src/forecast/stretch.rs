//! Events and death competing over periods in which f is constant.

use crate::posterior::{Evened, Frailty};
use crate::simd::math::chance;
use crate::simd::{WORD, Word};

/// A hazard that stands for none, so that time at no risk is still a quotient of chances.
const NO_RISK: f32 = 1e-20;

/// Which parts the model has.
#[derive(Clone, Copy)]
pub struct Parts {
    /// Then an event and a death can share a period.
    pub periods: bool,
    pub frailty: bool,
    pub death: bool,
}

/// The state of each lane at the start of a stretch.
#[derive(Clone, Copy)]
pub struct Risks {
    /// The hazard in a period, at a frailty of 1. Zero in a stay.
    pub event: Word,
    pub death: Word,
    /// The rate of the frailty's Gamma distribution.
    pub frailty_rate: Word,
    /// The chance of getting here with neither.
    pub reached: Word,
}

/// What becomes of those who reach a stretch.
pub struct Departures {
    /// Of an event or a death, as if it were constant.
    pub hazard: Word,
    /// The chance of either.
    pub leaves: Word,
    pub event: Word,
    pub death: Word,
    /// The chance of an event that the subject survives.
    pub goes_on: Word,
    /// The mean number of periods until either, or until the stretch ends.
    pub periods: Word,
}

impl Risks {
    pub const NONE: Self = Self {
        event: Word::ZERO,
        death: Word::ZERO,
        frailty_rate: Word([1.0; WORD]),
        reached: Word::ZERO,
    };

    #[inline(always)]
    pub fn departures(&self, parts: Parts, frailty_shape: &Word, periods: &Word) -> Departures {
        let (mut event, mut death, mut ratio) = (self.event, self.death, Word([1.0; WORD]));
        if parts.frailty {
            let ([mut totals, mut logs, mut shrinks], mut uneven) = ([Word::ZERO; 3], false);
            for lane in 0..WORD {
                let (shape, rate) = (frailty_shape.0[lane], self.frailty_rate.0[lane]);
                let evened = Frailty { shape, rate }.evened(event.0[lane], periods.0[lane]);
                (event.0[lane], totals.0[lane]) = (evened.hazard, evened.total);
                (logs.0[lane], shrinks.0[lane]) = (evened.log, evened.shrink);
                uneven |= evened.is_uneven();
            }
            if parts.death && uneven {
                for lane in 0..WORD {
                    let evened = Evened {
                        hazard: event.0[lane],
                        total: totals.0[lane],
                        log: logs.0[lane],
                        shrink: shrinks.0[lane],
                    };
                    ratio.0[lane] = evened.time_ratio(periods.0[lane], parts.periods);
                }
            }
        }
        let (mut hazard, mut leaves) = (Word::ZERO, Word::ZERO);
        for lane in 0..WORD {
            hazard.0[lane] = event.0[lane] + death.0[lane] + NO_RISK;
            leaves.0[lane] = chance(hazard.0[lane] * periods.0[lane]);
        }
        // In continuous time the two never coincide, and their rates stand in for chances.
        if parts.periods {
            for lane in 0..WORD {
                event.0[lane] = chance(event.0[lane]);
            }
        }
        if parts.periods && parts.death {
            for lane in 0..WORD {
                death.0[lane] = chance(death.0[lane]);
            }
        }
        let coincide = f32::from(u8::from(parts.periods));
        let (mut goes_on, mut lived) = (Word::ZERO, Word::ZERO);
        for lane in 0..WORD {
            let (admitted, dies, ratio) = (event.0[lane], death.0[lane], ratio.0[lane]);
            let survived = admitted * (1.0 - coincide * dies);
            let time = leaves.0[lane] / (survived + dies + NO_RISK);
            let spared = dies * (1.0 - ratio);
            event.0[lane] = time * (admitted + spared);
            goes_on.0[lane] = time * (survived + spared);
            death.0[lane] = time * ratio * dies;
            lived.0[lane] = time * ratio;
        }
        Departures {
            hazard,
            leaves,
            event,
            death,
            goes_on,
            periods: lived,
        }
    }
}
