//! Grows trees, depth first.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use crate::bootstrap::{Purpose, bootstrap, tree_stream};
use crate::curve::{mean_until, record_all};
use crate::marks::Kind;
use crate::sample::Sample;
use crate::split::{Splitter, rank_levels};
use crate::timeline::{SUBJECT, Timeline};
use crate::tree::Sapling;
use crate::units::Units;

#[derive(Clone, Copy)]
pub struct Settings {
    pub mtry: usize,
    pub min_subjects: u32,
    pub seed: u64,
    /// Whole subjects are ranked by their mean count over this many slots.
    pub ranked_slots: u32,
}

/// The trees with these numbers, each as bytes for [`crate::Tree::from_bytes`].
pub fn grow(
    units: &Units,
    timeline: &Timeline,
    settings: Settings,
    trees: Range<usize>,
    monitor: &Monitor,
) -> Result<Vec<Vec<u8>>> {
    let expected = units.follow_paths().then(|| timeline.expected_events());
    let nursery = Nursery {
        units,
        timeline,
        settings,
        expected,
        monitor,
    };
    let spare = std::sync::Mutex::new(Vec::<Sample>::new());
    let take_spares = || spare.lock().expect("nothing panics while holding the lock");
    let grow_one = |tree| {
        let mut sample = take_spares().pop().unwrap_or_default();
        let grown = nursery.grow(tree, &mut sample)?;
        take_spares().push(sample);
        monitor.advance(1)?;
        Ok(grown)
    };
    trees
        .into_par_iter()
        .with_max_len(1)
        .map(grow_one)
        .collect()
}

struct Nursery<'a> {
    units: &'a Units,
    timeline: &'a Timeline,
    settings: Settings,
    /// Along paths, each unit's expected events at the cohort's rate.
    expected: Option<Vec<f64>>,
    monitor: &'a Monitor,
}

impl Nursery<'_> {
    fn grow(&self, tree: usize, sample: &mut Sample) -> Result<Vec<u8>> {
        let Settings {
            mtry,
            min_subjects,
            seed,
            ranked_slots,
        } = self.settings;
        let copies = self
            .units
            .spread(bootstrap(seed, tree, self.units.subjects()));
        let root = sample.draw(self.timeline, &copies);
        let least_size = min_subjects.saturating_mul(SUBJECT);
        let random = tree_stream(seed, tree, Purpose::Variables);
        let mut splitter = Splitter::new(self.units, mtry, least_size, random);

        sample.find_residuals(&root);
        let rows = &sample.rows[root.rows.clone()];
        let mut sapling = Sapling::new(rank_levels(self.units, rows, &sample.residuals));
        let mut jumps = Vec::new();
        let root_risk = match &self.expected {
            Some(expected) => sample.event_ratio(&root, expected, &copies),
            None => {
                record_all(&mut jumps, &sample.marks[root.marks.clone()], root.present);
                mean_until(&jumps, ranked_slots)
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
                if let Some(rule) = splitter.best(rows, &sample.residuals, &sapling.ranks) {
                    sapling.set_jumps(node.index, &node.borrowed);
                    let left = sapling.branch(node.index, rule);
                    let ranks = &sapling.ranks[self.units.variables[rule.variable as usize].table];
                    let [left, right] = sample.divide(&node, left, |unit| {
                        rule.goes_left(ranks[self.units.bin(unit, rule.variable) as usize])
                    });
                    waiting.extend([right, left]);
                    continue;
                }
            }
            jumps.clear();
            record_all(&mut jumps, &sample.marks[node.marks.clone()], node.present);
            jumps.extend(&node.borrowed);
            jumps.sort_by_key(|jump| jump.key);
            sapling.set_jumps(node.index, &jumps);
            let risk = match &self.expected {
                Some(expected) => sample.event_ratio(&node, expected, &copies),
                None => {
                    sapling.view().inherit(node.index, &mut jumps);
                    mean_until(&jumps, ranked_slots)
                }
            };
            // A root is low when a subject with many events is out of bag. Left in, that would
            // rank out-of-bag subjects backwards.
            sapling.set_risk(node.index, risk - root_risk);
        }
        Ok(sapling.to_bytes())
    }
}
