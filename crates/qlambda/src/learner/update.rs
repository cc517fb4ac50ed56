//! One update: predict, compare with the targets, and step.

use rand::RngExt;

use super::{Learner, Scratch, failure};
use crate::{
    Result,
    approximator::{TraceStep, Weights},
    settings::{Clock, Loss},
    target::Horizon,
};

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
        if !self.batch.has_updates() {
            self.batch.clear();
            self.source.fill(&mut self.batch);
            if !self.batch.has_updates() {
                return Ok(false);
            }
            if self.estimators.len() > 1 {
                self.pupil = self.target_rng.random_range(0..self.estimators.len() as u32) as usize;
            }
            self.compute_targets().map_err(failure(self.steps))?;
        }
        let rate = self.rule.learning_rate.at(self.steps);
        let norm = match self.rule.horizon {
            Horizon::Unbounded(lambda) if self.rule.backward_view => {
                self.update_backward(lambda, rate)?
            }
            _ => self.update_forward(rate)?,
        };
        if norm.is_nan() || (norm.is_infinite() && self.rule.max_value.is_none()) {
            self.require_bounded(&[norm])?;
        }
        self.statistics.add_update(norm);
        self.updates += 1;
        self.tick(Clock::Updates, self.updates);
        Ok(true)
    }

    /// Makes every update that is due.
    pub fn catch_up(&mut self) -> Result<()> {
        while self.update()? {}
        Ok(())
    }

    /// The backward view is the same recursion, with the next prediction standing in for the next
    /// return. The trace then carries each later correction back.
    fn update_backward(&mut self, lambda: f64, rate: f64) -> Result<f64> {
        self.batch.next_update();
        let (record, link) = (self.batch.rows.records[0], self.scratch.next.links[0]);
        let output = if self.has_action_values() { usize::from(record.action) } else { 0 };
        let next_value = self.scratch.next.values[usize::from(record.next_action)];
        let (observation, values) = (&self.batch.rows.observations, &mut self.scratch.values);
        self.estimators[0]
            .predict(Weights::Online, observation, values)
            .map_err(failure(self.steps))?;
        let (value, target) = (values[output], link.back_up(lambda, next_value));
        self.require_bounded(&[value, target])?;
        self.statistics.add_sample(
            value,
            target - value,
            Loss::Mse.with_slope(target - value, 1.0).0,
        );
        let (stream, decay) = (self.batch.stream, link.discount * lambda * link.carry);
        Ok(self.estimators[0]
            .step_along_trace(TraceStep { stream, output, value, target, next_value, decay }, rate))
    }

    fn update_forward(&mut self, rate: f64) -> Result<f64> {
        let (outputs, has_action_values) = (self.outputs(), self.has_action_values());
        let span = self.batch.next_update();
        let (rows, samples) = (&self.batch.rows, &self.batch.samples[span]);
        let Scratch { values, observations, errors, next, .. } = &mut self.scratch;
        let estimator = &mut self.estimators[self.pupil];

        let mut input = &rows.observations;
        if self.rule.residual || !self.batch.is_learned_whole() {
            observations.clear();
            samples
                .iter()
                .for_each(|&row| observations.extend_from_slice(rows.get(row).observation));
            if self.rule.residual {
                observations.extend(
                    &if self.rule.use_model { &next.outcomes } else { rows }.next_observations,
                );
            }
            input = observations;
        }
        estimator.predict(Weights::Online, input, values).map_err(failure(self.steps))?;

        errors.clear();
        errors.resize(values.len(), 0.0);
        let (unit, share, mut extreme) = (estimator.unit(), self.batch.sample_weight(), 0.0f64);
        let position = |index, row: usize| {
            index * outputs + usize::from(has_action_values) * usize::from(rows.records[row].action)
        };
        for (index, &row) in samples.iter().enumerate() {
            let (value, target) = (values[position(index, row)], self.targets[row]);
            let (loss, slope) = self.rule.loss.with_slope(target - value, unit);
            errors[position(index, row)] = slope * share;
            self.statistics.add_sample(value, target - value, loss);
            extreme = if loss.is_nan() {
                f64::NAN
            } else {
                [value.abs(), target.abs()]
                    .into_iter()
                    .fold(extreme, |a, b| if b > a { b } else { a })
            };
        }
        if self.rule.residual {
            // Each row is a sample here, and the next states' values follow the samples' own.
            let (own, of_next) = errors.split_at_mut(samples.len() * outputs);
            let next_rows =
                of_next.chunks_exact_mut(outputs).zip(next.policy.chunks_exact(outputs));
            for (index, (errors, policy)) in next_rows.enumerate() {
                let (row, probability) =
                    if self.rule.use_model { next.origins[index] } else { (index, 1.0) };
                let pull = -own[position(row, row)] * probability * next.links[index].discount;
                errors.iter_mut().zip(policy).for_each(|(error, weight)| *error = pull * weight);
            }
        }
        self.require_bounded(&[extreme])?;
        Ok(self.estimators[self.pupil].step(&self.scratch.errors, rate))
    }
}
