//! Decides which policy is the best so far, and whether it reaches the target beyond luck.
//!
//! The best of many short evaluations is mostly the luckiest. So a short one only screens, and a
//! policy that passes is scored on fresh episodes.

use serde::{Deserialize, Serialize};

use crate::{Evaluation, Policy, Result, evaluation::Player, random::Seeds};

/// Fresh episodes for a challenger, in multiples of `eval_episodes`.
const CHALLENGE_ROUNDS: usize = 3;
/// The fewest episodes that confirm a target, and the most that are ever spent on it.
const CONFIRMATION_EPISODES: [usize; 2] = [100, 2000];
/// A target is confirmed when the mean exceeds it by this many standard errors.
const STANDARD_ERRORS: f64 = 3.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Judge {
    seeds: Seeds,
    pub evaluated_at: u64,
    pub last_return: Option<f64>,
    pub best: Option<Champion>,
    /// Confirmations in which the mean passed the target, but not clearly enough.
    near_misses: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Champion {
    pub policy: Policy,
    pub mean_return: f64,
    /// The return that it reaches beyond luck, if it played enough episodes to tell.
    confirmed_return: Option<f64>,
}

/// An evaluation that has not yet been entered in the records.
pub(super) struct Verdict {
    pub evaluation: Evaluation,
    is_best: bool,
    is_near_miss: bool,
}

fn confirmed_return(evaluation: &Evaluation) -> Option<f64> {
    let enough = evaluation.returns.len() >= CONFIRMATION_EPISODES[0];
    enough.then(|| evaluation.mean_return() - STANDARD_ERRORS * evaluation.standard_error())
}

fn confirms(confirmed_return: Option<f64>, target: Option<f64>) -> bool {
    confirmed_return.zip(target).is_some_and(|(confirmed, target)| confirmed >= target)
}

impl Judge {
    pub fn new(seed: u64) -> Self {
        Self {
            seeds: Seeds::new(seed, "evaluation"),
            evaluated_at: 0,
            last_return: None,
            best: None,
            near_misses: 0,
        }
    }

    pub fn has_confirmed(&self, target: Option<f64>) -> bool {
        self.best.as_ref().is_some_and(|best| confirms(best.confirmed_return, target))
    }

    /// Changes nothing, so that an interrupted evaluation is simply done again.
    pub fn examine(
        &self,
        player: &mut Player,
        steps: u64,
        episodes: usize,
        target: Option<f64>,
    ) -> Result<Verdict> {
        let (seeds, mut screen) = (self.seeds.branch(steps), Evaluation::default());
        let beats_best = |mean| self.best.as_ref().is_none_or(|best| mean > best.mean_return);
        let reaches = |mean| target.is_some_and(|target| mean >= target);
        // A policy that circles for ever would cost the full cap in every episode.
        player.play(seeds.branch(0), episodes.min(2), &mut screen)?;
        if screen.capped == 2 && screen.deviation() == 0.0 && !reaches(screen.mean_return()) {
            let is_best = beats_best(screen.mean_return());
            return Ok(Verdict { evaluation: screen, is_best, is_near_miss: false });
        }
        player.play(seeds.branch(0), episodes, &mut screen)?;
        if !beats_best(screen.mean_return()) && !reaches(screen.mean_return()) {
            return Ok(Verdict { evaluation: screen, is_best: false, is_near_miss: false });
        }

        let mut fresh = Evaluation::default();
        player.play(seeds.branch(1), CHALLENGE_ROUNDS * episodes, &mut fresh)?;
        let [fewest, most] = CONFIRMATION_EPISODES;
        // A clear pass is waited for at first. Only if policies keep landing just above the
        // target is it worth many episodes to resolve a small margin.
        let allowed = (fewest << (self.near_misses / 8).min(5)).min(most);
        while !confirms(confirmed_return(&fresh), target) {
            let (played, mean) = (fresh.returns.len(), fresh.mean_return());
            let hope = match played {
                _ if played < fewest => mean + fresh.standard_error(),
                _ => mean - (STANDARD_ERRORS - 1.0) * fresh.deviation() / (allowed as f64).sqrt(),
            };
            if played >= allowed || !reaches(hope) {
                break;
            }
            let total = if played < fewest { (played + 35).min(fewest) } else { played + fewest };
            player.play(seeds.branch(1), total, &mut fresh)?;
        }
        let confirmed = confirms(confirmed_return(&fresh), target);
        Ok(Verdict {
            is_best: confirmed || beats_best(fresh.mean_return()),
            is_near_miss: !confirmed && reaches(fresh.mean_return()),
            evaluation: fresh,
        })
    }

    pub fn record(&mut self, verdict: &Verdict, steps: u64, policy: impl FnOnce() -> Policy) {
        let mean_return = verdict.evaluation.mean_return();
        (self.evaluated_at, self.last_return) = (steps, Some(mean_return));
        self.near_misses += usize::from(verdict.is_near_miss);
        if verdict.is_best {
            let confirmed_return = confirmed_return(&verdict.evaluation);
            self.best = Some(Champion { policy: policy(), mean_return, confirmed_return });
        }
    }
}
