//! Reduces draws block by block, so that no draws-by-rows matrix is ever whole.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use super::Curves;
use super::histories::{GROUP, Group};
use super::summary::summary;
use crate::simd::vectorized;

/// Subjects are dealt to at most this many tasks, whose results are joined in order.
const TASKS: usize = 64;
const LEAST_SUBJECTS: usize = 32;

/// What is kept of one output's draws.
#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    All,
    Mean,
    /// The mean and the ends of the equal-tailed interval of this level.
    Summary(f64),
    LogMeanExp,
}

impl Reduction {
    pub(crate) fn append(self, draws: &[f32], out: &mut Vec<f64>) {
        let count = draws.len() as f64;
        match self {
            Self::All => out.extend(draws.iter().copied().map(f64::from)),
            Self::Mean => out.push(draws.iter().copied().map(f64::from).sum::<f64>() / count),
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
        let (draws, groups) = (self.draws.len(), self.groups());
        let order = groups.concat();
        // Tasks hand their matrices on, since fresh pages would cost a third of the time.
        let matrices = Mutex::new(Vec::<Vec<Group>>::new());
        let spare = || matrices.lock().expect("nothing panics under the lock");
        let parts = in_tasks(self.subjects(), |mut subjects| {
            let (mut out, mut scratch) = (Vec::new(), Default::default());
            let mut matrix = spare().pop().unwrap_or_default();
            let (mut grouped, mut ordered) = (vec![0.0; draws + GROUP], vec![0.0; draws]);
            while !subjects.is_empty() {
                let mut block = self.next_block(&mut subjects);
                let outputs = block.outputs;
                matrix.resize(matrix.len().max(groups.len() * outputs), [0.0; GROUP]);
                for (index, group) in groups.iter().enumerate() {
                    monitor.check()?;
                    block.fill(
                        group,
                        &mut scratch,
                        &mut matrix[index * outputs..][..outputs],
                    );
                }
                for output in 0..outputs {
                    let mut place = 0;
                    for (index, group) in groups.iter().enumerate() {
                        grouped[place..][..GROUP]
                            .copy_from_slice(&matrix[index * outputs + output]);
                        place += group.len();
                    }
                    if let Reduction::All = reduction {
                        order
                            .iter()
                            .zip(&grouped)
                            .for_each(|(&draw, &value)| ordered[draw] = value);
                        grouped[..draws].copy_from_slice(&ordered);
                    }
                    reduction.append(&grouped[..draws], &mut out);
                }
                monitor.advance(block.subjects as u64)?;
            }
            spare().push(matrix);
            Ok(out)
        })?;
        Ok(parts.concat())
    }

    /// The mean over subjects who share their times, draw by draw.
    pub fn cohort_means(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let (width, groups) = (self.outputs(0), self.groups());
        let parts = in_tasks(self.subjects(), |mut subjects| {
            let (mut totals, mut scratch) =
                (vec![[0.0; GROUP]; groups.len() * width], Default::default());
            while !subjects.is_empty() {
                let mut block = self.next_block(&mut subjects);
                let mut values = vec![[0.0; GROUP]; block.outputs];
                for (group, totals) in groups.iter().zip(totals.chunks_mut(width)) {
                    monitor.check()?;
                    block.fill(group, &mut scratch, &mut values);
                    vectorized!(|_| for subject in values.chunks(width) {
                        for (total, &value) in totals
                            .as_flattened_mut()
                            .iter_mut()
                            .zip(subject.as_flattened())
                        {
                            *total += f64::from(value);
                        }
                    });
                }
                monitor.advance(block.subjects as u64)?;
            }
            Ok(totals)
        })?;
        let mut means = vec![0.0; self.draws.len() * width];
        for (index, group) in groups.iter().enumerate() {
            for (lane, draw) in group.iter().enumerate() {
                for (time, mean) in means[draw * width..][..width].iter_mut().enumerate() {
                    let total: f64 = parts
                        .iter()
                        .map(|part| part[index * width + time][lane])
                        .sum();
                    *mean = total / self.subjects() as f64;
                }
            }
        }
        Ok(means)
    }
}
