//! Quantities along subjects' own histories, for one block of subjects and one draw at a time.

use std::ops::Range;

use rayon::prelude::*;

use super::{Draws, Posterior};
use crate::evaluator::Evaluator;
use crate::kernel::Field;
use crate::layout::{Block, Cohort, Outcome, Piece, Timeline};
use crate::link::{Link, specialized};
use crate::simd::math::chance;
use crate::simd::{Word, flat, flat_mut, vectorized};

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
    posterior: &'a Posterior,
    /// One cohort, or its completions by imputation, which the draws take in turn.
    cohorts: &'a [Cohort<'a>],
    /// Empty unless a ratio is wanted.
    references: &'a [Cohort<'a>],
    pub(super) times: SubjectTimes<'a>,
    quantity: Quantity,
    events: Vec<Evaluator>,
    deaths: Vec<Evaluator>,
}

impl<'a> Curves<'a> {
    pub fn new(
        posterior: &'a Posterior,
        cohorts: &'a [Cohort<'a>],
        references: &'a [Cohort<'a>],
        times: SubjectTimes<'a>,
        quantity: Quantity,
    ) -> Self {
        let evaluators = |draws: &Draws| {
            let evaluator =
                |draw| Evaluator::new(draws.offset, draws.trees(draw), &posterior.axes.on_rows);
            (0..draws.count()).into_par_iter().map(evaluator).collect()
        };
        let deaths = posterior
            .deaths
            .as_ref()
            .filter(|_| quantity == Quantity::Incidence);
        let (events, deaths) = (
            evaluators(&posterior.events),
            deaths.map_or_else(Vec::new, evaluators),
        );
        Self {
            posterior,
            cohorts,
            references,
            times,
            quantity,
            events,
            deaths,
        }
    }

    pub(super) fn draws(&self) -> usize {
        self.events.len()
    }

    pub(super) fn subjects(&self) -> usize {
        self.cohorts[0].spells.subjects()
    }

    /// The number of values for a subject.
    pub(super) fn outputs(&self, subject: usize) -> usize {
        self.times.of(subject).len()
            * if self.quantity == Quantity::Incidence {
                3
            } else {
                1
            }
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
            divisors: vec![0.0; outputs],
        }
    }
}

pub(super) struct CurveBlock<'a> {
    curves: &'a Curves<'a>,
    pub subjects: usize,
    pub outputs: usize,
    main: Vec<Histories>,
    references: Vec<Histories>,
    divisors: Vec<f32>,
}

impl CurveBlock<'_> {
    pub fn fill(&mut self, draw: usize, out: &mut [f32]) {
        let turn = draw % self.main.len();
        self.main[turn].fill(self.curves, draw, out);
        if !self.references.is_empty() {
            let turn = draw % self.references.len();
            self.references[turn].fill(self.curves, draw, &mut self.divisors);
            out.iter_mut()
                .zip(&self.divisors)
                .for_each(|(value, divisor)| *value /= divisor);
        }
    }
}

struct Histories {
    block: Block,
    subject_rows: Vec<(usize, Range<usize>)>,
    /// The row that ends at each requested time.
    output_rows: Vec<u32>,
    /// What each row's value is multiplied by; see [`row_weight`].
    weights: Vec<Word>,
    outcomes: Vec<Word>,
    segments: Field,
    rows: Field,
    death_rows: Field,
    scratch: Vec<Word>,
}

fn row_weight(curves: &Curves, piece: &Piece) -> f32 {
    let clock = &curves.posterior.axes.clock;
    let periods_by = |time| clock.last_end(clock.position(time));
    let weight = match curves.quantity {
        Quantity::F | Quantity::Probability => 1.0,
        _ if !piece.exposed => 0.0,
        Quantity::Rate => 1.0 / piece.period,
        Quantity::Incidence => periods_by(piece.stop) - periods_by(piece.start),
        Quantity::LogLikelihood if piece.on_grid => f64::from(!piece.continues),
        Quantity::Cumulative | Quantity::LogLikelihood => (piece.stop - piece.start) / piece.period,
    };
    weight as f32
}

