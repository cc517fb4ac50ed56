//! One update: predict, compare with the targets, and step.

use std::ops::Range;

use rand::RngExt;

use super::{Learner, Scratch, failure};
use crate::{
    Result, UserError,
    approximator::{Norm, TraceStep, Weights},
    device::require_working,
    settings::{Clock, Double, Loss},
    source::Batch,
    space::{Observations, Observed},
    target::Horizon,
};

/// The observations of the last update's samples.
pub(super) fn learned<'a>(batch: &'a Batch, gathered: &'a Observations) -> Observed<'a> {
    if gathered.is_empty() { batch.rows.observations.view() } else { gathered.view() }
}

impl Loss {
    /// The loss of an error and its slope, where `unit` is the size of error that counts as 1.
    fn with_slope(self, error: f64, unit: f64) -> (f64, f64) {
        let slope = match self {
            Self::Mse => error,
            Self::Huber => error.clamp(-unit, unit),
        };
        (slope * (error - 0.5 * slope), slope)
    }
}

impl Learner {
    /// Makes one update if any is due, and says whether it did.
    pub fn update(&mut self) -> Result<bool> {
        let is_fresh = !self.batch.has_updates();
        if is_fresh && !self.take_batch() {
            return Ok(false);
        }
        self.shared(self.workload.shares_updates, |learner| learner.learn_from_batch(is_fresh))?;
        Ok(true)
    }

    fn learn_from_batch(&mut self, is_fresh: bool) -> Result<()> {
        let (span, rate) = (self.batch.next_update(), self.rule.learning_rate.at(self.steps));
        // Twins take turns, and all members of an ensemble learn each batch.
        let pupils = if self.rule.double == Double::Twin {
            self.pupil..self.pupil + 1
        } else {
            0..self.estimators.len()
        };
        for pupil in pupils {
            self.pupil = pupil;
            self.prepare(span.clone(), is_fresh).map_err(failure(self.steps))?;
            let norm = match self.rule.horizon {
                Horizon::Unbounded(lambda) if self.rule.backward_view => {
                    self.update_backward(lambda, rate)?
                }
                _ => self.update_forward(span.clone(), rate)?,
            };
            self.take_norm(norm)?;
        }
        if !self.batch.weights.is_empty() {
            self.source.take_errors(&self.scratch.td_errors);
        }
        self.updates += 1;
        self.tick(Clock::Updates, self.updates);
        Ok(())
    }

    /// Gathers the samples, and if the batch `is_fresh`, computes its targets.
    fn prepare(&mut self, span: Range<usize>, is_fresh: bool) -> Result<(), UserError> {
        if is_fresh && self.rule.use_model {
            self.expand_outcomes()?;
        }
        self.gather_samples(span);
        if self.device.is_some() {
            if is_fresh {
                self.announce_next_states();
            }
            self.estimators[self.pupil]
                .announce(Weights::Online, learned(&self.batch, &self.scratch.observations));
        }
        if is_fresh { self.compute_targets() } else { Ok(()) }
    }

    fn gather_samples(&mut self, span: Range<usize>) {
        let (rows, Scratch { observations, next, .. }) = (&self.batch.rows, &mut self.scratch);
        observations.clear();
        if self.rule.residual || !(self.rule.backward_view || self.batch.is_learned_whole()) {
            self.batch.samples[span]
                .iter()
                .for_each(|&row| observations.push(rows.get(row).observation));
        }
        if self.rule.residual {
            let rows = if self.rule.use_model { &next.outcomes } else { rows };
            observations.push(rows.next_observations.view());
        }
    }

    pub(super) fn take_norm(&mut self, norm: Norm) -> Result<()> {
        let Some(norm) = norm else { return Ok(()) };
        if norm.is_nan() || (norm.is_infinite() && self.rule.max_value.is_none()) {
            require_working(self.device.as_deref())?;
            self.require_bounded(&[norm])?;
        }
        self.statistics.add_update(norm);
        Ok(())
    }

    /// Makes every update that is due.
    pub fn catch_up(&mut self) -> Result<()> {
        while self.update()? {}
        Ok(())
    }

    /// Says whether the source had anything to learn.
    fn take_batch(&mut self) -> bool {
        self.batch.clear();
        self.source.fill(&mut self.batch, self.steps);
        if !self.batch.has_updates() {
            return false;
        }
        self.add_bonuses();
        if self.rule.double == Double::Twin {
            self.pupil = self.target_rng.random_range(0..2u32) as usize;
        }
        if self.rule.distributional {
            self.estimators
                .iter_mut()
                .filter_map(|estimator| estimator.distributions())
                .for_each(|estimator| estimator.cover(&self.batch.rows.records));
        }
        true
    }

