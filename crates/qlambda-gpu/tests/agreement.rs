//! The GPU beside the CPU, whose tests compare it with a plain reference.

use std::sync::{Arc, LazyLock};

use qlambda_gpu::{Gpu, self_test, skip};
use qlambda_nn::{
    Architecture, Convolution, Image, Inputs, Network, Optimizer, ParameterBuffer, Rule,
    Standardization, Tower, Workspace, device::Device,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg as Rng;

const RULES: [Rule; 4] = [
    Rule::Sgd,
    Rule::RmsProp { epsilon: 1e-2 },
    Rule::CenteredRmsProp { epsilon: 1e-2 },
    Rule::Adam { epsilon: 1e-3 },
];

fn open() -> Result<Arc<dyn Device>, String> {
    Ok(Arc::new(Gpu::open()?))
}

fn gpu() -> Option<Arc<dyn Device>> {
    static GPU: LazyLock<Result<Arc<dyn Device>, String>> = LazyLock::new(open);
    GPU.clone().inspect_err(|why| skip(why)).ok()
}

/// Odd sizes on both sides of the kernels' tiles and the matrices' panels.
fn any_architecture(rng: &mut Rng) -> Architecture {
    let tower = |rng: &mut Rng| {
        let [height, width] = [(); 2].map(|()| rng.random_range(9..16));
        let [planes, depth] = [(); 2].map(|()| rng.random_range(1..4));
        let mut convolutions = Vec::new();
        for widest in [4, 2].into_iter().take(rng.random_range(1..3)) {
            let (kernel, stride) = (rng.random_range(1..=widest), rng.random_range(1..4));
            convolutions.push(Convolution { channels: rng.random_range(3..80), kernel, stride });
        }
        let image = Image { planes, height, width, depth, is_float: rng.random(), scale: 0.01 };
        Tower { image, convolutions }
    };
    let towers: Vec<_> = (0..rng.random_range(0..3)).map(|_| tower(rng)).collect();
    let hidden = Vec::from_iter((0..rng.random_range(0..3)).map(|_| rng.random_range(3..140)));
    Architecture {
        recurrence: rng
            .random_bool(0.4)
            .then(|| (0, 32 * rng.random_range(1..4)))
            .filter(|_| !hidden.is_empty()),
        vector_width: if towers.is_empty() || rng.random() { rng.random_range(1..70) } else { 0 },
        towers,
        hidden,
        outputs: rng.random_range(1..70),
        layer_norm: rng.random(),
        ..Architecture::default()
    }
}

struct Batch {
    vectors: Vec<f32>,
    pixels: Vec<u8>,
    standardization: Option<[Vec<f32>; 2]>,
    sequences: Vec<usize>,
    states: Vec<f32>,
    of_outputs: Vec<f32>,
}

impl Batch {
    fn new(architecture: &Architecture, rows: usize, rng: &mut Rng) -> Self {
        let images = || architecture.towers.iter().map(|tower| tower.image);
        let mut pixels = Vec::new();
        for image in (0..rows).flat_map(|_| images()) {
            for _ in 0..image.samples() {
                match rng.random::<u8>() {
                    level if image.is_float => pixels.extend(f32::from(level).to_le_bytes()),
                    level => pixels.push(level),
                }
            }
        }
        let (is_standardized, samples) = (rng.random::<bool>(), images().map(Image::samples).sum());
        let mut draw = |count: usize, range: std::ops::Range<f32>| {
            (0..count).map(|_| rng.random_range(range.clone())).collect()
        };
        let sequences =
            Vec::from_iter([rows / 3, rows - rows / 3].into_iter().filter(|&steps| steps > 0));
        Self {
            states: draw(
                sequences.len() * architecture.recurrence.map_or(0, |(_, width)| width),
                -1.0..1.0,
            ),
            sequences,
            vectors: draw(rows * architecture.vector_width, -1.0..1.0),
            pixels,
            standardization: is_standardized
                .then(|| [draw(samples, 0.0..255.0), draw(samples, 0.005..0.02)]),
            of_outputs: draw(rows * architecture.outputs, -1.0..1.0),
        }
    }

    fn inputs(&self) -> Inputs<'_> {
        let standardization = self
            .standardization
            .as_ref()
            .map(|[means, scales]| Standardization { means, scales, limit: 2.0 });
        let Self { vectors, pixels, sequences, states, .. } = self;
        Inputs { wanted: None, vectors, pixels, groups: &[], sequences, states, standardization }
    }

    /// The outputs with any last states, and the gradient.
    fn pass(&self, network: &Network, workspace: &mut Workspace) -> (Vec<f32>, ParameterBuffer) {
        let (mut outputs, mut gradient) =
            (network.forward(self.inputs(), workspace).to_vec(), ParameterBuffer::default());
        let mut states = Vec::new();
        network.last_states(workspace, &mut states);
        outputs.extend(states);
        network.backward(self.inputs(), &self.of_outputs, workspace, &mut gradient);
        (outputs, gradient)
    }
}

