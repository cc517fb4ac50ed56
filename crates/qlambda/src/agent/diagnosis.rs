//! Says in plain words what the evidence shows to be wrong at the end of training.

use serde::Serialize;

use super::{Agent, baselines::Baselines, evaluator::STANDARD_ERRORS, recovery::is_fault};
use crate::{Evaluation, Monitor, Result};

/// A diagnosis plays one step for this many of training, which keeps all evaluation within a quarter.
const TRAINING_STEPS_PER_STEP: u64 = 16;
const MAX_STEPS: u64 = 100_000;
/// A policy is no better than a rule if it leads by at most this many.
const LEAST_LEAD: f64 = 1.0;
/// Fewer noisy episodes than this say too little of their own spread.
const FEWEST_EPISODES: u64 = 5;
/// The last quarter of training is still improving if it made this share of all the gain.
const LATE_GAIN: f64 = 0.1;
/// Values disagree with returns if they are off by this share of the larger of the two.
const VALUE_ERROR: f64 = 0.3;

/// Something that the evidence shows about a policy, from [`Agent::diagnose`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which it is.
    pub kind: FindingKind,
    /// What was seen, as a sentence.
    pub evidence: String,
    /// The next thing to try, as a sentence.
    pub advice: &'static str,
}

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// No step or episode has paid differently from another.
    NoReward,
    /// Random actions earn as much.
    NoBetterThanRandom,
    /// Always taking one action earns as much.
    NoBetterThanOneAction,
    /// The past predicts what the observation does not.
    NeedsMemory,
    /// The values are far from the discounted returns that the policy earns.
    ValuesDisagree,
    /// Returns were still rising when training stopped.
    StillImproving,
}

impl FindingKind {
    fn with(self, evidence: String) -> Finding {
        let advice = match self {
            Self::NoReward => {
                "Check that the reward can be earned, then train longer or start some episodes nearer to it."
            }
            Self::NoBetterThanRandom => {
                "Check that the actions affect the reward and that the observation shows what they depend on, then train longer."
            }
            Self::NoBetterThanOneAction => {
                "That may be the best there is. If not, check that the observation shows when another action pays, then train longer."
            }
            Self::NeedsMemory => {
                "Show what is missing, such as speeds or the time left, or set memory = true. If only the rewards show it, also set observe_reward = true."
            }
            Self::ValuesDisagree => {
                "Train longer. If that does not help, give `gamma` a number, and check that the observation hides nothing that matters."
            }
            Self::StillImproving => "Train longer.",
        };
        Finding { kind: self, evidence, advice }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.evidence, self.advice)
    }
}

/// With enough digits to tell the first two apart.
fn figures<const N: usize>(numbers: [f64; N]) -> [String; N] {
    let gap = Some((numbers[0] - numbers[1]).abs())
        .filter(|&gap| gap > 0.0)
        .unwrap_or(numbers[0].abs().max(1.0));
    let decimals = (1.0 - gap.log10().floor()).clamp(0.0, 12.0) as usize;
    numbers.map(|number| format!("{number:.decimals$}"))
}

impl Agent {
    /// What the evidence shows to be wrong with the saved policy, the gravest first. Where it can
    /// evaluate, it plays up to a sixteenth as many steps as training took. It changes nothing that is
    /// learned or logged.
    pub fn diagnose(&mut self, monitor: &mut dyn Monitor) -> Result<Vec<Finding>> {
        if self.settings().policy.is_some() || self.run.dataset_rows.is_some() {
            return Ok(Vec::new());
        }
        let stats = &self.run.learner.stats.0;
        let is_clipped = self.run.learner.clips_rewards && stats.rewards.mean != 0.0;
        if stats.rewards.count == self.steps()
            && self.steps() > 0
            && !stats.has_signal()
            && !is_clipped
        {
            let (steps, reward) = (self.steps(), stats.rewards.mean);
            let what =
                if reward == 0.0 { "No reward was ever seen" } else { "No reward stood out" };
            return Ok(vec![
                FindingKind::NoReward
                    .with(format!("{what}: all {steps} steps paid {reward}, whatever was done.")),
            ]);
        }
        let baselines = match self.play_baselines(monitor) {
            Err(error) if is_fault(&error) => {
                monitor.warn(&format!("{error}; the diagnosis plays no episodes"));
                None
            }
            played => played?,
        };
        let of_play = baselines.iter().flat_map(|played| {
            [
                self.weak_policy(played).filter(|_| self.spaces().actions.n > 1),
                played.share_of_past.map(|share| {
                    FindingKind::NeedsMemory.with(format!(
                        "The observation hides something: earlier steps predict {:.0}% of what it leaves open about a step's outcome.",
                        100.0 * share
                    ))
                }),
                self.wrong_values(played),
            ]
        });
        Ok(of_play.chain([self.late_gain()]).flatten().collect())
    }

