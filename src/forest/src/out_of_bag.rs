//! Scores of the ensemble on the subjects that each tree did not draw.

use rand::seq::SliceRandom;
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use crate::bootstrap::{Purpose, bootstrap, tree_stream};
use crate::ranking::Outcomes;
use crate::tree::Tree;
use crate::units::Units;

/// Out-of-bag units whose permuted paths are followed together.
const ROUTED_TOGETHER: usize = 512;

/// A forest with its training data. One step is one tree.
pub struct OutOfBag<'a> {
    pub trees: &'a [Tree<'a>],
    pub units: &'a Units,
    pub outcomes: Outcomes<'a>,
    pub seed: u64,
}

/// One tree's out-of-bag units, ascending, with their leaves' risks.
struct LeafRisks {
    members: Vec<u32>,
    values: Vec<f32>,
}

/// Each unit's risks summed over trees, in the trees' order.
#[derive(Clone)]
struct RiskSums(Vec<(f64, u32)>);

impl RiskSums {
    fn add(&mut self, risks: &LeafRisks) {
        for (&unit, &risk) in risks.members.iter().zip(&risks.values) {
            let (sum, trees) = &mut self.0[unit as usize];
            *sum += f64::from(risk);
            *trees += 1;
        }
    }

    /// NaN for a unit that every tree drew.
    fn means(&self, shift: impl Fn(usize) -> f64) -> Vec<f64> {
        let mean =
            |(unit, &(sum, trees)): (usize, &(f64, u32))| (sum + shift(unit)) / f64::from(trees);
        self.0.iter().enumerate().map(mean).collect()
    }
}

