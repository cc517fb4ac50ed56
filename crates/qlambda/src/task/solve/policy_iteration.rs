//! Policy iteration, for every criterion with no horizon.
//!
//! It works on *advantages*: what one backup by a choice would add to its state's value. They are
//! summed from differences between values that are held to twice the usual precision. Rounding
//! then grows with those differences and not with the values, which on a slow chain are far larger.

use std::borrow::Cow;

use super::{
    Counter, NO_CHOICE, OVERFLOW,
    backup::{Span, expected},
    components::trapped,
    linear::{LEAK, Matrix, Side, System, Way},
};
use crate::{Mdp, Result, base::error::ensure};

/// The share of its residual that an iterative evaluation leaves while the policy still changes.
const ROUGH: f64 = 1e-2;
/// Early policies may keep the chain far from its end for longer than an iterative evaluation can
/// follow. A leak cuts that short, and shrinks whenever the policy stays.
const FIRST_LEAK: f64 = 1.0 / (1 << 17) as f64;
const LEAK_STEP: f64 = 1.0 / 256.0;
/// From this iteration on, a policy is improved only once its evaluation can get no better.
const CAREFUL_FROM: u64 = 100;
/// Evaluations of one policy that gain little, after which rounding is taken to be the cause.
const STALLS: i32 = 6;
/// The same for iterations near rounding with no smaller error, where ties may swap for ever.
const PATIENCE: u64 = 10;

/// The advantages of all choices, in brief.
#[derive(Clone, Copy, Default)]
pub struct Survey {
    /// No advantage is above this, and none of the policy's is below its negative.
    pub error: f64,
    /// The largest size among the policy's advantages that are more than rounding.
    residual: f64,
    /// The largest of their roundings.
    noise: f64,
    /// The most that another choice surely gains.
    improvement: f64,
}

/// Why the iteration stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Enough,
    Rounding,
    OutOfIterations,
    /// A better policy would circle for ever through this state, with no ending and no time passing.
    Endless(usize),
}

pub struct Iteration<'a> {
    pub mdp: &'a Mdp,
    pub gamma: f64,
    pub rewards: Cow<'a, [f64]>,
    /// Each is the sum of its two parts. As many zeros follow, for the outcomes that end.
    pub values: Vec<[f64; 2]>,
    pub choices: Vec<u32>,
    /// For the average: the state of each one's set whose value stays 0, and each one's gain.
    references: &'a [u32],
    pub gains: Vec<f64>,
    pub survey: Survey,
    /// By choice, less their rounding, and 0 for the policy's own.
    advantages: Vec<f64>,
    /// By state, the policy's advantages.
    residuals: Vec<f64>,
    /// The policy's equations.
    system: Option<System>,
    way: Way,
    leak: f64,
    /// For the average, about how long it takes from each state to its reference.
    times: Vec<f64>,
}

impl<'a> Iteration<'a> {
    /// With `gamma` 1, `choices` must end every episode. With `references` the criterion is the
    /// average, and time must pass instead.
    pub fn new(mdp: &'a Mdp, gamma: f64, choices: Vec<u32>, references: &'a [u32]) -> Self {
        Self {
            mdp,
            gamma,
            rewards: Cow::Borrowed(&mdp.choice_reward),
            values: vec![[0.0; 2]; 2 * mdp.states()],
            choices,
            references,
            gains: vec![0.0; references.len()],
            survey: Survey::default(),
            advantages: vec![0.0; mdp.choice_reward.len()],
            residuals: vec![0.0; mdp.states()],
            system: None,
            way: Way::default(),
            leak: LEAK.max(FIRST_LEAK - (1.0 - gamma)),
            times: vec![0.0; references.len()],
        }
    }

    pub fn is_average(&self) -> bool {
        !self.references.is_empty()
    }

    pub fn is_direct(&self) -> bool {
        self.system.as_ref().is_some_and(System::is_direct)
    }

    pub fn rounded_values(&self) -> Vec<f64> {
        self.values[..self.mdp.states()].iter().map(|value| value[0]).collect()
    }

