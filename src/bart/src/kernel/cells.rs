//! Dividing units into cells, and looking up a number for each unit's cell.

use recurtrees_core::Rule;

use crate::layout::{Block, Resolution};
use crate::simd::{Bytes, LOOK_UP, Lanes};
use crate::trees::Split;

/// The numbers of as many cells as one shuffle reaches.
pub type LookUp = [f32; LOOK_UP];

pub fn look_ups(numbers: &[f32]) -> impl Iterator<Item = LookUp> {
    let padded = |some: &[f32]| std::array::from_fn(|cell| some[cell.min(some.len() - 1)]);
    numbers.chunks(LOOK_UP).map(padded)
}

/// Writes the cells of the words from `first_word` on.
#[inline(always)]
pub(super) fn divide<S: Lanes>(
    simd: S,
    (block, resolution): (&Block, Resolution),
    splits: &[Split],
    first_word: usize,
    cells: &mut [Bytes],
) {
    let Some((root, below)) = splits.split_first() else {
        return cells.fill(Bytes::ZERO);
    };
    block.for_each_word(
        simd,
        resolution,
        root.rule,
        first_word,
        cells,
        #[inline(always)]
        |cells, left| {
            *cells = simd.replace_unless(left, Bytes::ZERO, 0, 1);
        },
    );
    for (split, new) in below.iter().zip(2..=u8::MAX) {
        let parent = split.cell;
        block.for_each_word(
            simd,
            resolution,
            split.rule,
            first_word,
            cells,
            #[inline(always)]
            |cells, left| {
                *cells = simd.replace_unless(left, *cells, parent, new);
            },
        );
    }
}

/// The numbers of the cells in one of a word's vectors.
#[inline(always)]
pub(super) fn look_up<S: Lanes>(
    simd: S,
    numbers: &[LookUp],
    cells: &Bytes,
    vector: usize,
) -> S::f32s {
    let mut found = simd.look_up(&numbers[0], cells, vector);
    for (index, later) in numbers.iter().enumerate().skip(1) {
        let earlier = simd.goes_left(
            Rule::at_most(0, (index * LOOK_UP - 1) as u8, false),
            &cells.0,
        );
        let later = simd.look_up(later, cells, vector);
        found = simd.select_f32s(simd.vector_mask(earlier, vector), found, later);
    }
    found
}
