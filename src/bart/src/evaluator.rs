//! One draw of f, evaluated on a block.

use std::sync::Arc;

use crate::kernel::{Action, Field, LookUp, look_ups, spread};
use crate::layout::{Block, Grouping, Resolution};
use crate::simd::{LOOK_UP, Word, flat, flat_mut, vectorized};
use crate::trees::{Partition, Split, Tree};

/// Trees as the kernel takes them: for each, its number of splits, its splits and its cells' values.
#[derive(Default)]
struct Program {
    sizes: Vec<u8>,
    splits: Vec<Split>,
    values: Vec<LookUp>,
}

impl Program {
    fn run(&self, block: &Block, resolution: Resolution, field: &mut Field) {
        vectorized!(|simd| {
            let (mut splits, mut values) = (&self.splits[..], &self.values[..]);
            for &size in &self.sizes {
                let size = usize::from(size);
                let look_ups = size / LOOK_UP + 1;
                field.add_tree(
                    simd,
                    (block, resolution),
                    &splits[..size],
                    &values[..look_ups],
                );
                (splits, values) = (&splits[size..], &values[look_ups..]);
            }
        });
    }
}

/// One draw of f.
pub struct Evaluator {
    constant: f32,
    on_segments: Program,
    on_rows: Program,
    effects: Vec<(Grouping, Arc<[f32]>)>,
}

impl Evaluator {
    pub fn new<'a>(
        offset: f32,
        trees: impl IntoIterator<Item = &'a Tree>,
        on_rows: &[bool],
    ) -> Self {
        let mut evaluator = Self {
            constant: offset,
            on_segments: Program::default(),
            on_rows: Program::default(),
            effects: Vec::new(),
        };
        let mut partition = Partition::default();
        for tree in trees {
            if tree.leaves() == 1 {
                evaluator.constant += tree.nodes[0].value;
                continue;
            }
            partition.set_to_leaves(tree);
            let program = if tree.uses_any(on_rows) {
                &mut evaluator.on_rows
            } else {
                &mut evaluator.on_segments
            };
            program.sizes.push(partition.splits.len() as u8);
            program.splits.extend(&partition.splits);
            let leaves = partition
                .leaves
                .iter()
                .map(|leaf| tree.nodes[usize::from(leaf[0])].value);
            program.values.extend(look_ups(&leaves.collect::<Vec<_>>()));
        }
        evaluator
    }

    /// Also adds to f the effect of each segment's group.
    pub fn with_effects(
        mut self,
        effects: impl IntoIterator<Item = (Grouping, Arc<[f32]>)>,
    ) -> Self {
        self.effects.extend(effects);
        self
    }

    /// The part of f that depends on a variable.
    pub fn of_trees_using<'a>(
        variable: usize,
        trees: impl IntoIterator<Item = &'a Tree>,
        on_rows: &[bool],
    ) -> Self {
        let uses = |tree: &&Tree| tree.variables().any(|used| used == variable);
        Self::new(0.0, trees.into_iter().filter(uses), on_rows)
    }

    /// All but the trees that use a row variable.
    pub fn evaluate_segments(&self, block: &Block, segments: &mut Field) {
        segments.values.fill(Word([self.constant; _]));
        self.on_segments.run(block, Resolution::Segments, segments);
        for (grouping, effects) in &self.effects {
            for (f, &group) in flat_mut(&mut segments.values)
                .iter_mut()
                .zip(block.groups(*grouping))
            {
                *f += effects[group as usize];
            }
        }
    }

    /// Leaves f in `rows`, using `segments` as scratch space.
    pub fn evaluate(&self, block: &Block, segments: &mut Field, rows: &mut Field) {
        self.evaluate_segments(block, segments);
        rows.values.fill(Word::ZERO);
        spread(block, Action::Add, flat(&segments.values), &mut rows.values);
        self.on_rows.run(block, Resolution::Rows, rows);
    }
}
