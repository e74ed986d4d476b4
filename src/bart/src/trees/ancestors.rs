//! Which bins can still reach a node, given the rules above it.

use rand::RngExt;
use recurtrees_core::{MISSING, Rule, Stream};

use super::Tree;

/// A set of one variable's bins: `first..end` without `excluded` of its levels, and perhaps
/// the missing bin.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    categorical: bool,
    missing: bool,
    first: u8,
    end: u8,
    excluded: u8,
}

impl Domain {
    pub fn new(bins: u8, categorical: bool, missing: bool) -> Self {
        Self {
            categorical,
            missing,
            first: 0,
            end: bins,
            excluded: 0,
        }
    }

    pub fn last_bin(self) -> u8 {
        self.end.saturating_sub(1)
    }

    pub fn has_missing(self) -> bool {
        self.missing
    }

    pub fn is_categorical(self) -> bool {
        self.categorical
    }

    fn observed(self) -> usize {
        self.end
            .saturating_sub(self.first)
            .saturating_sub(self.excluded)
            .into()
    }

    pub fn is_empty(self) -> bool {
        self.observed() == 0 && !self.missing
    }

    /// Whether a cut point has anywhere to move.
    pub fn has_many_cuts(self) -> bool {
        !self.categorical && self.observed() > 2
    }

    /// The number of rules that divide the set: one level against the rest, or else each cut
    /// with missing values on either side, and missing against observed.
    pub fn rules(self) -> usize {
        let (observed, missing) = (self.observed(), usize::from(self.missing));
        match observed + missing {
            0 | 1 => 0,
            levels if self.categorical => levels,
            _ => (observed - 1) * (1 + missing) + missing,
        }
    }
}

/// The rules from the root to a node, each with what it leaves of its variable.
#[derive(Clone)]
pub struct Ancestors {
    domains: Vec<Domain>,
    steps: Vec<(Rule, Domain)>,
}

impl Ancestors {
    pub fn new(domains: Vec<Domain>) -> Self {
        Self {
            domains,
            steps: Vec::new(),
        }
    }

    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    pub fn depth(&self) -> usize {
        self.steps.len()
    }

    pub fn push(&mut self, rule: Rule, rest: Domain) {
        self.steps.push((rule, rest));
    }

    pub fn pop(&mut self) {
        self.steps.pop();
    }

    pub fn move_to(&mut self, tree: &Tree, target: usize) {
        self.steps.clear();
        let mut node = 0;
        while node != target {
            let (rule, right) = (tree.nodes[node].rule, tree.right(node));
            self.push(rule, self.sides(rule)[usize::from(target >= right)]);
            node = if target >= right { right } else { node + 1 };
        }
    }

    pub fn reach(&self, variable: u16) -> Domain {
        let latest = self
            .steps
            .iter()
            .rfind(|(rule, _)| rule.variable == variable);
        latest.map_or(self.domains[usize::from(variable)], |step| step.1)
    }

    /// The variables that the rules above have used up.
    pub fn exhausted(&self) -> impl Iterator<Item = usize> + Clone {
        let spent = self.steps.iter().filter(|(_, rest)| rest.rules() == 0);
        spent.map(|(rule, _)| rule.variable.into())
    }

    fn has_used(&self, rule: Rule) -> bool {
        self.steps.iter().any(|step| step.0 == rule)
    }

    /// What goes left and what goes right.
    #[inline]
    pub fn sides(&self, rule: Rule) -> [Domain; 2] {
        let here = self.reach(rule.variable);
        let missing_left = rule.goes_left(MISSING);
        let mut left = Domain {
            missing: here.missing && missing_left,
            ..here
        };
        let mut right = Domain {
            missing: here.missing && !missing_left,
            ..here
        };
        let last = rule.last();
        if last == MISSING {
            left.end = 0;
        } else if here.categorical {
            let single = here.observed() == 1 && here.excluded == 0;
            let present =
                (here.first..here.end).contains(&last) && (single || !self.has_used(rule));
            (left.first, left.end, left.excluded) = (last, last + u8::from(present), 0);
            right.excluded += u8::from(present);
        } else {
            left.end = here.end.min(last + 1);
            right.first = here.first.max(last + 1);
        }
        [left, right]
    }

    /// Whether the rule is one of those that [`Domain::rules`] counts.
    pub fn allows(rule: Rule, [left, right]: [Domain; 2]) -> bool {
        if left.categorical || rule.last() == MISSING {
            return !left.is_empty() && !right.is_empty();
        }
        left.observed() > 0 && right.observed() > 0 && left.missing == rule.goes_left(MISSING)
    }

    /// One of the variable's rules, each as likely as the others.
    pub fn draw_rule(&self, variable: u16, random: &mut Stream) -> Rule {
        let here = self.reach(variable);
        let choice = random.random_range(0..here.rules() as u32) as usize;
        if here.missing && choice + 1 == here.rules() {
            return Rule::equal(variable, MISSING);
        }
        if here.categorical {
            let levels = (here.first..here.end).map(|level| Rule::equal(variable, level));
            let mut remaining = levels.filter(|&rule| !self.has_used(rule));
            return remaining.nth(choice).expect("the domain counts its levels");
        }
        let cuts = here.observed() - 1;
        let missing_left = choice >= cuts;
        let cut = if missing_left { choice - cuts } else { choice };
        Rule::at_most(variable, here.first + cut as u8, missing_left)
    }
}
