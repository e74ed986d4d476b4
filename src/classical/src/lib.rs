//! Mean cumulative functions, Cox models and scores.

mod concordance;
pub mod cox;
mod influence;
mod mean_function;
mod rank_counts;

pub use concordance::PairCounts;
pub use mean_function::{Group, MeanPoint, MeanTest, Step};
pub use rank_counts::RankCounts;
