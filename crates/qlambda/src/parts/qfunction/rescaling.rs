//! How the [`Scale`] of a network's outputs changes in training.

use crate::{
    base::{
        moments::{Moments, add_fading},
        state::{List, stateful},
    },
    parts::heads::Scale,
};

/// Pop-Art's statistics weigh about this many of the latest targets.
const POPART_MEMORY: f64 = 50_000.0;

/// Among several objectives, a scale is only changed once it is off by this share of its unit.
const SLACK: f64 = 0.1;

/// At most one of the first two is set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rescaling {
    /// The unit follows the spread of returns, and values change with it.
    pub returns: Option<Moments>,
    /// That of the first objective.
    pub popart: Option<PopArt>,
    /// Those of the other objectives.
    pub others: List<PopArt>,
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

stateful!(Rescaling; "returns": returns, "popart": popart, "others": others);
stateful!(PopArt; "count": count, "mean": mean, "variance": variance, "largest_return": largest_return);

impl Rescaling {
    pub(super) fn add_return(&mut self, discounted_return: f64, scale: &mut Scale) {
        if let Some(returns) = &mut self.returns {
            returns.add(discounted_return);
            scale.unit = returns.uncentred_scale();
        }
        // Before the first update the outputs are random, so the unit follows the returns without preserving them.
        if let Some(PopArt { count: 0.0, largest_return, .. }) = &mut self.popart
            && self.others.is_empty()
            && discounted_return.abs() > *largest_return
        {
            *largest_return = discounted_return.abs();
            scale.unit = *largest_return / 10.0;
        }
    }

    fn popart(&mut self, objective: usize) -> Option<&mut PopArt> {
        objective.checked_sub(1).map_or(self.popart.as_mut(), |other| self.others.get_mut(other))
    }

    /// Forgets an objective's targets so far.
    pub(super) fn restart(&mut self, objective: usize) {
        self.popart(objective).into_iter().for_each(|popart| *popart = PopArt::default());
    }

    /// Pop-Art's new scale for an objective, if it has one after seeing `targets`.
    pub(super) fn add_targets(
        &mut self,
        objective: usize,
        targets: impl ExactSizeIterator<Item = f64>,
        current: Scale,
    ) -> Option<Scale> {
        let is_alone = self.others.is_empty();
        let PopArt { count, mean, variance, .. } = self.popart(objective)?;
        if *count == 0.0 {
            (*count, *mean, *variance) = (100.0, current.offset, current.unit * current.unit);
        }
        if is_alone {
            for target in targets {
                *count = (*count + 1.0).min(POPART_MEMORY);
                add_fading(mean, variance, target, 1.0 / *count);
            }
            return Some(Scale {
                unit: variance.sqrt().max(1e-3 * mean.abs()).max(1e-30),
                offset: *mean,
            });
        }
        // A whole batch at once, which several objectives need to stay cheap.
        *count = (*count + targets.len() as f64).min(POPART_MEMORY.max(targets.len() as f64));
        let (rest, gaps) =
            (1.0 - targets.len() as f64 / *count, targets.map(|target| target - *mean));
        let (sum, squares) =
            gaps.fold((0.0, 0.0), |(sum, squares), gap| (sum + gap, squares + gap * gap));
        let shift = sum / *count;
        (*mean, *variance) =
            (*mean + shift, (rest * *variance + squares / *count - shift * shift).max(0.0));
        let new = Scale { unit: variance.sqrt().max(1e-9 * mean.abs()).max(1e-30), offset: *mean };
        let drift = (new.unit - current.unit).abs().max((new.offset - current.offset).abs());
        (drift > SLACK * current.unit).then_some(new)
    }
}
