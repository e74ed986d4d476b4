//! Mean cumulative functions, regression models and scores.

mod concordance;
pub mod cox;
mod influence;
mod linear;
mod mean_function;
pub mod negative_binomial;
mod newton;
mod rank_counts;

pub use concordance::PairCounts;
pub use mean_function::{Estimand, Estimate, Group, MeanPoint, MeanTest, Step};
pub use rank_counts::RankCounts;
