//! The Markov chain.

mod chain;
mod design;
mod ensemble;
mod latents;
mod workspace;

pub use chain::{Advance, ChainState, EPOCH, SAMPLER_VERSION, Sampler, Schedule};
pub use design::Design;
pub use ensemble::Prior;
