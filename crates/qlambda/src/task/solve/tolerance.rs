//! When values are accurate enough.

/// By default no value is further off than this, nor further than this share of itself.
pub(super) const DEFAULT: f64 = 1e-6;

/// The error bound to reach: the user's, or else one that tightens as small values show up.
#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    pub target: f64,
    follows_values: bool,
}

impl Tolerance {
    pub fn new(given: f64) -> Self {
        let follows_values = given.is_infinite();
        Self { target: if follows_values { DEFAULT } else { given }, follows_values }
    }

    /// Tightens to suit `values`, but not below `floor`. It goes by the smallest of them, since a
    /// rare failure gives small values to the states before it, however large its own is.
    pub fn follow(&mut self, values: impl Iterator<Item = f64>, floor: impl FnOnce() -> f64) {
        if self.follows_values {
            let smallest = values.map(f64::abs).filter(|&size| size > 0.0).fold(1.0, f64::min);
            self.target = self.target.min((DEFAULT * smallest).max(floor()));
        }
    }
}
