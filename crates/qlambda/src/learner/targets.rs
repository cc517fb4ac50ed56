//! Values a batch's next states, and turns them into its targets.

use std::{ops::Range, sync::Arc};

use rand::RngExt;

use super::{Unrolling, outcomes::Outcomes, update::Context};
use crate::{
    Mdp, UserError,
    base::{
        actions::{TAKEN, unrolled},
        duration::discount_over,
        need::Need,
        random::{Rng, pick},
        settings::{Correction, Double},
        space::Observed,
        state::stateful,
    },
    parts::{
        explore::Situation,
        heads::{Atom, Prediction, Term},
        qfunction::{Ensemble, Levels, QFunction, Weights},
        replay::{Batch, Record, Transitions},
        returns::{
            Backup, Horizon, Link, NextStates, Objective, StateValue, cut_by_noise, expectation,
            lambda_returns, rejoin_near_ties, window_return,
        },
    },
};

/// A support holds the returns of steps down to this share of the usual duration.
const SHORTEST_SHARE: f64 = 0.1;

/// How targets are made.
pub(crate) struct TargetSpec {
    pub backup: Box<dyn Backup>,
    pub horizon: Horizon,
    pub correction: Correction,
    pub double: Double,
    /// Values for each state: one for each action, or one in all.
    pub outputs: usize,
    /// Each has that many.
    pub objectives: usize,
    pub has_action_values: bool,
    /// Whether those are the best action's and the taken one's.
    pub decides: bool,
    pub gamma: f64,
    /// Whether the next prediction stands in for the rest of the return, which a trace supplies later.
    pub is_backward_view: bool,
    pub needs_atoms: bool,
    /// For a network with memory.
    pub unrolling: Option<Unrolling>,
    /// For `use_model`.
    pub outcomes: Option<Outcomes>,
}

impl TargetSpec {
    /// The transitions whose next states are valued: the batch's, or a model's outcomes.
    pub fn next_rows<'a>(&'a self, rows: &'a Transitions) -> &'a Transitions {
        self.outcomes.as_ref().map_or(rows, |outcomes| &outcomes.rows)
    }

    /// The observations of all of a batch's rows.
    pub fn observations<'a>(&'a self, rows: &'a Transitions) -> Observed<'a> {
        Observed {
            past: self.unrolling.as_ref().map(|unrolling| &unrolling.current),
            ..rows.observations.view()
        }
    }

    /// The observations of [`next_rows`](Self::next_rows), for these `weights` of `q` to predict.
    fn next_observations<'a>(
        &'a mut self,
        q: &mut dyn QFunction,
        weights: Weights,
        batch: &'a Batch,
    ) -> Observed<'a> {
        match (&mut self.unrolling, &self.outcomes) {
            (Some(unrolling), _) => unrolling.next(q, weights, batch),
            (None, Some(outcomes)) => outcomes.rows.next_observations.view(),
            (None, None) => batch.rows.next_observations.view(),
        }
    }
}

pub(crate) struct Targets {
    pub spec: TargetSpec,
    needs: &'static [Need],
    rng: Rng,
    /// Which of two twins learns the batch.
    twin: usize,
    /// `[objective, row]`; only those of samples are set.
    pub returns: Vec<f64>,
    /// The targets as distributions, row after row.
    pub atoms: Vec<Atom>,
    /// For each next state.
    pub links: Vec<Link>,
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    /// Where each row's atoms end.
    atom_ends: Vec<usize>,
    /// For each row, what the backup adds to its target.
    bonuses: Vec<f64>,
    /// These three are `[next state, action]`.
    values: Vec<f64>,
    selection_values: Vec<f64>,
    policy: Vec<f64>,
    /// The first two of those for all of several objectives, `[next state, objective, action]`.
    all_values: [Vec<f64>; 2],
    unpacked: Vec<f32>,
}

stateful!(Targets; "rng": rng, "twin": twin, "returns": returns; if |targets| targets.twin < 2);

impl Targets {
    pub fn new(spec: TargetSpec, rng: Rng) -> Self {
        let (twin, returns, atoms, links, scratch) = Default::default();
        Self { needs: spec.backup.needs(), spec, rng, twin, returns, atoms, links, scratch }
    }

    /// Whether loaded targets can serve the rest of a loaded batch's updates.
    pub fn fits(&self, batch: &Batch) -> bool {
        let is_cached = !(self.spec.is_backward_view || self.spec.needs_atoms);
        !batch.has_updates()
            || (is_cached && self.returns.len() == self.spec.objectives * batch.rows.len())
    }

