//! Borrowed views of a validated cohort.

use std::ops::Range;

/// Observed time as `(start, stop]` spells, sorted by subject and time.
///
/// Every subject has at least one spell. Time between two spells is unobserved.
#[derive(Clone, Copy)]
pub struct Spells<'a> {
    /// Subject `i` owns spells `offsets[i]..offsets[i + 1]`.
    pub offsets: &'a [u32],
    pub start: &'a [f64],
    pub stop: &'a [f64],
    /// Events at each spell's stop.
    pub events: &'a [u32],
    /// False during a stay: observed, but unable to have an event.
    pub at_risk: &'a [bool],
    /// Per subject: whether the last spell ends in death.
    pub death: &'a [bool],
}

impl Spells<'_> {
    pub fn subjects(&self) -> usize {
        self.death.len()
    }

    pub fn of(&self, subject: usize) -> Range<usize> {
        self.offsets[subject] as usize..self.offsets[subject + 1] as usize
    }

    pub fn entry(&self, subject: usize) -> f64 {
        self.start[self.of(subject).start]
    }

    pub fn exit(&self, subject: usize) -> f64 {
        self.stop[self.of(subject).end - 1]
    }
}

/// One covariate as bins: a value at entry, then changes that hold after their time.
#[derive(Clone, Copy)]
pub struct BinnedCovariate<'a, Bin = u8> {
    /// Observed values lie in `0..bins`; [`crate::MISSING`] marks the rest.
    pub bins: Bin,
    /// Bins are unordered levels.
    pub categorical: bool,
    /// Whether the training data had missing values.
    pub has_missing: bool,
    pub initial: &'a [Bin],
    /// Subject `i` owns changes `offsets[i]..offsets[i + 1]`. Empty if nothing ever changes.
    pub offsets: &'a [u32],
    pub times: &'a [f64],
    pub values: &'a [Bin],
}

/// The time from one of a subject's values to the next.
pub struct Stretch {
    pub subject: usize,
    /// The value holds after the first time, up to the second. The outer ones are infinite.
    pub times: Range<f64>,
    pub bin: u8,
    /// Its index among the values at entry followed by those of the changes.
    pub place: usize,
}

impl BinnedCovariate<'_> {
    pub fn stretches(&self, subject: usize) -> impl Iterator<Item = Stretch> {
        let changes = self.changes_of(subject);
        let ends = self.times[changes.clone()]
            .iter()
            .copied()
            .chain([f64::INFINITY]);
        let first = (f64::NEG_INFINITY, self.initial[subject], subject);
        let later = changes.map(|change| {
            (
                self.times[change],
                self.values[change],
                self.initial.len() + change,
            )
        });
        let starts = std::iter::once(first).chain(later);
        starts
            .zip(ends)
            .map(move |((start, bin, place), end)| Stretch {
                subject,
                times: start..end,
                bin,
                place,
            })
    }

    /// How many stretches belong to earlier subjects, or to this one and start before `time`.
    pub fn stretches_before(&self, subject: usize, time: f64) -> usize {
        let changes = self.changes_of(subject);
        let own = self.times[changes.clone()].partition_point(|&changed| changed < time);
        subject + changes.start + usize::from(time > f64::NEG_INFINITY) + own
    }
}

impl<Bin: Copy> BinnedCovariate<'_, Bin> {
    pub fn changes_of(&self, subject: usize) -> Range<usize> {
        match self.offsets {
            [] => 0..0,
            offsets => offsets[subject] as usize..offsets[subject + 1] as usize,
        }
    }

    /// The bin in force just after `time`.
    pub fn after(&self, subject: usize, time: f64) -> Bin {
        let changes = self.changes_of(subject);
        match self.times[changes.clone()].partition_point(|&changed| changed <= time) {
            0 => self.initial[subject],
            seen => self.values[changes.start + seen - 1],
        }
    }
}
