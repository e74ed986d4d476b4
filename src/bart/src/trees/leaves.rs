//! Conjugate leaves: their marginal likelihood and their draws.

use rand::RngExt;
use rand_distr::StandardNormal;
use recurtrees_core::Stream;

use super::gamma::{digamma_trigamma, gamma_draw, lgamma, log_gamma_draw};

/// All that a leaf needs from its units: (observations, Σ residual) for a Normal leaf, and
/// (events, Σ exposure × e^f) for a log-linear one.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct SufficientStats {
    pub count: f64,
    pub sum: f64,
}

impl std::ops::AddAssign for SufficientStats {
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

    /// The tally once `change` has been applied to its units.
    pub fn after(
        self,
        change: f32,
        SufficientStats { count, sum }: SufficientStats,
    ) -> SufficientStats {
        let sum = match self {
            Self::Normal => sum + count * f64::from(change),
            _ => sum.max(0.0) * f64::from(change),
        };
        SufficientStats { count, sum }
    }

    /// One change that does the work of two.
    pub fn both(self, first: f32, second: f32) -> f32 {
        if self.multiplies() {
            first * second
        } else {
            first + second
        }
    }

    /// What to apply to a unit's value when f rises by `rise`.
    pub fn change(self, rise: f32) -> f32 {
        if self.multiplies() { rise.exp() } else { -rise }
    }
}

/// All that a leaf prior needs from a tree's leaves.
#[derive(Clone, Copy, Default)]
pub struct LeafMoments {
    pub leaves: f64,
    sum: f64,
    squares: f64,
    exponentials: f64,
}

impl LeafMoments {
    pub fn of(values: impl IntoIterator<Item = f32>) -> Self {
        values
            .into_iter()
            .fold(Self::default(), |earlier, value| Self {
                leaves: earlier.leaves + 1.0,
                sum: earlier.sum + f64::from(value),
                squares: earlier.squares + f64::from(value).powi(2),
                exponentials: earlier.exponentials + f64::from(value.exp()),
            })
    }

    /// With `shift` added to every leaf. `factor` is its exponential.
    pub fn shifted(self, shift: f32, factor: f64) -> Self {
        let sum = self.sum + self.leaves * f64::from(shift);
        Self {
            leaves: self.leaves,
            sum,
            squares: self.squares + f64::from(shift) * (self.sum + sum),
            exponentials: self.exponentials * factor,
        }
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
    pub fn log_marginal_likelihood(&self, SufficientStats { count, sum }: SufficientStats) -> f64 {
        if self.family == Family::Normal {
            let precision = self.precision + count;
            return 0.5 * (sum * sum / precision + (self.precision / precision).ln());
        }
        let shape = self.shape + count;
        self.gamma_constant + lgamma(shape) - shape * (self.rate + sum).ln()
    }

    /// A leaf's value, and the change that puts it into the data.
    pub fn draw(
        &self,
        SufficientStats { count, sum }: SufficientStats,
        random: &mut Stream,
    ) -> (f32, f32) {
        if self.family == Family::Normal {
            let precision = self.precision + count;
            let noise: f64 = random.sample(StandardNormal);
            let value = ((sum + noise * precision.sqrt()) / precision) as f32;
            return (value, -value);
        }
        let (shape, rate) = (self.shape + count, self.rate + sum);
        if shape < 1.0 {
            let value = log_gamma_draw(shape, rate, random) as f32;
            return (value, value.exp());
        }
        let factor = (gamma_draw(shape, random) / rate) as f32;
        (factor.ln(), factor)
    }

    fn normal_log_density(&self, of: LeafMoments) -> f64 {
        of.leaves * self.normal_constant - 0.5 * self.precision * of.squares
    }

    fn log_gamma_log_density(&self, of: LeafMoments) -> f64 {
        of.leaves * self.gamma_constant + self.shape * of.sum - self.rate * of.exponentials
    }

    pub fn log_density(&self, of: LeafMoments) -> f64 {
        match self.family {
            Family::LogGamma => self.log_gamma_log_density(of),
            _ => self.normal_log_density(of),
        }
    }

    /// The log of the Normal prior over the log-gamma one that stood in for it.
    pub fn log_correction(&self, of: LeafMoments) -> f64 {
        self.normal_log_density(of) - self.log_gamma_log_density(of)
    }
}
