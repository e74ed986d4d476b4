//! Mean cumulative functions, Cox models and scores.

mod concordance;

pub use concordance::{PairCounts, concordance};
