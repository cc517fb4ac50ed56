//! From a network's outputs to values, and from targets to the gradient of those outputs.

mod categorical;
mod dueling;
mod hl_gauss;
mod quantile;
mod scalar;
mod structure;
mod support;

use std::ops::Range;

pub(crate) use categorical::Categorical;
pub(crate) use hl_gauss::HlGauss;
pub(crate) use quantile::Quantile;
pub(crate) use scalar::Scalar;
use serde::{Deserialize, Serialize};
pub(crate) use structure::{CANDIDATE_SCALE, Factor, Structure};
pub(crate) use support::Support;

use crate::base::{actions::unrolled, need::Need};

/// Outputs that a loss takes at once, which fill the widest register.
const LANES: usize = 16;

/// A distribution is backed up through one bootstrap, from the very prediction that gave its mean.
const DISTRIBUTIONAL: &[Need] = &[
    Need::NextAtoms,
    Need::SingleBootstrap,
    Need::FreshTargets,
    Need::SemiGradient,
    Need::SampledOutcomes,
];

/// Every head, as a policy file describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HeadKind {
    Scalar(Scalar),
    Categorical(Categorical),
    Quantile(Quantile),
    HlGauss(HlGauss),
}

/// The [`Head`] in a borrowed [`HeadKind`].
macro_rules! head {
    ($kind:expr) => {
        match $kind {
            HeadKind::Scalar(head) => head,
            HeadKind::Categorical(head) => head,
            HeadKind::Quantile(head) => head,
            HeadKind::HlGauss(head) => head,
        }
    };
}

/// A value in the reward's units is `offset + unit ×` one in the network's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub unit: f64,
    pub offset: f64,
}

/// A point of a distribution of returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Atom {
    pub location: f32,
    pub mass: f32,
}

/// One term of a loss: a value of the last prediction, and what it should be. In the reward's units.
#[derive(Clone, Debug, Default)]
pub(crate) struct Term {
    pub row: usize,
    pub objective: usize,
    pub action: usize,
    pub target: f64,
    /// The target less the prediction.
    pub td_error: f64,
    /// Multiplies the term's gradient.
    pub weight: f64,
    /// Where the target's distribution is in the batch's atoms, for a head that needs them.
    pub atoms: Range<usize>,
    /// Written by the step.
    pub loss: f64,
}

/// What one action's outputs mean, and how they are trained.
pub(crate) trait Head {
    /// Outputs for each action.
    fn width(&self) -> usize;

    fn needs(&self) -> &'static [Need] {
        &[]
    }

    /// The returns whose logits the outputs are. With none, the outputs are equally likely returns.
    fn support(&self) -> Option<&Support> {
        None
    }

    fn support_mut(&mut self) -> Option<&mut Support> {
        None
    }

    /// Gives the loss of one action's `outputs`, which are probabilities if there is a support, and
    /// writes the weighted negative gradient by what the network gave. `atoms` are in the network's units.
    fn loss(
        &self,
        outputs: &[f32],
        term: &Term,
        atoms: &[Atom],
        scale: Scale,
        negative_gradient: &mut [f32],
    ) -> f64;

    /// From `outputs` of `[row, action, width]` to `values` of `[row, action]`. Logits become
    /// probabilities in place.
    fn q_values(&self, outputs: &mut [f32], scale: Scale, values: &mut Vec<f64>) {
        let (width, unscaled) =
            (self.width(), |mean: f32| f64::from(mean) * scale.unit + scale.offset);
        values.clear();
        if let Some(support) = self.support() {
            qlambda_nn::softmax(outputs, width);
            values.extend(outputs.chunks_exact(width).map(|masses| unscaled(support.mean(masses))));
        } else {
            let mean = |returns: &[f32]| returns.iter().sum::<f32>() / width as f32;
            values.extend(outputs.chunks_exact(width).map(|returns| unscaled(mean(returns))));
        }
    }

    /// Fills in each term's loss, and its part of `negative_gradient`, which is shaped like `outputs`.
    fn losses(
        &self,
        Prediction { outputs, actions, scales, .. }: Prediction,
        terms: &mut [Term],
        atoms: &mut [Atom],
        negative_gradient: &mut [f32],
    ) {
        let (offset, per_unit) = (scales[0].offset as f32, (1.0 / scales[0].unit) as f32);
        for term in terms {
            let (scale, group) = (scales[term.objective], term.row * scales.len() + term.objective);
            let first = (group * actions + term.action) * self.width();
            let (span, atoms) = (first..first + self.width(), &mut atoms[term.atoms.clone()]);
            atoms.iter_mut().for_each(|atom| atom.location = (atom.location - offset) * per_unit);
            term.loss =
                self.loss(&outputs[span.clone()], term, atoms, scale, &mut negative_gradient[span]);
        }
    }
}

/// What a head has made of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Prediction<'a> {
    pub head: &'a dyn Head,
    /// `[row, objective, action, width]`
    pub outputs: &'a [f32],
    pub actions: usize,
    /// One for each objective. A distribution has only one.
    pub scales: &'a [Scale],
}

