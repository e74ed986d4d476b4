//! Between a block's rows and its segments.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Action;
use crate::layout::Block;
use crate::simd::{Lanes, Word, vectorized};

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
                    Action::Add => simd.add_f32s(old, change),
                };
                vectors[vector] = simd.select_f32s(mask, new, old);
            },
        );
    }
}
