//! Fitting a table: value iteration on the log's own transition counts.

use super::{
    Fitting, Log,
    gain::{self, Opinion},
    propensity::weight_limit,
};
use crate::{
    Agent, Estimate, Gain, Problem, Result,
    base::{actions::best_action, error::ensure},
    parts::{
        features::{Encoder, Lookup},
        qfunction::{LinearModel, Model},
        replay::{CountModel, Transition},
    },
    policy::DataSupport,
};

/// Beyond this, finding the nearest known state for each unknown one is too slow.
pub(super) const MAX_STATES: usize = 1 << 16;
const DEFAULT_MIN_COUNT: f64 = 5.0;
/// A step with a propensity counts this many times over it, so that whole counts are fine enough. No sum overflows.
const WEIGHT_UNIT: f64 = 4096.0;
const MAX_WEIGHT: f32 = 1e6;

/// For each state, one entry for each action.
struct Table {
    lookup: Lookup,
    counts: Vec<f64>,
    allowed: Vec<bool>,
    values: Vec<f64>,
}

impl Fitting<'_> {
    /// The policy comes from the whole log, and the estimate from one that never saw `held_out`.
    pub(super) fn fit_table(
        &mut self,
        log: &Log,
        training: &Log,
        held_out: Option<&Log>,
    ) -> Result<(Agent, Option<(Estimate, Gain)>)> {
        self.refuse_gradient_settings("a table, which is solved exactly")?;
        let support = DataSupport {
            model: (),
            threshold: self.min_support.unwrap_or(DEFAULT_MIN_COUNT),
            untaken_share: 1.0,
        };
        self.config.inherited.min_support = Some(support.threshold);
        let mut agent = Agent::for_transitions(&log.supported(None)?, true, None, &self.config)?;
        let Table { lookup, counts, values, .. } = self.tabulate(log, &support)?;
        let estimate =
            held_out.map(|held_out| self.judge_table(training, held_out, &support)).transpose()?;

        let (width, outputs) = (log.rows.layout.width, log.spaces.actions.n);
        let [values, counts] = [values, counts].map(|weights| {
            let encoder = Encoder::Lookup(lookup.clone());
            Model::Linear(LinearModel { encoder, width, outputs, offset: 0.0, weights })
        });
        agent.learner_mut().q.members.iter_mut().for_each(|member| member.adopt(&values));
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
        let (mut model, mut counts) = self.count(&lookup, log);
        let (mut allowed, mut row) = (Vec::new(), Vec::new());
        for counts in counts.chunks_mut(actions) {
            support.filter(counts, None, &mut row);
            allowed
                .extend(row.iter().zip(&*counts).map(|(&allowed, &count)| allowed && count > 0.0));
        }
        let problem = Problem { threads: self.config.settings.threads, ..Problem::new(self.gamma) };
        model.solve(&allowed, problem, self.monitor)?;
        let values = (0..states)
            .flat_map(|state| model.values(state, false).into_iter().flatten())
            .collect();
        Ok(Table { lookup, counts, allowed, values })
    }

    /// The model of the log, and how often each pair was tried. Each step counts for the nearest states of `lookup`.
    fn count(&self, lookup: &Lookup, log: &Log) -> (CountModel, Vec<f64>) {
        let actions = log.spaces.actions.n;
        let (mut model, mut counts) = (
            CountModel::new(lookup.scales.len(), actions, self.gamma),
            vec![0.0; lookup.count() * actions],
        );
        model.set_discount(self.gamma, self.config.chosen().duration.map(|_| 1.0));
        lookup.states.iter().for_each(|observation| _ = model.state(observation));
        let limit = weight_limit(&log.rows.records).min(MAX_WEIGHT);
        for step in log.transitions() {
            let state = lookup.find(step.observation.numbers);
            let next = if step.record.discount > 0.0 {
                lookup.find(step.next_observation.numbers)
            } else {
                state
            };
            let [observation, next_observation] =
                [state, next].map(|state| lookup.states[state][..].into());
            let times = if log.has_propensities {
                WEIGHT_UNIT * f64::from(step.record.weight.min(limit))
            } else {
                1.0
            };
            model.count(
                Transition { observation, next_observation, next_mask: None, ..step },
                times as u64,
                false,
            );
            counts[state * actions + usize::from(step.record.action)] += 1.0;
        }
        (model, counts)
    }

    /// The gain on `held_out` of the table that `training` alone gives.
    fn judge_table(
        &mut self,
        training: &Log,
        held_out: &Log,
        support: &DataSupport<()>,
    ) -> Result<(Estimate, Gain)> {
        let (Table { lookup, allowed, values, .. }, actions) =
            (self.tabulate(training, support)?, training.spaces.actions.n);
        let best = |observation: &[f32]| {
            let first = lookup.find(observation) * actions;
            let action =
                best_action(&values[first..][..actions], Some(&allowed[first..][..actions]));
            (action, values[first + action])
        };
        let opinion = |Transition { observation, record, next_observation, .. }| {
            let (action, value) = best(observation.numbers);
            let next_value =
                if record.discount > 0.0 { best(next_observation.numbers).1 } else { 0.0 };
            Opinion { takes_same_action: action == usize::from(record.action), value, next_value }
        };
        let opinions = Vec::from_iter(held_out.transitions().map(opinion));
        let ratios = self.ratios(held_out, &opinions, None)?;
        Ok(gain::estimate(held_out, self.gamma, &opinions, &ratios))
    }
}
