//! An agent: a learner with its environments, its records and its folder.

mod actors;
mod baselines;
mod bounds;
mod creation;
mod diagnosis;
mod episodes;
mod evaluating;
mod evaluator;
mod goal;
mod hooks;
mod imitating;
mod journal;
mod markov;
mod own_loop;
mod recovery;
mod saving;
mod stepping;
mod stored;
mod training;
mod trend;

use std::{path::Path, sync::Arc};

pub use diagnosis::{Finding, FindingKind};
use episodes::EpisodeStats;
use evaluator::Evaluator;
pub use goal::{Goal, Stop};
pub(crate) use imitating::imitate;
use journal::Journal;

use crate::{
    Config, Diagnostics, Environment, Evaluation, Monitor, Policy, Progress, Result, Settings,
    Spaces, Trial,
    base::{error::invalid, state::List},
    config::Running,
    learner::Learner,
    policy::{
        PolicyScratch, best_numbers, check_batch, check_choices, check_situation,
        require_action_values, require_entries, require_no_memory, require_one_number,
    },
    run::Store,
    task::env::Runner,
};

/// Learns from an environment, from the user's own loop, or from a dataset.
///
/// ```
/// use qlambda::{Agent, Config, Environment};
///
/// let config = Config::new("sarsa-lambda").seed(1);
/// let mut agent = Agent::new(Environment::builtin("MountainCar-v0")?, &config)?;
/// agent.learn(100_000)?;
/// assert!(agent.evaluate(10)?.mean_return() > -200.0);
/// # Ok::<(), qlambda::Error>(())
/// ```
pub struct Agent {
    run: Run,
    envs: Option<Envs>,
    store: Store,
    timers: saving::Timers,
    /// Why the learner stopped in the middle of a step. It can then neither go on nor be saved.
    broken: Option<String>,
    bounds: bounds::Bounds,
    actors: Option<actors::Actors>,
    planned: Planned,
    /// For an actor, the episodes that its owner has yet to log. An actor logs nothing itself.
    reported_episodes: Option<Vec<episodes::Episode>>,
    /// How often in a row the user's loop has begun an episode without ending the last.
    unreported_endings: u64,
    /// What it was made from, for as long as a mask may yet call for joint values.
    until_masked: Option<Box<(Spaces, Config)>>,
}

/// All of an agent that a checkpoint holds.
struct Run {
    /// With every setting in effect, and the latest goal.
    config: Config,
    running: Running,
    learner: Learner,
    /// The greedy policy whose values it learns. A run must not depend on the files of another.
    given_policy: Option<Arc<Policy>>,
    /// The transitions of the dataset that it learns from, if it does.
    dataset_rows: Option<usize>,
    /// `None` for an agent that was not made for an environment.
    journal: Option<Journal>,
    /// Whether evaluation has an environment of its own kind, which no file records.
    evaluates_elsewhere: bool,
    /// That of the MDP file that it trains in.
    model_checksum: Option<u32>,
    /// With `frame_stack`, the latest frames of each stream of the user's own loop.
    stacks: List<Vec<f32>>,
    stats: EpisodeStats,
    evaluator: Evaluator,
    diagnostics: Option<Diagnostics>,
    diagnosed_at: u64,
    /// The one that it was last on.
    gpu: Option<String>,
}

/// A table's values, planned on all its counts for those who ask for them.
#[derive(Default)]
struct Planned {
    policy: Option<Policy>,
    scratch: PolicyScratch,
    /// The step of the last question, unless training has stopped since.
    asked_at: Option<u64>,
}

/// A caller that asks more often than this, as in each step of its own loop, gets the values that
/// training keeps up to date.
const STEPS_BETWEEN_PLANS: u64 = 1_000;

struct Envs {
    source: Environment,
    training: Runner,
    /// Whether `training` stands where the journal does.
    in_step: bool,
    evaluation: Option<Runner>,
    /// The lanes that were asked for it.
    evaluation_lanes: usize,
    /// Whether this may be another task than the one in which the scores so far were earned.
    may_differ: bool,
    /// Which stream each lane feeds in the current step.
    streams: Vec<Option<usize>>,
}

