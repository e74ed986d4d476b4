//! A tree of fixed shape with a weak prior of its own, which sparsity cannot shut out.

use recurtrees_core::Stream;

use crate::ensemble::{Backfit, DataView};
use crate::trees::{Family, LeafPrior, Tree};

/// Any effect that a trial could credibly show lies well within two such leaves' difference.
const LEAF_SD: f64 = 1.0;

#[derive(Clone)]
pub struct MainEffect {
    pub tree: Tree,
    prior: LeafPrior,
    backfit: Backfit,
}

impl MainEffect {
    pub fn new(tree: Tree, family: Family) -> Self {
        Self {
            tree,
            prior: LeafPrior::new(family, LEAF_SD),
            backfit: Backfit::new(family),
        }
    }

    /// Draws the leaves, if this view of the data is the one that holds their variable.
    pub fn update(&mut self, data: &mut impl DataView, random: &mut Stream) {
        if data.handles(&self.tree, &self.tree) {
            self.backfit
                .refresh(&mut self.tree, &self.prior, data, random);
            self.backfit.flush(data);
        }
    }
}
