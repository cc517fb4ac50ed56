//! A learned row of inputs for each member of a large set, in place of a switch for each.
//!
//! An update costs only as much as the rows that its batch holds. So do the optimiser and the target network.

use qlambda_nn::Rule;
use rand::RngExt;

use super::Input;
use crate::base::{random::Rng, state::stateful};

/// The inputs that an embedded number becomes.
pub(crate) const EMBEDDING_WIDTH: usize = 32;
/// At first, a row moves the first layer about as much as one switch among some hundreds would.
const INITIAL_BOUND: f32 = 0.125;
const ABSENT: u32 = u32::MAX;

type Row = [f32; EMBEDDING_WIDTH];

/// Where an embedded number stands among a network's inputs. Until it is looked up, its first input is its index
/// plus 1, or 0 in a row of another list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub first_input: usize,
    pub members: usize,
}

#[derive(Clone)]
pub(crate) struct Embeddings {
    slots: Vec<Slot>,
    /// The inputs in one of the network's rows.
    inputs: usize,
    /// `[member, EMBEDDING_WIDTH]`, for each slot in turn.
    weights: Vec<f32>,
}

/// A row that was copied to a place among the inputs of a batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lookup {
    place: usize,
    row: usize,
}

impl Embeddings {
    /// With no weights yet.
    pub(super) fn of(input: &Input) -> Self {
        Self { slots: input.slots(), inputs: input.network_width(), weights: Vec::new() }
    }

    pub(super) fn random(input: &Input, rng: &mut Rng) -> Self {
        let mut all = Self::of(input);
        let draw = || (2.0 * rng.random::<f32>() - 1.0) * INITIAL_BOUND;
        all.weights.resize_with(all.members() * EMBEDDING_WIDTH, draw);
        all
    }

    fn members(&self) -> usize {
        self.slots.iter().map(|slot| slot.members).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Each slot with its `[member, EMBEDDING_WIDTH]` weights.
    pub fn tables(&self) -> impl Iterator<Item = (Slot, &[f32])> {
        self.slots.iter().scan(&self.weights[..], |rest, &slot| {
            Some((slot, rest.split_off(..slot.members * EMBEDDING_WIDTH)?))
        })
    }

    /// Replaces the indices among a batch's `inputs` with their rows, or with those that are `frozen`.
    pub(super) fn look_up(
        &self,
        frozen: Option<&SparseRows>,
        inputs: &mut [f32],
        lookups: &mut Vec<Lookup>,
    ) {
        lookups.clear();
        let (rows, mut first_row): (&[Row], _) = (self.weights.as_chunks().0, 0);
        for slot in &self.slots {
            for place in (slot.first_input..inputs.len()).step_by(self.inputs) {
                let Some(index) = (inputs[place] as usize).checked_sub(1) else { continue };
                let row = first_row + index;
                let weights = frozen.and_then(|frozen| frozen.get(row)).unwrap_or(&rows[row]);
                inputs[place..][..EMBEDDING_WIDTH].copy_from_slice(weights);
                lookups.push(Lookup { place, row });
            }
            first_row += slot.members;
        }
    }
}

stateful!(Embeddings; "": weights; if |all| all.weights.len() == all.members() * EMBEDDING_WIDTH);

/// Values for a few of many rows.
pub(super) struct SparseRows {
    /// For each row, its index in `rows`.
    places: Vec<u32>,
    rows: Vec<u32>,
    /// `[row, EMBEDDING_WIDTH]`
    values: Vec<f32>,
}

stateful!(SparseRows; "rows": rows, "values": values; if |sparse| sparse.find_places());

impl SparseRows {
    fn new(rows: usize) -> Self {
        Self { places: vec![ABSENT; rows], rows: Vec::new(), values: Vec::new() }
    }

    /// Says whether the loaded rows fit.
    fn find_places(&mut self) -> bool {
        let mut rows = self.rows.iter().zip(0..);
        self.values.len() == self.rows.len() * EMBEDDING_WIDTH
            && rows
                .all(|(&row, at)| self.places.get_mut(row as usize).map(|own| *own = at).is_some())
    }

    fn get(&self, row: usize) -> Option<&Row> {
        self.values.as_chunks().0.get(self.places[row] as usize)
    }

    fn get_or_insert(&mut self, row: usize, values: &Row) -> &mut Row {
        if self.places[row] == ABSENT {
            self.places[row] = self.rows.len() as u32;
            self.rows.push(row as u32);
            self.values.extend(values);
        }
        &mut self.values.as_chunks_mut().0[self.places[row] as usize]
    }

