//! Compares one update on a device with the CPU's, so that a faulty driver trains nothing.

use std::sync::Arc;

use qlambda_nn::{
    Architecture, Convolution, Image, Inputs, Network, Optimizer, Rule, Tower, Workspace,
    device::Device,
};

const ROWS: usize = 5;
/// As a share of an array's largest number. Rounding alone gives about a hundredth of this.
const TOLERANCE: f32 = 1e-3;

/// Updates a small network with every kind of layer on `device` and on the CPU, and says where they
/// disagree.
pub fn self_test(device: &Arc<dyn Device>) -> Result<(), String> {
    let (expected, found) = (update(None), update(Some(device)));
    let fault = device.failure().or_else(|| disagreement(&expected, &found));
    fault.map_or(Ok(()), |fault| Err(format!("{} failed its self-test: {fault}", device.name())))
}

/// The outputs, the gradient, and the change of the parameters.
fn update(device: Option<&Arc<dyn Device>>) -> [Vec<f32>; 3] {
    let image = Image { planes: 2, height: 9, width: 8, depth: 1, is_float: false, scale: 0.01 };
    let convolutions = [(5, 3, 2), (18, 2, 1)].map(|(channels, kernel, stride)| Convolution {
        channels,
        kernel,
        stride,
    });
    let towers = vec![Tower { image, convolutions: convolutions.into() }];
    let architecture =
        Architecture { towers, layer_norm: true, ..Architecture::dense(3, &[70], 4) };
    let graph = architecture.to_graph().expect("its layers fit");
    // A linear congruential generator, with the constants of Numerical Recipes.
    let mut state = 1u32;
    let mut uniform = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        state as f32 / u32::MAX as f32
    };
    let mut network = Network::new(&graph, &mut uniform);
    let pixels = Vec::from_iter((0..ROWS * image.bytes()).map(|_| (255.0 * uniform()) as u8));
    let vectors = Vec::from_iter((0..ROWS * 3).map(|_| uniform()));
    let inputs = Inputs { vectors: &vectors, pixels: &pixels, ..Inputs::default() };

    network.move_to(device);
    let (mut workspace, mut gradient) = (Workspace::default(), network.zeros());
    let outputs = network.forward(inputs, &mut workspace).to_vec();
    network.backward(inputs, &outputs, &mut workspace, &mut gradient);
    let mut change = network.parameters().clone();
    let mut optimizer = Optimizer::new(Rule::Adam { epsilon: 0.01 }, 1.0, &network);
    optimizer.step(&mut network, &gradient, 1.0, 0.1);
    change.mix(-1.0, network.parameters(), 1.0);
    let [gradient, change] = [gradient, change].map(|buffer| {
        graph.to_arrays(&buffer).into_iter().flat_map(|array| array.values).collect()
    });
    [outputs, gradient, change]
}

fn disagreement(expected: &[Vec<f32>; 3], found: &[Vec<f32>; 3]) -> Option<String> {
    let mut arrays = ["forward pass", "gradient", "step"].iter().zip(expected).zip(found);
    arrays.find_map(|((name, expected), found)| {
        let allowed = TOLERANCE * expected.iter().fold(0.0, |size: f32, x| size.max(x.abs()));
        let agrees = expected.iter().zip(found).all(|(cpu, gpu)| (cpu - gpu).abs() <= allowed);
        (!agrees).then(|| format!("its {name} differs from the CPU's; try another driver"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_number_is_found() {
        let expected = update(None);
        assert_eq!(disagreement(&expected, &expected), None);
        for (array, error, name) in
            [(0, 0.01, "forward"), (1, f32::NAN, "gradient"), (2, 0.001, "step")]
        {
            let mut found = expected.clone();
            found[array][7] += error;
            assert!(disagreement(&expected, &found).unwrap().contains(name));
        }
    }
}
