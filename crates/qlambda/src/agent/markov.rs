//! Tests whether the past predicts what the observation does not.
//!
//! Where the observation is a Markov state, the past says nothing more about a step's TD error. So two small
//! networks are fitted to the errors of some episodes, one with memory and one without, and compared on the others.

use super::evaluator::STANDARD_ERRORS;
use crate::{
    Agent, Config, Dataset, Ending, Goal, Played, Policy, Result, Sample, Space, Spaces,
    base::{actions::best_value, duration::discount_over, moments::Moments},
};

/// Longer observations need more episodes than a diagnosis plays.
const MAX_WIDTH: usize = 256;
const MIN_STEPS: usize = 1_000;
/// One piece of an episode in this many is held out, and pieces have at most this many steps.
const PIECES_PER_TEST: usize = 4;
const MAX_PIECE: usize = 256;
/// Each network takes one update for this many steps of the agent's training, up to a limit.
const STEPS_PER_UPDATE: u64 = 100;
const MAX_UPDATES: u64 = 1_000;
/// The past must explain this share of the squared errors that the observation leaves. So that a slightly better
/// fit of the same function does not count, it must also explain this share of the targets' variance.
const SHARE_OF_ERRORS: f64 = 0.2;
const SHARE_OF_TARGETS: f64 = 0.02;

const SETTINGS: &str = "approximator = 'network'
                        gamma = 0
                        target_network = false
                        scale_rewards = false
                        learning_rate = 0.005
                        threads = 1";

struct Step {
    /// The observation, and then the reward before it.
    seen: Vec<f32>,
    action: usize,
    td_error: f64,
}

/// Episodes in a policy's environment, whatever chose their actions.
pub(super) struct Recording<'a> {
    policy: &'a Policy,
    /// For each episode that is being played, its steps and its last reward.
    running: Vec<(Vec<Step>, f32)>,
    pieces: Vec<Vec<Step>>,
    targets: Moments,
}

impl<'a> Recording<'a> {
    /// `None` if its steps do not fit into a [`Dataset`].
    pub fn new(policy: &'a Policy) -> Option<Self> {
        let spaces = policy.spaces();
        let fits = spaces.columns().is_none() && spaces.observations.width() <= MAX_WIDTH;
        fits.then(|| Self {
            policy,
            running: Vec::new(),
            pieces: Vec::new(),
            targets: Moments::default(),
        })
    }

    pub fn add(
        &mut self,
        episode: usize,
        Played { sample, indices, duration, .. }: Played,
    ) -> Result<()> {
        let (policy, gamma) = (self.policy, self.policy.gamma().unwrap_or(1.0));
        let next_mask = sample.next_mask.filter(|mask| mask.contains(&true));
        let discount = sample.ending.discount(discount_over(gamma, duration.unwrap_or(1.0)));
        let target = sample.reward
            + discount * best_value(&policy.q_values(sample.next_observation)?, next_mask);
        let td_error = target - policy.q_values(sample.observation)?[indices[0]];
        self.running.resize_with(self.running.len().max(episode + 1), Default::default);
        let (steps, last_reward) = &mut self.running[episode];
        steps.push(Step {
            seen: [sample.observation, &[*last_reward]].concat(),
            action: indices[0],
            td_error,
        });
        *last_reward = if sample.ending.ends_episode() { 0.0 } else { sample.reward as f32 };
        self.targets.add(target);
        if sample.ending.ends_episode() || steps.len() == MAX_PIECE {
            self.pieces.push(std::mem::take(steps));
        }
        Ok(())
    }

    /// Drops the episodes that were left unfinished.
    pub fn end_rule(&mut self) {
        self.running.clear();
    }

    /// The share of the errors' variance that the past explains beyond the observation, if that is clear.
    pub fn share_of_past(&self) -> Result<Option<f64>> {
        let mut errors = Moments::default();
        self.pieces.iter().flatten().for_each(|step| errors.add(step.td_error));
        let variance = |moments: Moments| moments.squared_deviations / moments.count as f64;
        let least_gain = SHARE_OF_TARGETS * variance(self.targets) / variance(errors);
        if (errors.count as usize) < MIN_STEPS || !(0.0..1.0).contains(&least_gain) {
            return Ok(None);
        }
        let (width, score) = (self.policy.spaces().observations.width(), |step: &Step| {
            (step.td_error - errors.mean) / errors.scale()
        });
        let plain = self.held_out_errors(width, score)?;
        let steps = self.held_out().map(Vec::len).sum::<usize>() as f64;
        // A network that has only fitted noise is no fair rival.
        let constant: f64 = self.held_out().flatten().map(|step| score(step) * score(step)).sum();
        let left = plain.iter().sum::<f64>().min(constant) / steps;
        if left < least_gain {
            return Ok(None);
        }
        let (with_past, mut lead) = (self.held_out_errors(width + 1, score)?, Moments::default());
        plain.iter().zip(&with_past).for_each(|(plain, with_past)| lead.add(plain - with_past));
        let gain = left - with_past.iter().sum::<f64>() / steps;
        let is_clear = lead.count > 2 && lead.mean > STANDARD_ERRORS * lead.standard_error();
        Ok((is_clear && gain > least_gain.max(SHARE_OF_ERRORS * left)).then_some(gain / left))
    }

    fn held_out(&self) -> impl Iterator<Item = &Vec<Step>> {
        self.pieces.iter().step_by(PIECES_PER_TEST)
    }

    /// Fits each step's `score` to the first `width` numbers that it saw, with memory if those include the reward.
    /// Gives the sum of squared errors for each piece that is held out.
    fn held_out_errors(&self, width: usize, score: impl Fn(&Step) -> f64) -> Result<Vec<f64>> {
        let Spaces { observations, actions, .. } = self.policy.spaces();
        let (has_past, mut parts) =
            (width > observations.width(), vec![("seen".into(), observations.clone())]);
        parts.extend(has_past.then(|| ("reward".into(), Space::vector(&[f32::MIN], &[f32::MAX]))));
        let mut dataset = Dataset::new(Spaces::new(Space::Parts(parts), actions.n))?;
        for (_, piece) in
            self.pieces.iter().enumerate().filter(|(index, _)| index % PIECES_PER_TEST > 0)
        {
            for (index, step) in piece.iter().enumerate() {
                let next = piece.get(index + 1);
                dataset.push(Sample {
                    observation: &step.seen[..width],
                    action: step.action as i64,
                    reward: score(step),
                    next_observation: &next.unwrap_or(step).seen[..width],
                    ending: Ending::from_flags(next.is_none(), false),
                    next_mask: None,
                })?;
            }
        }
        let updates = (self.policy.steps() / STEPS_PER_UPDATE).min(MAX_UPDATES);
        let own = if has_past { "memory = 64\nbatch_size = 128" } else { "batch_size = 64" };
        let inherited =
            format!("{SETTINGS}\n{own}\nlearning_rate_steps = {updates}").parse::<Config>()?;
        let config = Config { inherited: inherited.settings, ..Config::new("q-learning") };
        let mut agent = Agent::for_dataset(&dataset, &config)?;
        agent.train(Goal::steps(updates), &mut ())?;
        let policy = agent.policy();
        let squared_errors = |piece: &Vec<Step>| {
            let mut actor = policy.actor();
            piece.iter().try_fold(0.0, |sum, step| {
                actor.act(&step.seen[..width], None)?;
                actor.override_action(&step.seen[..width], &[step.action])?;
                let error = actor.values()[step.action] - score(step);
                Ok(sum + error * error)
            })
        };
        self.held_out().map(squared_errors).collect()
    }
}
