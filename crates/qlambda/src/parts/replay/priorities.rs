//! Prioritized replay (Schaul et al., 2016): a transition is drawn in proportion to its last error.

use rand::RngExt;

use super::Batch;
use crate::{
    Result,
    base::{
        schedule::Schedule,
        state::{State, Stateful, stateful},
    },
};

/// One node's children fill half a cache line, and a million leaves are seven levels deep.
const FAN_OUT: usize = 8;
/// Added to each error, as a share of the mean error, so that nothing is shut out for good.
const FLOOR_SHARE: f32 = 0.01;

/// Each node is summed afresh from its children, so rounding never builds up.
struct SumTree {
    /// Level after level from the root's children down, each in groups of siblings.
    groups: Vec<[f32; FAN_OUT]>,
    /// The first group of each level.
    levels: Vec<usize>,
    leaf_count: usize,
}

fn sum(group: &[f32; FAN_OUT]) -> f32 {
    ((group[0] + group[4]) + (group[2] + group[6]))
        + ((group[1] + group[5]) + (group[3] + group[7]))
}

impl SumTree {
    fn new(leaves: usize) -> Self {
        let sizes: Vec<usize> = std::iter::successors(Some(leaves.div_ceil(FAN_OUT)), |&groups| {
            (groups > 1).then(|| groups.div_ceil(FAN_OUT))
        })
        .collect();
        let levels = sizes
            .iter()
            .rev()
            .scan(0, |total, size| Some(std::mem::replace(total, *total + size)))
            .collect();
        Self { groups: vec![[0.0; FAN_OUT]; sizes.iter().sum()], levels, leaf_count: leaves }
    }

    fn leaves(&self) -> &[f32] {
        self.groups[self.levels[self.levels.len() - 1]..].as_flattened()
    }

    fn leaf(&mut self, slot: usize) -> &mut f32 {
        &mut self.groups[self.levels[self.levels.len() - 1] + slot / FAN_OUT][slot % FAN_OUT]
    }

    /// Sums the nodes above some leaves again. `slots` is used up.
    fn repair(&mut self, slots: &mut [usize]) {
        for level in self.levels.windows(2).rev() {
            for slot in &mut *slots {
                *slot /= FAN_OUT;
                self.groups[level[0] + *slot / FAN_OUT][*slot % FAN_OUT] =
                    sum(&self.groups[level[1] + *slot]);
            }
        }
    }

    /// Follows each of `masses` down to its leaf, a level at a time so that cache misses overlap.
    fn find(&self, masses: &mut [f32], slots: &mut [usize]) {
        slots.fill(0);
        for &first in &self.levels {
            for (mass, slot) in masses.iter_mut().zip(&mut *slots) {
                let (group, mut before) = (&self.groups[first + *slot], [0.0; FAN_OUT]);
                (1..FAN_OUT).for_each(|child| before[child] = before[child - 1] + group[child - 1]);
                let mut child: usize =
                    before[1..].iter().map(|&start| usize::from(start <= *mass)).sum();
                // Rounding can point past the last child that has any mass.
                while group[child] == 0.0 && child > 0 {
                    child -= 1;
                }
                (*mass, *slot) = (*mass - before[child], *slot * FAN_OUT + child);
            }
        }
    }
}

/// Only the leaves are saved.
impl Stateful for SumTree {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        state.put(name, &[self.leaf_count], &self.leaves()[..self.leaf_count]);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let leaves = state.take(name, &[self.leaf_count])?;
        leaves.into_iter().enumerate().for_each(|(slot, priority)| *self.leaf(slot) = priority);
        self.repair(&mut Vec::from_iter((0..self.leaf_count).step_by(FAN_OUT)));
        Ok(())
    }
}

stateful!(Priorities; "leaves": tree, "largest": largest);

pub(crate) struct Priorities {
    tree: SumTree,
    exponent: f32,
    /// The exponent of the importance weights, which is 1 where they remove all bias.
    correction: Schedule,
    /// The largest priority of late, which a new transition gets. It fades, or one early error
    /// would give new transitions nearly all draws for ever.
    largest: f32,
    masses: Vec<f32>,
}

impl Priorities {
    pub fn new(capacity: usize, exponent: f64, correction: Schedule) -> Self {
        Self {
            tree: SumTree::new(capacity),
            exponent: exponent as f32,
            correction,
            largest: 1.0,
            masses: Vec::new(),
        }
    }

    /// Whether exactly the first `rows` slots can be drawn.
    pub fn are_for(&self, rows: usize) -> bool {
        let mut leaves = self.tree.leaves().iter().enumerate();
        leaves.all(|(slot, &priority)| {
            if slot < rows { priority.is_normal() && priority > 0.0 } else { priority == 0.0 }
        })
    }

