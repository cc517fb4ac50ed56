//! Chooses among a network's policies by their real returns. The candidates are its discounts, and then
//! a table that is planned on the observations that recur exactly.

use super::{
    Replanning,
    trials::{SHARES, Trials},
};
use crate::{
    Spaces,
    base::{
        duration::discount_over,
        state::{State, Stateful, stateful},
    },
    parts::{
        explore::Choice,
        qfunction::View,
        replay::{CountModel, Record, Transition},
        returns::{FIRST_DISCOUNT, Objective, Objectives, TaskStats},
    },
    policy::KnownStates,
};

/// A discount takes over once it leads by this many standard errors.
const MARGIN: f64 = 1.0;
/// With this many steps for each of its pairs, a table is likely the better, and leads unless it is
/// behind by `TABLE_CREDIT` standard errors. Beside a network with memory, it must be as far ahead.
const STEPS_PER_TRUSTED_PAIR: u64 = 50;
const TABLE_CREDIT: f64 = 2.0;
/// Until there have been this many episodes or steps, trials would be too few to tell discounts apart.
const EPISODES_BEFORE_TRIALS: u64 = 150;
const STEPS_BEFORE_TRIALS: u64 = 25_000;
/// The table is given up if, with this many states, fewer than one in `RECURRING_SHARE` has recurred.
const STATES_TO_JUDGE: usize = 2_000;
const RECURRING_SHARE: usize = 30;
/// It is also given up past this many states, or numbers in their observations, or pairs.
const MAX_STATES: usize = 50_000;
const MAX_NUMBERS: usize = 4_000_000;
const MAX_PAIRS: usize = 400_000;

pub(crate) struct Selection {
    pub objectives: Objectives,
    trials: Trials,
    /// The objective that the policy follows.
    pub leader: usize,
    table: Table,
    table_leads: bool,
    /// Whether the network knows more than the observation, so that a table is never trusted.
    pub has_memory: bool,
    /// Whether the first discount has a head start, if there is no table.
    pub starts_fast: bool,
    actions: usize,
}

/// How a network learns.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// It updates this many times less often, with a step size that is as many times larger.
    pub stride: usize,
    /// How much the loss of an objective counts that the policy does not follow. Adam moves its own outputs as
    /// fast either way, but with a small weight it hardly shapes the hidden layers.
    pub others_weight: f64,
}

impl Pace {
    pub const USUAL: Self = Self { stride: 1, others_weight: 0.3 };
    const FAST_START: Self = Self { stride: 2, others_weight: 0.003 };
}

/// `None` if there never was one, or it was given up.
struct Table(Option<Replanning>);

stateful!(Selection; "objectives": objectives, "trials": trials, "leader": leader, "table": table, "table_leads": table_leads;
    if |selection| selection.leader < selection.discounts());

impl Stateful for Table {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.0.save(name, state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> crate::Result<()> {
        self.0.take_if(|_| !state.has(name));
        self.0.load(name, state)
    }
}

impl Selection {
    pub fn new(objectives: Objectives, table: Option<Replanning>, actions: usize) -> Self {
        let leader = first_leader(&objectives);
        let discounts = objectives.discounts().count();
        let trials = Trials::new(discounts + 1, SHARES[usize::from(discounts == 2)]);
        Self {
            objectives,
            trials,
            leader,
            table: Table(table),
            table_leads: false,
            has_memory: false,
            starts_fast: false,
            actions,
        }
    }

    /// How many the network has. It is also the table's number as a candidate.
    fn discounts(&self) -> usize {
        self.objectives.discounts().count()
    }

    pub fn model(&self) -> Option<&CountModel> {
        self.table.0.as_ref().map(|table| &table.model)
    }

    /// The table, if the policy follows it.
    pub fn leading_table(&self) -> Option<&Replanning> {
        self.table.0.as_ref().filter(|_| self.table_leads)
    }

    /// That of the policy's values, for each unit of time.
    pub fn gamma(&self, stats: &TaskStats) -> f64 {
        let network =
            || discount_over(self.network_gamma(), 1.0 / self.objectives.time_unit(stats));
        self.leading_table().map_or_else(network, |table| table.model.gamma_per_time())
    }

    fn network_gamma(&self) -> f64 {
        self.objectives.discounts().nth(self.leader).expect("the leader is a return")
    }

    pub fn view(&self, stats: &TaskStats) -> View {
        let length = self.objectives.position(Objective::Length).unwrap_or(0);
        View {
            objective: self.leader,
            center: self.objectives.center(stats),
            length,
            gamma: self.network_gamma(),
        }
    }

    pub fn is_on_trial(&self, stream: usize) -> bool {
        self.trials.candidate(stream).is_some()
    }

