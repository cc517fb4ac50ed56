//! One number for each action: the mean return.

use serde::{Deserialize, Serialize};

use super::{Atom, Head, Scale, Term};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Scalar {
    /// Whether the loss is linear beyond an error of one unit, and not squared throughout.
    #[serde(skip)]
    pub huber: bool,
}

impl Scalar {
    /// The loss of a TD error, and its slope.
    #[inline]
    pub fn loss_and_slope(self, td_error: f64, unit: f64) -> (f64, f64) {
        let slope = if self.huber { td_error.clamp(-unit, unit) } else { td_error };
        (slope * (td_error - 0.5 * slope), slope)
    }
}

impl Head for Scalar {
    fn width(&self) -> usize {
        1
    }

    fn loss(
        &self,
        _: &[f32],
        term: &Term,
        _: &[Atom],
        scale: Scale,
        negative_gradient: &mut [f32],
    ) -> f64 {
        let (loss, slope) = self.loss_and_slope(term.td_error, scale.unit);
        negative_gradient[0] = (slope * term.weight * (1.0 / scale.unit)) as f32;
        loss
    }
}
