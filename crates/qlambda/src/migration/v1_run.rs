//! Format 1's agent, learner and replay.

use indexmap::IndexMap;
use serde::{Deserialize, de::IgnoredAny};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::{
    Numbers, Pages, Rng, Upgrade, frozen, put,
    v1_values::{Estimator, Network, Policy, Support},
};
use crate::{
    Result,
    base::{
        error::invalid,
        state::{State, join},
    },
};

frozen! {
    Checkpoint { log_extents: [Extent; 3] => "logs", state: Saved => "" }
    Extent { bytes: u64 => "bytes", checksum: u64 => "checksum" }
    Saved { state: Agent => "", seconds: f64 => "seconds" }
    Agent {
        config: Value => "config", gpu: Value => "gpu", diagnostics: Option<Diagnostics> => "diagnostics", diagnosed_at: u64 => "diagnosed_at",
        evaluates_elsewhere: bool => "evaluates_elsewhere", model_checksum: Option<u64> => "model_checksum",
        learner: Learner => "learner", journal: Option<Journal> => "journal", stacks: Vec<Numbers<f32>> => "stacks",
        tally: EpisodeStats => "episodes", judge: Judge => "evaluator",
    }
    Diagnostics {
        loss: f64 => "loss", td_error: f64 => "td_error", value: f64 => "value", gradient_norm: f64 => "gradient_norm",
        predicted_return: Option<f64> => "predicted_return", earned_return: Option<f64> => "earned_return",
    }
    Journal {
        lanes: Vec<Lane> => "lanes", has_begun: bool => "has_begun", actions: Numbers<u64> => "actions",
        has_chosen: bool => "has_chosen", snapshot: Option<(ByteBuf, Frames)> => "snapshot",
    }
    Lane {
        episode: u64 => "episode", actions: Pages<u16> => "actions", is_too_long: bool => "is_too_long",
        has_ended: bool => "has_ended", digest: u64 => "digest",
    }
    Frames { observations: Pages<f32> => "observations", masks: Numbers<bool> => "masks", masked: bool => "masked", steps: Vec<Step> => "steps" }
    Step { reward: f64 => "reward", ending: Ending => "ending" }
    EpisodeStats { running: Vec<Episode> => "running", recent_returns: Numbers<f64> => "recent_returns", episodes: u64 => "ended" } + { 0 => "longest" }
    Episode { total_reward: f64 => "total_reward", length: u64 => "length" }
    Judge {
        evaluated_at: u64 => "evaluated_at", last_return: Option<f64> => "last_return",
        best: Option<Champion> => "best", near_misses: u64 => "near_misses",
    } + { false => "last_capped", 0 => "compared_at", 0 => "spent", 0 => "needed" }
    Champion { policy: Policy => "policy", mean_return: f64 => "mean_return", confirmed_return: Option<f64> => "confirmed_return" } + { false => "capped" }
    Batch {
        rng: Rng => "rng", rows: Transitions => "rows", samples: Numbers<u64> => "samples", updates_left: u64 => "updates_left",
        samples_per_update: u64 => "samples_per_update", shuffled: bool => "shuffled", cursor: u64 => "cursor",
    }
    Counts { counts: Pages<u32> => "visits" }
    Observations { numbers: Pages<f32> => "numbers", pixels: ByteBuf => "pixels" }
    Forecast { predicted: f64 => "predicted", earned: f64 => "earned", discount: f64 => "discount" }
    Mean { total: f64 => "total", count: u64 => "count" }
    Queues { queues: Vec<Transitions> => "" }
    Online { waiting: Queues => "streams", ready: Numbers<u64> => "streams.ready" }
    Episodes { running: Queues => "streams", ended: Numbers<u64> => "streams.ready" }
    Rollout { collected: Queues => "streams", due: bool => "due" }
    Page { bytes: ByteBuf => "bytes", last_use: u64 => "last_use" }
}

impl Upgrade for [Extent; 3] {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        self.into_iter()
            .enumerate()
            .try_for_each(|(index, extent)| extent.upgrade(&join(name, index), state))
    }
}

impl Upgrade for (ByteBuf, Frames) {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        put!(name, state; self.0 => "bytes", self.1 => "");
        Ok(())
    }
}

#[derive(Deserialize)]
enum Ending {
    Continuing,
    Terminated,
    Truncated,
    LifeLost,
}

impl Upgrade for Ending {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        (self as u64).upgrade(name, state)
    }
}

#[derive(Deserialize)]
struct Learner {
    spaces: Value,
    steps: u64,
    updates: u64,
    target_updates: u64,
    masked: bool,
    known_masks: Pages<bool>,
    schema: Value,
    support: Option<Support<Network>>,
    rule: Value,
    estimators: Vec<Estimator>,
    behaviour: Behaviour,
    counts: Option<Counts>,
    clipped_target: Option<f64>,
    has_warned: bool,
    source: Source,
    streams: Vec<Stream>,
    batch: Batch,
    targets: Pages<f64>,
    pupil: u64,
    acting_rng: Rng,
    target_rng: Rng,
    scale: f64,
    statistics: [Mean; 6],
}

