//! Checks what users ask a policy or an agent.

use crate::{
    Result, Spaces,
    base::{
        actions::Mask,
        error::{ensure, invalid},
    },
};

pub(crate) fn require_action_values(has_action_values: bool) -> Result<()> {
    ensure!(
        has_action_values,
        "this agent learns state values, so it has no action values and no greedy action; in Python, use `state_values`"
    );
    Ok(())
}

/// Checks one observation and its mask, as they came from the user.
pub(crate) fn check_situation(
    spaces: &Spaces,
    needs_mask: bool,
    observation: &[f32],
    mask: Mask,
) -> Result<()> {
    spaces.observations.check(observation).map_err(|problem| invalid!("{problem}"))?;
    check_choice(spaces, needs_mask, observation, mask)
}

pub(crate) fn check_choice(
    spaces: &Spaces,
    needs_mask: bool,
    observation: &[f32],
    mask: Mask,
) -> Result<()> {
    ensure!(
        mask.is_some() || !needs_mask,
        "this agent was trained with action masks, so it needs a mask"
    );
    spaces.check_choice(observation, mask).map_err(|problem| invalid!("{problem}"))
}

/// Checks observations that follow each other, and the length of their masks.
pub(crate) fn check_batch(spaces: &Spaces, observations: &[f32], masks: Mask) -> Result<()> {
    let expected = spaces.observations.check_batch(observations)? * spaces.actions.n;
    let found = masks.map_or(expected, <[bool]>::len);
    ensure!(
        found == expected,
        "the masks have {found} entries, but these observations need {expected}"
    );
    Ok(())
}

/// As [`check_situation`], for observations that follow each other.
pub(crate) fn check_choices(
    spaces: &Spaces,
    needs_mask: bool,
    observations: &[f32],
    masks: Mask,
) -> Result<()> {
    check_batch(spaces, observations, masks)?;
    situations(spaces, observations, masks)
        .try_for_each(|(observation, mask)| check_choice(spaces, needs_mask, observation, mask))
}

/// Each observation of a checked batch, with its mask.
pub(super) fn situations<'a>(
    spaces: &Spaces,
    observations: &'a [f32],
    masks: Mask<'a>,
) -> impl Iterator<Item = (&'a [f32], Mask<'a>)> {
    let mut masks = masks.map(|masks| masks.chunks(spaces.actions.n));
    let rows = observations.chunks(spaces.observations.width());
    rows.map(move |observation| (observation, masks.as_mut().and_then(Iterator::next)))
}

pub(crate) fn require_one_number(spaces: &Spaces, method: &str) -> Result<()> {
    ensure!(!spaces.is_factored(), "a factored action is not one number; use `{method}_entries`");
    Ok(())
}

pub(crate) fn require_entries(spaces: &Spaces, indices: &[usize]) -> Result<()> {
    ensure!(
        indices.len() == spaces.entries(),
        "an action has {} indices, not {}",
        spaces.entries(),
        indices.len()
    );
    Ok(())
}
