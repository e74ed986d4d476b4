//! Mean cumulative functions, Cox models and scores.

mod concordance;
pub mod cox;
mod influence;
mod mean_function;

pub use concordance::{PairCounts, concordance};
pub use mean_function::{Group, MeanPoint, MeanTest, Step};
