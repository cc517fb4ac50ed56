//! Checks what each part says that it needs against the method that the settings describe.

use super::{Planner, method::Method};
use crate::{
    Result,
    base::{
        error::ensure,
        need::Need,
        settings::{Backup, Correction, Double, Exploration, Gradient, Head, Source, Traces},
    },
};

impl Planner<'_> {
    /// `part` names the setting that chose the part.
    pub(super) fn require(&self, part: &str, needs: &[Need], method: &Method) -> Result<()> {
        for need in needs {
            let (is_met, what) = match need {
                Need::Network => (self.is_network(), "a network"),
                Need::Samples => (
                    method.source != Source::Model,
                    "updates on samples, and source = \"model\" plans instead; set source = \"online\", or name an agent such as q-learning",
                ),
                Need::SampledOutcomes => (
                    !method.uses_model,
                    "the outcome that happened, so it cannot be combined with `use_model`",
                ),
                Need::FreshTargets => (
                    !method.caches_targets(),
                    "targets that are computed for each update: online, or from replay with a number of `n_steps`",
                ),
                Need::SingleBootstrap => (
                    method.has_single_bootstrap(),
                    "returns with one bootstrap: one step or plain `n_steps`",
                ),
                Need::NoCorrection => {
                    (method.correction == Correction::None, "correction = \"none\"")
                }
                Need::Sequences => (
                    matches!(method.source, Source::Replay | Source::Rollout | Source::Dataset),
                    "source = \"replay\" or \"rollout\", as in the agents auto, dqn, dqn-lambda and pqn",
                ),
                Need::OneNetwork => (
                    self.is_network() && self.has_one_estimator(method),
                    "one network: approximator = \"network\", and no twins, Thompson sampling or `actors`",
                ),
                Need::ForwardView => (
                    method.traces == Traces::None,
                    "a method with no traces; set traces = \"none\"",
                ),
                Need::SemiGradient => (
                    method.gradient == Gradient::Semi,
                    "gradient = \"semi\", not the residual gradient",
                ),
                Need::PlainNetwork => (
                    self.is_plain_network(method),
                    "one network (no twins or Thompson sampling) with head = \"scalar\", backup = \"max\" and `popart`, and no `count_bonus`, `munchausen`, `initial_value` or `actors`",
                ),
                Need::GreedyTargets => (
                    self.has_greedy_targets(method),
                    "head = \"scalar\" and backup = \"max\", with no `double`, retrace, `munchausen`, `count_bonus`, `policy`, noise or Thompson sampling, as in the agents auto, dqn, dqn-lambda and pqn",
                ),
                Need::NextAction => (
                    method.source != Source::Dataset,
                    "the next actions and their probabilities, which a dataset does not hold",
                ),
                // The learner can always give these.
                Need::NextPolicy | Need::NextAtoms | Need::CurrentValues => continue,
            };
            ensure!(is_met, "{part} needs {what}");
        }
        Ok(())
    }

    fn has_greedy_targets(&self, method: &Method) -> bool {
        let wanted = &self.wanted;
        (method.backup, method.double) == (Some(Backup::Max), Double::Off)
            && method.correction != Correction::Retrace
            && !(self.explores_by(Exploration::Thompson) || self.explores_by(Exploration::Noisy))
            && wanted.head.is_none_or(|head| head == Head::Scalar)
            && [wanted.count_bonus, wanted.munchausen.map(|share| share.0)]
                .into_iter()
                .flatten()
                .all(|number| number == 0.0)
    }

    fn has_one_estimator(&self, method: &Method) -> bool {
        method.double != Double::Twin
            && !self.explores_by(Exploration::Thompson)
            && self.wanted.actors <= Some(1)
    }

    fn is_plain_network(&self, method: &Method) -> bool {
        let wanted = &self.wanted;
        let numbers =
            [wanted.count_bonus, wanted.munchausen.map(|share| share.0), wanted.initial_value];
        (method.backup, wanted.popart) == (Some(Backup::Max), Some(true))
            && self.has_one_estimator(method)
            && wanted.head.is_none_or(|head| head == Head::Scalar)
            && numbers.into_iter().flatten().all(|number| number == 0.0)
    }
}

/// A setting as users write it, for [`Planner::require`].
pub(super) fn written(key: &str, value: impl crate::base::settings::Setting) -> String {
    format!("{key} = {}", value.to_value())
}
