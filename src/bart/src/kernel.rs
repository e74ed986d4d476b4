//! The passes over the data that every model shares.
//!
//! A unit holds one `f32`: a residual, or exposure × e^f. Membership of cells is held as bit
//! masks, 64 units to a word, which are recomputed from the binned columns for each tree.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::layout::{Block, Level, Units};
use crate::simd::{Lanes, WORD, Word, flat_mut, vectorized};
use crate::trees::{Split, Tally};

/// Words handled together. They stay in the first-level cache, and their `f32` sums stay precise.
const TILE: usize = 64;

/// Compiles `body` for each listed value of `count`, so that loops over cells are unrolled.
macro_rules! with_constant {
    ($count:expr, $name:ident in [$($value:literal),*], $body:expr, $otherwise:expr) => {
        match $count {
            $($value => {
                const $name: usize = $value;
                $body
            })*
            _ => $otherwise,
        }
    };
}

/// How a change acts on a unit's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Multiply,
    Add,
    /// Once for each row that the unit stands for.
    AddPerRow,
}

/// The values of one block's units at one level, and the cells that they were last divided into.
#[derive(Clone, Default)]
pub struct Field {
    pub values: Vec<Word>,
    /// One run of words for each cell.
    masks: Vec<u64>,
    pub tallies: Vec<Tally>,
}

impl Field {
    pub fn new(units: &Units) -> Self {
        Self {
            values: Word::zeros(units.len),
            ..Self::default()
        }
    }

    /// Applies one change to each of the last cells, if there are any, then tallies the cells of
    /// `splits`. One tree's update and the next tree's sums so share a single trip to memory.
    pub fn update_and_tally(
        &mut self,
        (block, level): (&Block, Level),
        (action, changes): (Action, &[f32]),
        splits: &[Split],
    ) {
        let units = block.units(level);
        let words = self.reserve_masks(splits);
        self.tallies.clear();
        self.tallies.resize(splits.len() + 1, Tally::default());
        vectorized!(|simd| for tile in tiles(words) {
            let total = self.update(simd, units, action, changes, tile.clone());
            self.divide(simd, block, level, splits, tile.clone());
            self.tally(simd, units, total, tile);
        });
    }

    #[inline(always)]
    fn tally<S: Lanes>(&mut self, simd: S, units: &Units, total: f32, tile: Range<usize>) {
        let (words, values) = (self.values.len(), &self.values[tile.clone()]);
        let masks = |cell: usize| &self.masks[cell * words..][tile.clone()];
        for (cell, tally) in self.tallies.iter_mut().enumerate() {
            tally.count += units.count(masks(cell), tile.start) as f64;
        }
        // The last cell has whatever the others leave of the total.
        let (last, earlier) = self
            .tallies
            .split_last_mut()
            .expect("there is always a cell");
        last.sum += f64::from(total);
        for (group, tallies) in earlier.chunks_mut(3).enumerate() {
            let sums = with_constant!(tallies.len(), N in [1, 2, 3], {
                let mut sums = [0.0; 3];
                let masks = std::array::from_fn(|cell| masks(3 * group + cell));
                sums[..N].copy_from_slice(&masked_sums::<S, N>(simd, values, masks));
                sums
            }, unreachable!());
            for (tally, sum) in tallies.iter_mut().zip(sums) {
                tally.sum += f64::from(sum);
                last.sum -= f64::from(sum);
            }
        }
    }

    /// Adds to each unit the value of its cell.
    #[inline(always)]
    pub fn add_tree<S: Lanes>(
        &mut self,
        simd: S,
        (block, level): (&Block, Level),
        splits: &[Split],
        values: &[f32],
    ) {
        for tile in tiles(self.reserve_masks(splits)) {
            self.divide(simd, block, level, splits, tile.clone());
            self.update(simd, block.units(level), Action::Add, values, tile);
        }
    }

    #[inline(always)]
    fn reserve_masks(&mut self, splits: &[Split]) -> usize {
        let words = self.values.len();
        if self.masks.len() < (splits.len() + 1) * words {
            self.masks.resize((splits.len() + 1) * words, 0);
        }
        words
    }

