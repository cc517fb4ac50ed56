//! Learning from transitions that were given at the start.

use super::Learner;
use crate::{
    Ending, Result, Spaces,
    approximator::Estimator,
    error::{ensure, invalid},
    settings::Clock,
    source::{Layout, Record, Source, Transition, Transitions},
    space::{Observations, Observed},
};

/// One transition of a [`Dataset`].
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// Where the step began.
    pub observation: &'a [f32],
    /// What was done, in the action space's own numbering.
    pub action: i64,
    /// What it paid.
    pub reward: f64,
    /// Where it led.
    pub next_observation: &'a [f32],
    /// Whether and why the episode ended.
    pub ending: Ending,
    /// The actions allowed at `next_observation`, if not all.
    pub next_mask: Option<&'a [bool]>,
}

/// A fixed set of transitions. Each continues the one before if it begins where that one led.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub(crate) spaces: Spaces,
    /// Stored with γ = 1.
    pub(crate) rows: Transitions,
}

impl Dataset {
    /// An empty dataset.
    pub fn new(spaces: Spaces) -> Result<Self> {
        spaces.validate()?;
        Ok(Self {
            rows: Transitions::new(Layout::flat(spaces.observations.width(), spaces.actions.n)),
            spaces,
        })
    }

    /// How many transitions it holds.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds a transition.
    pub fn push(&mut self, sample: Sample) -> Result<()> {
        let Sample { observation, action, reward, next_observation, ending, next_mask } = sample;
        let (row, space) = (self.len(), &self.spaces.observations);
        let checked = space.check(observation).and(space.check(next_observation));
        let checked =
            checked.and(next_mask.map_or(Ok(()), |mask| self.spaces.check_mask_length(mask)));
        checked.map_err(|problem| invalid!("transition {row}: {problem}"))?;
        ensure!(reward.is_finite(), "transition {row}: the reward is {reward}");
        let action = self
            .spaces
            .actions
            .index(action)
            .ok_or_else(|| invalid!("transition {row}: there is no action {action}"))?
            as u16;
        let record = Record {
            reward,
            discount: ending.discount(1.0),
            action,
            last: ending.ends_episode(),
            ..Record::default()
        };
        let [observation, next_observation] = [observation, next_observation].map(Observed::from);
        self.rows.push_logged(Transition { observation, record, next_observation, next_mask });
        Ok(())
    }
}

impl Learner {
    /// Fills the source of a learner whose plan was made for `dataset`.
    pub fn load(&mut self, dataset: &Dataset) {
        let (mut discounted_return, mut rooms) = (0.0, <[Observations; 3]>::default());
        let ([low, high], mut bounded) = (dataset.spaces.observations.bounds(), Vec::new());
        for row in 0..dataset.len() {
            let mut transition = dataset.rows.get(row);
            let [room, next_room, bounded_room] = &mut rooms;
            // An outlier beyond the space's bounds must not set the scale of the inputs.
            let numbers = transition.observation.numbers.iter().zip(low.iter().zip(&high));
            bounded.clear();
            bounded.extend(numbers.map(|(number, (low, high))| number.max(*low).min(*high)));
            let noticed = self.packing.pack(&bounded, bounded_room);
            transition.observation = self.packing.pack(transition.observation.numbers, room);
            transition.next_observation =
                self.packing.pack(transition.next_observation.numbers, next_room);
            let record = &mut transition.record;
            record.discount *= self.rule.gamma;
            discounted_return = self.rule.gamma * discounted_return + record.reward;
            self.scale = self.scale.max(record.reward.abs());
            for estimator in &mut self.estimators {
                estimator.notice(noticed, discounted_return);
            }
            if record.last {
                discounted_return = 0.0;
            }
            self.source.push(0, transition, 0);
        }
    }

    /// Gives a linear model these weights.
    pub fn set_weights(&mut self, weights: Vec<f64>) {
        for estimator in &mut self.estimators {
            if let Estimator::Linear(linear) = estimator {
                linear.online.weights.clone_from(&weights);
            }
            estimator.update_target(1.0);
        }
    }

    /// One step on a dataset, which is one round of updates. They are left to `update`.
    pub fn rehearse(&mut self) {
        if self.steps > 0 {
            self.tick(Clock::Steps, self.steps);
        }
        if let Source::Replay(dataset) = &mut self.source {
            dataset.begin_round();
        }
        self.steps += 1;
    }
}
