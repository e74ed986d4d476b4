//! How often the trees use each variable, and each pair.

use std::collections::BTreeMap;

use super::Draws;
use crate::trees::Tree;

#[derive(Default)]
pub struct SplitCounts {
    /// `[draw][variable]`.
    pub splits: Vec<u32>,
    /// For each pair with one split below the other: the total over draws of such pairs of splits,
    /// and the number of draws with any.
    pub pairs: BTreeMap<(u16, u16), (u32, u32)>,
}

fn nested_pairs(tree: &Tree, node: usize, above: &mut Vec<u16>, pairs: &mut Vec<(u16, u16)>) {
    if tree.nodes[node].is_leaf() {
        return;
    }
    let variable = tree.nodes[node].rule.variable;
    let others = above.iter().filter(|&&other| other != variable);
    pairs.extend(others.map(|&other| (other.min(variable), other.max(variable))));
    above.push(variable);
    nested_pairs(tree, node + 1, above, pairs);
    nested_pairs(tree, tree.right(node), above, pairs);
    above.pop();
}

impl Draws {
    pub fn split_counts(&self, variables: usize) -> SplitCounts {
        let mut counts = SplitCounts {
            splits: vec![0; self.count() * variables],
            ..SplitCounts::default()
        };
        for (draw, splits) in counts.splits.chunks_mut(variables).enumerate() {
            let mut pairs = Vec::new();
            for tree in self.trees(draw) {
                tree.variables().for_each(|variable| splits[variable] += 1);
                nested_pairs(tree, 0, &mut Vec::new(), &mut pairs);
            }
            pairs.sort_unstable();
            for same in pairs.chunk_by(PartialEq::eq) {
                let (total, draws) = counts.pairs.entry(same[0]).or_default();
                (*total, *draws) = (*total + same.len() as u32, *draws + 1);
            }
        }
        counts
    }
}
