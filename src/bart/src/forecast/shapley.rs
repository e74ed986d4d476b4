//! Exact Shapley values of f, averaged over draws and over a horizon with no new event.
//!
//! A variable that is left out of a coalition takes a value from the background, independently of
//! the others. A term of f is a product of one condition on each of its variables, so its game is a
//! product too, and its coalitions can be summed size by size.

use std::collections::BTreeMap;

use rayon::prelude::*;
use recurtrees_core::{MISSING, Monitor, Result, Rule};

use super::terms::{COUNT, Column, SINCE, TIME, add_terms, add_where, lanes_where};
use super::{Forecast, Starts};
use crate::layout::{CLOCK_VARIABLES, Layout};
use crate::posterior::Posterior;
use crate::simd::{Lanes, WORD, Word, vectorized};

/// Terms are added up in single precision so many at a time.
const TERMS_A_SUM: usize = 512;

/// What a term asks of one variable.
struct Condition {
    variable: usize,
    rules: Vec<Rule>,
    /// The share of the background that meets it.
    share: f32,
    /// The first bin that meets it, and the one past the last. Only a clock's lie in one run.
    bins: [usize; 2],
}

struct Product {
    value: f32,
    /// By variable, so the two clocks come first.
    conditions: Vec<Condition>,
}

pub struct Explanation {
    /// The mean of f over the background.
    pub baseline: f64,
    /// `[start][variable]`.
    pub contributions: Vec<f64>,
}

/// How the training data was shared among the bins.
pub struct Background<'a> {
    /// Variable after variable, those of its bins and then that of missing values.
    pub shares: &'a [f32],
    /// For each variable.
    pub bins: &'a [usize],
}

impl Forecast<'_> {
    /// The starts must have one end each, and one completion.
    pub fn explain(&self, background: &Background, monitor: &Monitor) -> Result<Explanation> {
        let (posterior, starts) = (self.posterior, &self.starts);
        let (mut rest, bins) = (background.shares, background.bins);
        let shares = |&bins: &usize| rest.split_off(..bins + 1).unwrap_or(&[0.0]);
        let products = products(
            posterior,
            self.draws,
            &Vec::from_iter(bins.iter().map(shares)),
        );
        let mean = |product: &Product| {
            let shares = product.conditions.iter().map(|condition| condition.share);
            f64::from(product.value * shares.product::<f32>())
        };
        let word = |first: usize| {
            let lanes = Horizons::new(&posterior.layout, starts, first);
            let mut totals = vec![0.0; lanes.count * bins.len()];
            let (mut sums, mut scratch) = (vec![Word::ZERO; bins.len()], Default::default());
            for products in products.chunks(TERMS_A_SUM) {
                vectorized!(|simd| for product in products {
                    lanes.add(simd, product, &mut sums, &mut scratch);
                });
                for (variable, sums) in sums.iter_mut().enumerate() {
                    for (totals, &sum) in totals.chunks_mut(bins.len()).zip(&sums.0) {
                        totals[variable] += f64::from(sum);
                    }
                    *sums = Word::ZERO;
                }
            }
            monitor.advance(lanes.count as u64).map(|()| totals)
        };
        let words = (0..starts.time.len()).into_par_iter().step_by(WORD);
        Ok(Explanation {
            baseline: f64::from(posterior.events.offset) + products.iter().map(mean).sum::<f64>(),
            contributions: words.map(word).collect::<Result<Vec<_>>>()?.concat(),
        })
    }
}

/// The mean of the draws of f, less its offset. Terms that several draws share are merged.
fn products(posterior: &Posterior, draws: &[usize], background: &[&[f32]]) -> Vec<Product> {
    let mut sums = BTreeMap::new();
    for tree in draws.iter().flat_map(|&draw| posterior.events.trees(draw)) {
        add_terms(tree, &|rule| rule, &mut sums);
    }
    let condition = |rules: &[Rule]| {
        let variable = usize::from(rules[0].variable);
        let (&missing, shares) = background[variable].split_last().unwrap_or((&0.0, &[]));
        let meets = |bin: usize| rules.iter().all(|rule| rule.goes_left(bin as u8));
        let met = || (0..shares.len()).filter(|&bin| meets(bin));
        let missing = if meets(MISSING.into()) { missing } else { 0.0 };
        Condition {
            variable,
            rules: rules.to_vec(),
            share: met().map(|bin| shares[bin]).sum::<f32>() + missing,
            bins: [met().next(), met().next_back().map(|bin| bin + 1)].map(|x| x.unwrap_or(0)),
        }
    };
    let product = |(rules, value): (Vec<Rule>, f64)| Product {
        value: (value / draws.len() as f64) as f32,
        conditions: rules
            .chunk_by(|a, b| a.variable == b.variable)
            .map(condition)
            .collect(),
    };
    Vec::from_iter(sums).into_par_iter().map(product).collect()
}

/// A word of starts.
struct Horizons {
    count: usize,
    columns: Vec<Column>,
    /// For each clock and bin, the share of the horizon that passes before the bin begins.
    begins: [Vec<Word>; 2],
}

