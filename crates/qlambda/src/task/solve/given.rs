//! A policy to evaluate. Following it leaves a model with one choice in each state, which the
//! same solvers then take.

use serde::{Deserialize, Serialize};

use crate::{
    DataTable, Mdp, Result,
    base::{
        actions::check_probabilities,
        error::{ensure, invalid},
    },
};

/// A policy over the states of an [`Mdp`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StatePolicy {
    /// Every offered action alike.
    Uniform,
    /// The index of each state's action. Terminal states need none.
    Actions(Vec<Option<usize>>),
    /// For each state in turn, the probability of each action.
    Probabilities(Vec<f64>),
}

impl StatePolicy {
    /// From the columns `state` and `action`, and for a random policy `probability`.
    pub fn from_table(mut table: DataTable, mdp: &Mdp) -> Result<Self> {
        ensure!(
            !table.has("period"),
            "{} has a `period`, but a policy to evaluate must be the same in each",
            table.source()
        );
        let chances =
            table.has("probability").then(|| table.take_numbers("probability")).transpose()?;
        let find = |find: &dyn Fn(&str) -> Option<usize>, name: &str, row| {
            let text = table.column(name)?.text(row);
            find(&text)
                .ok_or_else(|| table.error(row, name, format_args!("`{text}` is not in the model")))
        };
        let find_state = mdp.state_finder();
        let mut actions = vec![None; mdp.states()];
        let mut probabilities =
            vec![0.0; if chances.is_some() { mdp.states() * mdp.actions() } else { 0 }];
        for row in 0..table.rows() {
            let state = find(&find_state, "state", row)?;
            if mdp.choices(state).is_empty() {
                continue;
            }
            let action = find(&|text| mdp.action_labels.find(text), "action", row)?;
            match &chances {
                Some(chances) => probabilities[state * mdp.actions() + action] += chances[row],
                None if actions[state].replace(action).is_some() => {
                    return Err(table.error(
                        row,
                        "state",
                        "it has an action already; a random policy needs `probability`",
                    ));
                }
                None => {}
            }
        }
        Ok(if chances.is_some() {
            Self::Probabilities(probabilities)
        } else {
            Self::Actions(actions)
        })
    }

    /// The choices that the policy makes in a state, with their weights.
    fn choices(&self, mdp: &Mdp, state: usize) -> Result<Vec<(usize, f64)>, String> {
        let weights = match self {
            Self::Uniform => mdp.offered(state).map(|action| (action, 1.0)).collect(),
            Self::Actions(actions) => vec![(actions[state].ok_or("it has no action")?, 1.0)],
            Self::Probabilities(all) => {
                let row = &all[state * mdp.actions()..][..mdp.actions()];
                check_probabilities(row)?;
                row.iter().copied().enumerate().filter(|(_, chance)| *chance > 0.0).collect()
            }
        };
        let name = |action: usize| {
            if action < mdp.actions() {
                mdp.action_labels.text(action)
            } else {
                action.to_string().into()
            }
        };
        let choice = |(action, weight)| {
            Ok((
                mdp.choice(state, action)
                    .ok_or_else(|| format!("the action `{}` is not offered there", name(action)))?,
                weight,
            ))
        };
        weights.into_iter().map(choice).collect()
    }

    pub(super) fn follow(&self, mdp: &Mdp) -> Result<Mdp> {
        let (given, needed) = match self {
            Self::Uniform => (0, 0),
            Self::Actions(actions) => (actions.len(), mdp.states()),
            Self::Probabilities(all) => (all.len(), mdp.states() * mdp.actions()),
        };
        ensure!(
            given == needed,
            "the policy has {given} entries, but {} states and {} actions need {needed}",
            mdp.states(),
            mdp.actions()
        );
        let (mut followed, mut outcomes) = (mdp.without_choices(), Vec::new());
        for state in 0..mdp.states() {
            if !mdp.choices(state).is_empty() {
                let choices = self.choices(mdp, state).map_err(|problem| {
                    invalid!("the policy in state `{}`: {problem}", mdp.state_name(state))
                })?;
                let total: f64 = choices.iter().map(|(_, weight)| weight).sum();
                let likeliest = choices
                    .iter()
                    .fold(choices[0], |best, &other| if other.1 > best.1 { other } else { best });
                let mean = |of: &dyn Fn(usize) -> f64| -> f64 {
                    choices.iter().map(|&(choice, weight)| weight / total * of(choice)).sum()
                };
                for &(choice, weight) in &choices {
                    outcomes.extend(
                        mdp.moves(choice).map(|(next, chance)| (next, weight / total * chance)),
                    );
                }
                let reward = mean(&|choice| mdp.choice_reward[choice]);
                followed.push_choice(mdp.choice_action[likeliest.0], reward, &mut outcomes);
                followed
                    .choice_duration
                    .extend(mdp.has_durations().then(|| mean(&|choice| mdp.duration(choice))));
            }
            followed.close_state();
        }
        Ok(followed)
    }
}
