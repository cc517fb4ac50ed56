//! Small tasks that each show one thing. The first four are from Sutton and Barto (2018).

use std::sync::Arc;

use rand::RngExt;

use super::{Env, MdpEnv, builtin::Arguments};
use crate::{Mdp, MdpRow, Result, base::random};

const MAX_STATES: usize = 100_000;

fn goes(state: usize, action: usize, next_state: usize, reward: f64) -> MdpRow {
    MdpRow { state, action, next_state, probability: 1.0, reward, terminated: false }
}

/// An ending leaves the observation as it was, so that there are only states with values.
fn ends(state: usize, action: usize, reward: f64) -> MdpRow {
    MdpRow { terminated: true, ..goes(state, action, state, reward) }
}

fn task(
    rows: impl IntoIterator<Item = MdpRow>,
    starts: &[usize],
    limit: Option<u64>,
) -> Result<MdpEnv> {
    let starts: Vec<_> = starts.iter().map(|&state| (state, 1.0)).collect();
    MdpEnv::new(Arc::new(Mdp::new(rows)?.with_starts(&starts)?), limit)
}

/// Actions go left and right from the middle. Leaving pays `left_reward` or 1.
pub(super) fn random_walk(arguments: &mut Arguments) -> Result<Box<dyn Env>> {
    let states = arguments.count("states", 19, MAX_STATES)?;
    let left_reward = arguments.get("left_reward", -1.0)?;
    let rows = (0..states).flat_map(|state| {
        let left =
            if state > 0 { goes(state, 0, state - 1, 0.0) } else { ends(state, 0, left_reward) };
        let right =
            if state + 1 < states { goes(state, 1, state + 1, 0.0) } else { ends(state, 1, 1.0) };
        [left, right]
    });
    Ok(Box::new(task(rows, &[states / 2], arguments.time_limit(None)?)?))
}

/// In state 0, action 0 goes left to state 1 and action 1 ends with nothing. Every action of
/// state 1 ends with a reward of mean -0.1 and deviation 1.
pub(super) fn maximization_bias(arguments: &mut Arguments) -> Result<Box<dyn Env>> {
    let gambles = (0..arguments.count("actions", 10, 10_000)?).map(|action| ends(1, action, -0.1));
    let rows = [goes(0, 0, 1, 0.0), ends(0, 1, 0.0)].into_iter().chain(gambles);
    Ok(Box::new(task(rows, &[0], arguments.time_limit(None)?)?.with_noise_in(1)))
}

/// Action 0 goes to one of the six upper states, and action 1 to the lower one. No rewards.
pub(super) fn baird(arguments: &mut Arguments) -> Result<Box<dyn Env>> {
    let rows = (0..7).flat_map(|state| {
        let dashed = (0..6)
            .map(move |upper| MdpRow { probability: 1.0 / 6.0, ..goes(state, 0, upper, 0.0) });
        dashed.chain([goes(state, 1, 6, 0.0)])
    });
    Ok(Box::new(task(rows, &[0, 1, 2, 3, 4, 5, 6], arguments.time_limit(Some(1000))?)?))
}

/// A leads to B or C by a coin flip. B ends with 1 and C with 0.
pub(super) fn a_split(arguments: &mut Arguments) -> Result<Box<dyn Env>> {
    let half = |next_state| MdpRow { probability: 0.5, ..goes(0, 0, next_state, 0.0) };
    let rows = [half(1), half(2), ends(1, 0, 1.0), ends(2, 0, 0.0)];
    Ok(Box::new(task(rows, &[0], arguments.time_limit(None)?)?))
}

/// State 0 pays 1 and leads to state 1, which pays nothing and never leaves.
pub(super) fn two_state(arguments: &mut Arguments) -> Result<Box<dyn Env>> {
    let rows = [goes(0, 0, 1, 1.0), goes(1, 0, 1, 0.0)];
    Ok(Box::new(task(rows, &[0], arguments.time_limit(Some(2))?)?))
}

/// One action of each state leads on and the other back. Reaching the end pays 1, and the time
/// limit leaves no room for a mistake. Which action leads on is drawn for each state, so that
/// repeating one does not solve it. `shaping` is paid for each step on and taken for each back.
pub(super) fn chain(arguments: &mut Arguments) -> Result<Box<dyn Env>> {
    let length = arguments.count("length", 10, MAX_STATES)?;
    let mut layout = random::stream(arguments.get("layout_seed", 0)?, "chain layout");
    let shaping = arguments.get("shaping", 0.0)?;
    let rows = (0..length).flat_map(|state| {
        let on = usize::from(layout.random::<bool>());
        let forward = if state + 1 < length {
            goes(state, on, state + 1, shaping)
        } else {
            ends(state, on, 1.0)
        };
        [
            forward,
            goes(state, 1 - on, state.saturating_sub(1), if state > 0 { -shaping } else { 0.0 }),
        ]
    });
    let env = task(rows, &[0], arguments.time_limit(Some(length as u64))?)?;
    Ok(Box::new(if shaping == 0.0 { env.with_threshold(1.0) } else { env }))
}
