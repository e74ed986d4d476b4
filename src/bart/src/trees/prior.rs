//! The prior on a tree's shape and rules (Chipman, George and McCulloch 2010).

use recurtrees_core::Rule;

use super::tree::MAX_LEAVES;
use super::{Ancestors, Tree, VariableWeights};

#[derive(Clone)]
pub struct TreePrior {
    split_chances: [f64; MAX_LEAVES],
    pub weights: VariableWeights,
}

impl TreePrior {
    /// A node at depth d splits with chance `base / (1 + d)^power` if any rule is left for it.
    pub fn new(base: f64, power: f64, weights: VariableWeights) -> Self {
        let split_chances = std::array::from_fn(|depth| base / (1.0 + depth as f64).powf(power));
        Self {
            split_chances,
            weights,
        }
    }

    fn rule_chance(&self, path: &Ancestors, rule: Rule) -> f64 {
        let rules = path.reach(rule.variable).rules() as f64;
        self.weights.of(rule.variable) / (self.weights.available(path) * rules)
    }

    fn leaf_chance(&self, path: &Ancestors) -> f64 {
        let may_split = self.weights.any_available(path);
        1.0 - f64::from(may_split) * self.split_chances[path.depth()]
    }

    /// The odds that the node where `path` ends has two leaves below it instead of being one,
    /// given the rule that it would split by.
    pub fn twig_odds(&self, rule: Rule, path: &mut Ancestors) -> f64 {
        let depth = path.depth();
        let odds = self.split_chances[depth] / (1.0 - self.split_chances[depth]);
        if self.weights.outlasts(depth + 1) {
            return odds * (1.0 - self.split_chances[depth + 1]).powi(2);
        }
        path.sides(rule).into_iter().fold(odds, |odds, side| {
            path.push(rule, side);
            let chance = self.leaf_chance(path);
            path.pop();
            odds * chance
        })
    }

    /// The chance of the subtree at `node`, where `path` ends.
    pub fn chance(&self, tree: &Tree, node: usize, path: &mut Ancestors) -> f64 {
        let split_chance = self.split_chances[path.depth()];
        if tree.nodes[node].is_leaf() {
            return self.leaf_chance(path);
        }
        let rule = tree.nodes[node].rule;
        let sides = path.sides(rule);
        if !Ancestors::allows(rule, sides) {
            return 0.0;
        }
        let mut chance = split_chance * self.rule_chance(path, rule);
        for (child, side) in [node + 1, tree.right(node)].into_iter().zip(sides) {
            path.push(rule, side);
            chance *= self.chance(tree, child, path);
            path.pop();
        }
        chance
    }
}
