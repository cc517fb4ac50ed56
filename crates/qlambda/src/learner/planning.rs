//! Planning as an update: value iteration in a model of counts, whose values the table then takes.

use super::{Update, failure, update::Context};
use crate::{
    Result,
    base::{schedule::Schedule, state::stateful},
    parts::{
        heads::Term,
        qfunction::{Model, Weights},
        replay::{CountModel, Transition},
    },
};

/// Each plan goes on from the last, so this many sweeps are plenty.
const SWEEPS: usize = 100;
const MIN_STEPS_BETWEEN_PLANS: u64 = 20;
/// Keeps the planning of a policy to a fraction of a second, beyond its first sweeps.
const MAX_FINAL_BACKUPS: u64 = 100_000_000;

pub(crate) struct Planning {
    model: CountModel,
    learning_rate: Schedule,
    planned_at: u64,
    has_new_pairs: bool,
    /// The states below this have planned values that the table has yet to take.
    states_left: usize,
    /// False for a run of format 1 until it goes on, so that it opens with the values that it saved.
    refines: bool,
    /// These two are `[action]`.
    values: Vec<f64>,
    terms: Vec<Term>,
}

stateful!(Planning; "model": model, "planned_at": planned_at, "has_new_pairs": has_new_pairs,
    "states_left": states_left, "refines": refines; if |planning| planning.states_left <= planning.model.states());

impl Planning {
    pub fn new(model: CountModel, learning_rate: Schedule) -> Self {
        let (planned_at, has_new_pairs, states_left, refines, values, terms) = Default::default();
        Self {
            model,
            learning_rate,
            planned_at,
            has_new_pairs,
            states_left,
            refines,
            values,
            terms,
        }
    }
}

impl Update for Planning {
    fn push(&mut self, _: usize, transition: Transition, step: u64) {
        (self.has_new_pairs, self.refines) =
            (self.model.count(transition, true) | self.has_new_pairs, true);
        // Waiting in proportion to the model's size bounds the cost of planning for each step.
        let least = MIN_STEPS_BETWEEN_PLANS.max(self.model.size() / 8);
        let wait = if self.has_new_pairs { least } else { (step / 20).clamp(least, 20 * least) };
        if step >= self.planned_at.saturating_add(wait) {
            self.model.plan(SWEEPS);
            (self.planned_at, self.has_new_pairs, self.states_left) =
                (step, false, self.model.states());
        }
    }

    fn is_due(&mut self, _: u64) -> bool {
        let next = (0..self.states_left).rfind(|&state| self.model.values(state, true).is_some());
        self.states_left = next.map_or(0, |state| state + 1);
        self.states_left > 0
    }

    /// Moves one state's values to the planned ones.
    fn run(&mut self, Context { q, recorder, step, .. }: Context) -> Result<()> {
        self.states_left -= 1;
        let (table, observation) =
            (&mut q.members[0], self.model.observation(self.states_left).into());
        table.predict(Weights::Online, observation, &mut self.values).map_err(failure(step))?;
        let planned = self.model.values(self.states_left, true).into_iter().flatten();
        self.terms.clear();
        self.terms.extend(planned.zip(&self.values).enumerate().map(
            |(action, (target, value))| Term {
                action,
                target,
                td_error: target - value,
                weight: 1.0,
                ..Term::default()
            },
        ));
        recorder.check_terms(&self.terms, None, step)?;
        let norm = table.step(observation, &mut self.terms, &mut [], self.learning_rate.at(step));
        recorder.add_terms(&self.terms);
        recorder.add_norm(norm, None, step)
    }

    fn count_model(&self) -> Option<&CountModel> {
        Some(&self.model)
    }

    /// Plans a copy of the model until it settles, so that later learning is the same without it.
    fn refine(&self, model: &mut Model) {
        let (Model::Linear(table), true) = (model, self.refines) else { return };
        let (mut copy, mut values) = (self.model.clone(), Vec::new());
        let rounds = MAX_FINAL_BACKUPS / (10 * (copy.size() + 1));
        (0..rounds.clamp(10, 1_000)).find(|_| copy.plan(10) < 1e-8);
        for state in 0..copy.states() {
            values.clear();
            values.extend(copy.values(state, true).into_iter().flatten());
            table.assign(copy.observation(state), &values);
        }
    }
}
