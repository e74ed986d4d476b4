//! Rank agreement between observed and predicted values, in O(n log n).

use rayon::prelude::*;

use crate::RankCounts;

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

        let mut seen = RankCounts::new(ranks);
        for tied in by_predicted.chunk_by(|a, b| a.0 == b.0) {
            let mut earlier = 0;
            for same in tied.chunk_by(|a, b| a.1 == b.1) {
                counts.concordant += same.len() as u64 * seen.below(same[0].1);
                counts.tied += (same.len() * earlier) as u64;
                earlier += same.len();
            }
            for same in tied.chunk_by(|a, b| a.1 == b.1) {
                seen.add(same[0].1, same.len() as i32);
            }
        }
        counts
    }

    /// The share ordered alike. With no pair there is nothing to order, and it is 0.5.
    pub fn share(self, tie_credit: f64) -> f64 {
        if self.comparable == 0 {
            return 0.5;
        }
        (self.concordant as f64 + tie_credit * self.tied as f64) / self.comparable as f64
    }
}
