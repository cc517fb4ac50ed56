//! Pooled groups and branches, against plain arithmetic in `f64` and its finite differences.

use proptest::prelude::*;
use qlambda_nn::{
    Architecture, Branch, Inputs, Isa, NamedArray, Network, Workspace, pooled_columns,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{config, flatten};

const INPUTS: usize = 3;
const GIVEN: usize = 4;
const BRANCHES: [Branch; 3] = [
    Branch { outputs: 3, features: 2 },
    Branch { outputs: 1, features: 17 },
    Branch { outputs: 2, features: 1 },
];

struct Case {
    width: usize,
    groups: Vec<usize>,
    keeps_rows: bool,
    vectors: Vec<f32>,
}

fn feature(branch: usize, index: usize) -> f32 {
    ((branch + 7 * index) % 5) as f32 / 4.0 - 0.5
}

impl Case {
    /// Each branch's `[row, output]` in turn.
    fn reference(&self, shapes: &[NamedArray], mut parameters: &[f64]) -> Vec<f64> {
        let mut layers = shapes.chunks(2).map(|layer| {
            let (outputs, inputs) = (layer[0].shape[0], layer[0].shape[1]);
            let (weights, biases) =
                parameters.split_off(..outputs * (inputs + 1)).unwrap().split_at(outputs * inputs);
            move |row: &Vec<f64>| -> Vec<f64> {
                let sum = |(weights, bias): (&[f64], &f64)| {
                    bias + weights.iter().zip(row).map(|(w, x)| w * x).sum::<f64>()
                };
                weights.chunks(inputs).zip(biases).map(sum).collect()
            }
        });
        let relu = |row: Vec<f64>| Vec::from_iter(row.into_iter().map(|x| x.max(0.0)));
        let rows = Vec::from_iter(
            self.vectors
                .chunks(INPUTS)
                .map(|row| Vec::from_iter(row.iter().map(|&x| f64::from(x)))),
        );
        let mut hidden = rows.iter().map(layers.next().unwrap()).map(relu);
        let ([means, maxima], mut pooled) = (pooled_columns(self.width), Vec::new());
        for &size in &self.groups {
            let group = Vec::from_iter(hidden.by_ref().take(size));
            let others = |column: usize| group[1..].iter().map(move |row| row[column]);
            for mut row in group.iter().take(if self.keeps_rows { size } else { 1 }).cloned() {
                means.clone().for_each(|column| {
                    row[column] = others(column).sum::<f64>() / (size - 1).max(1) as f64
                });
                maxima.clone().for_each(|column| row[column] = others(column).fold(0.0, f64::max));
                pooled.push(row);
            }
        }
        let mut states = Vec::from_iter(pooled.iter().map(layers.next().unwrap()).map(relu));
        let tell = |states: &mut [Vec<f64>],
                    condition: &dyn Fn(&Vec<f64>) -> Vec<f64>,
                    index,
                    features| {
            for (row, state) in states.iter_mut().enumerate() {
                let told =
                    (0..features).map(|at| feature(index, row * features + at).into()).collect();
                state.iter_mut().zip(condition(&told)).for_each(|(state, term)| *state += term);
            }
        };
        tell(&mut states, &layers.next().unwrap(), 0, GIVEN);
        let first = layers.next().unwrap();
        let mut outputs =
            Vec::from_iter(states.iter().flat_map(|state| first(&relu(state.clone()))));
        for (index, Branch { features, .. }) in (2..).zip(BRANCHES) {
            let branch = layers.next().unwrap();
            outputs.extend(states.iter().flat_map(|state| branch(&relu(state.clone()))));
            layers.next().inspect(|condition| tell(&mut states, condition, index, features));
        }
        outputs
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn outputs_and_gradients_match(seed: u64, width in 1..80usize, groups in prop::collection::vec(1..6usize, 1..5), keeps_rows: bool) {
        let mut rng = Pcg64::seed_from_u64(seed);
        let vectors = (0..groups.iter().sum::<usize>() * INPUTS).map(|_| rng.random_range(-2.0..2.0)).collect();
        let case = Case { width, groups, keeps_rows, vectors };
        let architecture = Architecture { pool: Some((0, keeps_rows)), given: GIVEN, branches: BRANCHES.into(), ..Architecture::dense(INPUTS, &[width, 70], 2) };
        let network = Network::new(&architecture.to_graph().unwrap(), || rng.random());
        let (arrays, inputs) = (network.to_arrays(), Inputs { groups: &case.groups, ..case.vectors[..].into() });
        let (parameters, mut choose) = (flatten(&arrays), |branch, _: &[f32], features: &mut [f32]| {
            features.iter_mut().enumerate().for_each(|(at, slot)| *slot = feature(branch, at))
        });
        let expected = case.reference(&arrays, &parameters);
        let weights = Vec::from_iter(expected.iter().map(|_| rng.random_range(-1.0..1.0f32)));
        let [(outputs, gradient), portable] = [Workspace::default(), Workspace::with_isa(Isa::available().pop().unwrap())].map(|mut workspace| {
            let (outputs, mut gradient) = (network.forward_choosing(inputs, &mut choose, &mut workspace).to_vec(), network.zeros());
            network.backward(inputs, &weights, &mut workspace, &mut gradient);
            (outputs, flatten(&network.graph().to_arrays(&gradient)))
        });
        prop_assert_eq!((&outputs, &gradient), (&portable.0, &portable.1));
        prop_assert_eq!(outputs.len(), expected.len());
        prop_assert!(outputs.iter().zip(&expected).all(|(&found, expected)| (f64::from(found) - expected).abs() < 1e-4));

        // The first layer's gradient passes through all the rest.
        for at in (0..12).map(|_| rng.random_range(0..width * (INPUTS + 1))).collect::<Vec<_>>().into_iter().chain((0..parameters.len()).rev().step_by(97)) {
            let [below, above] = [-1e-7, 1e-7].map(|step| {
                let mut moved = parameters.clone();
                moved[at] += step;
                case.reference(&arrays, &moved).iter().zip(&weights).map(|(output, &weight)| output * f64::from(weight)).sum::<f64>()
            });
            let slope = (above - below) / 2e-7;
            prop_assert!((gradient[at] - slope).abs() < 1e-3, "parameter {}: {} against {}", at, gradient[at], slope);
        }
    }
}
