//! Runs grouped into variants, and the variants ranked in each environment and over all.

use std::cmp::Ordering;

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    runs::{Run, Status},
    statistics::{Estimate, chance_of_beating, interquartile_mean},
};
use crate::{plot::COLOURS, sweep::job::Description};

/// The best variants that get a curve, and a place in the table of chances.
pub const FEATURED: usize = 8;
/// With fewer runs than this, a bootstrap interval is much too narrow.
pub const FEW_RUNS: usize = 5;
const SCORE_RESAMPLES: usize = 10_000;
const CHANCE_RESAMPLES: usize = 2_000;

pub struct Comparison {
    pub tasks: Vec<Task>,
    /// Of the variants that ran in every environment, if there are several environments.
    pub overall: Option<Ranking>,
    pub target_return: Option<f64>,
}

pub struct Task {
    pub name: String,
    pub ranking: Ranking,
    /// The runs of each row of the ranking.
    pub groups: Vec<Vec<Run>>,
    /// Winners of sweeps, on seeds that had no part in choosing them.
    pub confirmations: Vec<(Row, Vec<Run>)>,
}

pub struct Ranking {
    /// The best first.
    pub rows: Vec<Row>,
    /// For each of the first rows, its chance of beating each later one of them.
    chances: Vec<Vec<Option<Estimate>>>,
}

pub struct Row {
    pub variant: String,
    pub colour: Option<usize>,
    pub runs: usize,
    pub failed: usize,
    pub unfinished: usize,
    /// Runs whose score counts episodes that were stopped before their end.
    pub capped: usize,
    /// Runs that are another one over again, and so add no score.
    pub repeats: usize,
    pub iqm: Option<Estimate>,
    /// For each environment, the scores of the runs that have one.
    pub scores: Vec<Vec<f64>>,
    /// The same, with a score below all others for each failed run.
    contenders: Vec<Vec<f64>>,
}

impl Comparison {
    pub fn of(runs: Vec<Run>, target_return: Option<f64>) -> Self {
        let by_task = runs.into_iter().into_group_map_by(|run| run.task.clone());
        let by_task = by_task.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).collect_vec();
        let names = Names::of(by_task.iter().map(|(_, runs)| &runs[..]));
        let tasks: Vec<_> =
            by_task.into_par_iter().map(|(name, runs)| Task::of(name, runs, &names)).collect();
        let mut comparison = Self { overall: overall(&tasks), tasks, target_return };
        comparison.paint();
        comparison
    }

    /// A variant keeps one colour throughout, if there are enough. Otherwise colours go by rank.
    fn paint(&mut self) {
        let tasks = self.tasks.iter_mut().map(|task| &mut task.ranking);
        let mut rankings = self.overall.iter_mut().chain(tasks).collect_vec();
        let rows = rankings.iter().flat_map(|ranking| &ranking.rows);
        let variants = rows.map(|row| row.variant.clone()).unique().collect_vec();
        for (rank, row) in
            rankings.iter_mut().flat_map(|ranking| ranking.rows.iter_mut().enumerate())
        {
            row.colour = match variants.len() <= COLOURS.len() {
                true => variants.iter().position(|variant| *variant == row.variant),
                false => (rank < FEATURED).then_some(rank),
            };
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.tasks.iter().flat_map(|task| {
            task.groups.iter().chain(task.confirmations.iter().map(|(_, runs)| runs)).flatten()
        })
    }

    pub fn winner(&self) -> Option<&str> {
        let best =
            self.overall.as_ref().or(self.tasks.first().map(|task| &task.ranking))?.rows.first()?;
        best.iqm.map(|_| best.variant.as_str())
    }
}

/// For each name that several variants in one environment share, the keys that tell them apart.
/// Budgets that differ are always named.
struct Names(Vec<(String, Vec<String>)>);

impl Names {
    fn of<'a>(tasks: impl Iterator<Item = &'a [Run]>) -> Self {
        let mut keys = Vec::new();
        for runs in tasks {
            if !runs.iter().filter_map(|run| run.description.get("steps")).all_equal() {
                keys.extend(runs.iter().map(|run| (run.name.clone(), "steps".to_owned())));
            }
            for (name, runs) in runs.iter().into_group_map_by(|run| &run.name) {
                let variants = runs.iter().map(|run| &run.description).unique().collect_vec();
                let differing = differing_keys(&variants);
                // A key that only some have mostly follows from one that all have.
                let common =
                    |key: &&String| variants.iter().all(|variant| variant.contains_key(*key));
                let told = |variant: &&Description| {
                    differing
                        .iter()
                        .copied()
                        .filter(common)
                        .map(|key| variant[key].clone())
                        .collect_vec()
                };
                let suffices = variants.iter().map(told).all_unique();
                let needed = differing.iter().copied().filter(|key| !suffices || common(key));
                keys.extend(needed.map(|key| (name.clone(), key.clone())));
            }
        }
        Self(keys.into_iter().sorted().dedup().into_group_map().into_iter().collect())
    }

    fn label(&self, run: &Run) -> String {
        let keys = self.0.iter().filter(|(name, _)| *name == run.name).flat_map(|(_, keys)| keys);
        let keys = keys.filter(|key| !run.name.contains(&format!(" {key}=")));
        let settings = keys.filter_map(|key| run.description.get_key_value(key));
        settings.fold(run.name.clone(), |label, (key, value)| format!("{label} {key}={value}"))
    }
}

/// The keys that do not have the same value in all of `variants`.
pub fn differing_keys<'a>(variants: &[&'a Description]) -> Vec<&'a String> {
    let keys = variants.iter().flat_map(|variant| variant.keys()).sorted().dedup();
    keys.filter(|key| !variants.iter().map(|variant| variant.get(*key)).all_equal()).collect()
}

