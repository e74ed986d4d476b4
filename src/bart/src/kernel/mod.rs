//! The passes over the data that every model shares.
//!
//! A unit holds one `f32`, a residual or exposure × e^f, and the number of its cell in a byte.

mod cells;
mod field;
mod transfer;

pub use cells::{LookUp, look_ups};
pub use field::Field;
pub use transfer::{gather, spread};

/// How a change acts on a unit's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Multiply,
    /// Once for each observation that the unit stands for.
    Add,
}

impl Action {
    /// The change that does nothing.
    pub fn neutral(self) -> f32 {
        f32::from(self == Self::Multiply)
    }
}
