//! What modified policy iteration does between two exact backups.

use super::{
    NO_CHOICE,
    backup::{Span, sweep_in_place},
    chain::{Chain, Order},
};
use crate::Mdp;

const MAX_JACOBI_PAIRS: usize = 12;
/// Gauss-Seidel sweeps come in runs, and the last two runs of an evaluation show its trend.
const SWEEPS_PER_RUN: i32 = 8;
const RUNS: usize = 6;
/// Iterations with no progress, after which extrapolation is given up.
const EXTRAPOLATION_PATIENCE: u64 = 16;

pub(super) struct Accelerator<'a> {
    mdp: &'a Mdp,
    gamma: f64,
    /// The model's common width.
    width: usize,
    chain: Chain<'a>,
    order: Order,
    iterations: u64,
    least_width: f64,
    /// Stops counting at the patience, so that extrapolation stays off.
    iterations_since_least: u64,
}

impl<'a> Accelerator<'a> {
    pub fn new(mdp: &'a Mdp, gamma: f64, width: usize) -> Self {
        let chain = Chain::new(mdp, gamma);
        Self {
            mdp,
            gamma,
            width,
            chain,
            order: Order::Jacobi,
            iterations: 0,
            least_width: f64::INFINITY,
            iterations_since_least: 0,
        }
    }

    /// Moves `values` toward those of the greedy policy `choices`. `next` is their backup, which
    /// changed them by `changes`, and `needed` is the share of that span which would be enough.
    pub fn advance(
        &mut self,
        values: &mut [f64],
        next: &mut [f64],
        choices: &[u32],
        changes: Span,
        needed: f64,
    ) {
        let (mdp, gamma, unit) = (self.mdp, self.gamma, changes.width());
        let restarts = self.watch_progress(unit);
        // From the lower bound every step is upward, which is what makes the method converge.
        // Later the values are only raised, since rounding would be magnified by 1/(1 − γ).
        let lift = if restarts { changes.low } else { changes.low.max(0.0) } / (1.0 - gamma);
        let changed = self.chain.load(self.order, choices, |state| {
            // Where the episode may end, less of the lift comes back from the next state.
            let lost = if mdp.can_end && lift != 0.0 {
                gamma * ending_chance(mdp, choices[state])
            } else {
                0.0
            };
            (next[state] - values[state] - (1.0 - gamma + lost) * lift) / unit
        });
        match self.order {
            // While many choices still change, an exact evaluation is wasted.
            Order::Jacobi => self.evaluate_jacobi(
                (changed as f64 / mdp.states() as f64).clamp(1e-5, 0.1).max(needed / 2.0),
            ),
            Order::GaussSeidel => self.evaluate_gauss_seidel(),
        }
        for (state, _) in choices.iter().enumerate().filter(|(_, choice)| **choice != NO_CHOICE) {
            values[state] += lift + unit * f64::from(self.chain.correction(state));
        }
        if self.order == Order::GaussSeidel {
            // A better action is only seen next to where it is already taken. Sweeps in place
            // carry that news far, and each direction carries half of it.
            sweep_in_place(mdp, gamma, values, next, true, self.width);
            sweep_in_place(mdp, gamma, next, values, false, self.width);
        }
    }

    /// Says whether the values must be lowered to their bound: at first, and when extrapolation,
    /// which has no guarantee, is given up.
    fn watch_progress(&mut self, width: f64) -> bool {
        self.iterations += 1;
        // As the policy changes, a model that mixed slowly may come to mix quickly.
        if self.iterations >= 32 && self.iterations.is_power_of_two() {
            self.order = Order::Jacobi;
        }
        if self.iterations_since_least == EXTRAPOLATION_PATIENCE {
            return false;
        }
        // The span grows for a while at the start, as the policy takes shape.
        let is_least = width < self.least_width || self.iterations <= 4;
        (self.least_width, self.iterations_since_least) =
            if is_least { (width, 0) } else { (self.least_width, self.iterations_since_least + 1) };
        self.iterations == 1 || self.iterations_since_least == EXTRAPOLATION_PATIENCE
    }

    /// Sweeps until the span of the changes is down to `share`, or is seen to shrink too slowly.
    fn evaluate_jacobi(&mut self, share: f64) {
        let (mut before, mut width) = (1.0, 1.0);
        // In place, a sweep does the work of two, and extrapolation at least doubles that again.
        let slow = (0..16).fold(1.0, |power, _| power * self.gamma);
        for pair in 0..MAX_JACOBI_PAIRS {
            let changes = self.chain.sweep_jacobi_twice();
            (before, width) =
                (width, if self.mdp.can_end { changes.with(0.0) } else { changes }.width());
            // The exact backup that follows is one more sweep.
            if width * (width / before).sqrt() <= share {
                return;
            } else if pair >= 3 && width / before > slow {
                break;
            }
        }
        if width / before > slow {
            self.order = Order::GaussSeidel;
        }
    }

    fn evaluate_gauss_seidel(&mut self) {
        let (chain, states) = (&self.chain, self.mdp.states());
        let run = || (0..SWEEPS_PER_RUN).for_each(|_| chain.sweep_gauss_seidel());
        (2..RUNS).for_each(|_| run());
        let [first, second] = [(); 2].map(|()| {
            let before: Vec<f32> = (0..states).map(|state| chain.correction(state)).collect();
            run();
            before
        });
        if self.iterations_since_least == EXTRAPOLATION_PATIENCE {
            return;
        }
        // Aitken's method: where the changes shrink geometrically, add the rest of the series.
        let slowest =
            (0..2 * SWEEPS_PER_RUN).fold(1.0, |power, _| power * self.gamma as f32).min(0.95);
        for (state, (first, second)) in first.into_iter().zip(second).enumerate() {
            let third = chain.correction(state);
            let ratio = (third - second) / (second - first);
            if ratio > 0.0 {
                let ratio = ratio.min(slowest);
                chain.set_correction(state, third + (third - second) * ratio / (1.0 - ratio));
            }
        }
    }
}

fn ending_chance(mdp: &Mdp, choice: u32) -> f64 {
    let outcomes = if choice == NO_CHOICE { 0..0 } else { mdp.outcome_range(choice as usize) };
    outcomes
        .filter(|&outcome| mdp.successors[outcome] as usize >= mdp.states())
        .map(|outcome| mdp.probabilities[outcome])
        .sum()
}
