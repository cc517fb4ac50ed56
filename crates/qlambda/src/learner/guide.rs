//! A warm start. A teacher takes most actions, and its policy is the agent's, until trials show that
//! another earns more: a blend that overrules the teacher where the agent's values are surest, or the agent's own.

use rand::RngExt;

use super::{Actor, Selection, Teacher, trials::Trials};
use crate::{
    Policy, Spaces, UserError,
    base::{
        actions::best_value,
        random::{self, Rng},
        space::Packing,
        state::{List, stateful},
    },
    parts::{
        explore::{Role, States},
        replay::Record,
        returns::TaskStats,
    },
};

/// The candidates of the trials.
const TEACHER: usize = 0;
const BLEND: usize = 1;
const OWN: usize = 2;
/// The teacher has this many trials first, and then ever fewer.
const LEAST_TRIALS: f64 = 3.0;
/// The share of the other episodes that try the blend or the agent's own policy: before the latter has led for `CONFIRMING_TRIALS`, and after.
const TRIED_SHARES: [f64; 2] = [0.5, 0.15];
const CONFIRMING_TRIALS: u64 = 30;
/// Until it leads, the agent is left to itself in this share of the rest.
const FREE_SHARE: f64 = 0.4;
/// In the others the teacher begins, for up to this many usual episodes' steps, and leaves up to this share of them to the explorer.
const REACH: f64 = 2.0;
const MOST_EXPLORING: f64 = 0.4;
/// The most steps that count as a usual episode's.
const LONGEST_USUAL: f64 = 2_000.0;
/// By how many standard errors each candidate must lead the teacher to take over, and how far it may then fall behind.
const MARGINS: [f64; 3] = [0.0, 1.0, 1.5];
const SLACK: f64 = 0.5;
/// The median gap moves by this factor with each one that is seen.
const GAP_STEP: f64 = 1.005;

pub(crate) struct Guide {
    pub teacher: Teacher,
    trials: Trials,
    parts: List<Part>,
    leader: usize,
    /// The step at which that took over, and the trials since.
    led_from: u64,
    trials_led: u64,
    /// The median of what the agent's values say that the teacher's actions lose, where they lose anything. The
    /// blend overrules those that lose more.
    median_gap: Option<f64>,
    rng: Rng,
    indices: Vec<usize>,
}

/// The teacher's part in a stream's episode, or in a stretch of a long one, that is no trial.
#[derive(Default)]
struct Part {
    /// Whether the agent goes on as if there were no teacher.
    is_free: bool,
    /// For this many more steps, the teacher acts with this chance.
    steps: u64,
    chance: f64,
}

stateful!(Guide; "trials": trials, "parts": parts, "leader": leader, "led_from": led_from, "trials_led": trials_led, "median_gap": median_gap, "rng": rng;
    if |guide| guide.leader <= OWN && guide.parts.iter().all(|part| (0.0..=1.0).contains(&part.chance)));
stateful!(Part = Part::default; "is_free": is_free, "steps": steps, "chance": chance);

impl Guide {
    pub fn new(teacher: Teacher, seed: u64) -> Self {
        let (mut trials, rng) = (Trials::new(OWN + 1, 0.0), random::stream(seed, "warm start"));
        trials.fixed = Some(TEACHER);
        let (parts, led_from, trials_led, median_gap, indices) = Default::default();
        Self {
            teacher,
            trials,
            parts,
            leader: TEACHER,
            led_from,
            trials_led,
            median_gap,
            rng,
            indices,
        }
    }

    /// Whether the agent's policy still depends on the teacher.
    pub fn leads(&self) -> bool {
        self.leader != OWN
    }

    /// The leading policy, given the agent's `own`.
    pub fn policy(&self, own: Policy) -> Policy {
        match self.leader {
            OWN => own,
            leader => self.teacher.stand_in(own, self.median_gap.filter(|_| leader == BLEND)),
        }
    }

    /// Whether the agent's own policy has led for the latter half of all steps.
    pub fn is_spent(&self, step: u64) -> bool {
        self.is_surely_passed() && step / 2 >= self.led_from
    }

    fn is_surely_passed(&self) -> bool {
        !self.leads() && self.trials_led >= CONFIRMING_TRIALS
    }

    pub fn has_part_in(&self, stream: usize) -> bool {
        self.parts.get(stream).is_some_and(|part| !part.is_free)
    }