    pub fn set_model(&mut self, model: Arc<Mdp>) {
        self.spec.outcomes.iter_mut().for_each(|outcomes| outcomes.model = Some(model.clone()));
    }

    /// The index of an action's value among a state's.
    pub fn output(&self, action: u16) -> usize {
        if self.spec.decides {
            TAKEN
        } else {
            usize::from(self.spec.has_action_values) * usize::from(action)
        }
    }

    pub fn returns_of(&self, objective: usize) -> &[f64] {
        let rows = self.returns.len() / self.spec.objectives;
        &self.returns[objective * rows..][..rows]
    }

    pub fn atoms_of(&self, row: usize) -> Range<usize> {
        self.scratch.atom_ends.get(row..row + 2).map_or(0..0, |ends| ends[0]..ends[1])
    }

    /// The value of the first row's next state and action.
    pub fn next_value(&self, rows: &Transitions) -> f64 {
        self.scratch.values[usize::from(rows.records[0].next_action)]
    }

    /// Twins take turns, and all members of an ensemble learn each batch.
    pub fn learning_members(&self, q: &Ensemble) -> Range<usize> {
        if self.spec.double == Double::Twin { self.twin..self.twin + 1 } else { 0..q.members.len() }
    }

    /// The estimator that values next states when `member` learns.
    fn evaluating(&self, member: usize) -> usize {
        if self.spec.double == Double::Twin { 1 - member } else { member }
    }

    pub fn needs(&self, need: Need) -> bool {
        self.needs.contains(&need)
    }

    /// What is done once for a new batch, whichever members learn it.
    #[inline]
    pub fn begin(&mut self, rows: &Transitions, context: &mut Context) -> Result<(), UserError> {
        if self.spec.double == Double::Twin {
            self.twin = self.rng.random_range(0..2u32) as usize;
        }
        if let Some(objectives) = &mut context.objectives {
            objectives.adapt(context.stats, |objective, scale| {
                context.q.members[0].restart_scale(objective, scale)
            });
        }
        if let Some(outcomes) = &mut self.spec.outcomes {
            outcomes.expand(rows, self.spec.has_action_values, context)?;
        }
        for support in context.q.members.iter_mut().filter_map(|member| member.support_mut()) {
            for &Record { reward, discount, .. } in &self.spec.next_rows(rows).records {
                // Very short steps are assumed not to follow each other for ever.
                let discount = context.stats.durations.map_or(discount, |_| {
                    discount.min(discount_over(
                        self.spec.gamma,
                        SHORTEST_SHARE * context.stats.usual_duration(),
                    ))
                });
                support.cover(
                    reward,
                    discount,
                    self.spec.backup.overshoot(discount, self.spec.outputs),
                );
            }
        }
        Ok(())
    }

    /// Asks a device for the predictions of [`compute`](Self::compute), in their order.
    pub fn enqueue(&self, rows: &Transitions, q: &mut Ensemble, member: usize) {
        let (next, evaluating) =
            (self.spec.next_rows(rows).next_observations.view(), self.evaluating(member));
        if self.needs(Need::CurrentValues) {
            q.members[evaluating].enqueue(Weights::Target, rows.observations.view());
        }
        if self.spec.double != Double::Off {
            q.members[member].enqueue(Weights::Online, next);
        }
        q.members[evaluating].enqueue(Weights::Target, next);
    }

