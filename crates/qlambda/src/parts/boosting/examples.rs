//! What boosting learns from, with each number in its bin.

use rand::seq::{SliceRandom, index::sample};
use rayon::prelude::*;

use crate::{Space, base::random::Rng, parts::features::Bins};

/// A number with at most this many values has a bin for each.
const MAX_BINS: usize = 256;
/// Any other has a bin for about this many cases, within these bounds.
const CASES_PER_BIN: usize = 20;
const QUANTILES: [usize; 2] = [32, 128];
/// Edges are found on at most this many cases.
const MAX_SORTED: usize = 100_000;
/// A model of choices sees, for each, the action taken and this many others.
pub(crate) const MAX_UNTAKEN: usize = 7;

/// One action's target in the case with this index.
#[derive(Clone, Copy)]
pub(crate) struct Example {
    pub case: usize,
    pub action: u16,
    pub target: f64,
    pub weight: f32,
}

/// In a random order, in which those of one case stay together.
pub(super) struct Examples {
    pub rows: Vec<Example>,
    pub columns: Vec<Column>,
    pub actions: usize,
}

pub(super) struct Column {
    pub bins: Bins,
    /// `[row]`
    pub cells: Vec<u16>,
    /// For an amount, each bin's standard score.
    pub scores: Vec<f64>,
}

/// Some of the `count` actions other than the `taken` one.
pub(crate) fn untaken(
    taken: usize,
    count: usize,
    rng: &mut Rng,
) -> impl Iterator<Item = usize> + use<> {
    let drawn = sample(rng, count - 1, MAX_UNTAKEN.min(count - 1));
    drawn.into_iter().map(move |other| (taken + 1 + other) % count)
}

impl Examples {
    /// `observations` are `[case, number]`.
    pub fn new(
        space: &Space,
        observations: &[f32],
        examples: &[Example],
        actions: usize,
        rng: &mut Rng,
    ) -> Self {
        let mut cases = Vec::from_iter(examples.chunk_by(|one, next| one.case == next.case));
        cases.shuffle(rng);
        let (rows, width, mut sets) = (cases.concat(), space.width(), Vec::new());
        for field in space.fields() {
            sets.extend(
                (0..field.space.width()).map(|at| field.space.categories().get(at).copied()),
            );
        }
        let column = |at: usize| {
            // One pass in the cases' own order is quicker than many in a random one.
            let numbers = Vec::from_iter(observations[at..].iter().step_by(width).copied());
            let mut sorted =
                Vec::from_iter(cases.iter().take(MAX_SORTED).map(|case| numbers[case[0].case]));
            sorted.sort_unstable_by(f32::total_cmp);
            let bins = match sets[at % sets.len()].filter(|set| set.n <= 1 << u16::BITS) {
                Some(set) => Bins::Category(set),
                None => Bins::Amount(edges(&sorted)),
            };
            let cells = Vec::from_iter(numbers.iter().map(|&number| bins.of(number)));
            let cells = rows.iter().map(|row| cells[row.case]).collect();
            Column { cells, scores: scores(&bins, &sorted), bins }
        };
        Self { columns: (0..width).into_par_iter().map(column).collect(), rows, actions }
    }
}

fn edges(sorted: &[f32]) -> Vec<f32> {
    let mut changes = Vec::from_iter((1..sorted.len()).filter(|&at| sorted[at - 1] < sorted[at]));
    if changes.len() >= MAX_BINS {
        let bins = (sorted.len() / CASES_PER_BIN).clamp(QUANTILES[0], QUANTILES[1]);
        changes.dedup_by_key(|at| *at * bins / sorted.len());
    }
    // Between neighbouring floats the midpoint may round up.
    changes
        .iter()
        .map(|&at| sorted[at - 1].midpoint(sorted[at]).min(sorted[at].next_down()))
        .collect()
}

/// The outer hundredths are pulled in, so that outliers set no slope.
fn scores(bins: &Bins, sorted: &[f32]) -> Vec<f64> {
    if matches!(bins, Bins::Category(_)) || bins.count() == 1 {
        return Vec::new();
    }
    let (mut sums, tail) =
        (vec![[0.0; 2]; bins.count()], if bins.count() > 2 { sorted.len() / 100 } else { 0 });
    for &number in sorted {
        let [count, sum] = &mut sums[usize::from(bins.of(number))];
        *count += 1.0;
        *sum += f64::from(number.clamp(sorted[tail], sorted[sorted.len() - 1 - tail]));
    }
    let total = sorted.len() as f64;
    let mean = sums.iter().map(|[_, sum]| sum).sum::<f64>() / total;
    let squares: f64 = sums.iter().map(|[count, sum]| count * (sum / count - mean).powi(2)).sum();
    let deviation = (squares / total).sqrt().max(f64::MIN_POSITIVE);
    sums.iter().map(|[count, sum]| (sum / count - mean) / deviation).collect()
}
