//! What a warm start follows, and what stands for that in a policy.

use std::sync::Arc;

use super::imitation::{Imitation, Regress};
use crate::{
    BadOutput, EnvSpec, Extensions, Policy, Result, RuleFunction, Spaces, UserError, WarmStart,
    base::{
        actions::Mask,
        error::ensure,
        state::{List, State, Stateful, join, misfit},
    },
    policy::{Bridge, Habit, Memory, Metadata, Turn, best_indices},
};

const MAX_UNANSWERED: u64 = 200;

pub(crate) struct Teacher {
    source: Source,
    /// Unless the source cannot be imitated.
    imitation: Option<Imitation>,
    /// For each stream, what a policy remembers, and the last reward.
    memories: List<Vec<f32>>,
    rewards: List<f64>,
    /// Until it first answers, the states that it had no answer for.
    unanswered: Option<u64>,
    everything: Vec<bool>,
}

enum Source {
    Policy(Box<Bridge<'static>>),
    Rule(Arc<RuleFunction>),
    /// A rule that was not given again after loading.
    Absent,
}

impl Teacher {
    /// With no `rule`, its imitation acts.
    pub fn of_rule(rule: Option<Arc<RuleFunction>>, task: &Metadata, regress: Regress) -> Self {
        Self::new(rule.map_or(Source::Absent, Source::Rule), task, regress)
    }

    pub fn of_policy(
        policy: &Policy,
        task: &Metadata,
        has_memory: bool,
        regress: Regress,
    ) -> Result<Self> {
        ensure!(
            has_memory || !policy.has_memory(),
            "this policy has `memory`, so the agent needs it too"
        );
        let spec = EnvSpec { schema: task.schema.clone(), ..EnvSpec::new(task.spaces.clone()) };
        Ok(Self::new(
            Source::Policy(Bridge::new(policy, &spec)?.into_owned().into()),
            task,
            regress,
        ))
    }

    fn new(source: Source, task: &Metadata, regress: Regress) -> Self {
        let ((memories, rewards), everything) =
            (Default::default(), vec![true; task.spaces.actions.n]);
        let has_memory = matches!(&source, Source::Policy(bridge) if bridge.policy().has_memory());
        let imitation = (!has_memory && task.spaces.is_tabular()).then(|| Imitation::new(regress));
        Self { source, imitation, memories, rewards, unanswered: Some(0), everything }
    }

    /// Its own policy, if that is one for the agent's spaces.
    pub fn native_policy(&self, task: &Metadata) -> Option<&Policy> {
        let Source::Policy(bridge) = &self.source else { return None };
        let schema = &bridge.policy().metadata.schema;
        (schema.is_none() || *schema == task.schema || bridge.changes_nothing())
            .then(|| bridge.policy())
    }

    /// Asks it about every state, if those are few. It need not have an answer for those that never occur.
    pub fn list_states(&mut self, spaces: &Spaces) {
        let mut indices = vec![0; spaces.entries()];
        for state in
            self.imitation.iter().flat_map(|_| Imitation::listed_states(spaces)).collect::<Vec<_>>()
        {
            self.advise(spaces, 0, &state, None, &mut indices).ok();
        }
        self.unanswered = self.unanswered.map(|_| 0);
        self.imitation.iter_mut().for_each(|imitation| imitation.end_listing(spaces));
    }

    /// Whether any policy can yet act like it.
    pub fn has_stand_in(&self, task: &Metadata) -> bool {
        self.native_policy(task).is_some()
            || self.imitation.as_ref().is_some_and(|imitation| !imitation.is_empty())
    }

    pub fn is_imitated(&self) -> bool {
        self.imitation.is_some()
    }

    /// A policy that acts like it, unless the agent's `own` values another action higher by more than `margin`.
    pub fn stand_in(&self, own: Policy, margin: Option<f64>) -> Policy {
        if let Some(policy) = self.native_policy(&own.metadata).filter(|_| margin.is_none()) {
            let Metadata { gamma, support, .. } = policy.metadata.clone();
            return Policy {
                metadata: Metadata { gamma, support, ..own.metadata },
                ..policy.clone()
            };
        }
        let model = self.imitation.as_ref().and_then(|imitation| imitation.model(own.spaces()));
        Policy { habit: model.map(|model| Habit { model, margin }), ..own }
    }

    /// Whether it must see each step, also where its advice is not taken.
    pub fn watches(&self, spaces: &Spaces) -> bool {
        match &self.source {
            Source::Policy(bridge) if bridge.policy().has_memory() => true,
            Source::Absent => false,
            _ => self.imitation.as_ref().is_some_and(|imitation| !imitation.is_full(spaces)),
        }
    }

