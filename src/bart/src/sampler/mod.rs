//! The Markov chain.

mod chain;
mod design;
mod event_likelihood;
mod latents;
mod parallel;
mod tree_moves;
mod workspace;

pub use chain::{ChainState, Drawn, EPOCH, SAMPLER_VERSION, Sampler, Schedule};
pub use design::Design;
