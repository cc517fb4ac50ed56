//! Maps each number of an observation into the range from 0 to 1.

use serde::{Deserialize, Serialize};

/// Environments write "no bound" as infinity or as some huge number.
pub(super) const NO_BOUND: f32 = 1e9;

/// A bounded range is scaled. An open one is squashed by `x / (1 + |x|)`, which keeps the most
/// detail near its bound or near zero, and never loses order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Unit {
    Between { low: f64, scale: f64 },
    Beyond { bound: f64 },
    Open,
}

impl Unit {
    pub fn for_bounds(low: &[f32], high: &[f32]) -> Vec<Self> {
        let unit = |(&low, &high): (&f32, &f32)| match (low > -NO_BOUND, high < NO_BOUND) {
            (true, true) => {
                let length = f64::from(high) - f64::from(low);
                Self::Between {
                    low: low.into(),
                    scale: if length > 0.0 { 1.0 / length } else { 0.0 },
                }
            }
            (true, false) => Self::Beyond { bound: low.into() },
            (false, true) => Self::Beyond { bound: high.into() },
            (false, false) => Self::Open,
        };
        low.iter().zip(high).map(unit).collect()
    }

    /// The numbers that are told apart. Beyond them, all fall within a fiftieth of the range.
    pub fn resolved(low: f32, high: f32) -> std::ops::RangeInclusive<f32> {
        // The squash is 0.98 here.
        const REACH: f32 = 50.0;
        match (low > -NO_BOUND, high < NO_BOUND) {
            (true, true) => low - (high - low) / 100.0..=high + (high - low) / 100.0,
            (true, false) => low - 0.01..=low + REACH,
            (false, true) => high - REACH..=high + 0.01,
            (false, false) => -REACH / 2.0..=REACH / 2.0,
        }
    }

    pub fn apply(self, number: f32) -> f64 {
        let (number, squash) = (f64::from(number), |x: f64| x / (1.0 + x.abs()));
        match self {
            Self::Between { low, scale } => ((number - low) * scale).clamp(0.0, 1.0),
            Self::Beyond { bound } => squash((number - bound).abs()),
            Self::Open => 0.5 + 0.5 * squash(number),
        }
    }
}
