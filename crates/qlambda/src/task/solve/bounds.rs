//! Runs policy iteration until a bound on its error is proved to meet the tolerance.

use std::{borrow::Cow, mem::replace};

use super::{
    Counter, Found, NO_CHOICE,
    backup::Span,
    policy_iteration::{Iteration, Stop},
    tolerance::Tolerance,
};
use crate::{Error, Result};

/// With no discount, the first aim is an error that would do for episodes of this many steps.
const LIKELY_STEPS: f64 = 1e4;

/// `endless` words the error for a state from which a cycle gains for ever.
pub fn converge(
    mut iteration: Iteration,
    mut tolerance: Tolerance,
    counter: &mut Counter,
    endless: impl Fn(usize) -> Error,
) -> Result<Found> {
    let rewards = Span::of(&iteration.rewards).largest_size().min(1.0);
    let unit =
        if iteration.gamma < 1.0 { 0.5 - iteration.gamma / 2.0 } else { rewards / LIKELY_STEPS };
    let mut needed = tolerance.target * unit;
    loop {
        let stop = iteration.run(needed, Some(unit), counter)?;
        if let Stop::Endless(state) = stop {
            return Err(endless(state));
        }
        let (values, error) = (iteration.rounded_values(), iteration.survey.error);
        let bounded = if iteration.is_average() { iteration.gains.clone() } else { values.clone() };
        let rounding = f64::EPSILON * Span::of(&bounded).largest_size();
        let proof = distance(&mut iteration, counter)?;
        let bound = proof.ok().map(|distance| distance + rounding);
        let is_met = |tolerance: Tolerance| bound.is_some_and(|bound| bound <= tolerance.target);
        if is_met(tolerance) {
            tolerance.follow(bounded.into_iter(), || 2.0 * rounding);
        }
        if is_met(tolerance) || stop != Stop::Enough || error == 0.0 || counter.is_spent() {
            return Ok(Found {
                values,
                gains: iteration.gains,
                choices: iteration.choices,
                error_bound: bound,
                is_unsettled: proof.is_err_and(|stop| !matches!(stop, Stop::Endless(_))),
                was_cut_short: counter.is_spent() && !is_met(tolerance),
            });
        }
        needed = error * bound.map_or(1e-3, |bound| tolerance.target / bound / 4.0);
    }
}

/// How far the values, or for the average the gains, can be from the best and from the policy's.
/// The inner error says how a proof came to fail.
fn distance(iteration: &mut Iteration, counter: &mut Counter) -> Result<Result<f64, Stop>> {
    let (mdp, error) = (iteration.mdp, iteration.survey.error);
    if iteration.gamma < 1.0 {
        return Ok(Ok(error / (1.0 - iteration.gamma)));
    } else if !iteration.is_average() || mdp.has_instant_choices() {
        // Factors can follow bonuses of very different sizes, which give a far smaller bound where
        // the largest errors are in states that are seldom visited.
        if iteration.is_direct()
            && let Ok(distance) = accumulate(iteration, 1e-14, counter)?
        {
            return Ok(Ok(distance));
        }
        return accumulate(iteration, 1.0, counter);
    }
    // No policy earns over the gain by more than the largest advantage for a unit of time, and
    // this one not under it by more than its least (Odoni, 1969).
    let rates =
        excesses(iteration).enumerate().map(|(choice, excess)| excess / mdp.duration(choice));
    Ok(Ok(rates.fold(0.0, f64::max)))
}

/// By choice, the most that its advantage can be, or for the policy's own the size of that.
fn excesses<'a>(iteration: &'a Iteration) -> impl Iterator<Item = f64> + 'a {
    (0..iteration.mdp.states()).flat_map(move |state| {
        iteration.mdp.choices(state).map(move |choice| {
            let (advantage, noise) = iteration.advantage(state, choice);
            noise
                + if iteration.choices[state] as usize == choice {
                    advantage.abs()
                } else {
                    advantage
                }
        })
    })
}

/// Solves the same model with the excesses as rewards, each with a bonus that covers the error of
/// this second solution. Added to the first, it gives values that every backup lowers.
/// Each state's bonus follows its own excess, but is at least the share `least` of the largest.
fn accumulate(
    iteration: &mut Iteration,
    least: f64,
    counter: &mut Counter,
) -> Result<Result<f64, Stop>> {
    let (mdp, least) = (iteration.mdp, least * iteration.survey.error.max(1e-200));
    let mut rewards = Vec::from_iter(excesses(iteration));
    let mut bonuses = Vec::with_capacity(rewards.len());
    for state in 0..mdp.states() {
        let own = &rewards[mdp.choices(state)];
        bonuses.resize(bonuses.len() + own.len(), own.iter().copied().fold(least, f64::max) / 2.0);
    }
    rewards.iter_mut().zip(&bonuses).for_each(|(reward, bonus)| *reward += bonus);
    let (values, gains) =
        (vec![[0.0; 2]; iteration.values.len()], vec![0.0; iteration.gains.len()]);
    let (choices, survey) = (iteration.choices.clone(), iteration.survey);
    let rewards = replace(&mut iteration.rewards, Cow::Owned(rewards));
    let (values, gains) =
        (replace(&mut iteration.values, values), replace(&mut iteration.gains, gains));

    let stop = iteration.run(Span::of(&bonuses).low / 2.0, None, counter)?;
    let sums =
        if iteration.is_average() { iteration.gains.clone() } else { iteration.rounded_values() };
    let live = sums.iter().zip(&choices).filter(|(_, choice)| **choice != NO_CHOICE);
    let largest = live.fold(0.0, |largest, (sum, _)| sum.max(largest));
    let is_proved = excesses(iteration).zip(bonuses).all(|(excess, bonus)| excess < 0.9 * bonus);

    (iteration.rewards, iteration.values, iteration.gains) = (rewards, values, gains);
    iteration.survey = survey;
    iteration.restore(choices);
    Ok(if is_proved { Ok(largest) } else { Err(stop) })
}