    pub fn compute(
        &mut self,
        batch: &Batch,
        member: usize,
        context: &mut Context,
    ) -> Result<(), UserError> {
        let (rows, evaluating) = (&batch.rows, self.evaluating(member));
        self.scratch.bonuses.clear();
        if self.needs(Need::CurrentValues) {
            context.q.members[evaluating].predict(
                Weights::Target,
                self.spec.observations(rows),
                &mut self.scratch.values,
            )?;
            self.scratch.bonuses.extend(
                self.scratch.values.chunks(self.spec.outputs).enumerate().map(|(row, values)| {
                    self.spec.backup.bonus(
                        values,
                        rows.get(row).mask,
                        rows.records[row].action.into(),
                    )
                }),
            );
        }

        if self.spec.double != Double::Off {
            let q = &mut *context.q.members[member];
            let next = self.spec.next_observations(q, Weights::Online, batch);
            q.predict(Weights::Online, next, &mut self.scratch.selection_values)?;
        }
        let (q, values) = (&mut *context.q.members[evaluating], &mut self.scratch.values);
        let (decides, next) =
            (self.spec.decides, self.spec.next_observations(q, Weights::Target, batch));
        if decides {
            let next_levels = |row: usize| {
                if rows.records[row].last { &[][..] } else { rows.get(row + 1).levels }
            };
            q.decide(
                Weights::Target,
                next,
                Levels::Taken(&|row| (next_levels(row), rows.next_mask(row))),
                values,
            );
        } else {
            q.predict(Weights::Target, next, values)?;
        }
        self.returns.clear();
        self.returns.resize(self.spec.objectives * rows.len(), 0.0);
        if self.spec.objectives > 1 {
            self.compute_objectives(batch, context);
            return Ok(());
        }
        self.scratch.policy.resize(self.scratch.values.len(), 0.0);
        if self.needs(Need::NextPolicy)
            || (self.spec.outcomes.is_some() && self.needs(Need::NextAction))
        {
            self.ask_explorer(rows, context)?;
        }
        self.link(rows, None);
        if self.spec.correction == Correction::Adaptive {
            self.soften_cuts(rows);
        }
        self.sum_returns(batch, 0);
        self.returns
            .iter_mut()
            .zip(&self.scratch.bonuses)
            .for_each(|(target, bonus)| *target += bonus);
        if self.spec.needs_atoms
            && let Some(prediction) = context.q.members[evaluating].prediction()
        {
            self.collect_atoms(prediction);
        }
        Ok(())
    }

    /// Values the next states, by the method's backup and correction unless another backup is given.
    fn link(&mut self, rows: &Transitions, other: Option<&dyn Backup>) {
        let (TargetSpec { backup, correction, double, .. }, scratch) =
            (&self.spec, &mut self.scratch);
        let next = NextStates {
            rows: self.spec.next_rows(rows),
            values: &scratch.values,
            selection_values: if *double == Double::Off {
                &scratch.values
            } else {
                &scratch.selection_values
            },
            policy: &mut scratch.policy,
        };
        match other {
            Some(backup) => backup.evaluate(next, Correction::None, &mut self.links),
            None => backup.evaluate(next, *correction, &mut self.links),
        }
    }

    /// Turns the links into an objective's returns.
    fn sum_returns(&mut self, batch: &Batch, objective: usize) {
        let rows = batch.rows.len();
        let next_value = self.spec.is_backward_view.then(|| self.next_value(&batch.rows));
        let returns = &mut self.returns[objective * rows..][..rows];
        match (&self.spec.outcomes, &self.spec.horizon, next_value) {
            (Some(outcomes), ..) => {
                for (link, &(row, probability)) in self.links.iter().zip(&outcomes.origins) {
                    returns[row] += probability * link.one_step();
                }
            }
            (None, &Horizon::Unbounded(lambda), Some(next_value)) => {
                returns[0] = self.links[0].back_up(lambda, next_value)
            }
            (None, &Horizon::Unbounded(lambda), None) => {
                lambda_returns(&self.links, lambda, returns)
            }
            (None, Horizon::Window(lambdas), _) => {
                for &row in &batch.samples {
                    returns[row] = window_return(&self.links[row..], lambdas);
                }
            }
        }
    }

    /// Each objective takes its part of the predictions, and puts its own rewards and discount in the links.
    fn compute_objectives(&mut self, batch: &Batch, context: &mut Context) {
        let Some(objectives) = context.objectives.as_deref_mut() else { return };
        let (actions, count, scratch) =
            (self.spec.outputs, self.spec.objectives, &mut self.scratch);
        std::mem::swap(&mut scratch.all_values[0], &mut scratch.values);
        std::mem::swap(&mut scratch.all_values[1], &mut scratch.selection_values);

        for index in 0..count {
            let objective = objectives.list[index];
            if !objectives.is_active(index) && !matches!(objective, Objective::Return(_)) {
                continue;
            }
            let Scratch { all_values, values, selection_values, policy, .. } = &mut self.scratch;
            for (all, own) in all_values
                .iter()
                .zip([&mut *values, selection_values])
                .take(if self.spec.double == Double::Off { 1 } else { 2 })
            {
                own.resize(all.len() / count, 0.0);
                unrolled(
                    actions,
                    #[inline(always)]
                    |actions| {
                        for (own, all) in
                            own.chunks_exact_mut(actions).zip(all.chunks_exact(count * actions))
                        {
                            own.copy_from_slice(&all[index * actions..][..actions]);
                        }
                    },
                );
            }
            policy.resize(values.len(), 0.0);
            self.link(&batch.rows, (objective == Objective::Length).then_some(&StateValue));
            let bonus =
                |record: &Record| context.rarity.map_or(0.0, |rarity| rarity.bonus(record.cell));
            objectives.shape(index, &mut self.links, &batch.rows.records, bonus, context.stats);
            if index == 0 {
                objectives.follow_values(index, &self.links);
            }
            self.soften_cuts(&batch.rows);
            self.sum_returns(batch, index);
        }
    }

