//! What a subject's past says of its frailty z, under one draw.
//!
//! Exposure is the hazard that a subject of frailty 1 would have accumulated. All functions are
//! free of branches, so that loops over lanes vectorise.

use statrs::distribution::{ContinuousCDF, Gamma, Normal};

use crate::simd::math::{chance, exp, ln_1p};

/// Keeps quotients of exposures finite.
const TINY: f32 = 1e-20;
const HUGE: f32 = 1e15;

/// z ~ Gamma(shape, rate).
#[derive(Clone, Copy)]
pub struct Frailty {
    pub shape: f32,
    pub rate: f32,
}

impl Frailty {
    pub fn prior(variance: f32) -> Self {
        let shape = variance.max(1e-7).recip();
        Self { shape, rate: shape }
    }

    #[inline(always)]
    pub fn mean(self) -> f32 {
        self.shape / self.rate
    }

    /// After exposure without an event. Negative exposure goes back in time.
    #[inline(always)]
    pub fn exposed(self, exposure: f32) -> Self {
        let rate = (self.rate + exposure).max(1e-3 * self.rate).min(HUGE);
        Self { rate, ..self }
    }

    /// The exposure over the rate, and the log of one more than that.
    #[inline(always)]
    pub fn growth(self, exposure: f32) -> (f32, f32) {
        let relative = (exposure / self.rate).clamp(TINY, HUGE);
        (relative, ln_1p(relative))
    }

    /// Minus the log of the chance of no event in this much exposure.
    #[inline(always)]
    pub fn hazard(self, exposure: f32) -> f32 {
        self.shape * ln_1p((exposure / self.rate).clamp(-0.9, HUGE))
    }

    /// After an event at a known moment.
    #[inline(always)]
    pub fn after_event(self) -> Self {
        let shape = self.shape + 1.0;
        Self { shape, ..self }
    }

    /// After a tick of this exposure that held an event. The posterior, the prior times
    /// 1 − exp(−z × exposure), is replaced by the Gamma with its mean and, nearly, its mean log
    /// (assumed density filtering).
    #[inline(always)]
    pub fn after_event_in_tick(self, exposure: f32) -> Self {
        let (relative, log) = self.growth(exposure);
        let (hazard, inverse) = (self.shape * log, self.shape.recip());
        let odds_of_none = exp(-hazard) / chance(hazard);
        // The mean grows by the factor 1 + gain.
        let gain = odds_of_none * relative / (1.0 + relative);
        // The gap between the log mean and the mean log is nearly linear in 1 / shape. It narrows by
        // this share of what an event at a known moment would do.
        let share = (odds_of_none * log - ln_1p(gain)) / (inverse - ln_1p(inverse) + TINY);
        let factor = (self.shape + 1.0) / (self.shape + 1.0 - share.clamp(0.0, 1.0));
        Self {
            shape: self.shape * factor,
            rate: self.rate * factor / (1.0 + gain),
        }
    }

    /// The sum over `ticks` ticks of each one's chance of an event, given none in those before.
    ///
    /// Their hazards sum exactly. Turning hazards into chances needs the hazard of a typical tick,
    /// the mean weighted by hazard, which is near the first times the last over the plain mean.
    #[inline(always)]
    pub fn summed_chances(self, per_tick: f32, ticks: f32) -> f32 {
        let (relative, log) = self.growth(per_tick * ticks);
        let whole = ticks.max(1.0);
        let step = relative / ticks.max(TINY);
        let ends = (1.0 + 0.5 * step) * (1.0 + (whole - 0.5) * step);
        let typical = self.shape * (relative * step / (log * ends)).max(log / whole);
        self.shape * log * mean_survival(typical) * f32::from(u8::from(ticks > 0.0))
    }

    /// Periods of one hazard, as if the hazard given the past were constant through them too.
    #[inline(always)]
    pub fn evened(self, per_period: f32, periods: f32) -> Evened {
        let step = per_period / self.rate;
        let relative = (step * periods).clamp(TINY, HUGE);
        let log = ln_1p(relative);
        let shrink = log / relative;
        Evened {
            hazard: step * self.shape * shrink,
            total: self.shape * log,
            log,
            shrink,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Evened {
    /// The constant hazard with the same chance of no event.
    pub hazard: f32,
    /// Its sum over the periods.
    pub total: f32,
    /// The log of the growth of the frailty's rate, and its ratio to the relative growth.
    pub log: f32,
    pub shrink: f32,
}

impl Evened {
    /// Whether [`Self::time_ratio`] differs from 1 by more than about a part in 2,000.
    #[inline(always)]
    pub fn is_uneven(self) -> bool {
        self.total * self.log > 0.006
    }

    /// The true mean time without an event, over that under the constant hazard. Frail subjects
    /// have their events early, which leaves less time in which death could come first.
    #[inline(always)]
    pub fn time_ratio(self, periods: f32, in_ticks: bool) -> f32 {
        let ratio = self.shrink * mean_survival(self.total - self.log) / mean_survival(self.total);
        // The trapezoid rule's share of a parabola, since ticks sum where time integrates.
        let share = 1.0 - f32::from(u8::from(in_ticks)) / (periods * periods).max(1.0);
        let ratio = 1.0 - (1.0 - ratio).max(0.0) * share;
        if self.is_uneven() { ratio } else { 1.0 }
    }
}

/// Of the Gamma with this shape and a rate of 1.
pub fn gamma_quantile(shape: f64, share: f64) -> f64 {
    // Past this the cube root is normal to four figures (Wilson and Hilferty), and series are slow.
    const NEARLY_NORMAL: f64 = 100.0;
    if shape > NEARLY_NORMAL {
        let (z, variance) = (Normal::standard().inverse_cdf(share), 1.0 / (9.0 * shape));
        return shape * (1.0 - variance + z * variance.sqrt()).powi(3);
    }
    Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| gamma.inverse_cdf(share))
}

/// (1 − e^−hazard) / hazard: the mean over a span of the chance of having had no event yet.
#[inline(always)]
pub fn mean_survival(hazard: f32) -> f32 {
    let mut series = 1.0f32 / 720.0;
    for factorial in [120.0, 24.0, 6.0, 2.0, 1.0] {
        series = series.mul_add(-hazard, 1.0 / factorial);
    }
    let large = (1.0 - exp(-hazard)) / hazard;
    if hazard.abs() < 0.25 { series } else { large }
}