impl OutOfBag<'_> {
    /// The concordance of the first `sizes[k]` trees, for ascending `sizes`.
    pub fn concordances(&self, sizes: &[usize], monitor: &Monitor) -> Result<Vec<f64>> {
        let mut sums = RiskSums(vec![(0.0, 0); self.units.count()]);
        let mut concordances = Vec::new();
        for batch in self.batches() {
            let route = |tree| monitor.advance(1).map(|()| self.leaf_risks(tree));
            let risks: Vec<LeafRisks> = batch
                .clone()
                .into_par_iter()
                .map(route)
                .collect::<Result<_>>()?;
            let mut stages = Vec::new();
            for (tree, risks) in batch.zip(risks) {
                sums.add(&risks);
                if sizes.contains(&(tree + 1)) {
                    stages.push(sums.means(|_| 0.0));
                }
            }
            let score =
                |risks: Vec<f64>| monitor.check().map(|()| self.outcomes.concordance(&risks));
            concordances.extend(
                stages
                    .into_par_iter()
                    .map(score)
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        Ok(concordances)
    }

    /// For each variable, the fall in concordance when every tree sees it shuffled among its
    /// out-of-bag units.
    pub fn importance(&self, shuffle_seed: u64, monitor: &Monitor) -> Result<Vec<f64>> {
        let variables = self.units.variables.len();
        if variables == 0 {
            return Ok(Vec::new());
        }
        let mut sums = RiskSums(vec![(0.0, 0); self.units.count()]);
        let mut shifts = vec![0f32; self.units.count() * variables];
        for batch in self.batches() {
            let shuffle = |tree| {
                monitor.check()?;
                let risks = self.leaf_risks(tree);
                let mut donors = risks.members.clone();
                donors.shuffle(&mut tree_stream(shuffle_seed, tree, Purpose::Permutation));
                Ok((risks, donors))
            };
            let shuffled: Vec<_> = batch
                .clone()
                .into_par_iter()
                .map(shuffle)
                .collect::<Result<_>>()?;
            // Few and long tasks, so that a deep tree stays in the cache while it is in use.
            let length = self
                .units
                .count()
                .div_ceil(2 * rayon::current_num_threads());
            let tasks = shifts.par_chunks_mut(length * variables).enumerate();
            tasks.for_each(|(task, shifts)| {
                for (tree, (risks, donors)) in self.trees[batch.clone()].iter().zip(&shuffled) {
                    self.add_shifts(tree, risks, donors, task * length, shifts);
                }
            });
            shuffled.iter().for_each(|(risks, _)| sums.add(risks));
            monitor.advance(batch.len() as u64)?;
        }
        let intact = self.outcomes.concordance(&sums.means(|_| 0.0));
        let fall = |variable| {
            monitor.check()?;
            let risks = sums.means(|unit| f64::from(shifts[unit * variables + variable]));
            Ok(intact - self.outcomes.concordance(&risks))
        };
        (0..variables).into_par_iter().map(fall).collect()
    }

    /// Adds what each variable's shuffle changes in the tree's risks to `shifts[unit][variable]`,
    /// whose units start at `first`.
    fn add_shifts(
        &self,
        tree: &Tree,
        risks: &LeafRisks,
        donors: &[u32],
        first: usize,
        shifts: &mut [f32],
    ) {
        let variables = self.units.variables.len();
        let place = |unit| {
            risks
                .members
                .partition_point(|&member| (member as usize) < unit)
        };
        let end = place(first + shifts.len() / variables);
        for start in (place(first)..end).step_by(ROUTED_TOGETHER) {
            let own = start..end.min(start + ROUTED_TOGETHER);
            let (members, intact) = (&risks.members[own.clone()], &risks.values[own.clone()]);
            for (path, leaf) in self.permuted_paths(tree, members, &donors[own]) {
                let row = members[path.member as usize] as usize - first;
                shifts[row * variables + path.variable as usize] +=
                    tree.risk(leaf) - intact[path.member as usize];
            }
        }
    }

    /// The leaf that each member reaches with one variable taken from its donor, for the variables
    /// where that changes the leaf. Only variables on a member's own path can, so the cost does
    /// not grow with their number.
    fn permuted_paths(
        &self,
        tree: &Tree,
        members: &[u32],
        donors: &[u32],
    ) -> impl Iterator<Item = (PermutedPath, u32)> {
        // Donors lie all over the memory, so each member and its donor are first put side by side.
        let pairs = members
            .iter()
            .zip(donors)
            .flat_map(|(&member, &donor)| [member, donor]);
        let (units, variables) = (self.units.gathered(pairs), self.units.variables.len());
        let (mut permuted_paths, mut nodes) = (Vec::new(), Vec::new());
        let mut taken = vec![false; members.len() * variables];
        let mut descending: Vec<_> = (0..members.len() as u32)
            .map(|member| (member, tree.split(0)))
            .collect();
        descending.retain(|(_, split)| split.left != 0);
        // Level by level, so that no step waits for the one before or branches.
        while !descending.is_empty() {
            let (mut found, mut kept) = (permuted_paths.len(), 0);
            permuted_paths.resize(found + descending.len(), PermutedPath::default());
            nodes.resize(permuted_paths.len(), 0);
            for index in 0..descending.len() {
                let (member, split) = descending[index];
                let variable = split.rule.variable;
                let child = |unit| tree.child(&units, split, unit);
                let (own, node) = (child(2 * member), child(2 * member + 1));
                let taken = &mut taken[member as usize * variables + usize::from(variable)];
                (permuted_paths[found], nodes[found]) = (PermutedPath { member, variable }, node);
                found += usize::from((node != own) & !*taken);
                *taken |= node != own;
                descending[kept] = (member, tree.split(own));
                kept += usize::from(descending[kept].1.left != 0);
            }
            descending.truncate(kept);
            permuted_paths.truncate(found);
            nodes.truncate(found);
        }
        tree.descend(&units, &mut nodes, |place, variable| {
            2 * permuted_paths[place].member + u32::from(variable == permuted_paths[place].variable)
        });
        permuted_paths.into_iter().zip(nodes)
    }

    /// Enough trees to keep every thread busy, and few enough to hold their risks.
    fn batches(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let size = ((1 << 20) / self.units.count().max(1)).max(2 * rayon::current_num_threads());
        let trees = self.trees.len();
        (0..trees)
            .step_by(size)
            .map(move |first| first..trees.min(first + size))
    }

    fn leaf_risks(&self, tree: usize) -> LeafRisks {
        let copies = self
            .units
            .spread(bootstrap(self.seed, tree, self.units.subjects()));
        let (mut members, mut count) = (vec![0; copies.len()], 0);
        for (unit, copies) in (0..).zip(copies) {
            members[count] = unit;
            count += usize::from(copies == 0);
        }
        members.truncate(count);
        let mut leaves = Vec::new();
        self.trees[tree].route(self.units, &members, &mut leaves);
        let values = leaves
            .into_iter()
            .map(|leaf| self.trees[tree].risk(leaf))
            .collect();
        LeafRisks { members, values }
    }
}

/// A member's way down a tree with one variable taken from its donor.
#[derive(Clone, Copy, Default)]
struct PermutedPath {
    member: u32,
    variable: u16,
}
