//! Plans how actions are chosen.

use super::{Feed, Planner, take};
use crate::{
    Policy, Result, Space,
    behaviour::{Behaviour, GivenPolicy},
    error::{ensure, invalid},
    learner::Rule,
    schedule::Schedule,
    settings::{Approximator, Backup, Correction, Exploration, PolicyChoice},
};

impl Planner<'_> {
    pub(super) fn behaviour(&mut self, rule: &Rule) -> Result<Behaviour> {
        let implied = match rule.backup {
            _ if self.extensions.has_policy() => Some(PolicyChoice::Function),
            None => Some(PolicyChoice::Uniform),
            Some(_) => None,
        };
        self.wanted.policy = self.wanted.policy.take().or(implied);
        if let Some(choice) = take!(self.policy) {
            // Other targets would learn the values of the random actions too.
            let corrected = rule.horizon.length() == Some(1) || rule.correction != Correction::None;
            let may_explore = rule.backup == Some(Backup::Expected) && corrected;
            let epsilon =
                if may_explore { self.epsilon(0.1, 0.1) } else { Schedule::constant(0.0) };
            return Ok(Behaviour::Given { policy: self.given_policy(choice)?, epsilon });
        }
        if matches!(self.task.feed, Feed::Dataset { .. }) && rule.backup != Some(Backup::Expected) {
            // Nothing acts, and no target depends on how it would.
            return Ok(Behaviour::EpsilonGreedy(Schedule::constant(0.0)));
        }
        Ok(match take!(self.exploration, Exploration::Epsilon) {
            Exploration::Boltzmann => {
                Behaviour::Boltzmann { temperature: take!(self.temperature, 1.0) }
            }
            Exploration::Epsilon => Behaviour::EpsilonGreedy(match self.in_effect.approximator {
                Some(Approximator::Network) => self.epsilon(1.0, 0.05),
                Some(Approximator::Table) => self.epsilon(1.0, 0.1),
                _ => self.epsilon(0.1, 0.01),
            }),
        })
    }

    fn epsilon(&mut self, first: f64, last: f64) -> Schedule {
        // A default never makes ε rise toward the other end's given value.
        let first = take!(
            self.exploration_initial_eps,
            first.max(self.wanted.exploration_final_eps.unwrap_or(0.0))
        );
        let last = take!(self.exploration_final_eps, last.min(first));
        Schedule { first, last, steps: take!(self.exploration_steps, 20_000) }
    }

    fn given_policy(&self, choice: PolicyChoice) -> Result<GivenPolicy> {
        let spaces = self.task.spaces;
        let greedy = |policy: Policy| {
            policy.spaces().require_same(spaces)?;
            policy.require_action_values()?;
            Ok::<_, crate::Error>(GivenPolicy::Greedy {
                policy: Box::new(policy),
                scratch: Box::default(),
            })
        };
        Ok(match choice {
            PolicyChoice::Uniform => GivenPolicy::Uniform,
            PolicyChoice::Function => {
                if let Some(policy) = &self.extensions.greedy {
                    return greedy(policy.clone());
                }
                ensure!(
                    self.extensions.policy.is_some(),
                    "policy = \"function\" needs the function itself, from Python or Rust"
                );
                GivenPolicy::Function(None)
            }
            PolicyChoice::Saved(path) => {
                let policy = Policy::load(&path).map_err(|error| {
                    invalid!("`policy` is neither \"uniform\" nor a saved policy: {error}")
                })?;
                greedy(policy)?
            }
            PolicyChoice::Rows(rows) => {
                let Space::Discrete(states) = spaces.observations else {
                    return Err(invalid!(
                        "a table of probabilities for `policy` needs discrete observations"
                    ));
                };
                let (count, actions) = (states.n, spaces.actions.n);
                let fits = rows.len() == count && rows.iter().all(|row| row.len() == actions);
                ensure!(
                    fits,
                    "`policy` needs {count} rows of {actions} probabilities: one row for each state"
                );
                for (index, row) in rows.iter().enumerate() {
                    GivenPolicy::check(row)
                        .map_err(|problem| invalid!("row {index} of `policy`: {problem}"))?;
                }
                GivenPolicy::Rows { states, rows }
            }
        })
    }
}
