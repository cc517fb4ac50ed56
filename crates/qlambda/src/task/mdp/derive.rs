//! Builds a model from another, state by state, for the solvers' own use.

use super::Mdp;
use crate::Labels;

impl Mdp {
    /// No states yet. All of them must be added before it is used.
    pub(super) fn labelled(state_labels: Labels, action_labels: Labels) -> Self {
        Self {
            state_labels,
            action_labels,
            has_costs: false,
            starts: Vec::new(),
            first_choice: vec![0],
            choice_action: Vec::new(),
            choice_reward: Vec::new(),
            first_outcome: vec![0],
            successors: Vec::new(),
            probabilities: Vec::new(),
            rewards: Vec::new(),
            can_end: false,
            restricts_actions: true,
            choice_duration: Vec::new(),
            durations: Vec::new(),
            is_continuous: false,
            vectors: None,
        }
    }

    /// The same names, with no states yet.
    pub(crate) fn without_choices(&self) -> Self {
        let labelled = Self::labelled(self.state_labels.clone(), self.action_labels.clone());
        Self { has_costs: self.has_costs, vectors: self.vectors.clone(), ..labelled }
    }

    /// The model with only some choices, at their mean durations, and the number that each had.
    pub(crate) fn with_choices(&self, keep: impl Fn(usize) -> bool) -> (Self, Vec<u32>) {
        let (mut model, mut origins, mut outcomes) =
            (self.without_choices(), Vec::new(), Vec::new());
        for state in 0..self.states() {
            for choice in self.choices(state).filter(|&choice| keep(choice)) {
                outcomes.extend(self.moves(choice));
                model.push_choice(
                    self.choice_action[choice],
                    self.choice_reward[choice],
                    &mut outcomes,
                );
                model.choice_duration.extend(self.choice_duration.get(choice));
                origins.push(choice as u32);
            }
            model.close_state();
        }
        (model, origins)
    }

    /// Adds a choice to the open state, and empties `outcomes`: pairs of a successor and its
    /// probability.
    pub(crate) fn push_choice(&mut self, action: u32, reward: f64, outcomes: &mut Vec<(u32, f64)>) {
        outcomes.sort_by_key(|outcome| outcome.0);
        for same in outcomes.chunk_by(|a, b| a.0 == b.0) {
            self.successors.push(same[0].0);
            self.probabilities.push(same.iter().map(|outcome| outcome.1).sum());
            self.can_end |= same[0].0 as usize >= self.state_labels.count();
        }
        outcomes.clear();
        self.choice_action.push(action);
        self.choice_reward.push(reward);
        self.first_outcome.push(self.successors.len() as u32);
    }

    pub(crate) fn close_state(&mut self) {
        self.first_choice.push(self.choice_action.len() as u32);
    }
}
