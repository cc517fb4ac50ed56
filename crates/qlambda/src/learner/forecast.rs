//! A diagnostic: what an episode was predicted to earn, beside what it then earned.

use serde::{Deserialize, Serialize};

use super::{Learner, Outcome};
use crate::{Result, approximator::Weights, source::Record, space::Observed};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Forecast {
    predicted: f64,
    earned: f64,
    discount: f64,
}

impl Learner {
    pub(super) fn open_episode(
        &mut self,
        stream: usize,
        observation: Observed,
        action: usize,
    ) -> Result<()> {
        let output = if self.has_action_values() { action } else { 0 };
        self.predict(Weights::Mean, observation)?;
        let predicted = self.scratch.values[output];
        self.streams[stream].forecast = Some(Forecast { predicted, earned: 0.0, discount: 1.0 });
        Ok(())
    }

    #[inline]
    pub(super) fn add_to_forecast(
        &mut self,
        stream: usize,
        record: Record,
        outcome: Outcome,
        packed: Observed,
    ) -> Result<()> {
        let Some(forecast) = &mut self.streams[stream].forecast else { return Ok(()) };
        forecast.earned += forecast.discount * record.reward;
        // Stopping at zero keeps the product from becoming a slow denormal number.
        forecast.discount =
            if forecast.discount < 1e-12 { 0.0 } else { forecast.discount * record.discount };
        if let (true, Forecast { predicted, earned, discount }) = (record.last, *forecast) {
            let rest = if discount > 0.0 {
                self.predict(Weights::Mean, packed)?;
                self.predicted_state_value(outcome.observation, outcome.mask)?
            } else {
                0.0
            };
            self.statistics.add_episode(predicted, earned + discount * rest);
        }
        Ok(())
    }
}
