//! Transitions that are given at the start.

use super::{Layout, Record, Transition, Transitions};
use crate::{
    Result, Sample, Spaces,
    base::{
        duration::check_duration,
        error::{ensure, invalid},
        space::Observed,
    },
};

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
        ensure!(
            !spaces.is_factored() && spaces.lists().is_empty(),
            "a dataset takes actions that are one number, and observations with no lists"
        );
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
        self.push_timed(sample, 1.0)
    }

    /// Adds a transition that took this long.
    pub fn push_timed(&mut self, sample: Sample, duration: f64) -> Result<()> {
        let Sample { observation, action, reward, next_observation, ending, next_mask } = sample;
        let (row, space) = (self.len(), &self.spaces.observations);
        let checked = space
            .check(observation)
            .and(space.check(next_observation))
            .and(check_duration(duration));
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
            duration,
            action,
            last: ending.ends_episode(),
            ..Record::default()
        };
        let [observation, next_observation] = [observation, next_observation].map(Observed::from);
        self.rows.push_logged(Transition {
            observation,
            mask: None,
            record,
            levels: &[],
            next_observation,
            next_mask,
        });
        Ok(())
    }
}
