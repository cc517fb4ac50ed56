//! Convolutions against plain loops in `f64`, and their gradients against finite differences.

use proptest::prelude::*;
use qlambda_nn::{
    Architecture, Convolution, Image, Inputs, Isa, Network, Optimizer, ParameterBuffer, Rule,
    Standardization, ThreadPool, Tower, Workspace,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{config, flatten};

#[derive(Debug)]
struct Case {
    architecture: Architecture,
    network: Network,
    rows: usize,
    vectors: Vec<f32>,
    /// Row after row, as the images' samples are stored.
    samples: Vec<u8>,
    pixels: Vec<u8>,
    standardization: Option<[Vec<f32>; 2]>,
    output_gradient: Vec<f32>,
}

fn random_tower(rng: &mut Pcg64) -> Tower {
    let [planes, depth] = [[1, 1], [3, 1], [1, 5], [2, 3]][rng.random_range(0..4usize)];
    let [height, width] = [0, 0].map(|_| rng.random_range(3..16usize));
    let image = Image { planes, height, width, depth, is_float: rng.random(), scale: 1.0 / 255.0 };
    let mut size = [height, width];
    let convolutions = (0..rng.random_range(1..4)).map(|_| {
        let layer = Convolution {
            channels: [3, 16, 21, 70][rng.random_range(0..4usize)],
            kernel: rng.random_range(1..=size[0].min(size[1]).min(5)),
            stride: rng.random_range(1..4usize),
        };
        size = layer.output_size(size).unwrap();
        layer
    });
    Tower { image, convolutions: convolutions.collect() }
}

impl Case {
    fn random(seed: u64) -> Self {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let architecture = Architecture {
            towers: (0..rng.random_range(1..3)).map(|_| random_tower(rng)).collect(),
            vector_width: [0, 0, 3, 19][rng.random_range(0..4usize)],
            hidden: vec![20; rng.random_range(0..2usize)],
            outputs: 3,
            layer_norm: rng.random(),
            ..Architecture::default()
        };
        Self::new(&architecture, rng.random_range(1..20usize), rng)
    }

    /// The images share a background, over which each has none, a few or many samples that differ.
    fn new(architecture: &Architecture, rows: usize, rng: &mut Pcg64) -> Self {
        let images = || architecture.towers.iter().map(|tower| tower.image);
        let is_float: Vec<bool> =
            images().flat_map(|image| vec![image.is_float; image.samples()]).collect();
        let background: Vec<u8> = is_float.iter().map(|_| rng.random()).collect();
        let (mut samples, mut pixels) = (Vec::new(), Vec::new());
        for _ in 0..rows {
            let share = [0.0, 0.002, 0.002, 0.02, 1.0][rng.random_range(0..5usize)];
            for (&usual, &is_float) in background.iter().zip(&is_float) {
                let sample = if rng.random_bool(share) { rng.random() } else { usual };
                samples.push(sample);
                pixels.extend(if is_float {
                    f32::from(sample).to_le_bytes().into()
                } else {
                    vec![sample]
                });
            }
        }
        let (network, is_standard) = (
            Network::new(&architecture.to_graph().unwrap(), || rng.random()),
            rng.random_bool(0.3),
        );
        let mut draw = |count, low, high| (0..count).map(|_| rng.random_range(low..high)).collect();
        Self {
            vectors: draw(rows * architecture.vector_width, -1.0, 1.0),
            standardization: is_standard
                .then(|| [255.0, 0.02].map(|most| draw(background.len(), 0.0, most))),
            output_gradient: draw(rows * architecture.outputs, -1.0, 1.0),
            architecture: architecture.clone(),
            network,
            rows,
            samples,
            pixels,
        }
    }

    fn inputs(&self, rows: std::ops::Range<usize>) -> Inputs<'_> {
        let span = |len: usize| rows.start * (len / self.rows)..rows.end * (len / self.rows);
        Inputs {
            wanted: None,
            groups: &[],
            sequences: &[],
            states: &[],
            vectors: &self.vectors[span(self.vectors.len())],
            pixels: &self.pixels[span(self.pixels.len())],
            standardization: self.standardization.as_ref().map(|[means, scales]| Standardization {
                means,
                scales,
                limit: 2.0,
            }),
        }
    }

    fn reference_outputs(&self, parameters: &[f64]) -> Vec<f64> {
        (0..self.rows).flat_map(|row| self.reference_row(row, parameters)).collect()
    }

    fn reference_row(&self, row: usize, mut parameters: &[f64]) -> Vec<f64> {
        let architecture = &self.architecture;
        let (mut features, mut first) = (Vec::new(), 0);
        for Tower { image, convolutions } in &architecture.towers {
            let input = |pixel: usize, channel: usize| {
                let area = image.height * image.width;
                let at = first
                    + (channel / image.depth * area + pixel) * image.depth
                    + channel % image.depth;
                let sample = f64::from(self.samples[row * (self.samples.len() / self.rows) + at]);
                self.standardization.as_ref().map_or(sample / 255.0, |[means, scales]| {
                    ((sample - f64::from(means[at])) * f64::from(scales[at])).clamp(-2.0, 2.0)
                })
            };
            let pixel = |y, x| {
                (0..image.channels()).map(|channel| input(y * image.width + x, channel)).collect()
            };
            let mut map: Vec<Vec<Vec<f64>>> = (0..image.height)
                .map(|y| (0..image.width).map(|x| pixel(y, x)).collect())
                .collect();
            for &Convolution { channels, kernel, stride } in convolutions {
                let layer = parameters
                    .split_off(..channels * (map[0][0].len() * kernel * kernel + 1))
                    .unwrap();
                let output = |top: usize, left: usize| {
                    let mut patch = Vec::new();
                    for channel in 0..map[0][0].len() {
                        for line in &map[top..top + kernel] {
                            patch.extend(
                                line[left..left + kernel].iter().map(|pixel| pixel[channel]),
                            );
                        }
                    }
                    activate(sums(layer, &patch), architecture.layer_norm)
                };
                let corners = |side: usize| (0..=side - kernel).step_by(stride);
                map = corners(map.len())
                    .map(|y| corners(map[0].len()).map(|x| output(y, x)).collect())
                    .collect();
            }
            features.extend(map.concat().concat());
            first += image.samples();
        }
        features.extend(self.inputs(row..row + 1).vectors.iter().map(|&x| f64::from(x)));
        for width in &architecture.hidden {
            let layer = parameters.split_off(..width * (features.len() + 1)).unwrap();
            features = activate(sums(layer, &features), architecture.layer_norm);
        }
        sums(parameters, &features)
    }

    fn gradient(&self, network: &Network, workspace: &mut Workspace) -> ParameterBuffer {
        let (mut gradient, inputs) = (network.zeros(), self.inputs(0..self.rows));
        network.forward(inputs, workspace);
        network.backward(inputs, &self.output_gradient, workspace, &mut gradient);
        gradient
    }

    fn trained(&self, isa: Isa) -> Network {
        let (mut network, mut workspace) = (self.network.clone(), Workspace::with_isa(isa));
        let mut optimizer =
            Optimizer::new(Rule::Adam { epsilon: 1e-4 }, 1.0, &network).with_isa(isa);
        for _ in 0..2 {
            let gradient = self.gradient(&network, &mut workspace);
            optimizer.step(&mut network, &gradient, 1.0, 0.01);
        }
        network
    }
}

