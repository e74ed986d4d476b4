//! Imputation without events: of a plain table, and of new subjects under a fitted imputer.

use rayon::prelude::*;
use recurtrees_core::{BinnedCovariate, Error, Monitor, Result, stream};

use super::{Imputer, ImputerDraws, Target};

const STREAM: u64 = u64::MAX - 1;
/// Metropolis-Hastings steps from the forward draw, with the regressions held fixed.
const STEPS: usize = 20;

/// For each target: all its values, and the share of proposals accepted.
type Imputation = Vec<(Vec<f32>, f64)>;

/// One chain for each imputation.
pub fn impute_table(
    covariates: &[BinnedCovariate],
    targets: &[Target],
    (imputations, trees, sweeps): (usize, usize, usize),
    seed: u64,
    monitor: &Monitor,
) -> Result<Vec<Imputation>> {
    let start = Imputer::new(covariates, targets, trees, true);
    let chain = |chain| {
        let (mut imputer, random) = (start.clone(), &mut stream(seed, [STREAM, chain as u64, 0]));
        imputer.draw_forward(random);
        let mut acceptance = vec![0.0; targets.len()];
        for _ in 0..sweeps {
            imputer.update_regressions(random, monitor)?;
            imputer.update_values(&mut (), random, monitor)?;
            for (mean, latest) in acceptance.iter_mut().zip(&imputer.acceptance) {
                *mean += latest / sweeps as f64;
            }
            monitor.advance(1)?;
        }
        let values = imputer.models.iter().map(|model| model.values_as_given());
        Ok(values.zip(acceptance).collect())
    };
    (0..imputations).into_par_iter().map(chain).collect()
}

/// For each stored draw of the imputer and each target: all its bins. A subject's random numbers
/// come from its own covariates, so its completion does not depend on the other subjects.
pub fn complete_cohort(
    covariates: &[BinnedCovariate],
    targets: &[Target],
    (draws, trees): (&ImputerDraws, usize),
    seed: u64,
    monitor: &Monitor,
) -> Result<Vec<Vec<Vec<u8>>>> {
    let mut start = Imputer::new(covariates, targets, trees, false);
    start
        .models
        .iter_mut()
        .for_each(|model| model.key_by_content(covariates));
    let regressions: usize = start
        .models
        .iter()
        .map(|model| model.regressions.len())
        .sum();
    let stored = draws.trees.unpack(covariates.len())?;
    if stored.len() != draws.noise_sds.len() * trees
        || !draws.noise_sds.len().is_multiple_of(regressions)
    {
        return Err(Error::Invalid("The stored imputer is incomplete.".into()));
    }
    let complete = |(draw, (stored, noise_sds)): (usize, (&[_], &[f32]))| {
        let (mut imputer, random) = (start.clone(), &mut stream(seed, [STREAM, draw as u64, 1]));
        let regressions = imputer
            .models
            .iter_mut()
            .flat_map(|model| &mut model.regressions);
        for ((regression, trees), &noise_sd) in regressions.zip(stored.chunks(trees)).zip(noise_sds)
        {
            (regression.ensemble.trees, regression.noise_sd) = (trees.to_vec(), noise_sd);
        }
        imputer.draw_forward(random);
        for _ in 0..STEPS {
            imputer.update_values(&mut (), random, monitor)?;
        }
        Ok(imputer
            .models
            .iter()
            .map(|model| model.bins_of(&model.values_as_given()))
            .collect())
    };
    let draws = stored
        .par_chunks(regressions * trees)
        .zip(draws.noise_sds.par_chunks(regressions));
    draws.enumerate().map(complete).collect()
}
