mod rates;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1 as Array};
use pyo3::prelude::*;
use recurtrees_core::{BinnedCovariate, Monitor, Result};
use recurtrees_forest::{
    Columns, OutOfBag, Outcomes, PooledCategory, Predictor, Settings, Timeline, Tree, Units,
};

use crate::cohort::{BinnedArrays, SpellArrays, covariate_views};
use crate::job::Job;

type Output<'py, T> = Bound<'py, PyArray1<T>>;

/// `recurtrees.forest.columns.PooledColumn`.
#[derive(FromPyObject)]
struct PooledColumn {
    variable: u16,
    codes: usize,
}

/// `recurtrees.forest.columns.Columns`.
#[derive(FromPyObject)]
struct ColumnArrays<'py> {
    binned: Vec<BinnedArrays<'py>>,
    pooled: Vec<PooledColumn>,
}

/// [`ColumnArrays`] that other threads can read.
struct ColumnViews<'a> {
    binned: Vec<BinnedCovariate<'a>>,
    pooled: Vec<PooledCategory>,
}

impl ColumnArrays<'_> {
    fn view(&self) -> PyResult<ColumnViews<'_>> {
        let pooled = self.pooled.iter();
        Ok(ColumnViews {
            binned: covariate_views(&self.binned)?,
            pooled: (pooled
                .map(|&PooledColumn { variable, codes }| PooledCategory { variable, codes }))
            .collect(),
        })
    }
}

impl ColumnViews<'_> {
    fn columns(&self) -> Columns<'_> {
        Columns {
            binned: &self.binned,
            pooled: &self.pooled,
        }
    }
}

/// `recurtrees.forest.settings.Settings`.
#[derive(FromPyObject)]
struct GrowthSettings {
    mtry: usize,
    min_subjects: u32,
    seed: u64,
}

impl From<GrowthSettings> for Settings {
    fn from(settings: GrowthSettings) -> Self {
        Self {
            mtry: settings.mtry,
            min_subjects: settings.min_subjects,
            seed: settings.seed,
        }
    }
}

/// A `range` of trees' numbers.
#[derive(FromPyObject)]
struct Numbers {
    start: usize,
    stop: usize,
}

/// `recurtrees.forest.cohort.ForestCohort`.
#[derive(FromPyObject)]
struct Cohort<'py> {
    spells: SpellArrays<'py>,
    columns: ColumnArrays<'py>,
    grid: Array<'py, f64>,
    time_varying: bool,
}

/// A [`Cohort`] that other threads can read.
struct View<'a> {
    spells: recurtrees_core::Spells<'a>,
    columns: ColumnViews<'a>,
    grid: &'a [f64],
    time_varying: bool,
}

impl Cohort<'_> {
    fn view(&self) -> PyResult<View<'_>> {
        Ok(View {
            spells: self.spells.view()?,
            columns: self.columns.view()?,
            grid: self.grid.as_slice()?,
            time_varying: self.time_varying,
        })
    }
}

impl View<'_> {
    fn units(&self) -> Units {
        let build = if self.time_varying {
            Units::along_paths
        } else {
            Units::at_entry
        };
        build(self.spells.subjects(), self.columns.columns())
    }

    fn timeline(&self, units: &Units, monitor: &Monitor) -> Result<Timeline> {
        Timeline::new(&self.spells, units, self.grid, monitor)
    }

    fn predict<T>(
        &self,
        trees: &[&[u8]],
        times: &[f64],
        ask: impl FnOnce(Predictor) -> Result<T>,
    ) -> Result<T> {
        let spells = self.time_varying.then_some(&self.spells);
        ask(Predictor::new(
            &read(trees)?,
            self.grid,
            &self.units(),
            spells,
            times,
        ))
    }

    fn score<T>(
        &self,
        trees: &[&[u8]],
        rates: &[f64],
        seed: u64,
        monitor: &Monitor,
        ask: impl FnOnce(OutOfBag) -> Result<T>,
    ) -> Result<T> {
        let units = &self.units();
        let timeline = self
            .time_varying
            .then(|| self.timeline(units, monitor))
            .transpose()?;
        let outcomes = timeline
            .as_ref()
            .map_or(Outcomes::Rates(rates), Outcomes::RiskSets);
        ask(OutOfBag {
            trees: &read(trees)?,
            units,
            outcomes,
            seed,
        })
    }
}

fn slices<'a>(trees: &'a [Array<'_, u8>]) -> PyResult<Vec<&'a [u8]>> {
    trees.iter().map(|tree| Ok(tree.as_slice()?)).collect()
}

fn arrays(py: Python<'_>, trees: Vec<Vec<u8>>) -> Vec<Output<'_, u8>> {
    trees
        .into_iter()
        .map(|tree| tree.into_pyarray(py))
        .collect()
}

fn read<'a>(trees: &[&'a [u8]]) -> Result<Vec<Tree<'a>>> {
    trees.iter().map(|bytes| Tree::from_bytes(bytes)).collect()
}

