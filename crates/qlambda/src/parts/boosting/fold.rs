//! One model, which learns from all rows but those that test it.

use std::{ops::Range, sync::Arc};

use rand::RngExt;
use rayon::prelude::*;

use super::{
    effects::{Grouping, Sums, effects, gain, signals},
    examples::Examples,
    splits::{Histogram, MAX_SPLIT_CATEGORIES, PRIOR},
};
use crate::{base::random::Rng, parts::features::Question};

/// Questions and slopes are chosen on at most this many rows.
const MAX_SEARCHED: usize = 60_000;
/// A slope takes this share of its best step.
const SLOPE_RATE: f32 = 0.5;

/// What one step adds to the model.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// A slope along the amount that explains most.
    Slope,
    /// An effect for each category of this column.
    Table(usize),
    Tree {
        depth: usize,
    },
}

pub(super) struct Tree {
    pub questions: Vec<Question>,
    /// `[leaf, action]`
    pub values: Vec<f32>,
}

#[derive(Clone)]
pub(super) struct Fold {
    tested: Range<usize>,
    /// `[row]`
    residuals: Vec<f32>,
    /// `[column][bin, action]`: what all actions share, and how they differ.
    pub tables: Vec<[Arc<Vec<f32>>; 2]>,
    pub trees: Vec<Arc<Tree>>,
}

/// What the rows of one step have in common.
struct Pass<'a> {
    examples: &'a Examples,
    /// Each action's.
    group: Vec<usize>,
    groups: usize,
    /// For each row, its residual and its weight, both 0 where it is tested.
    sums: Vec<Sums>,
    /// For each row, its leaf so far and its group, as an index into `[leaf, group]`.
    cells: Vec<u32>,
}

impl Pass<'_> {
    fn histogram(&self, column: usize, rows: Range<usize>, leaves: usize) -> Histogram {
        let (column, width) = (&self.examples.columns[column], leaves * self.groups);
        let mut sums = vec![Sums::default(); column.bins.count() * width];
        let places = column.cells[rows.clone()].iter().zip(&self.cells[rows.clone()]);
        for ((&bin, &cell), &row) in places.zip(&self.sums[rows]) {
            let sum = &mut sums[usize::from(bin) * width + cell as usize];
            *sum = *sum + row;
        }
        Histogram { sums, leaves, groups: self.groups }
    }

    /// From `[cell, group]` to `[cell, action]`.
    fn by_action(&self, values: &[f32]) -> Vec<f32> {
        values
            .chunks(self.groups)
            .flat_map(|cell| self.group.iter().map(|&group| cell[group]))
            .collect()
    }

    fn variance(&self, rows: Range<usize>) -> f32 {
        let learned = self.sums[rows].iter().filter(|row| row.weight > 0.0);
        let (count, squares) = learned.fold((0.0, 0.0), |(count, squares), row| {
            (count + f64::from(row.weight), squares + f64::from(row.residual * row.residual))
        });
        (squares / f64::max(count, 1.0)) as f32
    }
}

impl Fold {
    pub fn new(examples: &Examples, residuals: Vec<f32>, tested: Range<usize>) -> Self {
        let table = |bins: usize| [(); 2].map(|()| Arc::new(vec![0.0; bins * examples.actions]));
        let tables = examples.columns.iter().map(|column| table(column.bins.count())).collect();
        Self { tested, residuals, tables, trees: Vec::new() }
    }

    /// The squared error of the rows that test it.
    pub fn loss(&self, examples: &Examples) -> f64 {
        let rows =
            examples.rows[self.tested.clone()].iter().zip(&self.residuals[self.tested.clone()]);
        rows.map(|(row, residual)| f64::from(row.weight * residual * residual)).sum()
    }

    /// A tree takes the share `rate` of its best step.
    pub fn step(
        &mut self,
        examples: &Examples,
        shape: Shape,
        grouping: Grouping,
        rate: f32,
        rng: &mut Rng,
    ) {
        let (group, count) = (grouping.draw(examples.actions, rng), examples.rows.len());
        let rows = examples.rows.iter().zip(&self.residuals);
        let mut pass = Pass {
            examples,
            groups: group[group.len() - 1] + 1,
            sums: rows
                .map(|(row, residual)| Sums { residual: row.weight * residual, weight: row.weight })
                .collect(),
            cells: examples.rows.iter().map(|row| group[usize::from(row.action)] as u32).collect(),
            group,
        };
        pass.sums[self.tested.clone()].fill(Sums::default());
        // Each search sees other rows, which varies the trees.
        let length = (count - count / 4).min(MAX_SEARCHED);
        let first = rng.random_range(0..=(count - length) as u64) as usize;
        match shape {
            Shape::Slope => self.add_slope(&pass, first..first + length),
            Shape::Table(column) => self.refit_table(&pass, column),
            Shape::Tree { depth } => self.add_tree(pass, first..first + length, depth, rate),
        }
    }

