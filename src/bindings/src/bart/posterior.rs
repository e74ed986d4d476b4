use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1 as Array, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use recurtrees_bart::{
    self as bart, Background, Curves, Draws, Forecast, Packed, Quantity, Reduction, Starts, Stays,
    StoredDraws, SubjectTimes,
};
use recurtrees_core::{Monitor, Result};

use super::{CohortArrays, LayoutArrays};
use crate::job::Job;

type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Counts<'py> = Bound<'py, PyArray1<u32>>;

/// `recurtrees.bart.posterior.TreeDraws`.
#[derive(FromPyObject)]
struct TreeDraws<'py> {
    offset: f32,
    rules: Array<'py, u32>,
    values: Array<'py, f32>,
    trees: usize,
    frailty_variance: Option<Array<'py, f32>>,
    level_effects: Vec<PyReadonlyArray2<'py, f32>>,
}

impl TreeDraws<'_> {
    fn stored(self) -> PyResult<StoredDraws> {
        let by_draw =
            |effects: &PyReadonlyArray2<f32>| effects.as_array().iter().copied().collect();
        let variances = self.frailty_variance.map(|variances| variances.to_vec());
        Ok(StoredDraws {
            offset: self.offset,
            packed: Packed {
                rules: self.rules.to_vec()?,
                values: self.values.to_vec()?,
            },
            trees: self.trees,
            frailty_variance: variances.transpose()?.unwrap_or_default(),
            level_effects: self.level_effects.iter().map(by_draw).collect(),
        })
    }
}

/// `recurtrees.bart.posterior.Posterior`.
#[derive(FromPyObject)]
struct PosteriorArrays<'py> {
    layout: LayoutArrays<'py>,
    events: TreeDraws<'py>,
    deaths: Option<TreeDraws<'py>>,
}

/// `recurtrees.bart.simulation.Simulation`.
#[derive(FromPyObject)]
struct Simulation<'py> {
    draws: Vec<usize>,
    time: Array<'py, f64>,
    ends: Array<'py, f64>,
    last_event: Array<'py, f64>,
    prior_events: Array<'py, u32>,
    in_stay_for: Array<'py, f64>,
    bins: Array<'py, u8>,
    formula_bins: Array<'py, u8>,
    levels: Array<'py, u32>,
    frailties: Array<'py, f64>,
    stay_lengths: Array<'py, f64>,
    stay_longer: Array<'py, f64>,
    follow_up: f64,
    paths: usize,
    seed: u64,
}

impl Simulation<'_> {
    fn view<'a>(&'a self, posterior: &'a bart::Posterior) -> PyResult<Forecast<'a>> {
        Ok(Forecast {
            posterior,
            draws: &self.draws,
            stays: Stays::new(self.stay_lengths.as_slice()?, self.stay_longer.as_slice()?),
            starts: Starts {
                time: self.time.as_slice()?,
                ends: self.ends.as_slice()?,
                last_event: self.last_event.as_slice()?,
                prior_events: self.prior_events.as_slice()?,
                in_stay_for: self.in_stay_for.as_slice()?,
                bins: self.bins.as_slice()?,
                formula_bins: self.formula_bins.as_slice()?,
                levels: self.levels.as_slice()?,
                frailties: self.frailties.as_slice()?,
            },
            follow_up: self.follow_up,
            paths: self.paths,
            seed: self.seed,
        })
    }
}

/// `recurtrees.bart.curves.Request`.
#[derive(FromPyObject)]
struct Request<'py> {
    draws: Vec<usize>,
    cohorts: Vec<CohortArrays<'py>>,
    references: Vec<CohortArrays<'py>>,
    offsets: Array<'py, u32>,
    times: Array<'py, f64>,
    quantity: String,
}

impl Request<'_> {
    fn quantity(&self) -> PyResult<Quantity> {
        Ok(match self.quantity.as_str() {
            "f" => Quantity::F,
            "probability" => Quantity::Probability,
            "rate" => Quantity::Rate,
            "cumulative" => Quantity::Cumulative,
            "log_likelihood" => Quantity::LogLikelihood,
            "incidence" => Quantity::Incidence,
            "frailty" => Quantity::Frailty,
            name => return Err(PyValueError::new_err(format!("unknown quantity {name}"))),
        })
    }
}

/// `recurtrees.bart.native.Summary`.
#[derive(FromPyObject)]
struct Summary {
    level: Option<f64>,
    draws: bool,
}

impl Summary {
    fn reduction(&self) -> Reduction {
        match self.level {
            _ if self.draws => Reduction::All,
            Some(level) => Reduction::Summary(level),
            None => Reduction::Mean,
        }
    }
}

#[derive(IntoPyObject)]
struct Estimates<'py> {
    events: Floats<'py>,
    p_event: Floats<'py>,
    p_death: Floats<'py>,
    stay_time: Floats<'py>,
    count_lower: Counts<'py>,
    count_upper: Counts<'py>,
}

#[derive(IntoPyObject)]
struct CohortMeans<'py> {
    events: Floats<'py>,
    time_alive: Floats<'py>,
}

#[derive(IntoPyObject)]
struct SplitCounts<'py> {
    splits: Counts<'py>,
    pairs: Vec<NestedPair>,
}

