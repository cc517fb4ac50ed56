//! How the returns of training have moved, in memory that does not grow.

use crate::base::{
    moments::Moments,
    state::{List, stateful},
};

/// When there are this many spans, each two neighbours become one.
const MAX_SPANS: usize = 32;
const FIRST_SPAN: u64 = 256;

pub(super) struct Trend {
    /// The steps of each span.
    span: u64,
    /// The returns of the episodes that ended in each.
    returns: List<Moments>,
}

stateful!(Trend; "span": span, "returns": returns; if |trend| trend.span > 0);

impl Default for Trend {
    fn default() -> Self {
        Self { span: FIRST_SPAN, returns: List(Vec::with_capacity(MAX_SPANS)) }
    }
}

impl Trend {
    pub fn add(&mut self, step: u64, total_reward: f64) {
        while step / self.span >= MAX_SPANS as u64 {
            let kept = self.returns.len().div_ceil(2);
            (0..kept).for_each(|at| {
                self.returns[at] = Moments::of_all(self.returns.iter().skip(2 * at).take(2))
            });
            self.returns.truncate(kept);
            self.span *= 2;
        }
        self.returns.of((step / self.span) as usize).add(total_reward);
    }

    /// The returns in the first, the third and the last quarter of training.
    pub fn quarters(&self) -> [Moments; 3] {
        let (spans, quarter) = (self.returns.len(), self.returns.len() / 4);
        [0, spans - 2 * quarter, spans - quarter]
            .map(|first| Moments::of_all(self.returns[first..][..quarter].iter()))
    }
}
