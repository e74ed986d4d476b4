//! Control variates, for the events that follow a path's next one and for its time in stays.
//!
//! If an event changed nothing but what is known of the frailty, the events to follow it would be a
//! known function of its quantile, with a known mean. Adding that mean and subtracting the value at
//! the quantile drawn changes no expectation, and leaves only the noise of what events do change.

use crate::posterior::mean_survival;
use crate::simd::math::ln_1p;
use crate::simd::{WORD, Word};

/// Nearer certainty, a chance says little of the count: a hazard that climbs until the next event
/// would promise a great many.
const MOST_CHANCE: f32 = 0.99;

/// The expected events of a Gamma-Poisson process with this chance of at least one.
#[inline(always)]
fn count_of(chance: f32, shape: f32) -> f32 {
    let hazard = -ln_1p(-chance.min(MOST_CHANCE));
    hazard * mean_survival(-hazard / shape)
}

/// For a word of paths.
pub struct Control {
    /// The frailties' shapes.
    shapes: Word,
    /// By each horizon.
    counts: Vec<Word>,
    coefficients: Vec<Word>,
}

impl Control {
    pub fn new(horizons: usize) -> Self {
        Self {
            shapes: Word::ZERO,
            counts: vec![Word::ZERO; horizons],
            coefficients: vec![Word::ZERO; horizons],
        }
    }

    /// The mean of the events to follow by a horizon, from the chances of a next one by then. A period
    /// holds one event, so the control fades as the `periods` that are left fall to one.
    #[inline(always)]
    pub fn set(&mut self, horizon: usize, chances: &Word, shapes: &Word, periods: &Word) -> Word {
        let [mut counts, mut means, mut coefficients] = [Word::ZERO; 3];
        for lane in 0..WORD {
            counts.0[lane] = count_of(chances.0[lane], shapes.0[lane]);
            coefficients.0[lane] = 1.0 - periods.0[lane].max(1.0).recip();
            means.0[lane] =
                coefficients.0[lane] * (counts.0[lane] - chances.0[lane].min(MOST_CHANCE));
        }
        (self.counts[horizon], self.coefficients[horizon]) = (counts, coefficients);
        self.shapes = *shapes;
        means
    }

    /// Subtracts from each horizon's total the events to follow one at this cumulative chance.
    #[inline(always)]
    pub fn subtract(&self, lane: usize, chance: f32, weight: f32, totals: &mut [f32]) {
        let shape = self.shapes.0[lane];
        let before = count_of(chance, shape);
        let weight = weight * (shape + 1.0) / (shape + before);
        let horizons = self.counts.iter().zip(&self.coefficients);
        for (total, (counts, coefficients)) in totals.iter_mut().zip(horizons) {
            *total -= weight * coefficients.0[lane] * (counts.0[lane] - before).max(0.0);
        }
    }
}

/// A control variate for the time in stays: a stay's mean length by each end, less that drawn. It
/// has mean zero, and leaves only the noise of deaths in the stay.
#[inline(always)]
pub fn control_stay(
    totals: &mut [f64],
    ends: &[f64],
    weight: f32,
    (admitted, length): (f64, f64),
    restricted_mean: impl Fn(f64) -> f64,
) {
    for (total, end) in totals.iter_mut().zip(ends) {
        let most = (end - admitted).max(0.0);
        *total += f64::from(weight) * (restricted_mean(most) - length.min(most));
    }
}
