//! One chain's values on the rows and segments of a design.

use std::borrow::Cow;

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use recurtrees_core::Stream;

use super::design::{Design, TrainingBlock};
use super::latents::Rows;
use crate::ensemble::Surface;
use crate::evaluator::Evaluator;
use crate::kernel::{Action, Field, gather, spread};
use crate::layout::Level;
use crate::link::Link;
use crate::simd::{Uniforms, Word, flat, flat_mut};
use crate::table::{Focus, Keys, Table};
use crate::trees::{Split, Tally, Tree};

/// The most threads that can share the making of a table.
const RUNS: usize = 8;

struct BlockState {
    rows: Field,
    latents: Vec<Word>,
    segments: Field,
    /// The segments' values when they were gathered.
    gathered: Vec<Word>,
    keys: Keys,
    uniforms: Uniforms,
    expected_events: f64,
}

impl BlockState {
    fn rows<'a>(&'a mut self, data: &'a TrainingBlock, link: Link) -> (Rows<'a>, &'a mut Uniforms) {
        (
            Rows {
                link,
                data,
                values: &mut self.rows.values,
                latents: &mut self.latents,
            },
            &mut self.uniforms,
        )
    }

    fn field(&mut self, level: Level) -> &mut Field {
        match level {
            Level::Rows => &mut self.rows,
            Level::Segments => &mut self.segments,
        }
    }

    fn keyed(&mut self, level: Level) -> (&mut Keys, &mut [Word]) {
        match level {
            Level::Rows => (&mut self.keys, &mut self.rows.values),
            Level::Segments => (&mut self.keys, &mut self.segments.values),
        }
    }

    fn draw_latents(&mut self, data: &TrainingBlock, link: Link) {
        let (mut rows, uniforms) = self.rows(data, link);
        rows.draw(uniforms);
    }
}

pub struct Workspace<'a> {
    /// Shared with the other chains, unless this one imputes covariates.
    design: Cow<'a, Design>,
    blocks: Vec<BlockState>,
    level: Level,
    threaded: bool,
    tallies: Vec<Tally>,
}

impl<'a> Workspace<'a> {
    pub fn new(design: &'a Design) -> Self {
        let state = |data: &TrainingBlock| BlockState {
            rows: Field::new(&data.block.rows),
            latents: Rows::new_latents(design.link, data),
            segments: Field::new(&data.block.segments),
            gathered: Word::zeros(data.block.segments.len),
            keys: Keys::default(),
            uniforms: Uniforms::new(&mut Stream::seed_from_u64(0)),
            expected_events: 0.0,
        };
        Self {
            design: Cow::Borrowed(design),
            blocks: design.blocks.iter().map(state).collect(),
            level: Level::Rows,
            threaded: rayon::current_num_threads() > 1 && design.blocks.len() > 1,
            tallies: Vec::new(),
        }
    }

    pub fn design(&self) -> &Design {
        &self.design
    }

    pub fn own_design(&mut self) -> &mut Design {
        self.design.to_mut()
    }

    fn for_each_block(&mut self, work: impl Fn(&TrainingBlock, &mut BlockState) + Sync) {
        let (data, states) = (&self.design.blocks, &mut self.blocks);
        if self.threaded {
            data.par_iter()
                .zip(states)
                .for_each(|(data, state)| work(data, state));
        } else {
            data.iter()
                .zip(states)
                .for_each(|(data, state)| work(data, state));
        }
    }

    /// Rebuilds every value from the trees, which clears the rounding errors of past updates.
    pub fn restart(&mut self, offset: f32, trees: &[Tree], random: &mut Stream) {
        for state in &mut self.blocks {
            state.uniforms = Uniforms::new(&mut Stream::seed_from_u64(random.random()));
        }
        let (link, f) = (
            self.design.link,
            Evaluator::new(offset, trees, &self.design.on_rows),
        );
        self.for_each_block(|data, state| {
            f.evaluate(&data.block, &mut state.segments, &mut state.rows);
            state.segments.values.fill(Word::ZERO);
            state.rows(data, link).0.start_from_f();
            state.draw_latents(data, link);
        });
    }

