//! Which columns of a log describe a state, and whether each holds numbers, dates or categories.

use std::collections::HashSet;

use crate::{
    Cells, DataTable, Labels, Result,
    base::error::{ensure, invalid},
    task::data::{Feature, column_key},
};

/// These describe what happened, so a policy cannot know them when it acts.
const OUTCOME_COLUMNS: [&str; 6] =
    ["action", "reward", "cost", "terminated", "truncated", "episode"];

/// Never guessed, since ids and outcomes would leak in.
pub(super) fn feature_names(
    table: &DataTable,
    named: &[String],
    duration: Option<&str>,
) -> Result<Vec<String>> {
    let columns = || table.names();
    let is_outcome = |name: &str| {
        OUTCOME_COLUMNS.contains(&column_key(name).as_str())
            || duration.map(column_key) == Some(column_key(name))
    };
    let mut names: Vec<String> = Vec::new();
    for name in named {
        ensure!(
            !is_outcome(name)
                && !column_key(name).strip_prefix("next_").is_some_and(|twin| table.has(twin)),
            "`{name}` is not known when an action is chosen, so it cannot be a feature"
        );
        // An array's columns are its name with a number.
        let prefix = column_key(name) + "_";
        let is_part = |column: &&str| {
            !table.has(name)
                && column_key(column)
                    .strip_prefix(&prefix)
                    .is_some_and(|rest| rest.parse::<usize>().is_ok())
        };
        let before = names.len();
        names.extend(
            columns()
                .filter(|column| is_part(column) || column_key(column) == column_key(name))
                .map(str::to_owned),
        );
        if names.len() == before {
            table.column(name)?;
        }
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    if named.is_empty() {
        names.extend(
            columns()
                .filter(|name| !is_outcome(name) && table.has(&format!("next_{name}")))
                .map(str::to_owned),
        );
    }
    let candidates = columns().filter(|name| !is_outcome(name)).collect::<Vec<_>>().join(", ");
    ensure!(
        !names.is_empty(),
        "no column of {} has a `next_` twin, so name the features with --features; there are {candidates}",
        table.source()
    );
    Ok(names)
}

/// Whether these are whole numbers so long and so close that, as `f32`, many would become one.
fn are_long_codes(cells: &Cells) -> bool {
    let mut long = cells.clone().into_numbers(false).unwrap_or_default();
    long.retain(|number| number.abs() >= f64::from(1 << f32::MANTISSA_DIGITS));
    long.sort_by(f64::total_cmp);
    long.dedup();
    let lost = long.windows(2).filter(|pair| pair[0] as f32 == pair[1] as f32).count();
    10 * lost > long.len() && long.iter().all(|number| number.fract() == 0.0)
}

pub(super) fn feature(table: &DataTable, name: String, has_twins: bool) -> Result<Feature> {
    let cells = table.column(&name)?;
    let may_be_amounts = !table.is_categorical(&name);
    if let Some(dates) = Feature::of_dates(&name, cells).filter(|_| may_be_amounts) {
        return dates.with_gaps(table);
    }
    if may_be_amounts
        && cells.is_mostly_numbers()
        && cells.find_version().is_none()
        && !are_long_codes(cells)
    {
        return Feature::new(name, None).with_gaps(table);
    }
    let twin =
        if has_twins { table.column(&format!("next_{name}"))?.clone() } else { Cells::default() };
    let (labels, _) = Labels::of([cells.clone(), twin])
        .map_err(|problem| invalid!("{}, column `{name}`: {problem}", table.source()))?;
    Feature::new(name, Some(labels)).with_gaps(table)
}
