//! Dense layers against a plain `f64` network, finite differences, and each other.

use proptest::prelude::*;
use qlambda_nn::{Architecture, Inputs, Isa, Network, Optimizer, Rule, Workspace};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{config, flatten};

#[derive(Debug)]
struct Case {
    widths: Vec<usize>,
    layer_norm: bool,
    network: Network,
    input: Vec<f32>,
    output_gradient: Vec<f32>,
}

impl Case {
    fn new(widths: Vec<usize>, rows: usize, layer_norm: bool, seed: u64) -> Self {
        let mut rng = Pcg64::seed_from_u64(seed);
        let (inputs, outputs) = (widths[0], widths[widths.len() - 1]);
        let dense = Architecture::dense(inputs, &widths[1..widths.len() - 1], outputs);
        let network =
            Network::new(&Architecture { layer_norm, ..dense }.to_graph().unwrap(), || {
                rng.random()
            });
        // Some cases are dense and some sparse, so that both inner loops run.
        let density = [1.0, 0.3][seed as usize % 2];
        let mut draw = |count| -> Vec<f32> {
            let value = |_| f32::from(rng.random_bool(density)) * rng.random_range(-1.0..1.0);
            (0..count).map(value).collect()
        };
        let (input, output_gradient) = (draw(rows * inputs), draw(rows * outputs));
        Self { widths, layer_norm, network, input, output_gradient }
    }

    fn inputs(&self) -> Inputs<'_> {
        self.input[..].into()
    }

    fn reference_outputs(&self, parameters: &[f64]) -> Vec<f64> {
        let row = |input: &[f32]| {
            let (mut x, mut rest): (Vec<f64>, _) =
                (input.iter().map(|&v| v.into()).collect(), parameters);
            for (index, pair) in self.widths.windows(2).enumerate() {
                let (weights, tail) = rest.split_at(pair[0] * pair[1]);
                let (biases, tail) = tail.split_at(pair[1]);
                let dot = |row: &[f64]| row.iter().zip(&x).map(|(w, x)| w * x).sum::<f64>();
                x = weights.chunks(pair[0]).zip(biases).map(|(row, b)| dot(row) + b).collect();
                if index + 2 < self.widths.len() {
                    let count = x.len() as f64;
                    let mean = x.iter().sum::<f64>() / count;
                    let variance = x.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / count;
                    for v in &mut x {
                        if self.layer_norm {
                            *v = (*v - mean) / (variance + 1e-5).sqrt();
                        }
                        *v = v.max(0.0);
                    }
                }
                rest = tail;
            }
            x
        };
        self.input.chunks(self.widths[0]).flat_map(row).collect()
    }

    fn reference_loss(&self, parameters: &[f64]) -> f64 {
        let outputs = self.reference_outputs(parameters);
        outputs.iter().zip(&self.output_gradient).map(|(y, &g)| y * f64::from(g)).sum()
    }

    /// The parameters after a few steps, and the last gradient.
    fn train(&self, isa: Isa, rule: Rule) -> (Network, Vec<f64>) {
        let (mut network, mut workspace) = (self.network.clone(), Workspace::with_isa(isa));
        let mut optimizer = Optimizer::new(rule, 1.0, &network).with_isa(isa);
        let mut gradient = network.zeros();
        for _ in 0..2 {
            network.forward(self.inputs(), &mut workspace);
            network.backward(self.inputs(), &self.output_gradient, &mut workspace, &mut gradient);
            optimizer.step(&mut network, &gradient, 1.0, 0.01);
        }
        let gradient = flatten(&network.graph().to_arrays(&gradient));
        (network, gradient)
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let widths = prop::collection::vec(3..150usize, 1..4);
    (widths, 1..20usize, 1..80usize, any::<bool>(), any::<u64>()).prop_map(
        |(widths, outputs, rows, layer_norm, seed)| {
            Case::new([widths, vec![outputs]].concat(), rows, layer_norm, seed)
        },
    )
}

