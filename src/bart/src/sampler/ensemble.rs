//! Bayesian backfitting: one Metropolis-Hastings move and one draw of the leaves, tree by tree.

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use recurtrees_core::{Monitor, Result, Stream};

use crate::trees::{
    Domain, Family, LeafPrior, Packed, Partition, Path, Split, Tally, Tree, TreePrior,
    VariableWeights, propose, replant,
};

const REPLANT: f64 = 0.2;

#[derive(Clone)]
pub struct Prior {
    pub trees: usize,
    pub base: f64,
    pub power: f64,
    /// Each tree's leaves have one of these standard deviations, with the chance beside it.
    pub leaf_sds: Vec<(f64, f64)>,
    pub sparse: bool,
}

/// The data at one level, as the trees see it.
pub trait Surface {
    /// Whether a move between these trees is made at this level. It must not depend on their
    /// order, which keeps each level's chain reversible.
    fn handles(&self, old: &Tree, new: &Tree) -> bool;

    /// Applies `changes` to the cells of the last call, then tallies the cells of `splits`.
    fn update_and_tally(&mut self, changes: &[f32], splits: &[Split]) -> &[Tally];
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct EnsembleState {
    trees: Packed,
    scales: Vec<u8>,
    weights: VariableWeights,
}

#[derive(Clone)]
pub struct Ensemble {
    pub trees: Vec<Tree>,
    /// Whether some proposals are whole trees from the prior, which pays only on little data.
    pub replants: bool,
    /// Each tree's index in `leaf_priors`.
    scales: Vec<u8>,
    tree_prior: TreePrior,
    family: Family,
    /// With the log of its chance.
    leaf_priors: Vec<(LeafPrior, f64)>,
    /// A tree's mean number of moves in a sweep, by scale. Trees with large leaves carry the
    /// signal and move least readily, so they get more.
    visits: Vec<f64>,
    path: Path,
    proposed: Tree,
    partition: Partition,
    /// By node, for the current tree and the proposed one.
    leaf_tallies: [Vec<Tally>; 2],
    changes: Vec<f32>,
}

impl Ensemble {
    pub fn stumps(prior: &Prior, family: Family, domains: &[Domain]) -> Self {
        let leaf_prior = |&(sd, chance): &(f64, f64)| (LeafPrior::new(family, sd), chance.ln());
        let mean_root: f64 = prior
            .leaf_sds
            .iter()
            .map(|(sd, chance)| chance * sd.sqrt())
            .sum();
        Self {
            trees: vec![Tree::default(); prior.trees],
            replants: false,
            scales: vec![(prior.leaf_sds.len() / 2) as u8; prior.trees],
            tree_prior: TreePrior::new(prior.base, prior.power, VariableWeights::equal(domains)),
            family,
            leaf_priors: prior.leaf_sds.iter().map(leaf_prior).collect(),
            visits: prior
                .leaf_sds
                .iter()
                .map(|(sd, _)| sd.sqrt() / mean_root)
                .collect(),
            path: Path::new(domains.to_vec()),
            proposed: Tree::default(),
            partition: Partition::default(),
            leaf_tallies: Default::default(),
            changes: Vec::new(),
        }
    }

    pub fn state(&self) -> EnsembleState {
        let mut trees = Packed::default();
        trees.extend(&self.trees);
        EnsembleState {
            trees,
            scales: self.scales.clone(),
            weights: self.tree_prior.weights.clone(),
        }
    }

    pub fn restore(&mut self, state: EnsembleState) -> Result<()> {
        self.trees = state.trees.unpack(self.path.domains().len())?;
        (self.scales, self.tree_prior.weights) = (state.scales, state.weights);
        Ok(())
    }

    pub fn sweep(
        &mut self,
        surface: &mut impl Surface,
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        for index in 0..self.trees.len() {
            monitor.check()?;
            let visits = self.visits[usize::from(self.scales[index])] + random.random::<f64>();
            for _ in 0..visits as usize {
                self.update_tree(index, surface, random);
            }
        }
        if !self.changes.is_empty() {
            surface.update_and_tally(&self.changes, &[]);
            self.changes.clear();
        }
        Ok(())
    }

    pub fn update_variable_weights(&mut self, random: &mut Stream) {
        self.tree_prior
            .weights
            .update(&self.trees, &mut self.path, random);
    }

    /// Metropolis steps to a neighbouring leaf scale, given the leaves.
    pub fn update_scales(&mut self, random: &mut Stream) {
        for (tree, scale) in self.trees.iter().zip(&mut self.scales) {
            let proposed = scale.wrapping_add_signed(if random.random() { 1 } else { -1 });
            let Some(neighbour) = self.leaf_priors.get(usize::from(proposed)) else {
                continue;
            };
            let log_density = |(prior, log_chance): &(LeafPrior, f64)| {
                log_chance
                    + tree
                        .leaf_values()
                        .map(|value| prior.log_density(value))
                        .sum::<f64>()
            };
            if accepts(
                log_density(neighbour) - log_density(&self.leaf_priors[usize::from(*scale)]),
                random,
            ) {
                *scale = proposed;
            }
        }
    }

