//! The latent variables that make the leaves conjugate.
//!
//! | Link | A row's latent | A row's value |
//! |---|---|---|
//! | probit | z ~ N(f, 1), positive on an event (Albert and Chib 1993) | z − f |
//! | logit | ξ ~ Exp(1 + e^f), which leaves the likelihood e^(yf) exp(−ξ e^f) | ξ e^f |
//! | cloglog | on event rows, the exposure up to the event's unseen moment in its tick | exposure × e^f |

use super::design::TrainingBlock;
use crate::link::{Link, specialized};
use crate::simd::math::{chance, exp, ln, ln_1p, normal_cdf};
use crate::simd::{Lanes, Uniforms, WORD, Word, flat, flat_mut, push_set_bits, vectorized};

/// A block's rows, as a link sees them.
pub struct Rows<'a> {
    pub link: Link,
    pub data: &'a TrainingBlock,
    pub values: &'a mut [Word],
    pub latents: &'a mut [Word],
}

impl Rows<'_> {
    pub fn new_latents(link: Link, data: &TrainingBlock) -> Vec<Word> {
        Word::zeros(match link {
            Link::Probit | Link::Logit => data.block.rows.len,
            Link::Cloglog { .. } => data.event_rows.len(),
            Link::Poisson => 0,
        })
    }

    /// Turns values that hold f into a state that [`Self::draw`] can start from.
    pub fn start_from_f(&mut self) {
        let (multiplies, exposure) = (self.link.family().multiplies(), flat(&self.data.exposure));
        vectorized!(
            |_| for (value, &exposure) in flat_mut(self.values).iter_mut().zip(exposure) {
                *value = exposure * if multiplies { exp(*value) } else { -*value };
            }
        );
        match self.link {
            Link::Probit => self.latents.fill(Word::ZERO),
            Link::Logit => self.latents.copy_from_slice(&self.data.exposure),
            Link::Cloglog { .. } => self.latents.copy_from_slice(&self.data.event_exposure),
            Link::Poisson => {}
        }
    }

    pub fn draw(&mut self, uniforms: &mut Uniforms) {
        vectorized!(|simd| match self.link {
            Link::Probit => self.draw_truncated_normals(simd, uniforms),
            Link::Logit => self.draw_exponentials(uniforms),
            Link::Cloglog { tick } => self.draw_event_moments(tick, uniforms),
            Link::Poisson => {}
        });
        let rows = self.data.block.rows.len;
        flat_mut(self.values)[rows..].fill(0.0);
    }

    /// Events are rare, so a plain Normal draw nearly always has the right sign. Where it has not,
    /// the slower inversion takes over.
    #[inline(always)]
    fn draw_truncated_normals<S: Lanes>(&mut self, simd: S, uniforms: &mut Uniforms) {
        let mut positive = Vec::with_capacity(self.values.len() * WORD / 8);
        let mut noise = [Word::ZERO; 8];
        for first in (0..self.values.len()).step_by(noise.len()) {
            uniforms.fill_normals(&mut noise);
            let words = self.values[first..]
                .iter_mut()
                .zip(&mut self.latents[first..]);
            for (word, ((values, latents), noise)) in (first..).zip(words.zip(&noise)) {
                let lanes = add_noise(simd, noise, values, latents);
                push_set_bits(lanes, (word * WORD) as u32, &mut positive);
            }
        }
        self.invert(&positive, -1.0, uniforms);
        self.invert(&self.data.event_rows, 1.0, uniforms);
    }

    /// Draws latents of one sign for the listed rows.
    #[inline(always)]
    fn invert(&mut self, rows: &[u32], sign: f32, uniforms: &mut Uniforms) {
        let (values, latents) = (flat_mut(self.values), flat_mut(self.latents));
        for rows in rows.chunks(WORD) {
            let mut means = Word::ZERO;
            for (mean, &row) in means.0.iter_mut().zip(rows) {
                *mean = latents[row as usize] - values[row as usize];
            }
            let noise = uniforms.truncated_noise(&means, &Word([sign; WORD]));
            for ((&row, mean), &noise) in rows.iter().zip(&means.0).zip(&noise.0) {
                (latents[row as usize], values[row as usize]) = (mean + noise, noise);
            }
        }
    }

    #[inline(always)]
    fn draw_exponentials(&mut self, uniforms: &mut Uniforms) {
        for (values, latents) in self.values.iter_mut().zip(&mut *self.latents) {
            let draws = uniforms.word().0;
            for ((value, latent), draw) in values.0.iter_mut().zip(&mut latents.0).zip(draws) {
                let odds = ratio(*value, *latent);
                *latent = -ln(draw) / (1.0 + odds);
                *value = *latent * odds;
            }
        }
    }

    #[inline(always)]
    fn draw_event_moments(&mut self, tick: f32, uniforms: &mut Uniforms) {
        let values = flat_mut(self.values);
        let events = self.latents.iter_mut().zip(&self.data.event_exposure);
        for (rows, (latents, exposure)) in self.data.event_rows.chunks(WORD).zip(events) {
            let (mut own, shares) = (picked(values, rows), uniforms.word());
            // Padding gets an ordinary rate, as the smallest floats are slow.
            own.0[rows.len()..].fill(1.0);
            latents.0[rows.len()..].fill(1.0);
            for lane in 0..WORD {
                let rate = ratio(own.0[lane], latents.0[lane]) + f32::MIN_POSITIVE;
                let moment = -ln_1p(-shares.0[lane] * chance(rate * tick)) / rate;
                latents.0[lane] = (exposure.0[lane] - tick).max(0.0) + moment;
                own.0[lane] = latents.0[lane] * rate;
            }
            for (&row, &value) in rows.iter().zip(&own.0) {
                values[row as usize] = value;
            }
        }
    }

    /// Under cloglog, the log likelihood plus the sum of the values.
    pub fn event_terms(&self) -> f64 {
        let mut total = 0.0;
        for (event, &row) in self.data.event_rows.iter().enumerate() {
            let (value, exposure) = (
                flat(self.values)[row as usize],
                flat(&self.data.event_exposure)[event],
            );
            total += f64::from(match self.link {
                Link::Cloglog { tick } => {
                    let rate = ratio(value, flat(self.latents)[event]) + f32::MIN_POSITIVE;
                    value + self.link.log_likelihood(ln(rate), exposure / tick, 1.0)
                }
                _ => {
                    self.data.event_counts[event] as f32 * ln(value / exposure + f32::MIN_POSITIVE)
                }
            });
        }
        total
    }

    /// The cumulative intensity of all rows together.
    pub fn expected_events(&self) -> f64 {
        let TrainingBlock {
            exposure,
            event_rows,
            event_exposure,
            ..
        } = self.data;
        let total = |values: &[Word], latents: &[Word], exposure: &[Word]| {
            expected_total(self.link, values, latents, exposure)
        };
        match self.link {
            Link::Probit | Link::Logit => total(self.values, self.latents, exposure),
            Link::Poisson => total(self.values, exposure, exposure),
            // The first total takes every row's exposure for its latent, which is wrong for events.
            Link::Cloglog { .. } => {
                let events = event_rows
                    .chunks(WORD)
                    .map(|rows| picked(flat(self.values), rows));
                let events: Vec<Word> = events.collect();
                total(self.values, exposure, exposure)
                    - total(&events, event_exposure, event_exposure)
                    + total(&events, self.latents, event_exposure)
            }
        }
    }
}

