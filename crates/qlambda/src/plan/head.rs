//! Plans a network's head, and the scale of its outputs.

use super::{Planner, take, target::Returns};
use crate::{
    Result,
    approximator::{Head, HeadOptions, Rescaling},
    error::ensure,
    learner::Rule,
    settings::{self, Traces},
};

impl Planner<'_> {
    pub(super) fn is_distributional(&self) -> bool {
        self.is_network() && self.wanted.head.is_some_and(|head| head != settings::Head::Scalar)
    }

    pub(super) fn head(&mut self, actions: usize, returns: &Returns, rule: &Rule) -> Result<Head> {
        let choice = take!(self.head, settings::Head::Scalar);
        let kind = choice.plan(HeadOptions {
            wanted: &mut self.wanted,
            in_effect: &mut self.in_effect,
            rule,
        })?;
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
        if !head.has_returns_as_outputs() {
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
