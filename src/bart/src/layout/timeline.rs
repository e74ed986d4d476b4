//! One subject's follow-up, cut into pieces over which f is constant.

use recurtrees_core::{BinnedCovariate, Spells};

use super::Clock;
use crate::trees::Domain;

/// The variables that come before the covariates.
#[derive(Clone, Copy)]
pub enum Variable {
    Time,
    SinceEvent,
    PriorEvents,
    InStay,
}

pub const CLOCK_VARIABLES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Event,
    /// Stays count as exposure, since people die in hospital.
    Death,
}

#[derive(Clone)]
pub struct Cohort<'a> {
    pub spells: Spells<'a>,
    pub covariates: Vec<BinnedCovariate<'a>>,
    /// Categories whose levels have effects of their own, and which the trees do not see.
    pub factors: Vec<BinnedCovariate<'a, u32>>,
    /// Each subject's latest event, if that came before time zero. Empty stands for zeros.
    pub last_event: &'a [f64],
}

/// How time and history become bins. A value's bin is the number of cuts below it.
#[derive(Clone)]
pub struct Layout {
    pub clock: Clock,
    pub time_cuts: Vec<f64>,
    pub since_cuts: Vec<f64>,
    pub count_cuts: Vec<f64>,
    /// For every variable, whether it is stored on rows. The rest are stored on segments.
    pub on_rows: Vec<bool>,
}

impl Layout {
    pub fn count_bin(&self, prior_events: u32) -> u8 {
        bin(&self.count_cuts, prior_events.into())
    }

    pub fn domains(&self, cohort: &Cohort, outcome: Outcome) -> Vec<Domain> {
        let has_stays = outcome == Outcome::Death && cohort.spells.at_risk.contains(&false);
        let cuts = [
            self.time_cuts.len(),
            self.since_cuts.len(),
            self.count_cuts.len(),
            has_stays.into(),
        ];
        let history = cuts.map(|cuts| Domain::new(cuts as u8 + 1, false, false));
        let covariates = cohort.covariates.iter();
        let covariates = covariates.map(|x| Domain::new(x.bins, x.categorical, x.has_missing));
        history.into_iter().chain(covariates).collect()
    }
}

fn bin(cuts: &[f64], value: f64) -> u8 {
    cuts.partition_point(|&cut| cut < value) as u8
}

/// The time `(start, stop]`.
#[derive(Clone, Copy, Default, Debug)]
pub struct Piece {
    pub start: f64,
    pub stop: f64,
    /// The width of the periods that it is made of, or is part of.
    pub period: f64,
    /// Covariates take the value that holds just after this time.
    pub read_at: f64,
    pub bins: [u8; CLOCK_VARIABLES],
    /// Outcomes at `stop`.
    pub outcomes: u32,
    /// Whether the outcome can happen.
    pub exposed: bool,
    /// Whether it lies in a period of the clock's grid.
    pub on_grid: bool,
    /// Whether it goes on with a grid period that an earlier piece began, and shares its f.
    pub continues: bool,
}

/// Scratch space for cutting subjects into pieces.
pub struct Timeline<'a> {
    layout: &'a Layout,
    cohort: &'a Cohort<'a>,
    outcome: Outcome,
    varying: Vec<&'a BinnedCovariate<'a>>,
    breaks: Vec<f64>,
    next_break: usize,
    last_event: f64,
    prior_events: u32,
    /// The end of the latest grid period with exposure, and its first exposed piece.
    open_period: Option<(f64, Piece)>,
}

impl<'a> Timeline<'a> {
    pub fn new(layout: &'a Layout, cohort: &'a Cohort<'a>, outcome: Outcome) -> Self {
        Self {
            layout,
            cohort,
            outcome,
            varying: cohort
                .covariates
                .iter()
                .filter(|x| !x.offsets.is_empty())
                .collect(),
            breaks: Vec::new(),
            next_break: 0,
            last_event: 0.0,
            prior_events: 0,
            open_period: None,
        }
    }

    /// The rows of the likelihood: exposed pieces, and at most one for each grid period.
    pub fn training_rows(&mut self, subject: usize, rows: &mut Vec<Piece>) {
        self.observed(
            subject,
            &[],
            self.cohort.spells.entry(subject),
            &mut |piece: Piece| match rows.last_mut() {
                Some(row) if piece.continues => row.outcomes += piece.outcomes,
                _ if piece.exposed => rows.push(piece),
                _ => {}
            },
        );
    }

