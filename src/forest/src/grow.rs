//! Grows trees depth first. A node owns a run of rows and a run of marks that stays sorted by time.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result, Rule};

use crate::bootstrap::{Purpose, bootstrap, tree_stream};
use crate::curve::{Jump, mean_until, record, record_all};
use crate::marks::{Kind, Mark, add_residuals, count_events};
use crate::split::{Mass, Row, Splitter, rank_levels};
use crate::timeline::{SUBJECT, Timeline};
use crate::tree::Sapling;
use crate::units::{BINS, Units};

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

struct Node {
    index: u32,
    rows: Range<usize>,
    marks: Range<usize>,
    /// Copies at risk from the first slot.
    present: i32,
    size: u32,
    /// The parent's jumps at times when this node has nobody at risk.
    borrowed: Vec<Jump>,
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

        sample.find_residuals(&root, self.timeline.deaths);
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
                    sample.find_residuals(&node, self.timeline.deaths);
                }
                let rows = &sample.rows[node.rows.clone()];
                if let Some(rule) = splitter.best(rows, &sample.residuals, &sapling.ranks) {
                    sapling.set_jumps(node.index, &node.borrowed);
                    let left = sapling.branch(node.index, rule);
                    let ranks = &sapling.ranks[self.units.variables[rule.variable as usize].table];
                    let [left, right] = sample.divide(&node, left, self.units, rule, ranks);
                    waiting.extend([right, left]);
                    continue;
                }
            }
            jumps.clone_from(&node.borrowed);
            record_all(&mut jumps, &sample.marks[node.marks.clone()], node.present);
            jumps.sort_by_key(|jump| jump.key);
            sapling.set_jumps(node.index, &jumps);
            let risk = match &self.expected {
                Some(expected) => sample.event_ratio(&node, expected, &copies),
                None => {
                    sapling.view().curve(node.index, &mut jumps);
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

/// One bootstrap sample, and room to divide it. It is reused from tree to tree.
#[derive(Default)]
struct Sample {
    rows: Vec<Row>,
    marks: Vec<Mark>,
    residuals: Vec<f64>,
    /// Twice each row's new position, plus one if it moves right.
    places: Vec<u32>,
    right_rows: Vec<Row>,
    right_marks: Vec<Mark>,
}

/// Loops here write to both sides and advance one, since which side is unpredictable.
impl Sample {
    fn draw(&mut self, timeline: &Timeline, copies: &[u8]) -> Node {
        self.rows.resize(copies.len(), Row::default());
        self.places.resize(copies.len(), 0);
        self.marks.resize(timeline.marks.len(), Mark::default());
        let (mut rows, mut marks, mut present, mut size) = (0, 0, 0, 0);
        for (unit, &copies) in copies.iter().enumerate() {
            let row = Row {
                unit: unit as u32,
                present: i32::from(copies) * i32::from(timeline.present[unit]),
                mass: Mass::new(timeline.sizes[unit], copies),
            };
            (self.rows[rows], self.places[unit]) = (row, rows as u32);
            rows += usize::from(copies > 0);
            present += row.present;
            size += row.mass.size() * u32::from(copies > 0);
        }
        for mark in &timeline.marks {
            let (row, copies) = (self.places[mark.row as usize], copies[mark.row as usize]);
            self.marks[marks] = Mark {
                row,
                key: mark.key,
                amount: mark.amount * i32::from(copies),
            };
            marks += usize::from(copies > 0);
        }
        self.right_rows.resize(rows, Row::default());
        self.right_marks.resize(marks, Mark::default());
        Node {
            index: 0,
            rows: 0..rows,
            marks: 0..marks,
            present,
            size,
            borrowed: Vec::new(),
        }
    }

    fn find_residuals(&mut self, node: &Node, deaths: bool) {
        self.residuals.clear();
        self.residuals.resize(node.rows.len(), 0.0);
        add_residuals(
            &self.marks[node.marks.clone()],
            node.present,
            deaths,
            &mut self.residuals,
        );
    }

    /// The node's events over those expected at the cohort's rate.
    fn event_ratio(&self, node: &Node, expected: &[f64], copies: &[u8]) -> f64 {
        let of_row = |row: &Row| expected[row.unit as usize] * f64::from(copies[row.unit as usize]);
        let expected: f64 = self.rows[node.rows.clone()].iter().map(of_row).sum();
        let events = count_events(&self.marks[node.marks.clone()]);
        if events == 0 {
            0.0
        } else {
            events as f64 / expected
        }
    }

    fn divide(
        &mut self,
        node: &Node,
        index: u32,
        units: &Units,
        rule: Rule,
        ranks: &[u8; BINS],
    ) -> [Node; 2] {
        let rows = &mut self.rows[node.rows.clone()];
        let (places, right_rows) = (
            &mut self.places[..rows.len()],
            &mut self.right_rows[..rows.len()],
        );
        // Reading the bins in a loop of their own lets the cache misses overlap.
        for (place, row) in places.iter_mut().zip(&*rows) {
            *place = u32::from(!rule.goes_left(ranks[units.bin(row.unit, rule.variable) as usize]));
        }
        let mut rights = 0;
        for (at, place) in places.iter_mut().enumerate() {
            let (row, right, lefts) = (rows[at], *place, at - rights);
            (rows[lefts], right_rows[rights]) = (row, row);
            *place = std::hint::select_unpredictable(right == 1, rights, lefts) as u32 * 2 + right;
            rights += right as usize;
        }
        let left_rows = rows.len() - rights;
        rows[left_rows..].copy_from_slice(&right_rows[..rights]);
        let (right_present, right_size) = (rows[left_rows..].iter())
            .fold((0, 0), |(present, size), row| {
                (present + row.present, size + row.mass.size())
            });

        let marks = &mut self.marks[node.marks.clone()];
        let right_marks = &mut self.right_marks[..marks.len()];
        let mut borrowed = [Vec::new(), Vec::new()];
        let (mut rights, mut at_risk, mut right_at_risk) = (0, node.present, right_present);
        for at in 0..marks.len() {
            let place = places[marks[at].row as usize];
            let (mark, right) = (
                Mark {
                    row: place / 2,
                    ..marks[at]
                },
                place % 2,
            );
            (marks[at - rights], right_marks[rights]) = (mark, mark);
            rights += right as usize;
            let joining = mark.amount_of(Kind::Presence);
            at_risk += joining;
            right_at_risk += joining * right as i32;
            if (right_at_risk == 0 || right_at_risk == at_risk) && joining == 0 {
                record(&mut borrowed[1 - right as usize], mark, at_risk);
            }
        }
        let left_marks = marks.len() - rights;
        marks[left_marks..].copy_from_slice(&right_marks[..rights]);

        let (row_cut, mark_cut) = (node.rows.start + left_rows, node.marks.start + left_marks);
        let [left_borrowed, right_borrowed] = borrowed;
        [
            Node {
                index,
                rows: node.rows.start..row_cut,
                marks: node.marks.start..mark_cut,
                present: node.present - right_present,
                size: node.size - right_size,
                borrowed: left_borrowed,
            },
            Node {
                index: index + 1,
                rows: row_cut..node.rows.end,
                marks: mark_cut..node.marks.end,
                present: right_present,
                size: right_size,
                borrowed: right_borrowed,
            },
        ]
    }
}
