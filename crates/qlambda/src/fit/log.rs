//! From a table of logged steps to episodes of transitions.

use std::{collections::HashSet, iter::repeat_n, ops::Range, sync::Arc};

use indexmap::IndexSet;
use rand::seq::SliceRandom;

use super::{
    FitOptions, censoring,
    encoding::{count_recurring, encoded_for, suitable_approximator},
    features::{feature, feature_names},
    order::{Link, Next, links},
    outliers, propensity,
};
use crate::{
    Agent, DataTable, Dataset, Ending, Error, Labels, Result, Schema, Settings, Spaces,
    base::{
        duration::check_duration,
        error::{ensure, invalid},
        random,
        settings::Approximator,
    },
    parts::{
        features::Lookup,
        replay::{Layout, Record, Transition, Transitions},
    },
    policy::{DataSupport, SupportScratch},
};

/// An action that was taken had some chance, whatever a model says.
const LEAST_CHANCE: f64 = 0.01;
/// With fewer episodes than this, pieces of episodes are held out instead.
const MIN_EPISODES_TO_SPLIT: usize = 10;

pub(super) enum Reading {
    Fresh {
        may_use_trees: bool,
    },
    /// In a policy's terms. An action that it does not know has an index past its own.
    As(Schema),
}

pub(super) struct Log {
    pub schema: Arc<Schema>,
    pub spaces: Spaces,
    /// Stored with γ = 1, and with `last` set at the end of each episode.
    pub rows: Transitions,
    /// Whether each row's weight is one over the chance of its action.
    pub has_propensities: bool,
    /// Whether its episodes may be cut into pieces, which a policy with memory could not follow.
    may_be_cut: bool,
    /// Whether no value depends on a next state.
    has_one_step: bool,
    /// Rows of the table that show no next state of their own.
    pub closing_rows: usize,
    /// Those of them that are among `rows`, completed from similar steps.
    pub completed_rows: usize,
    /// The features that have values beyond the bounds of `spaces`.
    pub outliers: Vec<String>,
}

impl Log {
    /// Also says which approximator suits the log, unless `settings` name one.
    pub fn read(
        mut table: DataTable,
        options: &FitOptions,
        settings: &Settings,
        gamma: f64,
        reading: Reading,
    ) -> Result<(Self, Approximator)> {
        let source = table.source().to_owned();
        let names = feature_names(&table, &options.features, settings.duration.as_deref())?;
        let has_twin = |name: &&String| table.has(&format!("next_{name}"));
        let has_twins = names.iter().any(|name| has_twin(&name));
        if let Some(name) = names.iter().find(|name| has_twins && !has_twin(name)) {
            return Err(invalid!(
                "{source} has a `next_` column for some features, but no `next_{name}`; add it, or remove the others to take next states from the next rows"
            ));
        }
        let links = links(&table, &names, options.order_by.as_deref(), has_twins, gamma)?;
        let (actions, [mut taken]) = Labels::of([table.take("action")?])
            .map_err(|problem| invalid!("{source}, column `action`: {problem}"))?;
        if let Reading::As(Schema { actions: known, .. }) = &reading {
            let index = |logged| known.find(&actions.text(logged)).unwrap_or(known.count()) as u32;
            let indices = Vec::from_iter((0..actions.count()).map(index));
            taken.iter_mut().for_each(|action| {
                *action = indices.get(*action as usize).copied().unwrap_or(*action)
            });
        }
        let (rewards, has_costs) = table.take_rewards()?;
        let durations = settings
            .duration
            .as_deref()
            .map(|column| durations(&table, column, &links))
            .transpose()?;
        let reward_column = if has_costs { "cost" } else { "reward" };
        let closing_rows = links.iter().filter(|link| link.next == Next::Censored).count();
        let ends_on_rare_rewards = ends_on_rare_rewards(&links, &taken, &rewards);
        let links = informative(links, &taken, ends_on_rare_rewards, &source)?;
        let steps = links.iter().map(|link| (link.row, link.ending == Ending::Terminated));
        outliers::check_rewards(&table, reward_column, &rewards, steps, settings.max_reward)?;
        let chances = propensity::read(&table, &names, links.iter().map(|link| link.row))?;

        let has_one_step =
            gamma == 0.0 || links.iter().all(|link| link.ending == Ending::Terminated);
        let build = |schema: Schema| {
            let (width, actions) = (schema.width(), schema.actions.numbering());
            crate::base::machine::require_memory(
                16.0 * (table.rows() * width) as f64,
                "the log's observations",
                "use fewer features or categories",
            )?;
            let observations = schema.encode_columns(&table, "")?;
            let twins =
                if has_twins { schema.encode_columns(&table, "next_")? } else { Vec::new() };
            let mut rows = Transitions::new(Layout::flat(width, actions.n));
            let mut censored = Vec::new();
            for &Link { row, next, ending } in &links {
                let observation = &observations[row * width..][..width];
                schema.require_whole(&table, "", row, observation)?;
                let (columns, prefix, next_row) = match next {
                    Next::Row(next_row) => (&observations, "", next_row),
                    Next::Twins => (&twins, "next_", row),
                    Next::Censored => (&observations, "", row),
                };
                let next_observation = &columns[next_row * width..][..width];
                schema.require_whole(&table, prefix, next_row, next_observation)?;
                if next == Next::Censored {
                    censored.push(rows.len());
                } else {
                    table.require_finite(row, reward_column, rewards[row])?;
                }
                if taken[row] == Labels::MISSING {
                    return Err(table.missing(row, "action"));
                }
                let record = Record {
                    reward: rewards[row],
                    discount: ending.discount(1.0),
                    duration: durations.as_ref().map_or(1.0, |durations| durations[row]),
                    weight: chances
                        .as_ref()
                        .map_or(1.0, |chances| (1.0 / chances[row]).min(1e30) as f32),
                    action: taken[row] as u16,
                    last: ending.ends_episode(),
                    ..Record::default()
                };
                rows.push_logged(Transition {
                    mask: None,
                    observation: observation.into(),
                    record,
                    levels: &[],
                    next_observation: next_observation.into(),
                    next_mask: None,
                });
            }
            if !censored.is_empty() {
                censoring::complete(&mut rows, &censored, ends_on_rare_rewards);
            }
            let (bounds, has_outliers) = outliers::bounds(&rows);
            let spaces = Spaces::numbered(schema.space(bounds), actions);
            spaces.validate()?;
            let names = schema
                .features
                .iter()
                .flat_map(|feature| repeat_n(feature, schema.width_of(feature)));
            let outliers = names
                .zip(has_outliers)
                .filter(|pair| pair.1 && !pair.0.is_indexed)
                .map(|pair| pair.0.name.clone());
            Ok(Self {
                outliers: Vec::from_iter(IndexSet::<String>::from_iter(outliers)),
                schema: Arc::new(schema),
                spaces,
                rows,
                has_propensities: chances.is_some(),
                may_be_cut: !settings.has_memory(),
                has_one_step,
                closing_rows,
                completed_rows: censored.len(),
            })
        };
        let may_use_trees = match reading {
            Reading::As(schema) => {
                return Ok((build(Schema { has_costs, ..schema })?, Approximator::Network));
            }
            Reading::Fresh { may_use_trees } => may_use_trees,
        };
        let features = names
            .iter()
            .map(|name| feature(&table, name.clone(), has_twins))
            .collect::<Result<_>>()?;
        let schema = Schema { features, one_hot: false, actions, has_costs };
        ensure!(
            has_one_step || settings.approximator != Some(Approximator::Trees),
            "approximator = \"trees\" needs a log of single steps: each row `terminated`, or gamma = 0"
        );
        let approximator = match settings.approximator {
            Some(approximator) => approximator,
            None => {
                let rows = links.iter().map(|link| link.row);
                suitable_approximator(&table, &schema, rows, has_one_step && may_use_trees)?
            }
        };
        Ok((build(encoded_for(approximator, schema, &table)?)?, approximator))
    }

