//! Stratified random numbers that all subjects share, so that no forecast depends on its batch.

use rand::RngExt;
use rand::seq::SliceRandom;
use recurtrees_core::stream;

/// Later events reuse the numbers of another set.
const EVENTS: usize = 64;
const STREAM: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub enum Use {
    Stay,
    Time,
    Survival,
}

/// For each use and event, a Latin hypercube over the paths of each set and over all sets.
pub struct Numbers {
    sets: usize,
    paths: usize,
    table: Vec<f32>,
}

impl Numbers {
    pub fn new(seed: u64, sets: usize, paths: usize) -> Self {
        let random = &mut stream(seed, [STREAM, 0, 0]);
        let mut table = vec![0.0; 3 * EVENTS * sets * paths];
        let mut order: Vec<usize> = (0..sets).collect();
        for column in table.chunks_mut(sets * paths) {
            for stratum in 0..paths {
                order.shuffle(random);
                for (set, &place) in order.iter().enumerate() {
                    let point = ((stratum * sets + place) as f64 + random.random::<f64>())
                        / (sets * paths) as f64;
                    column[set * paths + stratum] = point.clamp(1e-7, 1.0 - 1e-7) as f32;
                }
            }
            column.chunks_mut(paths).for_each(|set| set.shuffle(random));
        }
        Self { sets, paths, table }
    }

    pub fn set(&self, index: usize) -> NumberSet<'_> {
        NumberSet {
            numbers: self,
            index,
        }
    }
}

#[derive(Clone, Copy)]
pub struct NumberSet<'a> {
    numbers: &'a Numbers,
    index: usize,
}

impl<'a> NumberSet<'a> {
    /// One number for each path.
    pub fn uniforms(self, purpose: Use, event: usize) -> &'a [f32] {
        let Numbers { sets, paths, table } = self.numbers;
        let set = if event < EVENTS {
            self.index
        } else {
            (self.index + event / EVENTS) % sets
        };
        &table[((3 * (event % EVENTS) + purpose as usize) * sets + set) * paths..][..*paths]
    }
}
