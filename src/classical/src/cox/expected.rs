//! Expected events from time zero, when events, stays and death feed back on each other.
//!
//! A subject enters only through its log relative risks of an event and of death. The mean is
//! solved on a fixed lattice of those two and interpolated, so the cost of solving does not grow
//! with the subjects and no subject's result depends on the others.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use recurtrees_core::{Error, Monitor, Result, Stream, stream};

use super::baseline::Hazard;
use super::returns::Returns;

/// The lattice's step in log relative risk.
const SPACING: f64 = 0.25;
const PATHS: u32 = 1 << 15;
/// Long paths vary little, so fewer of them are run: the next power of two after this many steps.
const STEP_BUDGET: usize = 1 << 19;
const MAX_PATH_STEPS: usize = 1_000_000;
/// Candidate times arrive this many times faster than events. See [`Process::simulate_path`].
const OVERSAMPLING: f64 = 2.0;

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

/// Relative risks by count of prior events; the last holds for all higher counts.
#[derive(Clone, Copy)]
pub struct Profile<'a> {
    pub event: &'a [f64],
    pub death: &'a [f64],
}

pub struct Process<'a> {
    pub recurrence: Recurrence,
    pub events: Hazard<'a>,
    pub deaths: Hazard<'a>,
    pub stays: Stays<'a>,
    pub profile: Profile<'a>,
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

    fn log_means(&self, column: usize) -> Vec<f64> {
        let mut total = f64::MIN_POSITIVE;
        let rises = self
            .counts
            .iter()
            .skip(column)
            .step_by(self.death_risks.len());
        let accumulate = |rise| {
            total += rise;
            total.ln()
        };
        rises.map(accumulate).collect()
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
    /// Subject-major means, given each subject's log relative risks of an event and of death.
    pub fn means(
        &self,
        event: &[f64],
        death: &[f64],
        times: &[f64],
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        let corners = |subject: usize| {
            neighbours(event[subject]).flat_map(move |(row, a)| {
                neighbours(death[subject]).map(move |(column, b)| ((row, column), a * b))
            })
        };
        let mut needed = BTreeMap::<i32, BTreeSet<i32>>::new();
        for ((row, column), _) in (0..event.len()).flat_map(corners) {
            needed.entry(row).or_default().insert(column);
        }
        let returns = (self.only_stays_feed_back())
            .then(|| Returns::new(self.events, self.stays, self.tolerance))
            .flatten();
        let solve_row = |(&row, columns): (&i32, &BTreeSet<i32>)| {
            let mut tally = Tally {
                times,
                death_risks: columns.iter().copied().map(risk_at).collect(),
                counts: vec![0.0; times.len() * columns.len()],
            };
            match (self.recurrence, &returns) {
                (Recurrence::Independent | Recurrence::Marginal, _) => {
                    self.sum(risk_at(row), &mut tally)
                }
                (_, Some(returns)) => self.sum_between_stays(risk_at(row), returns, &mut tally),
                (_, None) => self.simulate(risk_at(row), &mut tally, monitor)?,
            }
            monitor.check()?;
            let nodes = columns.iter().enumerate();
            Ok(nodes
                .map(|(index, &column)| ((row, column), tally.log_means(index)))
                .collect())
        };
        let solved: Vec<Vec<_>> = needed.par_iter().map(solve_row).collect::<Result<_>>()?;
        let lattice: BTreeMap<_, _> = solved.into_iter().flatten().collect();

        let mut means = vec![0.0; event.len() * times.len()];
        (means.par_chunks_mut(times.len()).enumerate()).try_for_each(|(subject, means)| {
            for (node, weight) in corners(subject) {
                super::linear::add_scaled(means, weight, &lattice[&node]);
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

    /// Without feedback the mean is a sum over the baseline's jumps.
    fn sum(&self, risk: f64, tally: &mut Tally) {
        for stratum in 0..self.events.count() {
            let mut waiting = 1.0;
            let mut death_slot = self.deaths.slots(stratum).start;
            let last_death_slot = self.deaths.slots(stratum).end - 1;
            for slot in self.events.slots(stratum).skip(1) {
                let time = self.events.time[slot];
                let mut events = risk * self.events.rise(slot);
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

    fn only_stays_feed_back(&self) -> bool {
        let mut by_count = self.profile.event.iter().chain(self.profile.death);
        self.recurrence == Recurrence::TotalTime
            && self.events.count() == 1
            && by_count.all(|&risk| risk == 1.0)
    }

    /// The exact mean of [`Self::simulate_path`] when the count does not matter: the chance of
    /// being at risk is carried from jump to jump.
    fn sum_between_stays(&self, risk: f64, returns: &Returns, tally: &mut Tally) {
        let slots = self.events.slots(0);
        let (mut at_risk, mut returning) = (0.0, vec![0.0; slots.end + 1]);
        returns.schedule(0, 1.0, &mut returning);
        for slot in slots.skip(1) {
            at_risk += returning[slot];
            let time = self.events.time[slot] - self.tolerance;
            let expected = risk * self.events.rise(slot);
            tally.add(time, at_risk * expected, self.deaths.at(0, time));
            let admitted = at_risk * expected.min(-(-OVERSAMPLING * expected).exp_m1());
            returns.schedule(slot, admitted, &mut returning);
            at_risk -= admitted;
        }
    }

    /// Every node reuses the same random numbers, so that the mean is smooth in the risk.
    fn simulate(&self, risk: f64, tally: &mut Tally, monitor: &Monitor) -> Result<()> {
        let (mut paths, mut steps) = (0, 0);
        let mut seeds = stream(0, [0; 3]);
        while paths < PATHS && !(steps > STEP_BUDGET && paths.is_power_of_two()) {
            monitor.check()?;
            steps += self.simulate_path(risk, paths, &mut Stream::from_rng(&mut seeds), tally)?;
            paths += 1;
        }
        tally
            .counts
            .iter_mut()
            .for_each(|count| *count /= f64::from(paths));
        Ok(())
    }

    /// One history, with death as a weight. Returns the number of steps taken.
    ///
    /// A jump of the baseline gives p = risk × jump events on average, and at most one unless p is
    /// large. Candidates skip ahead at rate 2p, so they hit it with chance 1 − exp(−2p), and a hit
    /// brings p / (1 − exp(−2p)) events, rounded at random. The first candidate is made to happen,
    /// at evenly spread quantiles, and the path is weighted by its chance.
    fn simulate_path(
        &self,
        risk: f64,
        path: u32,
        random: &mut Stream,
        tally: &mut Tally,
    ) -> Result<usize> {
        let stay =
            |lengths: &[f64], random: &mut Stream| lengths[random.random_range(0..lengths.len())];
        let (hazard, tolerance) = (self.events, self.tolerance);
        let (mut count, mut origin, mut weight) = (0, 0.0, 1.0);
        let mut slot = hazard.slot(0, stay(self.stays.at_entry, random) + tolerance);
        // The cumulative hazard of death is `death_offset` + its relative risk × its baseline.
        let mut death_offset = 0.0;

        for step in 0..MAX_PATH_STEPS {
            let risk = risk * by_count(self.profile.event, count);
            let ahead = &hazard.cumulative[slot..hazard.slots(count).end];
            let quantile = if step == 0 {
                weight = -(-OVERSAMPLING * risk * (ahead[ahead.len() - 1] - ahead[0])).exp_m1();
                let spread = f64::from(path.reverse_bits()) / 2f64.powi(32);
                weight * (spread + 0.5 / f64::from(PATHS))
            } else {
                random.random()
            };
            let target = ahead[0] - (-quantile).ln_1p() / (OVERSAMPLING * risk);
            let skipped = 1 + ahead[1..].partition_point(|&reached| reached <= target);
            slot += skipped;
            if skipped == ahead.len() || origin + hazard.time[slot] > self.horizon + tolerance {
                return Ok(step);
            }

            let time = origin + hazard.time[slot];
            let expected = risk * hazard.rise(slot);
            let events = expected / -(-OVERSAMPLING * expected).exp_m1();
            let death_risk = by_count(self.profile.death, count);
            let death_hazard = death_offset + death_risk * self.deaths.at(0, time - tolerance);
            tally.add(time - tolerance, weight * events, death_hazard.max(0.0));

            let new = (events + random.random::<f64>()) as usize;
            if new > 0 {
                count = count.saturating_add(new);
                let change = death_risk - by_count(self.profile.death, count);
                if change != 0.0 {
                    death_offset += change * self.deaths.at(0, time + tolerance);
                }
                if self.recurrence == Recurrence::GapTime {
                    origin = time;
                }
                let discharge = time + stay(self.stays.after_event, random);
                slot = hazard.slot(count, discharge - origin + tolerance);
            }
        }
        Err(Error::Invalid(
            "The Cox model gives some subjects about a million events or more. Check that their \
             covariates are in the units of the training data."
                .into(),
        ))
    }
}