    /// With the most that rounding can have changed it, in the sums and in the probabilities.
    #[inline(always)]
    pub fn advantage(&self, state: usize, choice: usize) -> (f64, f64) {
        let (mdp, [high, low]) = (self.mdp, self.values[state]);
        let outcomes = mdp.outcome_range(choice);
        let (mut change, mut size, terms) = (0.0, 0.0, outcomes.len() + 6);
        for (&next, chance) in
            mdp.successors[outcomes.clone()].iter().zip(&mdp.probabilities[outcomes])
        {
            let [next_high, next_low] = self.values[next as usize];
            let term = chance * ((next_high - high) + (next_low - low));
            (change, size) = (change + term, size + term.abs());
        }
        let due = match self.gains.get(state) {
            Some(gain) => gain * mdp.duration(choice),
            None => (1.0 - self.gamma) * high,
        };
        let reward = self.rewards[choice];
        size += reward.abs() + due.abs() + f64::EPSILON * high.abs();
        (reward - due + self.gamma * change, terms as f64 * f64::EPSILON * size)
    }

    /// Iterates until the survey's error is at most `needed`. `unit` is the error that makes a value
    /// wrong by about 1, if these are the values that the user will see.
    pub fn run(&mut self, needed: f64, unit: Option<f64>, counter: &mut Counter) -> Result<Stop> {
        let (mut least_error, mut since_least) = (f64::INFINITY, 0);
        let (mut least_residual, mut stalls, mut is_checking) = (f64::INFINITY, 0, false);
        // A value of 0 has no rounding, and would be corrected without end.
        let negligible =
            f64::EPSILON * (f64::EPSILON * Span::of(&self.rewards).largest_size()).min(needed);
        for round in 0.. {
            let Survey { error, residual, noise, improvement } = self.take_survey(negligible);
            ensure!(error.is_finite(), "{OVERFLOW}");
            unit.inspect(|unit| counter.report(error / unit));
            // With factors at hand the last digits cost little. An episode sums the errors of all its
            // states, so there each one's are worth having.
            let is_cheap = self.is_direct();
            let is_local = is_cheap && self.gamma == 1.0 && !self.is_average() && stalls < 2;
            let is_exact = residual <= if is_local { 0.0 } else { noise };
            let polishes = is_cheap && !is_exact && stalls == 0 && unit.is_some();
            if error <= needed && !polishes {
                return Ok(Stop::Enough);
            } else if counter.is_spent() {
                return Ok(Stop::OutOfIterations);
            }
            since_least =
                if error < least_error || error > 1e6 * noise { 0 } else { since_least + 1 };
            least_error = least_error.min(error);
            stalls += i32::from(residual > least_residual / 4.0 && (is_cheap || self.leak == LEAK));
            least_residual = least_residual.min(residual);

            let is_better = improvement > 2.0 * (residual + noise) && error > needed;
            let is_ready = residual <= noise
                || stalls > 0
                || (1..CAREFUL_FROM).contains(&round) && !is_checking;
            let mut has_changed = false;
            if is_ready && is_better && since_least < PATIENCE {
                let before = self.choices.clone();
                self.improve(2.0 * noise, round);
                let endless = self.undo_endless(&before);
                if let Some(state) = endless.filter(|_| residual <= noise) {
                    return Ok(Stop::Endless(state));
                }
                (has_changed, is_checking) = (self.choices != before, endless.is_some());
                for state in (0..before.len()).filter(|&state| self.choices[state] != before[state])
                {
                    self.residuals[state] = self.advantage(state, self.choices[state] as usize).0;
                }
            }
            let reduction = if has_changed || round == 0 {
                ROUGH
            } else {
                (needed.max(noise / 2.0) / residual / 8.0).clamp(1e-6, 0.1)
            };
            if has_changed {
                (self.system, least_residual, stalls) = (None, f64::INFINITY, 0);
            } else if is_exact || stalls >= STALLS || since_least >= PATIENCE {
                return Ok(Stop::Rounding);
            } else if round > 0 {
                self.leak = LEAK.max(self.leak * LEAK_STEP);
            }
            // An evaluation stalls where episodes are so long that the leak ends them first.
            let leak = if stalls == 0 {
                self.leak
            } else {
                (0..stalls).fold(LEAK, |leak, _| leak * LEAK_STEP)
            };
            self.evaluate(reduction, leak, counter)?;
            counter.tick()?;
        }
        unreachable!("the rounds have no end")
    }