impl Envs {
    fn for_evaluation(&mut self) -> Result<&mut Runner> {
        // Each episode has its own seed, so more lanes change no result.
        let lanes = self.training.env.parallel_lanes();
        let has_enough = std::mem::replace(&mut self.evaluation_lanes, lanes) == lanes;
        let runner = match self.evaluation.take().filter(|_| has_enough) {
            Some(runner) => runner,
            None => {
                // A copy that is refused for sharing training's back end has already stepped it.
                let made = self.source.make_for_evaluation(lanes);
                self.in_step &= made.is_ok() || !self.source.can_evaluate();
                Runner::new(made?)?.stacked_like(&self.training.spec.spaces)?
            }
        };
        self.training.spec.spaces.require_same(&runner.spec.spaces)?;
        Ok(self.evaluation.insert(runner))
    }
}

fn no_environment() -> crate::Error {
    invalid!("this agent has no environment; load it with one, or use `explore` and `observe`")
}

impl Agent {
    /// Transitions so far, over all environments.
    pub fn steps(&self) -> u64 {
        self.run.learner.steps()
    }

    /// Optimiser steps so far.
    pub fn updates(&self) -> u64 {
        self.run.learner.updates
    }

    /// The discount that its values are in. Under `gamma = "auto"` it may change in training.
    pub fn gamma(&self) -> f64 {
        self.run.learner.gamma()
    }

    /// Whether its policy is still that of its `warm_start`, since its own has not yet earned more.
    pub fn is_led(&self) -> bool {
        self.run.learner.is_led()
    }

    /// Every setting in effect.
    pub fn settings(&self) -> &Settings {
        &self.run.config.settings
    }

    /// What `config.toml` holds.
    pub fn config(&self) -> &Config {
        &self.run.config
    }

    /// The spaces that it was made for.
    pub fn spaces(&self) -> &Spaces {
        &self.run.learner.metadata.spaces
    }

    /// The user's names for its features and actions, if it came from a table.
    pub fn schema(&self) -> Option<&crate::Schema> {
        self.run.learner.metadata.schema.as_deref()
    }

    /// Whether it has been given action masks, and so refuses to act without one.
    pub fn needs_mask(&self) -> bool {
        self.run.learner.metadata.masked
    }

    /// The name of the GPU that it learns on, if it is on one.
    pub fn gpu(&self) -> Option<&str> {
        self.run.learner.hardware.device().map(|device| device.name())
    }

    /// The folder that it logs and saves to, if it has one.
    pub fn folder(&self) -> Option<&Path> {
        self.store.home()
    }

    /// Where training stands.
    pub fn progress(&self) -> Progress {
        let Run { learner, stats, evaluator, diagnostics, .. } = &self.run;
        Progress {
            done: None,
            steps: learner.steps(),
            updates: learner.updates,
            target_updates: learner.q.target_updates,
            episodes: stats.episodes,
            seconds: self.timers.seconds(),
            last_return: stats.last_return(),
            recent_return: stats.recent_return(),
            eval_return: evaluator.last_return,
            best_return: evaluator.best.as_ref().map(|best| best.mean_return),
            eval_capped: evaluator.last_capped,
            best_capped: evaluator.best.as_ref().is_some_and(|best| best.capped),
            epsilon: learner.epsilon(),
            diagnostics: *diagnostics,
        }
    }

    /// A copy of the current weights.
    pub fn policy(&self) -> Policy {
        self.run.learner.policy()
    }

    /// The policy that the latest evaluation chose, if there was one: the policy of that moment,
    /// unless an earlier one was better beyond noise.
    pub fn best_policy(&self) -> Option<&Policy> {
        self.run.evaluator.best.as_ref().map(|best| &*best.policy)
    }

    /// The value of each action for observations that follow each other in one slice, in the
    /// reward's units. It is never masked.
    pub fn q_values(&mut self, observations: &[f32]) -> Result<&[f64]> {
        self.q_values_under(observations, None)
    }

    /// As [`Policy::q_values_under`].
    pub fn q_values_under(
        &mut self,
        observations: &[f32],
        masks: Option<&[bool]>,
    ) -> Result<&[f64]> {
        require_action_values(self.run.learner.metadata.has_action_values)?;
        require_no_memory(self.settings().has_memory())?;
        check_batch(self.spaces(), observations, masks)?;
        if self.plan().is_none() {
            return self.run.learner.values(observations, masks);
        }
        let Planned { policy, scratch, .. } = &mut self.planned;
        let policy = policy.as_ref().expect("it was just planned");
        policy.values(observations, masks, scratch).map_err(crate::Error::user("predicting"))
    }

