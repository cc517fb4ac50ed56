//! A few rules, in the user's own names and units, that choose as a policy does.

mod column;
mod conditions;
mod entry;
mod map;
mod solution;
mod text;
mod tree;

pub(crate) use column::Column;
pub use conditions::Condition;
use conditions::{conditions, joined};
use entry::Entry;
use indexmap::IndexMap;
pub use map::ActionMap;
use serde::{Deserialize, Serialize};
use tree::{Classes, Tree};

use crate::{Result, base::error::ensure};

/// Of more states than this, an even sample is explained.
pub(crate) const MAX_STATES: usize = 20_000;
const MOST_RULES: usize = 200;
const MAX_DEPARTURES: usize = 6;
/// Fewer rules or regions are kept if they lose at most these shares of the states.
const RULE_TOLERANCE: f64 = 0.005;
const DEPARTURE_TOLERANCE: f64 = 0.015;
/// A departure holds for at least this share of its region.
const LEAST_DEPARTING: f64 = 0.1;

/// What a policy does, in short. It prints as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// How many states it is about.
    pub states: usize,
    /// For each entry of an action in turn. The first that holds applies, and the last has no conditions.
    pub rules: Vec<DecisionRule>,
    /// The share of the states where the rules choose as the policy does.
    pub agreement: f64,
    /// Each feature's share in telling the policy's actions apart, from the largest down.
    pub importance: IndexMap<String, f64>,
    /// Where the policy departs from a log, from the commonest down; `None` with no logged actions.
    pub departures: Option<Vec<Departure>>,
    /// For each entry of an action that depends on any feature.
    pub maps: Vec<ActionMap>,
}

/// One line of an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DecisionRule {
    /// All of these must hold.
    pub conditions: Vec<Condition>,
    /// `action`, or the entry of it that this chooses.
    pub entry: String,
    /// An action's name, or a formula such as `10 - stock`.
    pub action: String,
    /// The whole rule in words.
    pub text: String,
    /// The share of all states that it applies to.
    pub share: f64,
    /// The share of those where it chooses as the policy does.
    pub agreement: f64,
}

/// States in which the log took one action, and the policy takes another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Departure {
    /// All of these hold in them.
    pub conditions: Vec<Condition>,
    /// The log's action.
    pub logged: String,
    /// The policy's.
    pub chosen: String,
    /// All that in words.
    pub text: String,
    /// Their share of all states.
    pub share: f64,
}

impl Explanation {
    /// The most rules for each entry, unless another number is asked for.
    pub const DEFAULT_RULES: usize = 8;

    /// `entries` are those of the policy's action in each state.
    pub(crate) fn new(
        features: &[Column],
        entries: &[Column],
        logged: Option<&Column>,
        max_rules: usize,
    ) -> Result<Self> {
        ensure!(
            (1..=MOST_RULES).contains(&max_rules),
            "the number of rules must be from 1 to {MOST_RULES}, not {max_rules}"
        );
        let states = entries[0].values.len();
        ensure!(states > 0 && !features.is_empty(), "there is no state with an action to explain");
        let (mut rules, mut maps, mut agrees, mut gains) =
            (Vec::new(), Vec::new(), vec![true; states], vec![0.0; features.len()]);
        for actions in entries {
            let entry = Entry::new(features, actions);
            let mut tree = Tree::grow(features, &entry.ways, max_rules);
            entry.credit_formula(&mut tree.gains);
            let leaves = tree.pruned(max_rules, RULE_TOLERANCE);
            for leaf in &leaves {
                leaf.states.iter().for_each(|&state| {
                    agrees[state as usize] &=
                        entry.ways[leaf.way].are_alike(state as usize, leaf.example)
                });
            }
            rules.extend(entry.rules(&leaves));
            let chief = Vec::from_iter(
                ranked(features, &tree.gains)
                    .filter(|pair| pair.1 > 0.01)
                    .take(2)
                    .map(|pair| pair.0),
            );
            maps.extend((!chief.is_empty()).then(|| ActionMap::new(&chief, actions)));
            gains.iter_mut().zip(&tree.gains).for_each(|(total, gain)| *total += gain);
        }
        Ok(Self {
            states,
            rules,
            agreement: agrees.iter().filter(|&&agrees| agrees).count() as f64 / states as f64,
            importance: ranked(features, &gains)
                .map(|(feature, share)| (feature.name.clone(), share))
                .collect(),
            departures: logged.map(|logged| departures(features, &entries[0], logged)),
            maps,
        })
    }
}

/// Each feature with its share of the `gains`, from the largest down.
fn ranked<'a>(
    features: &'a [Column],
    gains: &[f64],
) -> impl Iterator<Item = (&'a Column, f64)> + use<'a> {
    let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let mut shares = Vec::from_iter(features.iter().zip(gains.iter().map(|gain| gain / total)));
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares.into_iter()
}

fn departures(features: &[Column], chosen: &Column, logged: &Column) -> Vec<Departure> {
    let pair = |state: usize| {
        let pair = [logged.values[state], chosen.values[state]];
        (pair[0] != pair[1] && !logged.is_missing(state)).then_some(pair.map(f64::to_bits))
    };
    let (states, mut found) = (chosen.values.len(), Vec::new());
    let ways = [Classes::new((0..states).map(pair))];
    for leaf in
        Tree::grow(features, &ways, MAX_DEPARTURES).pruned(MAX_DEPARTURES, DEPARTURE_TOLERANCE)
    {
        let mut departing = Vec::from_iter(
            leaf.states.iter().copied().filter(|&state| pair(state as usize).is_some()),
        );
        let conditions = conditions(leaf, features);
        let place = if conditions.is_empty() {
            "overall".into()
        } else {
            format!("where {}", joined(&conditions))
        };
        while let (count @ 1.., example) = ways[0].commonest(&departing)
            && count as f64 >= LEAST_DEPARTING * leaf.states.len() as f64
            && count as f64 >= DEPARTURE_TOLERANCE * states as f64
        {
            let [logged, chosen] =
                [logged, chosen].map(|actions| actions.show(actions.values[example]));
            let within = Explanation::percent(count as f64 / leaf.states.len() as f64);
            let text = format!("{place}, in {within} of the states: {chosen} in place of {logged}");
            found.push(Departure {
                conditions: conditions.clone(),
                logged,
                chosen,
                text,
                share: count as f64 / states as f64,
            });
            departing.retain(|&state| !ways[0].are_alike(state as usize, example));
        }
    }
    found.sort_by(|a, b| b.share.total_cmp(&a.share));
    found.truncate(MAX_DEPARTURES);
    found
}