fn moved(network: &Network, device: &Arc<dyn Device>) -> Network {
    let mut copy = network.clone();
    copy.move_to(Some(device));
    copy
}

#[track_caller]
fn assert_close(found: &[f32], wanted: &[f32], tolerance: f32, case: &impl std::fmt::Debug) {
    assert_eq!(found.len(), wanted.len());
    let size = wanted.iter().fold(1e-6, |size: f32, x| size.max(x.abs()));
    for (found, wanted) in found.iter().zip(wanted) {
        assert!((found - wanted).abs() <= tolerance * size, "{found} for {wanted} in {case:?}");
    }
}

#[track_caller]
fn assert_close_layers(
    network: &Network,
    found: &ParameterBuffer,
    wanted: &ParameterBuffer,
    tolerance: f32,
) {
    let [found, wanted] = [found, wanted].map(|buffer| network.graph().to_arrays(buffer));
    for (found, wanted) in found.chunks(2).zip(wanted.chunks(2)) {
        let [found, wanted] =
            [found, wanted].map(|layer| [&*layer[0].values, &*layer[1].values].concat());
        assert_close(&found, &wanted, tolerance, &network.graph().nodes());
    }
}

#[test]
fn outputs_and_gradients_agree() {
    let Some(gpu) = gpu() else { return };
    let [mut here, mut there] = [Workspace::default(), Workspace::default()];
    for seed in 0..40 {
        let rng = &mut Rng::seed_from_u64(seed);
        let architecture = any_architecture(rng);
        let network = Network::new(&architecture.to_graph().unwrap(), || rng.random());
        for rows in [rng.random_range(2..if architecture.towers.is_empty() { 150 } else { 6 }), 1] {
            let batch = Batch::new(&architecture, rows, rng);
            let (wanted, found) =
                (batch.pass(&network, &mut here), batch.pass(&moved(&network, &gpu), &mut there));
            assert_eq!(gpu.failure(), None);
            assert_close(&found.0, &wanted.0, 1e-4, &architecture);
            assert_close_layers(&network, &found.1, &wanted.1, 1e-4);
        }
    }
}

#[test]
fn the_atari_network_agrees() {
    let Some(gpu) = gpu() else { return };
    let rng = &mut Rng::seed_from_u64(0);
    let image =
        Image { planes: 4, height: 84, width: 84, depth: 1, is_float: false, scale: 1.0 / 255.0 };
    let convolutions = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
        .map(|(channels, kernel, stride)| Convolution { channels, kernel, stride });
    let towers = vec![Tower { image, convolutions: convolutions.into() }];
    // With 700 units, some dispatches need more than one row of workgroups.
    let architecture = Architecture { towers, ..Architecture::dense(0, &[700], 6) };
    let (network, batch) = (
        Network::new(&architecture.to_graph().unwrap(), || rng.random()),
        Batch::new(&architecture, 2, rng),
    );
    let [wanted, found] = [network.clone(), moved(&network, &gpu)]
        .map(|network| batch.pass(&network, &mut Workspace::default()));
    assert_close(&found.0, &wanted.0, 1e-4, &architecture);
    assert_close_layers(&network, &found.1, &wanted.1, 1e-4);
}

