use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use recurtrees_bart::{self as bart, ChainState, Design, Drawn, Imputer, Outcome, Prior, Schedule};

use super::imputation::owned_targets;
use super::{CohortArrays, LayoutArrays};
use crate::job::Job;

/// `recurtrees.bart.settings.Settings`.
#[derive(FromPyObject)]
pub(super) struct Settings {
    trees: usize,
    base: f64,
    power: f64,
    leaf_sds: Vec<(f64, f64)>,
    sparse: bool,
    imputer_trees: usize,
    warmup: usize,
    draws: usize,
    thin: usize,
    segment_passes: usize,
    seed: u64,
}

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// The fields of `recurtrees.bart.chains.Chain`.
#[derive(IntoPyObject)]
struct Advance<'py> {
    state: Vec<u8>,
    rules: Vector<'py, u32>,
    values: Vector<'py, f32>,
    expected_events: Vector<'py, f64>,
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
    fn new(
        py: Python<'_>,
        job: Job,
        layout: LayoutArrays<'_>,
        cohort: CohortArrays<'_>,
        outcome: (bool, f32),
        settings: Settings,
        table_units: usize,
    ) -> PyResult<Self> {
        let (layout, link, targets) = (
            layout.owned()?,
            layout.link(),
            owned_targets(&cohort.targets)?,
        );
        let cohort = cohort.view()?;
        let Settings {
            trees,
            base,
            power,
            leaf_sds,
            sparse,
            imputer_trees,
            warmup,
            draws,
            thin,
            segment_passes,
            seed,
        } = settings;
        let (death, offset) = outcome;
        let outcome = if death {
            Outcome::Death
        } else {
            Outcome::Event
        };
        job.run(py, |monitor| {
            let imputer = || Imputer::new(&cohort.covariates, &targets, imputer_trees, true);
            Ok(Self(bart::Sampler {
                design: Design::new(&layout, &cohort, (outcome, link), &targets, monitor)?,
                imputer: (!targets.is_empty()).then(imputer),
                offset,
                prior: Prior {
                    trees,
                    base,
                    power,
                    leaf_sds,
                    sparse,
                },
                schedule: Schedule {
                    warmup,
                    draws,
                    thin,
                    segment_passes,
                    table_units,
                },
                seed,
                model: death.into(),
            }))
        })
    }

    fn advance<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        chains: Vec<(u64, Option<Vec<u8>>)>,
        until: usize,
        at_once: usize,
    ) -> PyResult<Vec<Advance<'py>>> {
        let advances = job.run(py, |monitor| {
            let decode = |(chain, state): (u64, Option<Vec<u8>>)| {
                Ok((
                    chain,
                    state.as_deref().map(ChainState::from_bytes).transpose()?,
                ))
            };
            let chains = chains.into_iter().map(decode).collect::<Result<_, _>>()?;
            self.0.advance(chains, until, at_once, monitor)
        })?;
        let convert = |(state, drawn): (ChainState, Drawn)| Advance {
            state: state.to_bytes(),
            rules: drawn.trees.rules.into_pyarray(py),
            values: drawn.trees.values.into_pyarray(py),
            expected_events: drawn.expected_events.into_pyarray(py),
            imputer_rules: drawn.imputer.trees.rules.into_pyarray(py),
            imputer_values: drawn.imputer.trees.values.into_pyarray(py),
            noise_sds: drawn.imputer.noise_sds.into_pyarray(py),
            acceptance: drawn.acceptance.into_pyarray(py),
            seconds: drawn.sampling_seconds,
        };
        Ok(advances.into_iter().map(convert).collect())
    }
}
