//! Quantities along subjects' own histories, for one block of subjects and one group of draws at a time.

use std::ops::Range;

use super::Posterior;
use super::histories::{GROUP, Group, Histories, RowValues};
use crate::layout::Cohort;

/// A block ends once it has this many rows, so that a draw's values stay in the cache.
const BLOCK_ROWS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    F,
    /// The chance of an event in the period, if at risk.
    Probability,
    /// Expected events per unit of time, and zero when not at risk.
    Rate,
    Cumulative,
    /// Of the history up to the time.
    LogLikelihood,
    /// Three values: S, F1 (death first) and F2 (an event first).
    Incidence,
    /// Two values: the shape and the rate of the frailty, given the past up to and at the time.
    Frailty,
}

/// Ascending times: one list for all subjects, or a list for each.
#[derive(Clone, Copy)]
pub struct SubjectTimes<'a> {
    /// Empty if the subjects share their times.
    pub offsets: &'a [u32],
    pub times: &'a [f64],
}

impl SubjectTimes<'_> {
    pub fn of(&self, subject: usize) -> &[f64] {
        match self.offsets {
            [] => self.times,
            offsets => &self.times[offsets[subject] as usize..offsets[subject + 1] as usize],
        }
    }
}

/// A quantity at given times for each subject of a cohort, or its ratio between two versions of
/// the same subjects.
pub struct Curves<'a> {
    pub posterior: &'a Posterior,
    /// Those of the posterior to use. A "place" is an index in this list.
    pub draws: &'a [usize],
    /// One cohort, or its completions by imputation, which the draws take in turn.
    pub cohorts: &'a [Cohort<'a>],
    /// Empty unless a ratio is wanted.
    pub references: &'a [Cohort<'a>],
    pub times: SubjectTimes<'a>,
    pub quantity: Quantity,
}

impl Curves<'_> {
    /// All places, in groups whose members take the same completions.
    pub(super) fn groups(&self) -> Vec<Vec<usize>> {
        let turns =
            |draw: &usize| [self.cohorts, self.references].map(|all| draw % all.len().max(1));
        let mut draws: Vec<usize> = (0..self.draws.len()).collect();
        draws.sort_by_key(turns);
        let alike = draws.chunk_by(|first, second| turns(first) == turns(second));
        alike
            .flat_map(|alike| alike.chunks(GROUP))
            .map(Vec::from)
            .collect()
    }

    pub(super) fn subjects(&self) -> usize {
        self.cohorts[0].spells.subjects()
    }

    /// The number of values for a subject.
    pub(super) fn outputs(&self, subject: usize) -> usize {
        let at_each_time = match self.quantity {
            Quantity::Incidence => 3,
            Quantity::Frailty => 2,
            _ => 1,
        };
        at_each_time * self.times.of(subject).len()
    }

    /// Takes a block's worth of subjects from the front of `subjects`.
    pub(super) fn next_block(&self, subjects: &mut Range<usize>) -> CurveBlock<'_> {
        let first = Histories::new(self, &self.cohorts[0], subjects.clone(), BLOCK_ROWS);
        let taken = subjects.start..subjects.start + first.subject_rows.len();
        subjects.start = taken.end;
        let same_subjects = |cohort| Histories::new(self, cohort, taken.clone(), usize::MAX);
        let outputs = taken.clone().map(|subject| self.outputs(subject)).sum();
        CurveBlock {
            curves: self,
            subjects: taken.len(),
            outputs,
            main: std::iter::once(first)
                .chain(self.cohorts[1..].iter().map(same_subjects))
                .collect(),
            references: self.references.iter().map(same_subjects).collect(),
            divisors: vec![[0.0; GROUP]; outputs],
        }
    }
}

pub(super) struct CurveBlock<'a> {
    curves: &'a Curves<'a>,
    pub subjects: usize,
    pub outputs: usize,
    main: Vec<Histories>,
    references: Vec<Histories>,
    divisors: Vec<Group>,
}

impl CurveBlock<'_> {
    /// `places` is one of [`Curves::groups`].
    pub fn fill(&mut self, places: &[usize], scratch: &mut [RowValues; 2], out: &mut [Group]) {
        let turn = places[0] % self.main.len();
        self.main[turn].fill(self.curves, places, scratch, out);
        if !self.references.is_empty() {
            let turn = places[0] % self.references.len();
            self.references[turn].fill(self.curves, places, scratch, &mut self.divisors);
            let pairs = out
                .as_flattened_mut()
                .iter_mut()
                .zip(self.divisors.as_flattened());
            pairs.for_each(|(value, divisor)| *value /= divisor);
        }
    }
}
