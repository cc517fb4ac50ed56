//! The outputs of a network whose actions are factored, or are candidates.

use serde::{Deserialize, Serialize};

/// Advantages are small beside the spread of the states' values, so their outputs are scaled down: a
/// candidate's, and a level's, of which many add up.
pub(crate) const CANDIDATE_SCALE: f32 = 0.3;
const LEVEL_SCALE: f32 = 0.1;
/// Beside trends, a level's own switch counts this much, so that those learn first.
const SWITCH_WEIGHT: f32 = 0.3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Structure {
    /// A first branch has the state's value for each objective, and then each entry has `[objective, feature]`.
    Factored {
        factors: Vec<Factor>,
        /// The first so many objectives have advantages. A length has none.
        ranked: usize,
    },
    /// Each row has one output for each objective: the state's value in a group's first, and in the others
    /// an advantage.
    Candidates,
}

/// An entry with this many levels.
///
/// A level's features are a switch of its own, and with over three levels also its place in their order and a
/// parabola of that. Amounts then share what they learn, and names lose nothing. An advantage is a weighted
/// sum of these features, and later entries are told the chosen level's. The constants above are part of
/// what a saved network means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Factor(pub usize);

impl Factor {
    /// Features of a level.
    pub fn width(self) -> usize {
        if self.0 > 3 { self.0 + 2 } else { self.0 }
    }

    fn switch_weight(self) -> f32 {
        if self.width() > self.0 { SWITCH_WEIGHT } else { 1.0 }
    }

    #[inline]
    fn trends(self, level: usize) -> [f32; 2] {
        let place = level as u16 as f32 * (2.0 / (self.0 - 1).max(1) as f32) - 1.0;
        [place, 2.0 * place * place - 1.0]
    }

    #[inline]
    fn add_features(self, level: usize, weight: f32, features: &mut [f32]) {
        features[level] += weight * self.switch_weight();
        features[self.0..self.width()]
            .iter_mut()
            .zip(self.trends(level))
            .for_each(|(feature, trend)| *feature += weight * trend);
    }

    /// Adds what later entries are told of a level. All `entries` together get a fixed weight, or
    /// many would drown the observation in their noise.
    pub fn add_condition(self, level: usize, entries: usize, features: &mut [f32]) {
        self.add_features(level, 1.0 / entries as f32, features);
    }

    /// Adds the gradient of a level's advantage by the entry's outputs, times `weight`.
    pub fn add_gradient(self, level: usize, weight: f32, outputs: &mut [f32]) {
        self.add_features(level, LEVEL_SCALE * weight, outputs);
    }

    /// Writes each level's advantage, from the entry's outputs.
    #[inline]
    pub fn advantages(self, outputs: &[f32], advantages: &mut [f32]) {
        let (levels, shared) = outputs.split_at(self.0);
        let ([slope, curvature], switch) =
            (shared.try_into().unwrap_or([0.0; 2]), self.switch_weight());
        for (level, (advantage, output)) in advantages.iter_mut().zip(levels).enumerate() {
            let [place, parabola] = self.trends(level);
            *advantage = LEVEL_SCALE * (switch * output + slope * place + curvature * parabola);
        }
    }
}
