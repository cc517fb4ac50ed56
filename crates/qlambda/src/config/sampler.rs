//! Plans the sampler.

use super::{Feed, Planner, method::Method, take};
use crate::{
    Result,
    base::{
        error::{ensure, invalid},
        schedule::Schedule,
        settings::{Approximator, BatchSize, Exploration, GradientSteps, Source},
        space::MAX_PLANNED_ACTIONS,
    },
    parts::replay::{
        Draw, Episodes, FrameStore, Online, Priorities, Replay, Rollout, Rounds, Sampler, Sequences,
    },
};

const DEFAULT_CAPACITY: usize = 100_000;
/// With factored actions or memory, a default replay is up to ten times as long while it takes no more than this.
const LONGER_BYTES: usize = 1 << 29;
/// A default replay holds no more than this, which is a million of Atari's frames.
const DEFAULT_FRAME_BYTES: usize = 7_200_000_000;
/// The most steps of an episode that a network with memory learns in one piece.
const SEQUENCE_LENGTH: usize = 512;

impl Planner<'_> {
    /// Planning samples nothing.
    pub(super) fn sampler(&mut self, method: &Method) -> Result<Option<Box<dyn Sampler>>> {
        let layout = self.layout();
        let window = method.horizon.length();
        if let Feed::Dataset { rows, .. } = self.task.feed {
            ensure!(
                method.source == Source::Dataset,
                "an agent for a dataset needs source = \"dataset\""
            );
            return Ok(Some(Box::new(self.dataset(rows, window)?)));
        }
        let lanes = self.lanes()?;
        Ok(Some(match method.source {
            Source::Online => {
                self.claim_memory(
                    (lanes * window.unwrap_or(1)) as f64 * layout.bytes() as f64,
                    "the windows of rewards",
                    "lower `n_steps`",
                )?;
                Box::new(Online::new(layout, window.unwrap_or(1)))
            }
            Source::Episode => Box::new(Episodes::new(
                layout,
                self.batch_size(if self.is_network() { 32 } else { 1 })?,
            )),
            Source::Rollout => {
                let length = take!(self.train_freq, if self.memory.is_some() { 128 } else { 32 });
                let steps = length * lanes;
                self.claim_memory(
                    2.0 * steps as f64 * layout.bytes() as f64,
                    "a rollout",
                    "lower `train_freq`",
                )?;
                let batch_size = self.batch_size(match self.has_large_images() {
                    Some(_) => (steps / 32).max(32).min(steps),
                    None if self.is_network() => steps.min(64),
                    None => 1,
                })?;
                ensure!(
                    batch_size <= steps,
                    "`batch_size` is {batch_size}, but a rollout has only train_freq × n_envs = {steps} steps"
                );
                let passes = if self.is_network() { 2 } else { 1 };
                let rounds = self.rounds(steps, 0, passes * (steps / batch_size))?;
                match self.memory {
                    None => Box::new(Rollout::new(layout, rounds, batch_size)),
                    // The ring also holds the rollout before, over which states are computed anew.
                    Some(_) => Box::new(self.ring(
                        3 * steps,
                        rounds,
                        batch_size,
                        Draw::Rollouts(length),
                    )?),
                }
            }
            Source::Replay => Box::new(self.replay(lanes, window)?),
            Source::Model => {
                let is_table = self.in_effect.approximator == Some(Approximator::Table);
                ensure!(
                    is_table && layout.actions <= MAX_PLANNED_ACTIONS,
                    "source = \"model\" counts states, so it needs a table, with at most {MAX_PLANNED_ACTIONS} actions"
                );
                return Ok(None);
            }
            Source::Dataset => {
                return Err(invalid!(
                    "source = \"dataset\" is for `fit`, and for `Agent::for_dataset` in Rust"
                ));
            }
        }))
    }

    fn lanes(&mut self) -> Result<usize> {
        if let Feed::Environments(lanes) = self.task.feed {
            let asked = self.user.n_envs.unwrap_or(lanes);
            ensure!(
                asked == lanes,
                "`n_envs` is {asked}, but the environment that was given has {lanes}; give an id or a function to have more made"
            );
            self.wanted.n_envs = Some(lanes);
            self.in_effect.processes = self.wanted.processes;
        }
        Ok(take!(self.n_envs, 1))
    }

    fn replay(&mut self, lanes: usize, window: Option<usize>) -> Result<Replay> {
        let layout = self.layout();
        if let (None, Some(frames)) = (self.chosen.buffer_size, FrameStore::new(&self.packing, 1)) {
            let most = (DEFAULT_FRAME_BYTES / frames.transition_bytes()).max(1);
            self.wanted.buffer_size =
                Some(self.wanted.buffer_size.unwrap_or(DEFAULT_CAPACITY).min(most));
        }
        let crowding = self.crowding().filter(|_| window.is_none());
        let longer = |factor: f64| {
            let wanted = (DEFAULT_CAPACITY as f64 * factor.min(10.0)) as usize;
            wanted.min(LONGER_BYTES / layout.bytes()).max(DEFAULT_CAPACITY)
        };
        // Memory can tell episodes apart, and would learn the noise of a short replay by heart.
        let least = 4 * self.chosen.block_size.unwrap_or(SEQUENCE_LENGTH) * lanes;
        let default = match (&self.memory, crowding) {
            (Some(_), _) => longer(3.0).max(least),
            (None, Some(crowding)) => longer(crowding * crowding),
            (None, None) => DEFAULT_CAPACITY,
        };
        let capacity = take!(self.buffer_size, default);
        let images = self.has_large_images();
        // The defaults count steps of all environments together.
        let (samples, round, steps_per_update) = match self.wanted.exploration {
            _ if images.is_some() && window.is_none() => (64, 256, 16),
            _ if images == Some(true) => (32, 4, 4),
            _ if images == Some(false) => (32, 1, 1),
            _ if crowding.is_some() => {
                (256, 256, (12.0 * crowding.unwrap_or(1.0)).min(32.0) as usize)
            }
            _ if window.is_none() && layout.is_ragged => (64, 256, 4),
            _ if window.is_none() => (64, 256usize, 2),
            // Each update redraws the noise, and only a draw that lasts leads anywhere new.
            Some(Exploration::Noisy) => (64, 200, 4),
            // Every member learns each batch.
            Some(Exploration::Thompson) => (32, 4, 4),
            _ => (64, 2, 2),
        };
        let (batch_size, draw) = (self.batch_size(samples)?, self.draw(window, capacity / lanes));
        let steps = take!(self.train_freq, round.div_ceil(lanes)) * lanes;
        let after = take!(self.learning_starts, 1_000);
        let default_updates = if self.wanted.train_freq.is_some() && window.is_some() {
            1
        } else {
            steps.div_ceil(steps_per_update)
        };
        let rounds = self.rounds(steps, after, default_updates)?;
        if let Draw::Sequences(length) = draw {
            ensure!(
                capacity >= 2 * length * lanes,
                "with `memory`, `buffer_size` must hold two sequences of each environment, which is {}; raise it, or lower `block_size`",
                2 * length * lanes
            );
        }
        let rows = batch_size as f64 * window.unwrap_or(rounds.updates) as f64;
        self.claim_memory(
            rows * layout.bytes() as f64,
            "the samples drawn at once",
            "lower `batch_size`",
        )?;
        self.ring(capacity, rounds, batch_size, draw)
    }

    fn dataset(&mut self, transitions: usize, window: Option<usize>) -> Result<Replay> {
        ensure!(transitions > 0, "the dataset is empty");
        let (batch_size, draw) = match take!(self.batch_size, BatchSize::Samples(64)) {
            BatchSize::All if self.memory.is_none() => (transitions, Draw::Everything),
            BatchSize::All => return Err(invalid!("with `memory`, `batch_size` must be a number")),
            BatchSize::Samples(samples) => (samples, self.draw(window, usize::MAX)),
        };
        let updates = if matches!(draw, Draw::Block(_)) { 64 } else { 1 };
        let rounds = Rounds { every: 1, after: u64::MAX, updates };
        self.ring(transitions, rounds, batch_size, draw)
    }

    fn ring(
        &mut self,
        capacity: usize,
        rounds: Rounds,
        batch_size: usize,
        draw: Draw,
    ) -> Result<Replay> {
        let frames = FrameStore::new(&self.packing, capacity);
        let mut replay = Replay::new(self.layout(), capacity, rounds, batch_size, draw, frames);
        // A saved run must open on a smaller machine too.
        if self.task.resumed.is_none() {
            self.claim_memory(replay.bytes(), "the replay buffer", "lower `buffer_size`")?;
        }
        let grows = self.in_effect.source == Some(Source::Replay);
        replay.sequences = self.memory.clone().map(|spec| Sequences::new(spec, grows));
        replay.priorities = self.priorities(capacity, draw);
        Ok(replay)
    }

    fn priorities(&mut self, capacity: usize, draw: Draw) -> Option<Priorities> {
        (matches!(draw, Draw::Window(_)) && take!(self.prioritized, false)).then(|| {
            let correction = Schedule {
                first: take!(self.importance_exponent, 0.4),
                last: 1.0,
                steps: take!(self.importance_steps, 100_000),
            };
            Priorities::new(capacity, take!(self.priority_exponent, 0.5), correction)
        })
    }

    pub(super) fn actors(&mut self, members: usize) -> Result<()> {
        let can_make_envs =
            matches!(self.task.feed, Feed::Environments(_)) && self.task.can_make_more;
        if self.is_network()
            && self.in_effect.source == Some(Source::Rollout)
            && can_make_envs
            && take!(self.actors, 1) > 1
        {
            let settings = &self.in_effect;
            let keeps_more = [settings.normalize_obs, settings.scale_rewards, settings.popart]
                .contains(&Some(true))
                || settings.average_updates > Some(0)
                || settings.noise_scale.is_some()
                || members > 1
                || (settings.atoms.is_some() && settings.v_min.and(settings.v_max).is_none());
            ensure!(
                !keeps_more && settings.policy.is_none(),
                "`actors` share only one network's weights, so they take no `normalize_obs`, `scale_rewards`, `popart`, `average_updates`, noise, twins, `policy`, or `head` without `v_min` and `v_max`"
            );
        }
        let need = match (self.is_network(), can_make_envs) {
            (false, _) => "a network",
            (_, false) => "an id or a function from which each can make its environments",
            _ => "source = \"rollout\"",
        };
        ensure!(
            self.wanted.actors <= Some(1) || self.in_effect.actors.is_some(),
            "several `actors`, as in `async-q`, need {need}; give that, or set actors = 1"
        );
        Ok(())
    }

    /// `room` is what the ring holds of each stream.
    fn draw(&mut self, window: Option<usize>, room: usize) -> Draw {
        if self.memory.is_some() {
            // A preset's short blocks would be all that is remembered.
            self.wanted.block_size = self.chosen.block_size;
            return Draw::Sequences(take!(self.block_size, (room / 2).clamp(1, SEQUENCE_LENGTH)));
        }
        window.map_or_else(|| Draw::Block(take!(self.block_size, 64)), Draw::Window)
    }

    fn batch_size(&mut self, default: usize) -> Result<usize> {
        match take!(self.batch_size, BatchSize::Samples(default)) {
            BatchSize::Samples(samples) => Ok(samples),
            BatchSize::All => Err(invalid!("batch_size = \"all\" needs source = \"dataset\"")),
        }
    }

    fn rounds(&mut self, steps: usize, after: u64, default_updates: usize) -> Result<Rounds> {
        let updates = match take!(self.gradient_steps, GradientSteps::Updates(default_updates)) {
            GradientSteps::Updates(updates) => updates,
            GradientSteps::PerStep => steps,
        };
        Ok(Rounds { every: steps as u64, after, updates })
    }
}
