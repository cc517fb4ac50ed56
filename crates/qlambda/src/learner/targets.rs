//! Values a batch's next states, and turns them into its targets.

use rand::RngExt;

use super::Learner;
use crate::{
    UserError,
    approximator::{Atom, Weights},
    behaviour::{Situation, best_value},
    random::pick,
    settings::{Backup, Correction, Double},
    source::{Transition, Transitions},
    target::{Horizon, Link, NextAction, NextState, expectation, lambda_returns, window_return},
};

/// What is known of the next states. They are the batch's rows, or with a model their outcomes.
#[derive(Default)]
pub(super) struct NextStates {
    pub outcomes: Transitions,
    /// For each outcome, the batch's row that it belongs to and its probability.
    pub origins: Vec<(usize, f64)>,
    /// The values that pick actions, where they differ from `values`.
    picking_values: Vec<f64>,
    pub values: Vec<f64>,
    /// The weight of each action's value in the backup.
    pub policy: Vec<f64>,
    pub links: Vec<Link>,
    /// For a distributional head, the rows' targets, and where each begins.
    pub atoms: Vec<Atom>,
    pub first_atoms: Vec<usize>,
    pub mask: Vec<bool>,
}

impl Learner {
    /// Fills `targets` for the batch's samples, and `scratch.next` for its next states.
    pub(super) fn compute_targets(&mut self) -> Result<(), UserError> {
        let valuer = self.valuer();
        self.predict_next_states(valuer)?;
        self.link_next_states()?;
        if self.rule.distributional {
            self.collect_atoms(valuer);
        }

        let NextStates { links, origins, .. } = &self.scratch.next;
        self.targets.clear();
        self.targets.resize(self.batch.rows.len(), 0.0);
        match &self.rule.horizon {
            _ if self.rule.use_model => {
                for (link, &(row, probability)) in links.iter().zip(origins) {
                    self.targets[row] += probability * link.one_step();
                }
            }
            _ if self.rule.backward_view => {}
            Horizon::Unbounded(lambda) => lambda_returns(links, *lambda, &mut self.targets),
            Horizon::Window(lambdas) => {
                for &row in &self.batch.samples {
                    self.targets[row] = window_return(&links[row..], lambdas);
                }
            }
        }
        Ok(())
    }

    /// The estimator that values the next states.
    fn valuer(&self) -> usize {
        if self.rule.double == Double::Twin { 1 - self.pupil } else { self.pupil }
    }

    /// Announces what [`predict_next_states`](Self::predict_next_states) will ask for.
    pub(super) fn announce_next_states(&mut self) {
        let rows = if self.rule.use_model { &self.scratch.next.outcomes } else { &self.batch.rows };
        let (observations, valuer) = (rows.next_observations.view(), self.valuer());
        if self.rule.double != Double::Off {
            self.estimators[self.pupil].announce(Weights::Online, observations);
        }
        self.estimators[valuer].announce(Weights::Frozen, observations);
    }

    fn predict_next_states(&mut self, valuer: usize) -> Result<(), UserError> {
        let next = &mut self.scratch.next;
        let observations = if self.rule.use_model { &next.outcomes } else { &self.batch.rows }
            .next_observations
            .view();
        if self.rule.double != Double::Off {
            self.estimators[self.pupil].predict(
                Weights::Online,
                observations,
                &mut next.picking_values,
            )?;
        }
        self.estimators[valuer].predict(Weights::Frozen, observations, &mut next.values)
    }

    fn link_next_states(&mut self) -> Result<(), UserError> {
        let (outputs, rule) = (self.outputs(), &self.rule);
        let NextStates { outcomes, picking_values, values, policy, links, .. } =
            &mut self.scratch.next;
        let rows = if rule.use_model { &*outcomes } else { &self.batch.rows };
        let picking_values = if rule.double == Double::Off { &*values } else { &*picking_values };
        // The commonest case needs no probabilities, and finding them takes branches.
        let only_best_value = rule.double == Double::Off
            && rule.correction == Correction::None
            && !rule.residual
            && !rule.distributional;
        links.clear();
        policy.resize(values.len(), 0.0);
        for row in 0..rows.len() {
            let span = row * outputs..(row + 1) * outputs;
            let (policy, values, picking) =
                (&mut policy[span.clone()], &values[span.clone()], &picking_values[span]);
            let Transition { record, next_observation, next_mask: mask, .. } = rows.get(row);
            let mut evaluate = |policy: &mut [f64]| {
                let observation = self.packing.unpack(next_observation, &mut self.scratch.unpacked);
                self.behaviour.evaluated(
                    Situation { observation, values: picking, mask },
                    self.steps,
                    policy,
                )
            };
            let mut next_action = usize::from(record.next_action);
            let mut value = None;
            match rule.backup {
                _ if record.discount == 0.0 => policy.fill(0.0),
                None => policy[0] = 1.0,
                Some(Backup::Max) if only_best_value => value = Some(best_value(values, mask)),
                Some(backup) => {
                    // A model's outcomes come with no action.
                    if backup == Backup::Sarsa && rule.use_model {
                        evaluate(policy)?;
                        next_action = pick(policy.iter().copied(), self.target_rng.random());
                    }
                    let next = NextState { values: picking, mask, action: next_action };
                    backup.weigh(next, evaluate, policy)?;
                }
            }
            let value = value.unwrap_or_else(|| expectation(policy, values));
            let mut link =
                Link { reward: record.reward, discount: record.discount, value, ..Link::default() };
            if !record.last {
                let next = NextAction {
                    value: values[next_action],
                    target_probability: policy[next_action],
                    behaviour_probability: record.next_probability,
                };
                link = rule.correction.carry(link, next);
            }
            links.push(link);
        }
        Ok(())
    }
}
