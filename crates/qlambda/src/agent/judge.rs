//! Decides which policy is the best so far, and whether it reaches the target beyond luck.
//!
//! The best of many short evaluations is mostly the luckiest. So a short one only screens, and a
//! policy that passes is scored on fresh episodes.

use serde::{Deserialize, Serialize};

use crate::{Evaluation, Policy, Result, evaluation::Player, random::Seeds};

/// Fresh episodes for a challenger, in multiples of `eval_episodes`.
const CHALLENGE_ROUNDS: usize = 3;
/// The fewest episodes that confirm a target, and the most that are ever spent on it.
const CONFIRMATION_EPISODES: [usize; 2] = [200, 2000];
/// Near misses after which the judge settles for a smaller margin and spends more episodes.
const PATIENCE: usize = 8;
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

    /// The mean, less a margin for luck. At first the margin also covers the luck of a user's own
    /// check on 100 episodes, since training on usually gives a clear pass. If policies keep
    /// landing just above the target, there may be none better.
    fn assured_return(&self, evaluation: &Evaluation, episodes: usize) -> f64 {
        let later_check = if self.near_misses < PATIENCE { 1.0 / 100.0 } else { 0.0 };
        evaluation.mean_return()
            - STANDARD_ERRORS
                * evaluation.deviation()
                * (1.0 / episodes as f64 + later_check).sqrt()
    }

    fn confirmed_return(&self, evaluation: &Evaluation) -> Option<f64> {
        let played = evaluation.returns.len();
        (played >= CONFIRMATION_EPISODES[0]).then(|| self.assured_return(evaluation, played))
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
        let allowed = (fewest << (self.near_misses / PATIENCE).min(4)).min(most);
        while !confirms(self.confirmed_return(&fresh), target) {
            let played = fresh.returns.len();
            if played >= allowed
                || !reaches(self.assured_return(&fresh, allowed) + fresh.standard_error())
            {
                break;
            }
            let step = if played < fewest { 50.min(fewest - played) } else { 100 };
            player.play(seeds.branch(1), played + step, &mut fresh)?;
        }
        let confirmed = confirms(self.confirmed_return(&fresh), target);
        Ok(Verdict {
            is_best: confirmed || beats_best(fresh.mean_return()),
            is_near_miss: !confirmed && reaches(fresh.mean_return()),
            evaluation: fresh,
        })
    }

    pub fn record(&mut self, verdict: &Verdict, steps: u64, policy: impl FnOnce() -> Policy) {
        let mean_return = verdict.evaluation.mean_return();
        (self.evaluated_at, self.last_return) = (steps, Some(mean_return));
        if verdict.is_best {
            let confirmed_return = self.confirmed_return(&verdict.evaluation);
            self.best = Some(Champion { policy: policy(), mean_return, confirmed_return });
        }
        self.near_misses += usize::from(verdict.is_near_miss);
    }
}
