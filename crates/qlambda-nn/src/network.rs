//! A graph with its parameters, on the CPU or on a device.

use std::sync::Arc;

use crate::{
    Error, Graph, Inputs, Isa, NamedArray, ParameterBuffer, cpu,
    device::{Change, Device, Handle, Pending, Remote},
    matrix::LANES,
    program::Activation,
};

/// Is called at the start and after each branch, with the count of branches so far and the latest one's
/// `[batch, outputs]`. It writes into zeros the `[batch, features]` of the condition that follows, if one does.
pub type Choose<'a> = dyn FnMut(usize, &[f32], &mut [f32]) + 'a;

/// A [`Graph`] and its weights and biases.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    graph: Graph,
    pub(crate) parameters: ParameterBuffer,
}

/// The memory that passes through a network need. It stops growing once it has seen the largest
/// batch, and holds the last forward pass for [`Network::backward`].
#[derive(Clone, Debug, Default)]
pub struct Workspace {
    cpu: cpu::Passes,
    /// The memory for networks of this graph on a device.
    remote: Option<(Graph, Remote)>,
    /// `[batch, outputs]`
    output: Vec<f32>,
}

impl Workspace {
    /// A workspace that computes with `isa` instead of the default.
    pub fn with_isa(isa: Isa) -> Self {
        Self { cpu: cpu::Passes::new(isa), ..Self::default() }
    }

    fn on_device(&mut self, graph: &Graph, beside: &Remote) -> &Handle {
        let fits = |kept: &(Graph, Remote)| {
            kept.0 == *graph && Arc::ptr_eq(&kept.1.device, &beside.device)
        };
        let make = || (graph.clone(), beside.beside(beside.device.workspace(graph.program())));
        let remote = self.remote.take().filter(fits).unwrap_or_else(make);
        &self.remote.insert(remote).1.handle
    }
}

impl Network {
    /// Draws each parameter uniformly within ±1/√(the layer's inputs), as PyTorch does.
    /// `uniform` gives numbers between 0 and 1.
    pub fn new(graph: &Graph, mut uniform: impl FnMut() -> f32) -> Self {
        let mut arrays = graph.empty_arrays();
        for (layer, size) in arrays.chunks_mut(2).zip(graph.layer_sizes()) {
            let bound = 1.0 / (size.inputs as f32).sqrt();
            for NamedArray { shape, values, .. } in layer {
                values.resize_with(shape.iter().product(), || (2.0 * uniform() - 1.0) * bound);
            }
        }
        Self::from_arrays(graph, &arrays).expect("the arrays are the graph's")
    }

    /// A network with the parameters that [`to_arrays`](Self::to_arrays) gave.
    pub fn from_arrays(graph: &Graph, arrays: &[NamedArray]) -> Result<Self, Error> {
        Ok(Self { graph: graph.clone(), parameters: graph.buffer_from_arrays(arrays)? })
    }

    /// Its parameters, as [`Graph::to_arrays`] gives them.
    pub fn to_arrays(&self) -> Vec<NamedArray> {
        self.graph.to_arrays(&self.parameters)
    }

