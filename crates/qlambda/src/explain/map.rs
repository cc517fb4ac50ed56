//! A picture of a policy: what it chooses over the two features that matter most.

use serde::{Deserialize, Serialize};

use super::{
    column::{Column, Unit},
    conditions::roundest,
    tree::Classes,
};

const MAX_BANDS: usize = 24;
/// Where states do not each have their own cell, a cell has about this many.
const STATES_PER_CELL: usize = 8;

/// The commonest action in each cell of a grid over one feature or two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ActionMap {
    /// The action, or the entry of it, that is shown.
    pub action: String,
    /// The feature across, and then any that goes up. Each has its name, and the name or upper end of each band.
    pub axes: Vec<(String, Vec<String>)>,
    /// The actions that occur, in their own order.
    pub legend: Vec<String>,
    /// For each cell, row after row, an index into `legend` unless it has no state.
    pub cells: Vec<Option<usize>>,
}

impl ActionMap {
    pub(super) fn new(features: &[&Column], actions: &Column) -> Self {
        let most = (actions.values.len() / STATES_PER_CELL).isqrt().clamp(4, MAX_BANDS);
        let bands = Vec::from_iter(
            features
                .iter()
                .map(|feature| bands(feature, if features.len() == 1 { MAX_BANDS } else { most })),
        );
        let mut members = vec![Vec::new(); bands.iter().map(|(names, _)| names.len()).product()];
        for state in 0..actions.values.len() {
            let cell = bands
                .iter()
                .rev()
                .try_fold(0, |cell, (names, of)| Some(cell * names.len() + of[state]?));
            cell.into_iter().for_each(|cell: usize| members[cell].push(state as u32));
        }
        let classes = Classes::new(actions.values.iter().map(|value| value.to_bits()));
        let commonest = |states: &Vec<u32>| {
            (!states.is_empty()).then(|| actions.values[classes.commonest(states).1])
        };
        let chosen = Vec::from_iter(members.iter().map(commonest));
        let shown = distinct(chosen.iter().flatten().copied());
        Self {
            action: actions.name.clone(),
            axes: features
                .iter()
                .zip(bands)
                .map(|(feature, (names, _))| (feature.name.clone(), names))
                .collect(),
            legend: shown.iter().map(|&value| actions.show(value)).collect(),
            cells: chosen
                .iter()
                .map(|value| shown.iter().position(|known| Some(*known) == *value))
                .collect(),
        }
    }
}

fn distinct(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values.filter(|value| !value.is_nan()));
    values.sort_by(f64::total_cmp);
    values.dedup();
    values
}

/// Their names, and each state's band. Of many categories only the first are shown.
fn bands(feature: &Column, most: usize) -> (Vec<String>, Vec<Option<usize>>) {
    let values = distinct(feature.values.iter().copied());
    let (mut ends, mark) = if values.len() <= MAX_BANDS || matches!(feature.unit, Unit::Names(_)) {
        (values.clone(), "")
    } else {
        let end = |band: usize| {
            let at = band * values.len() / most - 1;
            let further =
                values.get(at + 1 + values.len() / most / 4).filter(|_| !feature.is_whole());
            further.map_or(values[at], |&further| roundest(values[at], further))
        };
        ((1..=most).map(end).collect(), "≤ ")
    };
    ends.truncate(MAX_BANDS);
    let mut names = Vec::from_iter(ends.iter().map(|&end| format!("{mark}{}", feature.show(end))));
    names.extend(feature.values.iter().any(|value| value.is_nan()).then(|| "missing".into()));
    let band = |value: &f64| match value.is_nan() {
        true => Some(ends.len()),
        false => Some(ends.partition_point(|end| end < value)).filter(|&band| band < ends.len()),
    };
    (names, feature.values.iter().map(band).collect())
}
