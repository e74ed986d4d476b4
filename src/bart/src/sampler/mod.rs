//! The Markov chain.

mod chain;
mod design;
mod event_likelihood;
mod latents;
mod model;
mod parallel;
mod tree_moves;
mod workspace;

pub use chain::{ChainState, Drawn, EPOCH, SAMPLER_VERSION};
pub use model::{Model, Sampler, Schedule, Tables};
pub use parallel::{Leg, advance};
