//! A network, and its two passes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    architecture::{Architecture, Inputs},
    device::{Change, Device, Handle, Promise, Remote},
    floats::{Floats, LANES},
    isa::Isa,
    kernel::{Epilogue, Kernels, Normalized},
    layer::{Kind, Layer},
    layout::Layout,
    matrix::{Matrix, Shape},
    tower::{Group, Pass, Place, Stages},
};

/// Convolutions and then dense layers, with a ReLU after all but the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Network {
    architecture: Architecture,
    towers: Vec<Stages>,
    /// Where the towers end.
    after_towers: Place,
    /// The dense ones.
    layers: Vec<Layer>,
    pub(crate) parameters: Floats,
}

/// One layer's share of a [`Floats`], in the order that PyTorch's `Linear` and `Conv2d` use.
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
    /// Those of each tower.
    groups: Vec<Vec<Group>>,
    /// The input of each dense layer.
    activations: Vec<Matrix>,
    normalized: Vec<Normalized>,
    output: Vec<f32>,
    deltas: [Matrix; 2],
    /// Takes the place of all but `output`, for networks of this architecture on a device.
    remote: Option<(Architecture, Remote)>,
}

impl Workspace {
    /// A workspace that computes with `isa` instead of the default.
    pub fn with_isa(isa: Isa) -> Self {
        Self { kernels: Kernels::new(isa), ..Self::default() }
    }

    fn on_device(&mut self, network: &Network, beside: &Remote) -> &Handle {
        let fits = |(architecture, own): &(Architecture, Remote)| {
            *architecture == network.architecture && Arc::ptr_eq(&own.device, &beside.device)
        };
        let own = self.remote.take().filter(fits).unwrap_or_else(|| {
            (network.architecture.clone(), beside.beside(beside.device.workspace(network.layout())))
        });
        &self.remote.insert(own).1.handle
    }
}

impl Network {
    /// Draws each parameter uniformly within ±1/√(the layer's inputs), as PyTorch does.
    /// `uniform` gives numbers between 0 and 1.
    ///
    /// # Panics
    ///
    /// If a layer would have no inputs or no outputs.
    pub fn new(architecture: &Architecture, mut uniform: impl FnMut() -> f32) -> Self {
        let sizes = architecture.layer_sizes().expect("every layer has some size");
        let layers = sizes.iter().map(|size| {
            let bound = 1.0 / (size.inputs as f32).sqrt();
            let mut draw = |count| (0..count).map(|_| (2.0 * uniform() - 1.0) * bound).collect();
            LayerValues { weights: draw(size.inputs * size.outputs), biases: draw(size.outputs) }
        });
        Self::from_layers(architecture, &layers.collect::<Vec<_>>()).expect("the sizes are its own")
    }

    /// A network with the given parameters, or `None` if they do not fit `architecture`.
    pub fn from_layers(architecture: &Architecture, values: &[LayerValues]) -> Option<Self> {
        let sizes = architecture.layer_sizes()?;
        let wanted =
            sizes.iter().map(|size| (size.inputs.saturating_mul(size.outputs), size.outputs));
        if !wanted.eq(values.iter().map(|layer| (layer.weights.len(), layer.biases.len()))) {
            return None;
        }
        let mut network = Self::of_zeros(architecture);
        let placed = network.placed_layers();
        let stored: &mut [f32] = bytemuck::cast_slice_mut(&mut network.parameters.lines);
        for ((layer, inputs), values) in placed.iter().zip(values) {
            layer.weight_positions(inputs).zip(&values.weights).for_each(|(at, &w)| stored[at] = w);
            stored[layer.bias_positions()].copy_from_slice(&values.biases);
        }
        Some(network)
    }

    fn of_zeros(architecture: &Architecture) -> Self {
        let (Architecture { towers, numbers, hidden, outputs, .. }, mut place) =
            (architecture, Place::default());
        let towers = towers.iter().map(|tower| Stages::new(tower, &mut place)).collect();
        let (mut inputs, mut offset) = (place.feature * LANES + numbers, place.parameter);
        let kinds = hidden.iter().map(|&width| (Kind::Hidden, width));
        let layers = kinds.chain([(Kind::Readout, *outputs)]).map(|(kind, outputs)| {
            let layer = Layer { kind, inputs, outputs, offset };
            (inputs, offset) = (outputs, layer.bias_span().end);
            layer
        });
        Self {
            architecture: architecture.clone(),
            towers,
            after_towers: place,
            layers: layers.collect(),
            parameters: Floats::zeros(offset),
        }
    }