    /// Trials take steps from exploring, and other discounts take a share of the network. So the first discount
    /// has both to itself for a while, unless a table may soon be better.
    fn holds_trials(&self, stats: &TaskStats) -> bool {
        !self.starts_fast
            || self.table.0.is_some()
            || stats.episodes >= EPISODES_BEFORE_TRIALS
            || stats.rewards.count >= STEPS_BEFORE_TRIALS
    }

    pub fn pace(&self, stats: &TaskStats) -> Pace {
        if self.holds_trials(stats) { Pace::USUAL } else { Pace::FAST_START }
    }

    /// Says whether a trial begins in a stream that is about to act.
    pub fn begin(&mut self, stream: usize, stats: &TaskStats) -> bool {
        let candidates = self.discounts() + usize::from(self.table.0.is_some());
        let candidates = if self.holds_trials(stats) { candidates } else { 1 };
        let leader = if self.table_leads { self.discounts() } else { self.leader };
        self.trials.begin(stream, candidates, leader, stats)
    }

    /// The objective that a stream acts on.
    pub fn followed(&self, stream: usize) -> usize {
        self.trials
            .candidate(stream)
            .filter(|&candidate| candidate < self.discounts())
            .unwrap_or(self.leader)
    }

    /// Writes the values that a stream acts on, given the network's `[objective, action]` values.
    pub fn acting_values(
        &self,
        choice: &Choice,
        observation: &[f32],
        predicted: &[f64],
        values: &mut [f64],
    ) {
        values.copy_from_slice(
            &predicted[self.followed(choice.stream) * self.actions..][..self.actions],
        );
        let candidate = self.trials.candidate(choice.stream);
        if candidate.map_or(self.table_leads, |candidate| candidate == self.discounts()) {
            self.recall(observation, values);
        }
    }

    /// Replaces one observation's values by the table's, if that knows it.
    pub fn recall(&self, observation: &[f32], values: &mut [f64]) {
        let known = self.model().and_then(|model| {
            model.values(model.find(observation).filter(|&state| model.is_known(state))?, true)
        });
        values
            .iter_mut()
            .zip(known.into_iter().flatten())
            .for_each(|(value, known)| *value = known);
    }

    /// Takes a stream's newest transition, with observations that are not packed, and its whole `reward`.
    pub fn push(
        &mut self,
        stream: usize,
        transition: Transition,
        reward: f64,
        step: u64,
        stats: &TaskStats,
    ) {
        if let Some(table) = &mut self.table.0 {
            let earlier = table.model.states();
            table.push(transition, step, stats);
            let (states, width) = (table.model.states(), transition.observation.numbers.len());
            let recurring = || (0..states).filter(|&state| table.model.visits(state) > 1).count();
            let never_recur = (earlier + 1..=states).contains(&STATES_TO_JUDGE)
                && RECURRING_SHARE * recurring() < states;
            if never_recur
                || states > MAX_STATES
                || states * width > MAX_NUMBERS
                || states * self.actions > MAX_PAIRS
            {
                (self.table.0, self.table_leads) = (None, false);
            }
        }
        if self.trials.observe(stream, Record { reward, ..transition.record }, step) {
            self.choose(step);
        }
        // The few trials before a table was given up must not decide for so long.
        if !self.holds_trials(stats) {
            self.leader = first_leader(&self.objectives);
        }
    }

    fn choose(&mut self, step: u64) {
        let table = self.discounts();
        for challenger in 0..table {
            if self.trials.lead(challenger, self.leader) > Some(MARGIN) {
                self.leader = challenger;
            }
        }
        self.table_leads = self.model().is_some_and(|model| {
            let is_trusted =
                step >= STEPS_PER_TRUSTED_PAIR * (model.states() * self.actions) as u64;
            let margin = match (self.has_memory, is_trusted) {
                (true, _) => TABLE_CREDIT,
                (false, true) => -TABLE_CREDIT,
                (false, false) => MARGIN,
            };
            self.trials.lead(table, self.leader) > Some(margin)
        });
    }

    /// Ends a stream's episode after its newest step.
    pub fn truncate(&mut self, stream: usize, step: u64) {
        if self.trials.finish(stream, step) {
            self.choose(step);
        }
    }

    /// The steps of a stream's trial so far will not be scored.
    pub fn spoil_trial(&mut self, stream: usize) {
        self.trials.withdraw(stream);
    }

    pub fn abandon(&mut self, stream: usize) {
        self.trials.abandon(stream);
    }
}

fn first_leader(objectives: &Objectives) -> usize {
    objectives.position(Objective::Return(FIRST_DISCOUNT)).unwrap_or(0)
}

/// The values of the states that `model` knows, if there are any.
pub(super) fn known_states(model: &CountModel, spaces: &Spaces) -> Option<KnownStates> {
    let states = (0..model.states()).filter(|&state| model.is_known(state));
    let rows =
        states.filter_map(|state| Some((model.observation(state), model.values(state, true)?)));
    Some(KnownStates::new(spaces, rows)).filter(|known| known.count() > 0)
}
