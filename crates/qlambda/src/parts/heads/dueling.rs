//! Q = V + A − mean(A), with the mean over one row's actions (Wang et al., 2016).

use crate::base::actions::unrolled;

/// Rows of `actions + 1` groups of `width` become rows of `actions` groups, in place.
pub(super) fn combine(outputs: &mut Vec<f32>, actions: usize, width: usize) {
    if width == 1 {
        return unrolled(
            actions,
            #[inline(always)]
            |actions| combine_scalars(outputs, actions),
        );
    }
    let (long, short) = ((actions + 1) * width, actions * width);
    let rows = outputs.len() / long;
    for row in 0..rows {
        let (advantages, state) = outputs[row * long..][..long].split_at_mut(short);
        for advantage in advantages.chunks_exact(width) {
            state
                .iter_mut()
                .zip(advantage)
                .for_each(|(state, advantage)| *state -= advantage * (1.0 / actions as f32));
        }
        for advantage in advantages.chunks_exact_mut(width) {
            advantage.iter_mut().zip(&*state).for_each(|(advantage, state)| *advantage += state);
        }
        outputs.copy_within(row * long..row * long + short, row * short);
    }
    outputs.truncate(rows * short);
}

/// The same sums, without the loops and copies that cost more than one number each.
#[inline(always)]
fn combine_scalars(outputs: &mut Vec<f32>, actions: usize) {
    let (rows, share) = (outputs.len() / (actions + 1), 1.0 / actions as f32);
    for row in 0..rows {
        let span = &mut outputs[row * actions..(row + 1) * (actions + 1)];
        let state = span[row..row + actions]
            .iter()
            .fold(span[row + actions], |state, advantage| state - advantage * share);
        (0..actions).for_each(|action| span[action] = span[row + action] + state);
    }
    outputs.truncate(rows * actions);
}

#[inline(always)]
fn split_scalar_gradient(gradient: &mut [f32], actions: usize) {
    let share = 1.0 / actions as f32;
    for row in (0..gradient.len() / (actions + 1)).rev() {
        let span = &mut gradient[row * actions..(row + 1) * (actions + 1)];
        let state = span[..actions].iter().fold(0.0, |state, advantage| state + advantage);
        span[row + actions] = state;
        (0..actions).rev().for_each(|action| span[row + action] = span[action] - state * share);
    }
}

/// The transpose of [`combine`].
pub(super) fn split_gradient(gradient: &mut Vec<f32>, actions: usize, width: usize) {
    let (long, short) = ((actions + 1) * width, actions * width);
    let rows = gradient.len() / short;
    gradient.resize(rows * long, 0.0);
    if width == 1 {
        return unrolled(
            actions,
            #[inline(always)]
            |actions| split_scalar_gradient(gradient, actions),
        );
    }
    for row in (0..rows).rev() {
        gradient.copy_within(row * short..(row + 1) * short, row * long);
        let (advantages, state) = gradient[row * long..][..long].split_at_mut(short);
        state.fill(0.0);
        for advantage in advantages.chunks_exact(width) {
            state.iter_mut().zip(advantage).for_each(|(state, advantage)| *state += advantage);
        }
        for advantage in advantages.chunks_exact_mut(width) {
            advantage
                .iter_mut()
                .zip(&*state)
                .for_each(|(advantage, state)| *advantage -= state * (1.0 / actions as f32));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_stands_alone_and_the_gradient_is_the_transpose() {
        let raw = vec![1.0, 3.0, 10.0, -4.0, 4.0, 7.0];
        let (mut values, mut gradient) = (raw.clone(), vec![1.0, 0.0, 0.5, -2.0]);
        combine(&mut values, 2, 1);
        assert_eq!(values, [9.0, 11.0, 3.0, 11.0]);
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let forward = dot(&values, &gradient);
        split_gradient(&mut gradient, 2, 1);
        assert_eq!(dot(&raw, &gradient), forward);
    }
}
