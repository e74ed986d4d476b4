//! A third resolution for large cohorts: the data summed by the bins of a few variables.
//!
//! Making a table takes one trip over the data. After that, a move reads a few thousand cells,
//! even for a million subjects.

mod keys;
mod plan;

pub use keys::{Keys, MOST_CELLS};
pub use plan::TablePlan;

use crate::ensemble::DataView;
use crate::kernel::{Action, Field};
use crate::layout::{Block, Counts, Resolution};
use crate::simd::{WORD, Word, flat};
use crate::trees::{Split, SufficientStats};

/// The cells of a plan that hold any data.
pub struct Table {
    cells: usize,
    /// By variable.
    free: Vec<bool>,
    block: Block,
    field: Field,
    /// Each one's number among all cells, and its first value.
    origins: Vec<(usize, f32)>,
}

impl Table {
    pub fn new(plan: &TablePlan, variables: usize, cells: &[SufficientStats]) -> Self {
        let filled = cells
            .iter()
            .enumerate()
            .filter(|(_, cell)| **cell != SufficientStats::default());
        let origins: Vec<_> = filled
            .map(|(number, cell)| (number, cell.sum as f32))
            .collect();
        let mut block = Block::default();
        let (units, mut stride) = (&mut block.segments, 1);
        units.len = origins.len();
        units.columns.resize(variables, Vec::new());
        for axis in &plan.axes {
            let bin = |&(number, _): &(usize, f32)| {
                axis.example((number as u32 / stride % axis.classes() as u32) as usize)
            };
            units.columns[axis.variable] = origins.iter().map(bin).chain([0; WORD]).collect();
            stride *= axis.classes() as u32;
        }
        units.counts = Counts::Numbers(Word::pack(
            origins
                .iter()
                .map(|&(number, _)| cells[number].count as f32),
        ));
        let mut field = Field::new(units);
        field.values = Word::pack(origins.iter().map(|&(_, value)| value));
        Self {
            cells: cells.len(),
            free: (0..variables)
                .map(|variable| plan.is_free(variable))
                .collect(),
            block,
            field,
            origins,
        }
    }

    pub fn filled_cells(&self) -> usize {
        self.origins.len()
    }

    /// What the moves have multiplied each cell by.
    pub fn factors(&self) -> Vec<f32> {
        let mut factors = vec![1.0; self.cells];
        for (&(number, first), now) in self.origins.iter().zip(flat(&self.field.values)) {
            factors[number] = now / (first + f32::MIN_POSITIVE);
        }
        factors
    }
}

impl DataView for Table {
    const REFRESHES: bool = false;

    fn frees(&self, variable: u16) -> bool {
        self.free[usize::from(variable)]
    }

    fn update_and_tally(&mut self, changes: &[f32], splits: &[Split]) -> &[SufficientStats] {
        self.field.update_and_tally(
            (&self.block, Resolution::Segments),
            (Action::Multiply, changes),
            splits,
        );
        &self.field.tallies
    }
}
