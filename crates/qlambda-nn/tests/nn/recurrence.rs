//! The recurrence, against plain arithmetic in `f64` and its finite differences.

use proptest::prelude::*;
use qlambda_nn::{
    Architecture, Inputs, Isa, NamedArray, Network, Units, Workspace, pooled_columns,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{config, flatten};

const INPUTS: usize = 3;
const HIDDEN: usize = 21;
const OUTPUTS: usize = 2;

struct Case {
    width: usize,
    sequences: Vec<usize>,
    /// The rows of each step, if they are pooled.
    groups: Vec<usize>,
    states: Vec<f32>,
    vectors: Vec<f32>,
    network: Network,
}

impl Case {
    fn new(rng: &mut Pcg64, width: usize, sequences: Vec<usize>, pools: bool) -> Self {
        let steps = sequences.iter().sum();
        let groups = Vec::from_iter((0..steps).filter(|_| pools).map(|_| rng.random_range(1..4)));
        let architecture = Architecture {
            pool: pools.then_some((0, true)),
            recurrence: Some((0, width)),
            ..Architecture::dense(INPUTS, &[HIDDEN], OUTPUTS)
        };
        let network = Network::new(&architecture.to_graph().unwrap(), || rng.random());
        let [states, vectors] = [sequences.len() * width, steps.max(groups.iter().sum()) * INPUTS]
            .map(|count| (0..count).map(|_| rng.random_range(-2.0..2.0)).collect());
        Self { width, sequences, groups, states, vectors, network }
    }

    fn inputs(&self) -> Inputs<'_> {
        let Self { groups, sequences, states, vectors, .. } = self;
        Inputs { groups, sequences, states, ..vectors[..].into() }
    }

    fn reference(&self, shapes: &[NamedArray], mut parameters: &[f64]) -> Vec<f64> {
        let [encode, write, read, readout] = std::array::from_fn(|layer| {
            let (outputs, inputs) = (shapes[2 * layer].shape[0], shapes[2 * layer].shape[1]);
            let (weights, biases) =
                parameters.split_off(..outputs * (inputs + 1)).unwrap().split_at(outputs * inputs);
            move |row: &[f64]| -> Vec<f64> {
                let dot =
                    |weights: &[f64]| weights.iter().zip(row).map(|(w, x)| w * x).sum::<f64>();
                weights
                    .chunks(inputs)
                    .zip(biases)
                    .map(|(weights, bias)| bias + dot(weights))
                    .collect()
            }
        });
        let wide = |floats: &[f32]| Vec::from_iter(floats.iter().map(|&x| f64::from(x)));
        let mut hidden = self
            .vectors
            .chunks(INPUTS)
            .map(|row| Vec::from_iter(encode(&wide(row)).into_iter().map(|x| x.max(0.0))));
        let (units, mut sizes, mut outputs) =
            (Units::new(self.width), self.groups.iter(), Vec::new());
        for (&steps, state) in self.sequences.iter().zip(self.states.chunks(self.width)) {
            let (mut state, half) = (wide(state), self.width / 2);
            for _ in 0..steps {
                let mut rows = Vec::from_iter(hidden.by_ref().take(*sizes.next().unwrap_or(&1)));
                let [means, maxima] = pooled_columns(HIDDEN);
                for column in (means.start..HIDDEN).filter(|_| !self.groups.is_empty()) {
                    let others = rows[1..].iter().map(|row| row[column]);
                    let pooled = match maxima.contains(&column) {
                        true => others.fold(0.0, f64::max),
                        false => others.sum::<f64>() / (rows.len() - 1).max(1) as f64,
                    };
                    rows.iter_mut().for_each(|row| row[column] = pooled);
                }
                let sums = write(&rows[0]);
                for unit in 0..half {
                    let [cos, sin, gain, slope, bias] =
                        [&units.cos, &units.sin, &units.gain, &units.slope, &units.bias]
                            .map(|all| f64::from(all[unit]));
                    let (gate, re, im) = (
                        1.0 / (1.0 + (-slope * sums[half + unit] - bias).exp()),
                        state[unit],
                        state[half + unit],
                    );
                    state[unit] = (1.0 - gate) * (cos * re - sin * im) + gate * gain * sums[unit];
                    state[half + unit] = (1.0 - gate) * (sin * re + cos * im);
                }
                for row in rows {
                    outputs.extend(readout(&Vec::from_iter(
                        row.iter()
                            .zip(read(&state))
                            .map(|(own, recalled)| (own + recalled).max(0.0)),
                    )));
                }
            }
        }
        outputs
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn outputs_and_gradients_match(seed: u64, lines in 1..6usize, sequences in prop::collection::vec(1..40usize, 1..4), pools: bool) {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let case = Case::new(rng, Units::WIDTH_STEP * lines, sequences, pools);
        let (network, arrays) = (&case.network, case.network.to_arrays());
        let parameters = flatten(&arrays);
        let expected = case.reference(&arrays, &parameters);
        let weights = Vec::from_iter(expected.iter().map(|_| rng.random_range(-1.0..1.0f32)));
        let results = Vec::from_iter(Isa::available().into_iter().map(|isa| {
            let (mut workspace, mut gradient) = (Workspace::with_isa(isa), network.zeros());
            let outputs = network.forward(case.inputs(), &mut workspace).to_vec();
            network.backward(case.inputs(), &weights, &mut workspace, &mut gradient);
            (outputs, flatten(&network.graph().to_arrays(&gradient)))
        }));
        prop_assert!(results.iter().all(|result| *result == results[0]));
        let (outputs, gradient) = &results[0];
        prop_assert_eq!(outputs.len(), expected.len());
        prop_assert!(outputs.iter().zip(&expected).all(|(&found, expected)| (f64::from(found) - expected).abs() < 1e-4));

        let mut first = 0;
        for array in &arrays {
            for at in [(); 4].map(|()| first + rng.random_range(0..array.values.len())) {
                let [below, above] = [-1e-7, 1e-7].map(|step| {
                    let mut moved = parameters.clone();
                    moved[at] += step;
                    case.reference(&arrays, &moved).iter().zip(&weights).map(|(output, &weight)| output * f64::from(weight)).sum::<f64>()
                });
                let slope = (above - below) / 2e-7;
                prop_assert!((gradient[at] - slope).abs() < 1e-3, "{}: {} against {}", array.name, gradient[at], slope);
            }
            first += array.values.len();
        }
    }

    #[test]
    fn a_sequence_gives_the_same_bits_whole_as_step_by_step(seed: u64, sequences in prop::collection::vec(1..90usize, 1..4)) {
        let case = Case::new(&mut Pcg64::seed_from_u64(seed), 96, sequences, false);
        let (workspace, mut last) = (&mut Workspace::default(), Vec::new());
        let whole = case.network.forward(case.inputs(), workspace).to_vec();
        case.network.last_states(workspace, &mut last);
        let mut rows = case.vectors.chunks(INPUTS).zip(whole.chunks(OUTPUTS));
        for ((&steps, first), last) in case.sequences.iter().zip(case.states.chunks(96)).zip(last.chunks(96)) {
            let mut state = first.to_vec();
            for (vectors, expected) in rows.by_ref().take(steps) {
                let inputs = Inputs { sequences: &[1], states: &state, ..vectors.into() };
                prop_assert_eq!(case.network.forward(inputs, workspace), expected);
                case.network.last_states(workspace, &mut state);
            }
            prop_assert_eq!(state, last);
        }
    }
}