#[derive(Deserialize)]
enum Behaviour {
    Greedy,
    EpsilonGreedy(IgnoredAny),
    Boltzmann(IgnoredAny),
    Given { policy: GivenPolicy },
}

#[derive(Deserialize)]
enum GivenPolicy {
    Uniform,
    Rows(IgnoredAny),
    Greedy { policy: Box<Policy> },
    Function,
}

#[derive(Deserialize)]
struct Stream {
    observation: Observations,
    taken: Option<u64>,
    promised: Option<u64>,
    discounted_return: f64,
    resolve: Resolve,
    forecast: Option<Forecast>,
}

#[derive(Deserialize)]
struct Resolve {
    member: Option<u64>,
    held: (u64, u64),
    /// A stretch that seeks novelty is begun afresh.
    #[serde(rename = "seeking")]
    _seeking: IgnoredAny,
}

#[derive(Deserialize)]
enum Source {
    Online(Online),
    Episodes(Episodes),
    Rollout(Rollout),
    Model(LearnedModel),
    Replay(Box<Replay>),
}

impl Upgrade for Learner {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let Self { rule, estimators, batch, .. } = self;
        let facts = json!({
            "spaces": self.spaces, "has_action_values": !rule["backup"].is_null(), "masked": self.masked,
            "follows_given": matches!(self.behaviour, Behaviour::Given { .. }), "steps": self.steps, "schema": self.schema,
        });
        let model = estimators.first().ok_or_else(|| invalid!("it has no values"))?.spec()?;
        let (are_twins, members) = (rule["double"] == "Twin", estimators.len());
        put!(name, state;
            Policy { facts, models: Vec::new(), support: self.support, known_masks: self.known_masks } => "",
            model => "model", self.updates => "updates", estimators => "q.members", self.target_updates => "q.target_updates",
            rule["target_updates"]["every"].as_u64() => "q.schedule.every",
            self.counts => "actor.counts", self.acting_rng => "actor.rng", self.scale => "recorder.reward_scale",
            self.clipped_target => "recorder.clipped_target", self.has_warned => "recorder.has_warned",
        );
        let means =
            ["loss", "td_error", "value", "gradient_norm", "predicted_return", "earned_return"];
        for (mean, key) in self.statistics.into_iter().zip(means) {
            put!(&join(name, "recorder"), state; mean => key);
        }
        if let Behaviour::Given { policy: GivenPolicy::Greedy { policy } } = self.behaviour {
            policy.upgrade("given_policy", state)?;
        }

        let lists = ["actor.streams", "recorder.forecasts", "actor.explorer.streams"]
            .map(|key| join(name, key));
        let holds = rule["longest_hold"] != 1;
        let used_lists = if holds || (members > 1 && !are_twins) { 3 } else { 2 };
        lists[..used_lists].iter().for_each(|list| state.put_count(list, self.streams.len()));
        for (index, stream) in self.streams.into_iter().enumerate() {
            let [actor, forecast, explorer] = &lists.each_ref().map(|list| join(list, index));
            let Resolve { member, held, .. } = stream.resolve;
            put!(actor, state; stream.observation => "", stream.taken => "taken", stream.promised => "pending", stream.discounted_return => "discounted_return");
            put!("", state; stream.forecast => forecast, member => explorer);
            if holds {
                put!(explorer, state; held.0 => "action", held.1 => "steps_left");
            }
        }

        let name = &join(name, "update");
        match self.source {
            Source::Model(model) => return model.upgrade(name, state),
            Source::Online(sampler) => put!(name, state; sampler => "sampler"),
            Source::Episodes(sampler) => put!(name, state; sampler => "sampler"),
            Source::Rollout(sampler) => put!(name, state; sampler => "sampler"),
            Source::Replay(sampler) => put!(name, state; *sampler => "sampler"),
        }
        put!(name, state; batch => "batch", self.targets => "targets.returns",
            self.target_rng => "targets.rng", if are_twins { self.pupil } else { 0 } => "targets.twin");
        Ok(())
    }
}

#[derive(Deserialize)]
struct Transitions {
    layout: Layout,
    /// 32 bytes each: three `f64`, two `u16`, a `bool` and padding.
    records: Pages<u8>,
    observations: Observations,
    next_observations: Observations,
    next_masks: Pages<bool>,
}

#[derive(Deserialize)]
struct Layout {
    width: usize,
    pixel_bytes: usize,
    actions: usize,
}

