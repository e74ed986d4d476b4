//! Between a block's units and the cells of a table.

use super::plan::{Axis, TablePlan};
use crate::layout::{Block, Counts, Resolution, Units};
use crate::simd::{WORD, Word, vectorized};
use crate::trees::SufficientStats;

pub const MOST_CELLS: usize = 1 << u16::BITS;

/// The cell of each of a block's units.
#[derive(Default)]
pub struct Keys {
    segments: Vec<u16>,
    rows: Vec<u16>,
}

impl Keys {
    /// Finds each unit's cell, and adds the unit to it.
    pub fn tally(
        &mut self,
        plan: &TablePlan,
        (block, resolution): (&Block, Resolution),
        values: &[Word],
        cells: &mut [SufficientStats],
    ) {
        self.segments.clear();
        self.segments.resize(block.segments.len + WORD, 0);
        add_axes(&mut self.segments, plan, &block.segments);
        if resolution == Resolution::Rows {
            self.copy_to_rows(block);
            add_axes(&mut self.rows, plan, &block.rows);
        }
        let words = self
            .at(block, resolution)
            .chunks(WORD)
            .zip(values)
            .enumerate();
        vectorized!(|_| for (word, (keys, values)) in words {
            let mut tallies = [SufficientStats::default(); WORD];
            for (lane, tally) in tallies.iter_mut().enumerate() {
                tally.sum = values.0[lane].into();
                tally.count = match &block.units(resolution).counts {
                    Counts::Flags(flags) => f64::from((flags[word] >> lane & 1) as u8),
                    Counts::Numbers(numbers) => numbers[word].0[lane].into(),
                };
            }
            for (&key, tally) in keys.iter().zip(tallies) {
                cells[usize::from(key)] += tally;
            }
        });
    }

    /// Multiplies each unit by the factor of the cell that it was last tallied in.
    pub fn scale(
        &self,
        (block, resolution): (&Block, Resolution),
        factors: &[f32],
        values: &mut [Word],
    ) {
        let keys = self.at(block, resolution).chunks(WORD);
        for (keys, values) in keys.zip(values) {
            for (&key, value) in keys.iter().zip(&mut values.0) {
                *value *= factors[usize::from(key)];
            }
        }
    }

    fn at(&self, block: &Block, resolution: Resolution) -> &[u16] {
        match resolution {
            Resolution::Rows => &self.rows[..block.rows.len],
            Resolution::Segments => &self.segments[..block.segments.len],
        }
    }

    /// Each segment writes whole words, and later ones overwrite the excess.
    fn copy_to_rows(&mut self, block: &Block) {
        self.rows.resize(block.rows.len + WORD, 0);
        let keys = &mut self.rows[..];
        vectorized!(
            |_| for (&key, mut rows) in self.segments.iter().zip(block.segment_rows()) {
                while !rows.is_empty() {
                    keys[rows.start..][..WORD].fill(key);
                    rows.start += WORD;
                }
            }
        );
    }
}

/// Adds the part of each key that comes from the variables stored on these units.
fn add_axes(keys: &mut [u16], plan: &TablePlan, units: &Units) {
    let mut stride = 1_u16;
    for axis in &plan.axes {
        let column = units.columns[axis.variable].as_chunks().0;
        vectorized!(
            |_| for (keys, bins) in keys.as_chunks_mut::<WORD>().0.iter_mut().zip(column) {
                let classes = classes(axis, bins);
                for lane in 0..WORD {
                    keys[lane] =
                        keys[lane].wrapping_add(u16::from(classes[lane]).wrapping_mul(stride));
                }
            }
        );
        stride = stride.wrapping_mul(axis.classes() as u16);
    }
}

#[inline(always)]
fn classes(axis: &Axis, bins: &[u8; WORD]) -> [u8; WORD] {
    let mut classes = [0; WORD];
    if axis.free {
        for (class, &bin) in classes.iter_mut().zip(bins) {
            *class = bin.min(axis.ends.len() as u8);
        }
        return classes;
    }
    for &end in &axis.ends {
        for (class, &bin) in classes.iter_mut().zip(bins) {
            *class += u8::from(bin > end);
        }
    }
    classes
}
