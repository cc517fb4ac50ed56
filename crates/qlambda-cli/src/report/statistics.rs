//! The statistics of Agarwal et al. (2021), "Deep reinforcement learning at the edge of the
//! statistical precipice". A stratum is the scores of one variant's runs in one environment.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

/// A statistic with its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// The mean of all scores without the lowest and highest quarter, each rounded down to whole runs.
pub fn interquartile_mean(strata: &[Vec<f64>], resamples: usize) -> Option<Estimate> {
    let mut pooled = Vec::new();
    bootstrap(strata, resamples, |strata| {
        pooled.clear();
        strata.iter().for_each(|scores| pooled.extend(scores));
        let (cut, kept) = (pooled.len() / 4, pooled.len() - 2 * (pooled.len() / 4));
        pooled.select_nth_unstable_by(cut, f64::total_cmp);
        pooled[cut..].select_nth_unstable_by(kept - 1, f64::total_cmp);
        pooled[cut..cut + kept].iter().sum::<f64>() / kept as f64
    })
}

/// The chance that a run of one variant beats a run of another, averaged over environments.
/// `pairs` has the two variants' strata for each environment in turn. A tie counts half.
pub fn chance_of_beating(pairs: &[Vec<f64>], resamples: usize) -> Option<Estimate> {
    bootstrap(pairs, resamples, |pairs| {
        let environments = (pairs.len() / 2) as f64;
        let chance = |[scores, other]: &mut [Vec<f64>; 2]| {
            other.sort_unstable_by(f64::total_cmp);
            let halves = |score| {
                other.partition_point(|x| x < score) + other.partition_point(|x| x <= score)
            };
            scores.iter().map(halves).sum::<usize>() as f64
                / (2 * scores.len() * other.len()) as f64
        };
        pairs.as_chunks_mut().0.iter_mut().map(chance).sum::<f64>() / environments
    })
}

/// The percentile interval, with each stratum drawn anew from itself. The draws are always the
/// same, so the same scores give the same report.
fn bootstrap(
    strata: &[Vec<f64>],
    resamples: usize,
    mut statistic: impl FnMut(&mut [Vec<f64>]) -> f64,
) -> Option<Estimate> {
    if strata.is_empty() || strata.iter().any(Vec::is_empty) {
        return None;
    }
    let (mut drawn, mut rng) = (strata.to_vec(), Pcg64Mcg::seed_from_u64(0));
    let value = statistic(&mut drawn);
    let mut resample = || {
        for (drawn, scores) in drawn.iter_mut().zip(strata) {
            drawn.fill_with(|| scores[rng.random_range(0..scores.len())]);
        }
        statistic(&mut drawn)
    };
    let mut values: Vec<f64> = (0..resamples).map(|_| resample()).collect();
    values.sort_unstable_by(f64::total_cmp);
    let tail = resamples / 40;
    // Sums in another order can differ in their last bit.
    let (low, high) = (values[tail].min(value), values[resamples - 1 - tail].max(value));
    Some(Estimate { value, low, high })
}