#[test]
fn twenty_steps_of_each_optimiser_agree_and_repeat() {
    let Some(gpu) = gpu() else { return };
    for (rule, max_norm) in RULES.into_iter().flat_map(|rule| [(rule, 1.0), (rule, f32::INFINITY)])
    {
        let rng = &mut Rng::seed_from_u64(1);
        let architecture = Architecture::dense(5, &[70], 3);
        let start = Network::new(&architecture.to_graph().unwrap(), || rng.random());
        let batches: Vec<_> = (0..20).map(|_| Batch::new(&architecture, 8, rng)).collect();
        let train = |device: Option<&Arc<dyn Device>>| {
            let (mut network, mut optimizer) =
                (start.clone(), Optimizer::new(rule, max_norm, &start));
            network.move_to(device);
            optimizer.move_to(device);
            let (mut workspace, mut norms) = (Workspace::default(), Vec::new());
            for batch in &batches {
                let (_, gradient) = batch.pass(&network, &mut workspace);
                norms.extend(optimizer.step(&mut network, &gradient, -0.5, 0.003));
            }
            (
                network,
                norms
                    .into_iter()
                    .chain(optimizer.synchronize())
                    .map(|norm| norm as f32)
                    .collect::<Vec<_>>(),
            )
        };
        let (wanted, found) = (train(None), train(Some(&gpu)));
        assert_close(&found.1, &wanted.1, 1e-4, &architecture);
        assert_close_layers(&start, found.0.parameters(), wanted.0.parameters(), 1e-4);
        assert_ne!(found.0, start);
        assert_eq!(found, train(Some(&gpu)));
    }
}

#[test]
fn noise_averaging_and_rescaling_agree() {
    let Some(gpu) = gpu() else { return };
    for seed in 0..8 {
        let rng = &mut Rng::seed_from_u64(seed);
        let architecture = any_architecture(rng);
        let [one, other] =
            [(); 2].map(|()| Network::new(&architecture.to_graph().unwrap(), || rng.random()));
        let stir = |mut one: Network, other: Network| {
            let (mut noise, mut result, rng) =
                (one.zeros(), one.zeros(), &mut Rng::seed_from_u64(seed));
            one.fill_with_outer_products(&mut noise, || rng.random());
            one.polyak_update(&other, 0.3);
            one.rescale_outputs(1.5, |output| output as f32 / 100.0);
            noise.multiply(one.parameters());
            result.assign_product_sum(one.parameters(), other.parameters(), &noise);
            result
        };
        let found = stir(moved(&one, &gpu), moved(&other, &gpu));
        assert_close_layers(&one, &found, &stir(one.clone(), other), 1e-5);
    }
}

#[test]
fn a_gradient_that_is_not_finite_changes_nothing() {
    let Some(gpu) = gpu() else { return };
    let start = Network::new(&Architecture::dense(2, &[], 1).to_graph().unwrap(), || 0.7);
    let (mut network, mut workspace, mut gradient) =
        (moved(&start, &gpu), Workspace::default(), ParameterBuffer::default());
    let (inputs, mut optimizer) =
        ([1.0, 2.0].as_slice().into(), Optimizer::new(RULES[3], 1.0, &network));
    network.forward(inputs, &mut workspace);
    network.backward(inputs, &[f32::NAN], &mut workspace, &mut gradient);
    optimizer.step(&mut network, &gradient, 1.0, 0.1);
    assert!(optimizer.synchronize().unwrap().is_nan());
    assert_eq!(network, start);
}

#[test]
fn a_nan_of_either_sign_passes_each_relu() {
    let Some(gpu) = gpu() else { return };
    for layer_norm in [false, true] {
        let architecture = Architecture { layer_norm, ..Architecture::dense(1, &[3, 3], 1) };
        let network = moved(&Network::new(&architecture.to_graph().unwrap(), || 0.7), &gpu);
        let (inputs, mut workspace) = ([f32::NAN, -f32::NAN, -9.0], Workspace::default());
        let outputs = network.forward(inputs[..].into(), &mut workspace);
        assert_eq!(Vec::from_iter(outputs.iter().map(|x| x.is_nan())), [true, true, false]);
    }
}

#[test]
fn the_self_test_passes_until_the_gpu_is_lost() {
    let Ok(gpu) = Gpu::open().map(Arc::new).inspect_err(|why| skip(why)) else { return };
    assert_eq!(self_test(&(gpu.clone() as _)), Ok(()));
    gpu.close();
    assert!(self_test(&(gpu as _)).unwrap_err().contains("failed its self-test"));
}

#[test]
fn too_large_an_array_is_a_failure_that_names_its_size() {
    let Ok(gpu) = open().inspect_err(|why| skip(why)) else { return };
    let network = moved(
        &Network::new(&Architecture::dense(1, &[65_536], 1).to_graph().unwrap(), || 0.7),
        &gpu,
    );
    let inputs = vec![0.0; 20_000];
    assert!(network.forward(inputs[..].into(), &mut Workspace::default())[0].is_nan());
    assert!(gpu.failure().unwrap().contains("one needs 5000 MiB"));
}
