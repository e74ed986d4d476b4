//! From spells and covariates to binned rows and segments.

mod block;
mod clock;
mod timeline;

pub use block::{Block, Counts, Level, Units};
pub use clock::Clock;
pub use timeline::{Axes, CLOCK_VARIABLES, Cohort, Outcome, Piece, Timeline, Variable};