impl Histories {
    fn new(curves: &Curves, cohort: &Cohort, subjects: Range<usize>, enough_rows: usize) -> Self {
        let axes = &curves.posterior.axes;
        let mut timeline = Timeline::new(axes, cohort, Outcome::Event);
        let (mut pieces, mut subject_rows, mut output_rows) = (Vec::new(), Vec::new(), Vec::new());
        for subject in subjects {
            let (first, times) = (pieces.len(), curves.times.of(subject));
            timeline.prediction_rows(subject, times, &mut pieces);
            subject_rows.push((subject, first..pieces.len()));
            let row_at =
                |&time: &f64| first + pieces[first..].partition_point(|piece| piece.stop < time);
            output_rows.extend(times.iter().map(|time| row_at(time) as u32));
            if pieces.len() >= enough_rows {
                break;
            }
        }
        let block = Block::new(axes, cohort, &pieces, &subject_rows);
        Self {
            weights: Word::pack(pieces.iter().map(|piece| row_weight(curves, piece))),
            outcomes: Word::pack(pieces.iter().map(|piece| piece.outcomes as f32)),
            segments: Field::new(&block.segments),
            rows: Field::new(&block.rows),
            death_rows: Field::new(&block.rows),
            scratch: Word::zeros(pieces.len()),
            block,
            subject_rows,
            output_rows,
        }
    }

    fn fill(&mut self, curves: &Curves, draw: usize, out: &mut [f32]) {
        let (link, quantity) = (curves.posterior.link, curves.quantity);
        curves.events[draw].evaluate(&self.block, &mut self.segments, &mut self.rows);
        match quantity {
            Quantity::F => {}
            Quantity::Probability | Quantity::Rate | Quantity::Cumulative => {
                self.weigh_expectations(link)
            }
            Quantity::LogLikelihood => self.weigh_log_likelihoods(link),
            Quantity::Incidence => return self.fill_incidence(curves, draw, out),
        }
        let values = flat_mut(&mut self.rows.values);
        if matches!(quantity, Quantity::Cumulative | Quantity::LogLikelihood) {
            for (_, rows) in &self.subject_rows {
                let mut total = 0.0;
                for value in &mut values[rows.clone()] {
                    total += f64::from(*value);
                    *value = total as f32;
                }
            }
        }
        for (out, &row) in out.iter_mut().zip(&self.output_rows) {
            *out = values[row as usize];
        }
    }

    fn weigh_expectations(&mut self, link: Link) {
        let rows = flat_mut(&mut self.rows.values)
            .iter_mut()
            .zip(flat(&self.weights));
        vectorized!(|_| specialized!(link, |link| {
            for (value, weight) in rows {
                *value = weight * link.expected(*value);
            }
        }));
    }

    fn weigh_log_likelihoods(&mut self, link: Link) {
        let rows = flat_mut(&mut self.rows.values)
            .iter_mut()
            .zip(flat(&self.weights));
        vectorized!(|_| specialized!(link, |link| {
            for ((value, weight), events) in rows.zip(flat(&self.outcomes)) {
                *value = link.log_likelihood(*value, *weight, *events);
            }
        }));
    }

    /// Over a row's periods the chances are constant, so the sums that define F1 and F2 are
    /// geometric: those who leave are shared between death and event as in a single period.
    fn fill_incidence(&mut self, curves: &Curves, draw: usize, out: &mut [f32]) {
        let mortal = f32::from(u8::from(!curves.deaths.is_empty()));
        if let Some(deaths) = curves.deaths.get(draw) {
            deaths.evaluate(&self.block, &mut self.segments, &mut self.death_rows);
        }
        let (leaving, shares) = (
            flat_mut(&mut self.rows.values),
            flat_mut(&mut self.death_rows.values),
        );
        vectorized!(|_| specialized!(curves.posterior.link, |link| {
            for ((leaving, share), periods) in leaving
                .iter_mut()
                .zip(&mut *shares)
                .zip(flat(&self.weights))
            {
                let death = mortal * link.hazard(*share);
                let either = death + link.hazard(*leaving);
                *share = if link == Link::Poisson {
                    death / either
                } else {
                    chance(death) / chance(either)
                };
                *leaving = chance(periods * either);
            }
        }));
        let survival = flat_mut(&mut self.scratch);
        for (_, rows) in &self.subject_rows {
            let (mut alive, mut died, mut admitted) = (1.0, 0.0, 0.0);
            for row in rows.clone() {
                let left = alive * f64::from(leaving[row]);
                let deaths = left * f64::from(shares[row]);
                (alive, died, admitted) = (alive - left, died + deaths, admitted + (left - deaths));
                (survival[row], shares[row], leaving[row]) =
                    (alive as f32, died as f32, admitted as f32);
            }
        }
        for (out, &row) in out.as_chunks_mut().0.iter_mut().zip(&self.output_rows) {
            *out = [&*survival, shares, leaving].map(|values| values[row as usize]);
        }
    }
}
