//! What a tree sorts into leaves: subjects, or stretches of them with constant covariates.

use std::hint::black_box;
use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{BinnedCovariate, Spells};

/// Entries in a table with one for every bin.
pub(crate) const BINS: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct Variable {
    pub bins: usize,
    /// Which of a tree's rank tables orders the bins. Table 0 leaves them as they are.
    pub table: usize,
    /// For a pooled category, the first of the two columns that hold its codes' higher bytes. Its
    /// ranks take as many tables as they need.
    pub high_bytes: Option<usize>,
}

/// A category whose codes outgrow a bin. Its own column holds their lowest byte, and two columns
/// after all the variables hold the others.
#[derive(Clone, Copy)]
pub struct PooledCategory {
    pub variable: u16,
    pub codes: usize,
}

#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub binned: &'a [BinnedCovariate<'a>],
    pub pooled: &'a [PooledCategory],
}

#[derive(Clone)]
pub struct Units {
    pub(crate) variables: Vec<Variable>,
    pub(crate) pooled: Vec<PooledCategory>,
    width: usize,
    /// Row-major, since a node reads several variables of few units.
    bins: Vec<u8>,
    /// Subject `i` owns units `offsets[i]..offsets[i + 1]`.
    offsets: Vec<u32>,
    /// The time after which each unit's covariates hold. Empty unless units follow paths.
    begins: Vec<f64>,
}

/// The part `(start, stop]` of a spell that one unit covers.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub unit: usize,
    pub start: f64,
    pub stop: f64,
    pub events: u32,
}

impl Units {
    /// One unit for each subject, with the covariates known at entry.
    pub fn at_entry(subjects: usize, columns: Columns) -> Self {
        const BLOCK: usize = 1024;
        let covariates = columns.binned;
        let width = covariates.len().max(1);
        let mut bins = vec![0; subjects * covariates.len()];
        (bins.par_chunks_mut(BLOCK * width).enumerate()).for_each(|(block, rows)| {
            for (column, covariate) in covariates.iter().enumerate() {
                let values = &covariate.initial[block * BLOCK..];
                for (row, &bin) in rows.chunks_exact_mut(width).zip(values) {
                    row[column] = bin;
                }
            }
        });
        Self::new(columns, bins, (0..=subjects as u32).collect(), Vec::new())
    }

    /// One unit for each row of the columns. Subject `i` owns `offsets[i]..offsets[i + 1]`, which
    /// is not empty.
    pub fn windows(offsets: &[u32], columns: Columns) -> Self {
        Self {
            offsets: offsets.to_vec(),
            ..Self::at_entry(offsets[offsets.len() - 1] as usize, columns)
        }
    }

    /// A new unit wherever a subject's bins change.
    pub fn along_paths(subjects: usize, columns: Columns) -> Self {
        let (mut bins, mut offsets, mut begins) = (Vec::new(), vec![0], Vec::new());
        let (mut changes, mut row) = (Vec::new(), Vec::new());
        for subject in 0..subjects {
            row.clear();
            changes.clear();
            for (column, covariate) in columns.binned.iter().enumerate() {
                row.push(covariate.initial[subject]);
                let change = |at| (covariate.times[at], column, covariate.values[at]);
                changes.extend(covariate.changes_of(subject).map(change));
            }
            changes.sort_by(|a: &(f64, usize, u8), b| a.0.total_cmp(&b.0));
            bins.extend_from_slice(&row);
            begins.push(f64::NEG_INFINITY);
            for together in changes.chunk_by(|a, b| a.0 == b.0) {
                for &(_, column, bin) in together {
                    row[column] = bin;
                }
                if !bins.ends_with(&row) {
                    bins.extend_from_slice(&row);
                    begins.push(together[0].0);
                }
            }
            offsets.push(begins.len() as u32);
        }
        Self::new(columns, bins, offsets, begins)
    }

    fn new(columns: Columns, bins: Vec<u8>, offsets: Vec<u32>, begins: Vec<f64>) -> Self {
        Self {
            variables: variables(columns),
            pooled: columns.pooled.to_vec(),
            width: columns.binned.len(),
            bins,
            offsets,
            begins,
        }
    }

