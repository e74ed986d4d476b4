//! Conjugate leaves: their evidence and their draws.

use rand::RngExt;
use rand_distr::StandardNormal;
use recurtrees_core::Stream;

use super::gamma::{digamma_trigamma, lgamma, log_gamma_draw};

/// All that a leaf needs from its units: (observations, Σ residual) for a Normal leaf, and
/// (events, Σ exposure × e^f) for a log-linear one.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Tally {
    pub count: f64,
    pub sum: f64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// Normal leaves under Normal errors.
    Normal,
    /// Log-gamma leaves under a Poisson likelihood (Murray 2021).
    LogGamma,
    /// Normal leaves under a Poisson likelihood: log-gamma draws, corrected by Metropolis-Hastings.
    NormalByLogGamma,
}

impl Family {
    /// Whether a leaf multiplies its units' values, or else is subtracted from them.
    pub fn multiplies(self) -> bool {
        self != Self::Normal
    }

    /// The tally as it would be if the leaf's `value` were zero.
    pub fn without(self, value: f32, Tally { count, sum }: Tally) -> Tally {
        let sum = match self {
            Self::Normal => sum + count * f64::from(value),
            _ => sum.max(0.0) * f64::from((-value).exp()),
        };
        Tally { count, sum }
    }

    /// What to apply to a unit's value when f rises by `rise`.
    pub fn change(self, rise: f32) -> f32 {
        if self.multiplies() { rise.exp() } else { -rise }
    }
}

/// A leaf prior with mean zero.
#[derive(Clone, Copy)]
pub struct LeafPrior {
    family: Family,
    pub precision: f64,
    /// e^leaf ~ Gamma(shape, rate).
    shape: f64,
    rate: f64,
    gamma_constant: f64,
    normal_constant: f64,
}

impl LeafPrior {
    pub fn new(family: Family, sd: f64) -> Self {
        let precision = sd.powi(-2);
        // The log of a Gamma draw has variance ψ′(shape) and mean ψ(shape) − ln rate.
        let mut shape = precision + 0.5;
        for _ in 0..50 {
            shape *= (digamma_trigamma(shape).1 * precision).sqrt();
        }
        let log_rate = digamma_trigamma(shape).0;
        Self {
            family,
            precision,
            shape,
            rate: log_rate.exp(),
            gamma_constant: shape * log_rate - lgamma(shape),
            normal_constant: 0.5 * (precision / std::f64::consts::TAU).ln(),
        }
    }

    /// The log likelihood with the leaf integrated out, up to terms that all trees share.
    pub fn log_evidence(&self, Tally { count, sum }: Tally) -> f64 {
        if self.family == Family::Normal {
            let precision = self.precision + count;
            return 0.5 * (sum * sum / precision + (self.precision / precision).ln());
        }
        let shape = self.shape + count;
        self.gamma_constant + lgamma(shape) - shape * (self.rate + sum).ln()
    }

    pub fn draw(&self, Tally { count, sum }: Tally, random: &mut Stream) -> f32 {
        if self.family == Family::Normal {
            let precision = self.precision + count;
            let noise: f64 = random.sample(StandardNormal);
            return ((sum + noise * precision.sqrt()) / precision) as f32;
        }
        log_gamma_draw(self.shape + count, self.rate + sum, random) as f32
    }

    fn normal_log_density(&self, value: f32) -> f64 {
        self.normal_constant - 0.5 * self.precision * f64::from(value).powi(2)
    }

    fn log_gamma_log_density(&self, value: f32) -> f64 {
        self.gamma_constant + self.shape * f64::from(value) - self.rate * f64::from(value.exp())
    }

    pub fn log_density(&self, value: f32) -> f64 {
        match self.family {
            Family::LogGamma => self.log_gamma_log_density(value),
            _ => self.normal_log_density(value),
        }
    }

    /// The log of the Normal prior over the log-gamma one that stood in for it.
    pub fn log_correction(&self, value: f32) -> f64 {
        self.normal_log_density(value) - self.log_gamma_log_density(value)
    }
}
