//! Rank agreement between observed and predicted values, in O(n log n).

use rayon::prelude::*;

/// Of the pairs with different `observed` values, the share that `predicted` orders alike.
///
/// Tied predictions earn half. With no such pair there is nothing to order, and the result is 0.5.
pub fn concordance(observed: &[f64], predicted: &[f64]) -> f64 {
    PairCounts::new(observed, predicted).share(0.5)
}

/// The pairs with different observed values, by how the predictions order them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PairCounts {
    pub comparable: u64,
    pub concordant: u64,
    pub tied: u64,
}

impl PairCounts {
    pub fn new(observed: &[f64], predicted: &[f64]) -> Self {
        // Adding zero turns -0.0 into 0.0, which `total_cmp` would tell apart.
        let mut by_observed: Vec<(f64, f64)> = (observed.iter().zip(predicted))
            .map(|(observed, predicted)| (observed + 0.0, predicted + 0.0))
            .collect();
        by_observed.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut counts = Self::default();
        let mut by_predicted = Vec::with_capacity(by_observed.len());
        let mut ranks = 0;
        for tied in by_observed.chunk_by(|a, b| a.0 == b.0) {
            counts.comparable += (tied.len() * by_predicted.len()) as u64;
            by_predicted.extend(tied.iter().map(|&(_, predicted)| (predicted, ranks)));
            ranks += 1;
        }
        by_predicted.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));

        let mut seen = RankCounts(vec![0; ranks + 1]);
        for tied in by_predicted.chunk_by(|a, b| a.0 == b.0) {
            let mut earlier = 0;
            for same in tied.chunk_by(|a, b| a.1 == b.1) {
                counts.concordant += same.len() as u64 * seen.below(same[0].1);
                counts.tied += (same.len() * earlier) as u64;
                earlier += same.len();
            }
            for same in tied.chunk_by(|a, b| a.1 == b.1) {
                seen.add(same[0].1, same.len() as u64);
            }
        }
        counts
    }

    pub fn share(self, tie_credit: f64) -> f64 {
        if self.comparable == 0 {
            return 0.5;
        }
        (self.concordant as f64 + tie_credit * self.tied as f64) / self.comparable as f64
    }
}

/// A Fenwick tree of counts by rank.
struct RankCounts(Vec<u64>);

impl RankCounts {
    fn add(&mut self, rank: usize, count: u64) {
        let mut node = rank + 1;
        while node < self.0.len() {
            self.0[node] += count;
            node += node & node.wrapping_neg();
        }
    }

    fn below(&self, rank: usize) -> u64 {
        let (mut node, mut total) = (rank, 0);
        while node > 0 {
            total += self.0[node];
            node &= node - 1;
        }
        total
    }
}
