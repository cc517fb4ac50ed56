//! Settings that change as training goes on.

/// A straight line from `first` to `last`, then level: a pure function of the step count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub first: f64,
    pub last: f64,
    pub steps: u64,
}

impl Schedule {
    pub fn constant(value: f64) -> Self {
        Self { first: value, last: value, steps: 0 }
    }

    pub fn at(self, step: u64) -> f64 {
        if step >= self.steps {
            self.last
        } else {
            self.first + (self.last - self.first) * (step as f64 / self.steps as f64)
        }
    }
}
