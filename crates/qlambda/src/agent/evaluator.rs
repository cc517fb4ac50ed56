//! Evaluates during training: chooses the policy to save, and confirms a target beyond luck.
//!
//! The best of many short evaluations is mostly the luckiest, so a score never wins by itself. It
//! only makes a policy the *candidate*. The latest policy is saved unless the candidate, played
//! again on the same fresh seeds, is better beyond noise.

use std::sync::Arc;

use crate::{
    Evaluation, Policy, Result,
    base::{
        random::Seeds,
        state::{State, Stateful, join, stateful},
    },
    evaluation::{Episode, Player},
    policy::{PolicyScratch, Turn},
};

const DEFAULT_EPISODES: usize = 10;
/// By default, one step of periodic evaluation is earned by this many of training. The comparisons
/// when training stops get as much again, which makes a quarter in all.
const TRAINING_STEPS_PER_STEP: u64 = 8;
/// The most episodes of a comparison, in multiples of `eval_episodes`: in training, and at a stop.
const COMPARISON_ROUNDS: [usize; 2] = [4, 200];
/// The fewest episodes that confirm a target, and the most that are ever spent on it.
const CONFIRMATION_EPISODES: [usize; 2] = [200, 2000];
/// This many do, if the target would hold even with `UNSEEN_LOSSES` of the worst kind. A loss that comes that
/// often is missing from all episodes one time in twenty.
const EPISODES_WITH_ROOM: usize = 100;
const UNSEEN_LOSSES: f64 = 3.0;
/// Near misses after which a confirmation settles for a smaller margin and spends more episodes.
const PATIENCE: usize = 8;
/// A difference of this many standard errors is beyond noise.
pub(super) const STANDARD_ERRORS: f64 = 3.0;
/// An episode that has not ended after this many times the usual length is taken to be stuck.
pub(super) const STUCK_FACTOR: u64 = 10;

#[derive(Clone)]
pub(super) struct Evaluator {
    seeds: Seeds,
    pub evaluated_at: u64,
    pub last_return: Option<f64>,
    pub last_capped: bool,
    /// The policy that the latest comparison chose.
    pub best: Option<Scored>,
    /// The step of that comparison. It is 0 if `best` was chosen by its score alone.
    compared_at: u64,
    /// The earlier policy that later ones are compared with.
    candidate: Option<Scored>,
    /// Confirmations in which the mean passed the target, but not clearly enough.
    near_misses: usize,
    /// The steps of all periodic evaluations, confirmations aside.
    spent: u64,
    /// The budget that the next evaluation waits for.
    needed: u64,
    /// The steps of comparisons at stops. It is not saved, so a resumed run compares as an
    /// unbroken one does.
    spent_at_stops: u64,
}

#[derive(Clone)]
pub(super) struct Scored {
    pub policy: Arc<Policy>,
    pub mean_return: f64,
    pub capped: bool,
    /// The return that it reaches beyond luck, if it played enough episodes to tell.
    confirmed_return: Option<f64>,
}

stateful!(Evaluator; "evaluated_at": evaluated_at, "last_return": last_return, "last_capped": last_capped, "best": best,
    "compared_at": compared_at, "candidate": candidate, "near_misses": near_misses, "spent": spent, "needed": needed);

impl Stateful for Option<Scored> {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        let Some(Scored { policy, mean_return, capped, confirmed_return }) = self else { return };
        policy.save(&join(name, "policy"), state);
        mean_return.save(&join(name, "mean_return"), state);
        capped.save(&join(name, "capped"), state);
        confirmed_return.save(&join(name, "confirmed_return"), state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        if state.has(name) {
            *self = Some(Scored {
                policy: Policy::read(&join(name, "policy"), state)?.into(),
                mean_return: state.read(&join(name, "mean_return"))?,
                capped: state.read(&join(name, "capped"))?,
                confirmed_return: state.read(&join(name, "confirmed_return"))?,
            });
        }
        Ok(())
    }
}

/// One evaluation of the latest policy.
pub(super) struct Round<'a> {
    pub player: Player<'a>,
    pub latest: Arc<Policy>,
    /// The user's `eval_episodes`, which are played whole or not at all.
    pub episodes: Option<usize>,
    pub measure: Measure,
}

/// What policies are compared by.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    /// Returns, of which this was the lowest in training.
    Returns { worst: f64 },
    /// The reward for each unit of time.
    Rates,
}

/// A policy and what it has earned in a [`Round`].
struct PolicyTrial<'a> {
    policy: &'a Arc<Policy>,
    scratch: PolicyScratch,
    result: Evaluation,
}

