//! Random effects with a learned variance θ: a frailty for each subject, or an effect for each
//! level of a factor.
//!
//! Where leaves multiply, so does an effect: z ~ Gamma(k, k) with k = 1/θ, and given a group's N
//! events and its exposure W = Σ ξ e^f, z ~ Gamma(k + N, k + W). Under probit it is Normal(0, θ).
//! The sd √θ is Exponential, so θ can go to zero (Simpson et al. 2017).

use rand::RngExt;
use rand_distr::StandardNormal;
use recurtrees_core::Stream;

use crate::ensemble::accepts;
use crate::layout::Grouping;
use crate::simd::math::{exp, ln, ln_1p};
use crate::simd::{Uniforms, WORD, Word, flat, flat_mut, vectorized};
use crate::trees::{Family, gamma_draw, lgamma};

const MEAN_SD: f64 = 1.0;
/// The prior is cut off here: below, no effect is left, and above, single precision runs out.
const VARIANCES: std::ops::Range<f64> = 1e-4..25.0;
/// A smaller multiplier would do as little, but its group's exposure would underflow.
const LEAST_LOG_EFFECT: f32 = -25.0;

#[derive(Clone)]
pub struct GroupEffects {
    pub grouping: Grouping,
    pub variance: f64,
    variance_is_held: bool,
    family: Family,
    groups: usize,
    /// What each group adds to f.
    values: Vec<Word>,
    /// Each group's sufficient statistics. The counts never change.
    counts: Vec<Word>,
    pub sums: Vec<Word>,
    /// Each distinct count, and how many groups have it.
    count_frequencies: Vec<(f64, f64)>,
    /// What the last draw did to each group's units.
    pub changes: Vec<Word>,
}

impl GroupEffects {
    pub fn new(grouping: Grouping, family: Family, counts: &[f32]) -> Self {
        let mut sorted = counts.to_vec();
        sorted.sort_unstable_by(f32::total_cmp);
        let frequencies = sorted.chunk_by(|a, b| a == b);
        let zeros = Word::zeros(counts.len());
        Self {
            grouping,
            variance: 0.25,
            variance_is_held: false,
            family,
            groups: counts.len(),
            values: zeros.clone(),
            counts: Word::pack(counts.iter().copied()),
            sums: zeros.clone(),
            count_frequencies: frequencies
                .map(|same| (same[0].into(), same.len() as f64))
                .collect(),
            changes: zeros,
        }
    }

    pub fn values(&self) -> &[f32] {
        &flat(&self.values)[..self.groups]
    }

    pub fn restore(&mut self, variance: f64, values: Vec<f32>) {
        (self.variance, self.values) = (variance, Word::pack(values.into_iter()));
    }

    /// Keeps θ at a value, or frees it.
    pub fn hold_variance(&mut self, variance: Option<f64>) {
        self.variance = variance.unwrap_or(self.variance);
        self.variance_is_held = variance.is_some();
    }

    /// From `sums` of the units' values: the log likelihood with the effects integrated out, less
    /// the events' own terms, which hold them.
    pub fn integrated_out(&mut self) -> f64 {
        self.leave_out_effects();
        let groups = self.values().iter().zip(flat(&self.counts));
        let in_rates: f64 = groups.map(|(value, count)| f64::from(value * count)).sum();
        self.log_marginal_likelihood(self.variance) - in_rates
    }

    /// From `sums` of the units' values, draws θ with the effects integrated out, then the effects.
    pub fn update(&mut self, random: &mut Stream) {
        self.leave_out_effects();
        if !self.variance_is_held {
            self.update_variance(random);
        }
        let mut uniforms = Uniforms::new(random);
        match self.family.multiplies() {
            true => self.draw_gammas(&mut uniforms),
            false => self.draw_normals(random),
        }
    }

    fn leave_out_effects(&mut self) {
        let multiplies = self.family.multiplies();
        let groups = flat(&self.values).iter().zip(flat(&self.counts));
        vectorized!(|_| for (sum, (&value, count)) in
            flat_mut(&mut self.sums).iter_mut().zip(groups)
        {
            *sum = if multiplies {
                *sum * exp(-value)
            } else {
                *sum + count * value
            };
        });
    }

