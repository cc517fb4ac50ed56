//! Plays a policy beside the simplest rules on the same seeds, and its values beside what it earns.

use rand::RngExt;

use crate::{
    Error, Evaluation, Monitor, Policy, Result, Sample,
    base::{
        actions::{best_value, uniform},
        moments::Moments,
        monitor::{Poller, Progress},
        random::{self, Seeds, pick},
    },
    evaluation::{Choose, Limits, Player},
    policy::PolicyScratch,
    task::env::Runner,
};

const MAX_EPISODES: usize = 200;
/// Of the actions, those that the policy takes most are each tried alone.
const MAX_FIXED_ACTIONS: usize = 4;
/// Episodes are cut so that each rule can play this many.
const MIN_EPISODES: u64 = 2;

pub(super) struct Baselines {
    pub own: Evaluation,
    pub random: Evaluation,
    /// Each action that was tried alone, by its index.
    pub fixed: Vec<(usize, Evaluation)>,
    /// Whether the policy took one action throughout.
    pub has_one_action: bool,
    /// Whether episodes were cut before their end.
    pub are_cut: bool,
    /// The value of each episode's first action, and by how much that exceeded the discounted return.
    pub predicted: Moments,
    pub excess: Moments,
}

/// Follows the policy's own episodes.
struct Forecasts<'a> {
    policy: &'a Policy,
    monitor: &'a mut dyn Monitor,
    /// For each episode: the prediction, the discounted return so far, and the weight of what is to come.
    running: Vec<Option<[f64; 3]>>,
    predicted: Moments,
    excess: Moments,
}

impl Monitor for Forecasts<'_> {
    fn poll(&mut self, progress: &Progress) -> std::ops::ControlFlow<()> {
        self.monitor.poll(progress)
    }

    fn transition(&mut self, episode: usize, sample: Sample) -> Result<()> {
        let (policy, gamma) = (self.policy, self.policy.gamma().unwrap_or(1.0));
        let [predicted, earned, weight] = match &mut self.running[episode] {
            Some(forecast) => forecast,
            unbegun => {
                let action = policy.spaces().actions.index(sample.action).unwrap_or(0);
                unbegun.insert([policy.q_values(sample.observation)?[action], 0.0, 1.0])
            }
        };
        (*earned, *weight) =
            (*earned + *weight * sample.reward, *weight * sample.ending.discount(gamma));
        if sample.ending.ends_episode() {
            let mask = sample.next_mask.filter(|mask| mask.contains(&true));
            let rest = *weight * best_value(&policy.q_values(sample.next_observation)?, mask);
            self.predicted.add(*predicted);
            self.excess.add(*predicted - *earned - rest);
            self.running[episode] = None;
        }
        Ok(())
    }
}

impl Baselines {
    /// Takes at most `budget` steps. Episodes have about `length` steps, if they end.
    pub fn play(
        policy: &Policy,
        runner: &mut Runner,
        budget: u64,
        length: Option<u64>,
        checks_values: bool,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let (actions, seeds) = (policy.spaces().actions.n, Seeds::new(policy.steps(), "diagnosis"));
        // The policy gets two shares.
        let share = budget / (3 + actions.min(MAX_FIXED_ACTIONS) as u64);
        let cap = (share / MIN_EPISODES).max(1);
        let mut play =
            |choose: &mut Choose, budget, episodes, monitor: &mut dyn Monitor, reports_steps| {
                let limits = Limits {
                    max_steps: Some(cap),
                    budget,
                    endless_episodes: usize::MAX,
                    early_cutoff: None,
                };
                let progress = Progress { steps: policy.steps(), ..Progress::default() };
                let (poller, mut result) = (Poller::new(monitor), Evaluation::default());
                let mut player = Player {
                    runner,
                    needs_mask: policy.needs_mask(),
                    limits,
                    reports_steps,
                    poller,
                    progress,
                };
                player.play(choose, seeds, episodes, &mut result).map(|()| result)
            };

        let (mut scratch, mut taken) = (PolicyScratch::default(), vec![0u64; actions]);
        let mut greedy = |observation: &[f32], mask: &[bool]| {
            let action = policy
                .choose(observation, Some(mask), &mut scratch)
                .map_err(Error::user("predicting"))?;
            taken[action] += 1;
            Ok(action)
        };
        let (predicted, excess) = Default::default();
        let mut forecasts =
            Forecasts { policy, monitor, running: vec![None; MAX_EPISODES], predicted, excess };
        let own = play(&mut greedy, 2 * share, MAX_EPISODES, &mut forecasts, checks_values)?;
        let Forecasts { monitor, predicted, excess, .. } = forecasts;

        let (mut rng, mut chances) = (random::stream(0, "diagnosis"), vec![0.0; actions]);
        // A rule that takes one action takes a random one where that is not allowed.
        let mut play_rule = |fixed: Option<usize>| {
            let mut choose = |_: &[f32], mask: &[bool]| {
                uniform(Some(mask), &mut chances);
                Ok(fixed
                    .filter(|&action| mask[action])
                    .unwrap_or_else(|| pick(chances.iter().copied(), rng.random())))
            };
            play(&mut choose, share, own.returns.len(), monitor, false)
        };
        let mut by_use = Vec::from_iter(0..actions);
        by_use.sort_by_key(|&action| std::cmp::Reverse(taken[action]));
        let random = play_rule(None)?;
        let fixed = by_use
            .into_iter()
            .take(MAX_FIXED_ACTIONS)
            .map(|action| Ok((action, play_rule(Some(action))?)));
        Ok(Self {
            fixed: fixed.collect::<Result<_>>()?,
            has_one_action: taken.iter().filter(|&&count| count > 0).count() == 1,
            are_cut: length.is_some_and(|length| length > cap),
            own,
            random,
            predicted,
            excess,
        })
    }

    /// By how much the policy's returns exceed another rule's, episode by episode.
    pub fn lead_over(&self, other: &Evaluation) -> Moments {
        let mut lead = Moments::default();
        self.own.returns.iter().zip(&other.returns).for_each(|(own, other)| lead.add(own - other));
        lead
    }
}
