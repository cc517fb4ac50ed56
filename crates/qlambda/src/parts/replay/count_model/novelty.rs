//! Plans the way to what was tried least. These values only explore, so they need no scale and leave
//! no trace in the policy.
//!
//! A pair's novelty is the larger of its own and the discounted best of where it leads. A sum in place
//! of that maximum would let a circle of known pairs outweigh an untried one that is far away.

use super::CountModel;

const DISCOUNT: f64 = 0.999;
/// Sweeps in place go both ways in turn, so a chain of any length needs only a few.
const MAX_SWEEPS: usize = 30;
const TOLERANCE: f64 = 1e-3;

/// From 1 for a pair that was never tried.
fn own_novelty(tries: u64) -> f64 {
    1.0 / (1 + 4 * tries) as f64
}

impl CountModel {
    /// Writes how much each action leads to what is little known.
    pub fn novelty(&self, observation: &[f32], novelty: &mut Vec<f64>) {
        novelty.clear();
        match self.find(observation) {
            Some(state) => novelty.extend(self.pairs_of(state).iter().map(|pair| pair.novelty)),
            None => novelty.resize(self.actions, own_novelty(0)),
        }
    }

    /// About how many steps away an action of this novelty has an untried one, if any is within reach.
    pub fn steps_to_untried(novelty: f64) -> Option<f64> {
        (novelty > own_novelty(1)).then(|| (1.0 - novelty) / (1.0 - DISCOUNT))
    }

    /// Makes each untried action look a few steps away, so that one which leads on to others is preferred.
    pub fn pass_over_untried(novelty: &mut [f64]) {
        novelty
            .iter_mut()
            .filter(|novelty| **novelty == own_novelty(0))
            .for_each(|novelty| *novelty = 1.0 - 5.0 * (1.0 - DISCOUNT));
    }

    fn novelty_at(&self, arrival: usize) -> f64 {
        let best = self.allowed_at(arrival).fold(0.0, |best, pair| pair.novelty.max(best));
        // A quicker way to an end may still be found, so it stays a goal for a while.
        let visits = if self.is_end(arrival) { self.arrivals[arrival].visits as f64 } else { 1.0 };
        best / (visits * visits)
    }

    /// Between plans, a pair takes the novelty of where it last led.
    pub(super) fn update_novelty(&mut self, pair: usize, arrival: Option<u32>) {
        let later = arrival.map_or(0.0, |arrival| self.novelty_at(arrival as usize));
        self.pairs[pair].novelty = own_novelty(self.pairs[pair].tries).max(DISCOUNT * later);
    }

    /// Starts afresh, since novelty that has been used up would otherwise circle for thousands of sweeps.
    pub fn plan_novelty(&mut self) {
        self.pairs.iter_mut().for_each(|pair| pair.novelty = own_novelty(pair.tries));
        let (mut best, arrivals) = (std::mem::take(&mut self.best), self.arrivals.len());
        best.clear();
        best.extend((0..arrivals).map(|arrival| Some(self.novelty_at(arrival))));
        for sweep in 0..MAX_SWEEPS {
            let mut has_settled = true;
            for arrival in
                (0..arrivals).map(|index| if sweep % 2 == 0 { arrivals - 1 - index } else { index })
            {
                self.back_up_novelty(self.state_at(arrival), &best);
                let novelty = self.novelty_at(arrival);
                has_settled &= best[arrival].replace(novelty) >= Some((1.0 - TOLERANCE) * novelty);
            }
            if has_settled {
                break;
            }
        }
        // A state where episodes only begin has no arrival.
        (0..self.states()).for_each(|state| self.back_up_novelty(state, &best));
        self.best = best;
    }

    fn back_up_novelty(&mut self, state: usize, best: &[Option<f64>]) {
        for pair in self.pairs[state * self.actions..][..self.actions]
            .iter_mut()
            .filter(|pair| pair.tries > 0)
        {
            let later: f64 = pair
                .outcomes
                .iter()
                .map(|&(arrival, count, _)| count as f64 * best[arrival as usize].unwrap_or(0.0))
                .sum();
            pair.novelty = pair.novelty.max(DISCOUNT * later / pair.tries as f64);
        }
    }
}
