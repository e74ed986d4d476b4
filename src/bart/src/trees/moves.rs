//! Proposals for one tree's structure.

use rand::RngExt;
use recurtrees_core::{MISSING, Rule, Stream};

use super::tree::MAX_LEAVES;
use super::{Path, Tree, TreePrior};

/// Nudges take the rest.
const GROW: f64 = 0.25;
const PRUNE: f64 = 0.25;
const CHANGE: f64 = 0.25;
/// A nudge moves a cut by up to 2^k bins, with k below this.
const NUDGE_SCALES: u32 = 5;

pub enum Proposal {
    Replant,
    Edit(Edit),
}

/// A change at and below `node`.
pub struct Edit {
    node: usize,
    /// The chance of choosing the reverse move and its node, over that of this one.
    selection_odds: f64,
    drawn: Option<Rule>,
    discarded: Option<Rule>,
}

impl Proposal {
    /// The prior ratio times the proposal ratio. `path` is as [`propose`] left it.
    pub fn odds(&self, old: &Tree, new: &Tree, prior: &TreePrior, path: &mut Path) -> f64 {
        let Self::Edit(edit) = self else { return 1.0 };
        let new_chance = prior.chance(new, edit.node, path);
        if new_chance == 0.0 {
            return 0.0;
        }
        let prior_odds = new_chance / prior.chance(old, edit.node, path);
        let chance = |rule: Option<Rule>| rule.map_or(1.0, |rule| prior.rule_chance(path, rule));
        prior_odds * edit.selection_odds * chance(edit.discarded) / chance(edit.drawn)
    }
}

fn grow_chance(tree: &Tree) -> f64 {
    if tree.leaves() == 1 { 1.0 } else { GROW }
}

/// Bit `i` is set if node `i` qualifies.
fn nodes_where(tree: &Tree, qualifies: impl Fn(usize) -> bool) -> u64 {
    (0..tree.nodes.len()).fold(0, |nodes, node| nodes | u64::from(qualifies(node)) << node)
}

fn twigs(tree: &Tree) -> u64 {
    nodes_where(tree, |node| tree.is_twig(node))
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

/// Writes a whole new tree from the prior to `new`.
pub fn replant(
    new: &mut Tree,
    prior: &TreePrior,
    path: &mut Path,
    random: &mut Stream,
) -> Option<Proposal> {
    prior
        .draw_tree(new, path, random)
        .then_some(Proposal::Replant)
}

/// Writes a neighbour of `old` to `new`, unless the chosen move is impossible.
pub fn propose(
    old: &Tree,
    new: &mut Tree,
    prior: &TreePrior,
    path: &mut Path,
    random: &mut Stream,
) -> Option<Proposal> {
    new.copy_from(old);
    let kind = random.random::<f64>();
    let grows = kind < grow_chance(old);
    let candidates = if grows {
        nodes_where(old, |node| {
            old.nodes[node].is_leaf() && old.leaves() < MAX_LEAVES
        })
    } else if kind < GROW + PRUNE + CHANGE {
        twigs(old)
    } else {
        nodes_where(old, |node| {
            let node = old.nodes[node];
            !node.is_leaf() && path.domains()[usize::from(node.rule.variable)].has_many_cuts()
        })
    };
    let node = pick(candidates, random)?;
    path.move_to(old, node);
    let rule = old.nodes[node].rule;
    let mut edit = Edit {
        node,
        selection_odds: 1.0,
        drawn: None,
        discarded: None,
    };
    if grows {
        edit.drawn = prior.draw_rule(path, random);
        new.grow(node, edit.drawn?);
        edit.selection_odds = growth_odds(old, new);
    } else if kind < GROW + PRUNE {
        edit.discarded = Some(rule);
        new.prune(node);
        edit.selection_odds = growth_odds(new, old).recip();
    } else if kind < GROW + PRUNE + CHANGE {
        (edit.drawn, edit.discarded) = (prior.draw_rule(path, random), Some(rule));
        new.nodes[node].rule = edit.drawn?;
    } else {
        new.nodes[node].rule = nudged(rule, random)?;
    }
    Some(Proposal::Edit(edit))
}

fn nudged(rule: Rule, random: &mut Stream) -> Option<Rule> {
    let reach = 1 << random.random_range(0..NUDGE_SCALES);
    let step: i8 = random.random_range(-reach..reach);
    let cut = rule.last().checked_add_signed(step + i8::from(step >= 0))?;
    let movable = rule.last() != MISSING && cut < MISSING - 1;
    movable.then(|| Rule::at_most(rule.variable, cut, rule.goes_left(MISSING)))
}