    /// The value of one observation: under the setting `policy`, or else the best allowed action's.
    /// With no `mask`, a discrete state takes the one that it had in training.
    pub fn state_value(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<f64> {
        require_no_memory(self.settings().has_memory())?;
        check_situation(self.spaces(), false, observation, mask)?;
        match self.plan() {
            Some(policy) => policy.state_value(observation, mask),
            None => self.run.learner.state_value(observation, mask),
        }
    }

    fn plan(&mut self) -> Option<&Policy> {
        let (learner, Planned { policy, asked_at, .. }) = (&self.run.learner, &mut self.planned);
        let is_due = asked_at
            .replace(learner.steps())
            .is_none_or(|at| learner.steps() >= at + STEPS_BETWEEN_PLANS);
        policy.take_if(|policy| policy.steps() != learner.steps());
        if learner.is_led() || (learner.plans_policy() && is_due) {
            policy.get_or_insert_with(|| learner.policy());
        }
        policy.as_ref()
    }

    /// The best allowed action under the current weights, in the action space's own numbering.
    pub fn act(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<i64> {
        require_one_number(self.spaces(), "act")?;
        let mut index = [0];
        self.act_indices(observation, mask, &mut index)?;
        Ok(self.spaces().actions.number(index[0]))
    }

    /// As [`Policy::act_entries`].
    pub fn act_entries(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<Vec<f64>> {
        self.decoded(|agent, indices| agent.act_indices(observation, mask, indices))
    }

    /// As [`Actor::act_indices`](crate::Actor::act_indices).
    pub fn act_indices(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        indices: &mut [usize],
    ) -> Result<()> {
        require_entries(self.spaces(), indices)?;
        check_situation(self.spaces(), false, observation, None)?;
        let (numbers, start) = (self.act_batch(observation, mask)?, self.spaces().actions.start);
        indices
            .iter_mut()
            .zip(numbers)
            .for_each(|(index, number)| *index = (number - start) as usize);
        Ok(())
    }

    /// As [`Policy::act_batch`].
    pub fn act_batch(&mut self, observations: &[f32], masks: Option<&[bool]>) -> Result<Vec<i64>> {
        if self.run.learner.metadata.support.is_some() {
            return self.policy().act_batch(observations, masks);
        }
        if self.is_led()
            && let Some(policy) = self.plan()
        {
            return policy.act_batch(observations, masks);
        }
        require_no_memory(self.settings().has_memory())?;
        check_choices(self.spaces(), self.needs_mask(), observations, masks)?;
        let values = self.q_values_under(observations, masks)?.to_vec();
        best_numbers(self.spaces(), &values, masks)
    }

    /// What the environment takes for the indices that `choose` writes.
    fn decoded(
        &mut self,
        choose: impl FnOnce(&mut Self, &mut [usize]) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let (mut indices, mut entries) = (vec![0; self.spaces().entries()], Vec::new());
        choose(self, &mut indices)?;
        self.spaces().decode(&indices, &mut entries);
        Ok(entries)
    }

    /// Plays the current weights greedily. It changes nothing that is learned or logged.
    pub fn evaluate(&mut self, episodes: usize) -> Result<Evaluation> {
        self.evaluate_with(Trial::of(episodes), &mut ())
    }

    /// As [`evaluate`](Self::evaluate), with a choice of episodes and a way to stop.
    pub fn evaluate_with(&mut self, trial: Trial, monitor: &mut dyn Monitor) -> Result<Evaluation> {
        let runner = self.envs.as_mut().ok_or_else(no_environment)?.for_evaluation()?;
        let max_steps = trial.max_steps.or(self.run.config.settings.eval_max_steps);
        let policy = self.run.learner.policy();
        self.run.learner.synchronize()?;
        policy.evaluate_in(runner, Trial { max_steps, ..trial }, monitor)
    }

    pub(crate) fn learner_mut(&mut self) -> &mut Learner {
        &mut self.run.learner
    }

    fn require_unbroken(&self) -> Result<()> {
        match &self.broken {
            Some(cause) => Err(invalid!(
                "this agent stopped in the middle of a step ({cause}); go on from its last save"
            )),
            None => Ok(()),
        }
    }

    /// Runs a part of learning that leaves the learner half changed if it fails.
    #[inline]
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Learner) -> Result<T>) -> Result<T> {
        work(&mut self.run.learner).inspect_err(|error| self.broken = Some(error.to_string()))
    }
}
