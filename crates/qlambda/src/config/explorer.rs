//! Plans how actions are chosen.

use std::sync::Arc;

use super::{Feed, Planner, method::Method, needs::written, take};
use crate::{
    Policy, Result, Space,
    base::{
        actions::check_probabilities,
        error::{ensure, invalid},
        need::Need,
        schedule::Schedule,
        settings::{Approximator, Backup, Correction, Exploration, PolicyChoice, Source, Traces},
    },
    learner::Actor,
    parts::explore::{
        Boltzmann, Counts, EpsilonGreedy, EpsilonZGreedy, Explorer, Given, GivenPolicy, Greedy,
        Noisy, Novelty, Rarity, Thompson,
    },
    parts::returns::Objective,
    policy::{Memory, PolicyScratch},
};

impl Planner<'_> {
    pub(super) fn actor(&mut self, method: &Method) -> Result<Actor> {
        let mut actor =
            Actor::new(self.explorer(method)?, self.task.spaces.actions.n, self.rng("exploration"));
        actor.entries = self.layout().entries;
        actor.counts = self.counts(method)?;
        actor.warm_up_steps =
            self.in_effect.learning_starts.filter(|_| take!(self.random_starts, true)).unwrap_or(0);
        let is_corrected = method.correction != Correction::None;
        actor.rarity = self
            .objectives
            .contains(&Objective::Novelty)
            .then(|| Rarity::new(self.packing.width()));
        // Several objectives read each next action from the next transition, which lets all streams act at once.
        let reads_ahead = (self.objective_count() > 1 || self.decides())
            && method.correction != Correction::Retrace;
        actor.chooses_ahead = method.backup.is_some()
            && (method.traces != Traces::None || (is_corrected && !reads_ahead));
        // A cut would also end the sequence that a memory is learned from.
        actor.cuts_before_overrides =
            actor.chooses_ahead || !(is_corrected || self.memory.is_some());
        if (method.backup, method.source) == (Some(Backup::Max), Source::Replay)
            && method.horizon.length() > Some(1)
            && !is_corrected
            && self.memory.is_none()
        {
            actor.cuts_from = take!(self.cut_returns_from);
        }
        Ok(actor)
    }

    fn explorer(&mut self, method: &Method) -> Result<Box<dyn Explorer>> {
        let implied = match method.backup {
            _ if self.extensions.has_policy() && self.task.resumed.is_none() => {
                Some(PolicyChoice::Function)
            }
            None => Some(PolicyChoice::Uniform),
            Some(_) => None,
        };
        self.wanted.policy = self.wanted.policy.take().or(implied);
        if let Some(choice) = take!(self.policy) {
            // Other targets would learn the values of the random actions too.
            let corrected = method.is_one_step() || method.correction != Correction::None;
            let may_explore = method.backup == Some(Backup::Expected) && corrected;
            let epsilon =
                if may_explore { self.epsilon(0.1, 0.1) } else { Schedule::constant(0.0) };
            return Ok(Box::new(Given { policy: self.given(choice)?, epsilon }));
        }
        if method.source == Source::Dataset && method.backup != Some(Backup::Expected) {
            // Nothing acts, and no target depends on how it would.
            return Ok(Box::new(Greedy));
        }
        let plans = method.source == Source::Model;
        let choice = take!(
            self.exploration,
            if plans { Exploration::Novelty } else { Exploration::Epsilon }
        );
        let explorer: Box<dyn Explorer> = match choice {
            Exploration::Epsilon => {
                let epsilon = match self.in_effect.approximator {
                    Some(Approximator::Network) => self.epsilon(1.0, 0.05),
                    Some(Approximator::Table) => self.epsilon(1.0, 0.1),
                    _ => self.epsilon(0.1, 0.01),
                };
                match take!(self.exploration_duration, 1) {
                    1 => Box::new(EpsilonGreedy(epsilon)),
                    longest => Box::new(EpsilonZGreedy::new(epsilon, longest)),
                }
            }
            Exploration::Boltzmann => {
                Box::new(Boltzmann { temperature: take!(self.temperature, 1.0) })
            }
            Exploration::Noisy => Box::new(Noisy { scale: take!(self.noise_scale, 0.5) as f32 }),
            Exploration::Thompson => {
                Box::new(Thompson::new(take!(self.ensemble_size, 10), take!(self.prior_scale, 0.1)))
            }
            Exploration::Novelty => {
                ensure!(
                    plans || self.is_network(),
                    "exploration = \"novelty\" needs a network, or source = \"model\""
                );
                Box::new(Novelty::new(self.epsilon(1.0, 0.2), take!(self.exploration_duration, 1)))
            }
        };
        ensure!(
            explorer.knows_probabilities() || method.correction != Correction::Retrace,
            "correction = \"retrace\" needs each action's probability, which noise, Thompson sampling and held actions do not give"
        );
        self.require(&written("exploration", choice), explorer.needs(), method).map(|()| explorer)
    }

    fn counts(&mut self, method: &Method) -> Result<Option<Counts>> {
        if self.in_effect.policy.is_some() || matches!(self.task.feed, Feed::Dataset { .. }) {
            return Ok(None);
        }
        let (bonus, spaces) = (take!(self.count_bonus, 0.0), self.task.spaces);
        if bonus == 0.0 {
            return Ok(None);
        }
        self.require("`count_bonus`", &[Need::Samples, Need::SampledOutcomes], method)?;
        if let Space::Discrete(states) = &spaces.observations {
            self.claim_memory(
                4.0 * states.n as f64 * spaces.actions.n as f64,
                "the counts",
                "drop `count_bonus`",
            )?;
        }
        Ok(Some(Counts::new(spaces, bonus)))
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

    fn greedy(&mut self, policy: Arc<Policy>) -> Result<GivenPolicy> {
        policy.spaces().require_same(self.task.spaces)?;
        policy.require_action_values()?;
        ensure!(
            !policy.has_memory(),
            "`policy` takes one that acts on each observation alone, and this one has `memory`"
        );
        self.given_policy = Some(policy.clone());
        let mut scratch = PolicyScratch::default();
        Ok(GivenPolicy::Greedy(Box::new(move |observation, mask| {
            policy.choose(observation, mask, &Memory::default(), &mut scratch)
        })))
    }

    fn given(&mut self, choice: PolicyChoice) -> Result<GivenPolicy> {
        let (spaces, extensions) = (self.task.spaces, self.extensions);
        if let Some(policy) = self.task.resumed.and_then(|resumed| resumed.given_policy.clone()) {
            return self.greedy(policy);
        }
        Ok(match choice {
            PolicyChoice::Uniform => GivenPolicy::Uniform,
            PolicyChoice::Function => {
                match (&extensions.greedy, &extensions.policy, self.task.resumed) {
                    (Some(policy), _, None) => self.greedy(Arc::new(policy.clone()))?,
                    (_, Some(function), _) => GivenPolicy::Function(function.clone()),
                    (_, _, Some(_)) => {
                        return Err(invalid!(
                            "this run follows a function; pass the same `policy` again"
                        ));
                    }
                    _ => {
                        return Err(invalid!(
                            "policy = \"function\" needs the function itself, from Python or Rust"
                        ));
                    }
                }
            }
            PolicyChoice::Saved(path) => {
                let policy = Policy::load(&path).map_err(|error| {
                    invalid!("`policy` is neither \"uniform\" nor a saved policy: {error}")
                })?;
                self.greedy(Arc::new(policy))?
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
                    check_probabilities(row)
                        .map_err(|problem| invalid!("row {index} of `policy`: {problem}"))?;
                }
                GivenPolicy::Rows { states, rows }
            }
        })
    }
}
