/// The distribution of the length of the stay that follows an event.
#[derive(Clone, Copy)]
pub struct Stays<'a> {
    /// Ascending.
    pub lengths: &'a [f64],
    /// The chance that a stay is longer than each length. The last is zero.
    pub longer: &'a [f64],
}

impl Stays<'_> {
    pub fn length(&self, uniform: f64) -> f64 {
        self.lengths[self.longer.partition_point(|&chance| chance > uniform)]
    }

    /// The rest of a stay that has lasted `elapsed`. One that has outlasted every stay of the
    /// training data starts afresh.
    pub fn remainder(&self, elapsed: f64, uniform: f64) -> f64 {
        match self.lengths.partition_point(|&length| length <= elapsed) {
            0 => self.length(uniform) - elapsed,
            ended if ended == self.lengths.len() => self.length(uniform),
            ended => self.length(uniform * self.longer[ended - 1]) - elapsed,
        }
    }
}