    pub fn gather_segments(&mut self) {
        self.level = Level::Segments;
        self.for_each_block(|data, state| {
            gather(
                &data.block,
                &state.rows.values,
                flat_mut(&mut state.segments.values),
            );
            state.gathered.copy_from_slice(&state.segments.values);
        });
    }

    /// Carries the segments' changes back to the rows, then draws the latents.
    pub fn return_to_rows(&mut self) {
        self.level = Level::Rows;
        let (link, action) = (self.design.link, self.action());
        self.for_each_block(|data, state| {
            let changes = flat_mut(&mut state.gathered);
            let segments = flat(&state.segments.values)
                .iter()
                .zip(data.block.segment_rows());
            for (change, (&now, rows)) in changes.iter_mut().zip(segments) {
                *change = match action {
                    Action::Multiply => now / (*change + f32::MIN_POSITIVE),
                    Action::Add => (now - *change) / rows.len() as f32,
                };
            }
            spread(&data.block, action, changes, &mut state.rows.values);
            state.draw_latents(data, link);
        });
    }

    /// The number of units at the current level.
    pub fn units(&self) -> usize {
        self.design
            .blocks
            .iter()
            .map(|data| data.block.units(self.level).len)
            .sum()
    }

    /// Whether the variable's bins can be read at the current level.
    pub fn sees(&self, variable: usize) -> bool {
        self.level == Level::Rows || !self.design.on_rows[variable]
    }

    pub fn tabulate(&mut self, focus: &Focus) -> Table {
        let blocks = (&self.design.blocks[..], &mut self.blocks[..]);
        let cells = tally_cells(focus, self.level, blocks, RUNS);
        Table::new(focus, self.design.domains.len(), &cells)
    }

    /// Carries a table's changes back to the current level.
    pub fn absorb(&mut self, table: &Table) {
        let (level, factors) = (self.level, table.factors());
        self.for_each_block(|data, state| {
            let (keys, values) = state.keyed(level);
            keys.scale((&data.block, level), &factors, values);
        });
    }

    pub fn expected_events(&mut self) -> f64 {
        let link = self.design.link;
        self.for_each_block(|data, state| {
            state.expected_events = state.rows(data, link).0.expected_events()
        });
        self.blocks.iter().map(|state| state.expected_events).sum()
    }

    fn action(&self) -> Action {
        match self.design.link.family().multiplies() {
            true => Action::Multiply,
            false => Action::Add,
        }
    }
}

/// Halves the blocks into a fixed number of runs, so that sums do not depend on the threads.
fn tally_cells(
    focus: &Focus,
    level: Level,
    (data, states): (&[TrainingBlock], &mut [BlockState]),
    runs: usize,
) -> Vec<Tally> {
    if runs > 1 && data.len() > 1 {
        let (data, states) = (
            data.split_at(data.len() / 2),
            states.split_at_mut(data.len() / 2),
        );
        let (mut totals, later) = rayon::join(
            || tally_cells(focus, level, (data.0, states.0), runs / 2),
            || tally_cells(focus, level, (data.1, states.1), runs / 2),
        );
        totals
            .iter_mut()
            .zip(later)
            .for_each(|(total, cell)| *total += cell);
        return totals;
    }
    let mut cells = vec![Tally::default(); focus.cells()];
    for (data, state) in data.iter().zip(states) {
        let (keys, values) = state.keyed(level);
        keys.tally(focus, (&data.block, level), values, &mut cells);
    }
    cells
}

impl Surface for Workspace<'_> {
    fn handles(&self, old: &Tree, new: &Tree) -> bool {
        let on_rows = &self.design.on_rows;
        (old.uses_any(on_rows) || new.uses_any(on_rows)) == (self.level == Level::Rows)
    }

    fn update_and_tally(&mut self, changes: &[f32], splits: &[Split]) -> &[Tally] {
        let (level, action) = (self.level, self.action());
        self.for_each_block(|data, state| {
            state
                .field(level)
                .update_and_tally((&data.block, level), (action, changes), splits);
        });
        self.tallies.clear();
        self.tallies.resize(splits.len() + 1, Tally::default());
        for state in &mut self.blocks {
            for (total, &tally) in self.tallies.iter_mut().zip(&state.field(level).tallies) {
                *total += tally;
            }
        }
        &self.tallies
    }
}
