//! Kolmogorov's forward equations for the count of events, in total time.

use super::steps::{Returns, Step, Steps};
use super::{Process, Risk, by_count};
use crate::linear::add_scaled;

/// A count is ignored until its chance exceeds this share of the mean so far.
const NEGLIGIBLE: f64 = 1e-10;

/// The chance of being alive with each count of events. The last count stands for all higher ones.
struct Chances {
    at_risk: Vec<f64>,
    /// Of being admitted in the present step, by the count that this gives. It includes those who
    /// are back at once, whose share `admit` passes over.
    admitted: Vec<f64>,
    /// Of being in a stay, by the step at which it is over. It is a ring, which `now` goes round.
    returning: Vec<Vec<f64>>,
    now: usize,
    /// How many counts have been reached.
    reached: usize,
}

impl Chances {
    fn survive(&mut self, survival: &[f64]) {
        for chances in self.returning.iter_mut().chain([&mut self.at_risk]) {
            for (chance, survival) in chances.iter_mut().zip(survival) {
                *chance *= survival;
            }
        }
    }

    fn discharge(&mut self) {
        self.now = (self.now + 1) % self.returning.len();
        let back = &mut self.returning[self.now][..self.reached];
        add_scaled(&mut self.at_risk, 1.0, back);
        back.fill(0.0);
    }

    fn admit(&mut self, returns: &Returns) {
        let (ring, admitted) = (self.returning.len(), &mut self.admitted[..self.reached]);
        for (ahead, &share) in (1..).zip(&returns.later) {
            add_scaled(
                &mut self.returning[(self.now + ahead) % ring],
                share,
                admitted,
            );
        }
        admitted.fill(0.0);
    }

    /// The events at one time. `expected(count)` above one moves everyone up by that many.
    fn jump(&mut self, expected: impl Fn(usize) -> f64, survival: &[f64], least: f64) -> f64 {
        let (mut events, last) = (0.0, self.at_risk.len() - 1);
        for count in 0..self.reached {
            let (chance, expected) = (self.at_risk[count], expected(count));
            events += chance * expected;
            let admitted = chance * expected.min(1.0);
            self.at_risk[count] -= admitted;
            let (rise, alive) = (expected.max(1.0), survival.get(count).unwrap_or(&1.0));
            let whole = (rise as usize).min(last);
            let part = (rise - whole as f64).min(1.0);
            for (rise, share) in [(whole, 1.0 - part), (whole + 1, part)] {
                let (to, moved) = ((count + rise).min(last), admitted * share * alive);
                if to < self.reached || moved > least {
                    self.admitted[to] += moved;
                    self.reached = self.reached.max(to + 1);
                }
            }
        }
        events
    }

    /// The events over a span of constant rates, to second order in its length.
    fn flow(&mut self, expected: impl Fn(usize) -> f64, at_once: f64, least: f64) -> f64 {
        let (mut total, mut arriving, last) = (0.0, 0.0, self.at_risk.len() - 1);
        let mut count = 0;
        while count < self.reached {
            let (chance, rate) = (self.at_risk[count], expected(count));
            let leaving = if count < last {
                rate
            } else {
                rate * (1.0 - at_once)
            };
            let exposure = (chance * (2.0 + leaving) + arriving * (1.0 + leaving))
                / (2.0 + leaving * (2.0 + leaving));
            self.at_risk[count] = (chance + arriving - leaving * exposure).max(0.0);
            let events = rate * exposure;
            total += events;
            arriving = events * at_once;
            let to = last.min(count + 1);
            if to < self.reached || events > least {
                self.admitted[to] += events;
                self.reached = self.reached.max(to + 1);
            }
            count += 1;
        }
        total
    }
}

impl Process<'_> {
    /// The mean count at the end of each step.
    pub(super) fn forward(&self, steps: &Steps, risk: Risk, death_risk: f64) -> Vec<f64> {
        let counts = (self.events.count())
            .max(risk.by_count.len())
            .max(self.death_by_count.len());
        let returns = steps.steps.iter().map(|step| &step.returns);
        let reach = (returns.chain([&steps.from_entry])).map(|returns| returns.later.len());
        let mut chances = Chances {
            at_risk: vec![0.0; counts],
            admitted: vec![0.0; counts],
            returning: vec![vec![0.0; counts]; reach.fold(1, usize::max)],
            now: 0,
            reached: 1,
        };
        chances.admitted[0] = 1.0;
        chances.admit(&steps.from_entry);
        let (mut mean, mut survival) = (0.0, Vec::new());
        let survival_of = |rise: f64, reached: usize, survival: &mut Vec<f64>| {
            let of_count =
                |count| (-death_risk * by_count(self.death_by_count, count) * rise).exp();
            survival.clear();
            if rise > 0.0 {
                survival.extend((0..reached).map(of_count));
            }
        };
        let advance = |step: &Step| {
            survival_of(step.deaths[0], chances.reached, &mut survival);
            chances.survive(&survival);
            chances.discharge();
            // Death at the very time of an event goes by the count before it.
            survival_of(step.deaths[1], chances.reached, &mut survival);
            let (times, least) = (step.times as f64, NEGLIGIBLE * mean);
            let each = times.recip();
            let expected = |count| {
                times * (self.jumps).events(risk.at(count) * by_count(&step.rises, count) * each)
            };
            mean += match step.times {
                1 => chances.jump(expected, &survival, least),
                _ => chances.flow(expected, step.returns.at_once, least),
            };
            chances.survive(&survival);
            chances.admit(&step.returns);
            mean
        };
        steps.steps.iter().map(advance).collect()
    }
}
