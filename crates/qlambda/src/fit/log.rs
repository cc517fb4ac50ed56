//! From a table of logged steps to episodes of transitions.

use std::{collections::HashSet, ops::Range, sync::Arc};

use rand::seq::SliceRandom;

use super::{
    FitOptions,
    order::{Link, links},
};
use crate::{
    Agent, Cells, DataTable, Dataset, Ending, Error, Labels, Result, Schema, Space, Spaces,
    data::{Feature, column_key},
    error::{ensure, invalid},
    features::Lookup,
    policy::{Support, SupportScratch},
    random,
    settings::Approximator,
    source::{Layout, Record, Transition, Transitions},
};

/// These describe what happened, so a policy cannot know them when it acts.
const OUTCOME_COLUMNS: [&str; 6] =
    ["action", "reward", "cost", "terminated", "truncated", "episode"];
const MAX_CATEGORIES: usize = 1000;
/// With fewer episodes than this, pieces of episodes are held out instead.
const MIN_EPISODES_TO_SPLIT: usize = 10;

pub(super) struct Log {
    pub schema: Arc<Schema>,
    pub spaces: Spaces,
    /// Stored with γ = 1, and with `last` set at the end of each episode.
    pub rows: Transitions,
    /// Rows of the table that are no transition, and only supplied a next state.
    pub closing_rows: usize,
}

impl Log {
    /// Also says which approximator suits the log, unless one is `wanted`.
    pub fn read(
        mut table: DataTable,
        options: &FitOptions,
        wanted: Option<Approximator>,
        gamma: f64,
    ) -> Result<(Self, Approximator)> {
        let source = table.source().to_owned();
        let names = feature_names(&table, &options.features)?;
        let has_twin = |name: &&String| table.has(&format!("next_{name}"));
        let has_twins = names.iter().any(|name| has_twin(&name));
        if let Some(name) = names.iter().find(|name| has_twins && !has_twin(name)) {
            return Err(invalid!(
                "{source} has a `next_` column for some features, but no `next_{name}`; add it, or remove the others to take next states from the next rows"
            ));
        }
        let links = links(&table, options, has_twins, gamma)?;
        ensure!(
            !links.is_empty(),
            "{source} has no transition: an episode's last row only supplies the next state unless it is `terminated`"
        );
        let features = names
            .into_iter()
            .map(|name| feature(&table, name, has_twins))
            .collect::<Result<_>>()?;
        let (actions, [taken]) = Labels::of([table.take("action")?])
            .map_err(|problem| invalid!("{source}: {problem}"))?;
        let (rewards, has_costs) = table.take_rewards()?;

        let build = |schema: Schema| {
            let (width, actions) = (schema.width(), schema.actions.numbering());
            crate::machine::require_memory(
                16.0 * (table.rows() * width) as f64,
                "the log's observations",
                "use fewer features or categories",
            )?;
            let observations = schema.encode_columns(&table, "")?;
            let twins =
                if has_twins { schema.encode_columns(&table, "next_")? } else { Vec::new() };
            let mut rows = Transitions::new(Layout::flat(width, actions.n));
            for &Link { row, next_row, ending } in &links {
                let observation = &observations[row * width..][..width];
                schema.require_whole(&table, "", row, observation)?;
                let (columns, prefix, next_row) = match next_row {
                    Some(next_row) => (&observations, "", next_row),
                    // Nothing follows a termination, so its next state may be left empty.
                    None if ending == Ending::Terminated => (&observations, "", row),
                    None => (&twins, "next_", row),
                };
                let next_observation = &columns[next_row * width..][..width];
                schema.require_whole(&table, prefix, next_row, next_observation)?;
                let reward = table.require_finite(
                    row,
                    if has_costs { "cost" } else { "reward" },
                    rewards[row],
                )?;
                if taken[row] == Labels::MISSING {
                    return Err(table.error(row, "action", "the value is missing"));
                }
                let record = Record {
                    reward,
                    discount: ending.discount(1.0),
                    action: taken[row] as u16,
                    last: ending.ends_episode(),
                    ..Record::default()
                };
                rows.push_logged(Transition {
                    observation: observation.into(),
                    record,
                    next_observation: next_observation.into(),
                    next_mask: None,
                });
            }
            let spaces = Spaces::numbered(bounds(&rows), actions);
            spaces.validate()?;
            Ok(Self {
                schema: Arc::new(schema),
                spaces,
                rows,
                closing_rows: table.rows() - links.len(),
            })
        };
        let schema = Schema { features, one_hot: false, actions, has_costs };
        let log = build(schema.clone())?;
        let approximator = wanted.unwrap_or_else(|| log.suitable_approximator());
        if approximator == Approximator::Table
            || schema.features().all(|(_, categories)| categories.is_none())
        {
            return Ok((log, approximator));
        }
        for (name, count) in
            schema.features().filter_map(|(name, categories)| Some((name, categories?.count())))
        {
            ensure!(
                count <= MAX_CATEGORIES,
                "{source}: `{name}` has {count} categories, and the limit is {MAX_CATEGORIES}; is it an id, or a large number that needs an offset taken off?"
            );
        }
        drop(log);
        Ok((build(Schema { one_hot: true, ..schema })?, approximator))
    }

