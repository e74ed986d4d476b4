//! Grows trees, depth first.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use crate::bootstrap::{Purpose, bootstrap, tree_stream};
use crate::curve::{mean_until, record_all};
use crate::levels::order_levels;
use crate::marks::Kind;
use crate::sample::Sample;
use crate::split::Splitter;
use crate::timeline::{SUBJECT, Timeline};
use crate::tree::TreeBuilder;
use crate::units::Units;

#[derive(Clone, Copy)]
pub struct Settings {
    pub mtry: usize,
    pub min_subjects: u32,
    pub seed: u64,
}

/// The trees with these numbers, each as bytes for [`crate::Tree::from_bytes`]. Whole subjects
/// are ranked by their mean count over `ranked_slots`.
pub fn grow(
    units: &Units,
    timeline: &Timeline,
    ranked_slots: u32,
    settings: Settings,
    trees: Range<usize>,
    monitor: &Monitor,
) -> Result<Vec<Vec<u8>>> {
    let expected = units.follow_paths().then(|| timeline.expected_events());
    let grower = Grower {
        units,
        timeline,
        ranked_slots,
        settings,
        expected,
        monitor,
    };
    each_tree(trees, monitor, |tree, sample| grower.grow(tree, sample))
}

/// Grows trees in parallel, passing each the working memory that an earlier one has left.
pub(crate) fn each_tree<Memory: Default + Send>(
    trees: Range<usize>,
    monitor: &Monitor,
    grow: impl Fn(usize, &mut Memory) -> Result<Vec<u8>> + Sync,
) -> Result<Vec<Vec<u8>>> {
    let spare = std::sync::Mutex::new(Vec::new());
    let take_spares = || spare.lock().expect("nothing panics while holding the lock");
    let grow_one = |tree| {
        let mut memory = take_spares().pop().unwrap_or_default();
        let grown = grow(tree, &mut memory)?;
        take_spares().push(memory);
        monitor.advance(1)?;
        Ok(grown)
    };
    trees
        .into_par_iter()
        .with_max_len(1)
        .map(grow_one)
        .collect()
}

struct Grower<'a> {
    units: &'a Units,
    timeline: &'a Timeline,
    ranked_slots: u32,
    settings: Settings,
    /// Along paths, each unit's expected events at the cohort's rate.
    expected: Option<Vec<f64>>,
    monitor: &'a Monitor,
}

impl Grower<'_> {
    fn grow(&self, tree: usize, sample: &mut Sample) -> Result<Vec<u8>> {
        let Settings {
            mtry,
            min_subjects,
            seed,
        } = self.settings;
        let copies = self
            .units
            .spread(bootstrap(seed, tree, self.units.subjects()));
        let root = sample.draw(self.timeline, &copies);
        let least_size = min_subjects.saturating_mul(SUBJECT);
        sample.find_residuals(&root);
        let rows = &sample.rows[root.rows.clone()];
        let folds = tree_stream(seed, tree, Purpose::Folds);
        let (units, ranks) = order_levels(self.units, rows, &sample.residuals, &copies, folds);
        let random = tree_stream(seed, tree, Purpose::Variables);
        let mut splitter = Splitter::new(&units, mtry, least_size, random);
        let mut builder = TreeBuilder::new(ranks);
        let mut jumps = Vec::new();
        let root_risk = match &self.expected {
            Some(expected) => sample.event_ratio(&root, expected, &copies),
            None => {
                record_all(&mut jumps, &sample.marks[root.marks.clone()], root.present);
                mean_until(&jumps, self.ranked_slots)
            }
        };

        let mut waiting = vec![root];
        while let Some(node) = waiting.pop() {
            self.monitor.check()?;
            let marks = &sample.marks[node.marks.clone()];
            if node.size / 2 >= least_size && marks.iter().any(|mark| mark.is(Kind::Event)) {
                if node.index > 0 {
                    sample.find_residuals(&node);
                }
                let rows = &sample.rows[node.rows.clone()];
                if let Some(rule) = splitter.best(rows, &sample.residuals, &builder.ranks) {
                    builder.set_jumps(node.index, &node.borrowed);
                    let left = builder.branch(node.index, rule);
                    let [left, right] = sample.divide(&node, left, builder.goes_left(&units, rule));
                    waiting.extend([right, left]);
                    continue;
                }
            }
            jumps.clear();
            record_all(&mut jumps, &sample.marks[node.marks.clone()], node.present);
            jumps.extend(&node.borrowed);
            jumps.sort_by_key(|jump| jump.key);
            builder.set_jumps(node.index, &jumps);
            let risk = match &self.expected {
                Some(expected) => sample.event_ratio(&node, expected, &copies),
                None => {
                    builder.view().inherit(node.index, &mut jumps);
                    mean_until(&jumps, self.ranked_slots)
                }
            };
            // A root is low when a subject with many events is out of bag. Left in, that would
            // rank out-of-bag subjects backwards.
            builder.set_risk(node.index, risk - root_risk);
        }
        Ok(builder.to_bytes())
    }
}
