//! A sum of trees and its Markov moves, on rows, segments or a table.

mod backfit;
mod move_rates;
mod scales;

use rand::RngExt;
use rand_distr::Exp1;
use recurtrees_core::{Monitor, Result, Stream};

use crate::trees::{
    Ancestors, Domain, Family, LeafPrior, Packed, Split, SufficientStats, Tree, TreePrior,
    VariableWeights, propose,
};
use crate::tuning::SCATTERED_ONE_IN;
pub use backfit::Backfit;
use move_rates::MoveRates;

#[derive(Clone)]
pub struct Prior {
    pub trees: usize,
    pub base: f64,
    pub power: f64,
    /// Each tree's leaves have one of these standard deviations, with the chance beside it.
    pub leaf_sds: Vec<(f64, f64)>,
    pub sparse: bool,
}

/// The data at one resolution, as the trees see it.
pub trait DataView {
    /// Whether a stump that cannot grow is worth a pass, to draw its leaf. Other trees get new
    /// leaves with each proposal.
    const REFRESHES: bool = true;

    /// Whether a rule on this variable can be added, removed or moved here.
    fn frees(&self, _variable: u16) -> bool {
        true
    }

    /// Whether a move between these trees is made here. It must not depend on their order, which
    /// keeps each resolution's chain reversible.
    fn handles(&self, _old: &Tree, _new: &Tree) -> bool {
        true
    }

    /// Applies `changes` to the cells of the last call, then tallies the cells of `splits`.
    fn update_and_tally(&mut self, changes: &[f32], splits: &[Split]) -> &[SufficientStats];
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
    /// Each tree's index in `leaf_priors`.
    scales: Vec<u8>,
    tree_prior: TreePrior,
    /// With the log of its chance.
    leaf_priors: Vec<(LeafPrior, f64)>,
    move_rates: MoveRates,
    path: Ancestors,
    backfit: Backfit,
}

impl Ensemble {
    pub fn stumps(prior: &Prior, family: Family, domains: &[Domain]) -> Self {
        let leaf_prior = |&(sd, chance): &(f64, f64)| (LeafPrior::new(family, sd), chance.ln());
        let weights = VariableWeights::equal(domains);
        Self {
            trees: vec![Tree::default(); prior.trees],
            scales: vec![(prior.leaf_sds.len() / 2) as u8; prior.trees],
            tree_prior: TreePrior::new(prior.base, prior.power, weights.clone()),
            leaf_priors: prior.leaf_sds.iter().map(leaf_prior).collect(),
            move_rates: MoveRates::new(prior, family, &weights),
            path: Ancestors::new(domains.to_vec()),
            backfit: Backfit::new(family),
        }
    }

    /// Gives a share of the stumps a random split each, and leaves from their prior, within bounds
    /// that keep f's sd near 1. Chains that start so far apart show whether they forget their start.
    pub fn scatter(&mut self, random: &mut Stream) {
        let count = self.trees.len().div_ceil(SCATTERED_ONE_IN);
        let bound = 1.5 / (count as f32).sqrt();
        for (tree, &scale) in self.trees.iter_mut().zip(&self.scales).take(count) {
            let (prior, _) = &self.leaf_priors[usize::from(scale)];
            self.path.move_to(tree, 0);
            if let Some(variable) = self.tree_prior.weights.draw(&self.path, random) {
                tree.grow(0, self.path.draw_rule(variable, random));
            }
            for node in &mut tree.nodes {
                let (value, _) = prior.draw(SufficientStats::default(), random);
                node.value = value.clamp(-bound, bound);
            }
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
        self.move_rates.follow(&self.tree_prior.weights);
        Ok(())
    }

    pub fn sweep(
        &mut self,
        data: &mut impl DataView,
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        self.sweep_over(0..self.trees.len(), 1.0, data, random, monitor)
    }

    /// Gives the listed trees `length` times their usual share of a sweep.
    pub fn sweep_over(
        &mut self,
        trees: impl Iterator<Item = usize>,
        length: f64,
        data: &mut impl DataView,
        random: &mut Stream,
        monitor: &Monitor,
    ) -> Result<()> {
        for index in trees {
            monitor.check()?;
            self.visit(index, length, data, random);
        }
        self.backfit.flush(data);
        Ok(())
    }

    /// Moves one tree for its share of a sweep. The wait for each move is one over the tree's
    /// rate, and the first starts at a random point, so that the visit ends in equilibrium.
    fn visit(&mut self, index: usize, length: f64, data: &mut impl DataView, random: &mut Stream) {
        let mut rate = self.move_rates.of(&self.trees[index]);
        let mut time =
            length * self.move_rates.share(self.scales[index]) - random.random::<f64>() / rate;
        while time > 0.0 {
            rate = self.update_tree(index, rate, data, random);
            time -= rate.recip();
        }
    }

    /// Returns the tree's new rate.
    fn update_tree<S: DataView>(
        &mut self,
        index: usize,
        rate: f64,
        data: &mut S,
        random: &mut Stream,
    ) -> f64 {
        let (old, backfit, path) = (&mut self.trees[index], &mut self.backfit, &mut self.path);
        let new = &mut backfit.proposed;
        let is_free = |variable| data.frees(variable);
        let proposal = propose(old, new, (&self.tree_prior, is_free), path, random);
        if !data.handles(old, if proposal.is_some() { new } else { old }) {
            return rate;
        }
        let prior = &self.leaf_priors[usize::from(self.scales[index])].0;
        if let Some(proposal) = proposal
            && let odds = proposal.odds(old, new, &self.tree_prior, path)
            && odds > 0.0
            && backfit.overlay(old, proposal.node, path)
        {
            let new_rate = self.move_rates.of(&backfit.proposed);
            backfit.tally_leaves(old, data);
            let moves = accepts(
                (odds * new_rate / rate).ln() + backfit.log_marginal_likelihood_ratio(prior),
                random,
            );
            if backfit.redraw_leaves(old, moves, prior, random) && moves {
                return new_rate;
            }
        } else if S::REFRESHES && old.leaves() == 1 && data.handles(old, old) {
            backfit.refresh(old, prior, data, random);
        }
        rate
    }

    pub fn variable_weights(&self) -> &[f64] {
        self.tree_prior.weights.all()
    }

    pub fn update_variable_weights(&mut self, random: &mut Stream) {
        let weights = &mut self.tree_prior.weights;
        weights.update(&self.trees, &mut self.path, random);
        self.move_rates.follow(weights);
    }
}

pub fn accepts(log_ratio: f64, random: &mut Stream) -> bool {
    log_ratio > -random.sample::<f64, _>(Exp1)
}