impl<'a> PolicyTrial<'a> {
    fn new(policy: &'a Arc<Policy>) -> Self {
        Self { policy, scratch: PolicyScratch::default(), result: Evaluation::default() }
    }

    fn play(&mut self, player: &mut Player, seeds: Seeds, total: usize) -> Result<()> {
        let mut choose = |turn: Turn, indices: &mut [usize]| {
            self.policy.take_turn(turn, &mut self.scratch, indices).map(|()| 1.0)
        };
        player.play(&mut choose, seeds, total, &mut self.result)
    }

    /// `None` if leaving out an episode that did not fit into the budget would flatter it.
    fn scored(&self) -> Option<Scored> {
        let result = &self.result;
        let is_stuck = |episode: Episode| episode.length >= STUCK_FACTOR * result.mean_length();
        let is_fair = result.capped > 0 || !result.unfinished.is_some_and(is_stuck);
        (!result.returns.is_empty() && is_fair).then(|| Scored {
            policy: self.policy.clone(),
            mean_return: result.mean_return(),
            capped: result.capped > 0,
            confirmed_return: None,
        })
    }
}

impl Evaluator {
    pub fn new(seed: u64) -> Self {
        Self {
            seeds: Seeds::new(seed, "evaluation"),
            evaluated_at: 0,
            last_return: None,
            last_capped: false,
            best: None,
            compared_at: 0,
            candidate: None,
            near_misses: 0,
            spent: 0,
            needed: 0,
            spent_at_stops: 0,
        }
    }

    /// The policy to save after `steps` in place of the current one: an earlier one that won the
    /// latest comparison, or the very one that was confirmed.
    pub fn saved(&self, steps: u64) -> Option<&Scored> {
        self.best.as_ref().filter(|best| {
            let is_confirmed = best.policy.steps() == steps && best.confirmed_return.is_some();
            is_confirmed || best.policy.steps() != self.compared_at
        })
    }

    pub fn policies(&mut self) -> impl Iterator<Item = &mut Policy> {
        self.best
            .iter_mut()
            .chain(&mut self.candidate)
            .map(|scored| Arc::make_mut(&mut scored.policy))
    }

    pub fn has_confirmed(&self, steps: u64, target: Option<f64>) -> bool {
        let confirmed = self.saved(steps).and_then(|saved| saved.confirmed_return);
        confirmed.zip(target).is_some_and(|(confirmed, target)| confirmed >= target)
    }

    /// Training goes on in an environment that may be another. The candidate stays, since it is
    /// played again before it can win.
    pub fn forget_scores(&mut self) {
        self.candidate = self.candidate.take().or(self.best.take());
        (self.best, self.last_return, self.last_capped) = (None, None, false);
    }

    /// The steps that a default evaluation may take now, if they are enough to begin one.
    pub fn budget(&self, steps: u64, episodes: Option<usize>, usual_length: u64) -> Option<u64> {
        let budget = (steps / TRAINING_STEPS_PER_STEP).saturating_sub(self.spent);
        let length = if self.needed > 0 { self.needed } else { usual_length.max(1) };
        (budget >= length.saturating_mul(episodes.unwrap_or(1) as u64)).then_some(budget)
    }

    /// Evaluates on the schedule, and gives the result to log. An interruption changes nothing.
    pub fn evaluate(&mut self, round: Round, target: Option<f64>) -> Result<Option<Evaluation>> {
        let Round { mut player, latest, episodes: asked, measure } = round;
        let (steps, episodes) = (latest.steps(), asked.unwrap_or(DEFAULT_EPISODES));
        let (seeds, budget) = (self.seeds.branch(steps), player.limits.budget);
        let mut latest = PolicyTrial::new(&latest);
        latest.play(&mut player, seeds.branch(0), episodes)?;
        let first = latest.result.clone();
        let is_complete = first.returns.len() >= asked.unwrap_or(1) || player.has_given_up(&first);
        let mut scored = latest.scored().filter(|_| is_complete);
        let mut logged = scored.as_ref().map(|_| first.clone());

        // A task of staying alive can pass its target long before its episode ends.
        let earned = first.unfinished.map(|episode| episode.total_reward).filter(|&sum| sum > 0.0);
        let estimated_return =
            if first.returns.is_empty() { earned } else { Some(first.mean_return()) };
        let mut is_near_miss = false;
        if let Some(target) = target.filter(|&target| estimated_return >= Some(target)) {
            let left = std::mem::replace(&mut player.limits.budget, u64::MAX);
            let mut fresh = PolicyTrial::new(latest.policy);
            let confirmed_return =
                self.confirm(&mut player, &mut fresh, seeds.branch(1), (target, measure))?;
            is_near_miss = confirmed_return < Some(target) && fresh.result.mean_return() >= target;
            scored = fresh.scored().map(|scored| Scored { confirmed_return, ..scored });
            (logged, player.limits.budget) = (Some(fresh.result), left);
        }

        let outcome = match scored {
            Some(scored) if target.is_some() && scored.confirmed_return >= target => {
                (Some(scored.clone()), Some(scored))
            }
            _ => {
                let most = COMPARISON_ROUNDS[0] * episodes;
                self.compare(&mut player, latest, scored, measure, most)?
            }
        };
        if let (best @ Some(_), candidate) = outcome {
            (self.best, self.candidate, self.compared_at) = (best, candidate, steps);
        }
        if let Some(result) = &logged {
            (self.last_return, self.last_capped) = (Some(result.mean_return()), result.capped > 0);
        }
        self.near_misses += usize::from(is_near_miss);
        self.spent += budget - player.limits.budget;
        self.needed = match first.unfinished.filter(|_| logged.is_none()) {
            Some(episode) => 2 * episode.length,
            // Were it to fall again, only evaluations that met no long episode would be kept.
            None => first.mean_length().max(self.needed),
        };
        Ok(logged)
    }

