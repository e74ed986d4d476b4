//! Puts a category's levels in an order, so that a tree can split it like a number.

use std::borrow::Cow;

use rand::RngExt;
use recurtrees_core::Stream;

use crate::split::Row;
use crate::units::{BINS, PooledCategory, Units, Variable};

const FOLDS: usize = 5;
/// Bins for a pooled category's effects. They reach four standard deviations either side of zero.
const EFFECT_BINS: usize = 64;
const BINS_PER_SD: f64 = 8.0;

/// The units as a tree's own sample shows them, and the tree's tables of ranks, from the residuals
/// at its root.
pub(crate) fn order_levels<'a>(
    units: &'a Units,
    rows: &[Row],
    residuals: &[f64],
    copies: &[u8],
    mut random: Stream,
) -> (Cow<'a, Units>, Vec<[u8; BINS]>) {
    let mut tables = vec![std::array::from_fn(|bin| bin as u8)];
    for (variable, described) in (0..).zip(&units.variables) {
        if described.table != 0 && described.high_bytes.is_none() {
            tables.push(rank_by_mean(units, variable, rows, residuals));
        }
    }
    if units.pooled.is_empty() {
        return (Cow::Borrowed(units), tables);
    }
    let folds = (0..units.subjects()).map(|_| random.random_range(0..FOLDS as u8));
    let (folds, mut sampled) = (units.spread(folds.collect()), units.clone());
    for &PooledCategory { variable, codes } in &units.pooled {
        let place = |row: &Row| {
            (
                units.code(row.unit, variable),
                usize::from(folds[row.unit as usize]),
            )
        };
        let mut levels = vec![[Sum::default(); FOLDS]; codes.next_multiple_of(BINS)];
        for (row, residual) in rows.iter().zip(residuals) {
            // A subject who was drawn twice says no more about its level than one drawn once.
            let ((code, fold), copies) = (place(row), f64::from(copies[row.unit as usize]));
            levels[code][fold].add(residual / copies, row.mass.size().into());
        }
        let effects = RandomEffects::estimate(&levels);
        // With its own events in its level's effect, a subject would make noise look like signal.
        for row in rows {
            let (code, own) = place(row);
            let others = (0..FOLDS).filter(|&fold| fold != own);
            let bin = effects.bin(others.map(|fold| &levels[code][fold]).collect());
            sampled.set_bin(row.unit, variable, bin);
        }
        let bins: Vec<u8> = (levels
            .iter()
            .map(|folds| effects.bin(folds.iter().collect())))
        .collect();
        tables.extend(bins.as_chunks().0);
        sampled.variables[variable as usize] = Variable {
            bins: EFFECT_BINS,
            table: 0,
            high_bytes: None,
        };
    }
    (Cow::Owned(sampled), tables)
}

fn rank_by_mean(units: &Units, variable: u16, rows: &[Row], residuals: &[f64]) -> [u8; BINS] {
    let mut levels = [Sum::default(); BINS];
    for (row, &residual) in rows.iter().zip(residuals) {
        levels[units.bin(row.unit, variable) as usize].add(residual, row.mass.weight());
    }
    let mean = |level: usize| levels[level].residual / levels[level].size.max(1.0);
    let mut ordered: Vec<usize> = (0..units.variables[variable as usize].bins).collect();
    ordered.sort_by(|&a, &b| mean(a).total_cmp(&mean(b)));
    let mut ranks = std::array::from_fn(|bin| bin as u8);
    for (rank, level) in ordered.into_iter().enumerate() {
        ranks[level] = rank as u8;
    }
    ranks
}

#[derive(Clone, Copy, Default)]
struct Sum {
    residual: f64,
    size: f64,
}

impl Sum {
    fn add(&mut self, residual: f64, size: f64) {
        self.residual += residual;
        self.size += size;
    }
}

impl<'a> FromIterator<&'a Sum> for Sum {
    fn from_iter<Parts: IntoIterator<Item = &'a Sum>>(parts: Parts) -> Self {
        let mut sum = Self::default();
        (parts.into_iter()).for_each(|part| sum.add(part.residual, part.size));
        sum
    }
}

/// A sum of residuals of size W has mean W·effect and variance W·`within`, and the levels' effects
/// have variance `between`.
struct RandomEffects {
    between: f64,
    within: f64,
}

impl RandomEffects {
    /// By moments. Two folds share no subject, so only their level's effect makes them covary.
    fn estimate(levels: &[[Sum; FOLDS]]) -> Self {
        let (mut whole, mut by_fold, mut size) = (Sum::default(), Sum::default(), 0.0);
        for folds in levels {
            let level: Sum = folds.iter().collect();
            whole.add(level.residual.powi(2), level.size.powi(2));
            (folds.iter()).for_each(|fold| by_fold.add(fold.residual.powi(2), fold.size.powi(2)));
            size += level.size;
        }
        let between = (whole.residual - by_fold.residual) / (whole.size - by_fold.size).max(1.0);
        let within = (by_fold.residual - between * by_fold.size) / size.max(1.0);
        Self {
            between: between.max(0.0),
            within: within.max(f64::MIN_POSITIVE),
        }
    }

    /// The bin of the effect's best linear unbiased prediction.
    fn bin(&self, sum: Sum) -> u8 {
        let in_sds = sum.residual * self.between.sqrt() / (sum.size * self.between + self.within);
        let bin = in_sds * BINS_PER_SD + (EFFECT_BINS as f64 + 1.0) / 2.0;
        (bin as u8).min(EFFECT_BINS as u8 - 1)
    }
}
