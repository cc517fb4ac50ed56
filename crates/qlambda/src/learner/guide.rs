//! A warm start. A teacher takes most actions, and its policy is the agent's, until trials show that the
//! agent's own earns more.

use rand::RngExt;

use super::{Actor, Selection, Teacher, trials::Trials};
use crate::{
    Extensions, Result, Spaces, UserError,
    base::{
        random::{self, Rng},
        space::Packing,
        state::{List, State, Stateful, join, stateful},
    },
    parts::{
        explore::{Role, States},
        replay::Record,
        returns::TaskStats,
    },
    policy::Metadata,
};

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The candidates of the trials.
const TEACHER: usize = 0;
const OWN: usize = 1;

pub(crate) struct Guide {
    pub teacher: Teacher,
    trials: Trials,
    parts: List<Part>,
    /// The step since which the agent's own policy has been ahead.
    passed_at: Option<u64>,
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

stateful!(Guide; "trials": trials, "parts": parts, "passed_at": passed_at, "rng": rng);
stateful!(Part = Part::default; "is_free": is_free, "steps": steps, "chance": chance);

impl Guide {
    pub fn new(teacher: Teacher, seed: u64) -> Self {
        let mut trials = Trials::new(2, knob("SHARE", 0.3));
        trials.fixed = Some(TEACHER);
        Self {
            teacher,
            trials,
            parts: List::default(),
            passed_at: None,
            rng: random::stream(seed, "warm start"),
            indices: Vec::new(),
        }
    }

    /// Whether the teacher's policy is the agent's.
    pub fn leads(&self) -> bool {
        self.passed_at.is_none()
    }

    /// Whether the agent's own policy has been ahead for the latter half of all steps.
    pub fn is_spent(&self, step: u64) -> bool {
        self.passed_at.is_some_and(|passed_at| step >= 2 * passed_at)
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
        let can_try_own = step >= actor.warm_up_steps;
        for choice in actor.choices_mut() {
            let stream = choice.stream;
            if self.trials.is_between_slots(stream) {
                let is_trial = self.trials.begin(stream, 2, TEACHER, stats);
                if !can_try_own && self.trials.candidate(stream) == Some(OWN) {
                    self.trials.hand_over(stream, TEACHER);
                }
                let is_free = !is_trial
                    && (!self.leads() || (can_try_own && self.rng.random_bool(knob("FREE", 0.25))));
                let length =
                    if stats.episodes > 0 { stats.usual_length.min(2_000.0) } else { 2_000.0 };
                let steps = (self.rng.random::<f64>() * knob("REACH", 2.0) * length) as u64;
                *self.parts.of(stream) = Part {
                    is_free,
                    steps,
                    chance: 1.0 - knob("EPS", 0.4) * self.rng.random::<f64>(),
                };
                selection
                    .iter_mut()
                    .filter(|_| !is_free)
                    .for_each(|selection| selection.abandon(stream));
            }
            choice.role = match self.trials.candidate(stream) {
                Some(OWN) => Role::Trial,
                None if self.parts.of(stream).is_free => Role::Free,
                _ => Role::Exploring,
            };
        }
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
            let Part { is_free, steps, chance } = self.parts.of(stream);
            let is_due = match self.trials.candidate(stream) {
                Some(candidate) => candidate == TEACHER,
                None => !*is_free && *steps > 0 && self.rng.random_bool(*chance),
            };
            *steps = steps.saturating_sub(1);
            if is_due || self.teacher.watches(spaces) {
                let States { observations, masks, .. } = states.row(row, packing, spaces.actions.n);
                if self.teacher.advise(spaces, stream, observations, masks, &mut self.indices)?
                    && is_due
                {
                    actor.replace_pending(at, &self.indices);
                }
                actor.write_pending(stream, &mut self.indices);
                self.teacher.note_action(stream, observations, &self.indices);
            }
        }
        Ok(())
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

    fn judge(&mut self, step: u64) {
        let are_known =
            self.trials.weight(TEACHER) >= 3.0 && self.trials.weight(OWN) >= knob("WEIGHT", 1.5);
        let margin = if self.leads() { knob("MARGIN", 1.0) } else { -0.5 };
        if are_known {
            let is_ahead = self.trials.lead(OWN, TEACHER) > Some(margin);
            self.passed_at = is_ahead.then(|| self.passed_at.unwrap_or(step));
        }
    }

    pub fn write<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.teacher.save(&join(name, "teacher"), state);
        self.save(name, state);
    }

    pub fn read(
        name: &str,
        state: &mut State,
        extensions: &Extensions,
        task: &Metadata,
    ) -> Result<Self> {
        let mut guide =
            Self::new(Teacher::read(&join(name, "teacher"), state, extensions, task)?, 0);
        guide.load(name, state).map(|()| guide)
    }
}
