//! Lets a policy act in an environment. One that came from a table is matched by its names, so
//! the environment may number things otherwise, or have actions that the table never showed.

use std::borrow::Cow;

use super::{Memory, Policy, PolicyScratch, parts::find_features};
use crate::{
    EnvSpec, Environment, Error, Result, Shaping, StatePolicy,
    base::{
        actions::mix_uniform,
        error::{ensure, invalid},
    },
};

/// Where an action is due in an episode of the environment's.
pub(crate) struct Turn<'a> {
    /// These two are checked.
    pub observation: &'a [f32],
    pub mask: &'a [bool],
    /// Of the step before, if there was one.
    pub reward: f64,
    pub memory: &'a mut Memory,
}

pub(crate) struct Bridge<'a> {
    /// It is a copy where the environment's lists have other capacities.
    policy: Cow<'a, Policy>,
    spec: Cow<'a, EnvSpec>,
    /// The environment's index of each of the policy's actions.
    actions: Vec<usize>,
    /// Where each of the policy's features is in a frame of the environment's.
    features: Vec<usize>,
    frame: Vec<f32>,
    observation: Vec<f32>,
    mask: Vec<bool>,
    scratch: PolicyScratch,
}

impl<'a> Bridge<'a> {
    pub fn new(policy: &'a Policy, spec: &'a EnvSpec) -> Result<Self> {
        policy.require_action_values()?;
        let policy = match spec.spaces.capacities() {
            rows if rows == policy.spaces().capacities() => Cow::Borrowed(policy),
            rows => Cow::Owned(policy.with_capacities(&rows)?),
        };
        let mut actions: Vec<usize> = (0..policy.spaces().actions.n).collect();
        let mut features = Vec::new();
        if let Some(schema) = policy.schema() {
            features = find_features(schema, spec.spaces.observations.frames().0)?;
            for (index, action) in actions.iter_mut().enumerate() {
                let name = schema.actions.text(index);
                let by_number = || spec.spaces.actions.index(name.parse().ok()?);
                *action = spec
                    .schema
                    .as_ref()
                    .map_or_else(by_number, |other| other.actions.find(&name))
                    .ok_or_else(|| invalid!("the environment has no action `{name}`"))?;
            }
        } else {
            policy.spaces().require_same(&spec.spaces)?;
        }
        Ok(Self {
            policy,
            spec: Cow::Borrowed(spec),
            actions,
            features,
            frame: Vec::new(),
            observation: Vec::new(),
            mask: Vec::new(),
            scratch: PolicyScratch::default(),
        })
    }

