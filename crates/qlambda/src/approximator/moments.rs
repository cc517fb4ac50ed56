//! A running mean and variance, by Welford's method.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Moments {
    count: u64,
    pub mean: f64,
    squared_deviations: f64,
}

impl Moments {
    pub fn add(&mut self, sample: f64) {
        self.count += 1;
        let deviation = sample - self.mean;
        self.mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (sample - self.mean);
    }

    /// As [`scale`](Self::scale), for numbers that are scaled but not centred. However little
    /// they vary, their mean must not come out huge.
    pub fn uncentred_scale(&self) -> f64 {
        self.scale().max(self.mean.abs() / 4.0)
    }

    /// The standard deviation, or 1 while every sample has been the same.
    pub fn scale(&self) -> f64 {
        if self.squared_deviations > 0.0 {
            (self.squared_deviations / self.count as f64).sqrt()
        } else {
            1.0
        }
    }
}
