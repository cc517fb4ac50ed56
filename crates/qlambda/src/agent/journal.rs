//! Remembers how each environment got to where it is, so that a new one can be brought there.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Frames, Reset, Spaces, Step, UserError,
    base::{
        random::Seeds,
        state::{List, stateful},
    },
    task::env::Runner,
};

/// Longer episodes are not replayed.
const MAX_REPLAYED_STEPS: usize = 100_000;

pub(super) struct Journal {
    seeds: Seeds,
    lanes: List<Lane>,
    has_begun: bool,
    /// The actions of the next step, `[lane, entry]`. They stay chosen if the environment fails to take them.
    pub actions: Vec<usize>,
    pub has_chosen: bool,
    /// The state of environments that can give theirs, as of the last save.
    snapshot: Option<Snapshot>,
    /// The step at which an environment last failed.
    pub failed_at: Option<u64>,
    /// Whether the failure that is being handled was in these episodes, and not in an evaluation.
    pub is_at_fault: bool,
}

/// All since the lane's last seeded reset. For lanes that restart themselves, that is the start.
#[derive(Clone, Default)]
struct Lane {
    /// Seeded resets before that one.
    episode: u64,
    /// `[step, entry]`
    actions: Vec<u16>,
    is_too_long: bool,
    /// Whether its next episode is due, and gets a seed.
    has_ended: bool,
    /// A hash of every observation and reward.
    digest: u64,
}

#[derive(Default)]
struct Snapshot {
    bytes: Vec<u8>,
    frames: Frames,
    steps: List<Step>,
}

stateful!(Journal; "lanes": lanes, "has_begun": has_begun, "actions": actions, "has_chosen": has_chosen,
    "snapshot": snapshot, "failed_at": failed_at);
stateful!(Lane; "episode": episode, "actions": actions, "is_too_long": is_too_long, "has_ended": has_ended, "digest": digest);
stateful!(Snapshot = Snapshot::default; "bytes": bytes, "observations": frames.observations, "masks": frames.masks,
    "masked": frames.masked, "steps": steps);

/// Episodes that could not be rebuilt.
#[derive(Default)]
pub(super) struct Lost {
    pub lanes: Vec<usize>,
    too_long: bool,
}

impl Lost {
    pub fn warning(&self) -> Option<String> {
        let reason = match self.too_long {
            true => format!(
                "it was over {MAX_REPLAYED_STEPS} steps from a seeded reset, too long to replay"
            ),
            false => "the environment did not repeat itself from the same seed and actions".into(),
        };
        let advice = "a new episode begins, so this run will differ from an unbroken one";
        (!self.lanes.is_empty())
            .then(|| format!("the episode in progress could not be rebuilt: {reason}; {advice}"))
    }
}

fn digest(so_far: u64, runner: &Runner, lane: usize) -> u64 {
    let step = runner.frames.steps[lane];
    let seed = so_far.rotate_left(1) ^ step.reward.to_bits() ^ step.ending as u64;
    xxh3_64_with_seed(bytemuck::cast_slice(runner.frame(lane)), seed)
}

impl Journal {
    pub fn new(seed: u64, lanes: usize, entries: usize) -> Self {
        let (seeds, actions) = (Seeds::new(seed, "training episodes"), vec![0; lanes * entries]);
        Self {
            seeds,
            lanes: List(vec![Lane::default(); lanes]),
            has_begun: false,
            actions,
            has_chosen: false,
            snapshot: None,
            failed_at: None,
            is_at_fault: false,
        }
    }

    pub fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn entries(&self) -> usize {
        self.actions.len() / self.lanes()
    }

    /// Whether every loaded action is one of `spaces`.
    pub fn fits(&self, spaces: &Spaces) -> bool {
        let sizes = Vec::from_iter(spaces.entry_spans().map(|span| span.len()));
        let fit = |indices: &mut dyn ExactSizeIterator<Item = usize>| {
            indices.len().is_multiple_of(sizes.len())
                && indices.zip(sizes.iter().cycle()).all(|(index, &size)| index < size)
        };
        self.actions.len() == self.lanes() * sizes.len()
            && fit(&mut self.actions.iter().copied())
            && self
                .lanes
                .iter()
                .all(|lane| fit(&mut lane.actions.iter().map(|&index| index.into())))
    }

