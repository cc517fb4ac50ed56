//! Planning as an update: value iteration in a model of counts, whose values the table then takes.

use super::{Replanning, Update, failure, update::Context};
use crate::{
    Result,
    base::{schedule::Schedule, state::stateful},
    parts::{
        heads::Term,
        qfunction::{Model, Weights},
        replay::{CountModel, Transition},
        returns::TaskStats,
    },
};

pub(crate) struct Planning {
    planned: Replanning,
    learning_rate: Schedule,
    /// The states below this have planned values that the table has yet to take.
    states_left: usize,
    /// False for a run of format 1 until it goes on, so that it opens with the values that it saved.
    refines: bool,
    /// These two are `[action]`.
    values: Vec<f64>,
    terms: Vec<Term>,
}

stateful!(Planning; "": planned, "states_left": states_left, "refines": refines;
    if |planning| planning.states_left <= planning.planned.model.states());

impl Planning {
    pub fn new(planned: Replanning, learning_rate: Schedule) -> Self {
        let (states_left, refines, values, terms) = Default::default();
        Self { planned, learning_rate, states_left, refines, values, terms }
    }
}

impl Update for Planning {
    fn push(&mut self, _: usize, transition: Transition, step: u64, stats: &TaskStats) {
        self.refines = true;
        if self.planned.push(transition, step, stats) {
            self.states_left = self.planned.model.states();
        }
    }

    fn is_due(&mut self, _: u64) -> bool {
        let next =
            (0..self.states_left).rfind(|&state| self.planned.model.values(state, true).is_some());
        self.states_left = next.map_or(0, |state| state + 1);
        self.states_left > 0
    }

    /// Moves one state's values to the planned ones.
    fn run(&mut self, Context { q, recorder, step, .. }: Context) -> Result<()> {
        self.states_left -= 1;
        let (table, observation) =
            (&mut q.members[0], self.planned.model.observation(self.states_left).into());
        table.predict(Weights::Online, observation, &mut self.values).map_err(failure(step))?;
        let planned = self.planned.model.values(self.states_left, true).into_iter().flatten();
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
        Some(&self.planned.model)
    }

    fn refine(&self, model: &mut Model, stats: &TaskStats) {
        let (Model::Linear(table), true) = (model, self.refines) else { return };
        let (copy, mut values) = (self.planned.settled(stats), Vec::new());
        for state in 0..copy.states() {
            values.clear();
            values.extend(copy.values(state, true).into_iter().flatten());
            table.assign(copy.observation(state), &values);
        }
    }
}
