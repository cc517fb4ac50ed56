//! Plays a policy beside the simplest rules on the same seeds, and its values beside what it earns.

use std::collections::BTreeMap;

use super::markov::Recording;
use crate::{
    Error, Evaluation, Monitor, Played, Policy, Result,
    base::{
        actions::best_value,
        duration::discount_over,
        moments::Moments,
        monitor::{Poller, Progress},
        random::{self, Seeds},
    },
    evaluation::{Choose, Limits, Player},
    policy::{PolicyScratch, Turn},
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
    /// Each action that was tried alone, by its indices.
    pub fixed: Vec<(Vec<usize>, Evaluation)>,
    /// Whether the policy took one action throughout.
    pub has_one_action: bool,
    /// Whether episodes were cut before their end.
    pub are_cut: bool,
    /// The value of each episode's first action, and by how much that exceeded the discounted return.
    pub predicted: Moments,
    pub excess: Moments,
    /// As [`Recording::share_of_past`].
    pub share_of_past: Option<f64>,
}

/// Follows the episodes that are played.
struct Forecasts<'a> {
    policy: &'a Policy,
    monitor: &'a mut dyn Monitor,
    record: Option<Recording<'a>>,
    /// While the policy itself plays, for each episode: the prediction, the discounted return so far, and the weight of what is to come.
    running: Vec<Option<[f64; 3]>>,
    predicted: Moments,
    excess: Moments,
}

impl Monitor for Forecasts<'_> {
    fn poll(&mut self, progress: &Progress) -> std::ops::ControlFlow<()> {
        self.monitor.poll(progress)
    }

    fn played(
        &mut self,
        episode: usize,
        played @ Played { sample, mask, indices, duration, .. }: Played,
    ) -> Result<()> {
        self.record.iter_mut().try_for_each(|record| record.add(episode, played))?;
        if self.running.is_empty() {
            return Ok(());
        }
        let (policy, gamma) = (self.policy, self.policy.gamma().unwrap_or(1.0));
        let [predicted, earned, weight] = match &mut self.running[episode] {
            Some(forecast) => forecast,
            unbegun => unbegun.insert([
                policy.q_values_under(sample.observation, mask)?[indices[0]],
                0.0,
                1.0,
            ]),
        };
        let discount = sample.ending.discount(discount_over(gamma, duration.unwrap_or(1.0)));
        (*earned, *weight) = (*earned + *weight * sample.reward, *weight * discount);
        if sample.ending.ends_episode() {
            let mask = sample.next_mask.filter(|mask| mask.contains(&true));
            let value = best_value(&policy.q_values_under(sample.next_observation, mask)?, mask);
            let rest = if value.is_finite() { *weight * value } else { 0.0 };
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
        let (spaces, seeds) = (policy.spaces(), Seeds::new(policy.steps(), "diagnosis"));
        let actions = spaces.actions.n;
        // The policy gets two shares.
        let share = budget / (3 + actions.min(MAX_FIXED_ACTIONS) as u64);
        let cap = (share / MIN_EPISODES).max(1);
        let (predicted, excess) = Default::default();
        let (record, running) =
            (Recording::new(policy).filter(|_| checks_values), vec![None; MAX_EPISODES]);
        let mut forecasts = Forecasts { policy, monitor, record, running, predicted, excess };
        let mut play = |choose: &mut Choose, budget, episodes| {
            let limits = Limits {
                max_steps: Some(cap),
                budget,
                endless_episodes: usize::MAX,
                early_cutoff: None,
            };
            let progress = Progress { steps: policy.steps(), ..Progress::default() };
            let (poller, mut result) = (Poller::new(&mut forecasts), Evaluation::default());
            let mut player = Player {
                runner,
                needs_mask: policy.needs_mask(),
                limits,
                reports_steps: checks_values,
                poller,
                progress,
            };
            player.play(choose, seeds, episodes, &mut result)?;
            forecasts.running.clear();
            forecasts.record.iter_mut().for_each(Recording::end_rule);
            Ok::<_, Error>(result)
        };

        // Each action that is one number is a rule, and of factored ones those that the policy takes.
        let singles =
            (0..actions).filter(|_| !spaces.is_factored()).map(|action| (vec![action], 0u64));
        let (mut scratch, mut taken) = (PolicyScratch::default(), BTreeMap::from_iter(singles));
        let mut greedy = |turn: Turn, indices: &mut [usize]| {
            policy.take_turn(turn, &mut scratch, indices)?;
            *taken.entry(indices.to_vec()).or_default() += 1;
            Ok(1.0)
        };
        let own = play(&mut greedy, 2 * share, MAX_EPISODES)?;

        let mut rng = random::stream(0, "diagnosis");
        // A rule that takes one action takes a random level where its own is not allowed. Nothing reads its chances.
        let mut play_rule = |fixed: &[usize]| {
            let mut choose = |Turn { observation, mask, .. }: Turn, indices: &mut [usize]| {
                spaces.draw(observation, mask, &mut rng, indices);
                for ((index, &fixed), span) in
                    indices.iter_mut().zip(fixed).zip(spaces.entry_spans())
                {
                    *index = if spaces.allows(observation, Some(mask), span.start + fixed) {
                        fixed
                    } else {
                        *index
                    };
                }
                Ok(f64::NAN)
            };
            play(&mut choose, share, own.returns.len())
        };
        let mut by_use = Vec::from_iter(&taken);
        by_use.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let random = play_rule(&[])?;
        let fixed = by_use
            .into_iter()
            .take(MAX_FIXED_ACTIONS)
            .map(|(action, _)| Ok((action.clone(), play_rule(action)?)));
        let fixed = fixed.collect::<Result<_>>()?;
        let Forecasts { record, predicted, excess, .. } = forecasts;
        Ok(Self {
            fixed,
            share_of_past: record.map_or(Ok(None), |record| record.share_of_past())?,
            has_one_action: taken.values().filter(|&&count| count > 0).count() == 1,
            are_cut: length.is_some_and(|length| length > cap),
            own,
            random,
            predicted,
            excess,
        })
    }

    /// By how much the policy's returns exceed another rule's, episode by episode.
    pub fn lead_over(&self, other: &Evaluation, by_rate: bool) -> Moments {
        let mut lead = Moments::default();
        self.own
            .scores(by_rate)
            .zip(other.scores(by_rate))
            .for_each(|(own, other)| lead.add(own - other));
        lead
    }
}
