//! One tree against the data, with the other trees held.

use recurtrees_core::Stream;

use super::{DataView, accepts};
use crate::trees::{
    Ancestors, Family, LeafMoments, LeafPrior, MAX_NODES, Partition, SufficientStats, Tree,
};

#[derive(Clone)]
pub struct Backfit {
    family: Family,
    pub proposed: Tree,
    partition: Partition,
    /// By node, for the current tree and the proposed one.
    leaf_tallies: [Vec<SufficientStats>; 2],
    /// By node, the change that takes a leaf of the current tree out of the data.
    removals: [f32; MAX_NODES],
    /// By cell, what the next pass over the data must apply.
    changes: Vec<f32>,
}

impl Backfit {
    pub fn new(family: Family) -> Self {
        Self {
            family,
            proposed: Tree::default(),
            partition: Partition::default(),
            leaf_tallies: Default::default(),
            removals: [0.0; _],
            changes: Vec::new(),
        }
    }

    /// Prepares to compare `old` with the proposal, which differs from it only at and below `node`,
    /// where `path` ends. Returns false if that would take too many cells.
    pub fn overlay(&mut self, old: &Tree, node: usize, path: &mut Ancestors) -> bool {
        self.partition
            .set_to_overlay([old, &self.proposed], node, path)
    }

    pub fn flush(&mut self, data: &mut impl DataView) {
        if !self.changes.is_empty() {
            data.update_and_tally(&self.changes, &[]);
            self.changes.clear();
        }
    }

    /// Draws new leaves for the same tree.
    pub fn refresh(
        &mut self,
        tree: &mut Tree,
        prior: &LeafPrior,
        data: &mut impl DataView,
        random: &mut Stream,
    ) {
        self.proposed.copy_from(tree);
        self.partition.set_to_leaves(tree);
        self.tally_leaves(tree, data);
        self.redraw_leaves(tree, false, prior, random);
    }

    /// Tallies the leaves of the tree and of its proposal, without the tree's own contribution.
    pub fn tally_leaves(&mut self, old: &Tree, data: &mut impl DataView) {
        for (tallies, tree) in self.leaf_tallies.iter_mut().zip([old, &self.proposed]) {
            tallies.clear();
            tallies.resize(tree.nodes.len(), SufficientStats::default());
        }
        for (removal, node) in self.removals.iter_mut().zip(&old.nodes) {
            if node.is_leaf() {
                *removal = self.family.change(-node.value);
            }
        }
        let cells = data.update_and_tally(&self.changes, &self.partition.splits);
        self.changes.clear();
        for (&cell, leaves) in cells.iter().zip(&self.partition.leaves) {
            let cell = self
                .family
                .after(self.removals[usize::from(leaves[0])], cell);
            for (tallies, &leaf) in self.leaf_tallies.iter_mut().zip(leaves) {
                tallies[usize::from(leaf)] += cell;
            }
        }
    }

    pub fn log_marginal_likelihood_ratio(&self, prior: &LeafPrior) -> f64 {
        let [mut old, mut new] = self.leaf_tallies.each_ref().map(Vec::as_slice);
        // Leaves that the move left alone cancel. Branches and empty leaves add nothing.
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
        let log_marginal_likelihood = |tallies: &[SufficientStats]| {
            let filled = tallies
                .iter()
                .filter(|&&tally| tally != SufficientStats::default());
            filled
                .map(|&tally| prior.log_marginal_likelihood(tally))
                .sum::<f64>()
        };
        log_marginal_likelihood(new) - log_marginal_likelihood(old)
    }

    /// Replaces the tree by its proposal or by itself, with new leaves. Returns false if Normal
    /// leaves refused their log-gamma stand-ins, which leaves the tree as it was.
    pub fn redraw_leaves(
        &mut self,
        old: &mut Tree,
        moves: bool,
        prior: &LeafPrior,
        random: &mut Stream,
    ) -> bool {
        let (new, kept) = (&mut self.proposed, usize::from(moves));
        if !moves {
            new.copy_from(old);
        }
        let mut additions = [0.0; MAX_NODES];
        for ((node, addition), &tally) in new
            .nodes
            .iter_mut()
            .zip(&mut additions)
            .zip(&self.leaf_tallies[kept])
        {
            if node.is_leaf() {
                (node.value, *addition) = prior.draw(tally, random);
            }
        }
        if self.family == Family::NormalByLogGamma {
            let correction =
                |tree: &Tree| prior.log_correction(LeafMoments::of(tree.leaf_values()));
            if !accepts(correction(new) - correction(old), random) {
                return false;
            }
        }
        self.changes
            .extend(self.partition.leaves.iter().map(|leaves| {
                let (from, to) = (usize::from(leaves[0]), usize::from(leaves[kept]));
                self.family.both(self.removals[from], additions[to])
            }));
        std::mem::swap(old, new);
        true
    }
}
