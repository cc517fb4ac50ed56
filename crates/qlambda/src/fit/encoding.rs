//! Which approximator suits a log, and how its categories are then encoded.

use std::collections::HashSet;

use super::table::MAX_STATES;
use crate::{
    DataTable, Result, Schema,
    base::{error::ensure, settings::Approximator},
};

/// A table suits a log with at most this many states, or with this many rows for each.
const FEW_STATES: usize = 50;
const ROWS_PER_STATE: usize = 10;
/// Trees carry over between states that are alike, so with several features they win until each action in each state has this many rows.
const ROWS_PER_PAIR: usize = 100;
/// A network takes a feature with more categories than this as an index, which takes no room in the log.
const MAX_NETWORK_SWITCHES: usize = 256;
/// Tiles and linear features take no index.
const MAX_SWITCHES: usize = 1000;
const MAX_CATEGORIES: usize = 60_000;

/// How many of these observations differ, if they come back often enough to be averaged.
pub(super) fn count_recurring<'a>(
    observations: impl ExactSizeIterator<Item = &'a [f32]>,
) -> Option<usize> {
    let (most, mut seen) =
        ((observations.len() / ROWS_PER_STATE).clamp(FEW_STATES, MAX_STATES), HashSet::new());
    for observation in observations {
        if seen.insert(bytemuck::cast_slice::<f32, u32>(observation)) && seen.len() > most {
            return None;
        }
    }
    Some(seen.len())
}

/// For these `rows` of `table`, under a `schema` with no switches.
pub(super) fn suitable_approximator(
    table: &DataTable,
    schema: &Schema,
    rows: impl ExactSizeIterator<Item = usize> + Clone,
    may_use_trees: bool,
) -> Result<Approximator> {
    let otherwise = if may_use_trees { Approximator::Trees } else { Approximator::Network };
    // One feature often has too many values, which saves encoding them all.
    for feature in &schema.features {
        let alone =
            Schema { features: vec![feature.clone()], actions: schema.actions.clone(), ..*schema };
        let (numbers, width) = (alone.encode_columns(table, "")?, alone.width());
        if count_recurring(rows.clone().map(|row| &numbers[row * width..][..width])).is_none() {
            return Ok(otherwise);
        }
    }
    let (observations, width, count) =
        (schema.encode_columns(table, "")?, schema.width(), rows.len());
    let is_sparse = |states: usize| {
        states > FEW_STATES
            && schema.features.len() > 1
            && count < ROWS_PER_PAIR * states * schema.actions.count()
    };
    Ok(match count_recurring(rows.map(|row| &observations[row * width..][..width])) {
        Some(states) if !(may_use_trees && is_sparse(states)) => Approximator::Table,
        _ => otherwise,
    })
}

pub(super) fn encoded_for(
    approximator: Approximator,
    mut schema: Schema,
    table: &DataTable,
) -> Result<Schema> {
    let (switches, limit) = match approximator {
        Approximator::Table => return Ok(schema),
        Approximator::Trees => (0, MAX_CATEGORIES),
        Approximator::Network => (MAX_NETWORK_SWITCHES, MAX_CATEGORIES),
        Approximator::Tiles | Approximator::Linear => (MAX_SWITCHES, MAX_SWITCHES),
    };
    // Categories that hardly recur teach nothing.
    let limit = limit.min(MAX_SWITCHES.max(table.rows() / 2));
    for feature in &mut schema.features {
        let Some(count) = feature.categories.as_ref().map(|labels| labels.count()) else {
            continue;
        };
        ensure!(
            count <= limit,
            "{}: `{}` has {count} categories, and the limit here is {limit}; is it an id, or a large number that needs an offset taken off?",
            table.source(),
            feature.name
        );
        (feature.is_indexed, schema.one_hot) = (count > switches, true);
    }
    Ok(schema)
}
