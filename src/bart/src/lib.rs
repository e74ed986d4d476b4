//! Recurrent-event BART: tree MCMC, latent samplers and posterior prediction.

mod ensemble;
mod evaluator;
mod forecast;
mod imputation;
mod kernel;
mod layout;
mod link;
mod posterior;
mod predictor;
mod sampler;
mod simd;
mod table;
mod trees;
mod tuning;

pub use ensemble::Prior;
pub use forecast::{Background, CohortMeans, Estimates, Explanation, Forecast, Starts, Stays};
pub use imputation::{Imputer, ImputerDraws, Target, complete_cohort, impute_table};
pub use layout::{Clock, Cohort, Layout, Outcome};
pub use link::Link;
pub use posterior::{
    Curves, Draws, Posterior, Quantity, Reduction, SplitCounts, StoredDraws, SubjectTimes,
    gamma_quantile,
};
pub use sampler::{
    ChainState, Drawn, EPOCH, Leg, Model, SAMPLER_VERSION, Sampler, Schedule, Tables, advance,
};
pub use trees::Packed;

pub use simd::instruction_set;
