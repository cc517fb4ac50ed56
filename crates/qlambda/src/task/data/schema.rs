//! How a table's named columns become observations, and what its actions are called.

use serde::{Deserialize, Serialize};

use super::{Cells, DataTable, Labels, column_key};
use crate::{Result, Spaces, base::error::ensure};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Feature {
    pub name: String,
    /// `None` for a number.
    pub categories: Option<Labels>,
}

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
    /// The columns that make an observation, each with its categories unless it is a number.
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
        feature.categories.as_ref().filter(|_| self.one_hot).map_or(1, Labels::count)
    }

    pub(crate) fn width(&self) -> usize {
        self.features.iter().map(|feature| self.width_of(feature)).sum()
    }

    pub(crate) fn fits(&self, spaces: &Spaces) -> bool {
        (self.width(), self.actions.count())
            == (spaces.observations.frames().0.width(), spaces.actions.n)
    }

    fn write_category(&self, categories: &Labels, index: usize, slot: &mut [f32]) {
        if self.one_hot {
            slot[index] = 1.0;
        } else {
            slot[0] = categories.numbering().number(index) as f32;
        }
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

    /// Reads the columns whose names have `prefix` before the features'. An empty cell is NaN.
    pub(crate) fn encode_columns(&self, table: &DataTable, prefix: &str) -> Result<Vec<f32>> {
        let (width, mut offset) = (self.width(), 0);
        let mut observations = vec![0.0; table.rows() * width];
        for feature in &self.features {
            let name = format!("{prefix}{}", feature.name);
            let (cells, slots) = (
                table.column(&name)?,
                observations.chunks_mut(width).map(|row| &mut row[offset..]),
            );
            let Some(categories) = &feature.categories else {
                let numbers = table.numbers(&name)?;
                slots.zip(numbers).for_each(|(slot, number)| slot[0] = number as f32 + 0.0);
                offset += 1;
                continue;
            };
            let known: Vec<_> = if let Cells::Text(_, words) = cells {
                words.iter().map(|word| categories.find(word)).collect()
            } else {
                Vec::new()
            };
            for (row, slot) in slots.enumerate() {
                match if let Cells::Text(words, _) = cells {
                    known[words[row] as usize]
                } else {
                    categories.find(&cells.text(row))
                } {
                    Some(index) => self.write_category(categories, index, slot),
                    None if cells.is_missing(row) => slot[0] = f32::NAN,
                    None => {
                        return Err(table.error(
                            row,
                            &name,
                            format_args!("`{}` was never seen in training", cells.text(row)),
                        ));
                    }
                }
            }
            offset += self.width_of(feature);
        }
        Ok(observations)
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
            match &feature.categories {
                Some(categories) => self.write_category(
                    categories,
                    categories.find(text).ok_or_else(unknown)?,
                    &mut observation[start..],
                ),
                None => observation[start] = text.parse().map_err(|_| unknown())?,
            }
        }
        Ok(())
    }
}