    fn add_slope(&mut self, pass: &Pass, searched: Range<usize>) {
        let columns = &pass.examples.columns;
        let along = |column: usize, rows: Range<usize>| {
            let (histogram, mut sums) =
                (pass.histogram(column, rows, 1), vec![Sums::default(); pass.groups]);
            for (bin, &score) in histogram.sums.chunks(pass.groups).zip(&columns[column].scores) {
                for (sum, own) in sums.iter_mut().zip(bin) {
                    sum.residual += score as f32 * own.residual;
                    sum.weight += (score * score) as f32 * own.weight;
                }
            }
            sums
        };
        let amounts =
            (0..columns.len()).into_par_iter().filter(|&column| !columns[column].scores.is_empty());
        let gains = amounts
            .map(|column| (gain(along(column, searched.clone()).into_iter(), PRIOR), column));
        let Some((_, column)) =
            gains.max_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)))
        else {
            return;
        };
        let slopes = Vec::from_iter(effects(&along(column, 0..pass.sums.len()), PRIOR));
        let values = columns[column]
            .scores
            .iter()
            .flat_map(|&score| slopes.iter().map(move |slope| SLOPE_RATE * slope * score as f32));
        self.add_to_table(pass, column, &Vec::from_iter(values));
    }

    /// Effects are shrunk by how much they vary beyond their noise, as in empirical Bayes.
    fn refit_table(&mut self, pass: &Pass, column: usize) {
        let (rows, table) =
            (0..pass.sums.len(), &self.tables[column][usize::from(pass.groups > 1)]);
        let old = Vec::from_iter(
            table.chunks(pass.examples.actions).flat_map(|bin| &bin[..pass.groups]).copied(),
        );
        let mut sums = pass.histogram(column, rows.clone(), 1).sums;
        sums.iter_mut().zip(&old).for_each(|(sums, old)| sums.residual += sums.weight * old);
        let (mut squares, mut weight, mut freedom) = (0.0, 0.0, 0.0);
        for bin in sums.chunks(pass.groups) {
            let mut seen = 0.0;
            for sums in signals(bin.iter().copied()).filter(|sums| sums.weight > 0.0) {
                squares += f64::from(sums.residual * sums.residual / sums.weight);
                (weight, seen) = (weight + f64::from(sums.weight), seen + 1.0);
            }
            freedom += f64::max(seen - f64::from(pass.groups > 1), 0.0);
        }
        // The rows that were learned from have lost some of their noise to this very table.
        let tested =
            pass.examples.rows[self.tested.clone()].iter().map(|row| f64::from(row.weight));
        let noise =
            f64::from(pass.variance(rows)).midpoint(self.loss(pass.examples) / tested.sum::<f64>());
        let spread = ((squares - freedom * noise) / weight).max(1e-12);
        let new = sums
            .chunks(pass.groups)
            .flat_map(|bin| effects(bin, (noise / spread).max(0.01) as f32));
        self.add_to_table(pass, column, &Vec::from_iter(new.zip(&old).map(|(new, old)| new - old)));
    }

    /// `values` are `[bin, group]`.
    fn add_to_table(&mut self, pass: &Pass, column: usize, values: &[f32]) {
        let places = pass.examples.columns[column].cells.iter().zip(&pass.cells);
        for (residual, (&bin, &group)) in self.residuals.iter_mut().zip(places) {
            *residual -= values[usize::from(bin) * pass.groups + group as usize];
        }
        let table = Arc::make_mut(&mut self.tables[column][usize::from(pass.groups > 1)]);
        table.iter_mut().zip(pass.by_action(values)).for_each(|(entry, value)| *entry += value);
    }

    fn add_tree(&mut self, mut pass: Pass, searched: Range<usize>, depth: usize, rate: f32) {
        let (columns, variance) = (&pass.examples.columns, pass.variance(searched.clone()));
        let mut questions = Vec::new();
        for leaves in (0..depth).map(|level| 1 << level) {
            let candidates = (0..columns.len())
                .into_par_iter()
                .filter(|&at| columns[at].bins.count() <= MAX_SPLIT_CATEGORIES);
            let best = candidates
                .filter_map(|at| {
                    pass.histogram(at, searched.clone(), leaves).best_question(
                        at,
                        &columns[at].bins,
                        variance,
                    )
                })
                .max_by(|one, other| {
                    one.0.total_cmp(&other.0).then(other.1.column().cmp(&one.1.column()))
                });
            let Some((_, question)) = best else { break };
            let (bins, further) = (&columns[question.column()], (leaves * pass.groups) as u32);
            let moves = Vec::from_iter(
                (0..bins.bins.count()).map(|bin| further * u32::from(question.answer(bin as u16))),
            );
            pass.cells
                .iter_mut()
                .zip(&bins.cells)
                .for_each(|(cell, &bin)| *cell += moves[usize::from(bin)]);
            // The latest answer is the highest bit.
            questions.insert(0, question);
        }
        let mut sums = vec![Sums::default(); pass.groups << questions.len()];
        pass.cells
            .iter()
            .zip(&pass.sums)
            .for_each(|(&cell, &row)| sums[cell as usize] = sums[cell as usize] + row);
        let values = Vec::from_iter(
            sums.chunks(pass.groups)
                .flat_map(|leaf| effects(leaf, PRIOR))
                .map(|effect| rate * effect),
        );
        self.residuals
            .iter_mut()
            .zip(&pass.cells)
            .for_each(|(residual, &cell)| *residual -= values[cell as usize]);
        self.trees.push(Arc::new(Tree { questions, values: pass.by_action(&values) }));
    }
}