    fn clear(&mut self) {
        self.rows.drain(..).for_each(|row| self.places[row as usize] = ABSENT);
        self.values.clear();
    }
}

/// RMSProp with one mean square for each row, which decays while the row is not seen as if its gradients were zeros.
/// A row then moves at once about as far as Adam's momentum would carry it in the following updates.
pub(super) struct EmbeddingOptimizer {
    rule: Rule,
    steps: u64,
    /// `[row]`, each as of the step in `stepped_at`.
    squares: Vec<f64>,
    stepped_at: Vec<u64>,
    /// With a target network, what the rows that have changed since its last update were then.
    pub frozen: Option<SparseRows>,
    negative_gradient: SparseRows,
}

stateful!(EmbeddingOptimizer; "steps": steps, "squares": squares, "stepped_at": stepped_at, "frozen": frozen);

impl EmbeddingOptimizer {
    pub fn new(embeddings: &Embeddings, rule: Rule, has_target: bool) -> Option<Self> {
        let rows = embeddings.members();
        (rows > 0).then(|| Self {
            rule,
            steps: 0,
            squares: vec![0.0; rows],
            stepped_at: vec![0; rows],
            frozen: has_target.then(|| SparseRows::new(rows)),
            negative_gradient: SparseRows::new(rows),
        })
    }

    /// `by_inputs` is the negative gradient of the inputs that `lookups` filled.
    pub fn step(
        &mut self,
        embeddings: &mut Embeddings,
        lookups: &[Lookup],
        by_inputs: &[f32],
        rate: f64,
    ) {
        for &Lookup { place, row } in lookups {
            let sums = self.negative_gradient.get_or_insert(row, &[0.0; _]);
            sums.iter_mut().zip(&by_inputs[place..]).for_each(|(sum, term)| *sum += term);
        }
        self.steps += 1;
        let (decay, epsilon) = (self.rule.square_decay(), self.rule.epsilon().unwrap_or(0.0));
        let log_decay = libm::log(decay);
        let kept = |steps: u64| libm::exp(log_decay * steps as f64);
        let (SparseRows { rows, values, .. }, filled) =
            (&self.negative_gradient, 1.0 - kept(self.steps));
        for (&row, slopes) in rows.iter().zip(values.as_chunks::<EMBEDDING_WIDTH>().0) {
            let row = row as usize;
            let weights: &mut Row = &mut embeddings.weights.as_chunks_mut().0[row];
            self.frozen.iter_mut().for_each(|frozen| _ = frozen.get_or_insert(row, weights));
            let idle =
                self.steps.saturating_sub(std::mem::replace(&mut self.stepped_at[row], self.steps));
            let square =
                slopes.iter().map(|slope| slope * slope).sum::<f32>() / EMBEDDING_WIDTH as f32;
            self.squares[row] = kept(idle) * self.squares[row] + (1.0 - decay) * f64::from(square);
            let deviation = (self.squares[row] / filled).sqrt() + f64::from(epsilon);
            let factor = (rate / deviation.max(1e-30)) as f32;
            weights.iter_mut().zip(slopes).for_each(|(weight, slope)| *weight += factor * slope);
        }
        self.negative_gradient.clear();
    }

    /// The target's rows become the online ones, also where the rest of its network moves only a part of the way.
    pub fn update_target(&mut self) {
        self.frozen.iter_mut().for_each(SparseRows::clear);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_follow_dense_rmsprop_while_the_target_keeps_the_old_ones() {
        let slots = vec![Slot { first_input: 1, members: 3 }];
        let mut all = Embeddings { slots, inputs: 33, weights: vec![0.0; 3 * EMBEDDING_WIDTH] };
        let rule = Rule::Adam { epsilon: 1e-8 };
        let mut optimizer = EmbeddingOptimizer::new(&all, rule, true).unwrap();
        let look_up = |all: &Embeddings, frozen: Option<&SparseRows>, members: [usize; 2]| {
            let (mut inputs, mut lookups) = (vec![0.0; 66], Vec::new());
            (inputs[1], inputs[34]) = (members[0] as f32 + 1.0, members[1] as f32 + 1.0);
            all.look_up(frozen, &mut inputs, &mut lookups);
            (f64::from(inputs[32]), lookups)
        };
        let (mut weights, mut squares, mut targets) = ([0.0; 3], [0.0; 3], [0.0; 3]);
        for step in 1..=200 {
            let (members, slope) = ([step * step % 7 % 3, step / 90], (step as f32).sin());
            let lookups = look_up(&all, None, members).1;
            optimizer.step(&mut all, &lookups, &[slope; 66], 0.01);
            if step % 30 == 0 {
                optimizer.update_target();
            }
            for row in 0..3 {
                let sum = f64::from(slope) * members.iter().filter(|&&at| at == row).count() as f64;
                squares[row] = 0.999 * squares[row] + 0.001 * sum * sum;
                let unbiased: f64 = squares[row] / (1.0 - 0.999f64.powi(step as i32));
                weights[row] += 0.01 * sum / (unbiased.sqrt() + 1e-8);
                targets[row] = if step % 30 == 0 { weights[row] } else { targets[row] };
                for (frozen, expected) in [(None, weights), (optimizer.frozen.as_ref(), targets)] {
                    assert!((look_up(&all, frozen, [row; 2]).0 - expected[row]).abs() < 1e-5);
                }
            }
        }
    }
}
