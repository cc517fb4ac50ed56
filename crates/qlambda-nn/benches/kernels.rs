//! A hidden layer beside faer's matrix product: `cargo bench -p qlambda-nn --features faer`.
//!
//! Our time also holds the copy of the input, the bias, the ReLU and a readout of one output.
//! Rates count the multiplications that zeros let us skip.

use std::{hint::black_box, time::Instant};

use faer::{Accum, Mat, Par, linalg::matmul::matmul};
use qlambda_nn::{Architecture, Network, Workspace};
use rand::{RngExt, SeedableRng};

const SHAPES: [[usize; 3]; 6] =
    [[1, 64, 64], [32, 64, 64], [64, 256, 256], [32, 1024, 128], [32, 3136, 512], [2592, 512, 64]];

fn gigaflops([m, k, n]: [usize; 3], mut work: impl FnMut()) -> f64 {
    let (flops, repeats) = (2 * m * k * n, (2_000_000_000 / (m * k * n)).max(1));
    let start = Instant::now();
    (0..repeats).for_each(|_| work());
    (flops * repeats) as f64 / start.elapsed().as_nanos() as f64
}

fn main() {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    println!("| m × k × n | faer | dense input | input after a ReLU |\n|---|---|---|---|");
    for shape @ [m, k, n] in SHAPES {
        let (left, right) = (
            Mat::from_fn(m, k, |_, _| rng.random::<f32>()),
            Mat::from_fn(k, n, |_, _| rng.random::<f32>()),
        );
        let mut product = Mat::zeros(m, n);
        let peer = gigaflops(shape, || {
            matmul(black_box(&mut product), Accum::Replace, &left, &right, 1.0, Par::Seq)
        });
        let (network, mut workspace) = (
            Network::new(&Architecture::dense(k, &[n], 1).to_graph().unwrap(), || rng.random()),
            Workspace::default(),
        );
        let [dense, sparse] = [f32::MIN, 0.0].map(|floor| {
            let input: Vec<f32> =
                (0..m * k).map(|_| rng.random_range(-1.0f32..1.0).max(floor)).collect();
            gigaflops(shape, || _ = black_box(network.forward(input[..].into(), &mut workspace)))
        });
        println!("| {m} × {k} × {n} | {peer:.0} | {dense:.0} | {sparse:.0} |");
    }
}
