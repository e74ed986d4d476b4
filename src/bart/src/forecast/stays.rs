/// The distribution of the length of the stay that follows an event.
pub struct Stays<'a> {
    /// Ascending.
    lengths: &'a [f64],
    /// The chance that a stay is longer than each length. The last is zero.
    longer: &'a [f64],
    /// The mean of a stay that is cut off at each length.
    means: Vec<f64>,
}

impl<'a> Stays<'a> {
    pub fn new(lengths: &'a [f64], longer: &'a [f64]) -> Self {
        let (mut mean, mut previous, mut share) = (0.0, 0.0, 1.0);
        let step = |(&length, &longer): (&f64, &f64)| {
            mean += share * (length - previous);
            (previous, share) = (length, longer);
            mean
        };
        let means = lengths.iter().zip(longer).map(step).collect();
        Self {
            lengths,
            longer,
            means,
        }
    }

    pub(super) fn take_time(&self) -> bool {
        self.lengths.last().is_some_and(|&longest| longest > 0.0)
    }

    pub(super) fn length(&self, uniform: f64) -> f64 {
        self.lengths[self.longer.partition_point(|&chance| chance > uniform)]
    }

    /// The rest of a stay that has lasted `elapsed`. One that has outlasted every stay of the
    /// training data starts afresh.
    pub(super) fn remainder(&self, elapsed: f64, uniform: f64) -> f64 {
        match self.ended_by(elapsed) {
            0 => self.length(uniform) - elapsed,
            ended if ended == self.lengths.len() => self.length(uniform),
            ended => self.length(uniform * self.longer[ended - 1]) - elapsed,
        }
    }

    /// The mean of a stay that is cut off at `most`.
    pub(super) fn restricted_mean(&self, most: f64) -> f64 {
        match self.ended_by(most).checked_sub(1) {
            None => most,
            Some(last) => self.means[last] + self.longer[last] * (most - self.lengths[last]),
        }
    }

    /// The mean of [`Self::remainder`], cut off at `most`.
    pub(super) fn restricted_remainder(&self, elapsed: f64, most: f64) -> f64 {
        let more = self.restricted_mean(elapsed + most) - self.restricted_mean(elapsed);
        match self.ended_by(elapsed) {
            0 => more,
            ended if ended == self.lengths.len() => self.restricted_mean(most),
            ended => more / self.longer[ended - 1],
        }
    }

    fn ended_by(&self, time: f64) -> usize {
        self.lengths.partition_point(|&length| length <= time)
    }
}
