//! The Ghosh-Lin mean and its two-sample test. Without deaths they are the Nelson-Aalen mean and
//! the pseudo-score test of Cook, Lawless and Nadeau.

mod estimands;

use rayon::prelude::*;
use recurtrees_core::{Error, Result, Spells};

use crate::influence::Influences;
pub use estimands::{Estimand, Estimate};

/// One group's follow-up in time order. Subjects are numbered within the group.
pub struct Group {
    subjects: usize,
    entries: Vec<(f64, u32)>,
    exits: Vec<(f64, u32)>,
    jumps: Vec<Jump>,
}

struct Jump {
    time: f64,
    subject: u32,
    events: u32,
    death: bool,
}

/// What a group shows at one time.
#[derive(Clone, Copy)]
pub struct Step {
    pub time: f64,
    pub at_risk: f64,
    pub events: f64,
    pub deaths: f64,
    /// The Kaplan-Meier chance of being alive just before.
    pub alive: f64,
}

impl Step {
    fn per_subject(&self, total: f64) -> f64 {
        total / self.at_risk.max(1.0)
    }

    fn rate(&self) -> f64 {
        self.per_subject(self.events)
    }

    fn alive_after(&self) -> f64 {
        self.alive * (1.0 - self.per_subject(self.deaths))
    }

    fn rise(&self) -> f64 {
        self.alive * self.rate()
    }
}

pub struct MeanPoint {
    pub step: Step,
    pub mean: f64,
    pub variance: f64,
}

/// How much an event and a death at one time move a subject's influences, and the event rate
/// that residuals are taken from.
struct Loadings {
    event: [f64; 2],
    death: [f64; 2],
    rate: f64,
}

impl Group {
    /// The groups `0..count`, given each subject's group.
    pub fn split(spells: Spells, groups: &[u32], count: usize) -> Vec<Self> {
        let mut members = vec![Vec::new(); count];
        for (subject, &group) in groups.iter().enumerate() {
            members[group as usize].push(subject);
        }
        (members.par_iter().map(|members| Self::new(spells, members))).collect()
    }

    fn new(spells: Spells, members: &[usize]) -> Self {
        let (mut entries, mut exits, mut jumps) = (Vec::new(), Vec::new(), Vec::new());
        for (subject, &member) in (0..).zip(members) {
            let own = spells.of(member);
            for spell in own.clone() {
                let (start, time) = (spells.start[spell], spells.stop[spell]);
                let last = spell + 1 == own.end;
                if spell == own.start || spells.stop[spell - 1] < start {
                    entries.push((start, subject));
                }
                if last || time < spells.start[spell + 1] {
                    exits.push((time, subject));
                }
                let (events, death) = (spells.events[spell], last && spells.death[member]);
                if events > 0 || death {
                    jumps.push(Jump {
                        time,
                        subject,
                        events,
                        death,
                    });
                }
            }
        }
        entries.par_sort_by(|a, b| a.0.total_cmp(&b.0));
        exits.par_sort_by(|a, b| a.0.total_cmp(&b.0));
        jumps.par_sort_by(|a, b| a.time.total_cmp(&b.time));
        Self {
            subjects: members.len(),
            entries,
            exits,
            jumps,
        }
    }

    fn jump_times(&self) -> impl Iterator<Item = f64> {
        (self.jumps.chunk_by(|a, b| a.time == b.time)).map(|tied| tied[0].time)
    }

    /// `times` ascend and include the group's own jump times.
    fn steps(&self, times: impl Iterator<Item = f64>) -> Result<Vec<Step>> {
        let (mut entries, mut exits) = (&self.entries[..], &self.exits[..]);
        let mut jumps = &self.jumps[..];
        let (mut at_risk, mut alive) = (0.0, 1.0);
        let step_at = |time| {
            at_risk += take_while(&mut entries, |entry| entry.0 < time).len() as f64;
            at_risk -= take_while(&mut exits, |exit| exit.0 < time).len() as f64;
            let tied = take_while(&mut jumps, |jump| jump.time == time);
            let events = tied.iter().map(|jump| f64::from(jump.events)).sum();
            let deaths = tied.iter().filter(|jump| jump.death).count() as f64;
            let step = Step {
                time,
                at_risk,
                events,
                deaths,
                alive,
            };
            alive = step.alive_after();
            if alive == 0.0 && jumps.iter().any(|jump| jump.events > 0) {
                return Err(all_died(at_risk, time));
            }
            Ok(step)
        };
        times.map(step_at).collect()
    }

    /// Accumulates each subject's event and death residuals, and reports after every step.
    fn sweep(
        &self,
        steps: &[Step],
        loadings: impl Iterator<Item = Loadings>,
        mut report: impl FnMut(usize, &Influences),
    ) {
        let (mut entries, mut exits) = (&self.entries[..], &self.exits[..]);
        let mut jumps = &self.jumps[..];
        let mut influences = Influences::new(self.subjects);
        for (index, (step, loading)) in steps.iter().zip(loadings).enumerate() {
            let load = |events: f64, deaths: f64| {
                [0, 1].map(|k| events * loading.event[k] + deaths * loading.death[k])
            };
            for entry in take_while(&mut entries, |entry| entry.0 < step.time) {
                influences.reweigh(entry.1 as usize, 1.0);
            }
            for exit in take_while(&mut exits, |exit| exit.0 < step.time) {
                influences.reweigh(exit.1 as usize, -1.0);
            }
            influences.drift(load(loading.rate, step.per_subject(step.deaths)));
            for jump in take_while(&mut jumps, |jump| jump.time == step.time) {
                let by = load(jump.events.into(), jump.death.into());
                influences.jump(jump.subject as usize, by);
            }
            report(index, &influences);
        }
    }

