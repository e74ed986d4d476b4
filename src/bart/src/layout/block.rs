//! A run of subjects, binned at two levels.
//!
//! A row is a piece of follow-up. A segment is a run of one subject's rows over which the slow
//! variables are constant. Slow variables are stored on segments only.

use std::ops::Range;

use recurtrees_core::{BinnedCovariate, Rule};

use super::timeline::changes;
use super::{CLOCK_VARIABLES, Cohort, Layout, Piece};
use crate::simd::{Lanes, WORD, Word};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resolution {
    Rows,
    Segments,
}

/// A way to sort segments into groups that share an effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    Subject,
    Factor(usize),
}

/// Each unit's events, or the observations that it stands for.
#[derive(Clone)]
pub enum Counts {
    /// None is above 1, so totals are popcounts.
    Flags(Vec<u64>),
    Numbers(Vec<Word>),
}

impl Default for Counts {
    fn default() -> Self {
        Self::Flags(Vec::new())
    }
}

impl Counts {
    pub fn numbers(counts: &[u32]) -> Self {
        Self::Numbers(Word::pack(counts.iter().map(|&count| count as f32)))
    }

    #[inline(always)]
    pub fn of(&self, unit: usize) -> f32 {
        match self {
            Self::Flags(flags) => f32::from((flags[unit / WORD] >> (unit % WORD) & 1) as u8),
            Self::Numbers(numbers) => numbers[unit / WORD].0[unit % WORD],
        }
    }

    pub fn compact(counts: &[u32]) -> Self {
        match counts.iter().all(|&count| count <= 1) {
            true => Self::Flags(bit_words(counts, |count| count == 1)),
            false => Self::numbers(counts),
        }
    }
}

#[derive(Clone, Default)]
pub struct Units {
    pub len: usize,
    /// Each variable's bins, padded by a word. Empty for variables stored at another resolution.
    pub columns: Vec<Vec<u8>>,
    pub counts: Counts,
}

fn bit_words<T: Copy>(items: &[T], is_set: impl Fn(T) -> bool) -> Vec<u64> {
    let word = |items: &[T]| {
        items
            .iter()
            .rfold(0, |bits, &item| bits << 1 | u64::from(is_set(item)))
    };
    items.chunks(WORD).map(word).collect()
}

#[derive(Clone, Default)]
pub struct Block {
    pub rows: Units,
    pub segments: Units,
    /// Segment `s` holds rows `bounds[s]..bounds[s + 1]`.
    pub bounds: Vec<u32>,
    /// Each segment's subject, as numbered in the cohort.
    subjects: Vec<u32>,
    /// For each factor, each segment's level.
    levels: Vec<Vec<u32>>,
    /// For each word of rows: its first segment, and the bits at which a segment's rows begin.
    word_segments: Vec<(u32, u64)>,
}

impl Block {
    /// `subject_rows` has each subject and its range of `pieces`.
    pub fn new(
        layout: &Layout,
        cohort: &Cohort,
        pieces: &[Piece],
        subject_rows: &[(usize, Range<usize>)],
    ) -> Self {
        let mut begins = vec![false; pieces.len()];
        for (_, rows) in subject_rows.iter().filter(|(_, rows)| !rows.is_empty()) {
            begins[rows.start] = true;
        }
        let runs = |variable: usize, emit: &mut dyn FnMut(usize, u8)| match variable
            .checked_sub(CLOCK_VARIABLES)
        {
            Some(covariate) => {
                covariate_runs(&cohort.covariates[covariate], pieces, subject_rows, emit)
            }
            None => {
                let mut previous = None;
                for (row, piece) in pieces.iter().enumerate() {
                    if previous.replace(piece.bins[variable]) != previous {
                        emit(row, piece.bins[variable]);
                    }
                }
            }
        };
        let variables = 0..layout.on_rows.len();
        for variable in variables
            .clone()
            .filter(|&variable| !layout.on_rows[variable])
        {
            runs(variable, &mut |row, _| begins[row] = true);
        }
        for factor in &cohort.factors {
            covariate_runs(factor, pieces, subject_rows, &mut |row, _| {
                begins[row] = true
            });
        }
        let mut bounds = Vec::new();
        let segment_of = |(row, &begins)| {
            if begins {
                bounds.push(row as u32);
            }
            bounds.len() as u32 - 1
        };
        let segment_of: Vec<u32> = begins.iter().enumerate().map(segment_of).collect();
        let units = |len: usize, on_rows: bool| {
            let column = |variable: usize| {
                if layout.on_rows[variable] != on_rows {
                    return Vec::new();
                }
                let (mut column, mut current) = (Vec::with_capacity(len + WORD), 0);
                runs(variable, &mut |row, bin| {
                    column.resize(
                        if on_rows {
                            row
                        } else {
                            segment_of[row] as usize
                        },
                        current,
                    );
                    current = bin;
                });
                column.resize(len + WORD, current);
                column
            };
            Units {
                len,
                columns: variables.clone().map(column).collect(),
                ..Units::default()
            }
        };
        let (rows, segments) = (units(pieces.len(), true), units(bounds.len(), false));
        let mut subjects = Vec::with_capacity(bounds.len());
        for (subject, rows) in subject_rows.iter().filter(|(_, rows)| !rows.is_empty()) {
            subjects.resize(segment_of[rows.end - 1] as usize + 1, *subject as u32);
        }
        let levels = |factor: &BinnedCovariate<u32>| {
            let level = |(&subject, &row): (&u32, &u32)| {
                factor.after(subject as usize, pieces[row as usize].read_at)
            };
            subjects.iter().zip(&bounds).map(level).collect()
        };
        let levels = cohort.factors.iter().map(levels).collect();
        bounds.push(pieces.len() as u32);
        let first_segments = segment_of.iter().step_by(WORD).copied();
        let starts = bit_words(&begins, |begins| begins)
            .into_iter()
            .map(|bits| bits | 1);
        Self {
            rows,
            segments,
            bounds,
            subjects,
            levels,
            word_segments: first_segments.zip(starts).collect(),
        }
    }

