//! How actions are chosen while learning. An [`Explorer`] owns what it carries from step to step.

mod counts;
mod epsilon;
mod given;
mod novelty;
mod payoffs;
mod randomized;
mod rarity;

pub(crate) use counts::Counts;
pub(crate) use epsilon::{Boltzmann, EpsilonGreedy, EpsilonZGreedy};
pub use given::PolicyFunction;
pub(crate) use given::{Given, GivenPolicy};
pub(crate) use novelty::Novelty;
use rand::RngExt;
pub(crate) use randomized::{Greedy, Noisy, Thompson};
pub(crate) use rarity::Rarity;

use crate::{
    UserError,
    base::{
        actions::{Mask, allows, best_value, greedy, uniform},
        need::Need,
        random::{Rng, pick},
        space::{Observed, Packing},
        state::Stateful,
    },
    parts::{
        qfunction::{Ensemble, Perturbation, Weights},
        replay::CountModel,
    },
};

/// Checked observations to act on.
#[derive(Clone, Copy)]
pub(crate) struct States<'a> {
    /// `[row, number]`
    pub observations: &'a [f32],
    pub packed: Observed<'a>,
    /// `[row, action]`
    pub masks: Mask<'a>,
}

impl<'a> States<'a> {
    #[inline]
    pub fn row(self, row: usize, packing: &Packing, actions: usize) -> Self {
        Self {
            observations: &self.observations[row * packing.width()..][..packing.width()],
            packed: packing.row(self.packed, row),
            masks: self.masks.map(|masks| &masks[row * actions..][..actions]),
        }
    }
}

/// What one action is chosen from.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub observation: &'a [f32],
    /// Empty during the warm-up, and for an explorer that reads none.
    pub values: &'a [f64],
    pub mask: Mask<'a>,
    pub step: u64,
    /// Of a factored action, the entry whose levels these are.
    pub entry: Option<usize>,
}

/// The action for one row of [`States`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Choice {
    pub stream: usize,
    pub row: usize,
    pub action: usize,
    pub probability: f64,
    pub role: Role,
    /// Whether another action had a higher value. Only set if [`Context::marks_exploring`].
    pub is_exploring: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Role {
    /// The explorer chooses, unless a trial begins.
    #[default]
    Free,
    Exploring,
    /// It must be the best action, since a policy is on trial.
    Trial,
}

impl Choice {
    pub fn is_trial(&self) -> bool {
        self.role == Role::Trial
    }
}

/// What the learner lends an explorer for a batch.
pub(crate) struct Context<'a> {
    pub q: &'a mut Ensemble,
    pub packing: &'a Packing,
    pub counts: Option<&'a Counts>,
    /// `[row, action]`, where the explorer reads [`ValueSource::Mean`].
    pub values: &'a mut Vec<f64>,
    /// `[row, action]`: a network's values of novelty, if it has any.
    pub novelty: &'a [f64],
    pub step: u64,
    pub marks_exploring: bool,
    pub sampling: Sampling<'a>,
}

/// What drawing one action takes.
pub(crate) struct Sampling<'a> {
    pub rng: &'a mut Rng,
    /// One for each action.
    pub probabilities: &'a mut [f64],
    pub model: Option<&'a CountModel>,
    /// The network's values of novelty for the row at hand, or none.
    pub novelty: &'a [f64],
    pub is_warming_up: bool,
    /// Actions are uniform while an allowed one is untried, since only tried ones get a bonus.
    pub has_untried: bool,
}

impl Sampling<'_> {
    /// Draws an action, and gives its probability. `policy` writes the probabilities, unless they
    /// must be uniform.
    #[inline]
    fn draw(
        &mut self,
        mask: Mask,
        policy: impl FnOnce(&mut [f64]) -> Result<(), UserError>,
    ) -> Result<(usize, f64), UserError> {
        if self.is_warming_up || self.has_untried {
            uniform(mask, self.probabilities);
        } else {
            policy(self.probabilities)?;
        }
        let action = pick(self.probabilities.iter().copied(), self.rng.random());
        Ok((action, self.probabilities[action]))
    }

    pub fn draw_best(&mut self, values: &[f64], mask: Mask) -> Result<(usize, f64), UserError> {
        self.draw(mask, |probabilities| {
            greedy(values, mask, probabilities);
            Ok(())
        })
    }
}

/// Which values an explorer acts on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueSource {
    /// None: it follows a given policy.
    Unused,
    /// The mean of all estimators' online values.
    Mean,
    /// Those of the [`member`](Explorer::member) that each stream follows.
    Member,
}

pub(crate) trait Explorer: Stateful + Send {
    fn needs(&self) -> &'static [Need] {
        &[]
    }

    /// The randomness that it wants in the value function itself.
    fn perturbation(&self) -> Perturbation {
        Perturbation::None
    }

    fn values(&self) -> ValueSource {
        ValueSource::Mean
    }

    /// Whether a choice's probability is that of the action, as importance ratios need.
    fn knows_probabilities(&self) -> bool {
        false
    }

    /// The probability of a random action, if it has one.
    fn epsilon(&self, _step: u64) -> Option<f64> {
        None
    }

    /// Writes the probabilities of the policy whose values an expected backup learns.
    fn policy(&mut self, at: Situation, probabilities: &mut [f64]) -> Result<(), UserError> {
        greedy(at.values, at.mask, probabilities);
        Ok(())
    }

    /// Gives an action and its probability.
    fn choose(
        &mut self,
        _stream: usize,
        at: Situation,
        sampling: &mut Sampling,
    ) -> Result<(usize, f64), UserError> {
        sampling.draw(at.mask, |probabilities| self.policy(at, probabilities))
    }

    /// The estimator that a stream follows, for [`ValueSource::Member`].
    fn member(&mut self, _stream: usize, _rng: &mut Rng) -> usize {
        0
    }

    /// The share of steps in which it follows values of novelty.
    fn seeking_share(&self) -> f64 {
        0.0
    }

    /// Sees the reward of an action that it chose, and whether that ended the episode.
    fn observe(&mut self, _stream: usize, _reward: f64, _is_last: bool) {}

    /// Forgets what it has carried through a stream's episode.
    fn reset(&mut self, _stream: usize) {}

    /// Completes each of `choices`, which name their streams and rows.
    fn act(
        &mut self,
        states: States,
        context: Context,
        choices: &mut [Choice],
    ) -> Result<(), UserError> {
        let Context { q, packing, counts, values, novelty, step, marks_exploring, mut sampling } =
            context;
        let actions = sampling.probabilities.len();
        for choice in choices {
            let States { observations: observation, packed, masks: mask } =
                states.row(choice.row, packing, actions);
            let mut first = choice.row * actions;
            if self.values() == ValueSource::Member && !sampling.is_warming_up {
                q.members[self.member(choice.stream, sampling.rng)].predict(
                    Weights::Online,
                    packed,
                    values,
                )?;
                first = 0;
            }
            let values = values.get(first..first + actions).unwrap_or_default();
            sampling.has_untried = counts.is_some_and(|counts| {
                (0..actions)
                    .any(|action| allows(mask, action) && counts.is_untried(observation, action))
            });
            let at = Situation { observation, values, mask, step, entry: None };
            sampling.novelty = novelty.get(first..first + actions).unwrap_or_default();
            (choice.action, choice.probability) = match choice.is_trial() {
                true => sampling.draw_best(values, mask)?,
                false => self.choose(choice.stream, at, &mut sampling)?,
            };
            choice.is_exploring = marks_exploring
                && values.get(choice.action).is_some_and(|&value| value < best_value(values, mask));
        }
        Ok(())
    }
}
