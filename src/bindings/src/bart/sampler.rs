use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use recurtrees_bart::{self as bart, ChainState, Drawn, Model, Outcome, Packed, Prior, Schedule};

use super::imputation::owned_targets;
use super::{CohortArrays, LayoutArrays};
use crate::job::Job;

/// `recurtrees.bart.settings.Settings`.
#[derive(FromPyObject)]
struct Settings {
    trees: usize,
    base: f64,
    power: f64,
    leaf_sds: Vec<(f64, f64)>,
    sparse: bool,
    frailty: bool,
    imputer_trees: usize,
    warmup: usize,
    draws: usize,
    thin: usize,
    segment_passes: usize,
    seed: u64,
}

/// `recurtrees.bart.tuning.Tables`.
#[derive(FromPyObject, Clone, Copy)]
struct Tables {
    rows: usize,
    segments: usize,
}

/// `recurtrees.bart.chains.Problem`.
#[derive(FromPyObject)]
pub(super) struct Problem<'py> {
    layout: LayoutArrays<'py>,
    cohort: CohortArrays<'py>,
    settings: Settings,
    death: bool,
    offset: f32,
    main_effect: Vec<u32>,
    tables: Option<Tables>,
    groups: u64,
    imputer_draws: usize,
}

impl Problem<'_> {
    fn model(&self) -> PyResult<Model> {
        let settings = &self.settings;
        Ok(Model {
            outcome: if self.death {
                Outcome::Death
            } else {
                Outcome::Event
            },
            link: self.layout.link(),
            offset: self.offset,
            prior: Prior {
                trees: settings.trees,
                base: settings.base,
                power: settings.power,
                leaf_sds: settings.leaf_sds.clone(),
                sparse: settings.sparse,
            },
            frailty: settings.frailty,
            main_effect: Packed {
                rules: self.main_effect.clone(),
                values: vec![0.0; self.main_effect.len()],
            },
            imputed: owned_targets(&self.cohort.targets)?,
            imputer_trees: settings.imputer_trees,
        })
    }

    fn schedule(&self) -> Schedule {
        Schedule {
            warmup: self.settings.warmup,
            draws: self.settings.draws,
            thin: self.settings.thin,
            segment_passes: self.settings.segment_passes,
            tables: self
                .tables
                .map(|Tables { rows, segments }| bart::Tables { rows, segments }),
            groups: self.groups,
            imputer_draws: self.imputer_draws,
            seed: self.settings.seed,
            stream: self.death.into(),
        }
    }
}

/// `recurtrees.bart.chains.Leg`.
#[derive(FromPyObject)]
struct Leg {
    chain: u64,
    state: Option<Vec<u8>>,
    until: usize,
}

/// `recurtrees.bart.chains.Start`.
#[derive(FromPyObject)]
pub(super) struct Start {
    sampler: Py<Sampler>,
    leg: Leg,
}

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// The fields of `recurtrees.bart.chains.Chain`.
#[derive(IntoPyObject)]
pub(super) struct Advance<'py> {
    sweep: usize,
    state: Vec<u8>,
    rules: Vector<'py, u32>,
    values: Vector<'py, f32>,
    expected_events: Vector<'py, f64>,
    frailty_variance: Vector<'py, f32>,
    level_effects: Vector<'py, f32>,
    imputer_rules: Vector<'py, u32>,
    imputer_values: Vector<'py, f32>,
    noise_sds: Vector<'py, f32>,
    acceptance: Vector<'py, f64>,
    seconds: f64,
}

#[pyclass(frozen)]
pub(super) struct Sampler(bart::Sampler);

#[pymethods]
impl Sampler {
    #[new]
    fn new(py: Python<'_>, job: Job, problem: Problem<'_>) -> PyResult<Self> {
        let (layout, cohort) = (problem.layout.owned()?, problem.cohort.view()?);
        let (model, schedule) = (problem.model()?, problem.schedule());
        job.run(py, |monitor| {
            bart::Sampler::new(&layout, &cohort, model, schedule, monitor).map(Self)
        })
    }
}

#[pyfunction]
pub(super) fn advance_chains<'py>(
    py: Python<'py>,
    job: Job,
    starts: Vec<Start>,
    at_once: usize,
) -> PyResult<Vec<Advance<'py>>> {
    let advances = job.run(py, |monitor| {
        let mut legs = Vec::new();
        for Start { sampler, leg } in &starts {
            legs.push(bart::Leg {
                sampler: &sampler.get().0,
                chain: leg.chain,
                state: leg
                    .state
                    .as_deref()
                    .map(ChainState::from_bytes)
                    .transpose()?,
                until: leg.until,
            });
        }
        bart::advance(legs, at_once, monitor)
    })?;
    let convert = |(state, drawn): (ChainState, Drawn)| Advance {
        sweep: state.sweep,
        state: state.to_bytes(),
        rules: drawn.trees.rules.into_pyarray(py),
        values: drawn.trees.values.into_pyarray(py),
        expected_events: drawn.expected_events.into_pyarray(py),
        frailty_variance: drawn.frailty_variance.into_pyarray(py),
        level_effects: drawn.level_effects.into_pyarray(py),
        imputer_rules: drawn.imputer.trees.rules.into_pyarray(py),
        imputer_values: drawn.imputer.trees.values.into_pyarray(py),
        noise_sds: drawn.imputer.noise_sds.into_pyarray(py),
        acceptance: drawn.acceptance.into_pyarray(py),
        seconds: drawn.sampling_seconds,
    };
    Ok(advances.into_iter().map(convert).collect())
}
