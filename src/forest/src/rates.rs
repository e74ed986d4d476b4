//! Poisson regression trees on windows of follow-up, whose leaves hold rates by time since the
//! window's start.

use std::ops::Range;

use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

use crate::bootstrap::{Purpose, bootstrap, tree_stream};
use crate::grow::{Settings, each_tree};
use crate::levels::order_levels;
use crate::sample::divide_rows;
use crate::split::{Mass, Row, Splitter};
use crate::timeline::SUBJECT;
use crate::tree::{Tree, TreeBuilder};
use crate::units::Units;

/// Units routed at a time, so that their sums stay in the cache.
const BLOCK: usize = 1024;

/// An amount for each unit of exposure. Both are units by periods.
#[derive(Clone, Copy)]
pub struct Rate<'a> {
    pub amounts: &'a [f32],
    pub exposures: &'a [f32],
}

pub struct RateForest<'a> {
    pub units: &'a Units,
    /// The outcome that splits follow, and its expectation at the cohort's rate.
    pub observed: &'a [f64],
    pub expected: &'a [f64],
    /// Tree `t` uses only the units of part `t % part_count`.
    pub parts: &'a [u8],
    pub part_count: usize,
    /// A subject's add up to at most 128 in each part.
    pub sizes: &'a [u8],
    pub rates: &'a [Rate<'a>],
    /// The exposure that a parent's shape over the periods is worth to its children.
    pub shape_prior: f32,
    /// The exposure in each period that a parent's level is worth to them.
    pub level_prior: f32,
}

#[derive(Default)]
struct Sample {
    rows: Vec<Row>,
    spare_rows: Vec<Row>,
    sides: Vec<u32>,
    residuals: Vec<f64>,
}

struct Node {
    rows: Range<usize>,
    parent: usize,
    is_leaf: bool,
}

impl RateForest<'_> {
    /// The trees with these numbers, each as bytes for [`Tree::from_bytes`].
    pub fn grow(
        &self,
        settings: Settings,
        trees: Range<usize>,
        monitor: &Monitor,
    ) -> Result<Vec<Vec<u8>>> {
        each_tree(trees, monitor, |tree, sample| {
            let copies = bootstrap(settings.seed, tree, self.units.subjects());
            let copies = self.units.spread(copies);
            let (mut builder, nodes) = self.split(tree, settings, &copies, sample, monitor)?;
            self.fill_leaves(&mut builder, &nodes, &sample.rows);
            Ok(builder.to_bytes())
        })
    }

    fn split(
        &self,
        tree: usize,
        settings: Settings,
        copies: &[u8],
        sample: &mut Sample,
        monitor: &Monitor,
    ) -> Result<(TreeBuilder, Vec<Node>)> {
        let Sample {
            rows,
            spare_rows,
            sides,
            residuals,
        } = sample;
        let part = (tree % self.part_count) as u8;
        let drawn = (0..)
            .zip(copies)
            .filter(|&(unit, &copies)| copies > 0 && self.parts[unit as usize] == part);
        rows.clear();
        rows.extend(drawn.map(|(unit, &copies)| Row {
            unit,
            present: copies.into(),
            mass: Mass::new(self.sizes[unit as usize], copies),
        }));
        spare_rows.resize(rows.len(), Row::default());

        self.find_residuals(rows, residuals);
        let folds = tree_stream(settings.seed, tree, Purpose::Folds);
        let (units, ranks) = order_levels(self.units, rows, residuals, copies, folds);
        let least_size = settings.min_subjects.saturating_mul(SUBJECT);
        let random = tree_stream(settings.seed, tree, Purpose::Variables);
        let mut splitter = Splitter::new(&units, settings.mtry, least_size, random);
        let mut builder = TreeBuilder::new(ranks);
        let leaf = |rows, parent| Node {
            rows,
            parent,
            is_leaf: true,
        };
        let (mut nodes, mut waiting) = (vec![leaf(0..rows.len(), 0)], vec![0]);
        while let Some(node) = waiting.pop() {
            monitor.check()?;
            let Range { start, end } = nodes[node].rows;
            let rows = &mut rows[start..end];
            if rows.iter().map(|row| row.mass.size()).sum::<u32>() / 2 < least_size {
                continue;
            }
            self.find_residuals(rows, residuals);
            let Some(rule) = splitter.best(rows, residuals, &builder.ranks) else {
                continue;
            };
            let left = builder.branch(node as u32, rule) as usize;
            let goes_left = builder.goes_left(&units, rule);
            sides.clear();
            sides.extend(rows.iter().map(|row| u32::from(!goes_left(row.unit))));
            let cut = start + divide_rows(rows, sides, spare_rows);
            nodes[node].is_leaf = false;
            nodes.extend([leaf(start..cut, node), leaf(cut..end, node)]);
            waiting.extend([left + 1, left]);
        }
        Ok((builder, nodes))
    }

    /// The Poisson score of each row, times its copies, at the rows' own rate.
    fn find_residuals(&self, rows: &[Row], residuals: &mut Vec<f64>) {
        let of = |values: &[f64], row: &Row| values[row.unit as usize] * f64::from(row.present);
        let (observed, expected) = rows.iter().fold((0.0, 0.0), |(observed, expected), row| {
            (
                observed + of(self.observed, row),
                expected + of(self.expected, row),
            )
        });
        let ratio = observed / expected.max(f64::MIN_POSITIVE);
        residuals.clear();
        residuals.extend(
            (rows.iter()).map(|row| of(self.observed, row) - ratio * of(self.expected, row)),
        );
    }

    fn fill_leaves(&self, builder: &mut TreeBuilder, nodes: &[Node], rows: &[Row]) {
        let by_rate: Vec<Vec<f32>> = (self.rates.iter())
            .map(|&rate| self.node_rates(rate, nodes, rows))
            .collect();
        let periods = by_rate[0].len() / nodes.len();
        for leaf in (0..nodes.len()).filter(|&node| nodes[node].is_leaf) {
            let rates = by_rate
                .iter()
                .flat_map(|rates| &rates[leaf * periods..][..periods]);
            builder.set_contents(leaf as u32, |bytes| {
                bytes.extend(rates.flat_map(|rate| rate.to_le_bytes()));
            });
        }
    }

    /// Nodes by periods. Each node is shrunk towards its parent's rates times its own ratio of
    /// observed to expected, so it keeps its level in periods that none of its windows reached.
    fn node_rates(&self, rate: Rate, nodes: &[Node], rows: &[Row]) -> Vec<f32> {
        let periods = rate.amounts.len() / self.units.count();
        let [mut rates, exposures] =
            [rate.amounts, rate.exposures].map(|values| node_sums(values, periods, nodes, rows));
        for (rate, &exposure) in rates.iter_mut().zip(&exposures[..periods]) {
            *rate /= exposure.max(f32::MIN_POSITIVE);
        }
        for (index, node) in nodes.iter().enumerate().skip(1) {
            let (earlier, later) = rates.split_at_mut(index * periods);
            let parent = &earlier[node.parent * periods..][..periods];
            let (amounts, exposures) = (&mut later[..periods], &exposures[index * periods..]);
            let prior = self.level_prior * parent.iter().sum::<f32>() + f32::MIN_POSITIVE;
            let expected: f32 = parent.iter().zip(exposures).map(|(rate, x)| rate * x).sum();
            let ratio = (amounts.iter().sum::<f32>() + prior) / (expected + prior);
            for ((amount, rate), exposure) in amounts.iter_mut().zip(parent).zip(exposures) {
                *amount =
                    (*amount + self.shape_prior * ratio * rate) / (exposure + self.shape_prior);
            }
        }
        rates
    }
}

