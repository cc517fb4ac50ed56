//! The temporal-difference update: sample, compute targets, predict, and step.

use std::{ops::Range, sync::Arc};

use super::{Targets, Update, failure, update::Context};
use crate::{
    Mdp, Result,
    base::{need::Need, schedule::Schedule, space::Observations, state::stateful},
    parts::{
        heads::{Scalar, Term},
        qfunction::{Levels, QFunction, TraceStep, Weights},
        replay::{Batch, Sampler, Transition},
        returns::{Objective, TaskStats},
    },
};

/// What a TD error moves.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gradient {
    /// The prediction.
    Semi,
    /// The prediction and the target's values (Baird, 1995).
    Residual,
    /// The predictions that an eligibility trace remembers.
    Trace { lambda: f64 },
}

pub(crate) struct TdUpdate {
    sampler: Box<dyn Sampler>,
    batch: Batch,
    targets: Targets,
    gradient: Gradient,
    learning_rate: Schedule,
    /// Whether the batch has no targets yet.
    is_fresh: bool,
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    /// The observations of an update, where they are not the batch's rows as they stand.
    gathered: Observations,
    unpacked: Vec<f32>,
    /// `[row, action]`
    values: Vec<f64>,
    terms: Vec<Term>,
    /// `[sample]`
    td_errors: Vec<f64>,
}

stateful!(TdUpdate; "sampler": sampler, "batch": batch, "targets": targets;
    if |update| update.targets.fits(&update.batch));

impl Update for TdUpdate {
    fn is_due(&mut self, step: u64) -> bool {
        if !self.batch.has_updates() {
            self.batch.clear();
            self.targets.returns.clear();
            self.sampler.sample(&mut self.batch, step);
            self.is_fresh = self.batch.has_updates();
        }
        self.batch.has_updates()
    }

    fn run(&mut self, mut context: Context) -> Result<()> {
        let (step, is_fresh) = (context.step, std::mem::take(&mut self.is_fresh));
        if is_fresh {
            if let Some(unrolling) = &mut self.targets.spec.unrolling {
                unrolling.begin(&self.batch, context.packing);
            }
            self.add_bonuses(&context);
            if context.objectives.is_some() || self.targets.spec.decides {
                self.batch.rows.link_actions();
            }
            self.targets.begin(&self.batch.rows, &mut context).map_err(failure(step))?;
        }
        let (span, rate) =
            (self.batch.next_update(), self.learning_rate.at(step) * context.pace.stride as f64);
        self.gather(span.clone());
        for member in self.targets.learning_members(context.q) {
            let Self { batch, targets, scratch: Scratch { gathered, values, terms, .. }, .. } =
                self;
            // A sequence's next observations cannot be enqueued before its first state is known.
            if context.device.is_some() && !batch.has_sequences() {
                let observations =
                    if gathered.is_empty() { &batch.rows.observations } else { &*gathered }.view();
                // All of an update's predictions then share one wait.
                if is_fresh {
                    targets.enqueue(&batch.rows, context.q, member);
                }
                context.q.members[member].enqueue(Weights::Online, observations);
            }
            if is_fresh {
                targets.compute(batch, member, &mut context).map_err(failure(step))?;
            }

            // Either the samples are gathered and predicted, or all rows are.
            let is_gathered = !gathered.is_empty();
            let observations =
                if is_gathered { gathered.view() } else { targets.spec.observations(&batch.rows) };
            let (q, samples) = (&mut *context.q.members[member], &batch.samples[span.clone()]);
            // The policy's own objective comes first, and only its terms are watched and recorded.
            let (objectives, count) = (context.objectives.as_deref(), targets.spec.objectives);
            let is_active =
                |objective: usize| objectives.is_none_or(|all| all.is_active(objective));
            let others =
                (0..count).filter(|&objective| objective != context.leader && is_active(objective));
            let learned = std::iter::once(context.leader).chain(others);
            for objective in learned.clone().filter(|&objective| is_active(objective)) {
                q.rescale(objective, targets.returns_of(objective), samples);
            }
            if targets.spec.decides {
                let taken =
                    |index: usize| batch.rows.get(if is_gathered { samples[index] } else { index });
                q.decide(
                    Weights::Online,
                    observations,
                    Levels::Taken(&|index| (taken(index).levels, taken(index).mask)),
                    values,
                );
            } else if self.gradient == Gradient::Semi {
                let rows = 0..if is_gathered { samples.len() } else { batch.rows.len() };
                let rows = rows.map(|index| if is_gathered { samples[index] } else { index });
                let taken = &mut rows.map(|row| targets.output(batch.rows.records[row].action));
                q.predict_taken(observations, taken, values).map_err(failure(step))?;
            } else {
                q.predict(Weights::Online, observations, values).map_err(failure(step))?;
            }
            terms.clear();
            terms.extend(samples.iter().enumerate().map(|(index, &row)| Term {
                row: if is_gathered { index } else { row },
                action: targets.output(batch.rows.records[row].action),
                weight: batch.sample_weight(index, row),
                atoms: targets.atoms_of(row),
                ..Term::default()
            }));
            learned.clone().skip(1).for_each(|_| terms.extend_from_within(..samples.len()));
            for (objective, terms) in learned.zip(terms.chunks_mut(samples.len())) {
                let kind = objectives.map(|all| all.list[objective]);
                let has_actions = kind != Some(Objective::Length);
                let (returns, outputs) = (targets.returns_of(objective), targets.spec.outputs);
                // The loss of novelty counts as much as it is followed.
                let share = match kind {
                    _ if objective == context.leader => f64::from(is_active(objective)),
                    Some(Objective::Novelty) => context.explorer.seeking_share(),
                    _ => context.pace.others_weight,
                };
                for (term, &row) in terms.iter_mut().zip(samples) {
                    term.action *= usize::from(has_actions);
                    (term.objective, term.target, term.weight) =
                        (objective, returns[row], share * term.weight);
                    term.td_error = term.target
                        - values[(term.row * count + objective) * outputs + term.action];
                }
            }
            context.recorder.check_terms(&terms[..samples.len()], q.support(), step)?;

            let norm = match self.gradient {
                Gradient::Trace { lambda } => {
                    step_along_trace(q, batch, targets, &mut terms[0], values, [lambda, rate])
                }
                Gradient::Semi | Gradient::Residual => {
                    if self.gradient == Gradient::Residual {
                        targets.push_residual_terms(terms);
                    }
                    q.step(observations, terms, &mut targets.atoms, rate)
                }
            };
            context.recorder.add_terms(&terms[..samples.len()]);
            context.recorder.add_norm(norm, context.device, step)?;
        }
        if !self.batch.weights.is_empty() {
            self.scratch.td_errors.clear();
            self.scratch
                .td_errors
                .extend(self.scratch.terms[..span.len()].iter().map(|term| term.td_error));
            self.sampler.update_priorities(&self.scratch.td_errors);
        }
        Ok(())
    }

