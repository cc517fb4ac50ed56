//! Watches learning: the means for logs and callbacks, and the signs that it has gone wrong.

use qlambda_nn::device::Device;

use crate::{
    Diagnostics, Error, Result,
    base::{
        device::require_working,
        state::{List, stateful},
    },
    parts::{
        heads::{Support, Term},
        replay::Record,
    },
};

/// Unless the user says otherwise, a value this many times the largest reward has diverged.
const DIVERGENCE_FACTOR: f64 = 1e12;

#[derive(Default)]
pub(crate) struct Recorder {
    max_value: Option<f64>,
    /// The size of the largest reward or initial value, and at least 1.
    reward_scale: f64,
    loss: Mean,
    td_error: Mean,
    value: Mean,
    gradient_norm: Mean,
    predicted_return: Mean,
    earned_return: Mean,
    forecasts: List<Option<Forecast>>,
    /// The first target beyond an end of the support that the user set.
    clipped_target: Option<f64>,
    has_warned: bool,
    /// Any other that the user has yet to see.
    pub(super) warning: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    total: f64,
    count: u64,
}

/// What an episode was predicted to earn, beside what it has earned so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Forecast {
    predicted: f64,
    earned: f64,
    /// The weight of what is still to come.
    pub discount: f64,
}

stateful!(Recorder; "reward_scale": reward_scale, "loss": loss, "td_error": td_error, "value": value,
    "gradient_norm": gradient_norm, "predicted_return": predicted_return, "earned_return": earned_return,
    "forecasts": forecasts, "clipped_target": clipped_target, "has_warned": has_warned);
stateful!(Mean; "total": total, "count": count);
stateful!(Forecast = Forecast::default; "predicted": predicted, "earned": earned, "discount": discount);

impl Mean {
    fn add(&mut self, number: f64) {
        (self.total, self.count) = (self.total + number, self.count + 1);
    }
}

impl Recorder {
    pub fn new(max_value: Option<f64>, initial_value: f64) -> Self {
        Self { max_value, reward_scale: initial_value.abs().max(1.0), ..Self::default() }
    }

    pub(super) fn note_reward(&mut self, reward: f64) {
        self.reward_scale = self.reward_scale.max(reward.abs());
    }

    fn limit(&self) -> f64 {
        self.max_value.unwrap_or(DIVERGENCE_FACTOR * self.reward_scale).min(f64::MAX)
    }

    pub(super) fn require_bounded(&self, values: &[f64], step: u64) -> Result<()> {
        let limit = self.limit();
        match values.iter().find(|value| value.is_nan() || value.abs() > limit) {
            Some(&value) => Err(Error::Diverged { step, value }),
            None => Ok(()),
        }
    }

    /// Fails before a step on values or targets that have diverged.
    #[inline]
    pub(super) fn check_terms(
        &mut self,
        terms: &[Term],
        support: Option<&Support>,
        step: u64,
    ) -> Result<()> {
        if let (Some(support), None) = (support, self.clipped_target) {
            self.clipped_target =
                terms.iter().map(|term| term.target).find(|&target| support.clips(target as f32));
        }
        terms.iter().try_for_each(|term| {
            self.require_bounded(&[term.target, term.target - term.td_error], step)
        })
    }

    #[inline]
    pub(super) fn add_terms(&mut self, terms: &[Term]) {
        for term in terms {
            self.loss.add(term.loss);
            self.td_error.add(term.td_error.abs());
            self.value.add(term.target - term.td_error);
        }
    }

    #[inline]
    pub(super) fn add_norm(
        &mut self,
        norm: Option<f64>,
        device: Option<&dyn Device>,
        step: u64,
    ) -> Result<()> {
        let Some(norm) = norm else { return Ok(()) };
        if norm.is_nan() || (norm.is_infinite() && self.max_value.is_none()) {
            require_working(device)?;
            self.require_bounded(&[norm], step)?;
        }
        self.gradient_norm.add(norm);
        Ok(())
    }

    pub(super) fn has_forecast(&mut self, stream: usize) -> bool {
        self.forecasts.of(stream).is_some()
    }

    pub(super) fn begin_forecast(&mut self, stream: usize, predicted: f64) {
        *self.forecasts.of(stream) = Some(Forecast { predicted, earned: 0.0, discount: 1.0 });
    }

    pub(super) fn drop_forecast(&mut self, stream: usize) {
        *self.forecasts.of(stream) = None;
    }

    /// Gives the episode's forecast if this step has ended it.
    #[inline]
    pub(super) fn add_reward(&mut self, stream: usize, record: Record) -> Option<Forecast> {
        self.note_reward(record.reward);
        self.forecasts.of(stream).take_if(|forecast| {
            forecast.earned += forecast.discount * record.reward;
            // Stopping at zero keeps the product from becoming a slow denormal number.
            forecast.discount =
                if forecast.discount < 1e-12 { 0.0 } else { forecast.discount * record.discount };
            record.last
        })
    }

    /// `rest` is the value of where a truncation left the episode.
    pub(super) fn end_forecast(&mut self, forecast: Forecast, rest: f64) {
        self.predicted_return.add(forecast.predicted);
        self.earned_return.add(forecast.earned + forecast.discount * rest);
    }

    fn means(&mut self) -> [&mut Mean; 6] {
        let Self { loss, td_error, value, gradient_norm, predicted_return, earned_return, .. } =
            self;
        [loss, td_error, value, gradient_norm, predicted_return, earned_return]
    }

    pub(super) fn absorb(&mut self, other: &mut Self) {
        self.note_reward(other.reward_scale);
        self.clipped_target = self.clipped_target.or(other.clipped_target);
        for (mean, other) in self.means().into_iter().zip(other.means().map(std::mem::take)) {
            (mean.total, mean.count) = (mean.total + other.total, mean.count + other.count);
        }
    }

    /// The means since the last time that there were any.
    pub fn take_diagnostics(&mut self) -> Option<Diagnostics> {
        let [loss, td_error, value, gradient_norm, predicted_return, earned_return] =
            self.means().map(|mean| (mean.count > 0).then(|| mean.total / mean.count as f64));
        let (loss, td_error, value, gradient_norm) = (loss?, td_error?, value?, gradient_norm?);
        self.means().into_iter().for_each(|mean| *mean = Mean::default());
        Some(Diagnostics { loss, td_error, value, gradient_norm, predicted_return, earned_return })
    }

    /// Says so, once, if the user's `v_min` or `v_max` has cut a target off, or of any other `warning`.
    pub fn take_warning(&mut self) -> Option<String> {
        if self.warning.is_some() {
            return self.warning.take();
        }
        let target =
            self.clipped_target.filter(|_| !std::mem::replace(&mut self.has_warned, true))?;
        Some(format!(
            "a target of {target:.3} lies beyond `v_min` or `v_max`, so values are being clipped; leave them out to have the support fit the returns"
        ))
    }
}