    /// A table, if states come back often enough to be averaged.
    fn suitable_approximator(&self) -> Approximator {
        let states = self.lookup().count();
        if states <= (self.rows.len() / 10).clamp(50, super::table::MAX_STATES) {
            Approximator::Table
        } else {
            Approximator::Network
        }
    }

    pub fn lookup(&self) -> Lookup {
        Lookup::new(&self.rows.observations.numbers, self.rows.layout.width)
    }

    pub fn transitions(&self) -> impl Iterator<Item = Transition<'_>> + Clone {
        (0..self.rows.len()).map(|row| self.rows.get(row))
    }

    pub fn episodes(&self) -> Vec<Range<usize>> {
        let lengths = self.rows.records.split_inclusive(|record| record.last).map(<[_]>::len);
        lengths
            .scan(0, |start, length| Some(std::mem::replace(start, *start + length)..*start))
            .collect()
    }

    /// The same transitions, each as `change` leaves it. It may also push others.
    pub fn dataset(
        &self,
        mut change: impl FnMut(Transition, &mut Transitions) -> Result<()>,
    ) -> Result<Dataset> {
        let mut rows = Transitions::new(self.rows.layout);
        self.transitions().try_for_each(|transition| change(transition, &mut rows))?;
        Ok(Dataset { spaces: self.spaces.clone(), rows })
    }

    /// The transitions, with each next state's actions masked to those that have support.
    pub fn supported(&self, support: Option<&Support>) -> Result<Dataset> {
        let mut scratch = SupportScratch::default();
        self.dataset(|transition, rows| {
            let allowed = support.map(|support| {
                support.allowed(transition.next_observation.numbers, None, &mut scratch)
            });
            rows.push(Transition {
                next_mask: allowed.transpose().map_err(Error::user("predicting"))?,
                ..transition
            });
            Ok(())
        })
    }

    /// Gives an agent what makes its policy one of this log.
    pub fn adopt(&self, mut agent: Agent, support: Option<Support>) -> Agent {
        let learner = agent.learner_mut();
        (learner.schema, learner.support) = (Some(self.schema.clone()), support);
        agent
    }

    /// Episodes to train on, and about `share` of them to hold out, if that leaves some of both.
    pub fn split(&self, share: f64, seed: u64) -> (Self, Option<Self>) {
        let mut pieces = self.episodes();
        if pieces.len() < MIN_EPISODES_TO_SPLIT && share > 0.0 {
            let length = (self.rows.len() / 50).max(10);
            pieces = pieces
                .into_iter()
                .flat_map(|episode| {
                    episode
                        .clone()
                        .step_by(length)
                        .map(move |start| start..episode.end.min(start + length))
                })
                .collect();
        }
        let held = if pieces.len() < MIN_EPISODES_TO_SPLIT {
            0
        } else {
            (share * pieces.len() as f64).ceil() as usize
        };
        pieces.shuffle(&mut random::stream(seed, "held-out episodes"));
        let part = |pieces: &[Range<usize>]| {
            let mut rows = Transitions::new(self.rows.layout);
            for piece in pieces {
                piece.clone().for_each(|row| rows.push(self.rows.get(row)));
                rows.cut();
            }
            Self { schema: self.schema.clone(), spaces: self.spaces.clone(), rows, closing_rows: 0 }
        };
        (part(&pieces[held..]), (held > 0).then(|| part(&pieces[..held])))
    }
}

