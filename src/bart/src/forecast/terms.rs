//! One draw of f as a sum of terms, sorted by how often a simulation changes their value.

use std::collections::BTreeMap;

use recurtrees_core::Rule;

use crate::layout::{CLOCK_VARIABLES, Layout, Variable};
use crate::posterior::{Draws, Posterior};
use crate::simd::{Lanes, WORD, Word};
use crate::trees::Tree;

/// One variable's bins for the lanes of a word.
pub type Column = [u8; WORD];

pub const TIME: usize = Variable::Time as usize;
pub const SINCE: usize = Variable::SinceEvent as usize;
pub const COUNT: usize = Variable::PriorEvents as usize;
pub const IN_STAY: usize = Variable::InStay as usize;

/// A value that is added wherever all of its rules send a lane left.
pub struct Term {
    pub value: f32,
    /// These hold from one event to the next.
    pub steady: Vec<Rule>,
    pub timed: Vec<Rule>,
}

#[inline(always)]
pub fn lanes_where(simd: impl Lanes, rules: &[Rule], columns: &[Column]) -> u64 {
    let mut lanes = u64::MAX;
    for &rule in rules {
        lanes &= simd.goes_left(rule, &columns[usize::from(rule.variable)]);
    }
    lanes
}

#[inline(always)]
pub fn add_where<S: Lanes>(simd: S, f: &mut Word, lanes: u64, value: f32) {
    let value = simd.splat_f32s(value);
    for (index, part) in S::as_mut_simd_f32s(&mut f.0).0.iter_mut().enumerate() {
        let chosen = simd.lane_mask(lanes >> (index * S::F32_LANES));
        *part = simd.select_f32s(chosen, simd.add_f32s(*part, value), *part);
    }
}

#[inline(always)]
pub fn add_steady(simd: impl Lanes, mut f: Word, terms: &[Term], columns: &[Column]) -> Word {
    for term in terms {
        let lanes = lanes_where(simd, &term.steady, columns);
        add_where(simd, &mut f, lanes, term.value);
    }
    f
}

#[derive(Default)]
pub struct Model {
    pub fixed: Vec<Term>,
    pub by_count: Vec<Term>,
    pub by_time: Vec<Term>,
}

/// The stretches of one time axis between the cuts that a draw uses.
pub struct Steps {
    pub of_bin: [u8; 256],
    /// Infinite from the last step on.
    pub ends: [f64; 256],
}

impl Steps {
    fn new<'a>(variable: usize, cuts: &[f64], trees: impl Iterator<Item = &'a Tree>) -> Self {
        let mut used = [false; 256];
        for node in trees.flat_map(|tree| &tree.nodes) {
            used[usize::from(node.rule.last())] |= usize::from(node.rule.variable) == variable;
        }
        let (mut of_bin, mut ends, mut step) = ([0; 256], [f64::INFINITY; 256], 0);
        for (bin, &cut) in cuts.iter().enumerate() {
            if used[bin] {
                ends[usize::from(step)] = cut;
                step += 1;
            }
            of_bin[bin + 1] = step;
        }
        Self { of_bin, ends }
    }
}

/// Rules on the two time axes refer to steps, not to bins.
pub struct Dynamics {
    /// The event model, then the death model if there is one.
    pub models: Vec<Model>,
    /// Its ends are positions on the clock.
    pub time: Steps,
    pub since: Steps,
    /// The covariates that `by_count` and `by_time` read, other than formulas of the count.
    pub covariates: Vec<usize>,
}

impl Dynamics {
    pub fn new(posterior: &Posterior, draw: usize) -> Self {
        let Layout {
            clock,
            time_cuts,
            since_cuts,
            ..
        } = &posterior.layout;
        let trees = || posterior.outcomes().flat_map(|draws| draws.trees(draw));
        let mut dynamics = Self {
            models: Vec::new(),
            time: Steps::new(TIME, time_cuts, trees()),
            since: Steps::new(SINCE, since_cuts, trees()),
            covariates: Vec::new(),
        };
        for end in &mut dynamics.time.ends {
            *end = clock.last_end(clock.position(*end));
        }
        for draws in posterior.outcomes() {
            dynamics.add_model(draws, draw, &posterior.formula_covariates);
        }
        dynamics.covariates.sort_unstable();
        dynamics.covariates.dedup();
        dynamics
    }

    fn add_model(&mut self, draws: &Draws, draw: usize, formula_covariates: &[usize]) {
        let mut sums = BTreeMap::from([(Vec::new(), draws.offset.into())]);
        let on_steps = |rule: Rule| {
            let span = match usize::from(rule.variable) {
                TIME => self.time.of_bin[usize::from(rule.span)],
                SINCE => self.since.of_bin[usize::from(rule.span)],
                _ => rule.span,
            };
            Rule { span, ..rule }
        };
        for tree in draws.trees(draw) {
            add_terms(tree, &on_steps, &mut sums);
        }
        let fixed_covariate = |rule: &Rule| {
            let covariate = usize::from(rule.variable).checked_sub(CLOCK_VARIABLES);
            covariate.filter(|covariate| !formula_covariates.contains(covariate))
        };
        let mut model = Model::default();
        for (rules, value) in sums {
            let is_timed = |rule: &Rule| [TIME, SINCE, IN_STAY].contains(&rule.variable.into());
            let (timed, steady): (Vec<_>, Vec<_>) = rules.iter().copied().partition(is_timed);
            let terms = if rules.iter().all(|rule| fixed_covariate(rule).is_some()) {
                &mut model.fixed
            } else {
                self.covariates
                    .extend(steady.iter().filter_map(fixed_covariate));
                match timed.is_empty() {
                    true => &mut model.by_count,
                    false => &mut model.by_time,
                }
            };
            terms.push(Term {
                value: value as f32,
                steady,
                timed,
            });
        }
        self.models.push(model);
    }
}

/// Each term's value, by its sorted rules.
pub type TermSums = BTreeMap<Vec<Rule>, f64>;

/// A tree is its rightmost leaf, plus a term for each left turn. Equal terms are merged.
pub fn add_terms(tree: &Tree, recode: &impl Fn(Rule) -> Rule, sums: &mut TermSums) {
    add_left_turns(tree, 0, recode, &mut Vec::new(), sums);
    *sums.entry(Vec::new()).or_default() += f64::from(rightmost_value(tree, 0));
}

fn add_left_turns(
    tree: &Tree,
    node: usize,
    recode: &impl Fn(Rule) -> Rule,
    above: &mut Vec<Rule>,
    sums: &mut TermSums,
) {
    if tree.nodes[node].is_leaf() {
        return;
    }
    let left = recode(tree.nodes[node].rule);
    above.push(left);
    let mut rules = above.clone();
    rules.sort_unstable();
    let step = rightmost_value(tree, node + 1) - rightmost_value(tree, node);
    *sums.entry(rules).or_default() += f64::from(step);
    add_left_turns(tree, node + 1, recode, above, sums);
    above.pop();
    above.push(Rule {
        first: left.last().wrapping_add(1),
        span: 254u8.wrapping_sub(left.span),
        ..left
    });
    add_left_turns(tree, tree.right(node), recode, above, sums);
    above.pop();
}

fn rightmost_value(tree: &Tree, mut node: usize) -> f32 {
    while !tree.nodes[node].is_leaf() {
        node = tree.right(node);
    }
    tree.nodes[node].value
}
