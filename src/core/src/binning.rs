//! Numbers as one byte each.

use crate::MISSING;

const LANES: usize = 16;

/// Midpoints between the distinct `sorted` values; if there are too many, `most` spread over them,
/// by quantile or else evenly over their range.
pub fn cut_points(sorted: &[f64], most: usize, by_quantile: bool) -> Vec<f64> {
    let ties = || sorted.chunk_by(|a, b| a == b);
    let few: Vec<f64> = ties().map(|tied| tied[0]).take(most + 2).collect();
    if few.len() <= most + 1 {
        let pairs = few.windows(2);
        return pairs.map(|pair| between(pair[0], pair[1])).collect();
    }
    let shares = (1..=most).map(|k| k as f64 / (most + 1) as f64);
    let (least, greatest) = (sorted[0], sorted[sorted.len() - 1]);
    if !by_quantile {
        return shares
            .map(|share| least * (1.0 - share) + greatest * share)
            .collect();
    }
    // A value that fills many quantiles, such as zero charges, must not use up the cut points.
    let cap = sorted.len() as f64 / most as f64;
    let mass = |tied: &[f64]| (tied.len() as f64).min(cap);
    let total: f64 = ties().map(mass).sum();
    let mut below_greatest = ties().take_while(|tied| tied[0] < greatest);
    let (mut reached, mut end) = (0.0, 0);
    let cut_at = |share: f64| {
        while reached < share * total {
            let Some(tied) = below_greatest.next() else {
                break;
            };
            reached += mass(tied);
            end += tied.len();
        }
        between(sorted[end - 1], sorted[end])
    };
    let mut cuts: Vec<f64> = shares.map(cut_at).collect();
    cuts.dedup();
    cuts
}

/// Neighbouring floats have no midpoint, and the cut must stay below the upper one.
fn between(lower: f64, upper: f64) -> f64 {
    let middle = lower / 2.0 + upper / 2.0;
    if middle < upper { middle } else { lower }
}

/// For each value, how many of the ascending `cuts` lie below it, or [`MISSING`] for NaN.
pub fn bin_numbers(values: &[f64], cuts: &[f64]) -> Vec<u8> {
    let mut padded = [f64::INFINITY; 256];
    padded[..cuts.len()].copy_from_slice(cuts);
    let halvings = usize::BITS - cuts.len().leading_zeros();
    // Several bisections advance together, so that their loads overlap.
    let bisect = |values: &[f64; LANES]| -> [u8; LANES] {
        let mut below = [0; LANES];
        for step in (0..halvings).rev().map(|level| 1 << level) {
            for (below, &value) in below.iter_mut().zip(values) {
                *below += step * usize::from(padded[(*below + step - 1) % 256] < value);
            }
        }
        std::array::from_fn(|lane| below[lane] as u8 | (MISSING * u8::from(values[lane].is_nan())))
    };
    let (whole, rest) = values.as_chunks();
    let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or_default());
    let blocks: Vec<_> = whole.iter().chain([&last]).map(bisect).collect();
    let mut bins = blocks.into_flattened();
    bins.truncate(values.len());
    bins
}
