//! Fitting a table: value iteration on the log's own transition counts.

use super::{DEFAULT_AGENT, Estimate, Fitting, Log};
use crate::{
    Agent, Mdp, MdpRow, Problem, Result,
    approximator::{LinearModel, Model},
    behaviour::best_action,
    error::{ensure, invalid},
    features::{Encoder, Lookup},
    policy::Support,
    solve::find,
    source::Transition,
};

/// Beyond this, finding the nearest known state for each unknown one is too slow.
pub(super) const MAX_STATES: usize = 1 << 16;
const SETTINGS: [&str; 5] = ["approximator", "gamma", "min_support", "holdout", "threads"];
const DEFAULT_MIN_COUNT: f64 = 5.0;

/// For each state, one entry for each action.
struct Table {
    lookup: Lookup,
    counts: Vec<f64>,
    allowed: Vec<bool>,
    values: Vec<f64>,
}

/// A logged step between states of a [`Lookup`].
fn outcome(lookup: &Lookup, transition: Transition) -> MdpRow {
    let Transition { observation, record, next_observation, .. } = transition;
    let (state, terminated) = (lookup.find(observation.numbers), record.discount == 0.0);
    let next_state = if terminated { state } else { lookup.find(next_observation.numbers) };
    MdpRow {
        state,
        action: record.action.into(),
        next_state,
        probability: 1.0,
        reward: record.reward,
        terminated,
    }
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
        let support = Support {
            model: (),
            threshold: self.min_support.unwrap_or(DEFAULT_MIN_COUNT),
            untaken_share: 1.0,
        };
        self.config.inherited.min_support = Some(support.threshold);
        let mut agent = Agent::for_log(&log.supported(None)?, &self.config)?;
        let Table { lookup, counts, values, .. } = self.tabulate(log, &support)?;
        let estimate = held_out
            .map(|held_out| self.estimate_table(training, held_out, &support))
            .transpose()?;

        agent.learner_mut().set_weights(values);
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
            Support { threshold: support.threshold.max(0.5), ..support.with_model(counts) };
        Ok((log.adopt(agent, Some(support)), estimate))
    }

    fn tabulate(&mut self, log: &Log, support: &Support<()>) -> Result<Table> {
        let (lookup, actions) = (log.lookup(), log.spaces.actions.n);
        let states = lookup.count();
        ensure!(
            states <= MAX_STATES || log.rows.layout.width == 1,
            "the log has {states} different states, and a table takes at most {MAX_STATES}; use approximator = \"network\""
        );
        let outcomes: Vec<MdpRow> =
            log.transitions().map(|transition| outcome(&lookup, transition)).collect();
        let cell = |outcome: &MdpRow| outcome.state * actions + outcome.action;
        let mut counts = vec![0.0; states * actions];
        outcomes.iter().for_each(|outcome| counts[cell(outcome)] += 1.0);
        let (mut allowed, mut row) = (Vec::new(), Vec::new());
        for counts in counts.chunks_mut(actions) {
            support.filter(counts, None, &mut row);
            allowed
                .extend(row.iter().zip(&*counts).map(|(&allowed, &count)| allowed && count > 0.0));
        }
        let state_values = self.solve_counts(
            outcomes.iter().copied().filter(|outcome| allowed[cell(outcome)]).collect(),
        )?;

        let mut values = vec![0.0; states * actions];
        for outcome in &outcomes {
            let later = if outcome.terminated {
                0.0
            } else {
                self.gamma * state_values[outcome.next_state]
            };
            values[cell(outcome)] += (outcome.reward + later) / counts[cell(outcome)];
        }
        // An action that was never logged is given the value of the state's worst one that was.
        for (values, counts) in values.chunks_mut(actions).zip(counts.chunks(actions)) {
            let worst = values
                .iter()
                .zip(counts)
                .filter(|(_, count)| **count > 0.0)
                .fold(f64::INFINITY, |worst, (&value, _)| worst.min(value));
            values
                .iter_mut()
                .zip(counts)
                .filter(|(_, count)| **count == 0.0)
                .for_each(|(value, _)| *value = worst);
        }
        Ok(Table { lookup, counts, allowed, values })
    }

    /// The state values of the model in which each of an action's steps is as likely as the others.
    fn solve_counts(&mut self, mut outcomes: Vec<MdpRow>) -> Result<Vec<f64>> {
        outcomes.sort_by_key(|outcome| (outcome.state, outcome.action));
        for same in outcomes.chunk_by_mut(|a, b| (a.state, a.action) == (b.state, b.action)) {
            let probability = 1.0 / same.len() as f64;
            same.iter_mut().for_each(|outcome| outcome.probability = probability);
        }
        let largest = outcomes
            .iter()
            .fold(f64::MIN_POSITIVE, |largest, outcome| largest.max(outcome.reward.abs()));
        let problem = Problem {
            tolerance: (1e-10 * largest).min(1e-6),
            threads: self.config.settings.threads,
            ..Problem::new(self.gamma)
        };
        Ok(find(&Mdp::new(outcomes)?, &problem, self.monitor)?.values)
    }

    fn estimate_table(
        &mut self,
        training: &Log,
        held_out: &Log,
        support: &Support<()>,
    ) -> Result<Estimate> {
        let (Table { lookup, allowed, values, .. }, actions) =
            (self.tabulate(training, support)?, training.spaces.actions.n);
        let policy: Vec<usize> = values
            .chunks(actions)
            .zip(allowed.chunks(actions))
            .map(|(values, allowed)| best_action(values, Some(allowed)))
            .collect();
        // The held-out steps stand for each state, and the training ones only where there are none.
        let mut chain_values = |counts: &dyn Fn(&MdpRow) -> bool| {
            let [mut own, others] = [held_out, training].map(|log| {
                Vec::from_iter(log.transitions().map(|step| outcome(&lookup, step)).filter(counts))
            });
            let mut is_covered = vec![false; lookup.count()];
            own.iter().for_each(|outcome| is_covered[outcome.state] = true);
            own.extend(others.into_iter().filter(|outcome| !is_covered[outcome.state]));
            self.solve_counts(
                own.into_iter().map(|outcome| MdpRow { action: 0, ..outcome }).collect(),
            )
        };
        let of_policy = chain_values(&|outcome| outcome.action == policy[outcome.state])?;
        let of_log = chain_values(&|_| true)?;
        Estimate::new(
            held_out,
            self.gamma,
            |start| Ok(of_policy[lookup.find(start)]),
            |end| Ok(of_log[lookup.find(end)]),
        )
    }
}
