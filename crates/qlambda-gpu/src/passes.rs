//! Executes a program on the GPU: each step's two passes, and the buffers between the steps.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use qlambda_nn::{
    Inputs, Standardization,
    program::{self, Activation, ImageInput, Program, Step},
};

use crate::{
    kernels::{GROUP, Kernel},
    recorder::{Array, Bound, Recorder, Ticket},
    recurrence::{Recurrence, skip},
};

/// The side of a product's tiles, and their depth.
const TILE: [usize; 2] = [32, 16];
/// A product with fewer tiles than this is split, to keep a large card busy.
const WANTED_GROUPS: usize = 512;
/// Each split still sums at least this many terms.
const MIN_SPAN: usize = 64;

/// As in `layers.wgsl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Region {
    start: u32,
    pitch: u32,
    size: [u32; 2],
    depth: u32,
    kind: u32,
    first_sample: u32,
    samples: u32,
}

/// As in `layers.wgsl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Layer {
    input: Region,
    output: Region,
    rows: u32,
    inputs: u32,
    outputs: u32,
    weights: u32,
    biases: u32,
    is_readout: u32,
    is_rectified: u32,
    reads_rectified: u32,
    kernel: u32,
    stride: u32,
    scale: f32,
    limit: f32,
    m: u32,
    n: u32,
    k: u32,
    splits: u32,
    span: u32,
}

impl Layer {
    fn of(step: &Step, program: &Program) -> Self {
        let region = |program::Region { buffer, start, size, depth }| Region {
            start: start as u32,
            pitch: program.buffers[buffer] as u32,
            size: size.map(|side| side as u32),
            depth: depth as u32,
            ..Region::default()
        };
        let (mut input, mut scale) = (region(step.input), 1.0);
        if let Some(ImageInput { image, first_byte, first_sample }) = step.image {
            [input.start, input.pitch, input.first_sample] =
                [first_byte, program.pixel_bytes, first_sample].map(|size| size as u32);
            (input.kind, scale) = (1 + u32::from(image.is_float), image.scale);
        }
        Self {
            input,
            output: region(step.output),
            inputs: step.inputs as u32,
            outputs: step.outputs as u32,
            weights: step.first_weight() as u32,
            biases: step.bias_positions().start as u32,
            is_readout: (step.activation == Activation::Identity).into(),
            is_rectified: (step.activation == Activation::Relu).into(),
            reads_rectified: program
                .recurrence()
                .is_none_or(|states| states.output.buffer != step.input.buffer)
                .into(),
            kernel: step.kernel as u32,
            stride: step.stride as u32,
            scale,
            ..Self::default()
        }
    }
}

pub struct Passes {
    program: Program,
    /// The rows of the last forward pass.
    rows: usize,
    /// Its samples in a row and their largest size, if it standardised the images.
    standardized: (usize, f32),
    /// `[rows, bytes]`
    pixels: Array,
    /// `[rows, width]`
    vectors: Array,
    /// `[2, samples]`: the means and the scales.
    standardization: Array,
    /// The program's buffers, and their gradients before the activation.
    values: Vec<Array>,
    deltas: Vec<Array>,
    /// What each step's layer norm keeps.
    scores: Vec<Array>,
    /// `[splits, m, n]`, of the latest product.
    sums: Array,
    pub recurrence: Recurrence,
}

impl Passes {
    pub fn new(program: Program, recorder: &mut Recorder) -> Self {
        let mut empty = |count| (0..count).map(|_| recorder.array(0)).collect::<Vec<_>>();
        let [values, deltas, scores] =
            [program.buffers.len(), program.buffers.len(), program.steps.len()].map(&mut empty);
        let [pixels, vectors, standardization, sums] = std::array::from_fn(|_| recorder.array(0));
        Self {
            recurrence: Recurrence::new(&program.units, recorder),
            program,
            rows: 0,
            standardized: (0, 0.0),
            pixels,
            vectors,
            standardization,
            values,
            deltas,
            scores,
            sums,
        }
    }

