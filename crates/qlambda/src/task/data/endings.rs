//! Columns that tell of episodes under other names than `terminated`, `truncated` and `episode`.
//! Such names mean different things in different logs, so none is adopted, and none is passed over.

use super::{DataTable, column_key};
use crate::Result;

/// Words that do not change what a name such as `is_episode_done` means.
const FILLERS: &str = "is was has of flag flags info infos next step reached episode ep env";

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Ended,
    NotEnded,
    Cut,
    Began,
    Id,
}

/// Each sign's names, without fillers or separators.
const SIGNS: [(Sign, &str); 5] = [
    (
        Sign::Ended,
        "done dones terminal terminals terminalstate terminate terminates terminated termination \
         terminations term end ends ended finished over gameover absorbing",
    ),
    (Sign::NotEnded, "notdone notdones nonterminal notterminal"),
    (
        Sign::Cut,
        "timeout timeouts timedout timelimit timelimittruncated truncate truncates truncated \
         truncateds truncation truncations trunc censored cut cutoff last",
    ),
    (Sign::Began, "first start starts new reset resets"),
    (
        Sign::Id,
        "episodes episodeid episodeids episodeindex episodeidx episodenumber episodenum episodeno \
         ep epid epsid traj trajid trajectory trajectoryid trajectoryindex",
    ),
];

fn sign_of(name: &str) -> Option<Sign> {
    let key = column_key(name);
    let words = || key.split(|letter: char| !letter.is_alphanumeric());
    let whole: String = words().collect();
    let core: String =
        words().filter(|word| FILLERS.split(' ').all(|filler| filler != *word)).collect();
    let fits = |names: &str| names.split(' ').any(|known| known == whole || known == core);
    SIGNS.into_iter().find(|(_, names)| fits(names)).map(|(sign, _)| sign)
}

impl DataTable {
    /// Refuses a column, other than `features`, which shows an ending that would be missed.
    /// `links` are the rows that are taken to go on, each with the row that it leads to.
    pub(crate) fn refuse_other_endings(
        &self,
        features: &[String],
        links: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Result<()> {
        let is_feature =
            |name| features.iter().any(|feature| column_key(feature) == column_key(name));
        for (name, cells) in self.columns().filter(|(name, _)| !is_feature(name)) {
            let Some(sign) = sign_of(name).filter(|_| column_key(name) != "terminated") else {
                continue;
            };
            let flags = cells.to_flags().unwrap_or_default();
            let is =
                |row: usize, wanted: bool| flags.get(row).filter(|&&flag| flag == Some(wanted));
            let shows_end = |row| is(row, sign != Sign::NotEnded).map(|_| row);
            let missed = match sign {
                // Even at an episode's last row, it matters whether anything could have followed.
                Sign::Ended | Sign::NotEnded if !self.has("terminated") => {
                    (0..self.rows).find_map(shows_end)
                }
                Sign::Ended | Sign::NotEnded | Sign::Cut => {
                    links.clone().find_map(|(row, _)| shows_end(row))
                }
                Sign::Began => links
                    .clone()
                    .filter(|(row, next)| row != next)
                    .find_map(|link| shows_end(link.1)),
                Sign::Id if self.has("episode") => None,
                Sign::Id => {
                    links.clone().find(|&(a, b)| cells.text(a) != cells.text(b)).map(|link| link.1)
                }
            };
            let Some(row) = missed else { continue };
            let advice = match sign {
                Sign::Ended => {
                    "could mean that nothing follows, or that only the record ends; rename it `terminated` for the first, or `truncated` for the second"
                }
                Sign::NotEnded => "seems to end an episode; give its opposite as `terminated`",
                Sign::Cut if self.has("probability") && self.has("next_state") => {
                    "seems to cut an episode short, but a model ends only with `terminated`"
                }
                Sign::Cut => "seems to cut an episode short; rename it `truncated`",
                Sign::Began => "seems to begin an episode; number those in a column `episode`",
                Sign::Id => "seems to begin an episode; rename the column `episode`",
            };
            let cell = cells.text(row);
            let problem = format_args!("`{cell}` {advice}. If it means something else, remove it");
            return Err(self.error(row, name, problem));
        }
        Ok(())
    }
}
