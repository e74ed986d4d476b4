//! Sums of squared influences at every time, without visiting every subject at every time.

/// Two influences per subject, and their sums of products over subjects.
///
/// Between its own events a subject's influence moves only by its weight times a drift that all
/// subjects share. So each subject is kept as an offset from the total drift, and the sums of
/// products follow from sums over the risk set.
pub(crate) struct Influences {
    subjects: Vec<Subject>,
    drifted: [f64; 2],
    /// Sum of weight × influence.
    weighted: [f64; 2],
    squared_weights: f64,
    products: [[f64; 2]; 2],
}

#[derive(Clone, Copy, Default)]
struct Subject {
    offset: [f64; 2],
    weight: f64,
}

impl Influences {
    pub fn new(subjects: usize) -> Self {
        Self {
            subjects: vec![Subject::default(); subjects],
            drifted: [0.0; 2],
            weighted: [0.0; 2],
            squared_weights: 0.0,
            products: [[0.0; 2]; 2],
        }
    }

    fn of(&self, subject: usize) -> [f64; 2] {
        let Subject { offset, weight } = self.subjects[subject];
        [0, 1].map(|k| offset[k] - weight * self.drifted[k])
    }

    /// A subject enters the risk set with a positive `change` and leaves with a negative one.
    pub fn reweigh(&mut self, subject: usize, change: f64) {
        let influence = self.of(subject);
        let subject = &mut self.subjects[subject];
        self.squared_weights += change * (2.0 * subject.weight + change);
        subject.weight += change;
        for k in [0, 1] {
            subject.offset[k] += change * self.drifted[k];
            self.weighted[k] += change * influence[k];
        }
    }

    /// Lowers every subject's influence by its weight times `by`.
    pub fn drift(&mut self, by: [f64; 2]) {
        self.shift(by.map(|by| -by), self.weighted, self.squared_weights);
        for k in [0, 1] {
            self.drifted[k] += by[k];
            self.weighted[k] -= by[k] * self.squared_weights;
        }
    }

    pub fn jump(&mut self, subject: usize, by: [f64; 2]) {
        self.shift(by, self.of(subject), 1.0);
        let subject = &mut self.subjects[subject];
        for k in [0, 1] {
            subject.offset[k] += by[k];
            self.weighted[k] += subject.weight * by[k];
        }
    }

    fn shift(&mut self, by: [f64; 2], sums: [f64; 2], size: f64) {
        for (j, k) in [(0, 0), (0, 1), (1, 1)] {
            self.products[j][k] += by[j] * sums[k] + by[k] * sums[j] + size * by[j] * by[k];
        }
    }

    /// The sum over subjects of (first influence + `factor` × second influence)².
    pub fn variance(&self, factor: f64) -> f64 {
        let [[first, both], [_, second]] = self.products;
        (first + factor * (2.0 * both + factor * second)).max(0.0)
    }
}