    /// The steps that a comparison may take now that training has stopped, if one is called for.
    pub fn budget_at_stop(&self, steps: u64) -> Option<u64> {
        let is_settled = self.saved(steps).is_some_and(|saved| saved.policy.steps() == steps);
        let has_earlier_candidate =
            self.candidate.as_ref().or(self.best.as_ref())?.policy.steps() < steps;
        // Each stop may take half, so that an earlier stop does not change what this one chooses.
        let budget = self.spent.max(steps / TRAINING_STEPS_PER_STEP) / 2;
        (has_earlier_candidate && !is_settled && self.spent_at_stops <= budget).then_some(budget)
    }

    /// Chooses the policy to save at a stop. Later evaluations go on as if there had been none.
    pub fn conclude(&mut self, round: Round) -> Result<()> {
        let Round { mut player, latest, episodes, measure } = round;
        let (steps, episodes) = (latest.steps(), episodes.unwrap_or(DEFAULT_EPISODES));
        // The candidate needs its share of the budget too.
        let (budget, mut latest) = (player.limits.budget, PolicyTrial::new(&latest));
        player.limits.budget = budget / 2;
        latest.play(&mut player, self.seeds.branch(steps).branch(0), episodes)?;
        player.limits.budget += budget - budget / 2;
        let (scored, most) = (latest.scored(), COMPARISON_ROUNDS[1] * episodes);
        if let (best @ Some(_), _) = self.compare(&mut player, latest, scored, measure, most)? {
            self.candidate = self.candidate.take().or(self.best.take());
            (self.best, self.compared_at) = (best, steps);
        }
        // Copying and planning a policy cost time too, so many stops must not each compare.
        self.spent_at_stops += (budget - player.limits.budget).max(budget / 16);
        Ok(())
    }

    /// Gives the policy to save and the next candidate, or nothing if no score was had. `latest`
    /// has played its first episodes, and `scored` is its score if it has one.
    fn compare(
        &self,
        player: &mut Player,
        mut latest: PolicyTrial,
        scored: Option<Scored>,
        measure: Measure,
        most: usize,
    ) -> Result<(Option<Scored>, Option<Scored>)> {
        let is_ahead = |candidate: &&Scored| {
            matches!(measure, Measure::Rates)
                || scored.as_ref().is_none_or(|scored| candidate.mean_return > scored.mean_return)
        };
        let Some(candidate) = self.candidate.as_ref().or(self.best.as_ref()).filter(is_ahead)
        else {
            return Ok((scored.clone(), scored));
        };
        let seeds = self.seeds.branch(latest.policy.steps()).branch(0);
        let mut earlier = PolicyTrial::new(&candidate.policy);
        let lead = loop {
            let played = latest.result.returns.len();
            // An episode that the latest had no budget to finish may be long for any policy.
            let begun = played
                + usize::from(latest.result.capped == 0 && latest.result.unfinished.is_some());
            earlier.play(player, seeds, begun.max(1))?;
            let lead = PairedDifference::of(&earlier.result, &latest.result, measure);
            if lead.is_clear(lead.pairs) || !lead.is_clear(most) || played >= most {
                break lead;
            }
            // Each side gets half of what is left.
            let reserved = player.limits.budget / 2;
            player.limits.budget -= reserved;
            latest.play(player, seeds, most.min(2 * played))?;
            player.limits.budget += reserved;
            if latest.result.returns.len() == played {
                break lead;
            }
        };
        let scored = scored.and(latest.scored());
        Ok(match earlier.scored() {
            replayed @ Some(_)
                if lead.is_clear(lead.pairs) || is_stuck(&latest.result, &earlier.result) =>
            {
                (replayed.clone(), replayed)
            }
            Some(_) if lead.mean <= 0.0 => (scored.clone(), scored),
            replayed => (scored, replayed.or_else(|| Some(candidate.clone()))),
        })
    }

