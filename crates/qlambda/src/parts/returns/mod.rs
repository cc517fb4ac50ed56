//! The arithmetic of targets. One recursion covers every method:
//!
//! `G[t] = R[t+1] + γ (V + λ c (G[t+1] − B))`
//!
//! where the backup gives the next state's value `V`, and the correction gives `c` and `B`.

mod backup;
mod correction;
mod munchausen;
mod objective;
mod task_stats;

pub(crate) use backup::{Backup, Expected, Max, NextStates, Sarsa, StateValue};
pub(crate) use correction::{cut_by_noise, rejoin_near_ties};
pub(crate) use munchausen::Munchausen;
pub(crate) use objective::{DISCOUNTS, FACTORED_DISCOUNTS, FIRST_DISCOUNT, Objective, Objectives};
pub(crate) use task_stats::TaskStats;

/// How far returns reach.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Horizon {
    /// A weighted mean of n-step returns, as the λ that follows each step but the last: of the
    /// weight on returns of more than k steps, the share on those of more than k + 1.
    Window(Vec<f64>),
    /// The λ-return, as far as the data goes.
    Unbounded(f64),
}

impl Horizon {
    pub fn steps(steps: usize, lambda: f64) -> Self {
        Self::Window(vec![lambda; steps - 1])
    }

    /// From pairs of n and the weight of the n-step return.
    pub fn compound(weights: &[(usize, f64)]) -> Self {
        let beyond =
            |steps: usize| weights.iter().filter(|(n, _)| *n > steps).map(|(_, w)| w).sum::<f64>();
        Self::Window(
            (1..).take_while(|&k| beyond(k) > 0.0).map(|k| beyond(k) / beyond(k - 1)).collect(),
        )
    }

    /// The most transitions in one return.
    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Window(lambdas) => Some(lambdas.len() + 1),
            Self::Unbounded(_) => None,
        }
    }
}

/// What one transition adds to a return.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Link {
    pub reward: f64,
    /// γ, or 0 after termination.
    pub discount: f64,
    /// `V`
    pub value: f64,
    /// `c`, which is 0 where the episode or the data ends.
    pub trace_coefficient: f64,
    /// `B`
    pub baseline: f64,
}

impl Link {
    pub fn one_step(self) -> f64 {
        self.reward + self.discount * self.value
    }

    /// The return from here, given the return from the next transition.
    pub fn back_up(self, lambda: f64, next_return: f64) -> f64 {
        self.reward
            + self.discount
                * (self.value + lambda * self.trace_coefficient * (next_return - self.baseline))
    }
}

/// The mean of `values` under `probabilities`; exact where the values that count are equal.
pub(crate) fn expectation(probabilities: &[f64], values: &[f64]) -> f64 {
    let mut terms = probabilities.iter().zip(values).filter(|(probability, _)| **probability > 0.0);
    let Some((_, &first)) = terms.next() else { return 0.0 };
    terms.fold(first, |mean, (probability, value)| mean + probability * (value - first))
}

/// The return from the first of `links`, over a [`Horizon::Window`].
pub(crate) fn window_return(links: &[Link], lambdas: &[f64]) -> f64 {
    let last =
        links.iter().take(lambdas.len()).take_while(|link| link.trace_coefficient != 0.0).count();
    let earlier = links[..last].iter().zip(lambdas).rev();
    earlier.fold(links[last].one_step(), |next, (link, &lambda)| link.back_up(lambda, next))
}

/// The λ-return from each of `links`, in one pass.
pub(crate) fn lambda_returns(links: &[Link], lambda: f64, returns: &mut [f64]) {
    let mut next = 0.0;
    for (link, slot) in links.iter().zip(returns).rev() {
        next = link.back_up(lambda, next);
        *slot = next;
    }
}
