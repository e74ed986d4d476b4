//! Stratified random numbers that all subjects share, so that no forecast depends on its batch.

use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;
use recurtrees_core::stream;

/// Later events reuse the numbers of another set.
const EVENTS: usize = 32;
const STREAM: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum Use {
    Stay,
    Time,
}

/// The places in a set that hold the numbers of one subject's paths.
#[derive(Clone, Copy)]
pub struct Slots {
    first: u16,
    count: u16,
}

impl Slots {
    pub const ONE: Self = Self::only(0);

    pub const fn only(slot: usize) -> Self {
        Self {
            first: slot as u16,
            count: 1,
        }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.first.into()..(self.first + self.count).into()
    }
}

/// For each number of paths, use and event: a Latin hypercube over each set and over all sets.
pub struct Numbers {
    sets: usize,
    /// From one path up to the most, doubling.
    choices: Vec<Slots>,
    width: usize,
    /// `[column][set][slot]`.
    table: Vec<f32>,
}

impl Numbers {
    pub fn new(seed: u64, sets: usize, most_paths: usize) -> Self {
        let (mut choices, mut width) = (Vec::new(), 0);
        for halvings in (0..=most_paths.next_power_of_two().ilog2()).rev() {
            let count = most_paths.div_ceil(1 << halvings);
            choices.push(Slots {
                first: width as u16,
                count: count as u16,
            });
            width += count;
        }
        let random = &mut stream(seed, [STREAM, 0, 0]);
        let mut table = vec![0.0; (2 * EVENTS + 1) * sets * width];
        let mut order: Vec<usize> = (0..sets).collect();
        for column in table.chunks_mut(sets * width) {
            for slots in choices.iter().map(|slots| slots.range()) {
                for (stratum, slot) in slots.clone().enumerate() {
                    order.shuffle(random);
                    for (set, &place) in order.iter().enumerate() {
                        let point = ((stratum * sets + place) as f64 + random.random::<f64>())
                            / (sets * slots.len()) as f64;
                        column[set * width + slot] = point.clamp(1e-7, 1.0 - 1e-7) as f32;
                    }
                }
                for set in column.chunks_mut(width) {
                    set[slots.clone()].shuffle(random);
                }
            }
        }
        Self {
            sets,
            choices,
            width,
            table,
        }
    }

    /// At least this share of the most paths.
    pub fn slots(&self, share: f32) -> Slots {
        let most = self.choices[self.choices.len() - 1];
        let enough = |slots: &Slots| f32::from(slots.count) >= share * f32::from(most.count);
        self.choices.iter().copied().find(enough).unwrap_or(most)
    }

    pub fn set(&self, index: usize) -> NumberSet<'_> {
        NumberSet {
            numbers: self,
            index,
        }
    }
}

/// Its lists have one number for each slot.
#[derive(Clone, Copy)]
pub struct NumberSet<'a> {
    numbers: &'a Numbers,
    index: usize,
}

impl<'a> NumberSet<'a> {
    pub fn uniforms(self, purpose: Use, event: usize) -> &'a [f32] {
        self.column(1 + 2 * (event % EVENTS) + purpose as usize, event / EVENTS)
    }

    /// They decide which light paths go on.
    pub fn lots(self) -> &'a [f32] {
        self.column(0, 0)
    }

    fn column(self, column: usize, later_sets: usize) -> &'a [f32] {
        let Numbers {
            sets, width, table, ..
        } = self.numbers;
        &table[(column * sets + (self.index + later_sets) % sets) * width..][..*width]
    }
}