fn expected_total(link: Link, values: &[Word], latents: &[Word], exposure: &[Word]) -> f64 {
    vectorized!(|_| specialized!(link, |link| {
        let mut sums = [0.0; WORD];
        for ((values, latents), exposure) in values.iter().zip(latents).zip(exposure) {
            for (lane, sum) in sums.iter_mut().enumerate() {
                let (value, latent) = (values.0[lane], latents.0[lane]);
                let rate = ratio(value, latent);
                *sum += exposure.0[lane]
                    * match link {
                        Link::Probit => normal_cdf(latent - value),
                        Link::Logit => rate / (1.0 + rate),
                        Link::Cloglog { tick } => chance(rate * tick) / tick,
                        Link::Poisson => rate,
                    };
            }
        }
        sums.into_iter().map(f64::from).sum()
    }))
}

/// Zero for padding.
#[inline(always)]
fn ratio(value: f32, latent: f32) -> f32 {
    value / (latent + f32::MIN_POSITIVE)
}

#[inline(always)]
fn picked(values: &[f32], rows: &[u32]) -> Word {
    let mut picked = Word::ZERO;
    for (value, &row) in picked.0.iter_mut().zip(rows) {
        *value = values[row as usize];
    }
    picked
}

/// Makes `noise` the residuals, and returns the lanes whose latents are then positive.
#[inline(always)]
fn add_noise<S: Lanes>(simd: S, noise: &Word, residuals: &mut Word, latents: &mut Word) -> u64 {
    let vectors = noise
        .vectors::<S>()
        .iter()
        .zip(residuals.vectors_mut::<S>());
    let mut positive = 0;
    for (index, ((&noise, residual), latent)) in vectors.zip(latents.vectors_mut::<S>()).enumerate()
    {
        *latent = simd.add_f32s(simd.sub_f32s(*latent, *residual), noise);
        *residual = noise;
        positive |= simd.bits(simd.greater_than_f32s(*latent, simd.splat_f32s(0.0)))
            << (index * S::F32_LANES);
    }
    positive
}
