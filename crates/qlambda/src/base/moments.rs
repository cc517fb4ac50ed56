//! Running means and variances.

use std::ops::{Add, Mul, Sub};

use crate::base::state::stateful;

/// Of all samples alike, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    pub count: u64,
    pub mean: f64,
    pub squared_deviations: f64,
}

stateful!(Moments; "count": count, "mean": mean, "squared_deviations": squared_deviations);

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

/// Gives `sample` this `share` of a mean and a variance, so that older samples fade.
#[inline(always)]
pub(crate) fn add_fading<T>(mean: &mut T, variance: &mut T, sample: T, share: T)
where
    T: Copy + From<u8> + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
{
    let deviation = sample - *mean;
    *mean = *mean + share * deviation;
    *variance = (T::from(1) - share) * (*variance + share * deviation * deviation);
}