    /// Gives each of the actor's requests its role.
    pub fn assign(
        &mut self,
        actor: &mut Actor,
        mut selection: Option<&mut Selection>,
        stats: &TaskStats,
        step: u64,
    ) {
        let (has_learned, can_blend) =
            (step >= actor.warm_up_steps, actor.shows_values() && self.teacher.is_imitated());
        for choice in actor.choices_mut() {
            let stream = choice.stream;
            if self.trials.is_between_slots(stream) {
                let candidate = self.next_candidate(has_learned, can_blend);
                self.trials.begin_for(stream, candidate, stats);
                let is_free = self.trials.candidate(stream).is_none()
                    && (!self.leads() || (has_learned && self.rng.random_bool(FREE_SHARE)));
                let length = if stats.episodes > 0 {
                    stats.usual_length.min(LONGEST_USUAL)
                } else {
                    LONGEST_USUAL
                };
                let steps = (self.rng.random::<f64>() * REACH * length) as u64;
                *self.parts.of(stream) = Part {
                    is_free,
                    steps,
                    chance: 1.0 - MOST_EXPLORING * self.rng.random::<f64>(),
                };
                selection
                    .iter_mut()
                    .filter(|_| !is_free)
                    .for_each(|selection| selection.abandon(stream));
            }
            choice.role = match self.trials.candidate(stream) {
                Some(BLEND | OWN) => Role::Trial,
                None if self.parts.of(stream).is_free => Role::Free,
                _ => Role::Exploring,
            };
        }
    }

    /// Who is tried in a slot that begins, if anyone.
    fn next_candidate(&mut self, has_learned: bool, can_blend: bool) -> Option<usize> {
        let known = self.trials.weight(TEACHER) + self.trials.running(TEACHER) as f64;
        if known < LEAST_TRIALS || self.rng.random_bool(known.recip().min(0.25)) {
            return Some(TEACHER);
        }
        let is_tried =
            has_learned && self.rng.random_bool(TRIED_SHARES[usize::from(self.is_surely_passed())]);
        is_tried.then(|| if can_blend && self.rng.random_bool(0.5) { BLEND } else { OWN })
    }

    /// Puts the teacher's actions in the place of those that the actor has chosen, where it is the teacher's turn.
    pub fn steer(
        &mut self,
        actor: &mut Actor,
        spaces: &Spaces,
        packing: &Packing,
        states: States,
    ) -> Result<(), UserError> {
        self.indices.resize(spaces.entries(), 0);
        for at in 0..actor.choices().len() {
            let (stream, row) = (actor.choices()[at].stream, actor.choices()[at].row);
            let (Part { is_free, steps, chance }, candidate) =
                (self.parts.of(stream), self.trials.candidate(stream));
            let is_due = match candidate {
                Some(candidate) => candidate != OWN,
                None => !*is_free && *steps > 0 && self.rng.random_bool(*chance),
            };
            *steps = steps.saturating_sub(1);
            if !(is_due || self.teacher.watches(spaces)) {
                continue;
            }
            let States { observations, masks, .. } = states.row(row, packing, spaces.actions.n);
            if self.teacher.advise(spaces, stream, observations, masks, &mut self.indices)?
                && is_due
            {
                let values = actor.values_of(row).filter(|_| candidate == Some(BLEND));
                if !values.is_some_and(|values| {
                    self.overrules(best_value(values, masks) - values[self.indices[0]])
                }) {
                    actor.replace_pending(at, &self.indices);
                }
            }
            actor.write_pending(stream, &mut self.indices);
            self.teacher.note_action(stream, observations, &self.indices);
        }
        Ok(())
    }

    /// Whether the blend gives up a teacher's action that seems to lose this much.
    fn overrules(&mut self, gap: f64) -> bool {
        gap > 0.0 && {
            let median = self.median_gap.get_or_insert(gap);
            *median *= if gap > *median { GAP_STEP } else { GAP_STEP.recip() };
            gap > *median
        }
    }

    /// Takes a stream's newest step, with its whole reward.
    pub fn observe(&mut self, stream: usize, record: Record, step: u64) {
        self.teacher.note_reward(stream, (!record.last).then_some(record.reward));
        if self.trials.observe(stream, record, step) {
            self.judge(step);
        }
    }

    /// Ends a stream's episode after its newest step.
    pub fn truncate(&mut self, stream: usize, step: u64) {
        if self.trials.finish(stream, step) {
            self.judge(step);
        }
    }

    /// The steps of a stream's trial so far will not be scored.
    pub fn spoil_trial(&mut self, stream: usize) {
        self.trials.withdraw(stream);
    }

    pub fn abandon(&mut self, stream: usize) {
        self.trials.abandon(stream);
        self.teacher.note_reward(stream, None);
    }

    /// The agent's own policy is preferred to the blend, unless it is clearly behind.
    fn judge(&mut self, step: u64) {
        let beats_teacher = |candidate: usize| {
            let margin = if candidate == self.leader { -SLACK } else { MARGINS[candidate] };
            self.trials.weight(TEACHER) >= LEAST_TRIALS
                && self.trials.lead(candidate, TEACHER) > Some(margin)
        };
        let leader = match [BLEND, OWN].map(beats_teacher) {
            [true, true] if self.trials.lead(BLEND, OWN) > Some(SLACK) => BLEND,
            [_, true] => OWN,
            [true, _] => BLEND,
            _ => TEACHER,
        };
        if std::mem::replace(&mut self.leader, leader) != leader {
            (self.led_from, self.trials_led) = (step, 0);
        }
        self.trials_led += 1;
    }
}
