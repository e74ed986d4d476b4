use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1 as Array};
use pyo3::prelude::*;
use recurtrees_bart::{self as bart, ImputerDraws, Packed, Target};

use super::CohortArrays;
use crate::job::Job;

/// `recurtrees.bart.layout.TargetArrays`.
#[derive(FromPyObject)]
pub(super) struct TargetArrays<'py> {
    covariate: usize,
    cuts: Array<'py, f32>,
    values: Array<'py, f32>,
}

pub(super) fn owned_targets(targets: &[TargetArrays<'_>]) -> PyResult<Vec<Target>> {
    let owned = |target: &TargetArrays<'_>| {
        Ok(Target {
            covariate: target.covariate,
            cuts: target.cuts.to_vec()?,
            values: target.values.to_vec()?,
        })
    };
    targets.iter().map(owned).collect()
}

/// `recurtrees.bart.imputer.Imputer`.
#[derive(FromPyObject)]
pub(super) struct StoredImputer<'py> {
    trees: usize,
    rules: Array<'py, u32>,
    values: Array<'py, f32>,
    noise_sds: Array<'py, f32>,
}

type Vector<'py, T> = Bound<'py, PyArray1<T>>;
type Imputation<'py> = Vec<(Vector<'py, f32>, f64)>;

/// `recurtrees.imputation.tables.Run`.
#[derive(FromPyObject)]
pub(super) struct Run {
    imputations: usize,
    trees: usize,
    sweeps: usize,
    seed: u64,
}

#[pyfunction]
pub(super) fn impute_table<'py>(
    py: Python<'py>,
    job: Job,
    cohort: CohortArrays<'_>,
    run: Run,
) -> PyResult<Vec<Imputation<'py>>> {
    let (targets, covariates) = (owned_targets(&cohort.targets)?, cohort.view()?.covariates);
    let imputations = job.run(py, |monitor| {
        bart::impute_table(
            &covariates,
            &targets,
            (run.imputations, run.trees, run.sweeps),
            run.seed,
            monitor,
        )
    })?;
    let convert = |(values, acceptance): (Vec<f32>, f64)| (values.into_pyarray(py), acceptance);
    Ok(imputations
        .into_iter()
        .map(|targets| targets.into_iter().map(convert).collect())
        .collect())
}

#[pyfunction]
pub(super) fn complete_cohort<'py>(
    py: Python<'py>,
    job: Job,
    cohort: CohortArrays<'_>,
    imputer: StoredImputer<'_>,
    seed: u64,
) -> PyResult<Vec<Vec<Vector<'py, u8>>>> {
    let (targets, covariates) = (owned_targets(&cohort.targets)?, cohort.view()?.covariates);
    let trees = Packed {
        rules: imputer.rules.to_vec()?,
        values: imputer.values.to_vec()?,
    };
    let draws = ImputerDraws {
        trees,
        noise_sds: imputer.noise_sds.to_vec()?,
    };
    let stored = (&draws, imputer.trees);
    let completions = job.run(py, |monitor| {
        bart::complete_cohort(&covariates, &targets, stored, seed, monitor)
    })?;
    let convert = |targets: Vec<Vec<u8>>| {
        targets
            .into_iter()
            .map(|bins| bins.into_pyarray(py))
            .collect()
    };
    Ok(completions.into_iter().map(convert).collect())
}
