//! The mean and interval of one output's draws.

use crate::simd::{WORD, push_set_bits, vectorized};

const LANES: usize = 16;

/// The mean, then the ends of the equal-tailed interval, interpolated as NumPy does by default.
pub fn summary(draws: &[f32], level: f64) -> [f64; 3] {
    let tail = (1.0 - level) / 2.0;
    let mut scratch = vec![0; draws.len()];
    vectorized!(|_| {
        let mut sums = [0.0; LANES];
        let (vectors, rest) = draws.as_chunks::<LANES>();
        for vector in vectors {
            for (sum, &value) in sums.iter_mut().zip(vector) {
                *sum += f64::from(value);
            }
        }
        let total = sums.iter().sum::<f64>() + rest.iter().copied().map(f64::from).sum::<f64>();
        let lower = lower_quantile(draws, 1.0, tail, &mut scratch);
        [
            total / draws.len() as f64,
            lower,
            -lower_quantile(draws, -1.0, tail, &mut scratch),
        ]
    })
}

/// Maps a float's bits to an integer of the same order, and back.
#[inline(always)]
fn ordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

/// The quantile of `sign × values`.
#[inline(always)]
fn lower_quantile(values: &[f32], sign: f32, share: f64, scratch: &mut [i32]) -> f64 {
    let key = |value: f32| ordered((sign * value).to_bits() as i32);
    let position = share * (values.len() - 1) as f64;
    let rank = position.ceil() as usize;
    // The value of that rank among the minima of some groups bounds the one wanted, and few values
    // lie below it. Selecting among those is several times faster than among all.
    let groups = (2 * rank + 2).next_multiple_of(LANES).min(values.len());
    let minima = &mut scratch[..groups];
    minima.fill(i32::MAX);
    for members in values.chunks(groups) {
        for (minimum, &value) in minima.iter_mut().zip(members) {
            *minimum = key(value).min(*minimum);
        }
    }
    let bound = *minima.select_nth_unstable(rank).1;
    let mut places = Vec::with_capacity(2 * groups);
    let (words, rest) = values.as_chunks::<WORD>();
    for (index, word) in words.iter().enumerate() {
        let mut bits = 0;
        for (lane, &value) in word.iter().enumerate() {
            bits |= u64::from(key(value) <= bound) << lane;
        }
        push_set_bits(bits, (index * WORD) as u32, &mut places);
    }
    places.extend((values.len() - rest.len()..values.len()).map(|place| place as u32));
    let kept = places.len();
    for (kept, place) in scratch.iter_mut().zip(places) {
        *kept = key(values[place as usize]);
    }
    let (smaller, &mut upper, _) = scratch[..kept].select_nth_unstable(rank);
    let lower = smaller.iter().copied().max().unwrap_or(upper);
    let value = |key: i32| f64::from(f32::from_bits(ordered(key) as u32));
    value(upper) - (rank as f64 - position) * (value(upper) - value(lower))
}
