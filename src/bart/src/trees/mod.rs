//! Trees, their prior and their Metropolis-Hastings moves. Nothing here touches the data.

mod gamma;
mod leaves;
mod moves;
mod partition;
mod path;
mod prior;
mod sparsity;
mod tree;

pub use leaves::{Family, LeafMoments, LeafPrior, Tally};
pub use moves::propose;
pub use partition::{Partition, Split};
pub use path::{Domain, Path};
pub use prior::TreePrior;
pub use sparsity::VariableWeights;
pub use tree::{MAX_NODES, Packed, Tree};