impl Prediction<'_> {
    /// Appends the distribution of `reward + discount × Z(row, action)`, with this much mass in all.
    pub fn push_atoms(
        &self,
        [row, action]: [usize; 2],
        [reward, discount, mass]: [f64; 3],
        atoms: &mut Vec<Atom>,
    ) {
        let (width, Scale { unit, offset }) = (self.head.width(), self.scales[0]);
        let outputs = &self.outputs[(row * self.actions + action) * width..][..width];
        let [stretch, shift, weight] =
            [discount * unit, reward + discount * offset, mass].map(|number| number as f32);
        let atom = |location: f32, mass: f32| Atom {
            location: shift + stretch * location,
            mass: weight * mass,
        };
        match self.head.support() {
            Some(support) => {
                atoms.extend(support.locations().zip(outputs).map(|(z, &p)| atom(z, p)))
            }
            None => atoms.extend(outputs.iter().map(|&z| atom(z, 1.0 / width as f32))),
        }
    }
}

/// A head for each action, and how the network's last layer feeds them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Readout {
    pub kind: HeadKind,
    pub actions: usize,
    /// The last layer then gives each action's advantage, and after those the state's value.
    pub dueling: bool,
    /// The last layer has all of that once for each objective. Only a scalar head can have several.
    #[serde(default = "one")]
    pub objectives: usize,
    /// With one, `actions` is 2: the best and the one that is decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structure: Option<Structure>,
}

fn one() -> usize {
    1
}

impl Readout {
    #[inline]
    pub fn head(&self) -> &dyn Head {
        head!(&self.kind)
    }

    pub fn head_mut(&mut self) -> &mut dyn Head {
        head!(&mut self.kind)
    }

    pub fn outputs_per_objective(&self) -> usize {
        (self.actions + usize::from(self.dueling)).saturating_mul(self.head().width())
    }

    pub fn network_outputs(&self) -> usize {
        match &self.structure {
            None => self.outputs_per_objective().saturating_mul(self.objectives),
            Some(Structure::Candidates) => self.objectives,
            Some(Structure::Factored { factors, ranked }) => {
                factors.iter().fold(self.objectives, |sum, factor| {
                    factor.width().saturating_mul(*ranked).saturating_add(sum)
                })
            }
        }
    }

    /// Whether this output of the network belongs to an objective, and if so whether it
    /// [`shifts_values`](Self::shifts_values).
    pub fn role(&self, output: usize, objective: usize) -> Option<bool> {
        let (Some(Structure::Factored { factors, ranked }), Some(mut rest)) =
            (&self.structure, output.checked_sub(self.objectives))
        else {
            return match self.structure {
                None => {
                    self.outputs_of(objective).contains(&output).then(|| self.shifts_values(output))
                }
                Some(_) => (output == objective).then_some(true),
            };
        };
        let width = factors
            .iter()
            .map(|factor| factor.width())
            .find(|width| rest.checked_sub(width * ranked).map(|later| rest = later).is_none())?;
        (rest / width == objective).then_some(false)
    }

    /// The outputs of the network that belong to an objective.
    pub fn outputs_of(&self, objective: usize) -> Range<usize> {
        objective * self.outputs_per_objective()..(objective + 1) * self.outputs_per_objective()
    }

    /// Whether adding a constant to this output of the network adds it to values.
    pub fn shifts_values(&self, output: usize) -> bool {
        !self.dueling || output % self.outputs_per_objective() >= self.actions * self.head().width()
    }

    /// Turns the network's outputs into the head's, and writes their `[row, objective, action]` values.
    pub fn forward(&self, outputs: &mut Vec<f32>, scales: &[Scale], values: &mut Vec<f64>) {
        if self.dueling {
            dueling::combine(outputs, self.actions, self.head().width());
        }
        if let &[scale] = scales {
            return self.head().q_values(outputs, scale, values);
        }
        values.resize(outputs.len(), 0.0);
        unrolled(
            self.actions,
            #[inline(always)]
            |actions| {
                let groups = values.chunks_exact_mut(actions).zip(outputs.chunks_exact(actions));
                for ((values, outputs), &Scale { unit, offset }) in
                    groups.zip(scales.iter().cycle())
                {
                    (0..actions).for_each(|at| values[at] = f64::from(outputs[at]) * unit + offset);
                }
            },
        )
    }

    pub fn prediction<'a>(&'a self, outputs: &'a [f32], scales: &'a [Scale]) -> Prediction<'a> {
        Prediction { head: self.head(), outputs, actions: self.actions, scales }
    }

    /// Turns a gradient of the head's outputs into one of the network's.
    pub fn backward(&self, gradient: &mut Vec<f32>) {
        if self.dueling {
            dueling::split_gradient(gradient, self.actions, self.head().width());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub trait PlainLoss: Head {
        /// With a weight of 1, in the network's units.
        fn plain_loss(
            &self,
            outputs: &[f32],
            atoms: &[Atom],
            negative_gradient: &mut [f32],
        ) -> f64 {
            let term = Term { weight: 1.0, ..Term::default() };
            self.loss(outputs, &term, atoms, Scale { unit: 1.0, offset: 0.0 }, negative_gradient)
        }
    }

    impl<T: Head> PlainLoss for T {}
}
