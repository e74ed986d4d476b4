//! One trip to memory that applies a tree's update and makes the next tree's sums.

use std::ops::Range;

use bytemuck::cast_slice;

use super::Action::{self, Add, Multiply};
use super::cells::{LookUp, divide, look_up, look_ups};
use crate::layout::{Block, Counts, Resolution, Units};
use crate::simd::{
    Bytes, CHOSEN, InstructionSet, LOOK_UP, Lanes, WORD, Word, flat_mut, vectorized,
};
use crate::trees::{Split, SufficientStats};

/// Words handled together. They stay in the first-level cache, and their `f32` sums stay precise.
const TILE: usize = 64;

/// The values of one block's units at one resolution, and the cells that they were last divided into.
#[derive(Clone, Default)]
pub struct Field {
    pub values: Vec<Word>,
    cells: Vec<Bytes>,
    /// The new cells of one tile.
    divided: Vec<Bytes>,
    pub tallies: Vec<SufficientStats>,
}

#[derive(Clone, Copy)]
enum Counted<'a> {
    Flags(&'a [u64]),
    Numbers(&'a [Word]),
}

impl Field {
    pub fn new(units: &Units) -> Self {
        Self {
            values: Word::zeros(units.len),
            divided: vec![Bytes::ZERO; TILE.min(units.len.div_ceil(WORD))],
            ..Self::default()
        }
    }

    /// Applies one change to each of the last cells, if there are any, then tallies the cells of
    /// `splits`.
    pub fn update_and_tally(
        &mut self,
        units: (&Block, Resolution),
        (action, changes): (Action, &[f32]),
        splits: &[Split],
    ) {
        self.update_and_tally_with(CHOSEN.1, units, (action, changes), splits);
    }

    fn update_and_tally_with(
        &mut self,
        set: InstructionSet,
        units: (&Block, Resolution),
        (action, changes): (Action, &[f32]),
        splits: &[Split],
    ) {
        let Units { len, counts, .. } = units.0.units(units.1);
        self.cells.resize(self.values.len(), Bytes::ZERO);
        self.tallies.clear();
        self.tallies
            .resize(splits.len() + 1, SufficientStats::default());
        // Each case is compiled by itself, so that its loops are free of the others.
        macro_rules! run {
            ($action:expr, $counts:expr) => {
                vectorized!(set, |simd| self.run(
                    simd,
                    units,
                    ($action, changes),
                    splits,
                    $counts
                ))
            };
        }
        match (action, counts) {
            (Multiply, Counts::Flags(flags)) => run!(Multiply, Counted::Flags(flags)),
            (Multiply, Counts::Numbers(numbers)) => run!(Multiply, Counted::Numbers(numbers)),
            (Add, Counts::Flags(flags)) => {
                self.offset_padding(*len, changes);
                run!(Add, Counted::Flags(flags));
            }
            (Add, Counts::Numbers(numbers)) => run!(Add, Counted::Numbers(numbers)),
        }
        if let (Counts::Flags(_), [all, others @ ..]) = (counts, &mut self.tallies[..]) {
            for other in others {
                (all.count, all.sum) = (all.count - other.count, all.sum - other.sum);
            }
        }
    }

    /// So that the padding is zero once the changes have been added.
    fn offset_padding(&mut self, len: usize, changes: &[f32]) {
        let cells = &cast_slice::<_, u8>(&self.cells)[len..];
        for (value, &cell) in flat_mut(&mut self.values)[len..].iter_mut().zip(cells) {
            *value = -changes.get(usize::from(cell)).unwrap_or(&0.0);
        }
    }

    #[inline(always)]
    fn run<S: Lanes>(
        &mut self,
        simd: S,
        units: (&Block, Resolution),
        (action, changes): (Action, &[f32]),
        splits: &[Split],
        counts: Counted,
    ) {
        let first = [std::array::from_fn(|cell| {
            *changes.get(cell).unwrap_or(&action.neutral())
        })];
        let many: Vec<_> = match changes.len() > LOOK_UP {
            true => look_ups(changes).collect(),
            false => Vec::new(),
        };
        for tile in tiles(self.values.len()) {
            divide(
                simd,
                units,
                splits,
                tile.start,
                &mut self.divided[..tile.len()],
            );
            let (update, words) = (Some((action, &first[..])), tile.clone());
            let tallied = match splits.len() {
                _ if !many.is_empty() => {
                    self.pass::<S, 1>(simd, Some((action, &many)), counts, 0, words)
                }
                0 => self.pass::<S, 1>(simd, update, counts, 0, words),
                1 => self.pass::<S, 2>(simd, update, counts, 0, words),
                2 => self.pass::<S, 3>(simd, update, counts, 0, words),
                3 => self.pass::<S, 4>(simd, update, counts, 0, words),
                _ => self.pass::<S, 5>(simd, update, counts, 0, words),
            };
            let mut cell = tallied;
            while cell <= splits.len() {
                cell += match splits.len() - cell {
                    0 => self.pass::<S, 1>(simd, None, counts, cell, tile.clone()),
                    1 => self.pass::<S, 2>(simd, None, counts, cell, tile.clone()),
                    _ => self.pass::<S, 4>(simd, None, counts, cell, tile.clone()),
                };
            }
        }
    }

    /// Adds to the tallies of `CELLS` cells. With flags, cell 0 takes every unit, which needs no
    /// mask. Units with larger counts can differ too much in size for that subtraction.
    #[inline(always)]
    fn pass<S: Lanes, const CELLS: usize>(
        &mut self,
        simd: S,
        update: Option<(Action, &[LookUp])>,
        counts: Counted,
        first_cell: usize,
        tile: Range<usize>,
    ) -> usize {
        let zeros = [simd.splat_f32s(0.0); CELLS];
        let (mut sums, mut numbers, mut flagged) = (zeros, zeros, [0; CELLS]);
        let units = self.values[tile.clone()]
            .iter_mut()
            .zip(&mut self.cells[tile.clone()]);
        let counts = match counts {
            Counted::Flags(flags) => Counted::Flags(&flags[tile.clone()]),
            Counted::Numbers(numbers) => Counted::Numbers(&numbers[tile.clone()]),
        };
        for (word, ((values, old_cells), &cells)) in
            units.zip(&self.divided[..tile.len()]).enumerate()
        {
            let mut masks = [u64::MAX; CELLS];
            for (index, mask) in masks.iter_mut().enumerate() {
                if index > 0 || update.is_none() || matches!(counts, Counted::Numbers(_)) {
                    *mask = simd.equal(&cells, (first_cell + index) as u8);
                }
                if let Counted::Flags(flags) = counts {
                    flagged[index] += (*mask & flags[word]).count_ones();
                }
            }
            for (vector, stored) in values.vectors_mut::<S>().iter_mut().enumerate() {
                let number = match counts {
                    Counted::Numbers(numbers) => Some(numbers[word].vectors::<S>()[vector]),
                    Counted::Flags(_) => None,
                };
                let mut value = *stored;
                if let Some((action, changes)) = update {
                    let change = look_up(simd, changes, old_cells, vector);
                    value = match (action, number) {
                        (Multiply, _) => simd.mul_f32s(value, change),
                        (Add, None) => simd.add_f32s(value, change),
                        (Add, Some(number)) => simd.add_f32s(value, simd.mul_f32s(change, number)),
                    };
                    *stored = value;
                }
                for index in 0..CELLS {
                    let mask = simd.vector_mask(masks[index], vector);
                    sums[index] = simd.add_where(mask, sums[index], value);
                    if let Some(number) = number {
                        numbers[index] = simd.add_where(mask, numbers[index], number);
                    }
                }
            }
            if update.is_some() {
                *old_cells = cells;
            }
        }
        for index in 0..CELLS {
            if let Some(tally) = self.tallies.get_mut(first_cell + index) {
                tally.sum += f64::from(simd.reduce_sum_f32s(sums[index]));
                tally.count += match counts {
                    Counted::Flags(_) => f64::from(flagged[index]),
                    Counted::Numbers(_) => simd.reduce_sum_f32s(numbers[index]).into(),
                };
            }
        }
        CELLS
    }

    /// Adds to each unit the value of its cell.
    #[inline(always)]
    pub fn add_tree<S: Lanes>(
        &mut self,
        simd: S,
        units: (&Block, Resolution),
        splits: &[Split],
        values: &[LookUp],
    ) {
        for tile in tiles(self.values.len()) {
            let cells = &mut self.divided[..tile.len()];
            divide(simd, units, splits, tile.start, cells);
            match *values {
                [few] => add_cells(simd, cells, &[few], &mut self.values[tile]),
                _ => add_cells(simd, cells, values, &mut self.values[tile]),
            }
        }
    }
}

#[inline(always)]
fn add_cells<S: Lanes>(simd: S, cells: &[Bytes], values: &[LookUp], sums: &mut [Word]) {
    for (sums, cells) in sums.iter_mut().zip(cells) {
        for (vector, sum) in sums.vectors_mut::<S>().iter_mut().enumerate() {
            *sum = simd.add_f32s(*sum, look_up(simd, values, cells, vector));
        }
    }
}

#[inline(always)]
fn tiles(words: usize) -> impl Iterator<Item = Range<usize>> {
    (0..words.div_ceil(TILE)).map(move |tile| tile * TILE..words.min((tile + 1) * TILE))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use recurtrees_core::{Rule, Stream, stream};

    use super::*;

    const UNITS: usize = TILE * WORD + 777;

    fn random_splits(count: u8, random: &mut Stream) -> Vec<Split> {
        let split = |latest| Split {
            rule: Rule {
                variable: random.random_range(0..3),
                first: random.random(),
                span: random.random_range(60..200),
            },
            cell: random.random_range(0..=latest),
        };
        (0..count).map(split).collect()
    }

    fn cell_of(unit: usize, block: &Block, splits: &[Split]) -> usize {
        (1..).zip(splits).fold(0, |cell, (new, split)| {
            let bin = block.segments.columns[usize::from(split.rule.variable)][unit];
            if cell == usize::from(split.cell) && !split.rule.goes_left(bin) {
                new
            } else {
                cell
            }
        })
    }

    fn check(set: InstructionSet, action: Action, counts: &[u32], random: &mut Stream) {
        let mut column = |_| (0..UNITS).map(|_| random.random()).collect();
        let mut block = Block::flat(UNITS, (0..3).map(&mut column).collect());
        block.segments.counts = Counts::compact(counts);
        let mut values: Vec<f32> = (0..UNITS).map(|_| random.random()).collect();
        let mut field = Field::new(&block.segments);
        field.values = Word::pack(values.iter().copied());
        let mut changes = Vec::new();
        for count in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 40, 2, 17, 255, 0] {
            let splits = random_splits(count, random);
            field.update_and_tally_with(
                set,
                (&block, Resolution::Segments),
                (action, &changes),
                &splits,
            );
            changes = (0..=count).map(|_| random.random_range(0.8..1.2)).collect();
            let mut expected = vec![SufficientStats::default(); splits.len() + 1];
            for (unit, (value, &count)) in values.iter_mut().zip(counts).enumerate() {
                let cell = cell_of(unit, &block, &splits);
                expected[cell] += SufficientStats {
                    count: count.into(),
                    sum: (*value).into(),
                };
                *value = match action {
                    Multiply => *value * changes[cell],
                    Add => *value + changes[cell] * count as f32,
                };
            }
            let total: f64 = expected.iter().map(|tally| tally.sum).sum();
            assert_eq!(field.tallies.len(), expected.len());
            for (found, expected) in field.tallies.iter().zip(expected) {
                assert_eq!(found.count, expected.count);
                assert!((found.sum - expected.sum).abs() < 2e-6 * total);
            }
        }
    }

    #[test]
    fn every_instruction_set_matches_a_plain_loop() {
        let random = &mut stream(0, [0; 3]);
        let cases = [(Multiply, 0..2), (Multiply, 0..9), (Add, 1..2), (Add, 0..9)];
        for (_, set) in InstructionSet::supported() {
            for (action, range) in cases.clone() {
                let counts: Vec<u32> = (0..UNITS)
                    .map(|_| random.random_range(range.clone()))
                    .collect();
                check(set, action, &counts, random);
            }
        }
    }
}
