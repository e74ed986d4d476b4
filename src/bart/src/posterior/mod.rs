//! What the stored trees say about any cohort.

mod curves;
mod histories;
mod reduce;
mod summary;
mod usage;

pub use curves::{Curves, Quantity, SubjectTimes};
use recurtrees_core::{Error, Result};
pub use reduce::Reduction;
pub use usage::SplitCounts;

use crate::layout::Layout;
use crate::link::Link;
use crate::trees::{Packed, Tree};

/// Posterior draws of one outcome's f.
pub struct Draws {
    pub(crate) offset: f32,
    trees: Vec<Tree>,
    per_draw: usize,
}

impl Draws {
    /// Keeps the `chosen` draws of those packed.
    pub fn new(
        offset: f32,
        packed: &Packed,
        per_draw: usize,
        variables: usize,
        chosen: &[u32],
    ) -> Result<Self> {
        let all = packed.unpack(variables)?;
        let mut trees = Vec::with_capacity(chosen.len() * per_draw);
        for &draw in chosen {
            let draw = all.get(draw as usize * per_draw..(draw as usize + 1) * per_draw);
            trees.extend_from_slice(
                draw.ok_or(Error::Invalid("The stored draws are incomplete.".into()))?,
            );
        }
        Ok(Self {
            offset,
            trees,
            per_draw,
        })
    }

    pub fn count(&self) -> usize {
        self.trees.len() / self.per_draw
    }

    pub(crate) fn trees(&self, draw: usize) -> &[Tree] {
        &self.trees[draw * self.per_draw..][..self.per_draw]
    }
}

pub struct Posterior {
    pub layout: Layout,
    pub link: Link,
    pub events: Draws,
    pub deaths: Option<Draws>,
}
