//! Each tree's random streams. A sample is drawn again whenever it is needed, never stored.

use rand::RngExt;
use recurtrees_core::{Stream, stream};

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Sample,
    Variables,
    Permutation,
    Folds,
}

pub(crate) fn tree_stream(seed: u64, tree: usize, purpose: Purpose) -> Stream {
    stream(seed, [tree as u64, purpose as u64, 0])
}

/// How many times each subject is drawn for `tree`.
pub fn bootstrap(seed: u64, tree: usize, subjects: usize) -> Vec<u8> {
    let mut random = tree_stream(seed, tree, Purpose::Sample);
    let mut copies = vec![0u8; subjects];
    for _ in 0..subjects {
        let drawn = &mut copies[random.random_range(0..subjects as u32) as usize];
        *drawn = drawn.saturating_add(1);
    }
    copies
}
