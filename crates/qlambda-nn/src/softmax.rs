//! A softmax that vectorises, and gives the same bits everywhere.

use crate::isa::{Isa, vectorized};

/// Turns each run of `width` logits into probabilities. None is zero, so its logarithm is finite.
pub fn softmax(logits: &mut [f32], width: usize) {
    vectorized!(Isa::default(), simd => {
        let _ = simd;
        for row in logits.chunks_exact_mut(width) {
            let largest = fold_lanes(row, f32::MIN, #[inline(always)] |a, b| if b > a { b } else { a });
            for logit in row {
                *logit -= largest;
            }
        }
        for logit in logits.iter_mut() {
            *logit = exp(*logit);
        }
        for row in logits.chunks_exact_mut(width) {
            let share = 1.0 / fold_lanes(row, 0.0, #[inline(always)] |a, b| a + b);
            for weight in row {
                *weight *= share;
            }
        }
    })
}

/// Folds eight interleaved parts of `row` apart, so that they fit one register.
#[inline(always)]
fn fold_lanes(row: &[f32], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let ((groups, rest), mut lanes) = (row.as_chunks::<8>(), [start; 8]);
    for group in groups {
        for (lane, &number) in lanes.iter_mut().zip(group) {
            *lane = join(*lane, number);
        }
    }
    let halves: [f32; 4] = std::array::from_fn(
        #[inline(always)]
        |at| join(lanes[at], lanes[at + 4]),
    );
    rest.iter().fold(
        join(join(halves[0], halves[2]), join(halves[1], halves[3])),
        #[inline(always)]
        |a, &b| join(a, b),
    )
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
