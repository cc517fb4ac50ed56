//! Learning in a loop that the user writes.

use super::Agent;
use crate::{
    Result, Step,
    base::{
        error::{ensure, invalid},
        settings::Source,
    },
    learner::Outcome,
    policy::check_choice,
    task::env::push_frame,
};

const MAX_STREAMS: usize = 1 << 16;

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
        let stream = self.user_stream(stream)?;
        let (frame, masked) =
            (self.spaces().observations.frames().0, self.run.learner.metadata.masked);
        frame.check(observation).map_err(|problem| invalid!("{problem}"))?;
        check_choice(self.spaces(), masked, mask)?;
        self.bounds.check(observation, &mut self.store.warnings)?;
        let is_new = !self.run.stacks.get(stream).is_some_and(|stack| stack.ends_with(observation));
        self.stacked(stream, observation, is_new.then_some(true), |agent, observation| {
            agent.begin_step(observation, mask, stream)
        })
    }

    fn begin_step(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<i64> {
        if self.run.learner.breaks_episode(stream, observation) {
            self.run.stats.abandon(stream);
        }
        let mut action = [0];
        self.guarded(|learner| {
            learner.run_due_updates()?;
            learner.explore(&[Some(stream)], observation, mask, &mut action)
        })?;
        Ok(self.spaces().actions.number(action[0]))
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
        let (user_stream, learner) = (self.user_stream(stream)?, &self.run.learner);
        ensure!(
            learner.actor.awaits_outcome(user_stream),
            "`observe` completes a step, but `explore` has begun none on stream {stream}"
        );
        let bootstraps = step.ending.discount(1.0) > 0.0;
        let mask_check = match next_mask {
            None if learner.metadata.masked && bootstraps => {
                Err("this agent acts with masks, so its target needs `next_mask`".into())
            }
            None => Ok(()),
            Some(mask) if step.ending.ends_episode() => {
                learner.metadata.spaces.check_mask_length(mask)
            }
            Some(mask) => learner.metadata.spaces.check_mask(mask),
        };
        let number = learner.steps() + 1;
        mask_check
            .and(learner.metadata.spaces.observations.frames().0.check(next_observation))
            .map_err(|problem| invalid!("step {number}: {problem}"))?;
        ensure!(step.reward.is_finite(), "step {number}: the reward is {}", step.reward);

        self.stacked(user_stream, next_observation, Some(false), |agent, observation| {
            let outcome = Outcome { step, observation, mask: next_mask };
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
