//! The recurrent-event survival forest (Murris, Lavenu and Katsahian).

mod bootstrap;
mod curve;
mod grow;
mod levels;
mod marks;
mod out_of_bag;
mod predict;
mod ranking;
mod rates;
mod sample;
mod split;
mod timeline;
mod tree;
mod units;

pub use bootstrap::bootstrap;
pub use grow::{Settings, grow};
pub use out_of_bag::OutOfBag;
pub use predict::Predictor;
pub use ranking::Outcomes;
pub use rates::{Rate, RateForest, mean_rates};
pub use timeline::Timeline;
pub use tree::{Split, Tree};
pub use units::{Columns, PooledCategory, Units};
