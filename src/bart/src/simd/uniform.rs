use rand::Rng;

use super::math::{ln, normal_cdf, normal_quantile, sin_cos_of_turn};
use super::{Word, flat_mut};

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
