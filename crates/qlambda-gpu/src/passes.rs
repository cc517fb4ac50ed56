//! A network's two passes, layer by layer, and the arrays between the layers.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use qlambda_nn::{
    Inputs,
    layout::{self, LayerLayout, Layout},
};

use crate::{
    kernels::{GROUP, Kernel},
    recorder::{Array, Bound, Recorder, Ticket},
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
    is_normalized: u32,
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
    fn of(own: &LayerLayout, layout: &Layout) -> Self {
        let region = |layout::Region { map, start, size, depth }| Region {
            start: start as u32,
            pitch: layout.maps[map] as u32,
            size: size.map(|side| side as u32),
            depth: depth as u32,
            ..Region::default()
        };
        let (mut input, mut scale) = (region(own.input), 1.0);
        if let Some((image, first_sample)) = own.image {
            (input.pitch, input.first_sample) = (layout.pixel_bytes as u32, first_sample as u32);
            (input.kind, scale) = (1 + u32::from(image.is_float), image.scale);
        }
        Self {
            input,
            output: region(own.output),
            inputs: own.inputs as u32,
            outputs: own.outputs as u32,
            weights: own.weights as u32,
            biases: own.biases as u32,
            is_readout: own.is_readout.into(),
            is_normalized: (layout.layer_norm && !own.is_readout).into(),
            kernel: own.kernel as u32,
            stride: own.stride as u32,
            scale,
            ..Self::default()
        }
    }
}

pub struct Passes {
    layout: Layout,
    /// The rows of the last forward pass.
    rows: usize,
    /// Its samples in a row and their largest size, if it standardised the images.
    standardized: (usize, f32),
    pixels: Array,
    numbers: Array,
    standard: Array,
    /// The values of each map, and the gradients of their sums.
    values: Vec<Array>,
    deltas: Vec<Array>,
    /// What each layer's normalisation keeps.
    scores: Vec<Array>,
    /// The splits of the latest product.
    sums: Array,
}

impl Passes {
    pub fn new(layout: Layout, recorder: &mut Recorder) -> Self {
        let mut empty = |count| (0..count).map(|_| recorder.array(0)).collect::<Vec<_>>();
        let [values, deltas, scores] =
            [layout.maps.len(), layout.maps.len(), layout.layers.len()].map(&mut empty);
        let [pixels, numbers, standard, sums] = std::array::from_fn(|_| recorder.array(0));
        Self {
            layout,
            rows: 0,
            standardized: (0, 0.0),
            pixels,
            numbers,
            standard,
            values,
            deltas,
            scores,
            sums,
        }
    }

    /// A layer as it stands in the last forward pass, and its positions in all rows together.
    fn layer(&self, index: usize) -> (LayerLayout, Layer, usize) {
        let own = self.layout.layers[index];
        let mut layer = Layer {
            rows: self.rows as u32,
            limit: self.standardized.1,
            ..Layer::of(&own, &self.layout)
        };
        layer.input.samples = self.standardized.0 as u32;
        (own, layer, self.rows * own.output.size[0] * own.output.size[1])
    }

