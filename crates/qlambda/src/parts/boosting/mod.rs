//! Regression of each action's target on an observation, by boosted trees, slopes and tables of categories.
//!
//! What all actions share is fitted apart from how they differ. The first is usually far larger, and only the second
//! decides, so each must stop in its own time. Every kind of step takes turns, and a turn is undone unless it helps on rows that
//! it did not see. The result is the mean of the models of several folds.

mod effects;
mod examples;
mod fold;
mod splits;

use effects::Grouping;
use examples::Examples;
pub(crate) use examples::{Example, MAX_UNTAKEN, untaken};
use fold::{Fold, Shape};
use rayon::prelude::*;

use crate::{
    Result, Spaces,
    base::{machine::pool, moments::Moments, random},
    parts::{
        features::{Bins, Encoder, Forest, MAX_DEPTH},
        qfunction::LinearModel,
    },
};

/// Each fold is tested on one of this many parts. There are as many as fit into `MAX_FOLDED_ROWS`.
const PARTS: usize = 5;
const MAX_FOLDED_ROWS: usize = 300_000;
const MAX_TESTED_ROWS: usize = 100_000;
const STEPS_PER_TURN: usize = 4;
/// A turn must remove this share of the error that is left.
const LEAST_PROGRESS: f64 = 2e-5;
/// Boosting ends after this many rounds in a row in which no turn was kept.
const PATIENCE: usize = 3;
/// A tree has about this many rows, or more, for each group in each leaf.
const ROWS_PER_CELL: usize = 30;

pub(crate) struct Boosting<'a> {
    pub spaces: &'a Spaces,
    /// Whether neighbouring actions are likely to be alike.
    pub has_ordered_actions: bool,
    /// The share of its best step that a tree takes.
    pub rate: f32,
    pub max_rounds: usize,
    pub max_folds: usize,
    pub seed: u64,
    pub threads: Option<usize>,
}

struct Kind {
    shape: Shape,
    grouping: Grouping,
    /// Its turns in a row that were undone. It rests longer after each.
    failures: u32,
    due: usize,
}

impl Boosting<'_> {
    /// `observations` are `[case, number]`, and there must be an example. `report` is told each round, and may stop the work.
    pub fn fit(
        &self,
        observations: &[f32],
        examples: &[Example],
        mut report: impl FnMut(usize) -> Result<()>,
    ) -> Result<LinearModel> {
        let (space, actions) = (&self.spaces.observations, self.spaces.actions.n);
        let (pool, rng) = (
            pool(self.threads, PARTS.max(space.width()))?,
            &mut random::stream(self.seed, "boosting"),
        );
        let examples = &pool.install(|| Examples::new(space, observations, examples, actions, rng));
        let (mut targets, count) = (Moments::default(), examples.rows.len());
        examples.rows.iter().for_each(|row| targets.add(row.target));
        let (offset, unit) = (
            targets.mean,
            (targets.squared_deviations / count as f64).sqrt().max(f64::MIN_POSITIVE),
        );
        let residuals =
            Vec::from_iter(examples.rows.iter().map(|row| ((row.target - offset) / unit) as f32));
        let tested = (count / PARTS).min(MAX_TESTED_ROWS);
        let fold = |part: usize| {
            Fold::new(examples, residuals.clone(), part * tested..(part + 1) * tested)
        };
        let mut folds = Vec::from_iter(
            (0..(MAX_FOLDED_ROWS / count).clamp(1, self.max_folds.min(PARTS))).map(fold),
        );
        let mut rngs = Vec::from_iter(
            (0..folds.len()).map(|fold| random::stream(self.seed, &format!("fold {fold}"))),
        );

        let loss = |folds: &[Fold]| folds.iter().map(|fold| fold.loss(examples)).sum::<f64>();
        let (mut kinds, mut least, mut improved_at) = (self.kinds(examples), loss(&folds), 0);
        for round in 0..self.max_rounds {
            for kind in kinds.iter_mut().filter(|kind| kind.due <= round) {
                report(round)?;
                let mut tried = folds.clone();
                let steps = if let Shape::Table(_) = kind.shape { 1 } else { STEPS_PER_TURN };
                pool.install(|| {
                    tried.par_iter_mut().zip(&mut rngs).for_each(|(fold, rng)| {
                        (0..steps).for_each(|_| {
                            fold.step(examples, kind.shape, kind.grouping, self.rate, rng)
                        })
                    })
                });
                if loss(&tried) < (1.0 - LEAST_PROGRESS) * least {
                    (least, folds, improved_at, kind.failures) = (loss(&tried), tried, round, 0);
                } else {
                    (kind.due, kind.failures) = (round + (1 << kind.failures), kind.failures + 1);
                }
            }
            if round >= improved_at + PATIENCE {
                break;
            }
        }
        Ok(mean_model(examples, &folds, offset, unit))
    }

    fn kinds(&self, examples: &Examples) -> Vec<Kind> {
        let (columns, actions, mut kinds) = (&examples.columns, examples.actions, Vec::new());
        let groupings = [
            (Grouping::All, 1, true),
            (Grouping::Neighbours, 3, self.has_ordered_actions && actions > 3),
            (Grouping::Each, actions, actions > 1),
        ];
        for (grouping, groups, _) in groupings.into_iter().filter(|entry| entry.2) {
            let categories = (0..columns.len()).filter(|&at| {
                matches!(columns[at].bins, Bins::Category(_)) && grouping != Grouping::Neighbours
            });
            let deepest = (examples.rows.len() / (ROWS_PER_CELL * groups)).max(4).ilog2() as usize;
            let depths = [2].into_iter().chain((deepest > 2).then_some(deepest.min(MAX_DEPTH)));
            let shapes = [Shape::Slope]
                .into_iter()
                .chain(categories.map(Shape::Table))
                .chain(depths.map(|depth| Shape::Tree { depth }));
            kinds.extend(shapes.map(|shape| Kind { shape, grouping, failures: 0, due: 0 }));
        }
        kinds
    }
}

fn mean_model(examples: &Examples, folds: &[Fold], offset: f64, unit: f64) -> LinearModel {
    let (mut weights, scale) = (Vec::new(), unit / folds.len() as f64);
    for column in 0..examples.columns.len() {
        let tables = || folds.iter().flat_map(|fold| &fold.tables[column]);
        let entry = |at: usize| scale * tables().map(|table| f64::from(table[at])).sum::<f64>();
        weights.extend((0..folds[0].tables[column][0].len()).map(entry));
    }
    let trees = || folds.iter().flat_map(|fold| &fold.trees);
    weights.extend(trees().flat_map(|tree| &tree.values).map(|&value| scale * f64::from(value)));
    // Each observation is in one bin of the first column.
    weights[..folds[0].tables[0][0].len()].iter_mut().for_each(|weight| *weight += offset);
    let forest = Forest {
        bins: examples.columns.iter().map(|column| column.bins.clone()).collect(),
        trees: trees().map(|tree| tree.questions.clone()).collect(),
    };
    LinearModel {
        encoder: Encoder::Forest(forest.into()),
        width: examples.columns.len(),
        outputs: examples.actions,
        offset: 0.0,
        weights,
    }
}
