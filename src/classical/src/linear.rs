//! Dense linear algebra whose sums do not depend on the thread count.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};
use rayon::prelude::*;
use recurtrees_core::{Monitor, Result};

/// Rows in one parallel task.
pub const BLOCK: usize = 8192;
/// Rows in one matrix product, few enough to stay in cache.
const PANEL: usize = 256;

/// A row-major matrix, read as plain slices.
#[derive(Clone, Copy)]
pub struct RowMajor<'a> {
    values: &'a [f64],
    pub width: usize,
}

impl<'a> RowMajor<'a> {
    pub fn new(matrix: ArrayView2<'a, f64>) -> Self {
        let values = matrix.to_slice().expect("the matrix is row-major");
        Self {
            values,
            width: matrix.ncols(),
        }
    }

    pub fn row(&self, index: usize) -> &'a [f64] {
        &self.values[index * self.width..][..self.width]
    }
}

pub fn add_scaled(total: &mut [f64], factor: f64, values: &[f64]) {
    for (total, value) in total.iter_mut().zip(values) {
        *total += factor * value;
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn blocks(count: usize) -> impl IndexedParallelIterator<Item = Range<usize>> {
    (0..count.div_ceil(BLOCK))
        .into_par_iter()
        .map(move |k| k * BLOCK..count.min((k + 1) * BLOCK))
}

/// The sum over `0..count` of what `add(total, index)` adds.
pub fn sum_rows(count: usize, width: usize, add: impl Fn(&mut [f64], usize) + Sync) -> Array1<f64> {
    let sum_block = |block: Range<usize>| {
        let mut total = vec![0.0; width];
        block.for_each(|index| add(&mut total, index));
        Array1::from(total)
    };
    let parts: Vec<_> = blocks(count).map(sum_block).collect();
    (parts.iter()).fold(Array1::zeros(width), |total, part| total + part)
}

/// A matrix whose rows start at zero and are filled in parallel.
pub fn fill_rows(
    rows: usize,
    width: usize,
    fill: impl Fn(usize, &mut [f64]) + Sync,
) -> Array2<f64> {
    let mut values = vec![0.0; rows * width];
    (values.par_chunks_mut(width.max(1)).enumerate()).for_each(|(index, row)| fill(index, row));
    Array2::from_shape_vec((rows, width), values).expect("the length is rows × width")
}

/// A matrix that starts at zero and takes `add(values, item)` for each item.
///
/// The items stream past in order. A small matrix is summed in several copies at once, whose
/// number depends on the sizes alone.
pub fn scatter<T: Sync>(
    items: &[T],
    rows: usize,
    width: usize,
    add: impl Fn(&mut [f64], &T) + Sync,
) -> Array2<f64> {
    let copies = (items.len() / (4 * rows)).clamp(1, 16);
    let sum_part = |part: &[T]| {
        let mut values = vec![0.0; rows * width];
        part.iter().for_each(|item| add(&mut values, item));
        Array2::from_shape_vec((rows, width), values).expect("the length is rows × width")
    };
    let parts: Vec<_> = items
        .par_chunks(items.len().div_ceil(copies).max(1))
        .map(sum_part)
        .collect();
    (parts.into_iter().reduce(|total, part| total + part)).unwrap_or_else(|| sum_part(&[]))
}

/// Sums outer products a panel at a time, so that they run as matrix products.
pub struct Gram {
    panel: Array2<f64>,
    used: usize,
    total: Array2<f64>,
}

impl Gram {
    /// Adds v v', where `fill` writes v over zeros.
    pub fn push(&mut self, fill: impl FnOnce(&mut [f64])) {
        if self.used == PANEL {
            self.flush();
        }
        let width = self.panel.ncols();
        let panel = self.panel.as_slice_mut().expect("the panel is row-major");
        fill(&mut panel[self.used * width..][..width]);
        self.used += 1;
    }

    fn flush(&mut self) {
        let used = self.panel.slice(s![..self.used, ..]);
        general_mat_mul(1.0, &used.t(), &used, 1.0, &mut self.total);
        self.panel.fill(0.0);
        self.used = 0;
    }

    /// The sum of all that `push_block` pushes for the blocks of `0..count`.
    pub fn sum(
        count: usize,
        width: usize,
        monitor: &Monitor,
        push_block: impl Fn(Range<usize>, &mut Gram) + Sync,
    ) -> Result<Array2<f64>> {
        let zeros = |rows| Array2::zeros((rows, width));
        let sum_block = |block| {
            monitor.check()?;
            let mut gram = Gram {
                panel: zeros(PANEL),
                used: 0,
                total: zeros(width),
            };
            push_block(block, &mut gram);
            gram.flush();
            Ok(gram.total)
        };
        let parts: Vec<_> = blocks(count).map(sum_block).collect::<Result<_>>()?;
        Ok(parts.iter().fold(zeros(width), |total, part| total + part))
    }
}

/// X' diag(weight) X, for weights that are not negative.
pub fn weighted_gram(
    x: ArrayView2<f64>,
    weight: impl Fn(usize) -> f64 + Sync,
    monitor: &Monitor,
) -> Result<Array2<f64>> {
    let table = RowMajor::new(x);
    Gram::sum(x.nrows(), x.ncols(), monitor, |block, gram| {
        for index in block {
            gram.push(|row| add_scaled(row, weight(index).max(0.0).sqrt(), table.row(index)));
        }
    })
}

/// A column that the earlier columns explain, with its regression on them.
pub struct Dependence {
    pub column: usize,
    pub on_earlier: Array1<f64>,
}

/// Inverts a symmetric matrix by sweeping its columns in order. A pivot must exceed its `floor`.
pub fn invert(
    mut matrix: Array2<f64>,
    floor: ArrayView1<f64>,
) -> std::result::Result<Array2<f64>, Dependence> {
    for column in 0..matrix.nrows() {
        let pivot = matrix[(column, column)];
        if pivot.is_nan() || pivot <= floor[column] {
            let on_earlier = matrix.slice(s![..column, column]).to_owned();
            return Err(Dependence { column, on_earlier });
        }
        let mut scaled = &matrix.row(column) / pivot;
        for mut row in matrix.rows_mut() {
            let factor = -row[column];
            row.scaled_add(factor, &scaled);
        }
        scaled[column] = -1.0 / pivot;
        matrix.row_mut(column).assign(&scaled);
        matrix.column_mut(column).assign(&scaled);
    }
    Ok(-matrix)
}
