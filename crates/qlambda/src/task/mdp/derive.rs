//! Builds a model from another, state by state, for the solvers' own use.

use super::Mdp;

impl Mdp {
    /// The same labels, and no states yet. All of them must be added before it is used.
    pub(crate) fn without_choices(&self) -> Self {
        Self {
            state_labels: self.state_labels.clone(),
            action_labels: self.action_labels.clone(),
            has_costs: self.has_costs,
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
        }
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