    #[inline(always)]
    fn divide<S: Lanes>(
        &mut self,
        simd: S,
        block: &Block,
        level: Level,
        splits: &[Split],
        tile: Range<usize>,
    ) {
        let words = self.values.len();
        self.masks[tile.clone()].fill(u64::MAX);
        for (index, split) in splits.iter().enumerate() {
            let (earlier, new) = self.masks.split_at_mut((index + 1) * words);
            let (left, right) = (
                &mut earlier[usize::from(split.cell) * words..][tile.clone()],
                &mut new[tile.clone()],
            );
            block.goes_left(simd, level, split.rule, tile.start, right);
            for (left, right) in left.iter_mut().zip(right) {
                (*left, *right) = (*left & *right, *left & !*right);
            }
        }
    }

    /// Returns the tile's new total.
    #[inline(always)]
    fn update<S: Lanes>(
        &mut self,
        simd: S,
        units: &Units,
        action: Action,
        changes: &[f32],
        tile: Range<usize>,
    ) -> f32 {
        let (action, changes) = if changes.is_empty() {
            (Action::Multiply, &[1.0][..])
        } else {
            (action, changes)
        };
        let mut total = match action {
            Action::Multiply => self.apply(
                simd,
                changes,
                tile.clone(),
                #[inline(always)]
                |value, change, _| simd.mul_f32s(value, change),
            ),
            Action::Add => self.apply(
                simd,
                changes,
                tile.clone(),
                #[inline(always)]
                |value, change, _| simd.add_f32s(value, change),
            ),
            Action::AddPerRow => {
                let sizes: &[S::f32s] = cast_slice(&units.sizes);
                self.apply(
                    simd,
                    changes,
                    tile.clone(),
                    #[inline(always)]
                    |value, change, vector| {
                        simd.add_f32s(value, simd.mul_f32s(change, sizes[vector]))
                    },
                )
            }
        };
        if action == Action::Add && tile.end == self.values.len() {
            for padding in &mut flat_mut(&mut self.values)[units.len..] {
                total -= std::mem::take(padding);
            }
        }
        total
    }

    #[inline(always)]
    fn apply<S: Lanes>(
        &mut self,
        simd: S,
        changes: &[f32],
        tile: Range<usize>,
        act: impl Fn(S::f32s, S::f32s, usize) -> S::f32s,
    ) -> f32 {
        let (words, first) = (self.values.len(), tile.start);
        let (&last, earlier) = changes.split_last().expect("there is always a cell");
        let masks = |cell: usize| &self.masks[cell * words..][tile.clone()];
        let values = &mut self.values[tile.clone()];
        with_constant!(earlier.len(), N in [0, 1, 2, 3, 4], {
            let cells: [_; N] = std::array::from_fn(|cell| (masks(cell), earlier[cell]));
            apply_cells(simd, values, first, last, || cells, act)
        }, {
            let cells = || earlier.iter().enumerate().map(|(cell, &change)| (masks(cell), change));
            apply_cells(simd, values, first, last, cells, act)
        })
    }
}

/// `cells` gives each cell's masks and change. Units in none of them take `last`.
#[inline(always)]
fn apply_cells<'a, S: Lanes, Cells: IntoIterator<Item = (&'a [u64], f32)>>(
    simd: S,
    values: &mut [Word],
    first_word: usize,
    last: f32,
    cells: impl Fn() -> Cells,
    act: impl Fn(S::f32s, S::f32s, usize) -> S::f32s,
) -> f32 {
    let mut total = [simd.splat_f32s(0.0); 2];
    for (word, values) in values.iter_mut().enumerate() {
        let fours: &mut [[S::f32s; 4]] = cast_slice_mut(std::slice::from_mut(values));
        for (group, four) in fours.iter_mut().enumerate() {
            let mut chosen = [simd.splat_f32s(last); 4];
            for (masks, change) in cells() {
                for (index, chosen) in chosen.iter_mut().enumerate() {
                    let mask = simd.vector_mask(&masks[word], 4 * group + index);
                    *chosen = simd.select_f32s(mask, simd.splat_f32s(change), *chosen);
                }
            }
            for index in 0..4 {
                let vector = (first_word + word) * (WORD / S::F32_LANES) + 4 * group + index;
                four[index] = act(four[index], chosen[index], vector);
                total[index % 2] = simd.add_f32s(total[index % 2], four[index]);
            }
        }
    }
    simd.reduce_sum_f32s(simd.add_f32s(total[0], total[1]))
}