    /// Bonuses are added to the batch's copy only, so replay never holds a stale one.
    fn add_bonuses(&mut self) {
        let (Some(counts), rows, gamma) = (&self.counts, &mut self.batch.rows, self.rule.gamma)
        else {
            return;
        };
        for (row, record) in rows.records.iter_mut().enumerate() {
            let packed = self.packing.row(rows.observations.view(), row);
            let observation = self.packing.unpack(packed, &mut self.scratch.unpacked);
            // It is paid for as long as the row lasts, and an ending lasts for ever. Otherwise
            // bonuses would be a reason never to finish.
            let duration = if gamma < 1.0 { (1.0 - record.discount) / (1.0 - gamma) } else { 1.0 };
            record.reward += duration * counts.bonus(observation, record.action.into());
        }
    }

    /// The backward view is the same recursion, with the next prediction standing in for the next
    /// return. The trace then carries each later correction back.
    fn update_backward(&mut self, lambda: f64, rate: f64) -> Result<Norm> {
        let (record, link) = (self.batch.rows.records[0], self.scratch.next.links[0]);
        let output = if self.has_action_values() { usize::from(record.action) } else { 0 };
        let next_value = self.scratch.next.values[usize::from(record.next_action)];
        let (observation, values) = (self.batch.rows.observations.view(), &mut self.scratch.values);
        let estimator = &mut self.estimators[self.pupil];
        estimator.predict(Weights::Online, observation, values).map_err(failure(self.steps))?;
        let (value, target) = (values[output], link.back_up(lambda, next_value));
        self.require_bounded(&[value, target])?;
        self.statistics.add_sample(value, target - value);
        self.statistics.add_loss(Loss::Mse.with_slope(target - value, 1.0).0);
        let (stream, decay) = (self.batch.stream, link.discount * lambda * link.carry);
        Ok(self.estimators[self.pupil].step_along_trace(
            observation,
            TraceStep { stream, output, value, target, next_value, decay },
            rate,
        ))
    }

    fn update_forward(&mut self, span: Range<usize>, rate: f64) -> Result<Norm> {
        self.predict_samples(span.clone())?;
        if let Some(norm) = self.step_distributions(span, rate) {
            return Ok(norm);
        }
        let Scratch { values, errors, positions, td_errors, .. } = &mut self.scratch;
        let unit = self.estimators[self.pupil].unit();
        errors.clear();
        errors.resize(values.len(), 0.0);
        for (index, (&position, &error)) in positions.iter().zip(&*td_errors).enumerate() {
            let (loss, slope) = self.rule.loss.with_slope(error, unit);
            errors[position] = slope * self.batch.sample_weight(index);
            self.statistics.add_loss(loss);
        }
        if self.rule.residual {
            self.add_residual_errors();
        }
        let observations = learned(&self.batch, &self.scratch.observations);
        Ok(self.estimators[self.pupil].step(observations, &self.scratch.errors, rate))
    }

    /// Predicts with the online weights, and finds each sample's value and TD error.
    fn predict_samples(&mut self, span: Range<usize>) -> Result<()> {
        let (outputs, has_action_values) = (self.outputs(), self.has_action_values());
        let (rows, samples) = (&self.batch.rows, &self.batch.samples[span]);
        let Scratch { values, observations, positions, td_errors, .. } = &mut self.scratch;
        self.estimators[self.pupil].follow_targets(&self.targets, samples);
        self.estimators[self.pupil]
            .predict(Weights::Online, learned(&self.batch, observations), values)
            .map_err(failure(self.steps))?;

        positions.clear();
        td_errors.clear();
        let mut extreme = 0.0;
        for (index, &row) in samples.iter().enumerate() {
            let position = index * outputs
                + usize::from(has_action_values) * usize::from(rows.records[row].action);
            let (value, target) = (values[position], self.targets[row]);
            positions.push(position);
            td_errors.push(target - value);
            self.statistics.add_sample(value, target - value);
            let size = if value.abs() > target.abs() { value.abs() } else { target.abs() };
            extreme = if size > extreme || (target - value).is_nan() {
                size + 0.0 * (target - value)
            } else {
                extreme
            };
        }
        self.require_bounded(&[extreme])
    }

    /// Each row is a sample here, and the next states' values follow the samples' own.
    fn add_residual_errors(&mut self) {
        let outputs = self.outputs();
        let Scratch { errors, positions, next, .. } = &mut self.scratch;
        let (own, of_next) = errors.split_at_mut(positions.len() * outputs);
        for (index, (errors, policy)) in
            of_next.chunks_exact_mut(outputs).zip(next.policy.chunks_exact(outputs)).enumerate()
        {
            let (row, probability) =
                if self.rule.use_model { next.origins[index] } else { (index, 1.0) };
            let pull = -own[positions[row]] * probability * next.links[index].discount;
            errors.iter_mut().zip(policy).for_each(|(error, weight)| *error = pull * weight);
        }
    }
}
