//! The latent variables that make the leaves conjugate.
//!
//! | Link | A row's latent | A row's value |
//! |---|---|---|
//! | probit | z ~ N(f, 1), positive on an event (Albert and Chib 1993) | z − f |
//! | logit | ξ ~ Exp(1 + e^f), which leaves the likelihood e^(yf) exp(−ξ e^f) | ξ e^f |
//! | cloglog | the exposure up to the event's unseen moment in its tick | exposure × e^f |

use super::design::TrainingBlock;
use crate::link::{Link, specialized};
use crate::simd::math::{chance, exp, ln, ln_1p, normal_cdf};
use crate::simd::{Uniforms, WORD, Word, flat, flat_mut, vectorized};

/// A block's rows, as a link sees them.
pub struct Rows<'a> {
    pub link: Link,
    pub data: &'a TrainingBlock,
    pub values: &'a mut [Word],
    pub latents: &'a mut [Word],
}

impl Rows<'_> {
    /// Turns values that hold f into a state that [`Self::draw`] can start from.
    pub fn start_from_f(&mut self) {
        let multiplies = self.link.family().multiplies();
        let rows = flat_mut(self.values).iter_mut().zip(flat_mut(self.latents));
        vectorized!(|_| {
            for ((value, latent), &exposure) in rows.zip(flat(&self.data.exposure)) {
                *latent = if multiplies { exposure } else { 0.0 };
                *value = exposure * if multiplies { exp(*value) } else { -*value };
            }
        });
    }

    pub fn draw(&mut self, uniforms: &mut Uniforms) {
        vectorized!(|_| match self.link {
            Link::Probit => self.draw_truncated_normals(uniforms),
            Link::Logit => self.draw_exponentials(uniforms),
            Link::Cloglog { tick } => self.draw_event_moments(tick, uniforms),
            Link::Poisson => {}
        });
        let rows = self.data.block.rows.len;
        flat_mut(self.values)[rows..].fill(0.0);
    }

    #[inline(always)]
    fn draw_truncated_normals(&mut self, uniforms: &mut Uniforms) {
        let mut events = self
            .data
            .event_rows
            .iter()
            .map(|&row| row as usize)
            .peekable();
        for (index, (values, latents)) in self.values.iter_mut().zip(&mut *self.latents).enumerate()
        {
            let mut signs = [-1.0; WORD];
            while let Some(row) = events.next_if(|row| row / WORD == index) {
                signs[row % WORD] = 1.0;
            }
            for (latent, residual) in latents.0.iter_mut().zip(&values.0) {
                *latent -= residual;
            }
            *values = uniforms.truncated_noise(latents, &Word(signs));
            for (latent, residual) in latents.0.iter_mut().zip(&values.0) {
                *latent += residual;
            }
        }
    }

    #[inline(always)]
    fn draw_exponentials(&mut self, uniforms: &mut Uniforms) {
        for (values, latents) in self.values.iter_mut().zip(&mut *self.latents) {
            let draws = uniforms.word().0;
            for ((value, latent), draw) in values.0.iter_mut().zip(&mut latents.0).zip(draws) {
                let odds = *value / (*latent + f32::MIN_POSITIVE);
                *latent = -ln(draw) / (1.0 + odds);
                *value = *latent * odds;
            }
        }
    }

    #[inline(always)]
    fn draw_event_moments(&mut self, tick: f32, uniforms: &mut Uniforms) {
        let (values, latents) = (flat_mut(self.values), flat_mut(self.latents));
        let exposure = flat(&self.data.exposure);
        for rows in self.data.event_rows.chunks(WORD) {
            let mut rates = [1.0; WORD];
            for (rate, &row) in rates.iter_mut().zip(rows) {
                *rate = values[row as usize] / latents[row as usize] + f32::MIN_POSITIVE;
            }
            let mut moments = uniforms.word().0;
            for (moment, rate) in moments.iter_mut().zip(rates) {
                *moment = -ln_1p(-*moment * chance(rate * tick)) / rate;
            }
            for ((&row, rate), moment) in rows.iter().zip(rates).zip(moments) {
                let row = row as usize;
                latents[row] = (exposure[row] - tick).max(0.0) + moment;
                values[row] = latents[row] * rate;
            }
        }
    }

    /// The cumulative intensity of all rows together.
    pub fn expected_events(&self) -> f64 {
        vectorized!(|_| specialized!(self.link, |link| {
            let mut sums = [0.0; WORD];
            for ((values, latents), exposure) in self
                .values
                .iter()
                .zip(&*self.latents)
                .zip(&self.data.exposure)
            {
                for (lane, sum) in sums.iter_mut().enumerate() {
                    let (value, latent) = (values.0[lane], latents.0[lane]);
                    let rate = value / (latent + f32::MIN_POSITIVE);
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
}
