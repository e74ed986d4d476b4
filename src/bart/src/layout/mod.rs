//! From spells and covariates to binned rows and segments.

mod block;
mod clock;
mod timeline;

pub use block::{Block, Counts, Grouping, Resolution, Units};
pub use clock::Clock;
pub use timeline::{CLOCK_VARIABLES, Cohort, Layout, Outcome, Piece, Timeline, Variable};