    /// Pieces without gaps, one of which ends at each of the ascending `times`. Past exit the
    /// subject is at risk and has no more events.
    pub fn prediction_rows(&mut self, subject: usize, times: &[f64], rows: &mut Vec<Piece>) {
        let (spells, until) = (self.cohort.spells, times.last().copied().unwrap_or(0.0));
        let start = spells.entry(subject).min(0.0);
        rows.push(Piece {
            start,
            stop: start,
            read_at: start,
            period: 1.0,
            ..Piece::default()
        });
        let mut keep = |piece: Piece| {
            if piece.stop <= until {
                rows.push(piece);
            }
        };
        self.observed(subject, times, start, &mut keep);
        self.cut(spells.exit(subject), until, true, false, 0, &mut keep);
    }

    fn observed(
        &mut self,
        subject: usize,
        times: &[f64],
        mut now: f64,
        emit: &mut impl FnMut(Piece),
    ) {
        self.begin(subject, times);
        let spells = self.cohort.spells;
        let range = spells.of(subject);
        for spell in range.clone() {
            let (start, stop, at_risk) = (
                spells.start[spell],
                spells.stop[spell],
                spells.at_risk[spell],
            );
            self.cut(now, start, false, false, 0, emit);
            let (exposed, outcomes) = match self.outcome {
                Outcome::Event => (at_risk, spells.events[spell]),
                Outcome::Death => (
                    true,
                    (spells.death[subject] && spell + 1 == range.end).into(),
                ),
            };
            self.cut(start, stop, exposed, !at_risk, outcomes, emit);
            if spells.events[spell] > 0 {
                self.last_event = stop;
                self.prior_events += spells.events[spell];
            }
            now = stop;
        }
    }

    fn begin(&mut self, subject: usize, times: &[f64]) {
        (
            self.last_event,
            self.prior_events,
            self.next_break,
            self.open_period,
        ) = (
            self.cohort.last_event.get(subject).copied().unwrap_or(0.0),
            0,
            0,
            None,
        );
        self.breaks.clear();
        self.breaks.extend(times);
        for covariate in &self.varying {
            self.breaks
                .extend(changes(covariate, subject).map(|change| change.0));
        }
        for factor in &self.cohort.factors {
            self.breaks
                .extend(changes(factor, subject).map(|change| change.0));
        }
        self.breaks.sort_by(f64::total_cmp);
        self.breaks.push(f64::INFINITY);
    }

    fn cut(
        &mut self,
        mut start: f64,
        end: f64,
        exposed: bool,
        in_stay: bool,
        outcomes: u32,
        emit: &mut impl FnMut(Piece),
    ) {
        let Layout {
            clock,
            time_cuts,
            since_cuts,
            ..
        } = self.layout;
        let count_bin = self.layout.count_bin(self.prior_events);
        let (mut time_bin, mut since_bin) = (0, 0);
        while start < end {
            while self.breaks[self.next_break] <= start {
                self.next_break += 1;
            }
            let mut stop = end.min(self.breaks[self.next_break]);
            let grid_period = clock.grid_period(start);
            if let Some((period_end, _)) = grid_period {
                stop = stop.min(period_end);
                time_bin = bin(time_cuts, period_end).into();
                since_bin = bin(since_cuts, period_end - self.last_event).into();
            } else {
                let next_time = next_step(time_cuts, 0.0, start, &mut time_bin);
                let next_since = next_step(since_cuts, self.last_event, start, &mut since_bin);
                stop = stop.min(next_time).min(next_since);
            }
            let mut piece = Piece {
                start,
                stop,
                period: grid_period.map_or(clock.unit(), |period| period.1),
                read_at: start,
                bins: [time_bin as u8, since_bin as u8, count_bin, in_stay.into()],
                outcomes: if stop == end { outcomes } else { 0 },
                exposed,
                on_grid: grid_period.is_some(),
                continues: false,
            };
            match (grid_period, self.open_period) {
                (Some((period_end, _)), Some((open_end, first))) if period_end == open_end => {
                    (piece.read_at, piece.bins, piece.continues) =
                        (first.read_at, first.bins, true);
                }
                (Some((period_end, _)), _) if exposed => {
                    self.open_period = Some((period_end, piece))
                }
                _ => {}
            }
            emit(piece);
            start = stop;
        }
    }
}

/// The times at which a subject's bin becomes another, with the new bin.
pub(super) fn changes<Bin: Copy + PartialEq>(
    covariate: &BinnedCovariate<Bin>,
    subject: usize,
) -> impl Iterator<Item = (f64, Bin)> {
    let mut bin = covariate.initial[subject];
    covariate
        .changes_of(subject)
        .map(|change| (covariate.times[change], covariate.values[change]))
        .filter(move |&(_, new)| std::mem::replace(&mut bin, new) != new)
}

/// Moves `bin` on to the one that holds just after `now`, and returns when that ends.
fn next_step(cuts: &[f64], origin: f64, now: f64, bin: &mut usize) -> f64 {
    while let Some(cut) = cuts.get(*bin) {
        if origin + cut > now {
            return origin + cut;
        }
        *bin += 1;
    }
    f64::INFINITY
}