    fn bound<'a>(
        &'a self,
        own: &LayerLayout,
        parameters: &'a Array,
        result: Option<&'a Array>,
    ) -> Bound<'a> {
        let input = if own.image.is_some() { &self.pixels } else { &self.values[own.input.map] };
        Bound {
            read: [input, parameters, &self.standard, &self.deltas[own.output.map]].map(Some),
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
        let Layout { numbers, pixel_bytes, .. } = self.layout;
        self.rows = inputs
            .pixels
            .len()
            .checked_div(pixel_bytes)
            .unwrap_or_else(|| inputs.numbers.len() / numbers);
        for (values, floats) in self.values.iter_mut().zip(&self.layout.maps) {
            recorder.make_room(values, self.rows * floats);
        }
        let mut upload = |array: &mut Array, bytes: &[u8]| {
            recorder.make_room(array, bytes.len().div_ceil(4));
            recorder.upload(array, bytes);
        };
        if pixel_bytes == 0 {
            return upload(&mut self.values[0], bytemuck::cast_slice(inputs.numbers));
        }
        upload(&mut self.pixels, inputs.pixels);
        self.standardized = inputs.standard.map_or((0, 0.0), |own| {
            upload(&mut self.standard, bytemuck::cast_slice(&[own.means, own.scales].concat()));
            (own.means.len(), own.limit)
        });
        if numbers > 0 {
            upload(&mut self.numbers, bytemuck::cast_slice(inputs.numbers));
            let input = Region { pitch: self.layout.maps[0] as u32, ..Region::default() };
            let layer =
                Layer { input, rows: self.rows as u32, n: numbers as u32, ..Layer::default() };
            let bound = Bound {
                read: [Some(&self.numbers), None, None, None],
                written: [Some(&self.values[0]), None, None],
            };
            recorder.dispatch(
                Kernel::PlaceNumbers,
                &layer,
                bound,
                inputs.numbers.len().div_ceil(GROUP),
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
            (0..self.layout.layers.len()).filter(|_| inputs.pixels.len() + inputs.numbers.len() > 0)
        {
            let (own, mut layer, positions) = self.layer(index);
            let groups =
                self.plan_product(recorder, &mut layer, [positions, own.outputs, own.inputs]);
            let output = &self.values[own.output.map];
            let bound = || self.bound(&own, parameters, Some(output));
            recorder.dispatch(Kernel::ForwardProduct, &layer, bound(), groups);
            recorder.dispatch(
                Kernel::FinishForward,
                &layer,
                bound(),
                (positions * own.outputs).div_ceil(GROUP),
            );
            if layer.is_normalized != 0 {
                recorder.make_room(&mut self.scores[index], positions * (own.outputs + 1));
                let bound = Bound {
                    read: [None; 4],
                    written: [Some(output), None, Some(&self.scores[index])],
                };
                recorder.dispatch(Kernel::Normalize, &layer, bound, positions);
            }
        }
        let last = self.values.len() - 1;
        recorder.download(&self.values[last], self.rows * self.layout.maps[last])
    }

    pub fn backward(
        &mut self,
        recorder: &mut Recorder,
        parameters: &Array,
        of_outputs: &[f32],
        gradient: &Array,
    ) {
        let last = self.values.len() - 1;
        assert_eq!(
            of_outputs.len(),
            self.rows * self.layout.maps[last],
            "one gradient for each output"
        );
        for (deltas, floats) in self.deltas.iter_mut().zip(&self.layout.maps) {
            recorder.make_room(deltas, self.rows * floats);
        }
        recorder.upload(&self.deltas[last], bytemuck::cast_slice(of_outputs));
        for index in (0..self.layout.layers.len()).rev() {
            let (own, mut layer, positions) = self.layer(index);
            if layer.is_normalized != 0 {
                let written = [Some(&self.deltas[own.output.map]), None, Some(&self.scores[index])];
                recorder.dispatch(
                    Kernel::NormalizeBackward,
                    &layer,
                    Bound { read: [None; 4], written },
                    positions,
                );
            }
            let groups =
                self.plan_product(recorder, &mut layer, [own.inputs + 1, own.outputs, positions]);
            let bound = || self.bound(&own, parameters, Some(gradient));
            recorder.dispatch(Kernel::GradientProduct, &layer, bound(), groups);
            recorder.dispatch(
                Kernel::FinishGradient,
                &layer,
                bound(),
                ((own.inputs + 1) * own.outputs).div_ceil(GROUP),
            );
            if index > 0 && own.image.is_none() {
                let groups =
                    self.plan_product(recorder, &mut layer, [positions, own.inputs, own.outputs]);
                let bound = || self.bound(&own, parameters, Some(&self.deltas[own.input.map]));
                let floats = self.rows * self.layout.maps[own.input.map];
                recorder.dispatch(Kernel::BackwardProduct, &layer, bound(), groups);
                recorder.dispatch(Kernel::FinishBackward, &layer, bound(), floats.div_ceil(GROUP));
            }
        }
    }
}

/// Only the factors travel, and the GPU multiplies them out.
pub fn fill_with_outer_products(
    recorder: &mut Recorder,
    layout: &Layout,
    factors: &[f32],
    array: &Array,
) {
    let (sent, mut first) = (recorder.scratch(factors.len()), 0);
    recorder.upload(&sent, bytemuck::cast_slice(factors));
    for own in layout.layers.iter().skip_while(|own| own.image.is_some() || own.input.map != 0) {
        let layer = Layer { k: first as u32, ..Layer::of(own, layout) };
        let bound =
            Bound { read: [None, Some(&sent), None, None], written: [Some(array), None, None] };
        recorder.dispatch(
            Kernel::OuterProduct,
            &layer,
            bound,
            ((own.inputs + 1) * own.outputs).div_ceil(GROUP),
        );
        first += own.outputs + own.inputs;
    }
}
