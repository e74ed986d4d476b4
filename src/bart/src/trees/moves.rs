//! Proposals for one tree's structure.

use rand::RngExt;
use recurtrees_core::{MISSING, Rule, Stream};

use super::tree::{MAX_LEAVES, Node};
use super::{Ancestors, Tree, TreePrior};
use crate::tuning::{CHANGE, GROW, NUDGE_SCALES, PRUNE};

/// A change at and below `node`.
#[derive(Clone, Copy)]
pub struct Proposal {
    pub node: usize,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Grow,
    Prune,
    Change,
    Nudge,
}

impl Proposal {
    /// The prior ratio times the proposal ratio. `path` ends at the node. Rules that are drawn
    /// from the prior cancel.
    pub fn odds(self, old: &Tree, new: &Tree, prior: &TreePrior, path: &mut Ancestors) -> f64 {
        let mut twig = |tree: &Tree| prior.twig_odds(tree.nodes[self.node].rule, path);
        match self.kind {
            Kind::Grow => twig(new) * growth_odds(old, new),
            Kind::Prune => (twig(old) * growth_odds(new, old)).recip(),
            Kind::Change => twig(new) / twig(old),
            Kind::Nudge => prior.chance(new, self.node, path) / prior.chance(old, self.node, path),
        }
    }
}

fn grow_chance(tree: &Tree) -> f64 {
    if tree.leaves() == 1 { 1.0 } else { GROW }
}

/// The nodes whose children are both leaves.
fn twigs(tree: &Tree) -> u64 {
    let leaves = tree.nodes_where(Node::is_leaf);
    !leaves & (leaves >> 1) & (leaves >> 2)
}

fn pick(mut nodes: u64, random: &mut Stream) -> Option<usize> {
    if nodes == 0 {
        return None;
    }
    for _ in 0..random.random_range(0..nodes.count_ones()) {
        nodes &= nodes - 1;
    }
    Some(nodes.trailing_zeros() as usize)
}

/// The selection odds of growing `small` into `large`.
fn growth_odds(small: &Tree, large: &Tree) -> f64 {
    PRUNE * small.leaves() as f64 / (grow_chance(small) * f64::from(twigs(large).count_ones()))
}

/// Writes a neighbour of `old` to `new`, unless the chosen move is impossible or would touch a
/// rule on a variable that is not free.
pub fn propose(
    old: &Tree,
    new: &mut Tree,
    (prior, is_free): (&TreePrior, impl Fn(u16) -> bool),
    path: &mut Ancestors,
    random: &mut Stream,
) -> Option<Proposal> {
    let (kind, candidates) = match random.random::<f64>() {
        share if share < grow_chance(old) => (Kind::Grow, old.nodes_where(Node::is_leaf)),
        share if share < GROW + PRUNE => (Kind::Prune, twigs(old)),
        share if share < GROW + PRUNE + CHANGE => (Kind::Change, twigs(old)),
        _ => (
            Kind::Nudge,
            old.nodes_where(|node| {
                let domain = path.domains().get(usize::from(node.rule.variable));
                domain.is_some_and(|domain| domain.has_many_cuts())
            }),
        ),
    };
    let node = pick(candidates, random)?;
    let present = old.nodes[node];
    if !present.is_leaf() && !is_free(present.rule.variable) {
        return None;
    }
    path.move_to(old, node);
    let rule = match kind {
        Kind::Grow if old.leaves() == MAX_LEAVES => return None,
        Kind::Grow | Kind::Change => {
            let variable = prior.weights.draw(path, random)?;
            is_free(variable).then(|| path.draw_rule(variable, random))?
        }
        Kind::Prune => present.rule,
        Kind::Nudge => nudged(present.rule, random)?,
    };
    new.copy_from(old);
    match kind {
        Kind::Grow => new.grow(node, rule),
        Kind::Prune => new.prune(node),
        Kind::Change | Kind::Nudge => new.nodes[node].rule = rule,
    }
    Some(Proposal { node, kind })
}

fn nudged(rule: Rule, random: &mut Stream) -> Option<Rule> {
    let reach = 1 << random.random_range(0..NUDGE_SCALES);
    let step: i8 = random.random_range(-reach..reach);
    let cut = rule.last().checked_add_signed(step + i8::from(step >= 0))?;
    let movable = rule.last() != MISSING && cut < MISSING - 1;
    movable.then(|| Rule::at_most(rule.variable, cut, rule.goes_left(MISSING)))
}
