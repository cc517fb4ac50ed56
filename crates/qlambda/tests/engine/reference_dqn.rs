//! A hundred updates of DQN against the same algorithm written plainly in `f64`.

use qlambda::{Agent, Dataset, Ending, Policy, Sample, Space, Spaces};
use rand::{RngExt, SeedableRng};

use crate::support::*;

const WIDTHS: [usize; 4] = [3, 20, 70, 4];
const BATCH: usize = 32;

/// For each layer, the weights by output and then the biases.
type Parameters = Vec<Vec<f64>>;

struct Transition {
    from: [f32; 3],
    action: usize,
    reward: f64,
    to: [f32; 3],
    ending: Ending,
}

fn parameters(policy: &Policy) -> Parameters {
    let bytes = policy.to_bytes();
    let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let layer = |index| {
        ["weight", "bias"]
            .map(|part| file.tensor(&format!("0.{index}.{part}")).unwrap().data())
            .concat()
    };
    (0..3)
        .map(|index| {
            layer(index).as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect()
        })
        .collect()
}

/// The input of each layer, and the output.
fn forward(parameters: &Parameters, input: [f32; 3]) -> Vec<Vec<f64>> {
    let mut activations = vec![input.map(f64::from).to_vec()];
    for (index, layer) in parameters.iter().enumerate() {
        let (weights, biases) = layer.split_at(WIDTHS[index] * WIDTHS[index + 1]);
        let dot =
            |row: &[f64]| row.iter().zip(&activations[index]).map(|(w, x)| w * x).sum::<f64>();
        let sums = weights.chunks(WIDTHS[index]).zip(biases).map(|(row, bias)| dot(row) + bias);
        activations.push(sums.map(|sum| if index < 2 { sum.max(0.0) } else { sum }).collect());
    }
    activations
}

fn gradient(
    online: &Parameters,
    target: &Parameters,
    batch: &[Transition],
    clip: f64,
) -> Parameters {
    let mut gradient: Parameters = online.iter().map(|layer| vec![0.0; layer.len()]).collect();
    for Transition { from, action, reward, to, ending } in batch {
        let best = forward(target, *to)[3].iter().copied().fold(f64::MIN, f64::max);
        let goal = reward + if *ending == Ending::Terminated { 0.0 } else { 0.9 * best };
        let activations = forward(online, *from);
        let mut delta = vec![0.0; WIDTHS[3]];
        delta[*action] = (activations[3][*action] - goal).clamp(-clip, clip) / BATCH as f64;
        for index in (0..3).rev() {
            let (inputs, mut earlier) = (WIDTHS[index], vec![0.0; WIDTHS[index]]);
            for (output, delta) in delta.iter().enumerate() {
                gradient[index][inputs * WIDTHS[index + 1] + output] += delta;
                for (input, &x) in activations[index].iter().enumerate() {
                    gradient[index][output * inputs + input] += delta * x;
                    earlier[input] +=
                        f64::from(x > 0.0) * delta * online[index][output * inputs + input];
                }
            }
            delta = earlier;
        }
    }
    gradient
}

#[test]
fn a_hundred_updates_agree_with_a_plain_reference() {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    let mut dataset = Dataset::new(Spaces::new(Space::vector(&[-1.0; 3], &[1.0; 3]), 4)).unwrap();
    let batch: Vec<_> = (0..BATCH)
        .map(|row| {
            let ending = [Ending::Continuing, Ending::Terminated, Ending::Truncated][row % 3];
            let (from, to, action, reward): ([f32; 3], [f32; 3], _, _) =
                (rng.random(), rng.random(), row % 4, rng.random_range(-3.0..3.0));
            dataset
                .push(Sample {
                    observation: &from,
                    action: action as i64,
                    reward,
                    next_observation: &to,
                    ending,
                    next_mask: None,
                })
                .unwrap();
            Transition { from, action, reward, to, ending }
        })
        .collect();

    for (loss, clip, tau, every) in [("huber", 1.0, 1.0, 10), ("mse", f64::INFINITY, 0.1, 1)] {
        let settings = format!(
            "net_arch = [20, 70], batch_size = 'all', gamma = 0.9, learning_rate = 1e-3, max_grad_norm = 0.3, optimizer_eps = 1e-6, \
             loss = '{loss}', tau = {tau}, target_update_interval = {every}"
        );
        let mut agent = Agent::for_dataset(&dataset, &config("dqn", &settings)).unwrap();
        let mut online = parameters(&agent.policy());
        let mut target = online.clone();
        let mut moments = vec![(0.0, 0.0); online.concat().len()];
        for update in 1..=100 {
            let gradient = gradient(&online, &target, &batch, clip).concat();
            let scale = (0.3 / gradient.iter().map(|g| g * g).sum::<f64>().sqrt()).min(1.0);
            for ((weight, g), (mean, square)) in
                online.iter_mut().flatten().zip(gradient).zip(&mut moments)
            {
                *mean = 0.9 * *mean + 0.1 * g * scale;
                *square = 0.999 * *square + 0.001 * (g * scale).powi(2);
                *weight -= 1e-3 * *mean
                    / (1.0 - 0.9f64.powi(update))
                    / ((*square / (1.0 - 0.999f64.powi(update))).sqrt() + 1e-6);
            }
            if update % every == 0 {
                target
                    .iter_mut()
                    .flatten()
                    .zip(online.concat())
                    .for_each(|(old, new)| *old += tau * (new - *old));
            }
        }
        assert_close(
            &parameters(&agent.learn(100).unwrap().policy()).concat(),
            &online.concat(),
            2e-5,
        );
    }
}
