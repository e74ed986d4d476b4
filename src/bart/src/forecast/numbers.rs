//! Stratified random numbers that all subjects share, so that no forecast depends on its batch.

use std::ops::Range;
use std::sync::OnceLock;

use rand::RngExt;
use rand::seq::SliceRandom;
use recurtrees_core::stream;

use super::Stays;

/// Later events reuse the numbers of other sets.
const EVENTS: usize = 64;
const STREAM: u64 = u64::MAX;
/// [`Numbers::OCCASIONAL`] is for one set in so many.
pub const OCCASIONALLY: usize = 4;

/// The places in a set that hold the numbers of one subject's paths.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slots {
    first: u32,
    count: u16,
}

impl Slots {
    pub const fn only(slot: usize) -> Self {
        Self {
            first: slot as u32,
            count: 1,
        }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.first as usize..self.first as usize + usize::from(self.count)
    }
}

/// What is random in one event of one path.
#[derive(Clone, Copy)]
pub struct EventNumbers {
    /// The quantile of its time.
    pub time: f32,
    /// The length of its stay.
    pub stay: f64,
}

/// For each number of paths and each use: a Latin hypercube over each set and over all sets.
pub struct Numbers<'a> {
    stays: &'a Stays<'a>,
    seed: u64,
    key: u64,
    sets: usize,
    /// The numbers of paths that a subject can have, ascending.
    choices: Vec<Slots>,
    width: usize,
    /// These and each event's are `[set][slot]`.
    roulette: Vec<f32>,
    first_stay: Vec<f32>,
    events: [OnceLock<Vec<EventNumbers>>; EVENTS],
}

impl<'a> Numbers<'a> {
    /// One path, whose numbers are spread over only the sets in which it is followed.
    pub const OCCASIONAL: Slots = Slots::only(0);

    /// Numbers with different keys are independent. `choices` ascend.
    pub fn new(stays: &'a Stays, seed: u64, key: usize, sets: usize, choices: &[usize]) -> Self {
        let mut width = 1;
        let slots = |&count: &usize| {
            width += count;
            Slots {
                first: (width - count) as u32,
                count: count as u16,
            }
        };
        let mut numbers = Self {
            stays,
            seed,
            key: key as u64,
            sets,
            choices: choices.iter().map(slots).collect(),
            width,
            roulette: Vec::new(),
            first_stay: Vec::new(),
            events: [const { OnceLock::new() }; EVENTS],
        };
        (numbers.roulette, numbers.first_stay) = (numbers.uniforms(0), numbers.uniforms(1));
        numbers
    }

    fn uniforms(&self, purpose: usize) -> Vec<f32> {
        let (sets, width) = (self.sets, self.width);
        let random = &mut stream(self.seed, [STREAM, self.key, purpose as u64]);
        let mut table = vec![0.5; sets * width];
        let choices = self.choices.iter().map(|slots| (slots.range(), 1));
        for (slots, every) in choices.chain([(Self::OCCASIONAL.range(), OCCASIONALLY)]) {
            let (sets, width) = (sets.div_ceil(every), width * every);
            let mut order = Vec::from_iter(0..sets);
            for (stratum, slot) in slots.clone().enumerate() {
                order.shuffle(random);
                for (set, &place) in order.iter().enumerate() {
                    let point = ((stratum * sets + place) as f64 + random.random::<f64>())
                        / (sets * slots.len()) as f64;
                    table[set * width + slot] = point.clamp(1e-7, 1.0 - 1e-7) as f32;
                }
            }
            for set in table.chunks_mut(width) {
                set[slots.clone()].shuffle(random);
            }
        }
        table
    }

    /// At least this share of the most paths.
    pub fn slots(&self, share: f32) -> Slots {
        let most = self.choices[self.choices.len() - 1];
        let enough = |slots: &Slots| f32::from(slots.count) >= share * f32::from(most.count);
        self.choices.iter().copied().find(enough).unwrap_or(most)
    }

    /// The most paths, with numbers from a set of the subject's own, as seen from set 0.
    pub fn own_slots(&self, subject: usize) -> Slots {
        let Slots { first, count } = self.slots(1.0);
        let first = first + (subject % self.sets * self.width) as u32;
        Slots { first, count }
    }

    pub fn set(&self, index: usize) -> NumberSet<'_> {
        NumberSet {
            numbers: self,
            first: index * self.width,
        }
    }
}

/// Its lists are indexed by slot.
#[derive(Clone, Copy)]
pub struct NumberSet<'a> {
    numbers: &'a Numbers<'a>,
    first: usize,
}

impl<'a> NumberSet<'a> {
    /// They decide which light paths go on.
    pub fn roulette(self) -> &'a [f32] {
        &self.numbers.roulette[self.first..]
    }

    /// For the rest of a stay in which a path begins.
    pub fn first_stay(self) -> &'a [f32] {
        &self.numbers.first_stay[self.first..]
    }

    /// The numbers of a path's event, by slot.
    pub fn of_event(self, event: usize) -> impl Fn(usize) -> EventNumbers + Copy + 'a {
        let (numbers, index) = (self.numbers, event % EVENTS);
        let table = numbers.events[index].get_or_init(|| {
            let [times, stays] = [2, 3].map(|purpose| numbers.uniforms(purpose + 2 * index));
            let pair = |(time, stay): (f32, f32)| EventNumbers {
                time,
                stay: numbers.stays.length(stay.into()),
            };
            times.into_iter().zip(stays).map(pair).collect()
        });
        let first = (self.first + event / EVENTS * numbers.width) % table.len();
        move |slot| {
            table[(first + slot)
                .checked_sub(table.len())
                .unwrap_or(first + slot)]
        }
    }
}
