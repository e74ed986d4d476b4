//! A block of subjects' rows, and a quantity along them for a group of draws.

use std::ops::Range;

use super::curves::{Curves, Quantity};
use crate::kernel::Field;
use crate::layout::{Block, Cohort, Outcome, Piece, Timeline};
use crate::link::{Link, specialized};
use crate::simd::math::chance;
use crate::simd::{WORD, Word, flat, flat_mut, vectorized};

/// Sums along a history are serial, so they run on this many draws side by side.
pub const GROUP: usize = 16;

pub type Group = [f32; GROUP];

/// One number for each row, under each draw of a group.
#[derive(Default)]
pub struct Terms {
    by_draw: [Vec<Word>; GROUP],
    by_row: Vec<Group>,
}

impl Terms {
    fn take(&mut self, lane: usize, field: &mut Field) {
        self.by_draw[lane].resize(field.values.len(), Word::ZERO);
        std::mem::swap(&mut self.by_draw[lane], &mut field.values);
    }

    fn by_row(&mut self, lanes: usize) -> &mut [Group] {
        self.by_row
            .resize(self.by_draw[0].len() * WORD, [0.0; GROUP]);
        for (word, rows) in self.by_row.as_chunks_mut::<WORD>().0.iter_mut().enumerate() {
            for (lane, values) in self.by_draw.iter().enumerate().take(lanes) {
                for (row, &value) in rows.iter_mut().zip(&values[word].0) {
                    row[lane] = value;
                }
            }
        }
        &mut self.by_row
    }
}

pub struct Histories {
    block: Block,
    pub subject_rows: Vec<(usize, Range<usize>)>,
    /// The row that ends at each requested time.
    output_rows: Vec<u32>,
    /// What each row's value is multiplied by; see [`row_weight`].
    weights: Vec<Word>,
    outcomes: Vec<Word>,
    segments: Field,
    rows: Field,
    death_rows: Field,
}

fn row_weight(curves: &Curves, piece: &Piece) -> f32 {
    let clock = &curves.posterior.layout.clock;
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
    pub fn new(
        curves: &Curves,
        cohort: &Cohort,
        subjects: Range<usize>,
        enough_rows: usize,
    ) -> Self {
        let layout = &curves.posterior.layout;
        let mut timeline = Timeline::new(layout, cohort, Outcome::Event);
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
        let block = Block::new(layout, cohort, &pieces, &subject_rows);
        Self {
            weights: Word::pack(pieces.iter().map(|piece| row_weight(curves, piece))),
            outcomes: Word::pack(pieces.iter().map(|piece| piece.outcomes as f32)),
            segments: Field::new(&block.segments),
            rows: Field::new(&block.rows),
            death_rows: Field::new(&block.rows),
            block,
            subject_rows,
            output_rows,
        }
    }

    /// `terms` is scratch space.
    pub fn fill(
        &mut self,
        curves: &Curves,
        draws: &[usize],
        terms: &mut [Terms; 2],
        out: &mut [Group],
    ) {
        let (link, quantity) = (curves.posterior.link, curves.quantity);
        let [main, shares] = terms;
        for (lane, &draw) in draws.iter().enumerate() {
            curves.events[draw].evaluate(&self.block, &mut self.segments, &mut self.rows);
            match quantity {
                Quantity::F => {}
                Quantity::Probability | Quantity::Rate | Quantity::Cumulative => {
                    self.weigh_expectations(link)
                }
                Quantity::LogLikelihood => self.weigh_log_likelihoods(link),
                Quantity::Incidence => {
                    self.weigh_departures(curves, draw);
                    shares.take(lane, &mut self.death_rows);
                }
            }
            main.take(lane, &mut self.rows);
        }
        let values = main.by_row(draws.len());
        match quantity {
            Quantity::Incidence => {
                return self.fill_incidence(values, shares.by_row(draws.len()), out);
            }
            Quantity::Cumulative | Quantity::LogLikelihood => self.accumulate(values),
            _ => {}
        }
        for (out, &row) in out.iter_mut().zip(&self.output_rows) {
            *out = values[row as usize];
        }
    }

    fn accumulate(&self, values: &mut [Group]) {
        vectorized!(|_| for (_, rows) in &self.subject_rows {
            let mut totals = [0.0; GROUP];
            for values in &mut values[rows.clone()] {
                for lane in 0..GROUP {
                    totals[lane] += f64::from(values[lane]);
                    values[lane] = totals[lane] as f32;
                }
            }
        });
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
    fn weigh_departures(&mut self, curves: &Curves, draw: usize) {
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
    }

    /// From each row's chance of leaving, and the share of that which is death.
    fn fill_incidence(&self, leaving: &[Group], shares: &[Group], out: &mut [Group]) {
        let mut outputs = out
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(&self.output_rows)
            .peekable();
        vectorized!(|_| for (_, rows) in &self.subject_rows {
            let [mut alive, mut died, mut admitted] = [[1.0; GROUP], [0.0; GROUP], [0.0; GROUP]];
            for row in rows.clone() {
                let (leaving, shares) = (leaving[row], shares[row]);
                for lane in 0..GROUP {
                    let left = alive[lane] * f64::from(leaving[lane]);
                    let deaths = left * f64::from(shares[lane]);
                    alive[lane] -= left;
                    died[lane] += deaths;
                    admitted[lane] += left - deaths;
                }
                while let Some((out, _)) = outputs.next_if(|(_, wanted)| **wanted as usize == row) {
                    *out = [narrowed(alive), narrowed(died), narrowed(admitted)];
                }
            }
        });
    }
}

#[inline(always)]
fn narrowed(values: [f64; GROUP]) -> Group {
    let mut narrowed = [0.0; GROUP];
    for lane in 0..GROUP {
        narrowed[lane] = values[lane] as f32;
    }
    narrowed
}
