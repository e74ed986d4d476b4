//! One chain's values on the rows and segments of a design.

use std::borrow::Cow;

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use recurtrees_core::Stream;

use super::design::{Design, TrainingBlock};
use super::latents::Rows;
use crate::ensemble::DataView;
use crate::kernel::{Action, Field, gather, spread};
use crate::layout::Resolution;
use crate::link::Link;
use crate::predictor::{GroupEffects, Predictor};
use crate::simd::{Uniforms, Word, flat, flat_mut};
use crate::table::{Keys, Table, TablePlan};
use crate::trees::{Split, SufficientStats, Tree};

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

    fn field(&mut self, resolution: Resolution) -> &mut Field {
        match resolution {
            Resolution::Rows => &mut self.rows,
            Resolution::Segments => &mut self.segments,
        }
    }

    fn keyed(&mut self, resolution: Resolution) -> (&mut Keys, &mut [Word]) {
        match resolution {
            Resolution::Rows => (&mut self.keys, &mut self.rows.values),
            Resolution::Segments => (&mut self.keys, &mut self.segments.values),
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
    resolution: Resolution,
    threaded: bool,
    tallies: Vec<SufficientStats>,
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
            resolution: Resolution::Rows,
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

    /// Rebuilds every value from f, which clears the rounding errors of past updates.
    pub fn restart(&mut self, predictor: &Predictor, random: &mut Stream) {
        for state in &mut self.blocks {
            state.uniforms = Uniforms::new(&mut Stream::seed_from_u64(random.random()));
        }
        let (link, f) = (self.design.link, predictor.evaluator(&self.design.on_rows));
        self.for_each_block(|data, state| {
            f.evaluate(&data.block, &mut state.segments, &mut state.rows);
            state.segments.values.fill(Word::ZERO);
            state.rows(data, link).0.start_from_f();
            state.draw_latents(data, link);
        });
    }

    pub fn sum_rows_into_segments(&mut self) {
        self.resolution = Resolution::Segments;
        self.for_each_block(|data, state| {
            gather(
                &data.block,
                &state.rows.values,
                flat_mut(&mut state.segments.values),
            );
            state.gathered.copy_from_slice(&state.segments.values);
        });
    }

    /// Sums the segments into `effects.sums`.
    pub fn sum_into_groups(&self, effects: &mut GroupEffects) {
        let sums = flat_mut(&mut effects.sums);
        sums.fill(0.0);
        for (data, state) in self.design.blocks.iter().zip(&self.blocks) {
            for (&group, value) in data
                .block
                .groups(effects.grouping)
                .iter()
                .zip(flat(&state.segments.values))
            {
                sums[group as usize] += value;
            }
        }
    }

    /// Applies `effects.changes` to the segments.
    pub fn spread_from_groups(&mut self, effects: &GroupEffects) {
        let (action, changes) = (self.action(), flat(&effects.changes));
        self.for_each_block(|data, state| {
            let segments = flat_mut(&mut state.segments.values)
                .iter_mut()
                .zip(data.block.segment_rows());
            for ((value, rows), &group) in segments.zip(data.block.groups(effects.grouping)) {
                match action {
                    Action::Multiply => *value *= changes[group as usize],
                    Action::Add => *value += changes[group as usize] * rows.len() as f32,
                }
            }
        });
    }

    /// The latents live on the rows, so the same trip first carries the segments' changes there.
    pub fn update_latents(&mut self) {
        self.resolution = Resolution::Rows;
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

    /// The number of units at the current resolution.
    pub fn units(&self) -> usize {
        self.design
            .blocks
            .iter()
            .map(|data| data.block.units(self.resolution).len)
            .sum()
    }

    /// Whether the variable's bins can be read at the current resolution.
    pub fn sees(&self, variable: usize) -> bool {
        self.resolution == Resolution::Rows || !self.design.on_rows[variable]
    }

    pub fn tabulate(&mut self, plan: &TablePlan) -> Table {
        let blocks = (&self.design.blocks[..], &mut self.blocks[..]);
        let cells = tally_cells(plan, self.resolution, blocks, RUNS);
        Table::new(plan, self.design.domains.len(), &cells)
    }

    /// Carries a table's changes back to the current resolution.
    pub fn absorb(&mut self, table: &Table) {
        let (resolution, factors) = (self.resolution, table.factors());
        self.for_each_block(|data, state| {
            let (keys, values) = state.keyed(resolution);
            keys.scale((&data.block, resolution), &factors, values);
        });
    }

    /// Of the events, with the frailties integrated out.
    pub fn log_likelihood(&mut self, frailty: &mut GroupEffects) -> f64 {
        self.sum_rows_into_segments();
        self.sum_into_groups(frailty);
        self.resolution = Resolution::Rows;
        let (link, blocks) = (
            self.design.link,
            self.design.blocks.iter().zip(&mut self.blocks),
        );
        let of_events: f64 = blocks
            .map(|(data, state)| state.rows(data, link).0.event_terms())
            .sum();
        of_events + frailty.integrated_out()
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
    plan: &TablePlan,
    resolution: Resolution,
    (data, states): (&[TrainingBlock], &mut [BlockState]),
    runs: usize,
) -> Vec<SufficientStats> {
    if runs > 1 && data.len() > 1 {
        let (data, states) = (
            data.split_at(data.len() / 2),
            states.split_at_mut(data.len() / 2),
        );
        let (mut totals, later) = rayon::join(
            || tally_cells(plan, resolution, (data.0, states.0), runs / 2),
            || tally_cells(plan, resolution, (data.1, states.1), runs / 2),
        );
        totals
            .iter_mut()
            .zip(later)
            .for_each(|(total, cell)| *total += cell);
        return totals;
    }
    let mut cells = vec![SufficientStats::default(); plan.cells()];
    for (data, state) in data.iter().zip(states) {
        let (keys, values) = state.keyed(resolution);
        keys.tally(plan, (&data.block, resolution), values, &mut cells);
    }
    cells
}

impl DataView for Workspace<'_> {
    fn handles(&self, old: &Tree, new: &Tree) -> bool {
        let on_rows = &self.design.on_rows;
        (old.uses_any(on_rows) || new.uses_any(on_rows)) == (self.resolution == Resolution::Rows)
    }

    fn update_and_tally(&mut self, changes: &[f32], splits: &[Split]) -> &[SufficientStats] {
        let (resolution, action) = (self.resolution, self.action());
        self.for_each_block(|data, state| {
            state.field(resolution).update_and_tally(
                (&data.block, resolution),
                (action, changes),
                splits,
            );
        });
        self.tallies.clear();
        self.tallies
            .resize(splits.len() + 1, SufficientStats::default());
        for state in &mut self.blocks {
            for (total, &tally) in self
                .tallies
                .iter_mut()
                .zip(&state.field(resolution).tallies)
            {
                *total += tally;
            }
        }
        &self.tallies
    }
}
