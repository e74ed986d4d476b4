//! The sampler's numbers that were chosen by measurement. None changes the posterior, but each
//! changes a seed's draws. Those of the run and of the rows are in Python's `bart/tuning.py`.

// A chain's start

/// One tree in so many starts with a random split.
pub const SCATTERED_ONE_IN: usize = 5;
/// The frailty variances at which the two trial starts are held.
pub const TRIAL_VARIANCES: [f64; 2] = [1.0, 1e-4];
/// For both trials together. With 20 sweeps each, chance still often picks the worse start.
pub const MOST_TRIAL_SWEEPS: usize = 100;
/// Sparsity starts after so many sweeps, or halfway through warm-up. It then takes longer to settle
/// than anything else, so it should not wait longer than the variables need.
pub const EXPLORING_SWEEPS: usize = 50;
pub const EXPLORING_SWEEPS_A_VARIABLE: usize = 2;

// Moves

/// The chance of each proposal. Nudges take the rest.
pub const GROW: f64 = 0.25;
pub const PRUNE: f64 = 0.25;
pub const CHANGE: f64 = 0.25;
/// A nudge moves a cut by up to 2^k bins, with k below this.
pub const NUDGE_SCALES: u32 = 5;

/// Variables with less than this chance of a split are about equally rare.
pub const RARE: f64 = 0.02;

/// Under cloglog, how many times as often as the average tree a stump is moved.
pub const STUMP_RATE: f64 = 4.0;
/// Imputation costs several sweeps, so it runs after at most this many, and before each draw.
pub const IMPUTE_EVERY: usize = 5;
/// Rows to a block: small enough for the second-level cache and to share among threads. Sums are
/// combined block by block, so draws do not depend on the number of threads.
pub const BLOCK_ROWS: usize = 1 << 16;

// Tables

/// A table's cells are at most this many times the root of the resolution's units.
pub const CELLS_BY_ROOT: f64 = 5.0;
/// A table's moves together cost as much as this many direct ones.
pub const PASSES_WORTH: f64 = 18.0;
/// Variables that are drawn for a table. Those that do not fit are passed over.
pub const CANDIDATES: usize = 6;
/// The cost of a move beside its pass over the data, as the units that the pass would cover.
pub const MOVE_UNITS: f64 = 4000.0;
/// Intercepts and scales cost about a third of a sweep, so on a table they wait for this many sweeps' visits.
pub const SWEEPS_BETWEEN_SCALES: usize = 4;
/// The cost of a proposal that a table refuses, as a share of a move's.
pub const REFUSAL_COST: f64 = 0.15;
/// Tables in a pass, if all splits were on variables stored there. Segments have several passes.
pub const TABLES_OF_ROWS: f64 = 6.0;
pub const TABLES_OF_SEGMENTS: f64 = 1.8;
/// Beside tables, direct moves fall as this power of the number of units.
pub const DIRECT_MOVES_DECAY: f64 = 0.75;
/// Early in warm-up, a pass has a table for so many row variables, up to a limit, and a whole round
/// of direct moves for so many variables.
pub const ROW_VARIABLES_A_TABLE: f64 = 10.0;
pub const MOST_EXPLORING_TABLES: f64 = 4.0;
pub const VARIABLES_A_PASS: f64 = 800.0;
