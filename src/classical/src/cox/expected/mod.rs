//! Expected events from time zero, when events, stays and death feed back on each other.
//!
//! A subject enters only through its log relative risks of an event and of death, and the way in
//! which the first follows the count. The mean is solved on a fixed lattice of the two risks and
//! interpolated, so alike subjects share the cost and no subject's result depends on the others.

mod forward;
mod gap_time;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use ndarray::ArrayView2;
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::baseline::Hazard;
use crate::linear::{RowMajor, add_scaled};
use steps::Steps;

/// The lattice's step in log relative risk.
const SPACING: f64 = 0.25;

/// What the relative risk times a jump of the baseline is.
#[derive(Clone, Copy, PartialEq)]
pub enum Jumps {
    /// The expected number of events.
    Count,
    /// The chance of the one event that a time of a grid can hold.
    Chance,
    /// The hazard of that event over the period that the time ends.
    Hazard,
}

impl Jumps {
    fn events(self, product: f64) -> f64 {
        match self {
            Self::Count => product,
            Self::Chance => product.min(1.0),
            Self::Hazard => -(-product).exp_m1(),
        }
    }
}

/// How one event bears on the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Recurrence {
    /// Not at all.
    Independent,
    /// Stratum k holds the hazards of event k + 1, and of death before it, from time zero.
    Marginal,
    /// Through the count of events and through stays.
    TotalTime,
    /// As `TotalTime`, and each event restarts the baseline's clock.
    GapTime,
}

/// Equally likely lengths of stay, ascending.
#[derive(Clone, Copy)]
pub struct Stays<'a> {
    pub at_entry: &'a [f64],
    pub after_event: &'a [f64],
}

#[derive(Clone, Copy)]
pub struct Subjects<'a> {
    /// Log relative risks, before any event.
    pub event: &'a [f64],
    pub death: &'a [f64],
    /// Each subject's row of `by_count`.
    pub group: &'a [u32],
    /// Relative risks of an event by count of prior events; the last holds for all higher counts.
    pub by_count: ArrayView2<'a, f64>,
}

/// The relative risk of an event.
#[derive(Clone, Copy)]
struct Risk<'a> {
    at_first: f64,
    by_count: &'a [f64],
}

impl Risk<'_> {
    fn at(&self, count: usize) -> f64 {
        self.at_first * by_count(self.by_count, count)
    }
}

pub struct Process<'a> {
    pub recurrence: Recurrence,
    pub jumps: Jumps,
    pub events: Hazard<'a>,
    pub deaths: Hazard<'a>,
    pub stays: Stays<'a>,
    /// Relative risks of death by count of prior events; the last holds for all higher counts.
    pub death_by_count: &'a [f64],
    /// How many histories to simulate in gap time: a power of two.
    pub paths: u32,
    /// The end of the training follow-up.
    pub horizon: f64,
    /// Times closer than this are the same time.
    pub tolerance: f64,
}

/// Events by requested time, weighted by the chance of being alive at several risks of death.
struct Tally<'a> {
    times: &'a [f64],
    death_risks: Vec<f64>,
    /// Times by death risks.
    counts: Vec<f64>,
}

impl Tally<'_> {
    fn add(&mut self, time: f64, events: f64, death_hazard: f64) {
        let first = self.times.partition_point(|&requested| requested < time);
        let counts = &mut self.counts[first * self.death_risks.len()..];
        for (count, risk) in counts.iter_mut().zip(&self.death_risks) {
            *count += events * (-risk * death_hazard).exp();
        }
    }

    /// For each risk of death, the mean at each time.
    fn means(&self) -> Vec<Vec<f64>> {
        let columns = self.death_risks.len();
        let running = |total: &mut f64, rise: &f64| {
            *total += rise;
            Some(*total)
        };
        let of_column = |column| self.counts.iter().skip(column).step_by(columns);
        (0..columns)
            .map(|column| of_column(column).scan(0.0, running).collect())
            .collect()
    }
}

/// The lattice nodes around a log relative risk, with their weights.
fn neighbours(log_risk: f64) -> impl Iterator<Item = (i32, f64)> + Clone {
    let below = (log_risk / SPACING).floor();
    let share = log_risk / SPACING - below;
    [(below as i32, 1.0 - share), (below as i32 + 1, share)]
        .into_iter()
        .filter(|node| node.1 > 0.0)
}

