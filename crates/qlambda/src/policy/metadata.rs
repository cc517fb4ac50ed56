//! All that a policy holds besides its values. A learner keeps one, and gives each policy a copy.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{DataSupport, FitReport, Visited};
use crate::{
    Explanation, Result, Schema, Shaping, Space, Spaces,
    base::{
        actions::Mask,
        state::{ANY, State, join, misfit},
    },
};

const MAX_KNOWN_MASK_ENTRIES: usize = 1 << 28;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Metadata {
    pub spaces: Spaces,
    pub has_action_values: bool,
    /// Whether the values are those of a policy that was given, which this one does not hold.
    pub follows_given: bool,
    /// Whether a mask was ever given. From then on one is required.
    pub masked: bool,
    pub steps: u64,
    /// The discount of a policy's values.
    pub gamma: Option<f64>,
    /// The setting `duration`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// The column that ordered the rows of its log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_by: Option<String>,
    /// The user's names, if the data or the model came from a table.
    pub schema: Option<Arc<Schema>>,
    /// What a fit found, and `steps` at that time.
    pub report: Option<(FitReport, u64)>,
    /// The actions that a fitted policy keeps to.
    #[serde(skip)]
    pub support: Option<DataSupport>,
    /// `[state, action]`: the mask that each discrete state last had. Without it, a state's value
    /// would count actions that were never allowed, and so never learned.
    #[serde(skip)]
    pub known_masks: Vec<bool>,
    #[serde(skip)]
    pub visited: Visited,
    /// A fitted policy's, which holds no rows of its log to make one from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Arc<Explanation>>,
}

impl Metadata {
    pub fn new(spaces: Spaces, has_action_values: bool, follows_given: bool) -> Self {
        let (masked, steps, schema, report, support, known_masks) = Default::default();
        Self {
            spaces,
            has_action_values,
            follows_given,
            masked,
            steps,
            gamma: None,
            duration: None,
            order_by: None,
            schema,
            report,
            support,
            known_masks,
            visited: Visited::default(),
            explanation: None,
        }
    }

    /// What an environment must know to serve it.
    pub fn shaping(&self) -> Shaping {
        Shaping { duration: self.duration.clone(), ..self.spaces.shaping() }
    }

    /// Values for each state: one for each action, or one in all.
    pub fn outputs(&self) -> usize {
        if self.has_action_values { self.spaces.actions.n } else { 1 }
    }

    #[inline]
    pub fn note_mask(&mut self, observation: &[f32], mask: Mask) {
        self.masked |= mask.is_some();
        if let (Some(mask), Space::Discrete(states)) = (mask, &self.spaces.observations)
            && states.n * mask.len() <= MAX_KNOWN_MASK_ENTRIES
        {
            self.known_masks.resize(states.n * mask.len(), true);
            self.known_masks[states.observed(observation[0]) * mask.len()..][..mask.len()]
                .copy_from_slice(mask);
        }
    }

    pub fn known_mask(&self, observation: &[f32]) -> Mask<'_> {
        let Space::Discrete(states) = self.spaces.observations else { return None };
        self.known_masks.chunks(self.spaces.actions.n).nth(states.observed(observation[0]))
    }

    pub fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        let actions = self.spaces.actions.n;
        state.put_spec(&join(name, "metadata"), self);
        state.put(
            &join(name, "masks"),
            &[self.known_masks.len() / actions, actions],
            &self.known_masks[..],
        );
        self.visited.save(&join(name, "visited"), state, &self.spaces);
        self.support.iter().for_each(|support| support.save(&join(name, "support"), state));
    }

    pub fn read(name: &str, state: &mut State) -> Result<Self> {
        let mut metadata: Self = state.take_spec(&join(name, "metadata"))?;
        let (spaces, support) = (&metadata.spaces, &join(name, "support"));
        spaces.validate()?;
        if metadata.schema.as_ref().is_some_and(|schema| !schema.fits(spaces)) {
            return Err(misfit(&join(name, "metadata")));
        }
        metadata.known_masks = state.take(&join(name, "masks"), &[ANY, spaces.actions.n])?;
        metadata.visited = Visited::read(&join(name, "visited"), state, spaces)?;
        metadata.support =
            state.has(support).then(|| DataSupport::read(support, state, spaces)).transpose()?;
        Ok(metadata)
    }
}
