//! The ensemble's mean curve for each subject, or for a cohort.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result, Spells};

use crate::bootstrap::bootstrap;
use crate::curve::{Jump, rises};
use crate::timeline::slots_until;
use crate::tree::Tree;
use crate::units::Units;

/// Units routed at a time, between checks for cancellation.
const BATCH: usize = 4096;

/// Rises are summed between consecutive requested times and accumulated last, so that a curve
/// cannot decrease.
pub struct Predictor<'a> {
    trees: &'a [Tree<'a>],
    units: &'a Units,
    times: usize,
    /// For each slot up to the last requested time, the first requested time that includes it.
    columns: Vec<u32>,
    /// Along paths, the slots at which each unit is at risk. Otherwise all slots count.
    risk_slots: Option<RiskSlots>,
}

struct RiskSlots {
    /// Unit `i` owns `slots[offsets[i]..offsets[i + 1]]`.
    offsets: Vec<usize>,
    slots: Vec<Range<u32>>,
    subjects: Vec<u32>,
}

impl<'a> Predictor<'a> {
    /// `times` ascend. `spells` are given with units that follow paths.
    pub fn new(
        trees: &'a [Tree<'a>],
        grid: &[f64],
        units: &'a Units,
        spells: Option<&Spells>,
        times: &[f64],
    ) -> Self {
        let mut columns = Vec::new();
        for (column, &time) in times.iter().enumerate() {
            columns.resize(slots_until(grid, time) as usize, column as u32);
        }
        let risk_slots = spells.map(|spells| RiskSlots::new(spells, units, grid));
        Self {
            trees,
            units,
            times: times.len(),
            columns,
            risk_slots,
        }
    }

    /// Subjects by times. With the forest's seed, each training subject gets only the trees that
    /// did not draw it, and NaN if there are none. One step is one subject in one tree.
    pub fn curves(&self, out_of_bag_seed: Option<u64>, monitor: &Monitor) -> Result<Vec<f64>> {
        let subjects = self.units.subjects();
        let mut curves = vec![0.0; subjects * self.times];
        let mut tree_counts = vec![0u32; subjects];
        // Long blocks unpack each leaf fewer times.
        let block = subjects.div_ceil(rayon::current_num_threads()).max(1);
        let blocks = curves
            .par_chunks_mut(block * self.times)
            .zip(tree_counts.par_chunks_mut(block));
        blocks
            .enumerate()
            .try_for_each(|(index, (curves, tree_counts))| {
                let first = index * block;
                let (mut leaves, mut members) = (Leaves::default(), Vec::new());
                for (number, tree) in self.trees.iter().enumerate() {
                    let copies = out_of_bag_seed.map(|seed| bootstrap(seed, number, subjects));
                    members.clear();
                    for (subject, tree_counts) in (first..).zip(tree_counts.iter_mut()) {
                        if copies.as_ref().is_none_or(|copies| copies[subject] == 0) {
                            *tree_counts += 1;
                            members.extend(
                                self.units.of(subject..subject + 1).map(|unit| unit as u32),
                            );
                        }
                    }
                    self.visit(tree, &members, &mut leaves, monitor, |unit, rises| {
                        let row = self.subject_of(unit) - first;
                        self.add(unit, rises, &mut curves[row * self.times..][..self.times]);
                    })?;
                    monitor.advance(tree_counts.len() as u64)?;
                }
                for (curve, &tree_counts) in curves.chunks_mut(self.times).zip(&*tree_counts) {
                    accumulate(curve, f64::from(tree_counts));
                }
                Ok(())
            })?;
        Ok(curves)
    }

    /// The mean of the subjects' curves, without holding them. One step is one tree.
    pub fn cohort_mean(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let members: Vec<u32> = (0..self.units.count() as u32).collect();
        let sum_tree = |leaves: &mut Leaves, tree: &Tree| {
            let mut sums = vec![0.0; self.times];
            if self.risk_slots.is_some() {
                self.visit(tree, &members, leaves, monitor, |unit, rises| {
                    self.add(unit, rises, &mut sums)
                })?;
            } else {
                self.add_by_leaf(tree, &members, leaves, &mut sums);
            }
            monitor.advance(1).map(|()| sums)
        };
        let mut mean = vec![0.0; self.times];
        for trees in self.trees.chunks(16 * rayon::current_num_threads()) {
            let sums = trees.par_iter().map_init(Leaves::default, sum_tree);
            for sums in sums.collect::<Result<Vec<_>>>()? {
                mean.iter_mut()
                    .zip(sums)
                    .for_each(|(mean, sum)| *mean += sum);
            }
        }
        accumulate(&mut mean, (self.trees.len() * self.units.subjects()) as f64);
        Ok(mean)
    }

    fn add_by_leaf(&self, tree: &Tree, members: &[u32], leaves: &mut Leaves, sums: &mut [f64]) {
        let (mut reached, mut counts) = (Vec::new(), vec![0u32; tree.nodes()]);
        tree.route(self.units, members, &mut reached);
        reached.iter().for_each(|&leaf| counts[leaf as usize] += 1);
        leaves.reset(tree);
        for (leaf, count) in (0..).zip(counts).filter(|&(_, count)| count > 0) {
            for &(column, rise) in leaves.rises(self, tree, leaf) {
                sums[column as usize] += f64::from(count) * rise;
            }
        }
    }

    /// Shows each member the rises of its leaf.
    fn visit(
        &self,
        tree: &Tree,
        members: &[u32],
        leaves: &mut Leaves,
        monitor: &Monitor,
        mut show: impl FnMut(usize, &[(u32, f64)]),
    ) -> Result<()> {
        let mut reached = Vec::new();
        leaves.reset(tree);
        for members in members.chunks(BATCH) {
            monitor.check()?;
            tree.route(self.units, members, &mut reached);
            for (&unit, &leaf) in members.iter().zip(&reached) {
                show(unit as usize, leaves.rises(self, tree, leaf));
            }
        }
        Ok(())
    }

    fn subject_of(&self, unit: usize) -> usize {
        self.risk_slots
            .as_ref()
            .map_or(unit, |risk_slots| risk_slots.subjects[unit] as usize)
    }

    #[inline(always)]
    fn add(&self, unit: usize, rises: &[(u32, f64)], sums: &mut [f64]) {
        let Some(risk_slots) = &self.risk_slots else {
            return rises
                .iter()
                .for_each(|&(column, rise)| sums[column as usize] += rise);
        };
        for slots in &risk_slots.slots[risk_slots.offsets[unit]..risk_slots.offsets[unit + 1]] {
            let later = &rises[rises.partition_point(|&(slot, _)| slot < slots.start)..];
            for &(slot, rise) in later.iter().take_while(|&&(slot, _)| slot < slots.end) {
                sums[self.columns[slot as usize] as usize] += rise;
            }
        }
    }
}