fn bounds(rows: &Transitions) -> Space {
    let (mut low, mut high) =
        (vec![f32::MAX; rows.layout.width], vec![f32::MIN; rows.layout.width]);
    for observation in rows
        .observations
        .numbers
        .chunks(low.len())
        .chain(rows.next_observations.numbers.chunks(low.len()))
    {
        for ((low, high), &number) in low.iter_mut().zip(&mut high).zip(observation) {
            (*low, *high) = (low.min(number), high.max(number));
        }
    }
    Space::vector(&low, &high)
}

/// Never guessed, since ids and outcomes would leak in.
fn feature_names(table: &DataTable, named: &[String]) -> Result<Vec<String>> {
    let columns = || table.columns().map(|(name, _)| name);
    let is_outcome = |name: &str| OUTCOME_COLUMNS.contains(&column_key(name).as_str());
    let mut names: Vec<String> = Vec::new();
    for name in named {
        ensure!(
            !is_outcome(name)
                && !column_key(name).strip_prefix("next_").is_some_and(|own| table.has(own)),
            "`{name}` is not known when an action is chosen, so it cannot be a feature"
        );
        // An array's columns are its name with a number.
        let prefix = column_key(name) + "_";
        let is_part = |own: &&str| {
            !table.has(name)
                && column_key(own)
                    .strip_prefix(&prefix)
                    .is_some_and(|rest| rest.parse::<usize>().is_ok())
        };
        let before = names.len();
        names.extend(
            columns()
                .filter(|own| is_part(own) || column_key(own) == column_key(name))
                .map(str::to_owned),
        );
        if names.len() == before {
            table.column(name)?;
        }
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    if named.is_empty() {
        names.extend(
            columns()
                .filter(|name| !is_outcome(name) && table.has(&format!("next_{name}")))
                .map(str::to_owned),
        );
    }
    let candidates = columns().filter(|name| !is_outcome(name)).collect::<Vec<_>>().join(", ");
    ensure!(
        !names.is_empty(),
        "no column of {} has a `next_` twin, so name the features with --features; there are {candidates}",
        table.source()
    );
    Ok(names)
}

/// Whether these are whole numbers so long and so close that, as `f32`, many would become one.
fn are_long_codes(cells: &Cells) -> bool {
    let mut long = cells.clone().into_numbers().unwrap_or_default();
    long.retain(|number| number.abs() >= f64::from(1 << f32::MANTISSA_DIGITS));
    long.sort_by(f64::total_cmp);
    long.dedup();
    let lost = long.windows(2).filter(|pair| pair[0] as f32 == pair[1] as f32).count();
    10 * lost > long.len() && long.iter().all(|number| number.fract() == 0.0)
}

fn feature(table: &DataTable, name: String, has_twins: bool) -> Result<Feature> {
    let cells = table.column(&name)?;
    if cells.is_mostly_numbers() && !are_long_codes(cells) {
        return Ok(Feature { name, categories: None });
    }
    let twin =
        if has_twins { table.column(&format!("next_{name}"))?.clone() } else { Cells::default() };
    let (labels, _) = Labels::of([cells.clone(), twin])
        .map_err(|problem| invalid!("{}, column `{name}`: {problem}", table.source()))?;
    Ok(Feature { name, categories: Some(labels) })
}
