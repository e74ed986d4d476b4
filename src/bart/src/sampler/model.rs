//! One outcome's model on one cohort: all that its chains share.

use recurtrees_core::{Error, Monitor, Result};

use super::design::Design;
use crate::ensemble::{Ensemble, Prior};
use crate::imputation::{Imputer, Target};
use crate::layout::{Cohort, Grouping, Layout, Outcome};
use crate::link::Link;
use crate::predictor::{GroupEffects, MainEffect, Predictor};
use crate::trees::{Family, Packed};

pub struct Model {
    pub outcome: Outcome,
    pub link: Link,
    pub offset: f32,
    pub prior: Prior,
    pub frailty: bool,
    /// The shape of a treatment's main effect: one tree, or none.
    pub main_effect: Packed,
    pub imputed: Vec<Target>,
    pub imputer_trees: usize,
}

/// The numbers of rows and of segments from which they are also summed into tables.
#[derive(Clone, Copy)]
pub struct Tables {
    pub rows: usize,
    pub segments: usize,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub warmup: usize,
    pub draws: usize,
    pub thin: usize,
    /// Passes over the segments for each pass over the rows.
    pub segment_passes: usize,
    pub tables: Option<Tables>,
    /// Chains whose numbers differ by a multiple of this start from the same trees.
    pub groups: u64,
    /// Draws of the imputer that each chain keeps, for completing new subjects.
    pub imputer_draws: usize,
    pub seed: u64,
    /// Tells apart the random streams of models that share a seed.
    pub stream: u64,
}

pub struct Sampler {
    pub(super) design: Design,
    /// This and the imputer are at their starting states.
    pub(super) predictor: Predictor,
    pub(super) imputer: Option<Imputer>,
    pub(super) sparse: bool,
    pub(super) schedule: Schedule,
}

impl Sampler {
    pub fn new(
        layout: &Layout,
        cohort: &Cohort,
        model: Model,
        schedule: Schedule,
        monitor: &Monitor,
    ) -> Result<Self> {
        let family = model.link.family();
        if schedule.tables.is_some() && !family.multiplies() {
            return Err(Error::Invalid(
                "Tables need a link under which leaves multiply.".into(),
            ));
        }
        if model.frailty && family != Family::LogGamma {
            return Err(Error::Invalid("A frailty needs the cloglog link.".into()));
        }
        let design = Design::new(
            layout,
            cohort,
            (model.outcome, model.link),
            &model.imputed,
            monitor,
        )?;
        let frailty = model
            .frailty
            .then_some((Grouping::Subject, cohort.spells.subjects()));
        let factors = cohort.factors.iter().enumerate();
        let factors =
            factors.map(|(index, factor)| (Grouping::Factor(index), factor.bins as usize));
        let effects = |(grouping, groups)| {
            GroupEffects::new(grouping, family, &design.group_counts(grouping, groups))
        };
        let main_effect = model.main_effect.unpack(design.domains.len())?.pop();
        let imputer = || {
            Imputer::new(
                &cohort.covariates,
                &model.imputed,
                model.imputer_trees,
                true,
            )
        };
        Ok(Self {
            predictor: Predictor {
                offset: model.offset,
                ensemble: Ensemble::stumps(&model.prior, family, &design.domains),
                main_effect: main_effect.map(|tree| MainEffect::new(tree, family)),
                // Factors come first, or the frailties would take up their effects at the start.
                group_effects: factors.chain(frailty).map(effects).collect(),
            },
            imputer: (!model.imputed.is_empty()).then(imputer),
            sparse: model.prior.sparse,
            design,
            schedule,
        })
    }
}
