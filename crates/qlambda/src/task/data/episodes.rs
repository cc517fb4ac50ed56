//! Which episode each row of a table belongs to.

use super::{DataTable, Labels, is_placeholder};
use crate::{Result, base::error::invalid};

impl DataTable {
    /// The index of each row's episode.
    pub(crate) fn episodes(&self) -> Result<Vec<u32>> {
        if !self.has("episode") {
            return Ok(vec![0; self.rows()]);
        }
        let (labels, [episodes]) = Labels::of([self.column("episode")?.clone()])
            .map_err(|problem| invalid!("{}, column `episode`: {problem}", self.source()))?;
        let is_missing = |&episode: &u32| {
            episode == Labels::MISSING
                || matches!(&labels, Labels::Names(names) if is_placeholder(&names[episode as usize]))
        };
        episodes
            .iter()
            .position(is_missing)
            .map_or(Ok(()), |row| Err(self.missing(row, "episode")))?;
        Ok(episodes)
    }
}