    /// A copy of these units' bins, which belong to no subjects.
    pub(crate) fn gathered(&self, units: impl Iterator<Item = u32> + Clone) -> Self {
        self.prefetch(units.clone());
        let mut bins = Vec::new();
        units.for_each(|unit| bins.extend_from_slice(self.row(unit)));
        Self {
            variables: self.variables.clone(),
            pooled: self.pooled.clone(),
            width: self.width,
            bins,
            offsets: vec![0],
            begins: Vec::new(),
        }
    }

    pub fn subjects(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn count(&self) -> usize {
        self.offsets[self.subjects()] as usize
    }

    pub(crate) fn follow_paths(&self) -> bool {
        !self.begins.is_empty()
    }

    /// Reads rows that have outgrown the cache in a short loop, in which their misses overlap.
    #[inline(always)]
    pub(crate) fn prefetch(&self, units: impl Iterator<Item = u32>) {
        const CACHE_LINE: usize = 64;
        if self.bins.len() > 1 << 20 {
            let lines = |unit| {
                let bins = self.row(unit);
                let starts = bins.iter().step_by(CACHE_LINE);
                starts.fold(bins[bins.len() - 1], |all, bin| all ^ bin)
            };
            black_box(units.map(lines).fold(0, u8::wrapping_add));
        }
    }

    pub(crate) fn of(&self, subjects: Range<usize>) -> Range<usize> {
        self.offsets[subjects.start] as usize..self.offsets[subjects.end] as usize
    }

    #[inline(always)]
    pub(crate) fn row(&self, unit: u32) -> &[u8] {
        &self.bins[unit as usize * self.width..][..self.width]
    }

    #[inline(always)]
    pub(crate) fn bin(&self, unit: u32, variable: u16) -> u8 {
        self.bins[unit as usize * self.width + variable as usize]
    }

    pub(crate) fn set_bin(&mut self, unit: u32, variable: u16, bin: u8) {
        self.bins[unit as usize * self.width + variable as usize] = bin;
    }

    /// The bin or, for a pooled category, the level's code.
    #[inline(always)]
    pub(crate) fn code(&self, unit: u32, variable: u16) -> usize {
        let row = self.row(unit);
        let high = self.variables[variable as usize].high_bytes;
        let high = high.map_or(0, |at| u16::from_le_bytes([row[at], row[at + 1]]));
        usize::from(high) * BINS + usize::from(row[variable as usize])
    }

    /// Gives each unit its subject's value.
    pub(crate) fn spread(&self, by_subject: Vec<u8>) -> Vec<u8> {
        if self.count() == self.subjects() {
            return by_subject;
        }
        let mut by_unit = Vec::with_capacity(self.count());
        for (&value, &end) in by_subject.iter().zip(&self.offsets[1..]) {
            by_unit.resize(end as usize, value);
        }
        by_unit
    }

    /// The subject's counted time, in order. A mean count keeps stays; an intensity skips them.
    pub(crate) fn pieces(&self, spells: &Spells, subject: usize, mut visit: impl FnMut(Piece)) {
        let Range {
            start: mut unit,
            end,
        } = self.of(subject..subject + 1);
        for spell in spells.of(subject) {
            if self.follow_paths() && !spells.at_risk[spell] {
                continue;
            }
            let (mut start, stop) = (spells.start[spell], spells.stop[spell]);
            while unit + 1 < end && self.begins[unit + 1] < stop {
                let change = self.begins[unit + 1];
                if change > start {
                    visit(Piece {
                        unit,
                        start,
                        stop: change,
                        events: 0,
                    });
                    start = change;
                }
                unit += 1;
            }
            visit(Piece {
                unit,
                start,
                stop,
                events: spells.events[spell],
            });
        }
    }
}

fn variables(columns: Columns) -> Vec<Variable> {
    let count = columns.binned.len() - 2 * columns.pooled.len();
    let mut tables = 0;
    let describe = |covariate: &BinnedCovariate| {
        let unordered = covariate.categorical && covariate.bins > 2;
        tables += usize::from(unordered);
        Variable {
            bins: covariate.bins.into(),
            table: if unordered { tables } else { 0 },
            high_bytes: None,
        }
    };
    let mut variables: Vec<_> = columns.binned[..count].iter().map(describe).collect();
    for (place, category) in columns.pooled.iter().enumerate() {
        let variable = &mut variables[category.variable as usize];
        (variable.table, variable.high_bytes) = (tables + 1, Some(count + 2 * place));
        tables += category.codes.div_ceil(BINS);
    }
    variables
}