    fn push(&mut self, stream: usize, transition: Transition, step: u64, _: &TaskStats) {
        self.sampler.push(stream, transition, step);
    }

    fn needs(&self, need: Need) -> bool {
        self.targets.needs(need)
    }

    fn sampler(&mut self) -> Option<&mut dyn Sampler> {
        Some(&mut *self.sampler)
    }

    fn set_model(&mut self, model: Arc<Mdp>) {
        self.targets.set_model(model);
    }
}

impl TdUpdate {
    pub fn new(
        sampler: Box<dyn Sampler>,
        batch: Batch,
        targets: Targets,
        gradient: Gradient,
        learning_rate: Schedule,
    ) -> Self {
        Self {
            sampler,
            batch,
            targets,
            gradient,
            learning_rate,
            is_fresh: false,
            scratch: Scratch::default(),
        }
    }

    /// Bonuses are added to the batch's copy only, so replay never holds a stale one.
    fn add_bonuses(&mut self, Context { counts, packing, .. }: &Context) {
        let (Some(counts), rows, gamma) = (counts, &mut self.batch.rows, self.targets.spec.gamma)
        else {
            return;
        };
        for (packed, record) in packing.chunks(rows.observations.view(), 1).zip(&mut rows.records) {
            let observation = packing.unpack(packed, &mut self.scratch.unpacked);
            // A row of n steps gets n discounted bonuses b, and a terminal one gets b / (1 − γ).
            // Otherwise bonuses would be a reason never to finish.
            let duration = if gamma < 1.0 { (1.0 - record.discount) / (1.0 - gamma) } else { 1.0 };
            record.reward += duration * counts.bonus(observation, record.action.into());
        }
    }

    /// The residual gradient also predicts the next states, after the samples.
    fn gather(&mut self, span: Range<usize>) {
        let (batch, is_residual) = (&self.batch, self.gradient == Gradient::Residual);
        self.scratch.gathered.clear();
        if is_residual || !(batch.is_learned_whole() || batch.has_sequences()) {
            batch.samples[span]
                .iter()
                .for_each(|&row| self.scratch.gathered.push(batch.rows.get(row).observation));
        }
        if is_residual {
            self.scratch
                .gathered
                .push(self.targets.spec.next_rows(&batch.rows).next_observations.view());
        }
    }
}

/// The backward view: the batch is one transition, and the trace carries its error to earlier ones.
#[inline]
fn step_along_trace(
    q: &mut dyn QFunction,
    batch: &Batch,
    targets: &Targets,
    term: &mut Term,
    values: &[f64],
    [lambda, rate]: [f64; 2],
) -> Option<f64> {
    let link = targets.links[0];
    let step = TraceStep {
        stream: batch.stream,
        output: term.action,
        value: values[term.action],
        target: term.target,
        next_value: targets.next_value(&batch.rows),
        decay: link.discount * lambda * link.trace_coefficient,
    };
    term.loss = Scalar { huber: false }.loss_and_slope(term.td_error, 1.0).0;
    q.step_along_trace(batch.rows.observations.view(), step, rate)
}
