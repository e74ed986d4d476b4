//! Trees, their prior and their Metropolis-Hastings moves. Nothing here touches the data.

mod ancestors;
mod gamma;
mod leaves;
mod moves;
mod partition;
mod prior;
mod sparsity;
mod tree;

pub use ancestors::{Ancestors, Domain};
pub use gamma::{gamma_draw, lgamma};
pub use leaves::{Family, LeafMoments, LeafPrior, SufficientStats};
pub use moves::propose;
pub use partition::{Partition, Split};
pub use prior::TreePrior;
pub use sparsity::VariableWeights;
pub use tree::{MAX_NODES, Packed, Tree};