/// Nodes by periods: the sums of their rows' values. A child comes after its parent.
fn node_sums(values: &[f32], periods: usize, nodes: &[Node], rows: &[Row]) -> Vec<f32> {
    let mut sums = vec![0.0; nodes.len() * periods];
    for (index, node) in nodes.iter().enumerate().rev() {
        let (earlier, own) = sums.split_at_mut(index * periods);
        let own = &mut own[..periods];
        if node.is_leaf {
            for row in &rows[node.rows.clone()] {
                let values = &values[row.unit as usize * periods..][..periods];
                let copies = row.present as f32;
                (own.iter_mut().zip(values)).for_each(|(sum, value)| *sum += copies * value);
            }
        }
        if index > 0 {
            let parent = &mut earlier[node.parent * periods..];
            (parent.iter_mut().zip(own)).for_each(|(sum, part)| *sum += *part);
        }
    }
    sums
}

/// Units by rates by periods: the mean of the leaves that each reaches. One step is one unit.
pub fn mean_rates(trees: &[Tree], units: &Units, monitor: &Monitor) -> Result<Vec<f32>> {
    // A tree's last node is a leaf.
    let width = trees[0].contents(trees[0].nodes() as u32 - 1).len() / size_of::<f32>();
    let mut means = vec![0.0; units.count() * width];
    let blocks = means.par_chunks_mut(BLOCK * width).enumerate();
    blocks.try_for_each(|(block, means)| {
        let first = (block * BLOCK) as u32;
        let members: Vec<u32> = (first..).take(means.len() / width).collect();
        let mut leaves = Vec::new();
        for tree in trees {
            tree.route(units, &members, &mut leaves);
            for (sums, &leaf) in means.chunks_exact_mut(width).zip(&leaves) {
                let rates = tree.contents(leaf).as_chunks().0;
                (sums.iter_mut().zip(rates))
                    .for_each(|(sum, &rate)| *sum += f32::from_le_bytes(rate));
            }
        }
        means.iter_mut().for_each(|sum| *sum /= trees.len() as f32);
        monitor.advance(members.len() as u64)
    })?;
    Ok(means)
}