    /// A plain table, held as segments without rows.
    pub fn flat(len: usize, mut columns: Vec<Vec<u8>>) -> Self {
        columns
            .iter_mut()
            .for_each(|column| column.extend([0; WORD]));
        Self {
            segments: Units {
                len,
                columns,
                ..Units::default()
            },
            ..Self::default()
        }
    }

    /// `rows` must be whole segments if the variable is stored on segments.
    pub fn set_bin(&mut self, variable: usize, rows: Range<usize>, bin: u8) {
        if !self.rows.columns[variable].is_empty() {
            return self.rows.columns[variable][rows].fill(bin);
        }
        let segment = |row: usize| {
            let (first, starts) = self.word_segments[row / WORD];
            first as usize + (starts << (WORD - 1 - row % WORD)).count_ones() as usize - 1
        };
        let segments = segment(rows.start)..=segment(rows.end - 1);
        self.segments.columns[variable][segments].fill(bin);
    }

    pub fn units(&self, resolution: Resolution) -> &Units {
        match resolution {
            Resolution::Rows => &self.rows,
            Resolution::Segments => &self.segments,
        }
    }

    /// Each segment's group.
    pub fn groups(&self, grouping: Grouping) -> &[u32] {
        match grouping {
            Grouping::Subject => &self.subjects,
            Grouping::Factor(factor) => &self.levels[factor],
        }
    }

    pub fn segment_rows(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.bounds
            .windows(2)
            .map(|pair| pair[0] as usize..pair[1] as usize)
    }

    /// Visits the item of each word from `first_word` on, with the bits of the units that go left.
    #[inline(always)]
    pub fn for_each_word<S: Lanes, T>(
        &self,
        simd: S,
        resolution: Resolution,
        rule: Rule,
        first_word: usize,
        items: &mut [T],
        visit: impl Fn(&mut T, u64),
    ) {
        let column = &self.units(resolution).columns[usize::from(rule.variable)];
        if !column.is_empty() {
            for (item, bins) in items.iter_mut().zip(&column.as_chunks().0[first_word..]) {
                visit(item, simd.goes_left(rule, bins));
            }
            return;
        }
        let column = &self.segments.columns[usize::from(rule.variable)][..];
        for (item, &(segment, starts)) in items.iter_mut().zip(&self.word_segments[first_word..]) {
            let bins = column[segment as usize..]
                .first_chunk()
                .expect("columns are padded");
            let left_starts = simd.deposit(simd.goes_left(rule, bins), starts);
            // The carry runs from each such start through the rest of its segment.
            visit(
                item,
                left_starts | (!(!starts).wrapping_add(left_starts << 1) & !starts),
            );
        }
    }
}

/// Reports the first row of each run of one bin.
fn covariate_runs<Bin: Copy + PartialEq>(
    covariate: &BinnedCovariate<Bin>,
    pieces: &[Piece],
    subject_rows: &[(usize, Range<usize>)],
    emit: &mut dyn FnMut(usize, Bin),
) {
    for (subject, rows) in subject_rows.iter().filter(|(_, rows)| !rows.is_empty()) {
        let mut row = rows.start;
        emit(row, covariate.initial[*subject]);
        for (time, bin) in changes(covariate, *subject) {
            row += pieces[row..rows.end].partition_point(|piece| piece.read_at < time);
            if row < rows.end {
                emit(row, bin);
            }
        }
    }
}
