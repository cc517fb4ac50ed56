//! Graphs that are written node by node, and what is saved of a network.

use qlambda_nn::{
    Architecture, Convolution, Graph, Image, Inputs, Isa, NamedArray, Network, Node, Op, Optimizer,
    Rule, Tower, Wanted, Workspace,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const IMAGE: Image =
    Image { planes: 1, height: 3, width: 3, depth: 1, is_float: false, scale: 1.0 };
const FILTERS: Convolution = Convolution { channels: 3, kernel: 2, stride: 1 };

fn graph(ops: &[(Op, &[usize])]) -> Result<Graph, qlambda_nn::Error> {
    let node = |(index, &(op, inputs)): (usize, &(Op, &[usize]))| Node {
        name: format!("n{index}"),
        op,
        inputs: inputs.to_vec(),
    };
    Graph::new(ops.iter().enumerate().map(node).collect())
}

fn mixed_graph() -> Graph {
    let towers = vec![Tower { image: IMAGE, convolutions: vec![FILTERS] }];
    Architecture { towers, ..Architecture::dense(2, &[5], 2) }.to_graph().unwrap()
}

#[test]
fn features_are_joined_in_the_order_of_the_concatenation() {
    let (image, sum) =
        (Op::Image(IMAGE), Op::Convolution(Convolution { channels: 1, kernel: 3, stride: 1 }));
    let graph = graph(&[
        (Op::Vector(1), &[]),
        (image, &[]),
        (sum, &[1]),
        (Op::Relu, &[2]),
        (Op::Flatten, &[3]),
        (image, &[]),
        (sum, &[5]),
        (Op::Relu, &[6]),
        (Op::Flatten, &[7]),
        (Op::Concat, &[8, 4, 0]),
        (Op::Dense(1), &[9]),
    ])
    .unwrap();
    let mut arrays = Network::new(&graph, || 0.5).to_arrays();
    arrays[0].values.fill(1.0);
    arrays[2].values.fill(1.0);
    assert_eq!((arrays[4].name.as_str(), &arrays[4].shape[..]), ("n10.weight", &[1, 3][..]));
    arrays[4].values = vec![1000.0, 10.0, 1.0];
    let inputs =
        Inputs { vectors: &[7.0], pixels: &[[1; 9], [2; 9]].concat(), ..Inputs::default() };
    let network = Network::from_arrays(&graph, &arrays).unwrap();
    assert_eq!(network.forward(inputs, &mut Workspace::default()), [18_097.0]);
}

#[test]
fn the_gradient_of_the_input_vector_matches_finite_differences() {
    let normalized = Architecture { layer_norm: true, ..Architecture::dense(2, &[70, 9], 2) };
    let plain =
        [normalized, Architecture::dense(2, &[], 2)].map(|sizes| (sizes.to_graph().unwrap(), 0));
    let mut rng = Pcg64::seed_from_u64(0);
    for (graph, bytes) in plain.into_iter().chain([(mixed_graph(), 18)]) {
        let (network, pixels) = (Network::new(&graph, || rng.random()), vec![1; bytes]);
        let (vectors, weights) = ([0.3, 0.0, -0.8, 0.5], [1.0, -2.0, 0.5, 3.0]);
        let (mut workspace, mut gradient) = (Workspace::default(), Vec::new());
        let inputs = Inputs { vectors: &vectors, pixels: &pixels, ..Inputs::default() };
        network.forward(inputs, &mut workspace);
        network.backward(inputs, &weights, &mut workspace, &mut network.zeros());
        network.input_gradient(&mut workspace, &mut gradient);
        assert_eq!(gradient.len(), vectors.len());
        for (at, slope) in gradient.into_iter().enumerate() {
            let [above, below] = [5e-4, -5e-4].map(|shift| {
                let mut moved = vectors;
                moved[at] += shift;
                let outputs = network.forward(Inputs { vectors: &moved, ..inputs }, &mut workspace);
                outputs.iter().zip(weights).map(|(output, weight)| output * weight).sum::<f32>()
            });
            assert!(((above - below) / 1e-3 - slope).abs() < 5e-3, "{at}: {slope}");
        }
    }
}

#[test]
fn wanted_outputs_have_the_bits_of_a_whole_pass() {
    let (mut rng, groups) = (Pcg64::seed_from_u64(0), [2, 0, 1, 2, 2, 0]);
    let vectors = Vec::from_iter((0..3 * groups.len()).map(|_| rng.random()));
    for (isa, width) in
        Isa::available().into_iter().flat_map(|isa| [1, 4, 7, 51].map(|width| (isa, width)))
    {
        let graph = Architecture::dense(3, &[70], 3 * width).to_graph().unwrap();
        let (network, workspace) =
            (Network::new(&graph, || rng.random()), &mut Workspace::with_isa(isa));
        let all = network.forward(vectors[..].into(), workspace).to_vec();
        let wanted = Some(Wanted { groups: &groups, width });
        let some = network.forward(Inputs { wanted, ..vectors[..].into() }, workspace);
        for (row, group) in groups.into_iter().enumerate() {
            let first = (3 * row + group) * width;
            assert_eq!(some[first..][..width], all[first..][..width]);
        }
    }
}

#[test]
fn a_graph_that_cannot_run_is_an_error_that_names_the_node() {
    let (vector, dense) = ((Op::Vector(2), &[][..]), Op::Dense(2));
    let wide = Op::Convolution(Convolution { kernel: 4, ..FILTERS });
    for (ops, fault) in [
        (&[][..], "must end in a dense layer"),
        (&[vector, (dense, &[0]), (Op::Relu, &[1])], "must end in a dense layer"),
        (&[vector, (dense, &[1])], "`n1` reads a node that is not before it"),
        (&[vector, (Op::Dense(0), &[0])], "`n1` would be empty"),
        (&[vector, (Op::Dense(usize::MAX), &[0])], "`n1` needs too large an array"),
        (
            &[(Op::Image(IMAGE), &[]), (wide, &[0])],
            "`n1` cannot take inputs of the shapes [[3, 3, 1]]",
        ),
        (&[vector, (dense, &[0]), (dense, &[1])], "`n2` has no kernel"),
        (&[vector, (Op::Concat, &[0, 0])], "`n1` reads a result that is read twice"),
        (&[vector, vector, (dense, &[1])], "`n0` is read by no other"),
    ] {
        let error = graph(ops).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn any_list_of_nodes_is_refused_or_runs() {
    let (rng, mut accepted) = (&mut Pcg64::seed_from_u64(0), 0);
    let towers = vec![Tower { image: IMAGE, convolutions: vec![FILTERS; 2] }; 2];
    let architecture = Architecture { towers, layer_norm: true, ..Architecture::dense(2, &[4], 2) };
    let valid = architecture.to_graph().unwrap();
    for _ in 0..20_000 {
        let mut nodes = valid.nodes().to_vec();
        for _ in 0..rng.random_range(1..4) {
            let [one, other] = [(); 2].map(|()| rng.random_range(0..nodes.len()));
            match rng.random_range(0..4) {
                0 => nodes[one].op = nodes[other].op,
                1 => nodes[one].inputs.reverse(),
                2 => {
                    // Moves a node, and keeps what each reads.
                    nodes.swap(one, other);
                    let swapped = |at| {
                        if at == one {
                            other
                        } else if at == other {
                            one
                        } else {
                            at
                        }
                    };
                    nodes
                        .iter_mut()
                        .flat_map(|node| &mut node.inputs)
                        .for_each(|at| *at = swapped(*at));
                }
                _ => nodes[one].inputs = vec![other],
            }
        }
        let Some(graph) = Graph::new(nodes).ok().filter(|graph| *graph != valid) else { continue };
        let network = Network::new(&graph, || rng.random());
        let (mut workspace, mut gradient) = (Workspace::default(), network.zeros());
        let inputs = Inputs { vectors: &[1.0; 2], pixels: &[3; 18], ..Inputs::default() };
        let outputs = network.forward(inputs, &mut workspace).to_vec();
        network.backward(inputs, &outputs, &mut workspace, &mut gradient);
        assert!(outputs.len() == graph.outputs() && gradient.is_finite());
        accepted += 1;
    }
    assert!(accepted > 50, "{accepted}");
}

#[test]
fn a_graph_is_checked_when_it_is_read() {
    let text = serde_json::to_string(&mixed_graph()).unwrap();
    assert_eq!(serde_json::from_str::<Graph>(&text).unwrap(), mixed_graph());
    for (old, new, fault) in [
        ("\"stride\":1", "\"stride\":0", "`0` cannot take inputs"),
        ("\"name\":\"1\"", "\"name\":\"0\"", "`0` has the name of another"),
    ] {
        let error = serde_json::from_str::<Graph>(&text.replace(old, new)).unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn arrays_must_be_exactly_those_of_the_graph() {
    let graph = mixed_graph();
    let arrays = Network::new(&graph, || 0.7).to_arrays();
    let fault = |change: fn(&mut Vec<NamedArray>)| {
        let mut arrays = arrays.clone();
        change(&mut arrays);
        graph.buffer_from_arrays(&arrays).err().map(|error| error.to_string())
    };
    assert_eq!(fault(|arrays| arrays.reverse()), None);
    assert!(
        fault(|arrays| arrays[2].shape.reverse()).unwrap().contains("`1.weight` of shape [5, 14]")
    );
    assert!(fault(|arrays| arrays[0].values.truncate(1)).unwrap().contains("[3, 1, 2, 2]"));
    assert!(fault(|arrays| arrays.truncate(5)).unwrap().contains("`2.bias`"));
    assert!(fault(|arrays| arrays.push(arrays[0].clone())).unwrap().contains("6 arrays, not 7"));
}

/// The noise is not zero in the padding of the three channels, which the arrays leave out.
#[test]
fn noisy_training_goes_on_from_named_arrays_with_the_same_bits() {
    let graph = mixed_graph();
    let inputs = Inputs {
        wanted: None,
        groups: &[],
        sequences: &[],
        states: &[],
        vectors: &[0.3, -1.0],
        pixels: &[1, 0, 2, 0, 3, 1, 0, 0, 2],
        standardization: None,
    };
    let train = |rule, reloads: bool| {
        let rng = &mut Pcg64::seed_from_u64(0);
        let mut network = Network::new(&graph, || rng.random());
        let (mut optimizer, mut noise) = (Optimizer::new(rule, 1.0, &network), network.zeros());
        let (mut workspace, mut gradient) = (Workspace::default(), network.zeros());
        for _ in 0..5 {
            network.fill_with_outer_products(&mut noise, || rng.random_range(-1.0..1.0));
            if reloads {
                let state = optimizer.state(&graph);
                network = Network::from_arrays(&graph, &network.to_arrays()).unwrap();
                noise = graph.buffer_from_arrays(&graph.to_arrays(&noise)).unwrap();
                optimizer = Optimizer::new(rule, 1.0, &network);
                optimizer.load_state(&graph, &state).unwrap();
            }
            network.forward(inputs, &mut workspace);
            network.backward(inputs, &[1.0, -2.0], &mut workspace, &mut gradient);
            gradient.multiply(&noise);
            optimizer.step(&mut network, &gradient, 1.0, 0.1);
        }
        (network, optimizer.state(&graph))
    };
    let (epsilon, adam) = (1e-3, Rule::Adam { epsilon: 1e-3 });
    for rule in [Rule::Sgd, Rule::RmsProp { epsilon }, Rule::CenteredRmsProp { epsilon }, adam] {
        assert_eq!(train(rule, true), train(rule, false));
    }
    let (network, state) = train(adam, false);
    assert!(Optimizer::new(Rule::Sgd, 1.0, &network).load_state(&graph, &state).is_err());
}
