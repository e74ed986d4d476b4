//! The training rows, shared by all chains.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{BinnedCovariate, Error, Monitor, Result};

use crate::imputation::{Target, UNKNOWN};
use crate::layout::{Block, Cohort, Counts, Grouping, Layout, Outcome, Piece, Timeline};
use crate::link::Link;
use crate::simd::Word;
use crate::trees::Domain;
use crate::tuning::BLOCK_ROWS;

#[derive(Clone)]
pub struct TrainingBlock {
    pub block: Block,
    /// Each row's time at risk, or 1 for a Bernoulli trial.
    pub exposure: Vec<Word>,
    /// The rows that end in an outcome.
    pub event_rows: Vec<u32>,
    pub event_counts: Vec<u32>,
    pub event_exposure: Vec<Word>,
    /// For each imputed covariate: the number of each unknown value here, and the rows it holds for.
    pub unknown_rows: Vec<Vec<(usize, Range<usize>)>>,
}

#[derive(Clone)]
pub struct Design {
    pub blocks: Vec<TrainingBlock>,
    pub domains: Vec<Domain>,
    pub on_rows: Vec<bool>,
    pub link: Link,
}

fn rows_per_subject(
    layout: &Layout,
    cohort: &Cohort,
    outcome: Outcome,
    monitor: &Monitor,
) -> Result<Vec<usize>> {
    let scratch = || (Timeline::new(layout, cohort, outcome), Vec::new());
    let count = |(timeline, rows): &mut (Timeline, Vec<Piece>), subject| {
        rows.clear();
        timeline.training_rows(subject, rows);
        monitor.check().map(|()| rows.len())
    };
    (0..cohort.spells.subjects())
        .into_par_iter()
        .map_init(scratch, count)
        .collect()
}

/// Runs of subjects with about equal numbers of rows.
fn balanced_runs(rows: &[usize]) -> Vec<Range<usize>> {
    let total: usize = rows.iter().sum();
    let blocks = total.div_ceil(BLOCK_ROWS);
    let (mut runs, mut start, mut seen) = (Vec::new(), 0, 0);
    for (subject, &count) in rows.iter().enumerate() {
        seen += count;
        if count > 0 && seen * blocks >= (runs.len() + 1) * total {
            runs.push(start..subject + 1);
            start = subject + 1;
        }
    }
    runs
}

/// For each subject, the number of unknown values that earlier subjects have.
fn unknowns_before(covariate: &BinnedCovariate) -> Vec<usize> {
    let mut total = 0;
    let before = |subject| {
        let own = covariate
            .stretches(subject)
            .filter(|stretch| stretch.bin >= UNKNOWN)
            .count();
        total += own;
        total - own
    };
    (0..covariate.initial.len()).map(before).collect()
}

fn unknown_rows(
    covariate: &BinnedCovariate,
    first: usize,
    pieces: &[Piece],
    subject_rows: &[(usize, Range<usize>)],
) -> Vec<(usize, Range<usize>)> {
    let spans = subject_rows.iter().flat_map(|(subject, rows)| {
        let row_at =
            |time| rows.start + pieces[rows.clone()].partition_point(|piece| piece.read_at < time);
        let unknown = covariate
            .stretches(*subject)
            .filter(|stretch| stretch.bin >= UNKNOWN);
        unknown.map(move |stretch| row_at(stretch.times.start)..row_at(stretch.times.end))
    });
    (first..)
        .zip(spans)
        .filter(|(_, rows)| !rows.is_empty())
        .collect()
}

impl Design {
    pub fn new(
        layout: &Layout,
        cohort: &Cohort,
        (outcome, link): (Outcome, Link),
        imputed: &[Target],
        monitor: &Monitor,
    ) -> Result<Self> {
        let unknowns_before: Vec<_> = imputed
            .iter()
            .map(|target| unknowns_before(&cohort.covariates[target.covariate]))
            .collect();
        let block = |subjects: Range<usize>| {
            monitor.check()?;
            let (mut timeline, mut pieces) = (Timeline::new(layout, cohort, outcome), Vec::new());
            let rows_of = |subject| {
                let first = pieces.len();
                timeline.training_rows(subject, &mut pieces);
                (subject, first..pieces.len())
            };
            let subject_rows: Vec<_> = subjects.map(rows_of).collect();
            let block = Block::new(layout, cohort, &pieces, &subject_rows);
            let mut data = TrainingBlock::new(block, &pieces, link)?;
            data.unknown_rows
                .resize(cohort.covariates.len(), Vec::new());
            for (Target { covariate, .. }, before) in imputed.iter().zip(&unknowns_before) {
                let first = before[subject_rows[0].0];
                data.unknown_rows[*covariate] = unknown_rows(
                    &cohort.covariates[*covariate],
                    first,
                    &pieces,
                    &subject_rows,
                );
            }
            Ok(data)
        };
        let runs = balanced_runs(&rows_per_subject(layout, cohort, outcome, monitor)?);
        Ok(Self {
            blocks: runs.into_par_iter().map(block).collect::<Result<_>>()?,
            domains: layout.domains(cohort, outcome),
            on_rows: layout.on_rows.clone(),
            link,
        })
    }

    /// The events of each of so many groups or, under probit, its rows.
    pub fn group_counts(&self, grouping: Grouping, groups: usize) -> Vec<f32> {
        let mut counts = vec![0.0; groups];
        for TrainingBlock { block, .. } in &self.blocks {
            for (segment, &group) in block.groups(grouping).iter().enumerate() {
                counts[group as usize] += block.segments.counts.of(segment);
            }
        }
        counts
    }
}

impl TrainingBlock {
    fn new(mut block: Block, pieces: &[Piece], link: Link) -> Result<Self> {
        if link != Link::Poisson && pieces.iter().any(|piece| piece.outcomes > 1) {
            return Err(Error::Invalid(
                "A subject has two events in one period.".into(),
            ));
        }
        let count = |piece: &Piece| {
            if link == Link::Probit {
                1
            } else {
                piece.outcomes
            }
        };
        let counts: Vec<u32> = pieces.iter().map(count).collect();
        let totals: Vec<u32> = block
            .segment_rows()
            .map(|rows| counts[rows].iter().sum())
            .collect();
        block.rows.counts = Counts::compact(&counts);
        block.segments.counts = Counts::compact(&totals);
        let exposure = |piece: &Piece| {
            if piece.on_grid {
                1.0
            } else {
                (piece.stop - piece.start) as f32
            }
        };
        let event_rows = (0..pieces.len() as u32).filter(|&row| pieces[row as usize].outcomes > 0);
        let event_rows: Vec<u32> = event_rows.collect();
        let events = || event_rows.iter().map(|&row| &pieces[row as usize]);
        Ok(Self {
            block,
            exposure: Word::pack(pieces.iter().map(exposure)),
            event_counts: events().map(|piece| piece.outcomes).collect(),
            event_exposure: Word::pack(events().map(exposure)),
            event_rows,
            unknown_rows: Vec::new(),
        })
    }
}
