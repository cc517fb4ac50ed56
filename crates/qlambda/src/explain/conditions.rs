//! From the questions on the way to a leaf to one condition for each feature.

use serde::{Deserialize, Serialize};

use super::{
    column::{Column, Unit},
    tree::{Leaf, Test},
};

/// A condition's text names at most this many categories.
const MAX_NAMED: usize = 8;

/// What one feature must be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Condition {
    /// The feature's name.
    pub feature: String,
    /// A number must be above this. A date is its days since 1970.
    pub above: Option<f64>,
    /// And at most this.
    pub at_most: Option<f64>,
    /// A category must be one of these. For a number that must be missing, there are none.
    pub among: Option<Vec<String>>,
    /// Whether a missing number passes.
    pub or_missing: bool,
    /// All that in words.
    pub text: String,
}

pub(super) fn conditions(leaf: &Leaf, features: &[Column]) -> Vec<Condition> {
    let asked = indexmap::IndexSet::<usize>::from_iter(
        leaf.path.iter().map(|(question, _)| question.feature),
    );
    asked.into_iter().map(|at| Condition::new(leaf, at, &features[at])).collect()
}

pub(super) fn joined(conditions: &[Condition]) -> String {
    let text = |condition: &Condition| match conditions.len() > 1
        && condition.text.ends_with(" or missing")
    {
        true => format!("({})", condition.text),
        false => condition.text.clone(),
    };
    Vec::from_iter(conditions.iter().map(text)).join(" and ")
}

impl Condition {
    fn new(leaf: &Leaf, at: usize, feature: &Column) -> Self {
        let tests = leaf
            .path
            .iter()
            .filter(|(question, _)| question.feature == at)
            .map(|(question, answer)| (&question.test, *answer));
        let (name, is_whole) = (&feature.name, feature.is_whole());
        if let Unit::Names(names) = &feature.unit {
            let mut occurs = vec![false; names.len()];
            feature.values.iter().for_each(|&index| occurs[index as usize] = true);
            let passes = |index: usize| {
                tests.clone().all(|(test, answer)| matches!(test, Test::Among(answers) if answers[index] == answer))
            };
            let those = |passing: bool| {
                Vec::from_iter(
                    (0..names.len())
                        .filter(|&index| occurs[index] && passes(index) == passing)
                        .map(|index| names[index].clone()),
                )
            };
            let (among, others) = (those(true), those(false));
            let text = match among.len() > others.len().max(2) {
                true => format!("{name} is not {}", listed(&others)),
                false => format!("{name} is {}", listed(&among)),
            };
            return Self { feature: name.clone(), among: Some(among), text, ..Self::default() };
        }
        let (mut low, mut high, mut or_missing) =
            (f64::NEG_INFINITY, f64::INFINITY, feature.values.iter().any(|value| value.is_nan()));
        for (test, answer) in tests {
            let &Test::AtMost([last, next], if_missing) = test else { continue };
            let threshold =
                if is_whole || last.is_infinite() { last } else { roundest(last, next) };
            (low, high) =
                if answer { (low, high.min(threshold)) } else { (low.max(threshold), high) };
            or_missing &= if_missing == answer;
        }
        let [above, at_most] =
            [low, high].map(|bound| Some(bound).filter(|bound| bound.is_finite() && low < high));
        let range =
            match (above.map(|low| feature.show(low)), at_most.map(|high| feature.show(high))) {
                (None, None) => {
                    format!("{name} is {}", if low < high { "known" } else { "missing" })
                }
                (Some(_), Some(high)) if is_whole && at_most == Some(low + 1.0) => {
                    format!("{name} = {high}")
                }
                (Some(low), Some(high)) => format!("{low} < {name} <= {high}"),
                (Some(low), None) => format!("{name} > {low}"),
                (None, Some(high)) => format!("{name} <= {high}"),
            };
        let text = if or_missing && low < high { format!("{range} or missing") } else { range };
        Self {
            feature: name.clone(),
            above,
            at_most,
            among: (low >= high).then(Vec::new),
            or_missing,
            text,
        }
    }
}

fn listed(names: &[String]) -> String {
    match names {
        [most @ .., last] if (2..=MAX_NAMED).contains(&names.len()) => {
            format!("{} or {last}", most.join(", "))
        }
        [] | [_] => names.concat(),
        _ => format!(
            "{} or one of {} more",
            names[..MAX_NAMED - 1].join(", "),
            names.len() + 1 - MAX_NAMED
        ),
    }
}

/// The number with the fewest digits that is at least `last` and below `next`.
pub(super) fn roundest(last: f64, next: f64) -> f64 {
    let rounded =
        (0..17).filter_map(|digits| format!("{:.digits$e}", last.midpoint(next)).parse().ok());
    [0.0].into_iter().chain(rounded).find(|number| (last..next).contains(number)).unwrap_or(last)
}
