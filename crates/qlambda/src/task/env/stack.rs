//! Shows the latest observations of each episode together.

use std::sync::Arc;

use super::{EnvSpec, Frames, Reset, Restart, VecEnv};
use crate::{Mdp, UserError};

/// Makes `frame` the newest of `stack`, as `frame_stack` does. An episode's first frame fills it, as in Gymnasium's
/// `FrameStackObservation`.
pub fn push_frame(stack: &mut [f32], frame: &[f32], is_first: bool) {
    stack.copy_within(frame.len().., 0);
    let fresh = if is_first { 0 } else { stack.len() - frame.len() };
    stack[fresh..].chunks_exact_mut(frame.len()).for_each(|slot| slot.copy_from_slice(frame));
}

/// The stacks live in the caller's [`Frames`], so whatever saves those saves them.
pub(super) struct Stacked {
    pub inner: Box<dyn VecEnv>,
    pub depth: usize,
    pub latest: Frames,
}

impl Stacked {
    /// `is_first` says whether a lane's frame begins an episode, if it has a new one.
    fn deliver(&self, frames: &mut Frames, is_first: impl Fn(usize, &Frames) -> Option<bool>) {
        let (lanes, latest) = (self.lanes(), &self.latest);
        let (width, actions) = (latest.observations.len() / lanes, latest.masks.len() / lanes);
        for (lane, frame) in latest.observations.chunks(width).enumerate() {
            if let Some(is_first) = is_first(lane, frames) {
                let stack =
                    &mut frames.observations[lane * self.depth * width..][..self.depth * width];
                push_frame(stack, frame, is_first);
                let span = lane * actions..(lane + 1) * actions;
                frames.masks[span.clone()].copy_from_slice(&latest.masks[span]);
            }
        }
        frames.masked = latest.masked;
    }
}

impl VecEnv for Stacked {
    fn spec(&self) -> EnvSpec {
        let mut spec = self.inner.spec();
        spec.spaces.observations = spec.spaces.observations.stacked(self.depth);
        spec
    }

    fn lanes(&self) -> usize {
        self.inner.lanes()
    }

    fn restart_kind(&self) -> Restart {
        self.inner.restart_kind()
    }

    fn parallel_lanes(&self) -> usize {
        self.inner.parallel_lanes()
    }

    fn reset(&mut self, seeds: &[u64], frames: &mut Frames) -> Result<(), UserError> {
        self.inner.reset(seeds, &mut self.latest)?;
        self.deliver(frames, |_, _| Some(true));
        Ok(())
    }

    fn restart(&mut self, resets: &[Option<Reset>], frames: &mut Frames) -> Result<(), UserError> {
        self.inner.restart(resets, &mut self.latest)?;
        self.deliver(frames, |lane, _| resets[lane].map(|_| true));
        Ok(())
    }

    fn send(&mut self, actions: &[i64]) -> Result<(), UserError> {
        self.inner.send(actions)
    }

    fn receive(&mut self, frames: &mut Frames) -> Result<(), UserError> {
        self.inner.receive(&mut self.latest)?;
        // A lane that had ended has spent this step on restarting.
        self.deliver(frames, |lane, before| Some(before.steps[lane].ending.ends_episode()));
        frames.steps.copy_from_slice(&self.latest.steps);
        frames.durations.clone_from(&self.latest.durations);
        Ok(())
    }

    fn model(&mut self) -> Result<Option<Arc<Mdp>>, UserError> {
        self.inner.model()
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        self.inner.snapshot()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), UserError> {
        self.inner.restore(snapshot)
    }
}