const RULES: [Rule; 4] = [
    Rule::Sgd,
    Rule::RmsProp { epsilon: 1e-3 },
    Rule::Adam { epsilon: 1e-3 },
    Rule::CenteredRmsProp { epsilon: 1e-2 },
];

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn outputs_match_a_plain_network(case in cases()) {
        let expected = case.reference_outputs(&flatten(&case.network.to_arrays()));
        let mut workspace = Workspace::default();
        for (&ours, plain) in case.network.forward(case.inputs(), &mut workspace).iter().zip(expected) {
            prop_assert!((f64::from(ours) - plain).abs() < 1e-4, "{ours} is not {plain}");
        }
    }

    #[test]
    fn gradients_match_finite_differences(case in cases()) {
        let (network, mut workspace) = (&case.network, Workspace::default());
        let mut gradient = network.zeros();
        network.forward(case.inputs(), &mut workspace);
        network.backward(case.inputs(), &case.output_gradient, &mut workspace, &mut gradient);
        let gradient = flatten(&network.graph().to_arrays(&gradient));
        let mut parameters = flatten(&network.to_arrays());
        let before = case.reference_loss(&parameters);
        let mut end = 0;
        for pair in case.widths.windows(2) {
            let (start, weights) = (end, pair[0] * pair[1]);
            end += weights + pair[1];
            for at in [start, start + weights / 3, start + weights - 1, start + weights, end - 1] {
                parameters[at] += 1e-8;
                let slope = (case.reference_loss(&parameters) - before) / 1e-8;
                parameters[at] -= 1e-8;
                prop_assert!((gradient[at] - slope).abs() < 1e-3 * (1.0 + slope.abs()));
            }
        }
    }

    #[test]
    fn a_row_does_not_depend_on_its_batch(case in cases()) {
        let mut workspace = Workspace::default();
        let batch = case.network.forward(case.inputs(), &mut workspace).to_vec();
        let rows = case.input.chunks(case.widths[0]);
        for (input, expected) in rows.zip(batch.chunks(case.network.graph().outputs())) {
            prop_assert_eq!(case.network.forward(input.into(), &mut workspace), expected);
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bits(case in cases(), rule in 0..RULES.len()) {
        let results: Vec<_> = Isa::available().into_iter().map(|isa| case.train(isa, RULES[rule])).collect();
        prop_assert!(results.iter().all(|result| *result == results[0]));
    }

    #[test]
    fn layers_survive_the_round_trip(case in cases()) {
        let rebuilt = Network::from_arrays(case.network.graph(), &case.network.to_arrays()).unwrap();
        prop_assert_eq!(rebuilt.parameters(), case.network.parameters());
    }
}

#[test]
fn optimizers_follow_their_formulas() {
    let case = Case::new(vec![5, 70, 3], 9, false, 0);
    for (rule, max_norm) in RULES.into_iter().flat_map(|rule| [(rule, 0.5), (rule, f32::INFINITY)])
    {
        let (mut network, mut workspace) = (case.network.clone(), Workspace::default());
        let (mut optimizer, mut gradient) =
            (Optimizer::new(rule, max_norm, &network), network.zeros());
        let mut expected = flatten(&network.to_arrays());
        let (mut means, mut squares) = (vec![0.0; expected.len()], vec![0.0; expected.len()]);
        for step in 1..=30 {
            network.forward(case.inputs(), &mut workspace);
            network.backward(case.inputs(), &case.output_gradient, &mut workspace, &mut gradient);
            let plain = flatten(&network.graph().to_arrays(&gradient));
            let norm = 2.0 * plain.iter().map(|g| g * g).sum::<f64>().sqrt();
            assert!(
                (optimizer.step(&mut network, &gradient, -2.0, 1e-3).unwrap() / norm - 1.0).abs()
                    < 1e-5
            );
            for (at, g) in plain.iter().enumerate() {
                let g = -2.0 * g * (f64::from(max_norm) / norm).min(1.0);
                let (momentum, decay) = match rule {
                    Rule::Adam { .. } => (0.9, 0.999),
                    Rule::CenteredRmsProp { .. } => (0.95, 0.95),
                    _ => (0.0, 0.99),
                };
                means[at] = momentum * means[at] + (1.0 - momentum) * g;
                squares[at] = decay * squares[at] + (1.0 - decay) * g * g;
                expected[at] -= 1e-3
                    * match rule {
                        Rule::Sgd => g,
                        Rule::RmsProp { .. } => g / (squares[at].sqrt() + 1e-3),
                        Rule::CenteredRmsProp { .. } => {
                            g / ((squares[at] - means[at] * means[at]).sqrt() + 1e-2)
                        }
                        Rule::Adam { .. } => {
                            let root = (squares[at] / (1.0 - decay.powi(step))).sqrt();
                            means[at] / (1.0 - 0.9f64.powi(step)) / (root + 1e-3)
                        }
                    };
            }
        }
        let ours = flatten(&network.to_arrays());
        assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{rule:?}");
    }
}

#[test]
fn a_gradient_that_is_not_finite_changes_nothing() {
    let case = Case::new(vec![2, 4, 1], 1, false, 0);
    let (mut network, mut workspace) = (case.network.clone(), Workspace::default());
    let mut gradient = network.zeros();
    network.forward(case.inputs(), &mut workspace);
    network.backward(case.inputs(), &[f32::NAN], &mut workspace, &mut gradient);
    assert!(
        Optimizer::new(RULES[2], 1.0, &network)
            .step(&mut network, &gradient, 1.0, 0.1)
            .unwrap()
            .is_nan()
    );
    assert_eq!(network, case.network);
}

/// The other test of equal bits compares the paths of one machine; this one compares machines.
#[test]
fn bits_are_the_same_on_every_machine() {
    let (network, _) = Case::new(vec![7, 100, 70, 3], 70, true, 1).train(Isa::default(), RULES[2]);
    let parameters = flatten(&network.to_arrays());
    let digest =
        parameters.iter().fold(0u64, |d, p| d.rotate_left(7).wrapping_mul(31) ^ p.to_bits());
    assert_eq!(digest, 2954055460793619954);
}
