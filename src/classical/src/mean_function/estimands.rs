//! Summaries of a group's events up to a time, with variances from the subjects' influences.

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::{Group, Step, running_sum};

#[derive(Clone, Copy, PartialEq)]
pub enum Estimand {
    /// μ(t).
    Mean,
    /// μ(t) over the restricted mean time alive.
    WhileAlive,
    /// The integral of μ up to t.
    Area,
}

pub struct Estimate {
    pub value: f64,
    pub variance: f64,
}

impl Group {
    /// The estimand at each time. Time alive is counted from `origin`, which is before them all.
    pub fn estimates(
        &self,
        estimand: Estimand,
        origin: f64,
        times: &[f64],
        monitor: &Monitor,
    ) -> Result<Vec<Estimate>> {
        if estimand == Estimand::Mean {
            let points = self.mean_function(times)?;
            monitor.advance(times.len() as u64)?;
            let at = |&time: &f64| {
                let point = &points[points.partition_point(|point| point.step.time < time)];
                Estimate {
                    value: point.mean,
                    variance: point.variance,
                }
            };
            return Ok(times.iter().map(at).collect());
        }
        let steps = self.steps(self.jump_times())?;
        let rates: Vec<f64> = steps.iter().map(Step::rate).collect();
        let at = |&time: &f64| {
            monitor.advance(1)?;
            let steps = &steps[..steps.partition_point(|step| step.time <= time)];
            Ok(match estimand {
                Estimand::Area => self.area(steps, &rates, time),
                _ => self.while_alive(steps, &rates, origin, time),
            })
        };
        times.par_iter().map(at).collect()
    }

    /// Σ (t − u) dμ(u).
    fn area(&self, steps: &[Step], rates: &[f64], time: f64) -> Estimate {
        let weights: Vec<f64> = steps.iter().map(|step| time - step.time).collect();
        Estimate {
            value: (steps.iter().zip(&weights).map(|(step, w)| w * step.rise())).sum(),
            variance: self.weighted_variance(steps, &weights, rates, |_| 0.0),
        }
    }

    /// A rise in the hazard of death at u takes that share of the time alive after u.
    fn while_alive(&self, steps: &[Step], rates: &[f64], origin: f64, time: f64) -> Estimate {
        let starts = std::iter::once(origin).chain(steps.iter().map(|step| step.time));
        let last = steps.last().map_or(1.0, |step| step.alive_after());
        let ends = (steps.iter().map(|step| (step.time, step.alive))).chain([(time, last)]);
        let lived = running_sum(
            starts
                .zip(ends)
                .map(|(start, (end, alive))| alive * (end - start)),
        );
        let total = lived[steps.len()];
        let value = steps.iter().map(Step::rise).sum::<f64>() / total;
        let weights = vec![1.0 / total; steps.len()];
        let by_death = |step: usize| value * (1.0 - lived[step] / total);
        Estimate {
            value,
            variance: self.weighted_variance(steps, &weights, rates, by_death),
        }
    }
}
