//! Plans a network's head, and the scale of its outputs.

use super::{Planner, take, target::Returns};
use crate::{
    Result,
    approximator::{Categorical, Head, HeadKind, Quantiles, Rescaling},
    error::ensure,
    learner::Rule,
    settings::{self, Traces},
};

impl Planner<'_> {
    pub(super) fn is_distributional(&self) -> bool {
        self.is_network() && self.wanted.head.is_some_and(|head| head != settings::Head::Scalar)
    }

    pub(super) fn head(&mut self, actions: usize, returns: &Returns, rule: &Rule) -> Result<Head> {
        let kind = match take!(self.head, settings::Head::Scalar) {
            settings::Head::Scalar => HeadKind::Scalar,
            settings::Head::Quantile => HeadKind::Quantile(Quantiles {
                count: take!(self.atoms, 32),
                kappa: take!(self.kappa, 0.0) as f32,
            }),
            settings::Head::Categorical => {
                if rule.clips_rewards && self.wanted.v_min.or(self.wanted.v_max).is_none() {
                    (self.wanted.v_min, self.wanted.v_max) = (Some(-10.0), Some(10.0));
                }
                let (low, high) = (take!(self.v_min), take!(self.v_max));
                ensure!(
                    low.zip(high).is_none_or(|(low, high)| (low as f32) < high as f32),
                    "`v_min` must be below `v_max`"
                );
                ensure!(
                    rule.gamma < 1.0 || low.and(high).is_some(),
                    "with gamma = 1 the rewards do not bound the returns, so a categorical head needs `v_min` and `v_max`"
                );
                HeadKind::Categorical(Categorical::new(
                    take!(self.atoms, 51),
                    low.map(|low| low as f32),
                    high.map(|high| high as f32),
                ))
            }
        };
        ensure!(
            !rule.distributional
                || (rule.has_single_bootstrap()
                    && !returns.are_cached()
                    && !rule.residual
                    && !rule.use_model),
            "a distribution is backed up through one bootstrap, so its head needs one step or plain `n_steps`, learned online or from replay, with no model and no residual gradient"
        );
        Ok(Head { kind, actions, dueling: rule.backup.is_some() && take!(self.dueling, false) })
    }

    pub(super) fn rescaling(&mut self, head: &Head, traces: Traces) -> Result<Rescaling> {
        if matches!(head.kind, HeadKind::Categorical(_)) {
            return Ok(Rescaling::Never);
        }
        if take!(self.popart, false) {
            ensure!(
                traces == Traces::None,
                "Pop-Art rescales the weights that a trace has already measured, so it takes no traces; use `scale_rewards`"
            );
            return Ok(Rescaling::POPART);
        }
        Ok(if take!(self.scale_rewards, false) {
            Rescaling::Returns(Default::default())
        } else {
            Rescaling::Never
        })
    }
}
