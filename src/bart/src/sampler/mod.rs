//! The Markov chain.

mod chain;
mod design;
mod event_evidence;
mod latents;
mod sweep;
mod teams;
mod workspace;

pub use chain::{ChainState, Drawn, EPOCH, SAMPLER_VERSION, Sampler, Schedule};
pub use design::Design;
