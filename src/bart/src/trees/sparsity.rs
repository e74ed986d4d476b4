//! The chance of splitting on each variable, with Linero's (2018) Dirichlet prior.

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use recurtrees_core::Stream;

use super::gamma::{lgamma, log_gamma_draw};
use super::{Ancestors, Domain, Tree};

/// Keeps a weight's reciprocal finite.
const SMALLEST_WEIGHT: f64 = 1e-250;

/// Below this weight of open variables, subtracting the used-up ones would lose too many digits.
const LEAST_DIFFERENCE: f64 = 1e-6;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct VariableWeights {
    /// They sum to 1, and are 0 for variables that cannot be split.
    weights: Vec<f64>,
    cumulative: Vec<f64>,
    splittable: usize,
    /// θ in weights ~ Dirichlet(θ/p, …, θ/p), where θ / (θ + p) ~ Beta(1/2, 1).
    concentration: f64,
}

impl VariableWeights {
    pub fn equal(domains: &[Domain]) -> Self {
        let weights: Vec<f64> = domains
            .iter()
            .map(|domain| f64::from(domain.rules() > 0))
            .collect();
        let splittable = weights.iter().filter(|&&weight| weight > 0.0).count();
        let cumulative = weights.clone();
        let mut equal = Self {
            weights,
            cumulative,
            splittable,
            // Midway, on the log scale, between one variable that matters and all of them.
            concentration: (splittable as f64).sqrt(),
        };
        equal.normalize();
        equal
    }

    fn normalize(&mut self) {
        let total = self.weights.iter().sum::<f64>().max(SMALLEST_WEIGHT);
        let mut running = 0.0;
        for (weight, cumulative) in self.weights.iter_mut().zip(&mut self.cumulative) {
            *weight /= total;
            running += *weight;
            *cumulative = running;
        }
    }

    pub fn all(&self) -> &[f64] {
        &self.weights
    }

    pub fn of(&self, variable: u16) -> f64 {
        self.weights[usize::from(variable)]
    }

    /// Whether no path of this depth can use up every variable.
    pub fn outlasts(&self, depth: usize) -> bool {
        depth < self.splittable
    }

    pub fn any_available(&self, path: &Ancestors) -> bool {
        self.outlasts(path.depth()) || path.exhausted().count() < self.splittable
    }

    fn still_open(&self, path: &Ancestors) -> impl Iterator<Item = (usize, f64)> {
        let weights = self.weights.iter().copied().enumerate();
        weights.filter(|&(variable, weight)| {
            weight > 0.0 && !path.exhausted().any(|spent| spent == variable)
        })
    }

    /// The total weight of the variables that the path has not used up.
    pub fn available(&self, path: &Ancestors) -> f64 {
        let rest = 1.0
            - path
                .exhausted()
                .map(|spent| self.weights[spent])
                .sum::<f64>();
        if rest > LEAST_DIFFERENCE {
            rest
        } else {
            self.still_open(path).map(|open| open.1).sum()
        }
    }

    pub fn draw(&self, path: &Ancestors, random: &mut Stream) -> Option<u16> {
        const QUICK_TRIES: usize = 8;
        for _ in 0..QUICK_TRIES {
            let point = random.random::<f64>();
            let variable = self.cumulative.partition_point(|&sum| sum <= point);
            if variable < self.weights.len() && path.reach(variable as u16).rules() > 0 {
                return Some(variable as u16);
            }
        }
        let mut point = random.random::<f64>() * self.available(path);
        let chosen = self.still_open(path).find(|(_, weight)| {
            point -= weight;
            point < 0.0
        });
        chosen.map(|(variable, _)| variable as u16)
    }

    /// Draws θ and the weights given the trees.
    ///
    /// A split picks variable j with chance g_j / Σ g over the variables still available, where
    /// g_j ~ Gamma(θ/p). Counting splits alone would ignore that denominator, and so penalise
    /// variables that run out of rules. An exponential waiting time per split, with the
    /// denominator as its rate, stands for the rejected draws and makes g conjugate:
    /// g_j ~ Gamma(θ/p + splits on j, 1 + the waiting during which j was available).
    pub fn update(&mut self, trees: &[Tree], path: &mut Ancestors, random: &mut Stream) {
        if self.splittable < 2 {
            return;
        }
        let mut splits = vec![0.0; self.weights.len()];
        let mut waiting = splits.clone();
        let mut common_waiting = 0.0;
        for tree in trees {
            for (index, node) in tree
                .nodes
                .iter()
                .enumerate()
                .filter(|node| !node.1.is_leaf())
            {
                splits[usize::from(node.rule.variable)] += 1.0;
                path.move_to(tree, index);
                let available = self.available(path);
                let wait = random.sample::<f64, _>(Exp1) / available;
                if available > LEAST_DIFFERENCE {
                    common_waiting += wait;
                    path.exhausted().for_each(|spent| waiting[spent] -= wait);
                } else {
                    self.still_open(path)
                        .for_each(|(variable, _)| waiting[variable] += wait);
                }
            }
        }
        let log_total = log_gamma_draw(self.concentration, 1.0, random);
        let log_rate = |wait: f64| softplus((common_waiting + wait).max(0.0).ln() - log_total);
        let common_rate = log_rate(0.0);
        let log_rate = |wait: f64| {
            if wait == 0.0 {
                common_rate
            } else {
                log_rate(wait)
            }
        };
        let mut posterior: Vec<(usize, f64, f64)> = (0..splits.len())
            .filter(|&variable| self.weights[variable] > 0.0)
            .map(|variable| (variable, splits[variable], log_rate(waiting[variable])))
            .collect();
        self.update_concentration(&posterior, random);

        let shape = self.concentration / self.splittable as f64;
        for (_, count, log_value) in &mut posterior {
            *log_value = log_gamma_draw(shape + *count, 1.0, random) - *log_value;
        }
        let largest = posterior
            .iter()
            .map(|entry| entry.2)
            .fold(f64::MIN, f64::max);
        for (variable, _, log_value) in posterior {
            self.weights[variable] = (log_value - largest).exp().max(SMALLEST_WEIGHT);
        }
        self.normalize();
    }

    /// Random-walk steps on ln θ, with g integrated out.
    fn update_concentration(&mut self, posterior: &[(usize, f64, f64)], random: &mut Stream) {
        let variables = self.splittable as f64;
        let log_rates: f64 = posterior.iter().map(|entry| entry.2).sum();
        let log_density = |concentration: f64| {
            let shape = concentration / variables;
            let (prior, unused) = (0.5 * shape.ln() - 1.5 * shape.ln_1p(), lgamma(shape));
            let used = posterior.iter().filter(|entry| entry.1 > 0.0);
            prior - shape * log_rates
                + used
                    .map(|entry| lgamma(shape + entry.1) - unused)
                    .sum::<f64>()
        };
        let mut current = log_density(self.concentration);
        for step in [0.3, 0.8] {
            let proposed =
                self.concentration * (step * random.sample::<f64, _>(StandardNormal)).exp();
            let density = log_density(proposed);
            if density - current > -random.sample::<f64, _>(Exp1) {
                (self.concentration, current) = (proposed, density);
            }
        }
    }
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
