//! How far a return is carried past an action that the valued policy might not have taken.

use super::Link;
use crate::base::settings::Correction;

/// The action that followed a transition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NextAction {
    pub value: f64,
    /// Its probability under the policy that is being valued.
    pub target_probability: f64,
    /// Its probability when it was taken.
    pub behaviour_probability: f64,
}

impl Link {
    /// With its return going on past `next`, as far as `correction` allows.
    #[inline]
    pub(super) fn continued(self, correction: Correction, next: NextAction) -> Self {
        let (trace_coefficient, baseline) = match correction {
            Correction::None => (1.0, self.value),
            Correction::Watkins => (f64::from(next.target_probability > 0.0), self.value),
            Correction::Tree => (next.target_probability, next.value),
            Correction::Retrace => {
                ((next.target_probability / next.behaviour_probability).min(1.0), next.value)
            }
        };
        Self { trace_coefficient, baseline, ..self }
    }
}