    /// Each layer, and where each of its inputs is stored. The rest is padding.
    fn placed_layers(&self) -> Vec<(Layer, Vec<usize>)> {
        let features = self.towers.iter().flat_map(Stages::feature_columns);
        let first = features.chain(self.after_towers.feature * LANES..self.layers[0].inputs);
        let later = self.layers[1..].iter().map(|&layer| (layer, (0..layer.inputs).collect()));
        let convolutions = self.towers.iter().flat_map(Stages::layers);
        convolutions.chain([(self.layers[0], first.collect())]).chain(later).collect()
    }

    /// Splits this network's parameters, or a gradient of them, into layers.
    pub fn to_layers(&self, floats: &Floats) -> Vec<LayerValues> {
        let lines = floats.fetch();
        let stored: &[f32] = bytemuck::cast_slice(&lines);
        let values = |(layer, inputs): &(Layer, Vec<usize>)| LayerValues {
            weights: layer.weight_positions(inputs).map(|at| stored[at]).collect(),
            biases: stored[layer.bias_positions()].to_vec(),
        };
        self.placed_layers().iter().map(values).collect()
    }

    fn layout(&self) -> Layout {
        let Architecture { numbers, layer_norm, .. } = self.architecture;
        let mut layout = Layout {
            numbers,
            pixel_bytes: self.after_towers.byte,
            layer_norm,
            ..Layout::default()
        };
        let mut input = layout.add_map([1, 1], self.layers[0].inputs);
        self.towers.iter().for_each(|tower| tower.add_to(&mut layout));
        for layer in &self.layers {
            let output = layout.add_map([1, 1], layer.outputs);
            layout.layers.push(layer.layout(input, output));
            input = output;
        }
        layout
    }