    /// Goes back to an earlier policy.
    pub fn restore(&mut self, choices: Vec<u32>) {
        if choices != self.choices {
            (self.choices, self.system) = (choices, None);
        }
    }

    fn take_survey(&mut self, negligible: f64) -> Survey {
        let (mut survey, mut total) = (Survey::default(), 0.0);
        let raise = |most: &mut f64, other: f64| *most = if other > *most { other } else { *most };
        for state in 0..self.mdp.states() {
            for choice in self.mdp.choices(state) {
                let (advantage, noise) = self.advantage(state, choice);
                if choice == self.choices[state] as usize {
                    // Most rounding is well below its bound, and correcting for that would only stir it up.
                    let counts = |share: f64| {
                        if advantage.abs() > share * noise + negligible { advantage } else { 0.0 }
                    };
                    (self.residuals[state], self.advantages[choice]) = (counts(1.0 / 16.0), 0.0);
                    raise(&mut survey.error, advantage.abs() + noise);
                    raise(&mut survey.residual, counts(1.0).abs());
                    raise(&mut survey.noise, noise);
                    total += noise;
                } else {
                    self.advantages[choice] = advantage - noise;
                    raise(&mut survey.error, advantage + noise);
                    raise(&mut survey.improvement, advantage - noise);
                }
            }
        }
        // A comparison passes over NaN, and a sum does not.
        self.survey = Survey { error: survey.error + 0.0 * total, ..survey };
        self.survey
    }

    /// Takes the best choice wherever it gains over `threshold`, and over twice the state's residual.
    /// A better choice is often seen only next to where it is already taken, so later rounds
    /// carry the gains on by sweeps.
    fn improve(&mut self, threshold: f64, round: u64) {
        let (mdp, states) = (self.mdp, self.mdp.states());
        let sweeps = if round < 6 { 0 } else { (round / 3 * 2).min(64) };
        let mut raises = vec![0.0; 2 * states];
        for sweep in 0..=sweeps {
            let mut has_changed = false;
            for offset in 0..states {
                let state = if sweep % 2 == 0 { offset } else { states - 1 - offset };
                let held = self.choices[state] as usize;
                let (mut kept, mut best) = (0.0, (f64::NEG_INFINITY, held));
                for choice in mdp.choices(state) {
                    let later = if sweeps == 0 { 0.0 } else { expected(mdp, choice, &raises) };
                    let raise = self.advantages[choice] + self.gamma * later;
                    kept = if choice == held { raise } else { kept };
                    best = if raise > best.0 { (raise, choice) } else { best };
                }
                if best.0 > kept + threshold + 2.0 * self.residuals[state].abs() + 1e-12 * kept {
                    (kept, self.choices[state], has_changed) = (best.0, best.1 as u32, true);
                }
                if sweeps > 0 {
                    raises[state] = kept;
                }
            }
            if !has_changed {
                break;
            }
        }
    }

    /// Gives back their choices `before` to the states that the policy would trap, and names one.
    fn undo_endless(&mut self, before: &[u32]) -> Option<usize> {
        let (mdp, choices, is_average) = (self.mdp, &self.choices, self.is_average());
        if self.gamma < 1.0 || is_average && !mdp.has_instant_choices() {
            return None;
        }
        let stops = |state: usize| {
            choices[state] == NO_CHOICE || is_average && mdp.duration(choices[state] as usize) > 0.0
        };
        let states = trapped(mdp, |state, choice| choices[state] as usize == choice, stops);
        states.iter().for_each(|&state| self.choices[state] = before[state]);
        states.first().copied()
    }

