//! Single-precision functions without branches or calls, so that loops over them vectorise.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut value = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        value = value.mul_add(x, coefficients[index]);
    }
    value
}

/// Saturates at e^±80 instead of overflowing.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, which lands in the low bits.
    const ROUND: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;
    let x = x.clamp(-80.0, 80.0);
    let shifted = x * LOG2_E + ROUND;
    let twos = shifted - ROUND;
    let rest = x - twos * LN_2_HIGH - twos * LN_2_LOW;
    let factorials = [1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0];
    let series = polynomial(rest, factorials.map(f32::recip));
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

/// ln((1 + s) / (1 − s)) for |s| below 0.18.
#[inline(always)]
fn ln_ratio(s: f32) -> f32 {
    s * polynomial(s * s, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0])
}

/// For positive `x`.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    let twos = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32) >> 23;
    let near_one = f32::from_bits(x.to_bits().wrapping_sub((twos << 23) as u32));
    twos as f32 * LN_2 + ln_ratio((near_one - 1.0) / (near_one + 1.0))
}

#[inline(always)]
pub fn ln_1p(x: f32) -> f32 {
    let (small, large) = (ln_ratio(x / (2.0 + x)), ln(1.0 + x));
    if x.abs() < 0.25 { small } else { large }
}

/// 1 − e^−hazard: the chance of an event.
#[inline(always)]
pub fn chance(hazard: f32) -> f32 {
    let factorials = [1.0, 2.0, 6.0, 24.0, 120.0, 720.0];
    let small = hazard * polynomial(-hazard, factorials.map(f32::recip));
    let large = 1.0 - exp(-hazard);
    if hazard < 0.25 { small } else { large }
}

/// The sine and cosine of up to half a turn either way.
#[inline(always)]
pub fn sin_cos_of_turn(turn: f32) -> (f32, f32) {
    let (odd, even) = (
        [1.0, 6.0, 120.0, 5040.0, 362_880.0, 39_916_800.0],
        [1.0, 2.0, 24.0, 720.0, 40_320.0, 3_628_800.0],
    );
    let half = PI * turn;
    let sin = half * polynomial(-half * half, odd.map(f32::recip));
    let cos = polynomial(-half * half, even.map(f32::recip));
    (2.0 * sin * cos, sin.mul_add(-2.0 * sin, 1.0))
}

/// Φ(x), with a relative error of a few parts in a million in the lower tail.
#[inline(always)]
pub fn normal_cdf(x: f32) -> f32 {
    // A least-squares fit of Φ(−z) e^(z²/2) / t on z in [0, 13].
    const FIT: [f32; 8] = [
        0.119_621_85,
        0.120_864_91,
        0.099_239_67,
        0.130_729_18,
        -0.057_685_133,
        0.210_607_47,
        -0.159_622_82,
        0.036_244_776,
    ];
    let t = 1.0 / (1.0 + 0.3 * x.abs());
    let tail = t * polynomial(t, FIT) * exp(-0.5 * x * x);
    if x < 0.0 { tail } else { 1.0 - tail }
}

/// Φ⁻¹(p), to about 1e-5.
#[inline(always)]
pub fn normal_quantile(p: f32) -> f32 {
    // A least-squares fit of s + Φ⁻¹(e^(−s²/2)) in 2 / (1 + s), for s up to 13.2.
    const FIT: [f32; 9] = [
        0.022_653_531,
        2.108_254_2,
        -3.756_877_4,
        10.031_243,
        -19.505_615,
        25.867_159,
        -21.825_027,
        10.534_342,
        -2.206_234_7,
    ];
    let tail = if p < 0.5 { p } else { 1.0 - p };
    let s = (-2.0 * ln(tail + f32::MIN_POSITIVE)).sqrt();
    let distance = s - polynomial(2.0 / (1.0 + s), FIT);
    if p < 0.5 { -distance } else { distance }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn largest_error(from: f32, to: f32, error: impl Fn(f32) -> f64) -> f64 {
        let points = (0..=20_000).map(|step| from + (to - from) * step as f32 / 20_000.0);
        points
            .map(|x| error(x).abs())
            .max_by(f64::total_cmp)
            .unwrap()
    }

    fn relative_error(from: f32, to: f32, ours: fn(f32) -> f32, exact: fn(f64) -> f64) -> f64 {
        largest_error(from, to, |x| f64::from(ours(x)) / exact(x.into()) - 1.0)
    }

    fn exact_cdf(x: f64) -> f64 {
        0.5 * libm::erfc(-x / 2f64.sqrt())
    }

    #[test]
    fn elementary_functions_match_double_precision() {
        assert!(relative_error(-79.0, 79.0, exp, f64::exp) < 1e-6);
        assert!(relative_error(1e-20, 0.99, ln, f64::ln) < 1e-6);
        assert!(relative_error(1.01, 1e6, ln, f64::ln) < 1e-6);
        assert!(relative_error(-0.99, -1e-3, ln_1p, f64::ln_1p) < 1e-6);
        assert!(relative_error(1e-12, 30.0, ln_1p, f64::ln_1p) < 1e-6);
        assert!(relative_error(1e-12, 20.0, chance, |h| -(-h).exp_m1()) < 2e-6);
        let off_the_circle = |turn: f32| {
            let ((sin, cos), angle) = (
                sin_cos_of_turn(turn),
                std::f64::consts::TAU * f64::from(turn),
            );
            (f64::from(sin) - angle.sin()).hypot(f64::from(cos) - angle.cos())
        };
        assert!(largest_error(-0.5, 0.5, off_the_circle) < 2e-6);
    }

    #[test]
    fn normal_functions_match_double_precision() {
        assert!(relative_error(-12.0, 8.0, normal_cdf, exact_cdf) < 1e-5);
        let round_trip = |x: f32| f64::from(normal_quantile(exact_cdf(x.into()) as f32) - x);
        assert!(largest_error(-12.0, 3.0, round_trip) < 3e-5);
    }
}
