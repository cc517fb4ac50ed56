//! How far a return is carried past an action that the valued policy might not have taken.

use super::Link;
use crate::settings::choice;

choice! {
    /// How a return of several steps allows for exploring actions.
    Correction {
        /// It does not: Sarsa(λ), or Peng's Q(λ).
        None = "none",
        /// The return is cut at an action that is not greedy.
        Watkins = "watkins",
        /// Tree backup: each step is weighted by its probability under the target policy.
        Tree = "tree",
        /// Retrace: each step is weighted by its importance ratio, capped at 1.
        Retrace = "retrace",
    }
}

/// The action that followed a transition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NextAction {
    pub value: f64,
    /// Its probability under the policy that is being valued.
    pub target_probability: f64,
    /// Its probability when it was taken.
    pub behaviour_probability: f64,
}

impl Correction {
    /// `link`, carrying the return on as far as this allows after `next`.
    pub(crate) fn carry(self, link: Link, next: NextAction) -> Link {
        let (carry, baseline) = match self {
            Self::None => (1.0, link.value),
            Self::Watkins => (f64::from(next.target_probability > 0.0), link.value),
            Self::Tree => (next.target_probability, next.value),
            Self::Retrace => {
                ((next.target_probability / next.behaviour_probability).min(1.0), next.value)
            }
        };
        Link { carry, baseline, ..link }
    }
}
