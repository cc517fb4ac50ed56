//! A multilayer perceptron.

use serde::{Deserialize, Serialize};

use crate::{
    floats::Floats,
    isa::Isa,
    kernel::{Kernels, Normalized},
    layer::{Kind, Layer},
    matrix::Matrix,
};

/// Fully connected layers with a ReLU after all but the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Network {
    layers: Vec<Layer>,
    layer_norm: bool,
    pub(crate) parameters: Floats,
}

/// One layer's share of a [`Floats`], in the order that PyTorch's `Linear` uses.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerValues {
    /// One row of weights for each output.
    pub weights: Vec<f32>,
    /// One bias for each output.
    pub biases: Vec<f32>,
}

/// The memory that passes through a network need. It stops growing once it has seen the largest
/// batch, and holds the last forward pass for [`Network::backward`].
#[derive(Clone, Debug, Default)]
pub struct Workspace {
    kernels: Kernels,
    /// The input of each layer.
    activations: Vec<Matrix>,
    normalized: Vec<Normalized>,
    output: Vec<f32>,
    deltas: [Matrix; 2],
}

impl Workspace {
    /// A workspace that computes with `isa` instead of the default.
    pub fn with_isa(isa: Isa) -> Self {
        Self { kernels: Kernels::new(isa), ..Self::default() }
    }
}

impl Network {
    /// Draws each parameter uniformly within ±1/√(the layer's inputs), as PyTorch does.
    /// `uniform` gives numbers between 0 and 1.
    ///
    /// # Panics
    ///
    /// If a layer would have no inputs or no outputs.
    pub fn new(
        inputs: usize,
        hidden: &[usize],
        outputs: usize,
        mut uniform: impl FnMut() -> f32,
    ) -> Self {
        let widths: Vec<usize> = [&[inputs], hidden, &[outputs]].concat();
        let layers = widths.windows(2).map(|pair| {
            let bound = 1.0 / (pair[0] as f32).sqrt();
            let mut draw = |count| (0..count).map(|_| (2.0 * uniform() - 1.0) * bound).collect();
            LayerValues { weights: draw(pair[0] * pair[1]), biases: draw(pair[1]) }
        });
        Self::from_layers(&layers.collect::<Vec<_>>()).expect("every layer has some width")
    }

    /// A network with the given parameters, or `None` if their sizes do not fit together.
    pub fn from_layers(values: &[LayerValues]) -> Option<Self> {
        let mut inputs = values.first()?.weights.len().checked_div(values[0].biases.len())?;
        let (mut layers, mut offset) = (Vec::new(), 0);
        for (index, LayerValues { weights, biases }) in values.iter().enumerate() {
            if weights.is_empty() || weights.len() != inputs * biases.len() {
                return None;
            }
            let kind = if index + 1 < values.len() { Kind::Hidden } else { Kind::Readout };
            let layer = Layer { kind, inputs, outputs: biases.len(), offset };
            (inputs, offset) = (layer.outputs, layer.bias_span().end);
            layers.push(layer);
        }
        let mut parameters = Floats::zeros(offset);
        let stored: &mut [f32] = bytemuck::cast_slice_mut(&mut parameters.lines);
        for (layer, values) in layers.iter().zip(values) {
            layer.weight_positions().zip(&values.weights).for_each(|(at, &w)| stored[at] = w);
            stored[layer.bias_positions()].copy_from_slice(&values.biases);
        }
        Some(Self { layers, layer_norm: false, parameters })
    }

    /// Chooses whether each hidden layer's sums are standardised before its ReLU.
    pub fn with_layer_norm(self, layer_norm: bool) -> Self {
        Self { layer_norm, ..self }
    }

    /// Whether each hidden layer's sums are standardised before its ReLU.
    pub fn has_layer_norm(&self) -> bool {
        self.layer_norm
    }

    /// Splits this network's parameters, or a gradient of them, into layers.
    pub fn to_layers(&self, floats: &Floats) -> Vec<LayerValues> {
        let stored: &[f32] = bytemuck::cast_slice(&floats.lines);
        let values = |layer: &Layer| LayerValues {
            weights: layer.weight_positions().map(|at| stored[at]).collect(),
            biases: stored[layer.bias_positions()].to_vec(),
        };
        self.layers.iter().map(values).collect()
    }

