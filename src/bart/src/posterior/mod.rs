//! What the stored trees say about any cohort.

mod curves;
mod frail_histories;
mod frailty;
mod histories;
mod reduce;
mod summary;
mod usage;

use std::sync::OnceLock;

pub use curves::{Curves, Quantity, SubjectTimes};
pub use frailty::gamma_quantile;
pub(crate) use frailty::{Evened, Frailty, mean_survival};
use recurtrees_core::{Error, Result};
pub use reduce::Reduction;
pub use usage::SplitCounts;

use crate::evaluator::Evaluator;
use crate::forecast::Dynamics;
use crate::layout::{Grouping, Layout};
use crate::link::Link;
use crate::trees::{Packed, Tree};

/// One outcome's draws, as they are saved.
pub struct StoredDraws {
    pub offset: f32,
    pub packed: Packed,
    /// In each draw.
    pub trees: usize,
    /// By draw. Empty without a frailty.
    pub frailty_variance: Vec<f32>,
    /// `[factor][draw][level]`.
    pub level_effects: Vec<Vec<f32>>,
}

/// Posterior draws of one outcome's f. A draw's number is taken modulo their count.
pub struct Draws {
    pub(crate) offset: f32,
    trees: Vec<Tree>,
    per_draw: usize,
    frailty_variance: Vec<f32>,
    level_effects: Vec<Vec<f32>>,
    evaluators: Vec<OnceLock<Evaluator>>,
}

impl Draws {
    pub fn new(stored: StoredDraws, variables: usize) -> Result<Self> {
        let trees = stored.packed.unpack(variables)?;
        let count = trees.len().checked_div(stored.trees).unwrap_or(0);
        let by_draw =
            |effects: &Vec<f32>| !effects.is_empty() && effects.len().is_multiple_of(count);
        if count == 0
            || count * stored.trees != trees.len()
            || ![0, count].contains(&stored.frailty_variance.len())
            || !stored.level_effects.iter().all(by_draw)
        {
            return Err(Error::Invalid("The stored draws are incomplete.".into()));
        }
        Ok(Self {
            offset: stored.offset,
            trees,
            per_draw: stored.trees,
            frailty_variance: stored.frailty_variance,
            level_effects: stored.level_effects,
            evaluators: unset(count),
        })
    }

    pub fn count(&self) -> usize {
        self.evaluators.len()
    }

    pub(crate) fn trees(&self, draw: usize) -> &[Tree] {
        &self.trees[draw % self.count() * self.per_draw..][..self.per_draw]
    }

    pub(crate) fn has_frailty(&self) -> bool {
        !self.frailty_variance.is_empty()
    }

    /// That of a subject with no past.
    pub(crate) fn frailty(&self, draw: usize) -> Frailty {
        Frailty::prior(self.frailty_variance.get(draw).copied().unwrap_or(0.0))
    }

    /// For each factor, the effect of each level.
    pub(crate) fn level_effects(&self, draw: usize) -> impl Iterator<Item = &[f32]> {
        self.level_effects.iter().map(move |effects| {
            let levels = effects.len() / self.count();
            &effects[draw % self.count() * levels..][..levels]
        })
    }

    fn evaluator(&self, draw: usize, layout: &Layout) -> &Evaluator {
        self.evaluators[draw % self.count()].get_or_init(|| {
            let effects = self.level_effects(draw).enumerate();
            Evaluator::new(self.offset, self.trees(draw), &layout.on_rows)
                .with_effects(effects.map(|(factor, each)| (Grouping::Factor(factor), each.into())))
        })
    }
}

/// The draws of a fit. Each is prepared for use once, when it is first needed.
pub struct Posterior {
    pub layout: Layout,
    pub link: Link,
    pub events: Draws,
    pub deaths: Option<Draws>,
    /// The covariates that are formulas of the count of events.
    pub(crate) formula_covariates: Vec<usize>,
    dynamics: Vec<OnceLock<Dynamics>>,
}

impl Posterior {
    pub fn new(
        layout: Layout,
        link: Link,
        events: Draws,
        deaths: Option<Draws>,
        formula_covariates: Vec<usize>,
    ) -> Self {
        Self {
            dynamics: unset(events.count()),
            layout,
            link,
            events,
            deaths,
            formula_covariates,
        }
    }

    /// The event model, then the death model if there is one.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = &Draws> {
        std::iter::once(&self.events).chain(&self.deaths)
    }

    pub(crate) fn dynamics(&self, draw: usize) -> &Dynamics {
        self.dynamics[draw].get_or_init(|| Dynamics::new(self, draw))
    }
}

fn unset<T>(count: usize) -> Vec<OnceLock<T>> {
    (0..count).map(|_| OnceLock::new()).collect()
}
