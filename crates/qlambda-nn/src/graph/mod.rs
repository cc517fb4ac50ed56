//! A network as a graph of operations, which is checked and lowered once.

mod architecture;
mod arrays;
mod lower;
mod op;
mod units;

use std::{collections::HashSet, sync::Arc};

pub use architecture::{Architecture, Branch, Tower};
pub use arrays::NamedArray;
pub use op::{Convolution, Image, Node, Op, pooled_columns};
use serde::{Deserialize, Serialize};
pub use units::Units;

use crate::{Error, program::Program};

/// More numbers than any memory holds in one array, and so few that no sum of sizes overflows.
const MAX_ELEMENTS: u64 = 1 << 36;

/// What a network computes, without its parameters: nodes in the order of a forward pass, the last
/// of which is the output. Every `Graph` can be run. Clones share their memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Node>", into = "Vec<Node>")]
pub struct Graph(Arc<Checked>);

#[derive(Debug, PartialEq)]
struct Checked {
    nodes: Vec<Node>,
    /// Of each node's result.
    shapes: Vec<Vec<usize>>,
    /// Each node that has weights, and their shape. These are the nodes of the program's steps.
    layers: Vec<(usize, Vec<usize>)>,
    program: Program,
}

/// The size of a dense layer or a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerSize {
    /// Inputs to each sum.
    pub inputs: usize,
    /// Units or filters.
    pub outputs: usize,
    /// Places at which it is applied; 1 for a dense layer.
    pub positions: usize,
}

impl Graph {
    /// Infers the shapes and lowers the nodes to steps, or names the first node for which it cannot.
    pub fn new(nodes: Vec<Node>) -> Result<Self, Error> {
        let (mut shapes, mut layers, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for (index, node) in nodes.iter().enumerate() {
            let inputs = node.inputs.iter().map(|&input| shapes.get(input).map(Vec::as_slice));
            let inputs: Option<Vec<_>> = inputs.collect();
            let inputs = inputs.ok_or_else(|| node.error("reads a node that is not before it"))?;
            let misfit = || node.error(format!("cannot take inputs of the shapes {inputs:?}"));
            let shape = node.op.output_shape(&inputs).ok_or_else(misfit)?;
            let weights = node.op.weight_shape(&inputs);
            for sizes in weights.iter().chain([&shape]) {
                match sizes.iter().fold(1, |count: u64, &size| count.saturating_mul(size as u64)) {
                    0 => return Err(node.error("would be empty")),
                    1..=MAX_ELEMENTS => {}
                    _ => return Err(node.error(format!("needs too large an array, {sizes:?}"))),
                }
            }
            if !names.insert(&node.name) {
                return Err(node.error("has the name of another"));
            }
            shapes.push(shape);
            layers.extend(weights.map(|weights| (index, weights)));
        }
        let program = lower::lower(&nodes, &shapes)?;
        Ok(Self(Arc::new(Checked { nodes, shapes, layers, program })))
    }

    /// Its nodes, in the order of a forward pass.
    pub fn nodes(&self) -> &[Node] {
        &self.0.nodes
    }

    /// The shape of a node's result for one row: `[width]` or `[height, width, channels]`.
    pub fn shape(&self, node: usize) -> &[usize] {
        &self.0.shapes[node]
    }

    /// The width of its output, or of all its branches together.
    pub fn outputs(&self) -> usize {
        self.program().readouts().map(|step| step.outputs).sum()
    }

    /// The width of its recurrence's state; 0 if it has none.
    pub fn state_width(&self) -> usize {
        2 * self.program().units.cos.len()
    }

    /// Whether a [`Device`](crate::device::Device) has kernels for all its operations.
    pub fn runs_on_devices(&self) -> bool {
        !self.nodes().iter().any(|node| matches!(node.op, Op::Pool { .. } | Op::Branch(_)))
    }

    /// The operations that read no other node: its images in their order, and its vector.
    pub fn inputs(&self) -> impl Iterator<Item = Op> {
        self.nodes().iter().filter(|node| node.inputs.is_empty()).map(|node| node.op)
    }

    /// The size of each node that has weights.
    pub fn layer_sizes(&self) -> impl Iterator<Item = LayerSize> {
        self.0.layers.iter().map(|(node, weights)| LayerSize {
            inputs: weights[1..].iter().product(),
            outputs: weights[0],
            positions: self.shape(*node).iter().rev().skip(1).product(),
        })
    }

    pub(crate) fn program(&self) -> &Program {
        &self.0.program
    }
}

impl Node {
    fn error(&self, fault: impl std::fmt::Display) -> Error {
        Error(format!("the network's node `{}` {fault}", self.name))
    }
}

impl TryFrom<Vec<Node>> for Graph {
    type Error = Error;

    fn try_from(nodes: Vec<Node>) -> Result<Self, Error> {
        Self::new(nodes)
    }
}

impl From<Graph> for Vec<Node> {
    fn from(graph: Graph) -> Self {
        graph.nodes().to_vec()
    }
}