fn accumulate(sums: &mut [f64], divisor: f64) {
    let mut total = 0.0;
    for sum in sums {
        total += *sum;
        *sum = total / divisor;
    }
}

impl RiskSlots {
    /// Past its exit a subject stays at risk, with its last covariates.
    fn new(spells: &Spells, units: &Units, grid: &[f64]) -> Self {
        let mut risk_slots = Self {
            offsets: Vec::new(),
            slots: Vec::new(),
            subjects: Vec::new(),
        };
        for subject in 0..units.subjects() {
            units.pieces(spells, subject, |piece| {
                risk_slots.push(
                    piece.unit,
                    slots_until(grid, piece.start)..slots_until(grid, piece.stop),
                );
            });
            let end = units.of(subject..subject + 1).end;
            risk_slots.push(end - 1, slots_until(grid, spells.exit(subject))..u32::MAX);
            risk_slots.subjects.resize(end, subject as u32);
        }
        risk_slots.offsets.push(risk_slots.slots.len());
        risk_slots
    }

    fn push(&mut self, unit: usize, slots: Range<u32>) {
        let same_unit = self.offsets.len() > unit;
        self.offsets.resize(unit + 1, self.slots.len());
        match self.slots.last_mut() {
            Some(last) if same_unit && last.end == slots.start => last.end = slots.end,
            _ => self.slots.push(slots),
        }
    }
}

/// One tree's leaves, each unpacked when a unit first reaches it.
#[derive(Default)]
struct Leaves {
    spans: Vec<Option<(u32, u32)>>,
    /// By slot along paths, and otherwise summed by requested time.
    rises: Vec<(u32, f64)>,
    jumps: Vec<Jump>,
}

impl Leaves {
    fn reset(&mut self, tree: &Tree) {
        self.rises.clear();
        self.spans.clear();
        self.spans.resize(tree.nodes(), None);
    }

    #[inline(always)]
    fn rises(&mut self, predictor: &Predictor, tree: &Tree, leaf: u32) -> &[(u32, f64)] {
        let (first, end) =
            self.spans[leaf as usize].unwrap_or_else(|| self.unpack(predictor, tree, leaf));
        &self.rises[first as usize..end as usize]
    }

    fn unpack(&mut self, predictor: &Predictor, tree: &Tree, leaf: u32) -> (u32, u32) {
        let first = self.rises.len();
        tree.curve(leaf, &mut self.jumps);
        for (slot, rise) in rises(&self.jumps) {
            let Some(&column) = predictor.columns.get(slot as usize) else {
                break;
            };
            let place = if predictor.risk_slots.is_some() {
                slot
            } else {
                column
            };
            match self.rises[first..].last_mut() {
                Some(last) if last.0 == place => last.1 += rise,
                _ => self.rises.push((place, rise)),
            }
        }
        *self.spans[leaf as usize].insert((first as u32, self.rises.len() as u32))
    }
}