impl Task {
    fn of(name: String, runs: Vec<Run>, names: &Names) -> Self {
        let groups = runs.into_iter().into_group_map_by(|run| (run.confirms, names.label(run)));
        let rate = |((_, variant), mut runs): ((bool, String), Vec<Run>)| {
            runs.sort_by_key(|run| run.seed);
            (Row::of(variant, &[(&runs, [0.0, 1.0])]), runs)
        };
        let mut rated: Vec<_> = groups.into_par_iter().map(rate).collect();
        rated.sort_by(|a, b| a.0.order(&b.0));
        let (confirmations, rated): (Vec<_>, Vec<_>) =
            rated.into_iter().partition(|(_, runs)| runs[0].confirms);
        let (rows, groups) = rated.into_iter().unzip();
        Self { name, ranking: Ranking::of(rows), groups, confirmations }
    }
}

/// Returns have each environment's own units, so its worst run counts as 0 and its best as 1.
fn overall(tasks: &[Task]) -> Option<Ranking> {
    let scales = tasks.iter().map(|task| {
        let scores = task.groups.iter().flatten().filter_map(|run| run.score);
        let (worst, best) = scores.minmax().into_option().unwrap_or_default();
        [worst, if best > worst { best - worst } else { 1.0 }]
    });
    let scales = scales.collect_vec();
    let row = |Row { variant, .. }: &Row| {
        let runs = tasks.iter().zip(&scales).map(|(task, &scale)| {
            let place = task.ranking.rows.iter().position(|row| row.variant == *variant)?;
            Some((&task.groups[place][..], scale))
        });
        Some(Row::of(variant.clone(), &runs.collect::<Option<Vec<_>>>()?))
    };
    let mut rows: Vec<_> = tasks.get(1)?.ranking.rows.par_iter().filter_map(row).collect();
    rows.sort_by(Row::order);
    (!rows.is_empty()).then(|| Ranking::of(rows))
}

impl Row {
    /// Each environment's runs come with the origin and the unit of their scores.
    fn of(variant: String, strata: &[(&[Run], [f64; 2])]) -> Self {
        let is_failed = |run: &&Run| matches!(run.status, Status::Failed(_));
        let scores = strata.iter().map(|(runs, [origin, unit])| {
            let distinct =
                runs.iter().unique_by(|run| (run.seed, run.steps, run.score.map(f64::to_bits)));
            distinct.filter_map(|run| Some((run.score? - origin) / unit)).collect_vec()
        });
        let scores = scores.collect_vec();
        let contenders = strata.iter().zip(&scores).map(|((runs, _), scores)| {
            let failures = runs.iter().filter(is_failed).map(|_| f64::NEG_INFINITY);
            scores.iter().copied().chain(failures).collect()
        });
        let runs = || strata.iter().flat_map(|(runs, _)| *runs);
        // An environment in which no run has a score has no say.
        let scored = scores.iter().filter(|scores| !scores.is_empty()).cloned().collect_vec();
        Self {
            variant,
            colour: None,
            runs: runs().count(),
            failed: runs().filter(is_failed).count(),
            unfinished: runs().filter(|run| run.status == Status::Unfinished).count(),
            capped: runs().filter(|run| run.capped).count(),
            repeats: runs().filter(|run| run.score.is_some()).count() - scores.concat().len(),
            iqm: interquartile_mean(&scored, SCORE_RESAMPLES),
            contenders: contenders.collect(),
            scores,
        }
    }

    /// The survivors of a variant that often fails would flatter it, so failures rank first. A capped
    /// score is not a return, so those come next.
    fn order(&self, other: &Self) -> Ordering {
        let score = |row: &Self| row.iqm.map_or(f64::NEG_INFINITY, |iqm| iqm.value);
        (self.failed * other.runs)
            .cmp(&(other.failed * self.runs))
            .then((self.capped * other.runs).cmp(&(other.capped * self.runs)))
            .then(score(other).total_cmp(&score(self)))
            .then_with(|| self.variant.cmp(&other.variant))
    }

    /// Whether the scores of both are all whole, or all capped.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        let is_all_capped = |row: &Self| row.capped + row.failed == row.runs;
        self.capped + other.capped == 0 || (is_all_capped(self) && is_all_capped(other))
    }

    /// The estimate, if it rests on enough runs to have an interval.
    pub fn interval(&self) -> Option<Estimate> {
        self.iqm.filter(|_| self.scores.iter().any(|scores| scores.len() > 1))
    }
}

impl Ranking {
    fn of(rows: Vec<Row>) -> Self {
        let featured = &rows[..rows.len().min(FEATURED)];
        let against_later = |(index, row): (usize, &Row)| {
            let chance = |other: &Row| {
                if !row.is_comparable_with(other) {
                    return None;
                }
                let pairs = row.contenders.iter().interleave(&other.contenders).cloned();
                chance_of_beating(&pairs.collect_vec(), CHANCE_RESAMPLES)
            };
            featured[index + 1..].iter().map(chance).collect()
        };
        Self { chances: featured.par_iter().enumerate().map(against_later).collect(), rows }
    }

    pub fn featured(&self) -> &[Row] {
        &self.rows[..self.chances.len()]
    }

    /// The chance that a run of one featured row beats a run of another.
    pub fn chance(&self, row: usize, other: usize) -> Option<Estimate> {
        match row.cmp(&other) {
            Ordering::Equal => None,
            Ordering::Less => self.chances[row][other - row - 1],
            Ordering::Greater => self.chance(other, row).map(|Estimate { value, low, high }| {
                Estimate { value: 1.0 - value, low: 1.0 - high, high: 1.0 - low }
            }),
        }
    }
}
