//! Plans a network's head, and the scale of its outputs.

use super::{Planner, method::Method, needs::written, take};
use crate::{
    Result,
    base::{
        error::ensure,
        need::Need,
        settings::{Head, Loss, Traces},
        state::List,
    },
    parts::{
        heads::{self, HeadKind, Readout, Scalar, Support},
        qfunction::{ModelSpec, Rescaling},
    },
};

impl Planner<'_> {
    pub(super) fn readout(&mut self, method: &Method) -> Result<Readout> {
        let choice = take!(self.head, Head::Scalar);
        let kind = match choice {
            Head::Scalar => HeadKind::Scalar(self.scalar_head(method)),
            Head::Categorical => {
                HeadKind::Categorical(heads::Categorical { support: self.support(method)? })
            }
            Head::Quantile => HeadKind::Quantile(heads::Quantile {
                count: take!(self.atoms, 32),
                kappa: take!(self.kappa, 0.0) as f32,
            }),
            Head::HlGauss => HeadKind::HlGauss(heads::HlGauss::new(self.support(method)?)?),
        };
        let dueling = method.backup.is_some() && !self.decides() && take!(self.dueling, false);
        let mut readout = Readout {
            kind,
            actions: self.outputs(method),
            dueling,
            objectives: self.objective_count(),
            structure: self.structure(),
        };
        // A support grows in training.
        if let (Some(support), Some(ModelSpec::Network(saved))) =
            (readout.head_mut().support_mut(), self.saved_model())
        {
            saved.readout.head().support().inspect(|saved| support.clone_from(saved));
        }
        self.require(&written("head", choice), readout.head().needs(), method).map(|()| readout)
    }

    pub(super) fn scalar_head(&mut self, method: &Method) -> Scalar {
        Scalar {
            huber: method.traces == Traces::None && take!(self.loss, Loss::Mse) == Loss::Huber,
        }
    }

    fn support(&mut self, method: &Method) -> Result<Support> {
        if method.clips_rewards && self.wanted.v_min.or(self.wanted.v_max).is_none() {
            (self.wanted.v_min, self.wanted.v_max) = (Some(-10.0), Some(10.0));
        }
        let [low, high] = [take!(self.v_min), take!(self.v_max)].map(|end| Some(end? as f32));
        ensure!(
            low.zip(high).is_none_or(|(low, high)| low < high),
            "`v_min` must be below `v_max`"
        );
        ensure!(
            method.gamma < 1.0 || low.and(high).is_some(),
            "with gamma = 1 the rewards do not bound the returns, so this `head` needs `v_min` and `v_max`"
        );
        Ok(Support::new(take!(self.atoms, 51), low, high))
    }

    /// For a head whose outputs are returns.
    pub(super) fn rescaling(&mut self, method: &Method) -> Result<Rescaling> {
        if take!(self.popart, false) {
            // It would rescale the weights that a trace has already measured.
            self.require("`popart`, unlike `scale_rewards`,", &[Need::ForwardView], method)?;
            let others = List(vec![Default::default(); self.objective_count() - 1]);
            return Ok(Rescaling { popart: Some(Default::default()), returns: None, others });
        }
        Ok(Rescaling {
            returns: take!(self.scale_rewards, false).then(Default::default),
            ..Rescaling::default()
        })
    }
}