    /// Numbers in one row of input.
    pub fn inputs(&self) -> usize {
        self.layers[0].inputs
    }

    /// Numbers in one row of output.
    pub fn outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].outputs
    }

    /// All weights and biases.
    pub fn parameters(&self) -> &Floats {
        &self.parameters
    }

    /// All weights and biases, to change. Whatever is added to them must have this shape.
    pub fn parameters_mut(&mut self) -> &mut Floats {
        &mut self.parameters
    }

    /// The width of the input, of each hidden layer, and of the output.
    pub fn widths(&self) -> Vec<usize> {
        self.layers.iter().map(|layer| layer.inputs).chain([self.outputs()]).collect()
    }

    /// Changes the last layer, so that each output becomes `factor` times itself plus its `shift`.
    pub fn rescale_outputs(&mut self, factor: f32, shift: impl Fn(usize) -> f32) {
        let last = self.layers[self.layers.len() - 1];
        let stored: &mut [f32] = bytemuck::cast_slice_mut(&mut self.parameters.lines);
        stored[last.offset * crate::floats::LANES..]
            .iter_mut()
            .for_each(|parameter| *parameter *= factor);
        stored[last.bias_positions()]
            .iter_mut()
            .enumerate()
            .for_each(|(output, bias)| *bias += shift(output));
    }

    /// Fills each layer's weights in `floats` with the products of one `draw` for each input and
    /// one for each output, and its biases with the latter.
    pub fn fill_with_outer_products(&self, floats: &mut Floats, mut draw: impl FnMut() -> f32) {
        self.layers
            .iter()
            .for_each(|layer| layer.fill_with_outer_product(&mut floats.lines, &mut draw));
    }

    /// A zero for each parameter.
    pub fn zeros(&self) -> Floats {
        Floats::zeros(self.parameters.lines.len())
    }

    /// Moves the parameters the share `tau` of the way to those of `other`, a network of the
    /// same shape.
    pub fn approach(&mut self, other: &Self, tau: f32) {
        if tau == 1.0 {
            self.parameters.lines.copy_from_slice(&other.parameters.lines);
        } else {
            self.parameters.mix(1.0 - tau, &other.parameters, tau);
        }
    }

    /// The outputs for a batch of inputs, both row after row. A row's result does not depend on
    /// the other rows.
    pub fn forward<'w>(&self, input: &[f32], workspace: &'w mut Workspace) -> &'w [f32] {
        let Workspace { kernels, activations, normalized, output, .. } = workspace;
        let (parameters, last) = (&self.parameters.lines, self.layers.len() - 1);
        activations.resize_with(self.layers.len(), Matrix::default);
        normalized.resize_with(if self.layer_norm { last } else { 0 }, Normalized::default);
        activations[0].assign(input, self.inputs());
        for (index, layer) in self.layers[..last].iter().enumerate() {
            let (done, rest) = activations.split_at_mut(index + 1);
            layer.forward_hidden(
                kernels,
                parameters,
                done[index].view(),
                normalized.get_mut(index),
                &mut rest[0],
            );
        }
        self.layers[last].forward_readout(kernels, parameters, activations[last].view(), output);
        output
    }

    /// Overwrites `gradient` with the gradient of `Σ output_gradient · output`, for the outputs
    /// of the last [`forward`](Self::forward) pass in `workspace`.
    pub fn backward(
        &self,
        output_gradient: &[f32],
        workspace: &mut Workspace,
        gradient: &mut Floats,
    ) {
        let Workspace { kernels, activations, normalized, output, deltas: [delta, earlier] } =
            workspace;
        assert_eq!(output_gradient.len(), output.len(), "one gradient for each output");
        let (mut delta, mut earlier) = (delta, earlier);
        gradient.lines.resize(self.parameters.lines.len(), Default::default());
        delta.assign(output_gradient, self.outputs());
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let input = activations[index].view();
            layer.parameter_gradient(kernels, input, delta.view(), &mut gradient.lines);
            if index > 0 {
                layer.propagate(kernels, &self.parameters.lines, input, delta.view(), earlier);
                if let Some(state) = normalized.get(index - 1) {
                    kernels.normalize_backward(state, earlier);
                }
                (delta, earlier) = (earlier, delta);
            }
        }
    }
}