    fn play_baselines(&mut self, monitor: &mut dyn Monitor) -> Result<Option<Baselines>> {
        let (budget, settings) =
            ((self.steps() / TRAINING_STEPS_PER_STEP).min(MAX_STEPS), self.settings());
        // Otherwise the values are not of the rewards and observations that an episode shows.
        let checks_values = settings.frame_stack <= Some(1)
            && !settings.has_memory()
            && settings.clip_rewards != Some(true)
            && settings.count_bonus <= Some(0.0)
            && settings.munchausen.is_none_or(|share| share.0 == 0.0);
        let stats = &self.run.stats;
        let (length, evaluates) =
            (self.steps().checked_div(stats.episodes), self.run.running.eval_every > 0);
        let policy = (evaluates && self.envs.is_some()).then(|| self.saved_policy());
        let Some((policy, envs)) = policy.zip(self.envs.as_mut()) else { return Ok(None) };
        Baselines::play(&policy, envs.for_evaluation()?, budget, length, checks_values, monitor)
            .map(Some)
    }

    fn weak_policy(&self, played: &Baselines) -> Option<Finding> {
        let by_rate = self.run.learner.stats.0.is_judged_by_rate();
        let compare = |rule: &Evaluation, name: &str| {
            let lead = played.lead_over(rule, by_rate);
            let (episodes, error) = (lead.count, lead.standard_error());
            let own =
                played.own.scores(by_rate).take(episodes as usize).sum::<f64>() / episodes as f64;
            // The start of a long episode says little of a policy that invests.
            let can_tell = !played.are_cut && (episodes >= FEWEST_EPISODES || error == 0.0);
            let [own, other, error_text] = figures([own, own - lead.mean, error]);
            (can_tell && lead.mean <= LEAST_LEAD * error).then(|| format!(
                "As far as {episodes} episodes can tell, the policy is no better than {name}: it earns {own} against {other}, give or take {error_text}."
            ))
        };
        if let Some(evidence) = compare(&played.random, "random actions") {
            return Some(FindingKind::NoBetterThanRandom.with(evidence));
        }
        played.fixed.iter().enumerate().find_map(|(rank, (action, rule))| {
            let (indices, mut action) = (action, Vec::new());
            self.spaces().decode(indices, &mut action);
            let action =
                if let [number] = action[..] { number.to_string() } else { format!("{action:?}") };
            let name = format!("always taking action {action}");
            let evidence = if rank == 0
                && played.has_one_action
                && !played.are_cut
                && played.own.returns.len() > 1
            {
                format!("The policy is no better than {name}, since that is all that it does.")
            } else {
                compare(rule, &name)?
            };
            Some(FindingKind::NoBetterThanOneAction.with(evidence))
        })
    }

    fn wrong_values(&self, Baselines { predicted, excess, .. }: &Baselines) -> Option<Finding> {
        let (predicted, earned, error) =
            (predicted.mean, predicted.mean - excess.mean, excess.mean.abs());
        // Near zero, the spread of single rewards says what is small.
        let size = predicted.abs().max(earned.abs()).max(self.run.learner.stats.0.rewards.scale());
        let [predicted, earned] = figures([predicted, earned]);
        (error > STANDARD_ERRORS * excess.standard_error() && error > VALUE_ERROR * size).then(|| {
            FindingKind::ValuesDisagree.with(format!(
                "The values disagree with real returns: they predict {predicted} at an episode's start, but its discounted rewards and the value of where it stops come to {earned}."
            ))
        })
    }

    fn late_gain(&self) -> Option<Finding> {
        let [first, third, last] = self.run.stats.trend.0.quarters();
        let (gain, noise) =
            (last.mean - third.mean, last.standard_error().hypot(third.standard_error()));
        let [before, after] = figures([third.mean, last.mean]);
        (gain > STANDARD_ERRORS * noise && gain > LATE_GAIN * (last.mean - first.mean)).then(|| {
            FindingKind::StillImproving.with(format!(
                "It is still improving: training episodes earned {after} in the last quarter of the steps, and {before} in the one before."
            ))
        })
    }
}
