//! What every model shares: follow-up, binned covariates, split rules, random streams and
//! cancellation.

mod binning;
mod cohort;
mod monitor;
mod random;
mod rule;

pub use binning::{bin_numbers, cut_points};
pub use cohort::{BinnedCovariate, Spells, Stretch};
pub use monitor::Monitor;
pub use random::{Stream, stream};
pub use rule::{MISSING, Rule};

/// Why a computation gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the computation was cancelled")]
    Cancelled,
    /// The message names the cause and reaches the user as it is.
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Error>;