#[derive(IntoPyObject)]
struct NestedPair {
    variable: u16,
    other: u16,
    splits: u32,
    draws: u32,
}

#[derive(IntoPyObject)]
struct Explanation<'py> {
    baseline: f64,
    contributions: Floats<'py>,
}

#[pyfunction]
pub(super) fn gamma_quantiles<'py>(
    py: Python<'py>,
    shapes: Array<'_, f64>,
    share: f64,
) -> PyResult<Floats<'py>> {
    let quantiles = shapes
        .as_slice()?
        .iter()
        .map(|&shape| bart::gamma_quantile(shape, share));
    Ok(py.detach(|| quantiles.collect::<Vec<_>>()).into_pyarray(py))
}

#[pyclass(frozen)]
pub(super) struct Posterior(bart::Posterior);

impl Posterior {
    fn with_curves<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        request: &Request<'_>,
        work: impl FnOnce(Curves, &Monitor) -> Result<Vec<f64>> + Send,
    ) -> PyResult<Floats<'py>> {
        let [cohorts, references] = [&request.cohorts, &request.references].map(|cohorts| {
            cohorts
                .iter()
                .map(CohortArrays::view)
                .collect::<PyResult<Vec<_>>>()
        });
        let curves = Curves {
            posterior: &self.0,
            draws: &request.draws,
            cohorts: &cohorts?,
            references: &references?,
            times: SubjectTimes {
                offsets: request.offsets.as_slice()?,
                times: request.times.as_slice()?,
            },
            quantity: request.quantity()?,
        };
        Ok(job
            .run(py, |monitor| work(curves, monitor))?
            .into_pyarray(py))
    }
}

#[pymethods]
impl Posterior {
    #[new]
    fn new(
        py: Python<'_>,
        job: Job,
        arrays: PosteriorArrays<'_>,
        formula_covariates: Vec<usize>,
    ) -> PyResult<Self> {
        let (layout, link) = (arrays.layout.owned()?, arrays.layout.link());
        let events = arrays.events.stored()?;
        let deaths = arrays.deaths.map(TreeDraws::stored).transpose()?;
        job.run(py, |_| {
            let unpack = |stored| Draws::new(stored, layout.on_rows.len());
            let (events, deaths) = (unpack(events)?, deaths.map(unpack).transpose()?);
            Ok(Self(bart::Posterior::new(
                layout,
                link,
                events,
                deaths,
                formula_covariates,
            )))
        })
    }

    fn curves<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        request: Request<'_>,
        summary: Summary,
    ) -> PyResult<Floats<'py>> {
        self.with_curves(py, &job, &request, |curves, monitor| {
            curves.reduce(summary.reduction(), monitor)
        })
    }

    fn log_mean_exp<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        request: Request<'_>,
    ) -> PyResult<Floats<'py>> {
        self.with_curves(py, &job, &request, |curves, monitor| {
            curves.reduce(Reduction::LogMeanExp, monitor)
        })
    }

    fn cohort_means<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        request: Request<'_>,
    ) -> PyResult<Floats<'py>> {
        self.with_curves(py, &job, &request, |curves, monitor| {
            curves.cohort_means(monitor)
        })
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        simulation: Simulation<'_>,
        summary: Summary,
        details: bool,
    ) -> PyResult<Estimates<'py>> {
        let forecast = simulation.view(&self.0)?;
        let found = job.run(py, |monitor| {
            forecast.by_start(summary.reduction(), details, monitor)
        })?;
        Ok(Estimates {
            events: found.events.into_pyarray(py),
            p_event: found.p_event.into_pyarray(py),
            p_death: found.p_death.into_pyarray(py),
            stay_time: found.stay_time.into_pyarray(py),
            count_lower: found.count_lower.into_pyarray(py),
            count_upper: found.count_upper.into_pyarray(py),
        })
    }

    fn simulate_cohort<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        simulation: Simulation<'_>,
    ) -> PyResult<CohortMeans<'py>> {
        let forecast = simulation.view(&self.0)?;
        let found = job.run(py, |monitor| forecast.cohort_means(monitor))?;
        Ok(CohortMeans {
            events: found.events.into_pyarray(py),
            time_alive: found.time_alive.into_pyarray(py),
        })
    }

    fn explain<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        simulation: Simulation<'_>,
        shares: Array<'_, f32>,
        bins: Vec<usize>,
    ) -> PyResult<Explanation<'py>> {
        let (forecast, shares, bins) = (simulation.view(&self.0)?, shares.as_slice()?, &bins);
        let found = job.run(py, |monitor| {
            forecast.explain(&Background { shares, bins }, monitor)
        })?;
        Ok(Explanation {
            baseline: found.baseline,
            contributions: found.contributions.into_pyarray(py),
        })
    }

    fn split_counts<'py>(&self, py: Python<'py>) -> SplitCounts<'py> {
        let counts = py.detach(|| self.0.events.split_counts(self.0.layout.on_rows.len()));
        let pair = |((variable, other), (splits, draws))| NestedPair {
            variable,
            other,
            splits,
            draws,
        };
        SplitCounts {
            splits: counts.splits.into_pyarray(py),
            pairs: counts.pairs.into_iter().map(pair).collect(),
        }
    }
}
