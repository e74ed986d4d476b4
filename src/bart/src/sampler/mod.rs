//! The Markov chain.

mod chain;
mod design;
mod ensemble;
mod event_evidence;
mod latents;
mod teams;
mod workspace;

pub use chain::{ChainState, Drawn, EPOCH, SAMPLER_VERSION, Sampler, Schedule};
pub use design::Design;
pub use ensemble::{Ensemble, EnsembleState, Prior, Surface, accepts};
