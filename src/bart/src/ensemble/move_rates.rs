//! How often each tree is moved.

use super::Prior;
use crate::trees::{Family, Tree, VariableWeights};
use crate::tuning::{RARE, STUMP_RATE};

/// Under sparsity most trees repeat a few variables, and moving them changes little. The slow part
/// is the coming and going of other variables, so trees that hold one are moved more often.
#[derive(Clone)]
pub struct MoveRates {
    /// By scale. Trees with large leaves carry the signal and move least readily.
    shares: Vec<f64>,
    /// By variable.
    rarities: Vec<f64>,
    /// A tree takes a new root by way of a single leaf, which the prior makes rare. Hurrying that
    /// along gains nothing where latents hold the chain back.
    of_stump: f64,
}

impl MoveRates {
    pub fn new(prior: &Prior, family: Family, weights: &VariableWeights) -> Self {
        let sds = &prior.leaf_sds;
        let mean_root: f64 = sds.iter().map(|(sd, chance)| chance * sd.sqrt()).sum();
        let mut rate = Self {
            shares: sds.iter().map(|(sd, _)| sd.sqrt() / mean_root).collect(),
            rarities: Vec::new(),
            of_stump: if family == Family::LogGamma {
                STUMP_RATE
            } else {
                1.0
            },
        };
        rate.follow(weights);
        rate
    }

    pub fn follow(&mut self, weights: &VariableWeights) {
        self.rarities.clear();
        self.rarities.extend(
            weights
                .all()
                .iter()
                .map(|weight| (weight + RARE).sqrt().recip()),
        );
        let mean: f64 = self
            .rarities
            .iter()
            .zip(weights.all())
            .map(|(rarity, weight)| rarity * weight)
            .sum();
        let scale = if mean > 0.0 { mean.recip() } else { 1.0 };
        self.rarities.iter_mut().for_each(|rarity| *rarity *= scale);
    }

    /// The time that a sweep gives to a tree.
    pub fn share(&self, scale: u8) -> f64 {
        self.shares[usize::from(scale)]
    }

    /// Moves in a unit of time.
    pub fn of(&self, tree: &Tree) -> f64 {
        let rarities = tree.variables().map(|variable| self.rarities[variable]);
        rarities.reduce(f64::max).unwrap_or(self.of_stump)
    }
}