    /// A step as it stands in the last forward pass, and its positions in all rows together.
    fn layer(&self, index: usize) -> (Step, Layer, usize) {
        let step = self.program.steps[index];
        let mut layer = Layer {
            rows: self.rows as u32,
            limit: self.standardized.1,
            ..Layer::of(&step, &self.program)
        };
        layer.input.samples = self.standardized.0 as u32;
        (step, layer, self.rows * step.positions())
    }

    fn bound<'a>(
        &'a self,
        step: &Step,
        parameters: &'a Array,
        result: Option<&'a Array>,
    ) -> Bound<'a> {
        let input =
            if step.image.is_some() { &self.pixels } else { &self.values[step.input.buffer] };
        Bound {
            read: [input, parameters, &self.standardization, &self.deltas[step.output.buffer]]
                .map(Some),
            written: [result, Some(&self.sums), None],
        }
    }

    /// Cuts a product into splits, makes room for them, and gives its workgroups.
    fn plan_product(
        &mut self,
        recorder: &mut Recorder,
        layer: &mut Layer,
        [m, n, k]: [usize; 3],
    ) -> usize {
        let tiles = m.div_ceil(TILE[0]) * n.div_ceil(TILE[0]);
        let span =
            k.div_ceil(WANTED_GROUPS.div_ceil(tiles)).max(MIN_SPAN).next_multiple_of(TILE[1]);
        let splits = k.div_ceil(span);
        [layer.m, layer.n, layer.k, layer.splits, layer.span] =
            [m, n, k, splits, span].map(|size| size as u32);
        recorder.make_room(&mut self.sums, splits * m * n);
        tiles * splits
    }

    fn take_inputs(&mut self, recorder: &mut Recorder, inputs: Inputs) {
        let Program { vector, pixel_bytes, .. } = self.program;
        self.rows = inputs
            .pixels
            .len()
            .checked_div(pixel_bytes)
            .unwrap_or_else(|| inputs.vectors.len() / vector.depth);
        for (values, floats) in self.values.iter_mut().zip(&self.program.buffers) {
            recorder.make_room(values, self.rows * floats);
        }
        let mut upload = |array: &mut Array, bytes: &[u8]| recorder.replace(array, bytes);
        if pixel_bytes == 0 {
            return upload(&mut self.values[vector.buffer], bytemuck::cast_slice(inputs.vectors));
        }
        upload(&mut self.pixels, inputs.pixels);
        self.standardized =
            inputs.standardization.map_or((0, 0.0), |Standardization { means, scales, limit }| {
                upload(&mut self.standardization, bytemuck::cast_slice(&[means, scales].concat()));
                (means.len(), limit)
            });
        if vector.depth > 0 {
            upload(&mut self.vectors, bytemuck::cast_slice(inputs.vectors));
            let input =
                Region { pitch: self.program.buffers[vector.buffer] as u32, ..Region::default() };
            let layer =
                Layer { input, rows: self.rows as u32, n: vector.depth as u32, ..Layer::default() };
            let bound = Bound {
                read: [Some(&self.vectors), None, None, None],
                written: [Some(&self.values[vector.buffer]), None, None],
            };
            recorder.dispatch(
                Kernel::PlaceVectors,
                &layer,
                bound,
                inputs.vectors.len().div_ceil(GROUP),
            );
        }
    }

    pub fn forward(
        &mut self,
        recorder: &mut Recorder,
        parameters: &Array,
        inputs: Inputs,
    ) -> Arc<Ticket> {
        self.take_inputs(recorder, inputs);
        for index in
            (0..self.program.steps.len()).filter(|_| inputs.pixels.len() + inputs.vectors.len() > 0)
        {
            let (step, mut layer, positions) = self.layer(index);
            let groups =
                self.plan_product(recorder, &mut layer, [positions, step.outputs, step.inputs]);
            let output = &self.values[step.output.buffer];
            let bound = || self.bound(&step, parameters, Some(output));
            recorder.dispatch(Kernel::ForwardProduct, &layer, bound(), groups);
            recorder.dispatch(
                Kernel::FinishForward,
                &layer,
                bound(),
                (positions * step.outputs).div_ceil(GROUP),
            );
            match step.activation {
                Activation::Identity | Activation::Relu => {}
                Activation::LayerNormRelu => {
                    recorder.make_room(&mut self.scores[index], positions * (step.outputs + 1));
                    let bound = Bound {
                        read: [None; 4],
                        written: [Some(output), None, Some(&self.scores[index])],
                    };
                    recorder.dispatch(Kernel::Normalize, &layer, bound, positions);
                }
                Activation::Recurrence => self.recurrence.forward(recorder, inputs, output),
                Activation::SkipRelu => {
                    let skipped = &self.values[self.program.steps[index - 1].input.buffer];
                    skip(recorder, positions * step.outputs, [skipped, output], None);
                }
            }
        }
        let last = self.values.len() - 1;
        recorder.download(&self.values[last], self.rows * self.program.buffers[last])
    }

    pub fn backward(
        &mut self,
        recorder: &mut Recorder,
        parameters: &Array,
        output_gradient: &[f32],
        gradient: &Array,
    ) {
        let last = self.values.len() - 1;
        assert_eq!(
            output_gradient.len(),
            self.rows * self.program.buffers[last],
            "one gradient for each output"
        );
        for (deltas, floats) in self.deltas.iter_mut().zip(&self.program.buffers) {
            recorder.make_room(deltas, self.rows * floats);
        }
        recorder.upload(&self.deltas[last], bytemuck::cast_slice(output_gradient));
        for index in (0..self.program.steps.len()).rev() {
            let (step, mut layer, positions) = self.layer(index);
            if step.activation == Activation::Recurrence {
                let buffer = step.output.buffer;
                self.recurrence.backward(recorder, &self.values[buffer], &self.deltas[buffer]);
            }
            if step.activation == Activation::LayerNormRelu {
                let written =
                    [Some(&self.deltas[step.output.buffer]), None, Some(&self.scores[index])];
                recorder.dispatch(
                    Kernel::NormalizeBackward,
                    &layer,
                    Bound { read: [None; 4], written },
                    positions,
                );
            }
            let groups =
                self.plan_product(recorder, &mut layer, [step.inputs + 1, step.outputs, positions]);
            let bound = || self.bound(&step, parameters, Some(gradient));
            recorder.dispatch(Kernel::GradientProduct, &layer, bound(), groups);
            recorder.dispatch(
                Kernel::FinishGradient,
                &layer,
                bound(),
                ((step.inputs + 1) * step.outputs).div_ceil(GROUP),
            );
            if index > 0 && step.image.is_none() {
                let groups =
                    self.plan_product(recorder, &mut layer, [positions, step.inputs, step.outputs]);
                let bound = || self.bound(&step, parameters, Some(&self.deltas[step.input.buffer]));
                let floats = self.rows * self.program.buffers[step.input.buffer];
                recorder.dispatch(Kernel::BackwardProduct, &layer, bound(), groups);
                recorder.dispatch(Kernel::FinishBackward, &layer, bound(), floats.div_ceil(GROUP));
                let next = self.program.steps.get(index + 1);
                if let Some(next) = next.filter(|next| next.activation == Activation::SkipRelu) {
                    let deltas =
                        [next.output, step.input].map(|region| &self.deltas[region.buffer]);
                    skip(recorder, floats, deltas, Some(&self.values[step.input.buffer]));
                }
            }
        }
    }
}

/// Only the factors travel, and the GPU multiplies them out.
pub fn fill_with_outer_products(
    recorder: &mut Recorder,
    program: &Program,
    factors: &[f32],
    array: &Array,
) {
    let (sent, mut first) = (recorder.scratch(factors.len()), 0);
    recorder.upload(&sent, bytemuck::cast_slice(factors));
    for step in program.dense_steps() {
        let layer = Layer { k: first as u32, ..Layer::of(step, program) };
        let bound =
            Bound { read: [None, Some(&sent), None, None], written: [Some(array), None, None] };
        recorder.dispatch(
            Kernel::OuterProduct,
            &layer,
            bound,
            ((step.inputs + 1) * step.outputs).div_ceil(GROUP),
        );
        first += step.outputs + step.inputs;
    }
}
