use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1 as Array};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use recurtrees_bart::{
    self as bart, Curves, Draws, Forecast, Packed, Quantity, Reduction, Starts, Stays, SubjectTimes,
};

use super::{CohortArrays, LayoutArrays};
use crate::job::Job;

type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Pairs = Vec<((u16, u16), (u32, u32))>;

/// `recurtrees.bart.posterior.TreeDraws`.
#[derive(FromPyObject)]
pub(super) struct TreeDraws<'py> {
    offset: f32,
    rules: Array<'py, u32>,
    values: Array<'py, f32>,
}

/// `recurtrees.bart.forecast.Simulation`.
#[derive(FromPyObject)]
pub(super) struct Simulation<'py> {
    time: Array<'py, f64>,
    last_event: Array<'py, f64>,
    prior_events: Array<'py, u32>,
    in_stay_for: Array<'py, f64>,
    bins: Array<'py, u8>,
    followers: Vec<u32>,
    follower_bins: Array<'py, u8>,
    stay_lengths: Array<'py, f64>,
    stay_longer: Array<'py, f64>,
    horizons: Array<'py, f64>,
    paths: usize,
    seed: u64,
}

impl Simulation<'_> {
    fn view<'a>(&'a self, posterior: &'a bart::Posterior) -> PyResult<Forecast<'a>> {
        Ok(Forecast {
            posterior,
            stays: Stays {
                lengths: self.stay_lengths.as_slice()?,
                longer: self.stay_longer.as_slice()?,
            },
            starts: Starts {
                time: self.time.as_slice()?,
                last_event: self.last_event.as_slice()?,
                prior_events: self.prior_events.as_slice()?,
                in_stay_for: self.in_stay_for.as_slice()?,
                bins: self.bins.as_slice()?,
                followers: &self.followers,
                follower_bins: self.follower_bins.as_slice()?,
            },
            horizons: self.horizons.as_slice()?,
            paths: self.paths,
            seed: self.seed,
        })
    }
}

/// `recurtrees.bart.curves.Request`.
#[derive(FromPyObject)]
pub(super) struct Request<'py> {
    cohorts: Vec<CohortArrays<'py>>,
    references: Vec<CohortArrays<'py>>,
    offsets: Array<'py, u32>,
    times: Array<'py, f64>,
    quantity: String,
}

fn quantity(name: &str) -> PyResult<Quantity> {
    Ok(match name {
        "f" => Quantity::F,
        "probability" => Quantity::Probability,
        "rate" => Quantity::Rate,
        "cumulative" => Quantity::Cumulative,
        "log_likelihood" => Quantity::LogLikelihood,
        "incidence" => Quantity::Incidence,
        _ => return Err(PyValueError::new_err(format!("unknown quantity {name}"))),
    })
}

#[pyclass(frozen)]
pub(super) struct Posterior(bart::Posterior);

impl Posterior {
    fn with_curves<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        request: &Request<'_>,
        work: impl FnOnce(Curves, &recurtrees_core::Monitor) -> recurtrees_core::Result<Vec<f64>> + Send,
    ) -> PyResult<Floats<'py>> {
        let quantity = quantity(&request.quantity)?;
        let [cohorts, references] = [&request.cohorts, &request.references].map(|cohorts| {
            cohorts
                .iter()
                .map(CohortArrays::view)
                .collect::<PyResult<Vec<_>>>()
        });
        let (cohorts, references) = (cohorts?, references?);
        let times = SubjectTimes {
            offsets: request.offsets.as_slice()?,
            times: request.times.as_slice()?,
        };
        let values = job.run(py, |monitor| {
            work(
                Curves::new(&self.0, &cohorts, &references, times, quantity),
                monitor,
            )
        })?;
        Ok(values.into_pyarray(py))
    }
}

#[pymethods]
impl Posterior {
    #[new]
    fn new(
        py: Python<'_>,
        job: Job,
        layout: LayoutArrays<'_>,
        events: TreeDraws<'_>,
        deaths: Option<TreeDraws<'_>>,
        trees: usize,
        chosen: Vec<u32>,
    ) -> PyResult<Self> {
        let (layout, link) = (layout.owned()?, layout.link());
        let owned = |draws: TreeDraws<'_>| -> PyResult<_> {
            Ok((
                draws.offset,
                Packed {
                    rules: draws.rules.to_vec()?,
                    values: draws.values.to_vec()?,
                },
            ))
        };
        let (events, deaths) = (owned(events)?, deaths.map(owned).transpose()?);
        job.run(py, |_| {
            let unpack = |(offset, packed)| {
                Draws::new(offset, &packed, trees, layout.on_rows.len(), &chosen)
            };
            let (events, deaths) = (unpack(events)?, deaths.map(unpack).transpose()?);
            Ok(Self(bart::Posterior {
                layout,
                link,
                events,
                deaths,
            }))
        })
    }

    /// All draws if `level` is None.
    fn curves<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        request: Request<'_>,
        level: Option<f64>,
    ) -> PyResult<Floats<'py>> {
        let reduction = level.map_or(Reduction::All, Reduction::Summary);
        self.with_curves(py, &job, &request, |curves, monitor| {
            curves.reduce(reduction, monitor)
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

    fn expected_events<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        simulation: Simulation<'_>,
    ) -> PyResult<Floats<'py>> {
        let forecast = simulation.view(&self.0)?;
        Ok(job
            .run(py, |monitor| forecast.means(monitor))?
            .into_pyarray(py))
    }

    fn forecast<'py>(
        &self,
        py: Python<'py>,
        job: Job,
        simulation: Simulation<'_>,
        level: Option<f64>,
    ) -> PyResult<Floats<'py>> {
        let (forecast, reduction) = (
            simulation.view(&self.0)?,
            level.map_or(Reduction::All, Reduction::Summary),
        );
        Ok(job
            .run(py, |monitor| forecast.with_uncertainty(reduction, monitor))?
            .into_pyarray(py))
    }

    fn split_counts<'py>(&self, py: Python<'py>) -> (Bound<'py, PyArray1<u32>>, Pairs) {
        let counts = py.detach(|| self.0.events.split_counts(self.0.layout.on_rows.len()));
        (
            counts.splits.into_pyarray(py),
            counts.pairs.into_iter().collect(),
        )
    }
}