/// `parameters` holds a row of weights for each output, and then the biases.
fn sums(parameters: &[f64], inputs: &[f64]) -> Vec<f64> {
    let (weights, biases) =
        parameters.split_at(parameters.len() / (inputs.len() + 1) * inputs.len());
    let dot = |row: &[f64]| row.iter().zip(inputs).map(|(w, x)| w * x).sum::<f64>();
    weights.chunks(inputs.len()).zip(biases).map(|(row, bias)| dot(row) + bias).collect()
}

fn activate(sums: Vec<f64>, layer_norm: bool) -> Vec<f64> {
    let count = sums.len() as f64;
    let mean = sums.iter().sum::<f64>() / count;
    let deviation = (sums.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count + 1e-5).sqrt();
    sums.iter().map(|x| if layer_norm { (x - mean) / deviation } else { *x }.max(0.0)).collect()
}

fn cases() -> impl Strategy<Value = Case> {
    any::<u64>().no_shrink().prop_map(Case::random)
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn outputs_match_plain_loops(case in cases()) {
        let expected = case.reference_outputs(&flatten(&case.network.to_arrays()));
        let found = case.network.forward(case.inputs(0..case.rows), &mut Workspace::default()).to_vec();
        prop_assert_eq!(found.len(), expected.len());
        for (ours, plain) in found.into_iter().zip(expected) {
            prop_assert!((f64::from(ours) - plain).abs() < 2e-4, "{ours} is not {plain}");
        }
    }

    /// The slope along a random direction tests all weights of a layer at once.
    #[test]
    fn gradients_match_finite_differences(case in cases()) {
        let (network, mut rng) = (&case.network, Pcg64::seed_from_u64(0));
        let gradient = flatten(&network.graph().to_arrays(&case.gradient(network, &mut Workspace::default())));
        let layers = network.to_arrays();
        let loss = |parameters: &[f64]| -> f64 {
            let outputs = case.reference_outputs(parameters);
            outputs.iter().zip(&case.output_gradient).map(|(y, &g)| y * f64::from(g)).sum()
        };
        let (before, mut end) = (loss(&flatten(&layers)), 0);
        for len in layers.iter().map(|array| array.values.len()) {
            let (mut moved, mut expected, mut size) = (flatten(&layers), 0.0, 0.0);
            for at in end..end + len {
                let step = rng.random_range(-1.0..1.0);
                moved[at] += 1e-9 * step;
                expected += gradient[at] * step;
                size += gradient[at] * gradient[at];
            }
            let slope = (loss(&moved) - before) / 1e-9;
            prop_assert!((slope - expected).abs() < 1e-3 * (0.1 + size.sqrt()), "{slope} is not {expected}");
            end += len;
        }
    }

    #[test]
    fn sharing_patches_changes_no_bit_of_a_row(case in cases()) {
        let mut workspace = Workspace::default();
        let batch = case.network.forward(case.inputs(0..case.rows), &mut workspace).to_vec();
        for (row, expected) in batch.chunks(3).enumerate() {
            prop_assert_eq!(case.network.forward(case.inputs(row..row + 1), &mut workspace), expected);
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bits(case in cases()) {
        let results: Vec<_> = Isa::available().into_iter().map(|isa| case.trained(isa)).collect();
        prop_assert!(results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let image = Image { planes: 4, height: 44, width: 44, depth: 1, is_float: false, scale: 0.004 };
    let convolutions = [[32, 8, 4], [64, 3, 1]].map(|[channels, kernel, stride]| Convolution {
        channels,
        kernel,
        stride,
    });
    let towers = vec![Tower { image, convolutions: convolutions.into() }];
    let architecture = Architecture { towers, ..Architecture::dense(0, &[200], 3) };
    let case = Case::new(&architecture, 37, &mut Pcg64::seed_from_u64(0));
    let alone = case.trained(Isa::default());
    for threads in [2, 3, 8] {
        assert!(
            ThreadPool::new(threads).run(|| case.trained(Isa::default())) == alone,
            "{threads}"
        );
    }
}