impl Upgrade for Transitions {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let records = || self.records.0.iter().flat_map(|page| page.as_chunks::<32>().0);
        let real = |at: usize| {
            Pages::<f64>::of(
                records().map(|record| bytemuck::pod_read_unaligned(&record[at..at + 8])),
            )
        };
        let action = |at: usize| {
            Pages::<u16>::of(
                records().map(|record| bytemuck::pod_read_unaligned(&record[at..at + 2])),
            )
        };
        let Layout { width, pixel_bytes, actions } = self.layout;
        put!(name, state;
            real(0) => "reward", real(8) => "discount", real(16) => "next_probability", action(24) => "action",
            action(26) => "next_action", Pages::of(records().map(|record| record[28] != 0)) => "last",
            self.next_masks.rows(actions) => "next_mask",
        );
        for (prefix, Observations { numbers, pixels }) in
            [("", self.observations), ("next_", self.next_observations)]
        {
            put!(name, state; numbers.rows(width) => format!("{prefix}numbers"), Pages::from(pixels).rows(pixel_bytes) => format!("{prefix}pixels"));
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Replay {
    capacity: usize,
    rounds: Value,
    stored: Transitions,
    frames: Option<FrameStore>,
    gaps: Pages<u32>,
    written: u64,
    newest: Vec<Option<u64>>,
    owed_updates: u64,
    priorities: Option<Priorities>,
}

#[derive(Deserialize)]
struct FrameStore {
    places: Pages<u32>,
    pages: Vec<Page>,
    open: u64,
    keys: Vec<Option<u64>>,
}

#[derive(Deserialize)]
struct Priorities {
    tree: SumTree,
    largest: f64,
}

/// Groups of eight nodes, and the first group of each level. The leaves are the last.
#[derive(Deserialize)]
struct SumTree {
    groups: Pages<f32>,
    levels: Vec<u32>,
}

impl Upgrade for Replay {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let is_dataset = self.rounds["after"] == u64::MAX;
        is_dataset.then_some(self.written).upgrade("dataset_rows", state)?;
        put!(name, state; self.stored => "rows", self.gaps => "gaps", self.written => "written", self.newest => "newest", self.owed_updates => "owed_updates");
        if let Some(FrameStore { places, pages, open, keys }) = self.frames {
            put!(&join(name, "frames"), state; places.rows(2) => "places", pages => "pages", open => "open", keys => "keys");
        }
        if let Some(Priorities { tree: SumTree { groups, levels }, largest }) = self.priorities {
            let leaves =
                groups.floats().into_iter().skip(8 * *levels.last().unwrap_or(&0) as usize);
            put!(&join(name, "priorities"), state; Pages::of(leaves.take(self.capacity)) => "leaves", largest => "largest");
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct LearnedModel {
    actions: u16,
    states: IndexMap<u64, Vec<f32>>,
    pairs: Vec<Pair>,
    arrivals: IndexMap<(u64, u64), Arrival>,
    planned_at: u64,
    has_new_pairs: bool,
    unreported: u64,
}

#[derive(Deserialize)]
struct Arrival {
    mask: Vec<bool>,
    visits: u64,
}

#[derive(Deserialize)]
struct Pair {
    tries: u64,
    mean_reward: f64,
    outcomes: Vec<(u64, u64)>,
    value: f64,
    novelty: f64,
}

impl Upgrade for LearnedModel {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let (Self { states, pairs, arrivals, .. }, actions) = (&self, usize::from(self.actions));
        // Format 1 kept no range of rewards. An endless one never shows a change.
        let reals = pairs.iter().flat_map(|pair| {
            let low = if pair.tries > 0 { f64::MIN } else { f64::MAX };
            [pair.mean_reward, pair.value, pair.novelty, 0.0, low, -low, 0.0]
        });
        let outcomes = (0..).zip(pairs).flat_map(|(index, pair)| {
            pair.outcomes.iter().flat_map(move |&(arrival, count)| [index, arrival, count, 0])
        });
        let masks = arrivals
            .values()
            .flat_map(|arrival| (0..actions).map(|action| arrival.mask.get(action) == Some(&true)));
        put!(&join(name, "model"), state;
            Pages::of(states.values().flatten().copied()).rows(states.values().next().map_or(0, Vec::len)) => "states",
            Pages::of(pairs.iter().flat_map(|pair| [pair.tries, 0])).rows(2) => "tries", Pages::of(reals).rows(7) => "pairs",
            Pages::of(outcomes).rows(4) => "outcomes",
            Pages::of(arrivals.iter().flat_map(|(&(at, _), arrival)| [at, arrival.visits])).rows(2) => "arrivals",
            Pages::of(masks).rows(actions) => "masks",
        );
        put!(name, state; self.planned_at => "planned_at", self.has_new_pairs => "has_new_pairs", self.unreported => "states_left", false => "refines");
        Ok(())
    }
}
