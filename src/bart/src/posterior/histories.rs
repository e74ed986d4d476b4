//! A block of subjects' rows, and a quantity along them for a group of draws.

use std::ops::Range;

use super::curves::{Curves, Quantity};
use super::frail_histories::{Filter, Frailties, Span};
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
pub struct RowValues {
    by_draw: [Vec<Word>; GROUP],
    by_row: Vec<Group>,
}

impl RowValues {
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
    /// Empty without a frailty.
    spans: Vec<Span>,
    segments: Field,
    rows: Field,
}

fn row_weight(curves: &Curves, piece: &Piece, exit: f64) -> f32 {
    let clock = &curves.posterior.layout.clock;
    let periods_by = |time| clock.last_end(clock.position(time));
    // As in training, a period of the grid with any time at risk is a whole trial.
    let counted_by = |time: f64| match time < exit {
        true => clock.position(time),
        false => clock
            .position(time)
            .max(clock.next_end(clock.position(exit))),
    };
    let weight = match curves.quantity {
        Quantity::F | Quantity::Probability | Quantity::Frailty => 1.0,
        Quantity::Cumulative if piece.continues => counted_by(piece.stop) - counted_by(piece.start),
        Quantity::Cumulative if piece.on_grid && piece.exposed => {
            counted_by(piece.stop) - periods_by(piece.start)
        }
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
        let mut weights = Vec::with_capacity(pieces.len());
        for (subject, rows) in &subject_rows {
            let weight = |piece| row_weight(curves, piece, cohort.spells.exit(*subject));
            weights.extend(pieces[rows.clone()].iter().map(weight));
        }
        let frail = pieces
            .iter()
            .filter(|_| curves.posterior.events.has_frailty());
        Self {
            spans: frail.map(|piece| Span::new(&layout.clock, piece)).collect(),
            weights: Word::pack(weights.into_iter()),
            outcomes: Word::pack(pieces.iter().map(|piece| piece.outcomes as f32)),
            segments: Field::new(&block.segments),
            rows: Field::new(&block.rows),
            block,
            subject_rows,
            output_rows,
        }
    }

    pub fn fill(
        &mut self,
        curves: &Curves,
        places: &[usize],
        scratch: &mut [RowValues; 2],
        out: &mut [Group],
    ) {
        let (posterior, quantity) = (curves.posterior, curves.quantity);
        let (link, layout) = (posterior.link, &posterior.layout);
        let frail = posterior.events.has_frailty() && quantity != Quantity::F;
        let deaths = posterior
            .deaths
            .as_ref()
            .filter(|_| quantity == Quantity::Incidence);
        let [event_values, death_values] = scratch;
        for (lane, draw) in places.iter().map(|&place| curves.draws[place]).enumerate() {
            let evaluator = posterior.events.evaluator(draw, layout);
            evaluator.evaluate(&self.block, &mut self.segments, &mut self.rows);
            match quantity {
                Quantity::F => {}
                _ if frail || quantity == Quantity::Incidence => to_hazards(link, &mut self.rows),
                Quantity::LogLikelihood => self.weigh_log_likelihoods(link),
                _ => self.weigh_expectations(link),
            }
            event_values.take(lane, &mut self.rows);
            if let Some(deaths) = deaths {
                let evaluator = deaths.evaluator(draw, layout);
                evaluator.evaluate(&self.block, &mut self.segments, &mut self.rows);
                to_hazards(link, &mut self.rows);
                death_values.take(lane, &mut self.rows);
            }
        }
        let values = event_values.by_row(places.len());
        let draw = |lane: usize| curves.draws[places[lane.min(places.len() - 1)]];
        let prior = frail.then(|| Frailties::new(|lane| posterior.events.frailty(draw(lane))));
        let in_ticks = link != Link::Poisson;
        if quantity == Quantity::Incidence {
            let deaths = deaths.map(|_| &*death_values.by_row(places.len()));
            return self.fill_incidence(values, deaths, prior, in_ticks, out);
        }
        if let Some(prior) = prior {
            let filter = Filter {
                prior,
                quantity,
                in_ticks,
                spans: &self.spans,
                hazards: values,
            };
            let (mut wanted, mut out) = (&self.output_rows[..], out.iter_mut());
            return vectorized!(|_| for (_, rows) in &self.subject_rows {
                filter.follow(rows.clone(), &mut wanted, &mut out);
            });
        }
        if matches!(quantity, Quantity::Cumulative | Quantity::LogLikelihood) {
            self.accumulate(values);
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

    /// From each row's hazards. Over its periods the chances are constant, so the sums that define
    /// F1 and F2 are geometric: those who leave are shared between death and event as in a single
    /// period.
    fn fill_incidence(
        &self,
        events: &[Group],
        deaths: Option<&[Group]>,
        prior: Option<Frailties>,
        in_ticks: bool,
        out: &mut [Group],
    ) {
        let mut outputs = out
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(&self.output_rows)
            .peekable();
        vectorized!(|_| for (_, rows) in &self.subject_rows {
            let [mut alive, mut died, mut admitted] = [[1.0; GROUP], [0.0; GROUP], [0.0; GROUP]];
            let mut frailties = prior;
            for row in rows.clone() {
                let (mut event, death) = (events[row], deaths.map_or([0.0; GROUP], |all| all[row]));
                let (periods, mut ratio) = (flat(&self.weights)[row], [1.0; GROUP]);
                if let Some(frailties) = &mut frailties {
                    for lane in 0..GROUP {
                        let (frailty, hazard) = (frailties.get(lane), event[lane]);
                        let evened = frailty.evened(hazard, periods);
                        (event[lane], ratio[lane]) =
                            (evened.hazard, evened.time_ratio(periods, in_ticks));
                        frailties.set(lane, frailty.exposed(hazard * periods));
                    }
                }
                for lane in 0..GROUP {
                    let either = event[lane] + death[lane];
                    let (in_tick, in_time) =
                        (chance(death[lane]) / chance(either), death[lane] / either);
                    let share = ratio[lane] * if in_ticks { in_tick } else { in_time };
                    let left = alive[lane] * f64::from(chance(periods * either));
                    let deaths = left * f64::from(share);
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

fn to_hazards(link: Link, rows: &mut Field) {
    vectorized!(|_| specialized!(link, |link| {
        for value in flat_mut(&mut rows.values) {
            *value = link.hazard(*value);
        }
    }));
}

#[inline(always)]
fn narrowed(values: [f64; GROUP]) -> Group {
    let mut narrowed = [0.0; GROUP];
    for lane in 0..GROUP {
        narrowed[lane] = values[lane] as f32;
    }
    narrowed
}
