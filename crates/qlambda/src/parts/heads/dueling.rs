//! Q = V + A − mean(A), with the mean over one row's actions (Wang et al., 2016).

/// Rows of `actions + 1` groups of `width` become rows of `actions` groups, in place.
pub(super) fn combine(outputs: &mut Vec<f32>, actions: usize, width: usize) {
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

/// The transpose of [`combine`].
pub(super) fn split_gradient(gradient: &mut Vec<f32>, actions: usize, width: usize) {
    let (long, short) = ((actions + 1) * width, actions * width);
    let rows = gradient.len() / short;
    gradient.resize(rows * long, 0.0);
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