    /// Corrects the values, and the gains, for the policy's residuals.
    fn evaluate(&mut self, reduction: f64, leak: f64, counter: &mut Counter) -> Result<()> {
        let mut system =
            self.system.take().unwrap_or_else(|| System::new(self.matrix(), Side::Right, self.way));
        let mut corrections = system.solve(&self.residuals, reduction, leak, counter)?;
        if self.is_average() {
            self.correct_gains(&mut corrections, &mut system, reduction, leak, counter)?;
        }
        for (value, correction) in self.values.iter_mut().zip(corrections) {
            let [high, low] = two_sum(value[0], correction);
            *value = two_sum(high, low + value[1]);
        }
        (self.way, self.system) = (system.way, Some(system));
        Ok(())
    }

    /// Raises each gain by just so much that its reference keeps its value.
    fn correct_gains(
        &mut self,
        corrections: &mut [f64],
        system: &mut System,
        reduction: f64,
        leak: f64,
        counter: &mut Counter,
    ) -> Result<()> {
        let rises = |times: &[f64]| -> Vec<f64> {
            self.references
                .iter()
                .map(|&at| corrections[at as usize] / times[at as usize])
                .collect()
        };
        let duration = |&choice: &u32| {
            if choice == NO_CHOICE { 1.0 } else { self.mdp.duration(choice as usize) }
        };
        let durations = Vec::from_iter(self.choices.iter().map(duration));
        // An earlier policy's times do while their error, times the rise, is little beside the residual.
        let left = system.residual(&durations, &self.times, leak);
        let harm: f64 = left
            .iter()
            .zip(rises(&self.times))
            .map(|(left, rise)| (left * rise) * (left * rise))
            .sum();
        let size: f64 = self.residuals.iter().map(|residual| residual * residual).sum();
        let allowed = if system.is_direct() { 1e-9 } else { reduction } * (size / harm).sqrt();
        if allowed < 1.0 || allowed.is_nan() {
            self.times = system.solve(
                &durations,
                if allowed > reduction { allowed.min(ROUGH) } else { reduction },
                leak,
                counter,
            )?;
        }
        for (state, rise) in
            rises(&self.times).into_iter().enumerate().filter(|(_, rise)| rise.is_finite())
        {
            self.gains[state] += rise;
            corrections[state] -= rise * self.times[state];
        }
        Ok(())
    }

    fn matrix(&self) -> Matrix {
        let is_reference = |state: usize| self.references.get(state) == Some(&(state as u32));
        let loss = |state| if is_reference(state) { 1.0 } else { 1.0 - self.gamma };
        policy_matrix(self.mdp, &self.choices, self.gamma, loss)
    }
}

/// I − γP, where each state also loses `loss`. One with no choice loses everything.
pub fn policy_matrix(
    mdp: &Mdp,
    choices: &[u32],
    gamma: f64,
    loss: impl Fn(usize) -> f64,
) -> Matrix {
    let states = mdp.states();
    let entries = mdp.successors.len().div_ceil(mdp.choice_action.len().max(1)) * states;
    let mut matrix = Matrix::with_capacity(states, entries.min(mdp.successors.len()));
    for (state, &choice) in choices.iter().enumerate() {
        if choice == NO_CHOICE {
            matrix.close_row(1.0);
            continue;
        }
        let mut loss = loss(state);
        for outcome in mdp.outcome_range(choice as usize) {
            match (mdp.successors[outcome] as usize, gamma * mdp.probabilities[outcome]) {
                (next, weight) if next < states => matrix.push(next, weight),
                (_, weight) => loss += weight,
            }
        }
        matrix.close_row(loss);
    }
    matrix
}

/// A rounded sum, and what the rounding dropped.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> [f64; 2] {
    let sum = a + b;
    let b_part = sum - a;
    [sum, (a - (sum - b_part)) + (b - b_part)]
}
