//! Reduces draws block by block, so that no draws-by-rows matrix is ever whole.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::Curves;
use super::summary::summary;

/// Subjects are dealt to at most this many tasks, whose results are joined in order.
const TASKS: usize = 64;
const LEAST_SUBJECTS: usize = 32;
/// Outputs transposed together: one cache line of each draw.
const STRIP: usize = 16;

/// What is kept of one output's draws.
#[derive(Clone, Copy)]
pub enum Reduction {
    All,
    /// The mean and the ends of the equal-tailed interval of this level.
    Summary(f64),
    LogMeanExp,
}

impl Reduction {
    pub(crate) fn append(self, draws: &[f32], out: &mut Vec<f64>) {
        let count = draws.len() as f64;
        match self {
            Self::All => out.extend(draws.iter().copied().map(f64::from)),
            Self::Summary(level) => {
                out.extend(summary(draws, level));
            }
            Self::LogMeanExp => {
                let largest = draws.iter().copied().fold(f32::MIN, f32::max);
                let total: f64 = draws
                    .iter()
                    .map(|value| f64::from((value - largest).exp()))
                    .sum();
                out.push(f64::from(largest) + (total / count).ln());
            }
        }
    }
}

/// Runs `work` on runs of subjects that do not depend on the number of threads.
fn in_tasks<T: Send>(
    subjects: usize,
    work: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let size = subjects.div_ceil(TASKS).max(LEAST_SUBJECTS);
    let task = |index| work(index * size..subjects.min((index + 1) * size));
    (0..subjects.div_ceil(size))
        .into_par_iter()
        .with_max_len(1)
        .map(task)
        .collect()
}

impl Curves<'_> {
    /// The reduction of each output, subject by subject.
    pub fn reduce(&self, reduction: Reduction, monitor: &Monitor) -> Result<Vec<f64>> {
        let draws = self.draws();
        let parts = in_tasks(self.subjects(), |mut subjects| {
            let (mut out, mut matrix, mut strip) =
                (Vec::new(), Vec::new(), vec![0.0; STRIP * draws]);
            while !subjects.is_empty() {
                let mut block = self.next_block(&mut subjects);
                let outputs = block.outputs;
                matrix.resize(draws * outputs, 0.0);
                for draw in 0..draws {
                    monitor.check()?;
                    block.fill(draw, &mut matrix[draw * outputs..][..outputs]);
                }
                for first in (0..outputs).step_by(STRIP) {
                    let width = STRIP.min(outputs - first);
                    for draw in 0..draws {
                        for (column, &value) in
                            matrix[draw * outputs + first..][..width].iter().enumerate()
                        {
                            strip[column * draws + draw] = value;
                        }
                    }
                    strip
                        .chunks(draws)
                        .take(width)
                        .for_each(|values| reduction.append(values, &mut out));
                }
                monitor.advance(block.subjects as u64)?;
            }
            Ok(out)
        })?;
        Ok(parts.concat())
    }

    /// The mean over subjects who share their times, draw by draw.
    pub fn cohort_means(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let width = self.outputs(0);
        let parts = in_tasks(self.subjects(), |mut subjects| {
            let mut totals = vec![0.0; self.draws() * width];
            while !subjects.is_empty() {
                let mut block = self.next_block(&mut subjects);
                let mut values = vec![0.0; block.outputs];
                for (draw, totals) in totals.chunks_mut(width).enumerate() {
                    monitor.check()?;
                    block.fill(draw, &mut values);
                    for subject in values.chunks(width) {
                        totals
                            .iter_mut()
                            .zip(subject)
                            .for_each(|(total, &value)| *total += f64::from(value));
                    }
                }
                monitor.advance(block.subjects as u64)?;
            }
            Ok(totals)
        })?;
        let mean = |index| {
            parts.iter().map(|part: &Vec<f64>| part[index]).sum::<f64>() / self.subjects() as f64
        };
        Ok((0..self.draws() * width).map(mean).collect())
    }
}