    /// Adds a constant to one tree and takes it from another, which leaves f as it is. The data
    /// pin each tree down given the others, so without this a tree's level, and with it its
    /// scale, would move only in tiny steps.
    pub fn exchange_levels(&mut self, random: &mut Stream) {
        for first in 0..self.trees.len() {
            let second = random.random_range(0..self.trees.len());
            let Ok([up, down]) = self.trees.get_disjoint_mut([first, second]) else {
                continue;
            };
            let priors =
                [first, second].map(|tree| &self.leaf_priors[usize::from(self.scales[tree])].0);
            let log_density = |shift: f32| {
                let raised = up
                    .leaf_values()
                    .map(|value| priors[0].log_density(value + shift));
                let lowered = down
                    .leaf_values()
                    .map(|value| priors[1].log_density(value - shift));
                raised.chain(lowered).sum::<f64>()
            };
            let precision = priors[0].precision * up.leaves() as f64
                + priors[1].precision * down.leaves() as f64;
            let shift = (2.0 * random.sample::<f64, _>(StandardNormal) / precision.sqrt()) as f32;
            if accepts(log_density(shift) - log_density(0.0), random) {
                up.nodes.iter_mut().for_each(|node| node.value += shift);
                down.nodes.iter_mut().for_each(|node| node.value -= shift);
            }
        }
    }

    fn update_tree(&mut self, index: usize, surface: &mut impl Surface, random: &mut Stream) {
        let (old, new, path) = (&self.trees[index], &mut self.proposed, &mut self.path);
        let proposal = match self.replants && random.random_bool(REPLANT) {
            true => replant(new, &self.tree_prior, path, random),
            false => propose(old, new, &self.tree_prior, path, random),
        };
        if !surface.handles(old, if proposal.is_some() { new } else { old }) {
            return;
        }
        let odds = proposal.map_or(0.0, |proposal| {
            proposal.odds(old, new, &self.tree_prior, path)
        });
        if odds > 0.0 {
            self.partition.set_to_overlay([old, new], path);
        } else if surface.handles(old, old) {
            new.copy_from(old);
            self.partition.set_to_leaves(old);
        } else {
            return;
        }
        self.tally_leaves(index, surface);

        let prior = self.leaf_priors[usize::from(self.scales[index])].0;
        let moves = odds > 0.0 && accepts(odds.ln() + self.log_evidence_ratio(&prior), random);
        self.redraw_leaves(index, moves, &prior, random);
    }

    /// Tallies the leaves of the tree and of its proposal, without the tree's own contribution.
    fn tally_leaves(&mut self, index: usize, surface: &mut impl Surface) {
        let old = &self.trees[index];
        for (tallies, tree) in self.leaf_tallies.iter_mut().zip([old, &self.proposed]) {
            tallies.clear();
            tallies.resize(tree.nodes.len(), Tally::default());
        }
        let cells = surface.update_and_tally(&self.changes, &self.partition.splits);
        for (&cell, leaves) in cells.iter().zip(&self.partition.leaves) {
            let cell = self
                .family
                .without(old.nodes[usize::from(leaves[0])].value, cell);
            for (tallies, &leaf) in self.leaf_tallies.iter_mut().zip(leaves) {
                tallies[usize::from(leaf)] += cell;
            }
        }
    }

    fn log_evidence_ratio(&self, prior: &LeafPrior) -> f64 {
        let [mut old, mut new] = self.leaf_tallies.each_ref().map(Vec::as_slice);
        // Leaves that the move left alone cancel. Branches and empty leaves have no evidence.
        while let ([a, old_rest @ ..], [b, new_rest @ ..]) = (old, new)
            && a == b
        {
            (old, new) = (old_rest, new_rest);
        }
        while let ([old_rest @ .., a], [new_rest @ .., b]) = (old, new)
            && a == b
        {
            (old, new) = (old_rest, new_rest);
        }
        let log_evidence = |tallies: &[Tally]| {
            let filled = tallies.iter().filter(|&&tally| tally != Tally::default());
            filled.map(|&tally| prior.log_evidence(tally)).sum::<f64>()
        };
        log_evidence(new) - log_evidence(old)
    }

    /// Replaces the tree by its proposal or by itself, with new leaves, and notes the changes
    /// that the next pass over the data must apply.
    fn redraw_leaves(&mut self, index: usize, moves: bool, prior: &LeafPrior, random: &mut Stream) {
        let (old, new, kept) = (
            &mut self.trees[index],
            &mut self.proposed,
            usize::from(moves),
        );
        if !moves {
            new.copy_from(old);
        }
        for (node, &tally) in new.nodes.iter_mut().zip(&self.leaf_tallies[kept]) {
            if node.is_leaf() {
                node.value = prior.draw(tally, random);
            }
        }
        self.changes.clear();
        if self.family == Family::NormalByLogGamma {
            let correction = |tree: &Tree| {
                tree.leaf_values()
                    .map(|value| prior.log_correction(value))
                    .sum::<f64>()
            };
            if !accepts(correction(new) - correction(old), random) {
                return;
            }
        }
        self.changes
            .extend(self.partition.leaves.iter().map(|leaves| {
                let (from, to) = (usize::from(leaves[0]), usize::from(leaves[kept]));
                self.family
                    .change(new.nodes[to].value - old.nodes[from].value)
            }));
        std::mem::swap(old, new);
    }
}

pub fn accepts(log_ratio: f64, random: &mut Stream) -> bool {
    log_ratio > -random.sample::<f64, _>(Exp1)
}
