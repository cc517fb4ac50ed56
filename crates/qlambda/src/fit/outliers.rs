//! Values far from all others, such as a 999999 that stands for "unknown".

use crate::{DataTable, Result, Space, parts::replay::Transitions};

/// A gap must be this many times the mean one between the other values, and wider than their span.
const MIN_GAPS: f64 = 50.0;
/// Beyond it, values are outliers if they are this few distinct ones, or a hundredth of the rows.
const MAX_DISTINCT: usize = 3;
const COLUMNS_AT_ONCE: usize = 16;

/// The space that the observations are scaled to, and which of their numbers have outliers beyond it.
pub(super) fn bounds(rows: &Transitions) -> (Space, Vec<bool>) {
    let (mut low, mut high, mut has_outliers) = (Vec::new(), Vec::new(), Vec::new());
    let (width, all) = (rows.layout.width, [&rows.observations, &rows.next_observations]);
    // Each pass through the rows takes the columns that share a line of the cache.
    let gather = |first: usize| {
        let mut columns = vec![Vec::new(); COLUMNS_AT_ONCE.min(width - first)];
        for row in all.iter().flat_map(|seen| seen.numbers.chunks(width)) {
            columns.iter_mut().zip(&row[first..]).for_each(|(column, &number)| column.push(number));
        }
        columns
    };
    for mut sorted in (0..width).step_by(COLUMNS_AT_ONCE).flat_map(gather) {
        let (least, most) = sorted.iter().fold((f32::MAX, f32::MIN), |(least, most), &number| {
            (least.min(number), most.max(number))
        });
        // Switches, as of categories, have no outliers and need no sorting.
        if sorted.iter().all(|&number| number == least || number == most) {
            sorted.clear();
        }
        sorted.sort_unstable_by(f32::total_cmp);
        let above = upper_fence(&sorted);
        sorted.reverse();
        sorted.iter_mut().for_each(|number| *number = -*number);
        let below = upper_fence(&sorted);
        low.push(below.map_or(least, |fence| -fence));
        high.push(above.unwrap_or(most));
        has_outliers.push(above.or(below).is_some());
    }
    (Space::vector(&low, &high), has_outliers)
}

/// A bound a little above all of `sorted` but its outliers, if it has any at that end.
fn upper_fence(sorted: &[f32]) -> Option<f32> {
    let mut distinct = sorted.to_vec();
    distinct.dedup();
    // Spans are measured from the lower quartile, which outliers at the other end do not reach.
    let first = distinct.len() / 4;
    (distinct.len().div_ceil(2).max(first + 2)..distinct.len()).find_map(|cut| {
        let [start, last, next] = [first, cut - 1, cut].map(|at| f64::from(distinct[at]));
        let span = last - start;
        let is_far = next - last > span * (MIN_GAPS / (cut - 1 - first) as f64).max(1.0);
        let is_rare = || {
            let beyond = sorted.len() - sorted.partition_point(|&number| number < distinct[cut]);
            distinct.len() - cut <= MAX_DISTINCT || 100 * beyond <= sorted.len()
        };
        (is_far && is_rare()).then_some((last + span / 4.0) as f32)
    })
}

/// Refuses a reward over `limit`. With no limit, it refuses one that would decide the fit and may
/// be a code or a slip, since a rare loss can be neither dropped nor told from those. `steps` are
/// the rows that count, each with whether it is terminated.
pub(super) fn check_rewards(
    table: &DataTable,
    column: &str,
    rewards: &[f64],
    steps: impl Iterator<Item = (usize, bool)> + Clone,
    limit: Option<f64>,
) -> Result<()> {
    let sizes = steps.clone().map(|(row, _)| rewards[row].abs()).filter(|size| size.is_finite());
    let largest = sizes.clone().fold(0.0, f64::max);
    let others = sizes.clone().filter(|&size| size < largest);
    let (next, total) = (others.clone().fold(0.0, f64::max), others.sum::<f64>());
    let is_alone = sizes.filter(|&size| size == largest).count() == 1;
    let digits = largest.to_string();
    let is_code = digits.starts_with("999") && digits.trim_matches(['9', '.']).is_empty()
        || [32767.0, 32768.0, 65535.0, 2147483647.0, 2147483648.0, 4294967295.0].contains(&largest)
        || largest >= 1e20;
    let is_wild = next > 0.0
        && (is_code && largest > 20.0 * next || is_alone && largest > total.max(1000.0 * next));
    // A failure or a goal that ends its episode is often worth far more than any other step.
    let has_episodes = steps.clone().any(|(_, ends)| !ends);
    let mut found = steps.filter(|&(row, _)| rewards[row].abs() == largest);
    let found = match limit {
        Some(limit) => found.next().filter(|_| largest > limit),
        None => found.find(|&(_, ends)| is_wild && !(ends && has_episodes)),
    };
    let Some((row, _)) = found else { return Ok(()) };
    let cell = if column == "cost" { -rewards[row] } else { rewards[row] };
    let problem = match limit {
        Some(_) => format!("{cell} is beyond `max_reward`"),
        None => format!(
            "{cell} would outweigh the rest of the log, where the largest size is {next}; if it is real, set max_reward = {largest:e}"
        ),
    };
    Err(table.error(row, column, problem))
}
