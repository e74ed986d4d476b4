//! What makes up f: an offset, a sum of trees, a treatment's main effect, and effects of groups.

mod group_effects;
mod main_effect;

use rand::RngExt;
use recurtrees_core::{Result, Stream};

pub use group_effects::GroupEffects;
pub use main_effect::MainEffect;

use crate::ensemble::{Ensemble, EnsembleState};
use crate::evaluator::Evaluator;
use crate::layout::Grouping;
use crate::trees::Tree;

#[derive(Clone)]
pub struct Predictor {
    pub offset: f32,
    pub ensemble: Ensemble,
    pub main_effect: Option<MainEffect>,
    /// Each factor's levels, then the subjects' frailties if there are any.
    pub group_effects: Vec<GroupEffects>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct PredictorState {
    ensemble: EnsembleState,
    main_effect: Vec<f32>,
    group_effects: Vec<(f64, Vec<f32>)>,
}

impl Predictor {
    pub fn trees(&self) -> impl Iterator<Item = &Tree> + Clone {
        let main_effect = self.main_effect.iter().map(|effect| &effect.tree);
        self.ensemble.trees.iter().chain(main_effect)
    }

    pub fn frailty(&mut self) -> Option<&mut GroupEffects> {
        self.group_effects
            .last_mut()
            .filter(|effects| effects.grouping == Grouping::Subject)
    }

    pub fn evaluator(&self, on_rows: &[bool]) -> Evaluator {
        let effects = self.group_effects.iter();
        Evaluator::new(self.offset, self.trees(), on_rows)
            .with_effects(effects.map(|effects| (effects.grouping, effects.values().into())))
    }

    /// Moves a constant from a set of group effects to a tree, which leaves f as it is. The data
    /// pin down only their sum, so without this each would move in tiny steps.
    pub fn recentre(&mut self, effects: usize, random: &mut Stream) {
        let effects = &mut self.group_effects[effects];
        let (excess, tree) = (
            effects.draw_excess(random),
            random.random_range(0..self.ensemble.trees.len()),
        );
        if self.ensemble.try_shift(tree, excess, random) {
            effects.shift(-excess);
        }
    }

    pub fn state(&self) -> PredictorState {
        let nodes = self
            .main_effect
            .iter()
            .flat_map(|effect| &effect.tree.nodes);
        PredictorState {
            ensemble: self.ensemble.state(),
            main_effect: nodes.map(|node| node.value).collect(),
            group_effects: self
                .group_effects
                .iter()
                .map(|effects| (effects.variance, effects.values().to_vec()))
                .collect(),
        }
    }

    pub fn restore(&mut self, state: PredictorState) -> Result<()> {
        let nodes = self
            .main_effect
            .iter_mut()
            .flat_map(|effect| &mut effect.tree.nodes);
        nodes
            .zip(state.main_effect)
            .for_each(|(node, value)| node.value = value);
        for (effects, (variance, values)) in self.group_effects.iter_mut().zip(state.group_effects)
        {
            effects.restore(variance, values);
        }
        self.ensemble.restore(state.ensemble)
    }
}