    /// Moves its parameters to a device, or with none back to the host.
    pub fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        self.parameters.move_to(device);
    }

    /// The device that it is on, if any.
    pub fn device(&self) -> Option<&dyn Device> {
        self.parameters.remote().map(|remote| &*remote.device)
    }

    /// What it computes.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// All weights and biases.
    pub fn parameters(&self) -> &ParameterBuffer {
        &self.parameters
    }

    /// All weights and biases, to change. Whatever is added to them must be of the same graph.
    pub fn parameters_mut(&mut self) -> &mut ParameterBuffer {
        &mut self.parameters
    }

    /// A zero for each parameter.
    pub fn zeros(&self) -> ParameterBuffer {
        self.parameters.zeros_like()
    }

    /// Changes the last layer, so that each output becomes `factor` times itself plus its `shift`.
    pub fn rescale_outputs(&mut self, factor: f32, shift: impl Fn(usize) -> f32) {
        let readout = self.graph.program().readout();
        if self.device().is_some() {
            let shifts = Vec::from_iter((0..readout.outputs).map(shift));
            self.parameters.change(|| Change::RescaleOutputs(readout, factor, &shifts));
            return;
        }
        let stored: &mut [f32] = bytemuck::cast_slice_mut(&mut self.parameters.lines);
        stored[readout.first_weight()..].iter_mut().for_each(|parameter| *parameter *= factor);
        let biases = stored[readout.bias_positions()].iter_mut();
        biases.enumerate().for_each(|(output, bias)| *bias += shift(output));
    }

    /// As [`rescale_outputs`](Self::rescale_outputs), for the outputs that have a `shift`. Those of
    /// branches are numbered in turn. It waits for a device.
    pub fn rescale_some_outputs(&mut self, factor: f32, shift: impl Fn(usize) -> Option<f32>) {
        let readouts = self.graph.program().readouts();
        let outputs = readouts.flat_map(|step| (0..step.outputs).map(move |output| (step, output)));
        self.parameters.edit(|stored| {
            for (index, (readout, output)) in outputs.enumerate() {
                let Some(shift) = shift(index) else { continue };
                for lines in readout.weight_shape().row_spans(output) {
                    let weights = &mut stored[readout.first_weight()..];
                    weights[lines.start * LANES..lines.end * LANES]
                        .iter_mut()
                        .for_each(|w| *w *= factor);
                }
                let bias = &mut stored[readout.bias_positions().start + output];
                *bias = *bias * factor + shift;
            }
        });
    }

    /// A proximal step of a group lasso. Each pair names an input of the vector, and how much the root
    /// mean square of its weights shrinks. The strongest input is spared, and others in proportion to
    /// their strength. It waits for a device.
    pub fn shrink_inputs(&mut self, amounts: impl Iterator<Item = (usize, f32)> + Clone) {
        let program = self.graph.program();
        let (layer, first) = (&program.dense_steps()[0], program.vector.start);
        self.parameters.edit(|stored| {
            let strength = |stored: &[f32], input: usize| {
                let squares: f32 = layer
                    .weight_positions(&[first + input])
                    .map(|at| stored[at] * stored[at])
                    .sum();
                (squares / layer.outputs as f32).sqrt()
            };
            let strongest =
                amounts.clone().map(|(input, _)| strength(stored, input)).fold(0.0, f32::max);
            for (input, amount) in amounts {
                let factor =
                    (1.0 - amount * (1.0 / strength(stored, input) - 1.0 / strongest)).max(0.0);
                layer.weight_positions(&[first + input]).for_each(|at| stored[at] *= factor);
            }
        });
    }

    /// Multiplies the weights that write to a recurrence by the first factor, and those that read its state by the
    /// second. It waits for a device.
    pub fn scale_recurrence(&mut self, writing: f32, reading: f32) {
        let steps = &self.graph.program().steps;
        let Some(first) = steps.iter().position(|step| step.activation == Activation::Recurrence)
        else {
            return;
        };
        self.parameters.edit(|stored| {
            for (step, factor) in steps[first..].iter().zip([writing, reading]) {
                let weights = &mut stored[step.first_weight()..step.bias_positions().start];
                // A weight that no gradient reaches must not fade into a slow denormal.
                weights.iter_mut().for_each(|weight| {
                    *weight = if weight.abs() < 1e-20 { 0.0 } else { *weight * factor }
                });
            }
        });
    }

    /// Makes factorised noise: fills each dense layer's weights in `buffer` with the products of one
    /// `draw` for each input and one for each output, and its biases with the latter.
    pub fn fill_with_outer_products(
        &self,
        buffer: &mut ParameterBuffer,
        mut draw: impl FnMut() -> f32,
    ) {
        let program = self.graph.program();
        let steps = program.dense_steps().iter();
        if self.device().is_some() {
            let draws = steps.flat_map(|step| 0..step.outputs + step.inputs);
            let factors = Vec::from_iter(draws.map(|_| draw()));
            buffer.change(|| Change::OuterProducts(program, &factors));
        } else {
            steps.for_each(|step| step.fill_with_outer_product(&mut buffer.lines, &mut draw));
        }
    }

    /// θ ← (1 − τ) θ + τ θ′, where θ′ are the parameters of `other`, a network of the same graph.
    pub fn polyak_update(&mut self, other: &Self, tau: f32) {
        if tau == 1.0 {
            self.parameters.clone_from(&other.parameters);
        } else {
            self.parameters.mix(1.0 - tau, &other.parameters, tau);
        }
    }

    /// On a device, enqueues a [`forward`](Self::forward) pass, so that several can share one
    /// synchronisation. On the host it does nothing.
    #[inline]
    pub fn enqueue_forward(&self, inputs: Inputs, workspace: &mut Workspace) -> Option<Pending> {
        let remote = self.parameters.remote()?;
        let workspace = workspace.on_device(&self.graph, remote);
        Some(Pending(remote.beside(remote.device.forward(workspace, &remote.handle, inputs))))
    }

    /// The outputs for a batch, `[batch, outputs]`. A row's result does not depend on the other rows,
    /// unless they are pooled with it or come before it in its sequence.
    pub fn forward<'w>(&self, inputs: Inputs, workspace: &'w mut Workspace) -> &'w [f32] {
        self.forward_choosing(inputs, &mut |_, _, _| {}, workspace)
    }

    /// As [`forward`](Self::forward), for a graph with branches. Gives each one's `[batch, outputs]` in turn.
    pub fn forward_choosing<'w>(
        &self,
        inputs: Inputs,
        choose: &mut Choose,
        workspace: &'w mut Workspace,
    ) -> &'w [f32] {
        if let Some(pending) = self.enqueue_forward(inputs, workspace) {
            workspace.output = pending.synchronize();
        } else {
            let Workspace { cpu, output, .. } = workspace;
            cpu.forward(self.graph.program(), &self.parameters.lines, inputs, choose, output);
        }
        &workspace.output
    }

    /// Writes the state after each sequence of the last [`forward`](Self::forward) pass in `workspace`,
    /// `[sequence, width]`. It waits for a device.
    pub fn last_states(&self, workspace: &mut Workspace, states: &mut Vec<f32>) {
        states.clear();
        match self.parameters.remote() {
            Some(remote @ Remote { device, .. }) => {
                let ticket = device.last_states(workspace.on_device(&self.graph, remote));
                states.extend(device.synchronize(&ticket));
            }
            None => workspace.cpu.last_states(self.graph.program(), states),
        }
    }

    /// Overwrites `gradient` with the gradient of `Σ output_gradient · output`, for the last
    /// [`forward`](Self::forward) pass in `workspace`. `output_gradient` is shaped like its outputs.
    /// Of that pass's `inputs`, it reads the images again.
    pub fn backward(
        &self,
        inputs: Inputs,
        output_gradient: &[f32],
        workspace: &mut Workspace,
        gradient: &mut ParameterBuffer,
    ) {
        gradient.become_like(&self.parameters);
        if let Some(remote @ Remote { device, handle }) = self.parameters.remote() {
            let workspace = workspace.on_device(&self.graph, remote);
            return device.backward(workspace, handle, output_gradient, gradient.handle());
        }
        assert_eq!(output_gradient.len(), workspace.output.len(), "one gradient for each output");
        let (program, parameters) = (self.graph.program(), &self.parameters.lines);
        workspace.cpu.backward(program, parameters, inputs, output_gradient, &mut gradient.lines);
    }

    /// After [`backward`](Self::backward) on the host, writes the gradient of [`Inputs::vectors`].
    pub fn input_gradient(&self, workspace: &mut Workspace, gradient: &mut Vec<f32>) {
        workspace.cpu.input_gradient(self.graph.program(), &self.parameters.lines, gradient);
    }
}
