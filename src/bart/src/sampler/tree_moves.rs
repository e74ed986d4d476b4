//! How a pass over the trees shares its moves between the data and tables of it.
//!
//! A choice here may depend on the variables' weights, which are fixed while the trees move, but
//! never on the rules that the moves can change.

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use recurtrees_core::{Monitor, Result, Stream};

use super::model::Tables;
use super::workspace::Workspace;
use crate::ensemble::Ensemble;
use crate::layout::Resolution;
use crate::table::{MOST_CELLS, TablePlan};
use crate::tuning::*;

pub struct TreeMoves<'a, 'design> {
    pub ensemble: &'a mut Ensemble,
    pub workspace: &'a mut Workspace<'design>,
    pub random: &'a mut Stream,
    pub monitor: &'a Monitor,
    pub tables: Option<Tables>,
    /// Whether this is early in warm-up.
    pub explores: bool,
}

impl TreeMoves<'_, '_> {
    /// Moves that involve a row variable run on the rows, and all others on the segments' totals.
    pub fn run(&mut self, resolution: Resolution) -> Result<()> {
        let (units, trees) = (self.workspace.units(), 0..self.ensemble.trees.len());
        let enough = self.tables.map_or(usize::MAX, |tables| match resolution {
            Resolution::Rows => tables.rows,
            Resolution::Segments => tables.segments,
        });
        if units < enough {
            return self
                .ensemble
                .sweep(self.workspace, self.random, self.monitor);
        }
        let (least_length, least_tables) = self.effort_to_explore(resolution);
        // Direct moves get rarer as they get dearer, but they alone can reach every tree.
        let length = ((enough + 1) as f64 / (units + 1) as f64)
            .powf(DIRECT_MOVES_DECAY)
            .max(least_length);
        self.ensemble
            .sweep_over(trees, length, self.workspace, self.random, self.monitor)?;
        let weights = self.ensemble.variable_weights();
        let stored_here = |(&weight, &on_rows): (&f64, &bool)| {
            weight * f64::from(on_rows == (resolution == Resolution::Rows))
        };
        let own = weights
            .iter()
            .zip(&self.workspace.design().on_rows)
            .map(stored_here);
        let (Ok(own), Ok(any)) = (WeightedIndex::new(own), WeightedIndex::new(weights)) else {
            return Ok(());
        };
        let rate = match resolution {
            Resolution::Rows => TABLES_OF_ROWS,
            Resolution::Segments => TABLES_OF_SEGMENTS,
        };
        let tables = (rate * own.total_weight()).max(least_tables);
        for _ in 0..(tables + self.random.random::<f64>()) as usize {
            let wanted =
                std::array::from_fn(|turn| self.random.sample(if turn == 0 { &own } else { &any }));
            self.move_on_a_table(wanted, units as f64)?;
        }
        Ok(())
    }

    /// The least length of direct moves and number of tables. Sparsity shuts out a variable that has
    /// not been found by the time it starts, so until then each must get its tries, however many
    /// there are.
    fn effort_to_explore(&self, resolution: Resolution) -> (f64, f64) {
        let on_rows = &self.workspace.design().on_rows;
        let row_variables = on_rows.iter().filter(|&&on_rows| on_rows).count() as f64;
        match resolution {
            _ if !self.explores => (0.0, 0.0),
            Resolution::Rows => (
                0.0,
                (row_variables / ROW_VARIABLES_A_TABLE).min(MOST_EXPLORING_TABLES),
            ),
            Resolution::Segments => ((on_rows.len() as f64 / VARIABLES_A_PASS).min(1.0), 0.0),
        }
    }

    fn move_on_a_table(&mut self, wanted: [usize; CANDIDATES], units: f64) -> Result<()> {
        let (ensemble, workspace) = (&mut *self.ensemble, &mut *self.workspace);
        let most_cells = ((CELLS_BY_ROOT * units.sqrt()) as usize).min(MOST_CELLS);
        let plan = TablePlan::choose(
            wanted.into_iter(),
            (&ensemble.trees, &workspace.design().domains),
            |variable| workspace.sees(variable),
            most_cells,
            self.random,
        );
        let mut table = workspace.tabulate(&plan);
        // Proposals on other variables are refused at once, and cost little.
        let handled: f64 = plan
            .free_variables()
            .map(|free| ensemble.variable_weights()[free])
            .sum();
        let cost = (handled + REFUSAL_COST) * (2.0 * table.filled_cells() as f64 + MOVE_UNITS);
        let moves = PASSES_WORTH * units / cost;
        let covered = plan.trees.len().max(1);
        let scales_every = SWEEPS_BETWEEN_SCALES * ensemble.trees.len() / covered;
        for pass in 1..=(moves / covered as f64).ceil() as usize {
            let trees = plan.trees.iter().copied();
            ensemble.sweep_over(trees, 1.0, &mut table, self.random, self.monitor)?;
            if pass % scales_every == 0 {
                ensemble.update_intercepts_and_scales(self.random);
            }
        }
        workspace.absorb(&table);
        Ok(())
    }
}
