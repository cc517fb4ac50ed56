//! Finds a table's features among the numbers of an environment's observation.

use crate::{
    Result, Schema, Space,
    base::error::{ensure, invalid},
    task::data::column_key,
};

/// Where each feature is in `frame`. Only numbers that have no names are taken in order.
pub(super) fn find_features(schema: &Schema, frame: &Space) -> Result<Vec<usize>> {
    let features: Vec<String> = schema.features().map(|(name, _)| key(name)).collect();
    let numbers = number_names(frame, "");
    let has_keys = numbers.iter().any(|name| name.contains(char::is_alphabetic));
    let by_key = || features.iter().map(|feature| find(feature, &numbers)).collect();
    if let Some(places) = has_keys.then(by_key).flatten() {
        return Ok(places);
    }
    // A logged evaluation calls the numbers `obs_0`, `obs_1` and so on, whatever their parts.
    let index = |name: &String| bare(name)?.parse().ok().filter(|&index| index < features.len());
    let places: Option<Vec<usize>> = features.iter().map(index).collect();
    if has_keys && frame.fields().len() > 1 && places.is_none() {
        let lost = schema.features().find(|(name, _)| find(&key(name), &numbers).is_none());
        return Err(invalid!(
            "the environment has no one part for the feature `{}`; name the log's columns after its parts: {}",
            lost.unwrap_or_default().0,
            numbers[..numbers.len().min(30)].join(", ")
        ));
    }
    let (wanted, given) = (features.len(), numbers.len());
    ensure!(
        wanted == given,
        "the policy takes {wanted} features, but the environment's observations have {given} numbers"
    );
    Ok(places.unwrap_or_else(|| (0..wanted).collect()))
}

/// Those of `columns` that name a number of `frame`, in its order.
pub(crate) fn columns_of<'a>(frame: &Space, columns: impl Iterator<Item = &'a str>) -> Vec<String> {
    let numbers = number_names(frame, "");
    let place = |column: &str| {
        let column = key(column);
        let is_whole =
            numbers.len() == 1 && ["state", "obs", "observation"].contains(&column.as_str());
        let by_index = || bare(&column)?.parse().ok().filter(|&index| index < numbers.len());
        find(&column, &numbers).or_else(by_index).or(is_whole.then_some(0))
    };
    let mut found = Vec::from_iter(columns.filter_map(|column| Some((place(column)?, column))));
    found.sort_by_key(|&(place, _)| place);
    found.into_iter().map(|(_, column)| column.into()).collect()
}

fn key(name: &str) -> String {
    column_key(name).replace(['.', '/', '['], "_").replace(']', "")
}

/// Each number's keys, and its index if its part has several, joined by underscores.
fn number_names(space: &Space, name: &str) -> Vec<String> {
    let within =
        |inner: &str| if name.is_empty() { key(inner) } else { format!("{name}_{}", key(inner)) };
    match space {
        Space::Parts(parts) => {
            parts.iter().flat_map(|(inner, part)| number_names(part, &within(inner))).collect()
        }
        _ if space.width() == 1 => vec![name.into()],
        _ => (0..space.width()).map(|index| within(&index.to_string())).collect(),
    }
}

/// The one number with this name, or else the one whose inner keys make it.
fn find(feature: &str, numbers: &[String]) -> Option<usize> {
    let ending = format!("_{feature}");
    let only = |fits: &dyn Fn(&str) -> bool| {
        let mut places = (0..numbers.len()).filter(|&at| fits(&numbers[at]));
        places.next().filter(|_| places.next().is_none())
    };
    only(&|name| name == feature)
        .or_else(|| only(&|name| [bare(feature), feature.strip_suffix("_0")].contains(&Some(name))))
        .or_else(|| only(&|name| name.ends_with(&ending)))
}

/// What follows the name of the whole observation.
fn bare(feature: &str) -> Option<&str> {
    ["obs_", "observation_", "observations_"].iter().find_map(|whole| feature.strip_prefix(whole))
}
