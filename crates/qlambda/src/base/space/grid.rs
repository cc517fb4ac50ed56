//! Actions with several entries, each of which takes one of some levels.

use serde::{Deserialize, Serialize};

use crate::base::error::{Result, ensure};

/// The levels of a continuous entry: where there are at most `FEW_ENTRIES`, and where there are more.
const DEFAULT_BINS: [usize; 2] = [21, 11];
const FEW_ENTRIES: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActionGrid {
    pub shape: Vec<usize>,
    /// What each entry can be.
    pub levels: Vec<Vec<f64>>,
    pub element_type: String,
    /// Whether the levels were cut from a continuous range.
    pub is_binned: bool,
    /// Whether each level is valued. Otherwise each combination is, with the last entry running fastest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_factored: bool,
    /// For a `Tuple` or a `Dict`, the arrays that its entries make, in turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<ActionPart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActionPart {
    /// Keys of a `Dict` and indices of a `Tuple`. Only Python reads them.
    path: Vec<serde_json::Value>,
    shape: Vec<usize>,
    element_type: String,
    is_binned: bool,
}

impl ActionGrid {
    pub fn sizes(&self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        self.levels.iter().map(Vec::len)
    }

    pub fn combinations(&self) -> usize {
        self.sizes().fold(1, usize::saturating_mul)
    }

    /// How many values a state has.
    pub fn values(&self) -> usize {
        if self.is_factored { self.sizes().sum() } else { self.combinations() }
    }

    /// Each entry's level in the combination of this index, from the last entry to the first.
    pub fn levels_of(&self, mut index: usize) -> impl Iterator<Item = usize> {
        self.sizes().rev().map(move |size| {
            let level = index % size;
            index /= size;
            level
        })
    }

    /// For each entry that was cut from a range, the type of its numbers.
    fn binned_types(&self) -> Vec<Option<&str>> {
        if self.parts.is_empty() {
            return vec![self.is_binned.then_some(&self.element_type[..]); self.levels.len()];
        }
        let entries = self.parts.iter().flat_map(|part| {
            std::iter::repeat_n(
                part.is_binned.then_some(&part.element_type[..]),
                part.shape.iter().product(),
            )
        });
        entries.take(self.levels.len()).collect()
    }

    /// The levels into which ranges were cut, if any was.
    pub fn bins(&self) -> Option<usize> {
        self.binned_types()
            .into_iter()
            .zip(self.sizes())
            .filter_map(|(kind, size)| kind.map(|_| size))
            .max()
    }

    /// Cuts each range into evenly spaced levels, bounds included, but whole numbers into no more than there are.
    pub fn cut(&mut self, bins: Option<usize>) -> Result<()> {
        let types =
            Vec::from_iter(self.binned_types().into_iter().map(|kind| kind.map(str::to_owned)));
        let count =
            bins.unwrap_or(DEFAULT_BINS[usize::from(types.iter().flatten().count() > FEW_ENTRIES)]);
        for (entry, (levels, kind)) in self.levels.iter_mut().zip(types).enumerate() {
            let (Some(kind), &[low, .., high]) = (kind, &levels[..]) else { continue };
            ensure!(
                low.abs().max(high.abs()) < f32::MAX.into() && low <= high,
                "entry {entry} of the action goes from {low} to {high}, and only a finite range can be cut into levels; give the `Box` the bounds that matter"
            );
            let is_whole = !kind.starts_with("float");
            let count = if is_whole { count.min((high - low + 1.0) as usize) } else { count };
            let spacing = (high - low) / (count - 1).max(1) as f64;
            let rounded = |level: f64| match &kind[..] {
                _ if is_whole => level.round_ties_even(),
                "float32" => f64::from(level as f32),
                _ => level,
            };
            *levels = (0..count - 1)
                .map(|index| rounded(index as f64 * spacing + low))
                .chain([high])
                .collect();
        }
        if let Some((bins, most)) = bins.zip(self.bins()) {
            ensure!(
                bins <= most,
                "`action_bins` is {bins}, but the actions have only {most} whole numbers"
            );
        }
        Ok(())
    }
}
