//! Builds the usual graph: convolutions for each image, and then dense layers.

use super::{Convolution, Graph, Image, Node, Op};
use crate::Error;

/// The sizes of a network with a ReLU after each layer but the last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Architecture {
    /// One for each image of an input.
    pub towers: Vec<Tower>,
    /// The width of the input vector, which follows the towers' flattened outputs; 0 for none.
    pub vector_width: usize,
    /// The widths of the hidden dense layers.
    pub hidden: Vec<usize>,
    /// The hidden layer that an [`Op::Pool`] follows, and whether that keeps the rows.
    pub pool: Option<(usize, bool)>,
    /// The hidden layer after which, and after any pooling, a recurrence of this width runs. A dense layer
    /// on its state is added to that hidden layer's result.
    pub recurrence: Option<(usize, usize)>,
    /// The width of the output, or with `branches` of the first of them.
    pub outputs: usize,
    /// With `branches`, the features that the caller gives before the first; 0 for none.
    pub given: usize,
    /// Further outputs, each of which sees the choices that were made from those before.
    pub branches: Vec<Branch>,
    /// Whether a layer norm comes before each ReLU.
    pub layer_norm: bool,
}

/// An image, and the convolutions that it passes through.
#[derive(Clone, Debug, PartialEq)]
pub struct Tower {
    /// How the image is stored.
    pub image: Image,
    /// At least one.
    pub convolutions: Vec<Convolution>,
}

/// One of several outputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    /// Its width.
    pub outputs: usize,
    /// The numbers that tell later branches what was chosen from it.
    pub features: usize,
}

impl Architecture {
    /// Dense layers only.
    pub fn dense(vector_width: usize, hidden: &[usize], outputs: usize) -> Self {
        Self { vector_width, hidden: hidden.to_vec(), outputs, ..Self::default() }
    }

    /// Its graph. The layers are named `0`, `1` and so on: each tower's, and then the dense ones.
    pub fn to_graph(&self) -> Result<Graph, Error> {
        let (mut nodes, mut features, mut layers) = (Vec::new(), Vec::new(), 0);
        let mut add_hidden = |nodes: &mut Vec<Node>, op| {
            let name = layers.to_string();
            layers += 1;
            append(nodes, name.clone(), op);
            if self.layer_norm {
                append(nodes, format!("{name}.norm"), Op::LayerNorm);
            }
            append(nodes, format!("{name}.relu"), Op::Relu);
        };
        for (index, Tower { image, convolutions }) in self.towers.iter().enumerate() {
            let name = format!("image{index}");
            nodes.push(Node { name: name.clone(), op: Op::Image(*image), inputs: vec![] });
            convolutions.iter().for_each(|&layer| add_hidden(&mut nodes, Op::Convolution(layer)));
            append(&mut nodes, format!("{name}.flatten"), Op::Flatten);
            features.push(nodes.len() - 1);
        }
        if self.vector_width > 0 {
            features.push(nodes.len());
            let op = Op::Vector(self.vector_width);
            nodes.push(Node { name: "vector".into(), op, inputs: vec![] });
        }
        if features.len() != 1 {
            nodes.push(Node { name: "features".into(), op: Op::Concat, inputs: features });
        }
        for (index, &width) in self.hidden.iter().enumerate() {
            add_hidden(&mut nodes, Op::Dense(width));
            if let Some((_, keeps_rows)) = self.pool.filter(|pool| pool.0 == index) {
                append(&mut nodes, "pool".into(), Op::Pool { keeps_rows });
            }
            if let Some((_, state_width)) = self.recurrence.filter(|after| after.0 == index) {
                let skipped = nodes.len() - 1;
                append(&mut nodes, "memory.write".into(), Op::Dense(state_width));
                append(&mut nodes, "memory".into(), Op::Recurrence);
                append(&mut nodes, "memory.read".into(), Op::Dense(width));
                let inputs = vec![skipped, nodes.len() - 1];
                nodes.push(Node { name: "memory.add".into(), op: Op::Add, inputs });
                append(&mut nodes, "memory.relu".into(), Op::Relu);
            }
        }
        if self.given > 0 {
            append(&mut nodes, "given".into(), Op::Condition(self.given));
        }
        let readout = if self.branches.is_empty() { Op::Dense } else { Op::Branch };
        append(&mut nodes, layers.to_string(), readout(self.outputs));
        for (index, &Branch { outputs, features }) in self.branches.iter().enumerate() {
            append(&mut nodes, format!("branch{index}"), Op::Branch(outputs));
            if index + 1 < self.branches.len() {
                append(&mut nodes, format!("condition{index}"), Op::Condition(features));
            }
        }
        Graph::new(nodes)
    }
}

/// Adds a node that reads the last one.
fn append(nodes: &mut Vec<Node>, name: String, op: Op) {
    nodes.push(Node { name, op, inputs: vec![nodes.len() - 1] });
}