#[inline(always)]
fn tiles(words: usize) -> impl Iterator<Item = Range<usize>> {
    (0..words.div_ceil(TILE)).map(move |tile| tile * TILE..words.min((tile + 1) * TILE))
}

#[inline(always)]
fn masked_sums<S: Lanes, const N: usize>(simd: S, values: &[Word], masks: [&[u64]; N]) -> [f32; N] {
    let mut sums = [[simd.splat_f32s(0.0); 4]; N];
    for (word, values) in values.iter().enumerate() {
        let vectors: &[S::f32s] = cast_slice(std::slice::from_ref(values));
        for (sums, masks) in sums.iter_mut().zip(masks) {
            for (index, &vector) in vectors.iter().enumerate() {
                let mask = simd.vector_mask(&masks[word], index);
                sums[index % 4] = simd.add_where(mask, sums[index % 4], vector);
            }
        }
    }
    let mut totals = [0.0; N];
    for (total, [a, b, c, d]) in totals.iter_mut().zip(sums) {
        *total = simd.reduce_sum_f32s(simd.add_f32s(simd.add_f32s(a, b), simd.add_f32s(c, d)));
    }
    totals
}

/// Visits each vector that holds some of `rows`, with the mask of those rows.
#[inline(always)]
fn for_each_vector<S: Lanes>(simd: S, rows: Range<usize>, mut visit: impl FnMut(usize, S::m32s)) {
    let (mut vector, last) = (rows.start / S::F32_LANES, (rows.end - 1) / S::F32_LANES);
    let mut bits = u64::MAX << (rows.start % S::F32_LANES);
    while vector < last {
        visit(vector, simd.lane_mask(bits));
        (vector, bits) = (vector + 1, u64::MAX);
    }
    visit(
        last,
        simd.lane_mask(bits & ((2 << ((rows.end - 1) % S::F32_LANES)) - 1)),
    );
}

/// Sets each segment to the total of its rows.
pub fn gather(block: &Block, rows: &[Word], segments: &mut [f32]) {
    vectorized!(|simd| gather_with(simd, block, rows, segments));
}

#[inline(always)]
fn gather_with<S: Lanes>(simd: S, block: &Block, rows: &[Word], segments: &mut [f32]) {
    let (vectors, zero): (&[S::f32s], _) = (cast_slice(rows), simd.splat_f32s(0.0));
    for (total, rows) in segments.iter_mut().zip(block.segment_rows()) {
        let mut sum = zero;
        for_each_vector(
            simd,
            rows,
            #[inline(always)]
            |vector, mask| {
                sum = simd.add_where(mask, sum, vectors[vector]);
            },
        );
        *total = simd.reduce_sum_f32s(sum);
    }
}

/// Applies each segment's change to its rows.
pub fn spread(block: &Block, action: Action, changes: &[f32], rows: &mut [Word]) {
    vectorized!(|simd| spread_with(simd, block, action, changes, rows));
}

#[inline(always)]
fn spread_with<S: Lanes>(
    simd: S,
    block: &Block,
    action: Action,
    changes: &[f32],
    rows: &mut [Word],
) {
    let vectors: &mut [S::f32s] = cast_slice_mut(rows);
    for (&change, rows) in changes.iter().zip(block.segment_rows()) {
        let change = simd.splat_f32s(change);
        for_each_vector(
            simd,
            rows,
            #[inline(always)]
            |vector, mask| {
                let old = vectors[vector];
                let new = match action {
                    Action::Multiply => simd.mul_f32s(old, change),
                    _ => simd.add_f32s(old, change),
                };
                vectors[vector] = simd.select_f32s(mask, new, old);
            },
        );
    }
}