    /// Whether its states come back often enough to be averaged.
    pub fn has_recurring_states(&self) -> bool {
        let states = self.rows.observations.numbers.chunks(self.rows.layout.width);
        count_recurring(states).is_some()
    }

    pub fn lookup(&self) -> Lookup {
        let mut lookup = Lookup::new(&self.rows.observations.numbers, self.rows.layout.width);
        let [low, high] = self.spaces.observations.bounds();
        for (scale, (low, high)) in lookup.scales.iter_mut().zip(low.into_iter().zip(high)) {
            *scale = scale.max(1.0 / (high - low).max(1e-6));
        }
        lookup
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
    ///
    /// With propensities, a row weighs the chance that its features give its action, over the chance that it had. A cause
    /// that the features leave out then no longer goes with the action, and where there is none all weigh about the same.
    pub fn supported(&self, support: Option<&DataSupport>) -> Result<Dataset> {
        let mut scratch = SupportScratch::default();
        let mut dataset = self.dataset(|mut transition, rows| {
            if let Some(support) = support.filter(|_| self.has_propensities) {
                let chances = support
                    .scores(transition.observation.numbers, &mut scratch)
                    .map_err(Error::user("predicting"))?;
                transition.record.weight *=
                    chances[usize::from(transition.record.action)].clamp(LEAST_CHANCE, 1.0) as f32;
            }
            let allowed = support.filter(|_| !self.has_one_step).map(|support| {
                support.allowed(transition.next_observation.numbers, None, &mut scratch)
            });
            rows.push(Transition {
                next_mask: allowed.transpose().map_err(Error::user("predicting"))?,
                ..transition
            });
            Ok(())
        })?;
        let records = &mut dataset.rows.records;
        let limit = propensity::weight_limit(records);
        let mean = records.iter().map(|record| f64::from(record.weight.min(limit))).sum::<f64>()
            / records.len() as f64;
        records
            .iter_mut()
            .for_each(|record| record.weight = record.weight.min(limit) / mean as f32);
        Ok(dataset)
    }

    /// Gives an agent what makes its policy one of this log.
    pub fn adopt(&self, mut agent: Agent, support: Option<DataSupport>) -> Agent {
        let learner = agent.learner_mut();
        (learner.metadata.schema, learner.metadata.support) = (Some(self.schema.clone()), support);
        agent
    }

    /// Episodes to train on, and about `share` of them to hold out, if that leaves some of both.
    pub fn split(&self, share: f64, seed: u64) -> (Self, Option<Self>) {
        let mut pieces = if share > 0.0 { self.pieces() } else { self.episodes() };
        let held = if pieces.len() < MIN_EPISODES_TO_SPLIT {
            0
        } else {
            (share * pieces.len() as f64).ceil() as usize
        };
        pieces.shuffle(&mut random::stream(seed, "held-out episodes"));
        (self.part(&pieces[held..]), (held > 0).then(|| self.part(&pieces[..held])))
    }

    /// The same steps, in enough episodes to show their spread.
    pub fn in_pieces(&self) -> Self {
        self.part(&self.pieces())
    }

    /// Evenly spaced episodes, with about this many steps in all if it has more.
    pub fn thinned(&self, steps: usize) -> Self {
        self.part(&Vec::from_iter(
            self.pieces().into_iter().step_by(self.rows.len().div_ceil(steps)),
        ))
    }

    /// Its episodes, or pieces of them if they are few.
    fn pieces(&self) -> Vec<Range<usize>> {
        let (episodes, length) = (self.episodes(), (self.rows.len() / 50).max(10));
        let cut = |episode: &Range<usize>| {
            let end = episode.end;
            episode.clone().step_by(length).map(move |start| start..end.min(start + length))
        };
        if self.may_be_cut && episodes.len() < MIN_EPISODES_TO_SPLIT {
            episodes.iter().flat_map(cut).collect()
        } else {
            episodes
        }
    }

    fn part(&self, pieces: &[Range<usize>]) -> Self {
        let mut rows = Transitions::new(self.rows.layout);
        for piece in pieces {
            piece.clone().for_each(|row| rows.push(self.rows.get(row)));
            rows.cut();
        }
        let (schema, spaces, has_propensities) =
            (self.schema.clone(), self.spaces.clone(), self.has_propensities);
        Self {
            schema,
            spaces,
            rows,
            has_propensities,
            may_be_cut: self.may_be_cut,
            has_one_step: self.has_one_step,
            closing_rows: 0,
            completed_rows: 0,
            outliers: Vec::new(),
        }
    }
}

/// Each row's duration. Only a step that leads to a next state needs one.
fn durations(table: &DataTable, column: &str, links: &[Link]) -> Result<Vec<f64>> {
    let mut durations = table.numbers(column)?;
    for &Link { row, next, ending } in links {
        if durations[row].is_nan() && ending == Ending::Terminated {
            durations[row] = 0.0;
        } else if next != Next::Censored || !durations[row].is_nan() {
            check_duration(durations[row]).map_err(|problem| table.error(row, column, problem))?;
        }
    }
    Ok(durations)
}

/// Whether a censored row has a reward far outside all others, as when a loss stops the record.
/// If all such rows have one reward it is a filler, and ordinary ones tell no more than other rows do.
fn ends_on_rare_rewards(links: &[Link], taken: &[u32], rewards: &[f64]) -> bool {
    let [(low, high), others] = [true, false].map(|is_censored| {
        let links = links.iter().filter(|link| (link.next == Next::Censored) == is_censored);
        let paid =
            links.filter(|link| taken[link.row] != Labels::MISSING).map(|link| rewards[link.row]);
        paid.fold((f64::MAX, f64::MIN), |(low, high), reward| (low.min(reward), high.max(reward)))
    });
    low < high && high.max(-low) > 3.0 * others.1.max(-others.0)
}

/// Drops the censored rows that add nothing: those whose action is missing or is taken in no other
/// row, and all in a log with no termination and no rare rewards.
fn informative(
    mut links: Vec<Link>,
    taken: &[u32],
    has_rare_rewards: bool,
    source: &str,
) -> Result<Vec<Link>> {
    let is_whole = |link: &&Link| link.next != Next::Censored;
    let ends = |link: &Link| link.ending == Ending::Terminated;
    let (mut actions, has_endings) = (HashSet::new(), links.iter().any(ends));
    actions.extend(
        links
            .iter()
            .filter(is_whole)
            .map(|link| taken[link.row])
            .filter(|_| has_endings || has_rare_rewards),
    );
    let is_kept = |link: &Link| is_whole(&link) || actions.contains(&taken[link.row]);
    for at in 1..links.len() {
        if !is_kept(&links[at]) && links[at - 1].ending == Ending::Continuing {
            links[at - 1].ending = Ending::Truncated;
        }
    }
    links.retain(is_kept);
    ensure!(
        links.iter().filter(is_whole).any(|link| !ends(link))
            || has_endings && links.iter().all(ends),
        "{source} has no transition to a next state: an episode's last row only supplies that unless it is `terminated`"
    );
    Ok(links)
}
