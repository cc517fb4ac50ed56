//! Fitting a table: value iteration on the log's own transition counts.

use super::{DEFAULT_AGENT, Fitting, Log};
use crate::{
    Agent, Estimate, Problem, Result,
    base::{
        actions::best_action,
        error::{ensure, invalid},
    },
    parts::{
        features::{Encoder, Lookup},
        qfunction::{LinearModel, Model},
        replay::{CountModel, Record, Transition},
    },
    policy::DataSupport,
};

/// Beyond this, finding the nearest known state for each unknown one is too slow.
pub(super) const MAX_STATES: usize = 1 << 16;
const SETTINGS: [&str; 6] =
    ["approximator", "gamma", "duration", "min_support", "holdout", "threads"];
const DEFAULT_MIN_COUNT: f64 = 5.0;

/// For each state, one entry for each action.
struct Table {
    lookup: Lookup,
    counts: Vec<f64>,
    allowed: Vec<bool>,
    values: Vec<f64>,
}

/// The index of a logged step's state.
fn state_of(lookup: &Lookup, step: &Transition) -> usize {
    lookup.find(step.observation.numbers)
}

impl Fitting<'_> {
    /// The policy comes from the whole log, and the estimate from one that never saw `held_out`.
    pub(super) fn fit_table(
        &mut self,
        log: &Log,
        training: &Log,
        held_out: Option<&Log>,
    ) -> Result<(Agent, Option<Estimate>)> {
        let has_agent = !self.config.is_record && self.config.preset()?.name != DEFAULT_AGENT;
        let mut given = self
            .config
            .settings
            .to_table()
            .into_iter()
            .map(|(key, _)| key)
            .chain(self.config.steps.map(|_| "steps".into()))
            .chain(has_agent.then(|| "agent".into()));
        if let Some(key) = given.find(|key| !SETTINGS.contains(&key.as_str())) {
            return Err(invalid!(
                "`{key}` would have no effect here: this log is fitted with a table, which is solved exactly; set approximator = \"network\" to change that"
            ));
        }
        let support = DataSupport {
            model: (),
            threshold: self.min_support.unwrap_or(DEFAULT_MIN_COUNT),
            untaken_share: 1.0,
        };
        self.config.inherited.min_support = Some(support.threshold);
        let mut agent = Agent::for_transitions(&log.supported(None)?, true, &self.config)?;
        let Table { lookup, counts, values, .. } = self.tabulate(log, &support)?;
        let estimate = held_out
            .map(|held_out| self.estimate_table(training, held_out, &support))
            .transpose()?;

        agent.learner_mut().q.members.iter_mut().for_each(|member| member.set_weights(&values));
        let (width, outputs) = (log.rows.layout.width, log.spaces.actions.n);
        let counts = Model::Linear(LinearModel {
            encoder: Encoder::Lookup(lookup),
            width,
            outputs,
            offset: 0.0,
            weights: counts,
        });
        // An action with no data has no value, so even with no minimum it is not taken.
        let support =
            DataSupport { threshold: support.threshold.max(0.5), ..support.with_model(counts) };
        Ok((log.adopt(agent, Some(support)), estimate))
    }

    fn tabulate(&mut self, log: &Log, support: &DataSupport<()>) -> Result<Table> {
        let (lookup, actions) = (log.lookup(), log.spaces.actions.n);
        let states = lookup.count();
        ensure!(
            states <= MAX_STATES || log.rows.layout.width == 1,
            "the log has {states} different states, and a table takes at most {MAX_STATES}; use approximator = \"network\""
        );
        let mut model = self.count(&lookup, actions, log.transitions());
        let mut counts = Vec::from_iter(model.tries().map(|tries| tries as f64));
        let (mut allowed, mut row) = (Vec::new(), Vec::new());
        for counts in counts.chunks_mut(actions) {
            support.filter(counts, None, &mut row);
            allowed
                .extend(row.iter().zip(&*counts).map(|(&allowed, &count)| allowed && count > 0.0));
        }
        self.solve(&mut model, &allowed)?;
        let values = (0..states)
            .flat_map(|state| model.values(state, false).into_iter().flatten())
            .collect();
        Ok(Table { lookup, counts, allowed, values })
    }

    /// Each step counts for the nearest states of `lookup`, which keep their order.
    fn count<'a>(
        &self,
        lookup: &Lookup,
        actions: usize,
        steps: impl Iterator<Item = Transition<'a>>,
    ) -> CountModel {
        let mut model = CountModel::new(lookup.scales.len(), actions, self.gamma);
        model.set_discount(self.gamma, self.config.chosen().duration.map(|_| 1.0));
        lookup.states.iter().for_each(|observation| _ = model.state(observation));
        for step in steps {
            let nearest = |observation: &[f32]| lookup.states[lookup.find(observation)][..].into();
            let observation = nearest(step.observation.numbers);
            let next_observation = if step.record.discount > 0.0 {
                nearest(step.next_observation.numbers)
            } else {
                observation
            };
            model.count(
                Transition { observation, next_observation, next_mask: None, ..step },
                false,
            );
        }
        model
    }

    fn solve(&mut self, model: &mut CountModel, allowed: &[bool]) -> Result<Vec<f64>> {
        let problem = Problem { threads: self.config.settings.threads, ..Problem::new(self.gamma) };
        model.solve(allowed, problem, self.monitor)
    }

    fn estimate_table(
        &mut self,
        training: &Log,
        held_out: &Log,
        support: &DataSupport<()>,
    ) -> Result<Estimate> {
        let (Table { lookup, allowed, values, .. }, actions) =
            (self.tabulate(training, support)?, training.spaces.actions.n);
        let policy: Vec<usize> = values
            .chunks(actions)
            .zip(allowed.chunks(actions))
            .map(|(values, allowed)| best_action(values, Some(allowed)))
            .collect();
        // The held-out steps stand for each state, and the training ones only where there are none.
        let mut chain_values = |counts: &dyn Fn(&Transition) -> bool| {
            let mut is_covered = vec![false; lookup.count()];
            held_out
                .transitions()
                .filter(counts)
                .for_each(|step| is_covered[state_of(&lookup, &step)] = true);
            let others = training.transitions().filter(|step| !is_covered[state_of(&lookup, step)]);
            let steps = held_out.transitions().chain(others).filter(counts);
            let steps = steps
                .map(|step| Transition { record: Record { action: 0, ..step.record }, ..step });
            self.solve(&mut self.count(&lookup, 1, steps), &vec![true; lookup.count()])
        };
        let of_policy = chain_values(&|step| {
            usize::from(step.record.action) == policy[state_of(&lookup, step)]
        })?;
        let of_log = chain_values(&|_| true)?;
        Estimate::new(
            held_out,
            self.gamma,
            |start| Ok(of_policy[lookup.find(start)]),
            |episode| {
                Ok(of_log[lookup.find(held_out.rows.get(episode.end - 1).next_observation.numbers)])
            },
        )
    }
}
