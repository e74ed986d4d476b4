use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use recurtrees_bart::{self as bart, ChainState, Design, Outcome, Prior, Schedule};

use super::{CohortArrays, Layout};
use crate::job::Job;

/// `recurtrees.bart.settings.Settings`.
#[derive(FromPyObject)]
pub(super) struct Settings {
    trees: usize,
    base: f64,
    power: f64,
    leaf_sds: Vec<(f64, f64)>,
    sparse: bool,
    warmup: usize,
    draws: usize,
    thin: usize,
    segment_passes: usize,
    seed: u64,
}

type Vector<'py, T> = Bound<'py, PyArray1<T>>;
type Advance<'py> = (
    Vec<u8>,
    Vector<'py, u32>,
    Vector<'py, f32>,
    Vector<'py, f64>,
    f64,
);

#[pyclass(frozen)]
pub(super) struct Sampler(bart::Sampler);

#[pymethods]
impl Sampler {
    #[new]
    fn new(
        py: Python<'_>,
        job: Job,
        layout: Layout<'_>,
        cohort: CohortArrays<'_>,
        death: bool,
        offset: f32,
        settings: Settings,
    ) -> PyResult<Self> {
        let (axes, link, cohort) = (layout.axes()?, layout.link(), cohort.view()?);
        let Settings {
            trees,
            base,
            power,
            leaf_sds,
            sparse,
            warmup,
            draws,
            thin,
            segment_passes,
            seed,
        } = settings;
        let outcome = if death {
            Outcome::Death
        } else {
            Outcome::Event
        };
        Ok(Self(bart::Sampler {
            design: job.run(py, |monitor| {
                Design::new(&axes, &cohort, outcome, link, monitor)
            })?,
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
            },
            seed,
            model: death.into(),
        }))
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
            self.0.advance_all(chains, until, at_once, monitor)
        })?;
        let convert = |advance: bart::Advance| {
            (
                advance.state.to_bytes(),
                advance.draws.rules.into_pyarray(py),
                advance.draws.values.into_pyarray(py),
                advance.expected_events.into_pyarray(py),
                advance.sampling_seconds,
            )
        };
        Ok(advances.into_iter().map(convert).collect())
    }
}
