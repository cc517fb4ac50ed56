//! Eligibility traces whose cost follows the weights that were visited, not all that exist.

use crate::base::state::stateful;

/// A trace this faint moves its weight by less than rounding would matter.
const FORGET_BELOW: f64 = 1e-12;
/// The shared factor is multiplied out, and faint entries dropped, when it falls below this.
const RESCALE_BELOW: f64 = 1e-3;

#[derive(Clone, Debug)]
pub(super) struct SparseTrace {
    weights: Vec<u32>,
    /// Each entry's trace, divided by `factor`.
    values: Vec<f64>,
    /// Shared by all entries, so that decay is one multiplication.
    factor: f64,
    /// True online TD(λ)'s memory of the value that the last target used.
    pub old_value: f64,
}

stateful!(SparseTrace = || SparseTrace::new(0); "weights": weights, "values": values, "factor": factor,
    "old_value": old_value; if |trace| trace.weights.len() == trace.values.len());

/// Finds a weight's entry in the trace that was used last. One index serves all streams.
#[derive(Debug, Default)]
pub(super) struct TraceIndex {
    /// Stale positions are harmless: each is checked against the trace.
    positions: Vec<u32>,
    stream: Option<usize>,
}

impl TraceIndex {
    pub fn switch_to(&mut self, stream: usize, trace: &SparseTrace, weights: usize) {
        if self.stream != Some(stream) {
            self.stream = Some(stream);
            self.positions.resize(weights, 0);
            self.rebuild(trace);
        }
    }

    fn rebuild(&mut self, trace: &SparseTrace) {
        for (position, &weight) in trace.weights.iter().enumerate() {
            self.positions[weight as usize] = position as u32;
        }
    }
}

impl SparseTrace {
    pub fn new(capacity: usize) -> Self {
        let (weights, values) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        Self { weights, values, factor: 1.0, old_value: 0.0 }
    }

    pub fn is_within(&self, weights: usize) -> bool {
        self.weights.iter().all(|&weight| (weight as usize) < weights)
    }

    fn position(&self, index: &TraceIndex, weight: usize) -> Option<usize> {
        let position = index.positions[weight] as usize;
        (self.weights.get(position) == Some(&(weight as u32))).then_some(position)
    }

    pub fn get(&self, index: &TraceIndex, weight: usize) -> f64 {
        self.position(index, weight).map_or(0.0, |position| self.values[position] * self.factor)
    }

    /// Makes a weight's trace `keep` times what it was, plus `add`.
    pub fn visit(&mut self, index: &mut TraceIndex, weight: usize, keep: f64, add: f64) {
        let add = add / self.factor;
        match self.position(index, weight) {
            Some(position) => self.values[position] = keep * self.values[position] + add,
            None => {
                index.positions[weight] = self.weights.len() as u32;
                self.weights.push(weight as u32);
                self.values.push(add);
            }
        }
    }

    pub fn sum_of_magnitudes(&self) -> f64 {
        self.values.iter().map(|value| value.abs()).sum::<f64>() * self.factor
    }

    pub fn add_to(&self, weights: &mut [f64], multiple: f64) {
        let multiple = multiple * self.factor;
        for (&weight, value) in self.weights.iter().zip(&self.values) {
            weights[weight as usize] += multiple * value;
        }
    }

    pub fn decay(&mut self, index: &mut TraceIndex, decay: f64) {
        self.factor *= decay;
        if self.factor < RESCALE_BELOW {
            let mut kept = 0;
            for position in 0..self.weights.len() {
                let value = self.values[position] * self.factor;
                (self.weights[kept], self.values[kept]) = (self.weights[position], value);
                kept += usize::from(value.abs() > FORGET_BELOW);
            }
            self.truncate(kept);
            index.rebuild(self);
        }
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    fn truncate(&mut self, entries: usize) {
        self.weights.truncate(entries);
        self.values.truncate(entries);
        self.factor = 1.0;
    }
}
