//! Counts by rank, in a Fenwick tree.

pub struct RankCounts(Vec<i32>);

impl RankCounts {
    pub fn new(ranks: usize) -> Self {
        Self(vec![0; ranks + 1])
    }

    #[inline]
    pub fn add(&mut self, rank: usize, change: i32) {
        let mut node = rank + 1;
        while node < self.0.len() {
            self.0[node] += change;
            node += node & node.wrapping_neg();
        }
    }

    /// The total count of the lower ranks.
    #[inline]
    pub fn below(&self, rank: usize) -> u64 {
        let (mut node, mut total) = (rank, 0);
        while node > 0 {
            total += self.0[node];
            node &= node - 1;
        }
        total as u64
    }
}
