//! The best split of a node, from one histogram of residuals for each candidate variable.

use std::ops::{Add, AddAssign, Sub};

use rand::RngExt;
use recurtrees_core::{MISSING, Rule, Stream};

use crate::units::{BINS, Units};

/// A unit in a tree's bootstrap sample.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub unit: u32,
    /// Copies at risk from the first slot.
    pub present: i32,
    pub mass: Mass,
}

/// A size, and that size times the bootstrap's copies, in one word so that one addition sums both.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Mass(u64);

impl Mass {
    pub fn new(size: u8, copies: u8) -> Self {
        Self((u64::from(size) * u64::from(copies)) << 32 | u64::from(size))
    }

    pub fn size(self) -> u32 {
        self.0 as u32
    }

    pub fn weight(self) -> f64 {
        f64::from((self.0 >> 32) as u32)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    residual: f64,
    mass: Mass,
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            residual: self.residual + other.residual,
            mass: Mass(self.mass.0 + other.mass.0),
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            residual: self.residual - other.residual,
            mass: Mass(self.mass.0 - other.mass.0),
        }
    }
}

/// The padding keeps equal bins of different histograms from sharing a place in the cache.
type Histogram = [Tally; BINS + 28];

/// Variables counted in one pass over the rows: as many as stay in the first-level cache.
const GROUP: usize = 8;

/// A U² / (n_A n_B) below this is rounding error.
const LEAST_SCORE: f64 = 1e-26;

pub(crate) struct Splitter<'a> {
    units: &'a Units,
    mtry: usize,
    least_size: u32,
    random: Stream,
    order: Vec<u16>,
    histograms: Box<[Histogram; GROUP]>,
}

impl<'a> Splitter<'a> {
    pub fn new(units: &'a Units, mtry: usize, least_size: u32, random: Stream) -> Self {
        Self {
            units,
            mtry,
            least_size,
            random,
            order: (0..units.variables.len() as u16).collect(),
            histograms: Box::new([[Tally::default(); _]; GROUP]),
        }
    }

    /// The rule with the largest standardised pseudo-score among `mtry` random variables. If none
    /// of them can split the node, further variables are tried until one can.
    pub fn best(&mut self, rows: &[Row], residuals: &[f64], ranks: &[[u8; BINS]]) -> Option<Rule> {
        let mut best = Best {
            score: LEAST_SCORE,
            rule: None,
        };
        let (mut tried, variables) = (0, self.order.len());
        while tried < variables && (tried < self.mtry || best.rule.is_none()) {
            let wanted = if tried < self.mtry {
                self.mtry
            } else {
                variables
            };
            let group = tried..wanted.min(tried + GROUP);
            for place in group.clone() {
                let drawn = self.random.random_range(place as u32..variables as u32);
                self.order.swap(place, drawn as usize);
            }
            let candidates = &self.order[group];
            let total = count(
                self.units,
                candidates,
                rows,
                residuals,
                &mut self.histograms,
            );
            for (&variable, histogram) in candidates.iter().zip(self.histograms.iter_mut()) {
                let described = self.units.variables[variable as usize];
                let missing = std::mem::take(&mut histogram[MISSING as usize]);
                let observed = &mut histogram[..described.bins];
                if described.table != 0 {
                    put_in_rank_order(observed, &ranks[described.table]);
                }
                if tried < self.mtry || best.rule.is_none() {
                    best.scan(variable, observed, missing, total, self.least_size);
                }
                observed.fill(Tally::default());
                tried += 1;
            }
        }
        best.rule
    }
}

/// Fills a histogram for each variable, and returns the node's total.
fn count(
    units: &Units,
    variables: &[u16],
    rows: &[Row],
    residuals: &[f64],
    histograms: &mut [Histogram; GROUP],
) -> Tally {
    let unrolled = [
        count_exactly::<1>,
        count_exactly::<2>,
        count_exactly::<3>,
        count_exactly::<4>,
        count_exactly::<5>,
        count_exactly::<6>,
        count_exactly::<7>,
        count_exactly::<GROUP>,
    ];
    unrolled[variables.len() - 1](units, variables, rows, residuals, histograms)
}

fn count_exactly<const N: usize>(
    units: &Units,
    variables: &[u16],
    rows: &[Row],
    residuals: &[f64],
    histograms: &mut [Histogram; GROUP],
) -> Tally {
    const BLOCK: usize = 128;
    let columns: [usize; N] = std::array::from_fn(|place| variables[place].into());
    assert!(columns.iter().all(|&column| column < units.variables.len()));
    let mut total = Tally::default();
    for (rows, residuals) in rows.chunks(BLOCK).zip(residuals.chunks(BLOCK)) {
        units.prefetch(rows.iter().map(|row| row.unit));
        for (row, &residual) in rows.iter().zip(residuals) {
            let (tally, bins) = (
                Tally {
                    residual,
                    mass: row.mass,
                },
                units.row(row.unit),
            );
            total += tally;
            for (histogram, column) in histograms.iter_mut().zip(columns) {
                histogram[bins[column] as usize] += tally;
            }
        }
    }
    total
}

fn put_in_rank_order(levels: &mut [Tally], ranks: &[u8; BINS]) {
    let by_level = levels.to_vec();
    for (&tally, &rank) in by_level.iter().zip(ranks) {
        levels[rank as usize] = tally;
    }
}

struct Best {
    score: f64,
    rule: Option<Rule>,
}

impl Best {
    /// Tries every threshold, with missing values on either side.
    fn scan(&mut self, variable: u16, bins: &[Tally], missing: Tally, total: Tally, least: u32) {
        let none = Tally::default();
        if let Some((cut, left)) = self.improve(bins, none, total, least) {
            // Where the node saw no missing values, they follow the larger child.
            let missing_left = missing == none && left.mass.size() > (total - left).mass.size();
            self.rule = Some(Rule::at_most(variable, cut, missing_left));
        }
        if missing != none
            && let Some((cut, _)) = self.improve(bins, missing, total, least)
        {
            self.rule = Some(Rule::at_most(variable, cut, true));
        }
    }

    /// The last bin of the best left child, and its tally, if it beats the best score so far.
    ///
    /// The permutation variance of U is n_A n_B times a constant of the node, so the score is
    /// U² / (n_A n_B).
    fn improve(
        &mut self,
        bins: &[Tally],
        mut left: Tally,
        total: Tally,
        least: u32,
    ) -> Option<(u8, Tally)> {
        let (most, weight) = (total.mass.size() - least, total.mass.weight());
        let mut found = None;
        for (bin, &tally) in bins.iter().enumerate() {
            left += tally;
            if left.mass.size() < least {
                continue;
            }
            if left.mass.size() > most {
                break;
            }
            let square = left.residual * left.residual;
            let variance = left.mass.weight() * (weight - left.mass.weight());
            if square > self.score * variance {
                // The margin keeps rounding from choosing between equal splits.
                self.score = square / variance * (1.0 + 1e-12);
                found = Some((bin, left));
            }
        }
        let (last, left) = found?;
        // Empty bins between the children are shared out evenly.
        let empty = bins[last + 1..]
            .iter()
            .position(|&tally| tally != Tally::default());
        Some((
            empty.map_or(bins.len() - 1, |empty| last + empty / 2) as u8,
            left,
        ))
    }
}