    /// Random-walk steps on ln θ, in turn as short as the data could ask and as long as the prior.
    fn update_variance(&mut self, random: &mut Stream) {
        let log_density = |variance: f64| {
            0.5 * variance.ln() - variance.sqrt() / MEAN_SD + self.log_marginal_likelihood(variance)
        };
        let (mut variance, mut current) = (self.variance, log_density(self.variance));
        let shortest = 4.0 / (self.groups as f64).sqrt();
        for length in [shortest, shortest.powf(random.random())] {
            let proposed = variance * (length * random.sample::<f64, _>(StandardNormal)).exp();
            if VARIANCES.contains(&proposed)
                && let density = log_density(proposed)
                && accepts(density - current, random)
            {
                (variance, current) = (proposed, density);
            }
        }
        self.variance = variance;
    }

    fn log_marginal_likelihood(&self, variance: f64) -> f64 {
        let (theta, k) = (variance as f32, variance.recip());
        if !self.family.multiplies() {
            return self.total(
                #[inline(always)]
                |count, sum| {
                    0.5 * (theta * sum * sum / (1.0 + theta * count) - ln_1p(theta * count))
                },
            );
        }
        let of_counts = |&(count, groups): &(f64, f64)| {
            groups * (lgamma(k + count) - lgamma(k) - count * k.ln())
        };
        self.count_frequencies.iter().map(of_counts).sum::<f64>()
            - self.total(
                #[inline(always)]
                |count, sum| (theta.recip() + count) * ln_1p(theta * sum),
            )
    }

    /// Padding must give a term of zero.
    fn total(&self, term: impl Fn(f32, f32) -> f32) -> f64 {
        vectorized!(|_| {
            let mut totals = [0.0; WORD];
            for (counts, sums) in self.counts.iter().zip(&self.sums) {
                for (lane, total) in totals.iter_mut().enumerate() {
                    *total += f64::from(term(counts.0[lane], sums.0[lane]));
                }
            }
            totals.iter().sum()
        })
    }

    fn draw_gammas(&mut self, uniforms: &mut Uniforms) {
        let k = self.variance.recip() as f32;
        let statistics = self.counts.iter().zip(&self.sums);
        let groups = self
            .values
            .iter_mut()
            .zip(&mut self.changes)
            .zip(statistics);
        vectorized!(|_| for ((values, changes), (counts, sums)) in groups {
            let mut shapes = *counts;
            for shape in &mut shapes.0 {
                *shape += k;
            }
            let logs = uniforms.log_gammas(&shapes);
            for lane in 0..WORD {
                let value = (logs.0[lane] - ln(k + sums.0[lane])).max(LEAST_LOG_EFFECT);
                changes.0[lane] = exp(value - values.0[lane]);
                values.0[lane] = value;
            }
        });
    }

    fn draw_normals(&mut self, random: &mut Stream) {
        let statistics = flat(&self.counts).iter().zip(flat(&self.sums));
        let groups = flat_mut(&mut self.values)
            .iter_mut()
            .zip(flat_mut(&mut self.changes));
        for ((value, change), (count, sum)) in groups.zip(statistics).take(self.groups) {
            let precision = self.variance.recip() as f32 + count;
            let noise: f32 = random.sample(StandardNormal);
            let new = (sum + noise * precision.sqrt()) / precision;
            (*change, *value) = (*value - new, new);
        }
    }

    /// A constant to take from every effect, drawn from what their prior alone says of it.
    pub fn draw_excess(&self, random: &mut Stream) -> f32 {
        let (groups, multiplies) = (self.groups as f64, self.family.multiplies());
        let total: f64 = vectorized!(|_| {
            let mut totals = [0.0; WORD];
            for values in self.values().chunks(WORD) {
                for (total, &value) in totals.iter_mut().zip(values) {
                    *total += f64::from(if multiplies { exp(value) } else { value });
                }
            }
            totals.iter().sum()
        });
        if multiplies {
            return (total / self.variance / gamma_draw(groups / self.variance, random)).ln()
                as f32;
        }
        let noise: f64 = random.sample(StandardNormal);
        (total / groups + noise * (self.variance / groups).sqrt()) as f32
    }

    pub fn shift(&mut self, shift: f32) {
        flat_mut(&mut self.values)
            .iter_mut()
            .for_each(|value| *value += shift);
    }
}
