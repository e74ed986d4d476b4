//! Mean cumulative functions, Cox models and scores.