#[pyfunction]
fn forest_grow<'py>(
    py: Python<'py>,
    cohort: Cohort<'py>,
    ranked_slots: u32,
    settings: GrowthSettings,
    trees: Numbers,
    job: Job,
) -> PyResult<Vec<Output<'py, u8>>> {
    let (cohort, settings, trees) = (cohort.view()?, settings.into(), trees.start..trees.stop);
    let grown = job.run(py, |monitor| {
        let units = cohort.units();
        let timeline = cohort.timeline(&units, monitor)?;
        recurtrees_forest::grow(&units, &timeline, ranked_slots, settings, trees, monitor)
    })?;
    Ok(arrays(py, grown))
}

#[pyfunction]
fn forest_curves<'py>(
    py: Python<'py>,
    trees: Vec<Array<'py, u8>>,
    cohort: Cohort<'py>,
    times: Array<'py, f64>,
    out_of_bag_seed: Option<u64>,
    job: Job,
) -> PyResult<Output<'py, f64>> {
    let (trees, cohort, times) = (slices(&trees)?, cohort.view()?, times.as_slice()?);
    let curves = job.run(py, |monitor| {
        cohort.predict(&trees, times, |forest| {
            forest.curves(out_of_bag_seed, monitor)
        })
    })?;
    Ok(curves.into_pyarray(py))
}

#[pyfunction]
fn forest_cohort_mean<'py>(
    py: Python<'py>,
    trees: Vec<Array<'py, u8>>,
    cohort: Cohort<'py>,
    times: Array<'py, f64>,
    job: Job,
) -> PyResult<Output<'py, f64>> {
    let (trees, cohort, times) = (slices(&trees)?, cohort.view()?, times.as_slice()?);
    let mean = job.run(py, |monitor| {
        cohort.predict(&trees, times, |forest| forest.cohort_mean(monitor))
    })?;
    Ok(mean.into_pyarray(py))
}

#[pyfunction]
fn forest_concordances<'py>(
    py: Python<'py>,
    trees: Vec<Array<'py, u8>>,
    cohort: Cohort<'py>,
    rates: Array<'py, f64>,
    seed: u64,
    sizes: Vec<usize>,
    job: Job,
) -> PyResult<Vec<f64>> {
    let (trees, cohort, rates) = (slices(&trees)?, cohort.view()?, rates.as_slice()?);
    job.run(py, |monitor| {
        cohort.score(&trees, rates, seed, monitor, |forest| {
            forest.concordances(&sizes, monitor)
        })
    })
}

#[pyfunction]
fn forest_importance<'py>(
    py: Python<'py>,
    trees: Vec<Array<'py, u8>>,
    cohort: Cohort<'py>,
    rates: Array<'py, f64>,
    seed: u64,
    shuffle_seed: u64,
    job: Job,
) -> PyResult<Vec<f64>> {
    let (trees, cohort, rates) = (slices(&trees)?, cohort.view()?, rates.as_slice()?);
    job.run(py, |monitor| {
        cohort.score(&trees, rates, seed, monitor, |forest| {
            forest.importance(shuffle_seed, monitor)
        })
    })
}

#[pyfunction]
fn forest_residuals<'py>(
    py: Python<'py>,
    cohort: Cohort<'py>,
    job: Job,
) -> PyResult<Output<'py, f64>> {
    let cohort = cohort.view()?;
    let residuals = job.run(py, |monitor| {
        Ok(cohort.timeline(&cohort.units(), monitor)?.residuals())
    })?;
    Ok(residuals.into_pyarray(py))
}

#[pyfunction]
fn forest_bootstrap(py: Python<'_>, seed: u64, tree: usize, subjects: usize) -> Output<'_, u8> {
    recurtrees_forest::bootstrap(seed, tree, subjects).into_pyarray(py)
}

/// Each node's variable, first bin, span and left child, one node after another.
#[pyfunction]
fn forest_nodes<'py>(py: Python<'py>, tree: Array<'py, u8>) -> PyResult<Output<'py, u32>> {
    let tree = Tree::from_bytes(tree.as_slice()?)
        .map_err(|error| pyo3::exceptions::PyValueError::new_err(error.to_string()))?;
    let splits = (0..tree.nodes() as u32).map(|node| tree.split(node));
    let fields = splits.flat_map(|split| {
        [
            split.rule.variable.into(),
            split.rule.first.into(),
            split.rule.span.into(),
            split.left,
        ]
    });
    Ok(fields.collect::<Vec<u32>>().into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(forest_grow, module)?)?;
    module.add_function(wrap_pyfunction!(forest_curves, module)?)?;
    module.add_function(wrap_pyfunction!(forest_cohort_mean, module)?)?;
    module.add_function(wrap_pyfunction!(forest_concordances, module)?)?;
    module.add_function(wrap_pyfunction!(forest_importance, module)?)?;
    module.add_function(wrap_pyfunction!(rates::forest_grow_rates, module)?)?;
    module.add_function(wrap_pyfunction!(rates::forest_rates, module)?)?;
    module.add_function(wrap_pyfunction!(forest_residuals, module)?)?;
    module.add_function(wrap_pyfunction!(forest_bootstrap, module)?)?;
    module.add_function(wrap_pyfunction!(forest_nodes, module)?)
}
