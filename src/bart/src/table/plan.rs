//! Which variables and trees a table covers.

use rand::seq::SliceRandom;
use recurtrees_core::{MISSING, Rule, Stream};

use crate::trees::{Domain, Tree};

/// One variable's bins, merged into classes: a class ends at each of the ascending `ends`, and
/// the last takes the rest.
#[derive(Clone)]
pub struct Axis {
    pub variable: usize,
    pub ends: Vec<u8>,
    /// Whether every bin is a class, so that any rule can be scored.
    pub free: bool,
    /// The last observed bin.
    last: u8,
    categorical: bool,
}

impl Axis {
    fn new(variable: usize, domain: Domain, free: bool) -> Self {
        let last = domain.last_bin();
        let first_end = if free { 0 } else { last };
        Self {
            variable,
            ends: (first_end..last + u8::from(domain.has_missing())).collect(),
            free,
            last,
            categorical: domain.is_categorical(),
        }
    }

    pub fn classes(&self) -> usize {
        self.ends.len() + 1
    }

    /// A bin of the class.
    pub fn example(&self, class: usize) -> u8 {
        match self.ends.get(class) {
            Some(&end) => end,
            None if self.ends.last() == Some(&self.last) => MISSING,
            None => self.last,
        }
    }

    /// Parts the bins that the rule parts.
    fn respect(&mut self, rule: Rule) {
        let before_level = rule.last().checked_sub(1).filter(|_| self.categorical);
        for end in before_level.into_iter().chain([rule.last()]) {
            if let Err(place) = self.ends.binary_search(&end)
                && end < self.last
            {
                self.ends.insert(place, end);
            }
        }
    }
}

/// A few free variables, and trees whose other rules are few enough to tabulate as well.
///
/// Moves on the table change only rules on free variables. The choice of a plan does not depend
/// on those rules, so the same plan is as likely after the moves as before.
pub struct TablePlan {
    pub axes: Vec<Axis>,
    pub trees: Vec<usize>,
}

impl TablePlan {
    /// Takes the variables of `wanted`, and then trees in random order, that fit in `most_cells`.
    /// Trees must use only `visible` variables.
    pub fn choose(
        wanted: impl Iterator<Item = usize>,
        (trees, domains): (&[Tree], &[Domain]),
        visible: impl Fn(usize) -> bool,
        most_cells: usize,
        random: &mut Stream,
    ) -> Self {
        let mut plan = Self {
            axes: Vec::new(),
            trees: Vec::new(),
        };
        for variable in wanted.filter(|&variable| visible(variable)) {
            let axis = Axis::new(variable, domains[variable], true);
            // Room is left for the trees' other rules.
            let room = if plan.axes.is_empty() {
                most_cells
            } else {
                most_cells / 4
            };
            if !plan.is_free(variable) && plan.cells() * axis.classes() <= room {
                plan.axes.push(axis);
            }
        }
        let mut order: Vec<usize> = (0..trees.len()).collect();
        order.shuffle(random);
        for index in order {
            if trees[index].variables().all(&visible) {
                plan.admit(index, &trees[index], domains, most_cells);
            }
        }
        plan
    }

    fn admit(&mut self, index: usize, tree: &Tree, domains: &[Domain], most_cells: usize) {
        let mut axes = self.axes.clone();
        for rule in self.fixed_rules(tree) {
            let variable = usize::from(rule.variable);
            let known = axes.iter().position(|axis| axis.variable == variable);
            let place = known.unwrap_or_else(|| {
                axes.push(Axis::new(variable, domains[variable], false));
                axes.len() - 1
            });
            axes[place].respect(rule);
        }
        if cells(&axes) <= most_cells {
            self.axes = axes;
            self.trees.push(index);
        }
    }

    pub fn cells(&self) -> usize {
        cells(&self.axes)
    }

    pub fn free_variables(&self) -> impl Iterator<Item = usize> {
        self.axes
            .iter()
            .take_while(|axis| axis.free)
            .map(|axis| axis.variable)
    }

    pub fn is_free(&self, variable: usize) -> bool {
        self.free_variables().any(|free| free == variable)
    }

    fn fixed_rules(&self, tree: &Tree) -> impl Iterator<Item = Rule> {
        tree.rules()
            .filter(|rule| !self.is_free(rule.variable.into()))
    }
}

fn cells(axes: &[Axis]) -> usize {
    axes.iter()
        .map(Axis::classes)
        .fold(1, usize::saturating_mul)
}