    pub fn into_owned(self) -> Bridge<'static> {
        let Self { policy, spec, actions, features, frame, observation, mask, scratch } = self;
        let (policy, spec) = (Cow::Owned(policy.into_owned()), Cow::Owned(spec.into_owned()));
        Bridge { policy, spec, actions, features, frame, observation, mask, scratch }
    }

    /// Whether a policy that came from a table takes the environment's own vectors, and gives its own actions.
    pub fn changes_nothing(&self) -> bool {
        let (own, other) = (self.policy.spaces(), &self.spec.spaces);
        let is_plain = |schema: &crate::Schema| {
            schema
                .features
                .iter()
                .all(|feature| feature.categories.is_none() && feature.width(true) == 1)
        };
        self.policy.schema().is_some_and(is_plain)
            && matches!(other.observations, crate::Space::Box { .. })
            && !other.is_factored()
            && self.features.iter().copied().eq(0..other.observations.width())
            && self.actions.iter().copied().eq(0..other.actions.n)
            && own.observations.shape() == other.observations.shape()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Writes the policy's action.
    pub fn choose(
        &mut self,
        Turn { observation, mask, reward, memory }: Turn,
        indices: &mut [usize],
    ) -> Result<()> {
        self.policy.note_reward(reward, memory);
        let Some(schema) = self.policy.schema() else {
            return self.policy.choose_indices(
                observation,
                Some(mask),
                memory,
                &mut self.scratch,
                indices,
            );
        };
        self.observation.clear();
        for frame in observation.chunks(self.spec.spaces.observations.frames().0.width()) {
            let texts = self.features.iter().flat_map(|&at| self.spec.describe(&frame[at..=at]));
            schema.encode_texts(texts, &mut self.frame).map_err(Error::Invalid)?;
            self.observation.extend(&self.frame);
        }
        self.mask.clear();
        self.mask.extend(self.actions.iter().map(|&action| mask[action]));
        if !self.mask.contains(&true) {
            self.spec.spaces.first_allowed(mask, indices);
            return Ok(());
        }
        self.policy.choose_indices(
            &self.observation,
            Some(&self.mask),
            memory,
            &mut self.scratch,
            indices,
        )?;
        indices[0] = self.actions[indices[0]];
        Ok(())
    }

    /// Tells the policy that another action was taken than its last choice, unless it does not know that one.
    pub fn note_action(&self, observation: &[f32], indices: &[usize], memory: &mut Memory) {
        if self.policy.schema().is_none() {
            self.policy.note_action(observation, indices, memory);
        } else if let Some(own) = self.actions.iter().position(|&action| action == indices[0]) {
            self.policy.note_action(&self.observation, &[own], memory);
        }
    }

    /// The values behind the last choice, by the environment's actions.
    pub fn values(&self) -> Vec<Option<f64>> {
        let mut values = vec![None; self.spec.spaces.actions.n];
        if self.mask.is_empty() || self.mask.contains(&true) {
            for (&action, &value) in self.actions.iter().zip(&self.scratch.values) {
                values[action] = Some(value).filter(|value| value.is_finite());
            }
        }
        values
    }

    /// What the policy does in each state of `model`, with the chance `epsilon` of any action.
    pub fn in_model(&mut self, model: &crate::Mdp, epsilon: f64) -> Result<StatePolicy> {
        let mut mask = vec![true; model.actions()];
        let mut observation = vec![0.0; self.spec.spaces.observations.width()];
        let mut choose = |state| {
            model.write_mask(state, &mut mask);
            model.observe(state, &mut observation);
            let mut index = [0];
            let turn = Turn {
                observation: &observation,
                mask: &mask,
                reward: 0.0,
                memory: &mut Memory::default(),
            };
            mask.contains(&true)
                .then(|| self.choose(turn, &mut index).map(|()| index[0]))
                .transpose()
        };
        let actions: Vec<_> = (0..model.states()).map(&mut choose).collect::<Result<_>>()?;
        if epsilon == 0.0 {
            return Ok(StatePolicy::Actions(actions));
        }
        let mut chances = vec![0.0; model.states() * model.actions()];
        for (state, row) in chances.chunks_mut(model.actions()).enumerate() {
            actions[state].into_iter().for_each(|action| row[action] = 1.0);
            model.write_mask(state, &mut mask);
            mix_uniform(epsilon, Some(&mask), row);
        }
        Ok(StatePolicy::Probabilities(chances))
    }
}

impl Environment {
    /// Makes later batches as `policy` needs them.
    pub fn adapt_to_policy(&mut self, policy: &Policy) {
        // The column of a log says nothing of an environment's `info`.
        let duration = policy.metadata.duration.clone().filter(|_| policy.schema().is_none());
        self.shaping = Shaping { duration, ..policy.metadata.shaping() };
    }
}

impl Policy {
    /// What it does in each state of `mdp`, for [`solve`](crate::solve) to evaluate.
    pub fn in_model(&self, mdp: &crate::Mdp) -> Result<StatePolicy> {
        self.require_single_frames("a model's state")?;
        ensure!(
            !self.has_memory(),
            "this policy has `memory`, so a model's state does not decide its action; evaluate it in episodes"
        );
        let spec = EnvSpec { schema: mdp.schema().map(Into::into), ..EnvSpec::new(mdp.spaces()) };
        Bridge::new(self, &spec)?.in_model(mdp, 0.0)
    }
}
