//! What the events say about imputed covariates. Without it their effects would shrink to zero.

use super::design::{Design, TrainingBlock};
use crate::evaluator::Evaluator;
use crate::imputation::Likelihood;
use crate::kernel::Field;
use crate::layout::CLOCK_VARIABLES;
use crate::link::{Link, specialized};
use crate::predictor::Predictor;
use crate::simd::{Word, flat, flat_mut, vectorized};
use crate::trees::Tree;

/// The likelihood without its latents, which must be drawn again afterwards.
pub struct EventLikelihood<'a> {
    design: &'a mut Design,
    predictor: &'a Predictor,
    /// For each block, f. Between weighing and settling it lacks the trees that use the covariate.
    f: Vec<Field>,
    weighed: Option<Evaluator>,
}

fn evaluated(trees: &Evaluator, data: &TrainingBlock) -> Field {
    let mut rows = Field::new(&data.block.rows);
    trees.evaluate(
        &data.block,
        &mut Field::new(&data.block.segments),
        &mut rows,
    );
    rows
}

fn set_bins(data: &mut TrainingBlock, covariate: usize, bins: &[u8]) {
    for (unknown, rows) in &data.unknown_rows[covariate] {
        data.block
            .set_bin(CLOCK_VARIABLES + covariate, rows.clone(), bins[*unknown]);
    }
}

impl<'a> EventLikelihood<'a> {
    pub fn new(design: &'a mut Design, predictor: &'a Predictor) -> Self {
        let evaluator = predictor.evaluator(&design.on_rows);
        let f = design
            .blocks
            .iter()
            .map(|data| evaluated(&evaluator, data))
            .collect();
        Self {
            design,
            predictor,
            f,
            weighed: None,
        }
    }
}

impl Likelihood for EventLikelihood<'_> {
    fn weigh(&mut self, covariate: usize, proposed: &[u8], log_ratios: &mut [f64]) {
        let variable = CLOCK_VARIABLES + covariate;
        if !self
            .predictor
            .trees()
            .flat_map(Tree::variables)
            .any(|used| used == variable)
        {
            return;
        }
        let trees =
            Evaluator::of_trees_using(variable, self.predictor.trees(), &self.design.on_rows);
        let link = self.design.link;
        let tick = if let Link::Cloglog { tick } = link {
            tick
        } else {
            1.0
        };
        for (data, f) in self.design.blocks.iter_mut().zip(&mut self.f) {
            let before = evaluated(&trees, data);
            set_bins(data, covariate, proposed);
            let mut after = evaluated(&trees, data);
            let mut events = Word::zeros(data.block.rows.len);
            for (&row, &count) in data.event_rows.iter().zip(&data.event_counts) {
                flat_mut(&mut events)[row as usize] = count as f32;
            }
            let (f, ratios) = (flat_mut(&mut f.values), flat_mut(&mut after.values));
            let rows = flat(&before.values)
                .iter()
                .zip(flat(&data.exposure))
                .zip(flat(&events));
            vectorized!(|_| specialized!(link, |link| {
                for ((f, after), ((before, exposure), &events)) in
                    f.iter_mut().zip(&mut *ratios).zip(rows)
                {
                    let old = link.log_likelihood(*f, exposure / tick, events);
                    *f -= before;
                    *after = link.log_likelihood(*f + *after, exposure / tick, events) - old;
                }
            }));
            for (unknown, rows) in &data.unknown_rows[covariate] {
                log_ratios[*unknown] += f64::from(ratios[rows.clone()].iter().sum::<f32>());
            }
        }
        self.weighed = Some(trees);
    }

    fn settle(&mut self, covariate: usize, bins: &[u8]) {
        let weighed = self.weighed.take();
        for (data, f) in self.design.blocks.iter_mut().zip(&mut self.f) {
            set_bins(data, covariate, bins);
            if let Some(trees) = &weighed {
                let kept = evaluated(trees, data);
                flat_mut(&mut f.values)
                    .iter_mut()
                    .zip(flat(&kept.values))
                    .for_each(|(f, part)| *f += part);
            }
        }
    }
}
