//! Shrinks the weights that would otherwise fit noise.

use super::NetworkModel;
use crate::base::state::stateful;

/// Weights are shrunk once in this many updates, by as much as those would have done.
const UPDATES_PER_DECAY: u64 = 16;
/// A network ignores this many inputs of noise by itself, and decay would cost it the weak ones that matter.
const MAX_UNDECAYED_INPUTS: usize = 12;

pub(super) struct Decay {
    /// Of the step size, in each update.
    share: f64,
    updates: u64,
}

stateful!(Decay; "updates": updates);

impl Decay {
    pub fn new(share: f64) -> Option<Self> {
        (share > 0.0).then_some(Self { share, updates: 0 })
    }

    /// Counts an update with this step size, and gives the amount that is due.
    fn due(&mut self, rate: f64) -> Option<f32> {
        self.updates += 1;
        self.updates
            .is_multiple_of(UPDATES_PER_DECAY)
            .then_some((self.share * rate * UPDATES_PER_DECAY as f64) as f32)
    }

    pub fn shrink_inputs(&mut self, model: &mut NetworkModel, rate: f64) {
        let inputs = model.input.varying();
        if let Some(amount) =
            self.due(rate).filter(|_| inputs.clone().count() > MAX_UNDECAYED_INPUTS)
        {
            model.network.shrink_inputs(inputs.map(|(input, variance)| (input, amount * variance)));
        }
    }

    pub fn shrink_memory(&mut self, model: &mut NetworkModel, rate: f64) {
        if let Some(amount) = self.due(rate) {
            let factor = 1.0 / (1.0 + amount);
            model.network.scale_recurrence(factor, factor);
        }
    }
}
