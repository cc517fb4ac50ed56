//! A softmax that vectorises, and gives the same bits everywhere.

use fearless_simd::{f32x16, prelude::*};

use crate::{
    isa::{Isa, vectorized},
    matrix::LANES,
};

/// Turns each run of `width` logits into probabilities. None is zero, so its logarithm is finite.
pub fn softmax(logits: &mut [f32], width: usize) {
    vectorized!(Isa::default(), simd => {
        for row in logits.chunks_exact_mut(width) {
            let largest = largest(simd, row);
            multiply_and_add(simd, row, 1.0, -largest);
        }
        for logit in logits.iter_mut() {
            *logit = exp(*logit);
        }
        for row in logits.chunks_exact_mut(width) {
            multiply_and_add(simd, row, 1.0 / sum(row), 0.0);
        }
    })
}

#[inline(always)]
fn largest<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let Some(last) = row.last_chunk() else { return row.iter().copied().fold(f32::MIN, f32::max) };
    let mut largest = f32x16::load_array_ref(simd, last);
    for line in row.as_chunks().0 {
        largest = largest.max(f32x16::load_array_ref(simd, line));
    }
    largest.reduce_max()
}

#[inline(always)]
fn multiply_and_add<S: Simd>(simd: S, row: &mut [f32], factor: f32, term: f32) {
    let Some(last) = row.last_chunk() else {
        return row.iter_mut().for_each(|x| *x = *x * factor + term);
    };
    // The last line overlaps the one before, so it is read first and written last.
    let (last, end) = (f32x16::load_array_ref(simd, last) * factor + term, row.len() - LANES);
    for line in row.as_chunks_mut().0 {
        (f32x16::load_array_ref(simd, line) * factor + term).store_array(line);
    }
    last.store_slice(&mut row[end..]);
}

/// Adds eight interleaved parts of `row` apart, so that they fit one register.
#[inline(always)]
fn sum(row: &[f32]) -> f32 {
    let ((groups, rest), mut lanes) = (row.as_chunks::<8>(), [0.0; 8]);
    for group in groups {
        for (lane, &number) in lanes.iter_mut().zip(group) {
            *lane += number;
        }
    }
    let [a, b, c, d, e, f, g, h] = lanes;
    rest.iter().fold(((a + e) + (c + g)) + ((b + f) + (d + h)), |sum, number| sum + number)
}

/// eˣ for x ≤ 0, within a few units of rounding, and no less than e⁻⁴⁰ to stay clear of denormals.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding this leaves a number's nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    let x = if x < -40.0 { -40.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let power = shifted - ROUNDER;
    let rest = (x - power * LN_2[0]) - power * LN_2[1];
    let series = 1.0
        + rest
            * (1.0
                + rest
                    * (0.5
                        + rest
                            * (1.0 / 6.0
                                + rest
                                    * (1.0 / 24.0 + rest * (1.0 / 120.0 + rest * (1.0 / 720.0))))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_the_definition() {
        let logits: Vec<f32> = (0..153).map(|at| 1000.0 + (at * 37 % 101) as f32 * 0.3).collect();
        let mut found = logits.clone();
        super::softmax(&mut found, 51);
        for (logits, found) in logits.chunks(51).zip(found.chunks(51)) {
            let total: f64 = logits.iter().map(|&x| f64::from(x - 1000.0).exp()).sum();
            for (&x, &p) in logits.iter().zip(found) {
                assert!((f64::from(p) * total / f64::from(x - 1000.0).exp() - 1.0).abs() < 2e-6);
            }
        }
    }
}
