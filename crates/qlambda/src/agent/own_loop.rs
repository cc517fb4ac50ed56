//! Learning in a loop that the user writes.

use super::Agent;
use crate::{
    Result, Spaces, Step,
    base::{
        duration::check_duration,
        error::{ensure, invalid},
        settings::Source,
    },
    learner::Outcome,
    policy::{check_choice, require_entries, require_one_number},
    task::env::push_frame,
};

const MAX_STREAMS: usize = 1 << 16;
/// In a row, beyond one for each stream.
const MAX_UNREPORTED_ENDINGS: u64 = 100;

impl Agent {
    /// Begins a step: chooses an action, exploring as the settings say. Trajectories that are
    /// interleaved use different streams, numbered from 0.
    ///
    /// An observation other than the one that the stream's last step led to begins a new episode.
    /// With `frame_stack`, this and [`observe`](Self::observe) take single frames and stack them.
    pub fn explore(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<i64> {
        self.follow_first_mask(mask)?;
        require_one_number(self.spaces(), "explore")?;
        let mut index = [0];
        self.explore_indices(observation, mask, stream, &mut index)?;
        Ok(self.spaces().actions.number(index[0]))
    }

    /// As [`explore`](Self::explore), for any actions. Gives what the environment takes.
    pub fn explore_entries(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<Vec<f64>> {
        self.follow_first_mask(mask)?;
        self.decoded(|agent, indices| agent.explore_indices(observation, mask, stream, indices))
    }

    /// The same, as the indices that [`Spaces::decode`](crate::Spaces::decode) takes.
    pub fn explore_indices(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        stream: usize,
        indices: &mut [usize],
    ) -> Result<()> {
        require_entries(self.spaces(), indices)?;
        let stream = self.user_stream(stream)?;
        let (frame, masked) =
            (self.spaces().observations.frames().0, self.run.learner.metadata.masked);
        frame.check(observation).map_err(|problem| invalid!("{problem}"))?;
        check_choice(self.spaces(), masked, observation, mask)?;
        self.bounds.check(observation, &mut self.store.warnings)?;
        let is_new = !self.run.stacks.get(stream).is_some_and(|stack| stack.ends_with(observation));
        self.stacked(stream, observation, is_new.then_some(true), |agent, observation| {
            let is_unreported = agent.run.learner.breaks_episode(stream, observation, mask);
            if is_unreported {
                agent.run.stats.abandon(stream);
            }
            agent.unreported_endings = if is_unreported { agent.unreported_endings + 1 } else { 0 };
            ensure!(
                agent.unreported_endings < MAX_UNREPORTED_ENDINGS + agent.run.learner.actor.streams() as u64 || !agent.settings().has_memory(),
                "`explore` keeps getting another observation than `observe` was last given, so each step begins a new episode and `memory` holds nothing; pass the same one"
            );
            agent.guarded(|learner| {
                learner.run_due_updates()?;
                learner.explore(&[Some(stream)], observation, mask, indices)
            })
        })
    }

    /// Refuses an environment's own spaces unless they are the ones that it was made for.
    pub fn require_spaces(&self, spaces: &Spaces) -> Result<()> {
        let mut spaces = spaces.clone().shaped(&self.spaces().shaping(), false)?;
        spaces.observations = spaces.observations.stacked(self.settings().frame_stack.unwrap_or(1));
        self.spaces().require_same(&spaces)
    }

    /// Completes the step that [`explore`](Self::explore) began, and learns what falls due.
    /// After an ending, `next_observation` is the episode's true last one.
    pub fn observe(
        &mut self,
        step: Step,
        next_observation: &[f32],
        next_mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<()> {
        self.observe_timed(step, None, next_observation, next_mask, stream)
    }

    /// As [`observe`](Self::observe), for a step that took `duration`. Once a step has had one, each needs one.
    pub fn observe_timed(
        &mut self,
        step: Step,
        duration: Option<f64>,
        next_observation: &[f32],
        next_mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<()> {
        self.observe_taken(None, step, duration, next_observation, next_mask, stream)
    }

    /// As [`observe_timed`](Self::observe_timed). An `action`, as the environment takes it, is the one that was
    /// really taken in place of the one that [`explore`](Self::explore) gave.
    pub fn observe_taken(
        &mut self,
        action: Option<&[f64]>,
        step: Step,
        duration: Option<f64>,
        next_observation: &[f32],
        next_mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<()> {
        let (user_stream, learner) = (self.user_stream(stream)?, &self.run.learner);
        ensure!(
            learner.actor.awaits_outcome(user_stream),
            "`observe` completes a step, but `explore` has begun none on stream {stream}"
        );
        let bootstraps = step.ending.discount(1.0) > 0.0;
        let (spaces, number) = (learner.spaces(), learner.steps() + 1);
        let check_mask = |()| match next_mask {
            None if learner.metadata.masked && bootstraps => {
                Err("this agent acts with masks, so its target needs `next_mask`".into())
            }
            _ if step.ending.ends_episode() => {
                next_mask.map_or(Ok(()), |mask| spaces.check_mask_length(mask))
            }
            _ => spaces.check_choice(next_observation, next_mask),
        };
        let is_timed = learner.metadata.duration.is_some() || learner.stats.0.durations.is_some();
        let checked = spaces.observations.frames().0.check(next_observation).and_then(check_mask);
        checked
            .and(duration.or(is_timed.then_some(f64::NAN)).map_or(Ok(()), check_duration))
            .map_err(|problem| invalid!("step {number}: {problem}"))?;
        ensure!(step.reward.is_finite(), "step {number}: the reward is {}", step.reward);
        if let Some(action) = action {
            let indices = spaces.encode(action).ok_or_else(|| {
                invalid!("step {number}: {action:?} is no action: {}", spaces.describe_actions())
            })?;
            ensure!(
                learner.actor.could_take(user_stream, &learner.packing, spaces, &indices),
                "step {number}: the action {action:?} was not offered there"
            );
            self.guarded(|learner| learner.override_action(user_stream, &indices))?;
        }

        self.stacked(user_stream, next_observation, Some(false), |agent, observation| {
            let outcome = Outcome { step, duration, observation, mask: next_mask };
            agent.guarded(|learner| {
                learner.observe(user_stream, outcome).and_then(|()| learner.run_due_updates())
            })
        })?;
        if let Some(stack) =
            self.run.stacks.get_mut(user_stream).filter(|_| step.ending.ends_episode())
        {
            stack.clear();
        }
        self.run.count(user_stream, step, &mut self.store, &mut None);
        self.log_diagnostics_if_due()?;
        self.store.flush(false)?;
        self.save_if_due()
    }

    /// Does `work` with the stream's stack. `is_first` says whether `frame` begins an episode,
    /// unless the stack already ends with it.
    fn stacked<T>(
        &mut self,
        stream: usize,
        frame: &[f32],
        is_first: Option<bool>,
        work: impl FnOnce(&mut Self, &[f32]) -> T,
    ) -> T {
        let (depth, stacks) = (self.spaces().observations.frames().1, &mut self.run.stacks);
        if depth == 1 {
            return work(self, frame);
        }
        let mut stack = std::mem::take(stacks.of(stream));
        stack.resize(depth * frame.len(), 0.0);
        if let Some(is_first) = is_first {
            push_frame(&mut stack, frame, is_first);
        }
        let result = work(self, &stack);
        self.run.stacks[stream] = stack;
        result
    }

    /// The user's streams come after those of the agent's own environments.
    fn user_stream(&self, stream: usize) -> Result<usize> {
        self.require_unbroken()?;
        ensure!(stream < MAX_STREAMS, "`stream` must be below {MAX_STREAMS}, not {stream}");
        ensure!(
            self.settings().source != Some(Source::Dataset),
            "this agent learns from its dataset only"
        );
        Ok(stream + self.run.journal.as_ref().map_or(0, super::Journal::lanes))
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use crate::{Agent, Space, Spaces, Step, base::random};

    /// Two steps that each pay 2 or 0, the second discounted by half.
    const CHANCE_OF_AT_MOST: [(f32, f32); 3] = [(0.5, 0.49), (1.5, 0.7), (2.5, 0.91)];

    fn learn(settings: &str) -> Agent {
        let config = format!(
            "agent = 'dqn'\ngamma = 0.5\nnet_arch = [16]\nlearning_starts = 100\ntrain_freq = 2\ngradient_steps = 1\n\
             batch_size = 16\nlearning_rate = 0.005\nlearning_rate_steps = 30000\ntarget_update_interval = 100\n{settings}"
        );
        let spaces = Spaces::new(Space::discrete(2), 1);
        let mut agent = Agent::for_spaces(&spaces, &config.parse().unwrap()).unwrap();
        let mut rng = random::stream(0, "rewards");
        for state in (0..30_000).map(|step| step % 2) {
            agent.explore(&[state as f32], None, 0).unwrap();
            let reward = 2.0 * f64::from(rng.random_bool(0.3));
            agent.observe(Step::new(reward, state == 1), &[1.0], None, 0).unwrap();
        }
        agent
    }

    #[test]
    fn each_head_recovers_a_known_distribution() {
        for settings in [
            "head = 'categorical'",
            "head = 'quantile'",
            "head = 'quantile'\npopart = true",
            "head = 'categorical'\nprioritized = true\nimportance_exponent = 1",
        ] {
            let (mut agent, mut atoms) = (learn(settings), Vec::new());
            agent.q_values(&[0.0]).unwrap();
            let prediction = agent.learner_mut().q.members[0].prediction().unwrap();
            prediction.push_atoms([0, 0], [0.0, 1.0, 1.0], &mut atoms);
            for (bound, expected) in CHANCE_OF_AT_MOST {
                let below = atoms.iter().filter(|atom| atom.location <= bound);
                let found: f32 = below.map(|atom| atom.mass).sum();
                assert!((found - expected).abs() < 0.05, "{settings}: {found} at {bound}");
            }
        }
    }

    #[test]
    fn a_support_that_clips_is_reported_once() {
        let mut agent = learn("head = 'categorical'\nv_min = 0\nv_max = 1");
        let warning = agent.take_warning().unwrap();
        assert!(warning.split(' ').nth(3).unwrap().parse::<f64>().unwrap() > 1.0, "{warning}");
        assert!(warning.contains("`v_max`"));
        assert_eq!(agent.take_warning(), None);
    }
}