    /// Writes its action, and says whether it has one that is allowed.
    pub fn advise(
        &mut self,
        spaces: &Spaces,
        stream: usize,
        observation: &[f32],
        mask: Mask,
        indices: &mut [usize],
    ) -> Result<bool, UserError> {
        match &mut self.source {
            Source::Policy(bridge) => {
                let memory = &mut Memory { numbers: std::mem::take(self.memories.of(stream)) };
                let turn = Turn {
                    observation,
                    mask: mask.unwrap_or(&self.everything),
                    reward: *self.rewards.of(stream),
                    memory,
                };
                let chosen = bridge.choose(turn, indices);
                self.memories[stream] = std::mem::take(&mut memory.numbers);
                // A log need not have shown every state, but it must know some.
                self.unanswered =
                    self.unanswered.filter(|_| chosen.is_err()).map(|count| count + 1);
                match chosen {
                    Err(_)
                        if bridge.policy().schema().is_some()
                            && self.unanswered < Some(MAX_UNANSWERED) =>
                    {
                        return Ok(false);
                    }
                    chosen => {
                        chosen.map_err(|error| BadOutput(format!("`warm_start`: {error}")))?
                    }
                }
            }
            Source::Rule(rule) => {
                let action = rule(observation)?;
                let shown = &observation[..observation.len().min(20)];
                let problem = || {
                    let given = Vec::from_iter(action.iter().map(f64::to_string)).join(", ");
                    BadOutput(format!(
                        "`warm_start` gave {given} for {shown:?}, but {}",
                        spaces.describe_actions()
                    ))
                };
                indices.copy_from_slice(&spaces.encode(&action).ok_or_else(problem)?);
            }
            Source::Absent => {
                let Some(model) =
                    self.imitation.as_ref().and_then(|imitation| imitation.model(spaces))
                else {
                    return Ok(false);
                };
                let (mut scratch, mut scores) = Default::default();
                model.predict(observation, None, None, &mut scratch, &mut scores)?;
                return Ok(best_indices(spaces, &scores, mask, indices).map(|()| true)?);
            }
        }
        let is_allowed = spaces.allows_all(observation, mask, indices);
        if let Some(imitation) =
            self.imitation.as_mut().filter(|imitation| is_allowed && !imitation.is_full(spaces))
        {
            imitation.add(spaces, observation, mask, indices);
        }
        Ok(is_allowed)
    }

    /// Tells a policy with memory which action was taken where it last advised.
    pub fn note_action(&mut self, stream: usize, observation: &[f32], indices: &[usize]) {
        if let Source::Policy(bridge) = &self.source {
            let mut memory = Memory { numbers: std::mem::take(self.memories.of(stream)) };
            bridge.note_action(observation, indices, &mut memory);
            self.memories[stream] = memory.numbers;
        }
    }

    /// With no `reward`, the stream's episode has ended.
    pub fn note_reward(&mut self, stream: usize, reward: Option<f64>) {
        *self.rewards.of(stream) = reward.unwrap_or(0.0);
        if reward.is_none() {
            self.memories.of(stream).clear();
        }
    }

    pub fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        if let Source::Policy(bridge) = &self.source {
            bridge.policy().save(&join(name, "policy"), state);
        }
        self.imitation.save(&join(name, "imitation"), state);
        self.memories.save(&join(name, "memories"), state);
        self.rewards.save(&join(name, "rewards"), state);
        self.unanswered.save(&join(name, "unanswered"), state);
    }

    pub fn read(
        name: &str,
        state: &mut State,
        extensions: &Extensions,
        task: &Metadata,
        regress: Regress,
    ) -> Result<Self> {
        let mut teacher = match &extensions.warm_start {
            _ if state.has(&join(name, "policy")) => {
                let mut policy = Policy::read(&join(name, "policy"), state)?;
                policy.attach(extensions)?;
                Self::of_policy(&policy, task, true, regress)?
            }
            Some(WarmStart::Rule(rule)) => Self::of_rule(Some(rule.clone()), task, regress),
            _ => Self::of_rule(None, task, regress),
        };
        teacher.imitation.load(&join(name, "imitation"), state)?;
        teacher.memories.load(&join(name, "memories"), state)?;
        teacher.rewards.load(&join(name, "rewards"), state)?;
        teacher.unanswered = state.read(&join(name, "unanswered"))?;
        let fits = teacher.imitation.iter().all(|imitation| imitation.fits(&task.spaces));
        fits.then_some(teacher).ok_or_else(|| misfit(name))
    }
}
