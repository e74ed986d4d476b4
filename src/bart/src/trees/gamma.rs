//! The Gamma function and distribution, in the forms that the innermost loops need.

use rand::RngExt;
use rand_distr::{Distribution, Exp1, Gamma};
use recurtrees_core::Stream;

/// ln Γ(x) to 1e-7 by Stirling's series, in a third of the time of the general routine.
pub fn lgamma(x: f64) -> f64 {
    if x < 6.0 {
        return libm::lgamma(x);
    }
    let r = x.recip();
    (x - 0.5) * x.ln() - x + 0.5 * std::f64::consts::TAU.ln() + r * (1.0 / 12.0 - r * r / 360.0)
}

pub fn gamma_draw(shape: f64, random: &mut Stream) -> f64 {
    Gamma::new(shape, 1.0)
        .expect("shapes are positive")
        .sample(random)
}

/// The log of a Gamma draw, which stays finite for tiny shapes.
pub fn log_gamma_draw(shape: f64, rate: f64, random: &mut Stream) -> f64 {
    if shape < 1.0 {
        return log_gamma_draw(shape + 1.0, rate, random) - random.sample::<f64, _>(Exp1) / shape;
    }
    (gamma_draw(shape, random) / rate).ln()
}

/// ψ(x) and ψ′(x), by recurrence up to where their asymptotic series hold.
pub fn digamma_trigamma(x: f64) -> (f64, f64) {
    if x < 30.0 {
        let (digamma, trigamma) = digamma_trigamma(x + 1.0);
        return (digamma - 1.0 / x, trigamma + 1.0 / (x * x));
    }
    let r = x.recip();
    (
        x.ln() - r / 2.0 - r.powi(2) / 12.0 + r.powi(4) / 120.0,
        r + r.powi(2) / 2.0 + r.powi(3) / 6.0 - r.powi(5) / 30.0,
    )
}