impl Horizons {
    fn new(layout: &Layout, starts: &Starts, first: usize) -> Self {
        let (all, clock) = (starts.time.len(), &layout.clock);
        let count = WORD.min(all - first);
        let mut columns = vec![[0; WORD]; layout.on_rows.len()];
        for (column, bins) in columns[CLOCK_VARIABLES..]
            .iter_mut()
            .zip(starts.bins.chunks(all))
        {
            column[..count].copy_from_slice(&bins[first..][..count]);
        }
        for lane in 0..count {
            columns[COUNT][lane] = layout.count_bin(starts.prior_events[first + lane]);
        }
        let begins = |cuts: &[f64], origin: &dyn Fn(usize) -> f64| {
            let share = |cut: f64, start: usize| {
                let step = clock.time(clock.last_end(clock.position(origin(start) + cut)));
                let (time, end) = (starts.time[start], starts.ends[start]);
                ((step - time) / (end - time).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0) as f32
            };
            let word = |&cut: &f64| Word::pack((first..first + count).map(|k| share(cut, k)))[0];
            let inner = cuts.iter().map(word);
            [Word::ZERO]
                .into_iter()
                .chain(inner)
                .chain([Word([1.0; WORD])])
                .collect()
        };
        Self {
            count,
            columns,
            begins: [
                begins(&layout.time_cuts, &|_| 0.0),
                begins(&layout.since_cuts, &|start| starts.last_event[start]),
            ],
        }
    }

    /// The part of the horizon in which a condition on a clock is met.
    #[inline(always)]
    fn span(&self, condition: &Condition) -> [&Word; 2] {
        let begins = &self.begins[condition.variable];
        [&begins[condition.bins[0]], &begins[condition.bins[1]]]
    }

    #[inline(always)]
    fn add(&self, simd: impl Lanes, product: &Product, sums: &mut [Word], scratch: &mut Scratch) {
        let conditions = &product.conditions[..];
        scratch.met.clear();
        for condition in conditions {
            let mut met = Word::ZERO;
            if matches!(condition.variable, TIME | SINCE) {
                let [from, to] = self.span(condition);
                for lane in 0..WORD {
                    met.0[lane] = to.0[lane] - from.0[lane];
                }
            } else {
                let lanes = lanes_where(simd, &condition.rules, &self.columns);
                add_where(simd, &mut met, lanes, 1.0);
            }
            scratch.met.push(met);
        }
        // The values are linear in each condition, so the mean over the horizon needs only the
        // share that meets each. The two clocks move together, and their covariance is added.
        scratch.add_values(conditions, &Word([product.value; WORD]), sums);
        if let [time, since, ..] = conditions
            && (time.variable, since.variable) == (TIME, SINCE)
        {
            let ([a, b], [c, d], mut covariance) = (self.span(time), self.span(since), Word::ZERO);
            for lane in 0..WORD {
                let both = (b.0[lane].min(d.0[lane]) - a.0[lane].max(c.0[lane])).max(0.0);
                let apart = scratch.met[0].0[lane] * scratch.met[1].0[lane];
                covariance.0[lane] = product.value * (both - apart);
            }
            for (time, since, sign) in [(1, 1, 1.0), (1, 0, -1.0), (0, 1, -1.0), (0, 0, 1.0)] {
                scratch.met[0] = Word([time as f32; WORD]);
                scratch.met[1] = Word([since as f32; WORD]);
                let mut weights = covariance;
                weights.0.iter_mut().for_each(|weight| *weight *= sign);
                scratch.add_values(conditions, &weights, sums);
            }
        }
    }
}

#[derive(Default)]
struct Scratch {
    /// How far each lane meets each condition.
    met: Vec<Word>,
    /// For each number of other players in a coalition, the sum of the products that they give.
    by_size: Vec<Word>,
}

impl Scratch {
    /// Adds each variable's Shapley value in the product, times the weights.
    #[inline(always)]
    fn add_values(&mut self, conditions: &[Condition], weights: &Word, sums: &mut [Word]) {
        let players = conditions.len();
        for (player, own) in conditions.iter().enumerate() {
            self.by_size.clear();
            self.by_size.push(*weights);
            for other in (0..players).filter(|&other| other != player) {
                let (met, share, mut smaller) =
                    (&self.met[other], conditions[other].share, Word::ZERO);
                self.by_size.push(Word::ZERO);
                for sum in &mut self.by_size {
                    let old = *sum;
                    for lane in 0..WORD {
                        sum.0[lane] = old.0[lane] * share + smaller.0[lane] * met.0[lane];
                    }
                    smaller = old;
                }
            }
            let (met, mut total) = (&self.met[player], sums[own.variable]);
            let mut coalition_weight = 1.0 / players as f32;
            for (size, sum) in self.by_size.iter().enumerate() {
                for lane in 0..WORD {
                    total.0[lane] += coalition_weight * sum.0[lane] * (met.0[lane] - own.share);
                }
                coalition_weight *= (size + 1) as f32 / (players - 1 - size).max(1) as f32;
            }
            sums[own.variable] = total;
        }
    }
}
