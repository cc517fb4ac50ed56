//! How a table's named columns become observations, and what its actions are called.

use serde::{Deserialize, Serialize};

use super::{DataTable, Feature, Labels, column_key, feature::Reading};
use crate::{Result, Space, Spaces, base::error::ensure};

/// The user's names for what a policy sees and does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub(crate) features: Vec<Feature>,
    /// Whether a category is a row of zeros with a single 1, or else its number.
    pub(crate) one_hot: bool,
    pub(crate) actions: Labels,
    pub(crate) has_costs: bool,
}

impl Schema {
    /// The columns that make an observation, each with its categories unless it is a number or a date.
    pub fn features(&self) -> impl ExactSizeIterator<Item = (&str, Option<&Labels>)> {
        self.features.iter().map(|feature| (feature.name.as_str(), feature.categories.as_ref()))
    }

    /// The names of the actions.
    pub fn actions(&self) -> &Labels {
        &self.actions
    }

    /// Whether the data had costs. Values are still rewards: costs with the sign turned.
    pub fn has_costs(&self) -> bool {
        self.has_costs
    }

    pub(crate) fn width_of(&self, feature: &Feature) -> usize {
        feature.width(self.one_hot)
    }

    pub(crate) fn width(&self) -> usize {
        self.features.iter().map(|feature| self.width_of(feature)).sum()
    }

    /// Whether it came from a log, so that observations are made from features. A model's are its states.
    pub fn is_of_log(&self, spaces: &Spaces) -> bool {
        matches!(spaces.observations, Space::Box { .. })
            || self.features.iter().any(|feature| feature.is_indexed)
    }

    /// The space of its observations, whose numbers have these bounds.
    pub(crate) fn space(&self, bounds: Space) -> Space {
        if !self.features.iter().any(|feature| feature.is_indexed) {
            return bounds;
        }
        let ([low, high], mut parts, mut start) = (bounds.bounds(), Vec::new(), 0);
        for feature in &self.features {
            let end = start + self.width_of(feature);
            if feature.is_indexed {
                parts.push((start.to_string(), Space::discrete(feature.index(Reading::New) + 1)));
                start += 1;
            }
            if start < end {
                parts.push((start.to_string(), Space::vector(&low[start..end], &high[start..end])));
            }
            start = end;
        }
        Space::Parts(parts)
    }

    pub(crate) fn fits(&self, spaces: &Spaces) -> bool {
        (self.width(), self.actions.count())
            == (spaces.observations.frames().0.width(), spaces.actions.n)
            && self.features.iter().all(Feature::is_consistent)
    }

    /// The observation of each row of `table`, one after the other.
    pub fn encode(&self, table: &DataTable) -> Result<Vec<f32>> {
        let observations = self.encode_columns(table, "")?;
        observations
            .chunks(self.width())
            .enumerate()
            .try_for_each(|(row, observation)| self.require_whole(table, "", row, observation))?;
        Ok(observations)
    }

    /// For each action, the rows that its column `mask_NAME` allows it in, if there is one.
    pub fn masks(&self, table: &DataTable) -> Result<Vec<Option<Vec<bool>>>> {
        let names = (0..self.actions.count()).map(|at| format!("mask_{}", self.actions.text(at)));
        let names: Vec<String> = names.collect();
        let masks: Vec<_> = names.iter().map(|name| table.flags(name)).collect::<Result<_>>()?;
        let known = names.iter().chain(self.features.iter().map(|feature| &feature.name));
        for name in table.names().filter(|name| column_key(name).starts_with("mask_")) {
            ensure!(
                !masks.contains(&None)
                    || known.clone().any(|column| column_key(column) == column_key(name))
                    || table.flags(name).is_err(),
                "{}: `{name}` masks none of the policy's actions, whose columns are {}",
                table.source(),
                names.join(", ")
            );
        }
        Ok(masks)
    }

    /// Reads the columns whose names have `prefix` before the features'. An empty cell that nothing stands in for is NaN.
    pub(crate) fn encode_columns(&self, table: &DataTable, prefix: &str) -> Result<Vec<f32>> {
        let (width, mut offset) = (self.width(), 0);
        let mut observations = vec![0.0; table.rows() * width];
        for feature in &self.features {
            let readings = feature.read(table, &format!("{prefix}{}", feature.name))?;
            for (row, reading) in observations.chunks_mut(width).zip(readings) {
                match reading {
                    // A gap in the next states alone is a fault of the log.
                    Reading::Missing if !prefix.is_empty() && !feature.is_flagged() => {
                        row[offset] = f32::NAN
                    }
                    _ => feature.write(reading, self.one_hot, &mut row[offset..]),
                }
            }
            offset += self.width_of(feature);
        }
        Ok(observations)
    }

    /// A warning for each column of `table` with cells unlike any in the log: new categories, or gaps where that had none.
    pub fn warnings(&self, table: &DataTable) -> Vec<String> {
        let warning = |feature: &Feature| {
            let readings = feature.gaps.as_ref().and(feature.read(table, &feature.name).ok())?;
            let is_unfamiliar = |&row: &usize| {
                readings[row] == Reading::New
                    || (readings[row] == Reading::Missing && !feature.is_flagged())
            };
            let mut rows = (0..readings.len()).filter(is_unfamiliar);
            let (first, others) = (rows.next()?, rows.count());
            let what = match readings[first] {
                Reading::New => format!("`{}`", table.column(&feature.name).ok()?.text(first)),
                _ => "a missing value".into(),
            };
            let more = if others > 0 {
                format!(", here and in {others} more rows")
            } else {
                String::new()
            };
            let problem =
                format_args!("the log never showed {what}, so its usual values stand in{more}");
            Some(table.error(first, &feature.name, problem).to_string())
        };
        self.features.iter().filter_map(warning).collect()
    }

    /// Names the cell behind any number of `observation` that is not finite.
    pub(crate) fn require_whole(
        &self,
        table: &DataTable,
        prefix: &str,
        row: usize,
        observation: &[f32],
    ) -> Result<()> {
        let mut offset = 0;
        for feature in &self.features {
            if !observation[offset].is_finite() {
                table.require_finite(
                    row,
                    &format!("{prefix}{}", feature.name),
                    observation[offset].into(),
                )?;
            }
            offset += self.width_of(feature);
        }
        Ok(())
    }

    /// One observation, from a text for each feature.
    pub(crate) fn encode_texts(
        &self,
        texts: impl Iterator<Item = impl AsRef<str>>,
        observation: &mut Vec<f32>,
    ) -> Result<(), String> {
        observation.clear();
        for (feature, text) in self.features.iter().zip(texts) {
            let (text, start) = (text.as_ref(), observation.len());
            let unknown = || format!("the policy knows no `{}` called `{text}`", feature.name);
            observation.resize(start + self.width_of(feature), 0.0);
            match feature.read_text(text) {
                Reading::New => return Err(unknown()),
                Reading::Missing if !feature.is_flagged() => return Err(unknown()),
                reading => feature.write(reading, self.one_hot, &mut observation[start..]),
            }
        }
        Ok(())
    }
}
