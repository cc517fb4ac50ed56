//! Plans how actions are chosen.

use super::{Feed, Planner, take, target::Returns};
use crate::{
    Policy, Result, Space,
    behaviour::{Behaviour, Counts, GivenPolicy},
    error::{ensure, invalid},
    learner::Rule,
    schedule::Schedule,
    settings::{Approximator, Backup, Correction, Double, Exploration, PolicyChoice, Source},
};

impl Planner<'_> {
    pub(super) fn behaviour(&mut self, returns: &Returns, rule: &mut Rule) -> Result<Behaviour> {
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
            return Ok(Behaviour::Greedy);
        }
        let has_model = returns.source == Source::Model;
        let exploration = take!(
            self.exploration,
            if has_model { Exploration::Novelty } else { Exploration::Epsilon }
        );
        rule.seeks_novelty = exploration == Exploration::Novelty;
        if exploration == Exploration::Epsilon {
            rule.longest_hold = take!(self.exploration_duration, 1);
        }
        let is_recorded = matches!(exploration, Exploration::Epsilon | Exploration::Boltzmann)
            && rule.longest_hold == 1;
        ensure!(
            is_recorded || rule.correction != Correction::Retrace,
            "correction = \"retrace\" needs each action's probability, which noise, Thompson sampling and held actions do not give"
        );
        Ok(match exploration {
            Exploration::Noisy => {
                ensure!(
                    self.is_network() && !rule.backward_view,
                    "exploration = \"noisy\" needs a network with no traces"
                );
                Behaviour::Greedy
            }
            Exploration::Thompson => {
                ensure!(
                    !returns.are_cached() && !has_model,
                    "each member of an ensemble needs its own targets, so exploration = \"thompson\" needs ones that are computed for each update: online, or replay with a number of `n_steps`"
                );
                Behaviour::Greedy
            }
            Exploration::Novelty => {
                ensure!(has_model, "exploration = \"novelty\" needs source = \"model\"");
                Behaviour::EpsilonGreedy(self.epsilon(1.0, 0.2))
            }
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

    pub(super) fn counts(&mut self, behaviour: &Behaviour) -> Result<Option<Counts>> {
        if matches!(behaviour, Behaviour::Given { .. })
            || matches!(self.task.feed, Feed::Dataset { .. })
        {
            return Ok(None);
        }
        let (bonus, spaces) = (take!(self.count_bonus, 0.0), self.task.spaces);
        ensure!(
            bonus == 0.0 || self.in_effect.use_model != Some(true),
            "the model's rewards hold no bonus, so `count_bonus` cannot be combined with `use_model`"
        );
        if let (Space::Discrete(states), true) = (&spaces.observations, bonus > 0.0) {
            self.claim_memory(
                4.0 * states.n as f64 * spaces.actions.n as f64,
                "the counts",
                "drop `count_bonus`",
            )?;
        }
        Ok((bonus > 0.0).then(|| Counts::new(spaces, bonus)))
    }

    pub(super) fn estimators(&mut self, rule: &Rule) -> Result<usize> {
        if self.in_effect.exploration != Some(Exploration::Thompson) {
            return Ok(if rule.double == Double::Twin { 2 } else { 1 });
        }
        ensure!(
            rule.double != Double::Twin,
            "an ensemble's members learn apart, so they cannot be twins; use double = true"
        );
        Ok(take!(self.ensemble_size, 10))
    }

    pub(super) fn prior_scale(&mut self) -> Option<f64> {
        (self.in_effect.exploration == Some(Exploration::Thompson))
            .then(|| take!(self.prior_scale, 0.1))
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
