//! One number for each parameter, and arithmetic on all of them.

mod placement;

use fearless_simd::{f32x16, prelude::*};

use crate::{
    device::{Change, Remote},
    isa::{Isa, vectorized},
    matrix::Line,
    thread_pool,
};

/// Work on all parameters is cut into at most this many parts for threads.
const PARTS: usize = 32;
const MIN_PART_LINES: usize = 1 << 13;

/// Zeroes what is about to decay into denormal numbers, on which CPUs are slow.
#[inline(always)]
pub(crate) fn flush<S: Simd>(simd: S, value: f32x16<S>) -> f32x16<S> {
    value.abs().simd_lt(1e-30).select(f32x16::splat(simd, 0.0), value)
}

pub(crate) fn add(isa: Isa, sums: &mut [Line], terms: &[Line]) {
    vectorized!(isa, simd => {
        for (sum, term) in sums.iter_mut().zip(terms) {
            sum.store(sum.load(simd) + term.load(simd));
        }
    })
}

/// One number for each parameter of a network: its weights, a gradient or a trace. All that are
/// used together must be on the same device, or on none.
#[derive(Debug, Default)]
pub struct ParameterBuffer {
    /// Empty while they are on a device.
    pub(crate) lines: Vec<Line>,
    /// With its number of lines.
    remote: Option<(Remote, usize)>,
}

impl ParameterBuffer {
    pub(crate) fn zeros(lines: usize) -> Self {
        Self { lines: vec![Line::default(); lines], remote: None }
    }

    /// Whether no number is infinite or NaN.
    pub fn is_finite(&self) -> bool {
        self.fetch().iter().flat_map(|line| line.0).all(f32::is_finite)
    }

    /// Lines in each part of work on all of it.
    pub(crate) fn part(&self) -> usize {
        self.lines.len().div_ceil(PARTS).max(MIN_PART_LINES)
    }

    /// Multiplies each number by that of `other`.
    pub fn multiply(&mut self, other: &Self) {
        if self.change(|| Change::Multiply(other.handle())) {
            return;
        }
        self.for_each_part(other, |target, other| {
            vectorized!(Isa::default(), simd => {
                for (target, other) in target.iter_mut().zip(other) {
                    target.store(target.load(simd) * other.load(simd));
                }
            })
        });
    }

    /// Becomes `keep * self + add * other`.
    pub fn mix(&mut self, keep: f32, other: &Self, add: f32) {
        if self.change(|| Change::Mix(keep, add, other.handle())) {
            return;
        }
        self.for_each_part(other, |target, other| {
            vectorized!(Isa::default(), simd => {
                for (target, other) in target.iter_mut().zip(other) {
                    target.store(flush(simd, other.load(simd).mul_add_precise(add, target.load(simd) * keep)));
                }
            })
        });
    }

    /// Becomes `base + left * right`.
    pub fn assign_product_sum(&mut self, base: &Self, left: &Self, right: &Self) {
        if self.change(|| Change::ProductSum([base, left, right].map(Self::handle))) {
            return;
        }
        assert!([base, left, right].iter().all(|other| other.lines.len() == self.lines.len()));
        let part = self.part();
        let factors = left.lines.chunks(part).zip(right.lines.chunks(part));
        let parts = self.lines.chunks_mut(part).zip(base.lines.chunks(part)).zip(factors);
        thread_pool::for_each(parts, |((target, base), (left, right))| {
            vectorized!(Isa::default(), simd => {
                for ((target, base), (left, right)) in target.iter_mut().zip(base).zip(left.iter().zip(right)) {
                    target.store(base.load(simd) + left.load(simd) * right.load(simd));
                }
            })
        });
    }

    fn for_each_part(&mut self, other: &Self, work: impl Fn(&mut [Line], &[Line]) + Sync) {
        assert_eq!(self.lines.len(), other.lines.len());
        let part = self.part();
        let parts = self.lines.chunks_mut(part).zip(other.lines.chunks(part));
        thread_pool::for_each(parts, |(target, other)| work(target, other));
    }

    /// The sum of the absolute values.
    pub fn sum_of_magnitudes(&self) -> f64 {
        let fetched = self.remote().map(|_| Self { lines: self.fetch().into(), remote: None });
        fetched.as_ref().unwrap_or(self).sum_of_powers::<1>(Isa::default())
    }

    /// The Euclidean norm.
    pub(crate) fn norm(&self, isa: Isa) -> f64 {
        self.sum_of_powers::<2>(isa).sqrt()
    }

    fn sum_of_powers<const POWER: u8>(&self, isa: Isa) -> f64 {
        let mut totals = [0.0; PARTS];
        thread_pool::for_each(self.lines.chunks(self.part()).zip(&mut totals), |(part, total)| {
            vectorized!(isa, simd => {
                // Short runs keep the rounding of `f32` from growing with the network.
                for run in part.chunks(256) {
                    let (groups, rest) = run.as_chunks::<4>();
                    let mut sums = [f32x16::splat(simd, 0.0); 4];
                    for group in groups {
                        add_powers::<_, POWER>(simd, &mut sums, group);
                    }
                    add_powers::<_, POWER>(simd, &mut sums, rest);
                    *total += f64::from(((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum());
                }
            })
        });
        totals[..self.lines.len().div_ceil(self.part())].iter().sum()
    }
}

#[inline(always)]
fn add_powers<S: Simd, const POWER: u8>(simd: S, sums: &mut [f32x16<S>; 4], lines: &[Line]) {
    for (sum, line) in sums.iter_mut().zip(lines) {
        let value = line.load(simd);
        *sum = if POWER == 1 { value.abs() + *sum } else { value.mul_add_precise(value, *sum) };
    }
}
