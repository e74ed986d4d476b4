//! Moves that leave f as it is, and so need no pass over the data.

use rand::RngExt;
use rand_distr::StandardNormal;
use recurtrees_core::Stream;

use super::{Ensemble, accepts};
use crate::trees::{LeafMoments, LeafPrior};

impl Ensemble {
    pub fn update_intercepts_and_scales(&mut self, random: &mut Stream) {
        if self.leaf_priors.len() < 2 {
            return;
        }
        let mut moments: Vec<_> = self
            .trees
            .iter()
            .map(|tree| LeafMoments::of(tree.leaf_values()))
            .collect();
        self.exchange_intercepts(&mut moments, random);
        self.update_scales(&moments, random);
    }

    /// Adds a constant to one tree and takes it from another. The data pin each tree down given
    /// the others, so without this a tree's intercept, and with it its scale, would move only in tiny
    /// steps.
    fn exchange_intercepts(&mut self, moments: &mut [LeafMoments], random: &mut Stream) {
        for up in 0..self.trees.len() {
            let down = random.random_range(0..self.trees.len() as u32) as usize;
            if up == down {
                continue;
            }
            let priors = [up, down].map(|tree| &self.leaf_priors[usize::from(self.scales[tree])].0);
            let old = [moments[up], moments[down]];
            let precision =
                priors[0].precision * old[0].leaves + priors[1].precision * old[1].leaves;
            let shift = (2.0 * random.sample::<f64, _>(StandardNormal) / precision.sqrt()) as f32;
            let factor = f64::from(shift.exp());
            let new = [
                old[0].shifted(shift, factor),
                old[1].shifted(-shift, factor.recip()),
            ];
            let log_density = |pair: [LeafMoments; 2]| {
                priors[0].log_density(pair[0]) + priors[1].log_density(pair[1])
            };
            if accepts(log_density(new) - log_density(old), random) {
                [moments[up], moments[down]] = new;
                self.trees[up].shift(shift);
                self.trees[down].shift(-shift);
            }
        }
    }

    /// A Metropolis-Hastings step that adds `shift` to a tree's leaves, if their prior agrees. The
    /// caller takes it from another term.
    pub fn try_shift(&mut self, tree: usize, shift: f32, random: &mut Stream) -> bool {
        let prior = &self.leaf_priors[usize::from(self.scales[tree])].0;
        let old = LeafMoments::of(self.trees[tree].leaf_values());
        let new = old.shifted(shift, shift.exp().into());
        let moves = accepts(prior.log_density(new) - prior.log_density(old), random);
        if moves {
            self.trees[tree].shift(shift);
        }
        moves
    }

    /// Metropolis steps to a neighbouring leaf scale, given the leaves.
    fn update_scales(&mut self, moments: &[LeafMoments], random: &mut Stream) {
        for (&moments, scale) in moments.iter().zip(&mut self.scales) {
            let proposed = scale.wrapping_add_signed(if random.random() { 1 } else { -1 });
            let Some(neighbour) = self.leaf_priors.get(usize::from(proposed)) else {
                continue;
            };
            let log_density =
                |(prior, log_chance): &(LeafPrior, f64)| log_chance + prior.log_density(moments);
            let current = &self.leaf_priors[usize::from(*scale)];
            if accepts(log_density(neighbour) - log_density(current), random) {
                *scale = proposed;
            }
        }
    }
}