    /// Moves its parameters to a device, or with none back to the host.
    pub fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        self.parameters.move_to(device);
    }

    /// The device that it is on, if any.
    pub fn device(&self) -> Option<&dyn Device> {
        self.parameters.remote().map(|remote| &*remote.device)
    }

    /// What it is made of.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// All weights and biases.
    pub fn parameters(&self) -> &Floats {
        &self.parameters
    }

    /// All weights and biases, to change. Whatever is added to them must have this shape.
    pub fn parameters_mut(&mut self) -> &mut Floats {
        &mut self.parameters
    }

    /// Changes the last layer, so that each output becomes `factor` times itself plus its `shift`.
    pub fn rescale_outputs(&mut self, factor: f32, shift: impl Fn(usize) -> f32) {
        let last = self.layers[self.layers.len() - 1];
        if self.device().is_some() {
            let (layout, shifts) = (self.layout(), Vec::from_iter((0..last.outputs).map(shift)));
            self.parameters.change(|| Change::RescaleOutputs(&layout, factor, &shifts));
            return;
        }
        let stored: &mut [f32] = bytemuck::cast_slice_mut(&mut self.parameters.lines);
        stored[last.offset * LANES..].iter_mut().for_each(|parameter| *parameter *= factor);
        stored[last.bias_positions()]
            .iter_mut()
            .enumerate()
            .for_each(|(output, bias)| *bias += shift(output));
    }

    /// Fills each dense layer's weights in `floats` with the products of one `draw` for each input and
    /// one for each output, and its biases with the latter.
    pub fn fill_with_outer_products(&self, floats: &mut Floats, mut draw: impl FnMut() -> f32) {
        if self.device().is_some() {
            let count = self.layers.iter().map(|layer| layer.outputs + layer.inputs).sum();
            let (layout, factors) =
                (self.layout(), Vec::from_iter((0..count).map(|_: usize| draw())));
            floats.change(|| Change::OuterProducts(&layout, &factors));
            return;
        }
        self.layers
            .iter()
            .for_each(|layer| layer.fill_with_outer_product(&mut floats.lines, &mut draw));
    }

    /// A zero for each parameter.
    pub fn zeros(&self) -> Floats {
        self.parameters.zeros_like()
    }

    /// Moves the parameters the share `tau` of the way to those of `other`, a network of the
    /// same shape.
    pub fn approach(&mut self, other: &Self, tau: f32) {
        if tau == 1.0 {
            self.parameters.clone_from(&other.parameters);
        } else {
            self.parameters.mix(1.0 - tau, &other.parameters, tau);
        }
    }

    /// On a device, asks for a [`forward`](Self::forward) pass without waiting for it, so that
    /// several can share one wait. On the host it does nothing.
    #[inline]
    pub fn ask(&self, inputs: Inputs, workspace: &mut Workspace) -> Option<Promise> {
        let remote = self.parameters.remote()?;
        let ticket =
            remote.device.forward(workspace.on_device(self, remote), &remote.handle, inputs);
        Some(Promise(remote.beside(ticket)))
    }

    /// The outputs for a batch of inputs, row after row. A row's result does not depend on the
    /// other rows.
    pub fn forward<'w>(&self, inputs: Inputs, workspace: &'w mut Workspace) -> &'w [f32] {
        if let Some(promise) = self.ask(inputs, workspace) {
            workspace.output = promise.wait();
            return &workspace.output;
        }
        let Workspace { kernels, groups, activations, normalized, output, .. } = workspace;
        let (parameters, last) = (&self.parameters.lines, self.layers.len() - 1);
        activations.resize_with(self.layers.len(), Matrix::default);
        normalized
            .resize_with(if self.architecture.layer_norm { last } else { 0 }, Normalized::default);
        if self.towers.is_empty() {
            activations[0].assign(inputs.numbers, self.architecture.numbers);
        } else {
            let (pass, features) = (self.pass(inputs, kernels.isa), &mut activations[0]);
            features.reshape(Shape::new(pass.rows, self.layers[0].inputs));
            features.put_last_columns(self.after_towers.feature, inputs.numbers);
            groups.resize_with(self.towers.len(), Vec::new);
            self.towers
                .iter()
                .zip(groups)
                .for_each(|(tower, groups)| tower.forward(pass, groups, features));
        }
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

    /// Overwrites `gradient` with the gradient of `Σ output_gradient · output`, for the last
    /// [`forward`](Self::forward) pass in `workspace`. Of that pass's `inputs`, it reads the
    /// images again.
    pub fn backward(
        &self,
        inputs: Inputs,
        output_gradient: &[f32],
        workspace: &mut Workspace,
        gradient: &mut Floats,
    ) {
        gradient.become_like(&self.parameters);
        if let Some(remote) = self.parameters.remote() {
            let workspace = workspace.on_device(self, remote);
            return remote.device.backward(
                workspace,
                &remote.handle,
                output_gradient,
                gradient.handle(),
            );
        }
        let Workspace {
            kernels,
            groups,
            activations,
            normalized,
            output,
            deltas: [delta, earlier],
            ..
        } = workspace;
        assert_eq!(output_gradient.len(), output.len(), "one gradient for each output");
        let (mut delta, mut earlier) = (delta, earlier);
        delta.assign(output_gradient, self.architecture.outputs);
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let input = activations[index].view();
            layer.parameter_gradient(
                kernels,
                input,
                delta.view(),
                Epilogue::None,
                &mut gradient.lines,
            );
            if index > 0 || !self.towers.is_empty() {
                layer.propagate(kernels, &self.parameters.lines, input, delta.view(), earlier);
                if let Some(state) = index.checked_sub(1).and_then(|before| normalized.get(before))
                {
                    kernels.normalize_backward(state, earlier);
                }
                (delta, earlier) = (earlier, delta);
            }
        }
        for (tower, groups) in self.towers.iter().zip(groups) {
            let pass = self.pass(inputs, kernels.isa);
            assert_eq!(pass.rows, delta.view().shape.rows, "the inputs are those of the last pass");
            tower.backward(pass, groups, delta.view(), &mut gradient.lines);
        }
    }

    fn pass<'a>(&'a self, inputs: Inputs<'a>, isa: Isa) -> Pass<'a> {
        let Architecture { numbers, layer_norm, .. } = self.architecture;
        let rows = inputs.pixels.len() / self.after_towers.byte;
        let lengths = (inputs.pixels.len(), inputs.numbers.len());
        assert_eq!(lengths, (rows * self.after_towers.byte, rows * numbers), "a row is incomplete");
        Pass { isa, parameters: &self.parameters.lines, layer_norm, inputs, rows }
    }
}