fn risk_at(node: i32) -> f64 {
    (f64::from(node) * SPACING).exp()
}

fn by_count(values: &[f64], count: usize) -> f64 {
    values[count.min(values.len() - 1)]
}

impl Process<'_> {
    /// Subject-major means.
    pub fn means(&self, subjects: Subjects, times: &[f64], monitor: &Monitor) -> Result<Vec<f64>> {
        let corners = |subject: usize| {
            neighbours(subjects.event[subject]).flat_map(move |(event, a)| {
                let row = (subjects.group[subject], event);
                neighbours(subjects.death[subject]).map(move |(death, b)| ((row, death), a * b))
            })
        };
        let mut needed = BTreeMap::<(u32, i32), BTreeSet<i32>>::new();
        for ((row, column), _) in (0..subjects.event.len()).flat_map(corners) {
            needed.entry(row).or_default().insert(column);
        }
        let steps = (self.recurrence == Recurrence::TotalTime).then(|| Steps::new(self));
        let solve_row = |(&row, columns): (&(u32, i32), &BTreeSet<i32>)| {
            let risk = Risk {
                at_first: risk_at(row.1),
                by_count: RowMajor::new(subjects.by_count).row(row.0 as usize),
            };
            let death_risks = columns.iter().copied().map(risk_at).collect();
            let means = self.solve(steps.as_ref(), risk, death_risks, times, monitor)?;
            let logs = |means: Vec<f64>| -> Vec<f64> {
                (means.iter().map(|mean| mean.max(f64::MIN_POSITIVE).ln())).collect()
            };
            let nodes = columns.iter().map(|&column| (row, column));
            Ok(nodes.zip(means.into_iter().map(logs)).collect())
        };
        let solved: Vec<Vec<_>> = needed.par_iter().map(solve_row).collect::<Result<_>>()?;
        let lattice: BTreeMap<_, _> = solved.into_iter().flatten().collect();

        let mut means = vec![0.0; subjects.event.len() * times.len()];
        (means.par_chunks_mut(times.len()).enumerate()).try_for_each(|(subject, means)| {
            for (node, weight) in corners(subject) {
                add_scaled(means, weight, &lattice[&node]);
            }
            for mean in means {
                // What is left of the floor under the logarithm is zero.
                *mean = if *mean < f64::MIN_POSITIVE.ln() + 1.0 {
                    0.0
                } else {
                    mean.exp()
                };
            }
            monitor.advance(1)
        })?;
        Ok(means)
    }

    /// For each risk of death, the mean at each time.
    fn solve(
        &self,
        steps: Option<&Steps>,
        risk: Risk,
        death_risks: Vec<f64>,
        times: &[f64],
        monitor: &Monitor,
    ) -> Result<Vec<Vec<f64>>> {
        monitor.check()?;
        if let Some(steps) = steps {
            let means = |&death| steps.read(&self.forward(steps, risk, death), times);
            return Ok(death_risks.iter().map(means).collect());
        }
        let mut tally = Tally {
            times,
            counts: vec![0.0; times.len() * death_risks.len()],
            death_risks,
        };
        match self.recurrence {
            Recurrence::GapTime => self.simulate(risk, &mut tally, monitor)?,
            _ => self.sum(risk.at_first, &mut tally),
        }
        Ok(tally.means())
    }

    /// Without feedback the mean is a sum over the baseline's jumps.
    fn sum(&self, risk: f64, tally: &mut Tally) {
        for stratum in 0..self.events.count() {
            let mut waiting = 1.0;
            let mut death_slot = self.deaths.slots(stratum).start;
            let last_death_slot = self.deaths.slots(stratum).end - 1;
            for slot in self.events.slots(stratum).skip(1) {
                let time = self.events.time[slot];
                let mut events = self.jumps.events(risk * self.events.rise(slot));
                if self.recurrence == Recurrence::Marginal {
                    events = waiting * events.min(1.0);
                    waiting -= events;
                }
                while death_slot < last_death_slot && self.deaths.time[death_slot + 1] < time {
                    death_slot += 1;
                }
                tally.add(
                    time - self.tolerance,
                    events,
                    self.deaths.cumulative[death_slot],
                );
            }
        }
    }
}
