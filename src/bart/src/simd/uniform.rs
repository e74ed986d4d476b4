use rand::Rng;

use super::math::{ln, ln_1p, normal_cdf, normal_quantile, sin_cos_of_turn};
use super::{WORD, Word, flat_mut};

const STREAMS: usize = 16;

/// Sixteen xoshiro128++ generators (Blackman and Vigna) that step together in one vector.
pub struct Uniforms([[u32; STREAMS]; 4]);

impl Uniforms {
    pub fn new(seeds: &mut impl Rng) -> Self {
        let mut state = [[0; STREAMS]; 4];
        seeds.fill_bytes(bytemuck::bytes_of_mut(&mut state));
        Self(state)
    }

    /// Draws strictly between 0 and 1.
    #[inline(always)]
    pub fn word(&mut self) -> Word {
        let mut word = Word::ZERO;
        let [a, b, c, d] = &mut self.0;
        for draws in word.0.as_chunks_mut::<STREAMS>().0 {
            for lane in 0..STREAMS {
                let bits = a[lane]
                    .wrapping_add(d[lane])
                    .rotate_left(7)
                    .wrapping_add(a[lane]);
                let carried = b[lane] << 9;
                c[lane] ^= a[lane];
                d[lane] ^= b[lane];
                b[lane] ^= c[lane];
                a[lane] ^= d[lane];
                c[lane] ^= carried;
                d[lane] = d[lane].rotate_left(11);
                draws[lane] = ((bits >> 8) | 1) as i32 as f32 / (1 << 24) as f32;
            }
        }
        word
    }

    /// Standard Normal draws (Box and Muller 1958) for an even number of words.
    #[inline(always)]
    pub fn fill_normals(&mut self, words: &mut [Word]) {
        for word in &mut *words {
            *word = self.word();
        }
        let (first, second) = words.split_at_mut(words.len() / 2);
        for (x, y) in flat_mut(first).iter_mut().zip(flat_mut(second)) {
            let (radius, (sin, cos)) = ((-2.0 * ln(*x)).sqrt(), sin_cos_of_turn(*y - 0.5));
            (*x, *y) = (radius * cos, radius * sin);
        }
    }

    /// The logs of Gamma draws with rate 1 (Marsaglia and Tsang 2000).
    #[inline(always)]
    pub fn log_gammas(&mut self, shapes: &Word) -> Word {
        // A shape below 1 is drawn as the shape plus 1, times a power of a uniform.
        let (mut logs, mut modes) = (self.word(), Word::ZERO);
        for lane in 0..WORD {
            let (shape, boost) = (shapes.0[lane], ln(logs.0[lane]) / shapes.0[lane]);
            modes.0[lane] = if shape < 1.0 {
                shape + 2.0 / 3.0
            } else {
                shape - 1.0 / 3.0
            };
            logs.0[lane] = ln(modes.0[lane]) + if shape < 1.0 { boost } else { 0.0 };
        }
        let (mut waiting, mut normals) = ([1_u32; WORD], [Word::ZERO; 2]);
        while waiting != [0; WORD] {
            self.fill_normals(&mut normals);
            for normals in &normals {
                let uniforms = self.word();
                for (lane, waits) in waiting.iter_mut().enumerate() {
                    let (x, mode) = (normals.0[lane], modes.0[lane]);
                    let step = (x / (9.0 * mode).sqrt()).max(-0.999_999);
                    let log_cube = 3.0 * ln_1p(step);
                    let excess = step * (3.0 + step * (3.0 + step));
                    let accepted = ln(uniforms.0[lane]) < 0.5 * x * x + mode * (log_cube - excess);
                    let taken = *waits & u32::from(accepted & (step > -0.999_999));
                    logs.0[lane] += taken as f32 * log_cube;
                    *waits -= taken;
                }
            }
        }
        logs
    }

    /// For each lane, standard Normal noise e such that `mean + e` has the lane's sign. It is zero
    /// where the sign is.
    #[inline(always)]
    pub fn truncated_noise(&mut self, means: &Word, signs: &Word) -> Word {
        let mut noise = self.word();
        // Short loops let the processor overlap their long chains of dependent steps.
        for ((share, mean), sign) in noise.0.iter_mut().zip(&means.0).zip(&signs.0) {
            *share *= normal_cdf(sign * mean);
        }
        for (share, sign) in noise.0.iter_mut().zip(&signs.0) {
            *share = -sign * normal_quantile(*share);
        }
        noise
    }
}

#[cfg(test)]
mod tests {
    use recurtrees_core::stream;

    use super::*;
    use crate::trees::lgamma;

    #[test]
    fn gamma_draws_have_the_exact_moments() {
        const WORDS: usize = 4000;
        let mut uniforms = Uniforms::new(&mut stream(0, [0; 3]));
        for shape in [0.05, 0.6, 1.0, 1.7, 12.0, 9000.0_f64] {
            let words = (0..WORDS).map(|_| uniforms.log_gammas(&Word([shape as f32; WORD])));
            let logs: Vec<f64> = words.flat_map(|word| word.0).map(f64::from).collect();
            let moment = |power: f64| (lgamma(shape + power) - lgamma(shape)).exp();
            for power in [0.02, 0.5, 1.0, 2.0] {
                let mean =
                    logs.iter().map(|log| (power * log).exp()).sum::<f64>() / logs.len() as f64;
                let error =
                    ((moment(2.0 * power) - moment(power).powi(2)) / logs.len() as f64).sqrt();
                assert!(
                    (mean - moment(power)).abs() < 4.0 * error,
                    "{shape} {power}"
                );
            }
        }
    }
}
