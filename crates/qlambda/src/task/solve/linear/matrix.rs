//! The matrix I − γP of a policy.

use super::LEAK;

/// Row i of its product with x is `losses[i] x[i] + Σ weight (x[i] − x[column])`. The chance of
/// staying is never subtracted from 1, so a very rare ending keeps its digits.
#[derive(Clone)]
pub struct Matrix {
    first: Vec<u32>,
    columns: Vec<u32>,
    weights: Vec<f64>,
    pub(super) losses: Vec<f64>,
    pub(super) diagonal: Vec<f64>,
}

impl Matrix {
    pub fn with_capacity(rows: usize, entries: usize) -> Self {
        let mut first = Vec::with_capacity(rows + 1);
        first.push(0);
        Self {
            first,
            columns: Vec::with_capacity(entries),
            weights: Vec::with_capacity(entries),
            losses: Vec::with_capacity(rows),
            diagonal: Vec::with_capacity(rows),
        }
    }

    /// Adds to the open row. A move to the row's own state has no effect.
    #[inline]
    pub fn push(&mut self, column: usize, weight: f64) {
        if column != self.rows() {
            self.columns.push(column as u32);
            self.weights.push(weight);
        }
    }

    #[inline]
    pub fn close_row(&mut self, loss: f64) {
        let leaving: f64 = self.weights[self.first[self.rows()] as usize..].iter().sum();
        self.first.push(self.columns.len() as u32);
        // No share of the diagonal can keep a row of zeros from being singular.
        let loss = if loss + leaving > 0.0 { loss } else { LEAK };
        self.losses.push(loss);
        self.diagonal.push(loss + leaving);
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.losses.len()
    }

    /// With the diagonal.
    pub fn entries(&self) -> usize {
        self.columns.len() + self.rows()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let entries = self.first[row] as usize..self.first[row + 1] as usize;
        let pairs = self.columns[entries.clone()].iter().zip(&self.weights[entries]);
        pairs.map(|(&column, &weight)| (column as usize, weight))
    }

    /// The product with `x`, where each state also loses the share `leak` of its diagonal.
    pub(super) fn times(&self, x: &[f64], leak: f64) -> Vec<f64> {
        let product = |(row, &own): (usize, &f64)| {
            let entries = self.first[row] as usize..self.first[row + 1] as usize;
            let term = |column: u32, weight: f64| weight * (own - x[column as usize]);
            let lost = (self.losses[row] + leak * self.diagonal[row]) * own;
            sum_terms(&self.columns[entries.clone()], &self.weights[entries], lost, term)
        };
        x.iter().enumerate().map(product).collect()
    }

    pub(super) fn transposed(&self) -> Self {
        let mut first = vec![0; self.rows() + 1];
        self.columns.iter().for_each(|&column| first[column as usize] += 1);
        (0..self.rows()).for_each(|row| first[row + 1] += first[row]);
        let (mut columns, mut weights) = (vec![0; self.columns.len()], self.weights.clone());
        let mut losses = self.losses.clone();
        let mut surplus = vec![0.0; self.rows()];
        for row in (0..self.rows()).rev() {
            for (column, weight) in self.row(row) {
                first[column] -= 1;
                let at = first[column] as usize;
                (columns[at], weights[at]) = (row as u32, weight);
                surplus[row] += weight;
                surplus[column] -= weight;
            }
        }
        losses.iter_mut().zip(surplus).for_each(|(loss, surplus)| *loss += surplus);
        Self { first, columns, weights, losses, diagonal: self.diagonal.clone() }
    }
}

/// Adds a term for each entry to `sum`, in order. Most rows are too short to pay for a loop.
#[inline(always)]
pub(super) fn sum_terms(
    columns: &[u32],
    weights: &[f64],
    sum: f64,
    term: impl Fn(u32, f64) -> f64,
) -> f64 {
    match (columns, weights) {
        (&[a], &[p]) => sum + term(a, p),
        (&[a, b], &[p, q]) => sum + term(a, p) + term(b, q),
        (&[a, b, c], &[p, q, r]) => sum + term(a, p) + term(b, q) + term(c, r),
        _ => columns.iter().zip(weights).fold(sum, |sum, (&a, &p)| sum + term(a, p)),
    }
}
