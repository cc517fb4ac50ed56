//! How the [`Scale`] of a network's outputs changes in training.

use crate::{
    base::{
        moments::{Moments, add_fading},
        state::stateful,
    },
    parts::heads::Scale,
};

/// Pop-Art's statistics weigh about this many of the latest targets.
const POPART_MEMORY: f64 = 50_000.0;

/// At most one is set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rescaling {
    /// The unit follows the spread of returns, and values change with it.
    pub returns: Option<Moments>,
    pub popart: Option<PopArt>,
}

/// The unit and the offset follow the targets, and the last layer is changed so that values do not
/// (van Hasselt et al., 2016).
#[derive(Clone, Debug, Default)]
pub(crate) struct PopArt {
    count: f64,
    mean: f64,
    variance: f64,
    largest_return: f64,
}

stateful!(Rescaling; "returns": returns, "popart": popart);
stateful!(PopArt; "count": count, "mean": mean, "variance": variance, "largest_return": largest_return);

impl Rescaling {
    pub(super) fn add_return(&mut self, discounted_return: f64, scale: &mut Scale) {
        if let Some(returns) = &mut self.returns {
            returns.add(discounted_return);
            scale.unit = returns.uncentred_scale();
        }
        // Before the first update the outputs are random, so the unit follows the returns without preserving them.
        if let Some(PopArt { count: 0.0, largest_return, .. }) = &mut self.popart
            && discounted_return.abs() > *largest_return
        {
            *largest_return = discounted_return.abs();
            scale.unit = *largest_return / 10.0;
        }
    }

    /// Pop-Art's new scale, once it has seen `targets`.
    pub(super) fn add_targets(
        &mut self,
        targets: impl Iterator<Item = f64>,
        current: Scale,
    ) -> Option<Scale> {
        let PopArt { count, mean, variance, .. } = self.popart.as_mut()?;
        if *count == 0.0 {
            (*count, *mean, *variance) = (100.0, current.offset, current.unit * current.unit);
        }
        for target in targets {
            *count = (*count + 1.0).min(POPART_MEMORY);
            add_fading(mean, variance, target, 1.0 / *count);
        }
        Some(Scale { unit: variance.sqrt().max(1e-3 * mean.abs()).max(1e-30), offset: *mean })
    }
}