    fn soften_cuts(&mut self, rows: &Transitions) {
        let Scratch { values, selection_values, .. } = &self.scratch;
        let values = if self.spec.double == Double::Off { values } else { selection_values };
        match self.spec.correction {
            Correction::Watkins => rejoin_near_ties(&mut self.links, rows, values),
            Correction::Adaptive => cut_by_noise(&mut self.links, rows, values),
            _ => {}
        }
    }

    /// Writes the explorer's policy in each next state. A model's outcomes come with no next action,
    /// so one is drawn from it.
    fn ask_explorer(&mut self, rows: &Transitions, context: &mut Context) -> Result<(), UserError> {
        let (draws, outputs) = (self.needs(Need::NextAction), self.spec.outputs);
        let values = if self.spec.double == Double::Off {
            &self.scratch.values
        } else {
            &self.scratch.selection_values
        };
        for (row, (values, policy)) in
            values.chunks(outputs).zip(self.scratch.policy.chunks_mut(outputs)).enumerate()
        {
            let next = self.spec.next_rows(rows).get(row);
            if next.record.discount == 0.0 {
                continue;
            }
            let observation =
                context.packing.unpack(next.next_observation, &mut self.scratch.unpacked);
            let at = Situation {
                observation,
                values,
                mask: next.next_mask,
                step: context.step,
                entry: None,
            };
            context.explorer.policy(at, policy)?;
            if draws && let Some(outcomes) = &mut self.spec.outcomes {
                outcomes.rows.records[row].next_action =
                    pick(policy.iter().copied(), self.rng.random()) as u16;
            }
        }
        Ok(())
    }

    /// Each row's target is the mixture of its next actions' distributions, shifted and discounted.
    fn collect_atoms(&mut self, prediction: Prediction) {
        self.atoms.clear();
        self.scratch.atom_ends.clear();
        self.scratch.atom_ends.push(0);
        let next_states = self
            .scratch
            .policy
            .chunks(self.spec.outputs)
            .zip(self.scratch.values.chunks(self.spec.outputs));
        for (row, (link, (policy, values))) in self.links.iter().zip(next_states).enumerate() {
            // Whatever the backup adds to the mean of those shifts every atom.
            let added = |bonus| bonus + link.discount * (link.value - expectation(policy, values));
            let reward = link.reward + self.scratch.bonuses.get(row).map_or(0.0, added);
            for (action, &mass) in policy.iter().enumerate().filter(|(_, mass)| **mass > 0.0) {
                prediction.push_atoms(
                    [row, action],
                    [reward, link.discount, mass],
                    &mut self.atoms,
                );
            }
            if link.discount == 0.0 {
                self.atoms.push(Atom { location: reward as f32, mass: 1.0 });
            }
            self.scratch.atom_ends.push(self.atoms.len());
        }
    }

    /// The residual gradient also differentiates the target, so each next value gets its sample's error with a
    /// negative weight. Every row is a sample here, and the next states are predicted after them.
    pub fn push_residual_terms(&self, terms: &mut Vec<Term>) {
        let samples = terms.len();
        for (next, (link, policy)) in
            self.links.iter().zip(self.scratch.policy.chunks(self.spec.outputs)).enumerate()
        {
            let (row, probability) =
                self.spec.outcomes.as_ref().map_or((next, 1.0), |outcomes| outcomes.origins[next]);
            let Term { td_error, weight, .. } = terms[row];
            for (action, share) in policy.iter().enumerate().filter(|(_, share)| **share > 0.0) {
                let weight = -weight * probability * link.discount * share;
                terms.push(Term {
                    row: samples + next,
                    action,
                    td_error,
                    weight,
                    ..Term::default()
                });
            }
        }
    }
}
