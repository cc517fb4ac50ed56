//! Running means and variances.

use std::ops::{Add, Mul, Sub};

use crate::{
    Result,
    base::state::{State, stateful},
};

/// Of all samples alike, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    pub count: u64,
    pub mean: f64,
    pub squared_deviations: f64,
}

stateful!(Moments = Moments::default; "count": count, "mean": mean, "squared_deviations": squared_deviations);

impl Moments {
    pub fn add(&mut self, sample: f64) {
        self.count += 1;
        let deviation = sample - self.mean;
        self.mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (sample - self.mean);
    }

    /// Of the samples of several together.
    pub fn of_all<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        parts.filter(|part| part.count > 0).fold(Self::default(), |all, part| {
            let (count, gap) = (all.count + part.count, part.mean - all.mean);
            let share = part.count as f64 / count as f64;
            let between = gap * gap * all.count as f64 * share;
            Self {
                count,
                mean: all.mean + share * gap,
                squared_deviations: all.squared_deviations + part.squared_deviations + between,
            }
        })
    }

    /// The standard error of the mean; infinite with fewer than two samples.
    pub fn standard_error(&self) -> f64 {
        if self.count < 2 {
            f64::INFINITY
        } else {
            (self.squared_deviations / (self.count * (self.count - 1)) as f64).sqrt()
        }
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

/// [`Moments`] of samples that are first clipped to fences, so that a few absurd ones change little.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WinsorizedMoments {
    pub moments: Moments,
    /// Samples so far. The moments have only those since their last restart.
    pub seen: u64,
    pub fences: [f64; 2],
    /// Whether every sample has been 0 or 1.
    pub is_switch: bool,
}

impl Default for WinsorizedMoments {
    fn default() -> Self {
        Self { moments: Moments::default(), seen: 0, fences: [f64::MIN, f64::MAX], is_switch: true }
    }
}

impl WinsorizedMoments {
    /// The fences lie this many deviations from the mean. Up to 4% of samples may then be absurd.
    const FENCE: f64 = 5.0;
    /// The first samples pass no fence, so the moments start again within the fences that they gave.
    const RESTARTS: [u64; 3] = [16, 64, 256];
    /// From this sample on, the fences follow the moments.
    const SETTLED: u64 = 320;

    pub fn add(&mut self, sample: f64) {
        self.is_switch &= sample == 0.0 || sample == 1.0;
        let restarts = Self::RESTARTS.contains(&self.seen);
        if restarts || self.seen >= Self::SETTLED {
            let Moments { mean, squared_deviations, .. } = self.moments;
            let is_fenced = squared_deviations > 0.0 && !self.is_switch;
            let reach = if is_fenced { Self::FENCE * self.moments.scale() } else { f64::MAX };
            self.fences = [mean - reach, mean + reach];
        }
        if restarts {
            self.moments = Moments::default();
        }
        self.seen += 1;
        self.moments.add(sample.max(self.fences[0]).min(self.fences[1]));
    }

    /// The mean and the deviation. A switch is left as it is, which keeps one-hot inputs sparse.
    pub fn center_and_scale(&self) -> (f64, f64) {
        if self.is_switch { (0.0, 1.0) } else { (self.moments.mean, self.moments.scale()) }
    }

    /// Saves them as `[row, 7]`: the three of [`Moments`], and then the other fields.
    pub fn put(all: impl Iterator<Item = Self>, name: &str, state: &mut State) {
        let row = |Self { moments, seen, fences: [low, high], is_switch }| {
            let Moments { count, mean, squared_deviations } = moments;
            [count as f64, mean, squared_deviations, seen as f64, low, high, f64::from(is_switch)]
        };
        let rows = Vec::from_iter(all.flat_map(row));
        state.put(name, &[rows.len() / 7, 7], rows);
    }

    pub fn take(count: usize, name: &str, state: &mut State) -> Result<Vec<Self>> {
        let read =
            |&[count, mean, squared_deviations, seen, low, high, is_switch]: &[f64; 7]| Self {
                moments: Moments { count: count as u64, mean, squared_deviations },
                seen: seen as u64,
                fences: [low, high],
                is_switch: is_switch == 1.0,
            };
        Ok(state.take(name, &[count, 7])?.as_chunks().0.iter().map(read).collect())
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn one_absurd_sample_in_a_hundred_hardly_moves_the_scale(first in 0..100u32, size in 1e4..1e30) {
            let mut winsorized = WinsorizedMoments::default();
            // The others go round 1 to 7, whose mean is 4 and whose deviation is 2.
            (0..20_000).for_each(|at| {
                let is_absurd = at == first || (at > 700 && at % 100 == first);
                winsorized.add(if is_absurd { size } else { f64::from(1 + at % 7) })
            });
            let (center, scale) = winsorized.center_and_scale();
            prop_assert!((center - 4.0).abs() < 0.2 && (scale - 2.0).abs() < 0.4, "{center} {scale}");
        }

        #[test]
        fn joined_moments_are_those_of_all_samples(samples in prop::collection::vec(-9.0..9.0, 2..40), cut in 0..40usize) {
            let of = |samples: &[f64]| samples.iter().fold(Moments::default(), |mut all, &sample| { all.add(sample); all });
            let (first, second) = samples.split_at(cut.min(samples.len()));
            let (joined, whole) = (Moments::of_all([of(first), of(second)].iter()), of(&samples));
            prop_assert!((joined.mean - whole.mean).abs() + (joined.scale() - whole.scale()).abs() < 1e-9);
        }
    }
}
