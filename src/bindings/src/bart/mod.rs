mod imputation;
mod posterior;
mod sampler;

use numpy::{PyArrayMethods, PyReadonlyArray1 as Array};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use recurtrees_bart::{Clock, Cohort, Layout, Link};

use crate::cohort::{BinnedArrays, SpellArrays, covariate_views};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    instruction_set()?;
    module.add("EPOCH", recurtrees_bart::EPOCH)?;
    module.add("SAMPLER_VERSION", recurtrees_bart::SAMPLER_VERSION)?;
    module.add_function(wrap_pyfunction!(instruction_set, module)?)?;
    module.add_function(wrap_pyfunction!(imputation::impute_table, module)?)?;
    module.add_function(wrap_pyfunction!(imputation::complete_cohort, module)?)?;
    module.add_function(wrap_pyfunction!(sampler::advance_chains, module)?)?;
    module.add_function(wrap_pyfunction!(posterior::gamma_quantiles, module)?)?;
    module.add_class::<sampler::Sampler>()?;
    module.add_class::<posterior::Posterior>()
}

#[pyfunction]
fn instruction_set() -> PyResult<&'static str> {
    recurtrees_bart::instruction_set().map_err(|error| PyValueError::new_err(error.to_string()))
}

/// `recurtrees.bart.layout.Layout`.
#[derive(FromPyObject)]
struct LayoutArrays<'py> {
    link: String,
    tick: f64,
    grid: Array<'py, f64>,
    time_cuts: Array<'py, f64>,
    since_cuts: Array<'py, f64>,
    count_cuts: Array<'py, f64>,
    on_rows: Vec<bool>,
}

impl LayoutArrays<'_> {
    fn owned(&self) -> PyResult<Layout> {
        Ok(Layout {
            clock: Clock {
                grid: self.grid.to_vec()?,
                tick: self.tick,
            },
            time_cuts: self.time_cuts.to_vec()?,
            since_cuts: self.since_cuts.to_vec()?,
            count_cuts: self.count_cuts.to_vec()?,
            on_rows: self.on_rows.clone(),
        })
    }

    fn link(&self) -> Link {
        match self.link.as_str() {
            "probit" => Link::Probit,
            "logit" => Link::Logit,
            _ if self.tick == 0.0 => Link::Poisson,
            _ => Link::Cloglog {
                tick: self.tick as f32,
            },
        }
    }
}

/// `recurtrees.bart.layout.CohortArrays`.
#[derive(FromPyObject)]
struct CohortArrays<'py> {
    spells: SpellArrays<'py>,
    covariates: Vec<BinnedArrays<'py>>,
    factors: Vec<BinnedArrays<'py, u32>>,
    last_event: Array<'py, f64>,
    targets: Vec<imputation::TargetArrays<'py>>,
}

impl CohortArrays<'_> {
    fn view(&self) -> PyResult<Cohort<'_>> {
        Ok(Cohort {
            spells: self.spells.view()?,
            covariates: covariate_views(&self.covariates)?,
            factors: covariate_views(&self.factors)?,
            last_event: self.last_event.as_slice()?,
        })
    }
}