    pub fn insert(&mut self, slot: usize) {
        *self.tree.leaf(slot) = self.largest;
        self.tree.repair(&mut [slot]);
    }

    /// Draws one slot from each equal part of the total, and gives `batch` their weights.
    pub fn draw(&mut self, slots: &mut [usize], steps: u64, batch: &mut Batch) {
        let part = sum(&self.tree.groups[0]) / slots.len() as f32;
        self.masses.clear();
        self.masses.extend(
            (0..slots.len()).map(|index| (index as f32 + batch.rng.random::<f32>()) * part),
        );
        self.tree.find(&mut self.masses, slots);
        self.masses
            .iter_mut()
            .zip(&*slots)
            .for_each(|(priority, &slot)| *priority = *self.tree.leaf(slot));
        // Weights are scaled to a mean of 1 in the batch, which keeps the learning rate's meaning.
        let (exponent, first) = (self.correction.at(steps) as f32, self.masses[0]);
        batch.weights.extend(
            self.masses.iter().map(|&priority| f64::from(power(first / priority, exponent))),
        );
        let mean = batch.weights.iter().sum::<f64>() / slots.len() as f64;
        batch.weights.iter_mut().for_each(|weight| *weight /= mean);
    }

    /// Takes the error of each slot of the last draw. `slots` is used up.
    pub fn update(&mut self, slots: &mut [usize], errors: &[f64]) {
        let floor = FLOOR_SHARE * errors.iter().map(|error| error.abs()).sum::<f64>() as f32
            / errors.len() as f32;
        self.largest *= 0.999;
        for (&slot, error) in slots.iter().zip(errors) {
            let priority = power(error.abs() as f32 + floor + 1e-20, self.exponent);
            *self.tree.leaf(slot) = priority;
            self.largest = self.largest.max(priority);
        }
        self.tree.repair(slots);
    }
}

fn power(base: f32, exponent: f32) -> f32 {
    match exponent {
        1.0 => base,
        0.5 => base.sqrt(),
        _ => libm::powf(base, exponent),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::random, parts::replay::Layout};

    /// The share of draws that each slot gets, and its mean weight.
    fn shares(priorities: &mut Priorities, slots: usize) -> (Vec<f64>, Vec<f64>) {
        let mut batch = Batch::new(Layout::default(), true, random::stream(0, "test"));
        let (mut shares, mut weights, mut drawn) = (vec![0.0; slots], vec![0.0; slots], [0; 100]);
        for _ in 0..2000 {
            batch.clear();
            priorities.draw(&mut drawn, 0, &mut batch);
            for (&slot, weight) in drawn.iter().zip(&batch.weights) {
                shares[slot] += 1.0 / 200_000.0;
                weights[slot] += weight / 200_000.0;
            }
        }
        (shares, weights)
    }

    #[test]
    fn after_ten_million_writes_draws_follow_priorities_and_weights_undo_them() {
        let (mut priorities, mut rng) =
            (Priorities::new(1000, 0.5, Schedule::constant(1.0)), random::stream(1, "test"));
        for _ in 0..10_000_000 {
            priorities.update(&mut [rng.random_range(0..70)], &[rng.random::<f64>() * 1e6]);
        }
        (0..70).for_each(|slot| {
            priorities.update(&mut [slot], &[f64::from((slot as u32 % 4 + 1).pow(2))])
        });
        let (shares, weighted) = shares(&mut priorities, 70);
        for slot in 0..70 {
            assert!((shares[slot] * 173.0 / (slot % 4 + 1) as f64 - 1.0).abs() < 0.08, "{slot}");
            assert!((weighted[slot] * 70.0 - 1.0).abs() < 0.08, "{slot}");
        }
    }

    #[test]
    fn an_exponent_of_zero_is_uniform_and_the_newest_is_drawn() {
        let mut priorities = Priorities::new(9, 0.0, Schedule::constant(0.4));
        priorities.update(&mut [0, 1, 2, 3, 4, 5, 6, 7], &[0.0, 1.0, 1e9, 3.0, 4.0, 5.0, 6.0, 7.0]);
        priorities.insert(8);
        assert!(shares(&mut priorities, 9).0.iter().all(|share| (share * 9.0 - 1.0).abs() < 0.02));
    }

    #[test]
    fn a_mass_past_the_total_still_finds_a_filled_slot() {
        let (mut priorities, mut slots) =
            (Priorities::new(1000, 0.5, Schedule::constant(1.0)), [0]);
        (0..3).for_each(|slot| priorities.insert(slot));
        priorities.tree.find(&mut [3.5], &mut slots);
        assert_eq!(slots, [2]);
    }
}