    /// μ(t) = Σ S(u−) dN(u) / Y(u) at every event or death time and at `also`, with its robust
    /// variance.
    ///
    /// A subject's influence is A(t) − μ(t) B(t), where A = Σ (S(u−) dM + μ(u) dD) / Y and
    /// B = Σ dD / Y, for its event residuals dM and death residuals dD.
    pub fn mean_function(&self, also: &[f64]) -> Result<Vec<MeanPoint>> {
        let steps = self.steps(merged(self.jump_times(), also.iter().copied()))?;
        let means = running_sum(steps.iter().map(Step::rise));
        let loadings = steps.iter().zip(&means).map(|(step, &mean)| Loadings {
            event: [step.per_subject(step.alive), 0.0],
            death: [step.per_subject(mean), step.per_subject(1.0)],
            rate: step.rate(),
        });
        let mut points = Vec::with_capacity(steps.len());
        self.sweep(&steps, loadings, |index, influences| {
            let (step, mean) = (steps[index], means[index]);
            points.push(MeanPoint {
                step,
                mean,
                variance: influences.variance(-mean),
            });
        });
        // At the very start, report those who are about to be followed.
        let first = self.entries.chunk_by(|a, b| a.0 == b.0).next();
        if let Some(first) = first
            && let Some(point) = points.iter_mut().find(|x| x.step.time == first[0].0)
        {
            point.step.at_risk = first.len() as f64;
        }
        Ok(points)
    }

    /// The robust variance of Σ w dμ, plus something that rises by `by_death(step)` times a rise
    /// in the hazard of death.
    fn weighted_variance(
        &self,
        steps: &[Step],
        weights: &[f64],
        rates: &[f64],
        by_death: impl Fn(usize) -> f64,
    ) -> f64 {
        let so_far = running_sum(steps.iter().zip(weights).map(|(step, w)| w * step.rise()));
        let total = so_far.last().copied().unwrap_or_default();
        let loadings = steps.iter().enumerate().map(|(k, step)| Loadings {
            event: [step.per_subject(weights[k] * step.alive), 0.0],
            death: [step.per_subject(so_far[k] - total + by_death(k)), 0.0],
            rate: rates[k],
        });
        let mut variance = 0.0;
        self.sweep(steps, loadings, |_, influences| {
            variance = influences.variance(0.0)
        });
        variance
    }
}

/// The form of the two-sample test.
#[derive(Clone, Copy)]
pub struct MeanTest {
    pub robust: bool,
    /// Take residuals from the rate of both groups together, not from each group's own.
    pub pooled: bool,
    /// Weigh by Y / S(u−), which counts the dead as well, in place of Y.
    pub uncensored: bool,
}

impl MeanTest {
    /// U = Σ w (dμ_a − dμ_b) with w = R_a R_b / (R_a + R_b), and its variance.
    pub fn compare(self, a: &Group, b: &Group) -> Result<(f64, f64)> {
        let times = merged(a.jump_times(), b.jump_times());
        let (steps_a, steps_b) = (a.steps(times.clone())?, b.steps(times)?);
        let both = || steps_a.iter().zip(&steps_b);
        let size = |step: &Step| match self.uncensored && step.alive > 0.0 {
            true => step.at_risk / step.alive,
            false => step.at_risk,
        };
        let weights: Vec<f64> =
            (both().map(|(a, b)| size(a) * size(b) / (size(a) + size(b)))).collect();
        let statistic = both()
            .zip(&weights)
            .map(|((a, b), w)| w * (a.rise() - b.rise()))
            .sum();

        let variance_of = |group: &Group, steps: &[Step]| {
            let rates: Vec<f64> = match self.pooled {
                true => both()
                    .map(|(a, b)| (a.events + b.events) / (a.at_risk + b.at_risk))
                    .collect(),
                false => steps.iter().map(Step::rate).collect(),
            };
            if self.robust {
                return group.weighted_variance(steps, &weights, &rates, |_| 0.0);
            }
            (0..steps.len())
                .map(|k| steps[k].per_subject(weights[k].powi(2) * rates[k]))
                .sum()
        };
        let variances = rayon::join(|| variance_of(a, &steps_a), || variance_of(b, &steps_b));
        Ok((statistic, variances.0 + variances.1))
    }
}

pub(crate) fn all_died(at_risk: f64, time: f64) -> Error {
    Error::Invalid(format!(
        "All {at_risk} under observation at time {time} died then, so survival is estimated as \
         zero and the later events of other subjects would not count. Start follow-up at a time \
         when more subjects are observed."
    ))
}

/// The distinct times of two ascending lists.
fn merged(a: impl Iterator<Item = f64>, b: impl Iterator<Item = f64>) -> std::vec::IntoIter<f64> {
    let mut times: Vec<f64> = a.chain(b).collect();
    times.sort_by(f64::total_cmp);
    times.dedup();
    times.into_iter()
}

fn take_while<'a, T>(rest: &mut &'a [T], wanted: impl Fn(&T) -> bool) -> &'a [T] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|item| wanted(item)).count());
    taken
}

fn running_sum(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let add = |total: &mut f64, value| {
        *total += value;
        Some(*total)
    };
    values.scan(0.0, add).collect()
}