    /// Plays until `target` is confirmed or out of reach. Gives the return that is reached beyond
    /// luck, if there were enough episodes to tell.
    fn confirm(
        &self,
        player: &mut Player,
        fresh: &mut PolicyTrial,
        seeds: Seeds,
        (target, measure): (f64, Measure),
    ) -> Result<Option<f64>> {
        let [fewest, most] = CONFIRMATION_EPISODES;
        let allowed = (fewest << (self.near_misses / PATIENCE).min(4)).min(most);
        // At first the margin also covers the luck of a user's own check on 100 episodes, since
        // training on usually gives a clear pass. If policies keep landing just above the target,
        // there may be none better.
        let later_check = if self.near_misses < PATIENCE { 1.0 / 100.0 } else { 0.0 };
        let assured = |result: &Evaluation, episodes: usize| {
            let spread = result.deviation() * (1.0 / episodes as f64 + later_check).sqrt();
            result.mean_return() - STANDARD_ERRORS * spread
        };
        let mut total = DEFAULT_EPISODES;
        loop {
            fresh.play(player, seeds, total)?;
            let (result, played) = (&fresh.result, fresh.result.returns.len());
            let is_last = played >= allowed || player.has_given_up(result);
            let has_room = matches!(measure, Measure::Returns { worst } if played >= EPISODES_WITH_ROOM
                && worst < target
                && assured(result, played) - UNSEEN_LOSSES * (result.mean_return() - worst) / played as f64 >= target);
            let confirmed =
                (played >= fewest || is_last || has_room).then(|| assured(result, played));
            if is_last
                || confirmed >= Some(target)
                || assured(result, allowed) + result.standard_error() < target
            {
                return Ok(confirmed);
            }
            total = match played {
                ..EPISODES_WITH_ROOM => EPISODES_WITH_ROOM.min(2 * played),
                _ => played + if played < fewest { 50 } else { 100 },
            };
        }
    }
}

/// By how much an earlier policy's returns exceed the latest's, episode by episode.
struct PairedDifference {
    pairs: usize,
    mean: f64,
    deviation: f64,
    /// The most that one of the earlier policy's episodes is known to be able to lose.
    possible_loss: f64,
}

impl PairedDifference {
    fn of(earlier: &Evaluation, latest: &Evaluation, measure: Measure) -> Self {
        let (by_rate, worst) = match measure {
            Measure::Returns { worst } => (false, worst),
            Measure::Rates => (true, f64::INFINITY),
        };
        let of = |returns| Evaluation { returns, ..Evaluation::default() };
        let differences =
            of(earlier.scores(by_rate).zip(latest.scores(by_rate)).map(|(a, b)| a - b).collect());
        let worst = earlier.scores(by_rate).chain(latest.scores(by_rate)).fold(worst, f64::min);
        Self {
            pairs: differences.returns.len(),
            mean: differences.mean_return(),
            deviation: differences.deviation(),
            possible_loss: of(earlier.scores(by_rate).collect()).mean_return() - worst,
        }
    }

    /// Whether it is beyond noise, if it holds over `pairs` episodes. A loss that comes once in n
    /// episodes is often missing from n of them and from their deviation, so two are allowed for.
    fn is_clear(&self, pairs: usize) -> bool {
        let pairs = pairs as f64;
        self.mean
            > STANDARD_ERRORS * self.deviation / pairs.sqrt() + 2.0 * self.possible_loss / pairs
    }
}

/// Whether the latest policy loops, and earns less, on a seed from which the earlier one ends its episode.
fn is_stuck(latest: &Evaluation, earlier: &Evaluation) -> bool {
    earlier.capped == 0
        && earlier.returns.len() + latest.capped > latest.returns.len()
        && latest.unfinished.is_some_and(|Episode { length, total_reward }| {
            length >= STUCK_FACTOR * earlier.mean_length()
                && earlier.returns.iter().all(|&other| total_reward < other)
        })
}