    fn seed(&self, lane: usize, ahead: u64) -> u64 {
        self.seeds.branch(lane as u64).get(self.lanes[lane].episode + ahead)
    }

    fn open(&mut self, runner: &Runner, index: usize, ahead: u64) {
        let lane = &mut self.lanes[index];
        lane.actions.clear();
        (lane.episode, lane.digest) = (lane.episode + ahead, digest(0, runner, index));
        (lane.is_too_long, lane.has_ended) = (false, false);
    }

    fn reset_all(&mut self, runner: &mut Runner, ahead: u64) -> Result<(), UserError> {
        runner.reset(&(0..self.lanes()).map(|lane| self.seed(lane, ahead)).collect::<Vec<_>>())?;
        (0..self.lanes()).for_each(|lane| self.open(runner, lane, ahead));
        Ok(())
    }

    /// Moves every lane on to its next seed, from which [`synchronize`](Self::synchronize) begins.
    pub fn give_up_episodes(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.episode += 1);
        (self.has_begun, self.has_chosen) = (false, false);
    }

    /// Begins the next episode of each lane that has ended.
    pub fn restart_ended(&mut self, runner: &mut Runner) -> Result<(), UserError> {
        runner.restart(|lane, ended| match self.lanes[lane].has_ended {
            true => Some(Reset::Seeded(self.seed(lane, 1))),
            false => ended.then_some(Reset::Next),
        })?;
        for lane in 0..self.lanes() {
            if self.lanes[lane].has_ended {
                self.open(runner, lane, 1);
            }
        }
        Ok(())
    }

    /// Takes the chosen actions, which may already have been sent.
    pub fn step(&mut self, runner: &mut Runner) -> Result<(), UserError> {
        if !runner.is_stepping {
            runner.send(&self.actions)?;
        }
        runner.receive()?;
        let between_seeds = runner.restart.steps_between_seeds().unwrap_or(usize::MAX);
        self.has_chosen = false;
        let entries = self.entries();
        for (index, (lane, action)) in
            self.lanes.iter_mut().zip(self.actions.chunks(entries)).enumerate()
        {
            lane.has_ended = runner.has_ended(index)
                && lane.actions.len() >= between_seeds.saturating_mul(entries);
            lane.is_too_long |= lane.actions.len() == MAX_REPLAYED_STEPS * entries;
            if !lane.is_too_long {
                lane.actions.extend(action.iter().map(|&index| index as u16));
                lane.digest = digest(lane.digest, runner, index);
            }
        }
        Ok(())
    }

    pub fn take_snapshot(&mut self, runner: &Runner) {
        let state = (!runner.is_stepping).then(|| runner.env.snapshot()).flatten();
        self.snapshot = state.map(|bytes| Snapshot {
            bytes,
            frames: runner.frames.clone(),
            steps: List(runner.frames.steps.clone()),
        });
    }

    /// A snapshot is stale as soon as its environment steps again.
    pub fn drop_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Brings `runner` to where this journal stands. Episodes that cannot be rebuilt are replaced
    /// by new ones. `go_on` is called between steps, and can stop a long replay.
    pub fn synchronize(
        &mut self,
        runner: &mut Runner,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Lost>, UserError> {
        let room = runner
            .spec
            .max_episode_steps
            .map_or(MAX_REPLAYED_STEPS / self.lanes(), |limit| limit as usize);
        let room = room.min(MAX_REPLAYED_STEPS) * self.entries();
        for lane in self.lanes.iter_mut() {
            lane.actions.reserve(room.saturating_sub(lane.actions.len()));
        }
        let snapshot = self.snapshot.take();
        if !self.has_begun {
            self.reset_all(runner, 0)?;
            self.has_begun = true;
            return Ok(Some(Lost::default()));
        }
        let shape =
            |frames: &Frames| [frames.observations.len(), frames.masks.len(), frames.steps.len()];
        let snapshot = snapshot
            .map(|Snapshot { bytes, frames, steps }| (bytes, Frames { steps: steps.0, ..frames }));
        if let Some((bytes, frames)) = snapshot
            && shape(&frames) == shape(&runner.frames)
            && runner.env.restore(&bytes).is_ok()
        {
            runner.frames = frames;
            return Ok(Some(Lost::default()));
        }
        let Some(rebuilt) = self.replay(runner, go_on)? else { return Ok(None) };
        let mut lanes: Vec<usize> = (0..self.lanes())
            .filter(|&lane| !rebuilt[lane] && !self.lanes[lane].has_ended)
            .collect();
        let too_long = lanes.iter().any(|&lane| self.lanes[lane].is_too_long);
        if !lanes.is_empty() && runner.restart.steps_between_seeds().is_none() {
            self.reset_all(runner, 1)?;
            lanes = (0..self.lanes()).collect();
        } else {
            lanes.iter().for_each(|&lane| self.lanes[lane].has_ended = true);
        }
        self.has_chosen &= lanes.is_empty();
        Ok(Some(Lost { lanes, too_long }))
    }

    /// Says which lanes repeated themselves. Lanes step together, so a shorter episode waits in
    /// a throwaway one until its replay can end with the longest.
    fn replay(
        &self,
        runner: &mut Runner,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Vec<bool>>, UserError> {
        let mut sound: Vec<bool> =
            self.lanes.iter().map(|lane| !lane.is_too_long && !lane.has_ended).collect();
        let lengths = self
            .lanes
            .iter()
            .zip(&sound)
            .map(|(lane, &sound)| if sound { lane.actions.len() / self.entries() } else { 0 });
        let longest = lengths.clone().max().unwrap_or(0);
        let starts: Vec<usize> = lengths.map(|length| longest - length).collect();
        let seeds: Vec<u64> = (0..self.lanes()).map(|lane| self.seed(lane, 0)).collect();
        let (mut digests, mut actions) = (vec![0; self.lanes()], vec![0; self.actions.len()]);
        let between_seeds = runner.restart.steps_between_seeds();
        runner.reset(&seeds)?;
        for time in 0..=longest {
            let begins = |lane: usize| time > 0 && starts[lane] == time && between_seeds.is_some();
            let kind = runner.restart;
            runner.restart(|lane, ended| match begins(lane) {
                true => Some(Reset::Seeded(seeds[lane])),
                false => ended.then_some(kind.cheapest_reset(seeds[lane])),
            })?;
            for lane in (0..self.lanes()).filter(|&lane| starts[lane] == time) {
                digests[lane] = digest(0, runner, lane);
            }
            if time == longest {
                break;
            }
            for (lane, action) in actions.chunks_mut(self.entries()).enumerate() {
                let (spaces, mask) = (&runner.spec.spaces, runner.mask(lane));
                let at = time.checked_sub(starts[lane]).filter(|_| sound[lane]);
                if let Some(at) = at {
                    let recorded = &self.lanes[lane].actions[at * action.len()..];
                    action
                        .iter_mut()
                        .zip(recorded)
                        .for_each(|(index, &recorded)| *index = recorded.into());
                    let mut indices =
                        spaces.entry_spans().zip(&*action).map(|(span, index)| span.start + index);
                    sound[lane] = runner.has_ended(lane)
                        || indices
                            .all(|index| spaces.allows(runner.frame(lane), Some(mask), index));
                }
                if at.is_none() || !sound[lane] {
                    spaces.first_allowed(mask, action);
                }
            }
            runner.step(&actions)?;
            digests
                .iter_mut()
                .enumerate()
                .for_each(|(lane, so_far)| *so_far = digest(*so_far, runner, lane));
            if !go_on() {
                return Ok(None);
            }
        }
        Ok(Some(
            (0..self.lanes())
                .map(|lane| sound[lane] && digests[lane] == self.lanes[lane].digest)
                .collect(),
        ))
    }
}
