//! Convolutions, as products of patches and weights.
//!
//! Most of a game's picture is the same in every frame. So images go through a tower in groups,
//! and a patch that several of a group share is computed once. Its output has the very bits that
//! each would have got, and on the way back their gradients are added before any product.

mod lines;
mod map;
mod pixels;

use std::{cell::Cell, ops::Range};

use lines::Windows;
use map::{Geometry, Map};
use pixels::Pixels;
use serde::{Deserialize, Serialize};

use crate::{
    architecture::{Image, Inputs, Tower},
    floats::{LANES, Line, add},
    isa::Isa,
    kernel::{Epilogue, Kernels, Normalized},
    layer::{Kind, Layer},
    layout::{LayerLayout, Layout, Region},
    matrix::{BLOCK, Matrix, Shape, View, block_range},
    team,
};

/// Fewer patches than this are not worth a thread.
const MIN_GROUP_POSITIONS: usize = 2048;

/// A [`Tower`] with its place in a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stages {
    image: Image,
    stages: Vec<(Geometry, Layer)>,
    pub place: Place,
}

/// Where a tower begins, or where the next would.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// In a row's images.
    pub byte: usize,
    pub sample: usize,
    /// In lines of the parameters.
    pub parameter: usize,
    /// In lines of a row of the first dense layer's input.
    pub feature: usize,
}

/// What all groups of one pass work from.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub isa: Isa,
    pub parameters: &'a [Line],
    pub layer_norm: bool,
    pub inputs: Inputs<'a>,
    pub rows: usize,
}

/// What a group of images keeps between the two passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    maps: Vec<Map>,
    gradient: Vec<Line>,
}

/// It belongs to a thread, not to a group, so that it stays in that core's cache.
#[derive(Default)]
struct Scratch {
    kernels: Kernels,
    pixels: pixels::Scratch,
    patches: Matrix,
    outputs: Matrix,
    patch_deltas: Matrix,
}

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

impl Stages {
    /// `tower` must have valid sizes. Moves `place` on to the next tower's.
    pub fn new(tower: &Tower, place: &mut Place) -> Self {
        let (image, own_place, mut stages) = (tower.image, *place, Vec::new());
        let (mut size, mut channels) = ([image.height, image.width], image.channels());
        for &convolution in &tower.convolutions {
            let geometry = Geometry::new(size, convolution);
            let (inputs, outputs) = (channels * geometry.window(), convolution.channels);
            let layer = Layer { kind: Kind::Hidden, inputs, outputs, offset: place.parameter };
            // Each position of a map takes whole lines.
            (size, channels) = (geometry.output, outputs.next_multiple_of(LANES));
            place.parameter = layer.bias_span().end;
            stages.push((geometry, layer));
        }
        place.byte += image.bytes();
        place.sample += image.samples();
        place.feature += size[0] * size[1] * channels / LANES;
        Self { image, stages, place: own_place }
    }

    /// Each layer, and which of its stored inputs is each one of `[channel][y][x]`.
    pub fn layers(&self) -> impl Iterator<Item = (Layer, Vec<usize>)> {
        self.stages.iter().enumerate().map(|(index, &(geometry, layer))| {
            let (channels, depth) = match index.checked_sub(1) {
                None => (self.image.channels(), self.image.depth),
                Some(last) => (self.stages[last].1.outputs, layer.inputs / geometry.window()),
            };
            let window = geometry.window();
            let stored = |at: usize| {
                let (channel, pixel) = (at / window, at % window);
                (channel / depth * window + pixel) * depth + channel % depth
            };
            (layer, (0..channels * window).map(stored).collect())
        })
    }

    /// The columns of the first dense layer's input that hold this tower's last map.
    pub fn feature_columns(&self) -> impl Iterator<Item = usize> {
        let ((geometry, layer), first) = (self.last(), self.place.feature * LANES);
        (0..geometry.positions()).flat_map(move |position| {
            let start = first + position * layer.outputs.next_multiple_of(LANES);
            start..start + layer.outputs
        })
    }

    pub fn add_to(&self, layout: &mut Layout) {
        let Image { height, width, depth, .. } = self.image;
        let mut input = Region { map: 0, start: self.place.byte, size: [height, width], depth };
        for (index, &(Geometry { output: size, kernel, stride, .. }, layer)) in
            self.stages.iter().enumerate()
        {
            let depth = layer.outputs.next_multiple_of(LANES);
            let output = match index + 1 == self.stages.len() {
                true => Region { map: 0, start: self.place.feature * LANES, size, depth },
                false => layout.add_map(size, depth),
            };
            let image = (index == 0).then_some((self.image, self.place.sample));
            layout.layers.push(LayerLayout {
                kernel,
                stride,
                image,
                ..layer.layout(input, output)
            });
            input = output;
        }
    }

    /// Larger groups share more patches, and more groups keep more threads busy.
    fn group_size(&self, images: usize) -> usize {
        (images / 4).max(MIN_GROUP_POSITIONS / self.stages[0].0.positions()).clamp(8, 32)
    }

    fn last(&self) -> (Geometry, Layer) {
        self.stages[self.stages.len() - 1]
    }

    fn parameter_span(&self) -> Range<usize> {
        self.place.parameter..self.last().1.bias_span().end
    }

    /// Writes this tower's columns of `features`.
    pub fn forward(&self, pass: Pass, groups: &mut Vec<Group>, features: &mut Matrix) {
        let count = pass.rows.div_ceil(self.group_size(pass.rows));
        groups.resize_with(groups.len().max(count), Group::default);
        self.for_each_group(pass, groups, |pixels, group, scratch| {
            self.forward_group(pass, pixels, group, scratch);
        });
        for (index, group) in groups[..count].iter().enumerate() {
            let map = &group.maps[self.stages.len() - 1];
            let windows = self.feature_windows(map, index * self.group_size(pass.rows));
            windows.gather(pass.isa, &map.values, features);
        }
    }

    /// Writes this tower's part of `gradient`, given the gradient of the features' sums.
    pub fn backward(&self, pass: Pass, groups: &mut [Group], deltas: View, gradient: &mut [Line]) {
        self.for_each_group(pass, groups, |pixels, group, scratch| {
            self.backward_group(pass, pixels, deltas, group, scratch);
        });
        let (span, count) = (self.parameter_span(), pass.rows.div_ceil(self.group_size(pass.rows)));
        gradient[span.clone()].fill(Line::default());
        for group in &groups[..count] {
            add(pass.isa, &mut gradient[span.clone()], &group.gradient[span.clone()]);
        }
    }

    fn for_each_group(
        &self,
        pass: Pass,
        groups: &mut [Group],
        work: impl Fn(&Pixels, &mut Group, &mut Scratch) + Sync,
    ) {
        let size = self.group_size(pass.rows);
        team::share((0..pass.rows).step_by(size).zip(groups), |(first, group)| {
            let rows = first..pass.rows.min(first + size);
            let pixels = Pixels::new(self.image, self.stages[0].0, self.place, pass, rows);
            let mut scratch = SCRATCH.take();
            scratch.kernels.isa = pass.isa;
            work(&pixels, group, &mut scratch);
            SCRATCH.set(scratch);
        });
    }

    fn feature_windows<'a>(&self, last: &'a Map, first_row: usize) -> Windows<'a> {
        Windows {
            sources: &last.rows,
            window: self.last().0.positions(),
            lines: last.lines,
            first_row,
            first_line: self.place.feature,
        }
    }

    fn forward_group(&self, pass: Pass, pixels: &Pixels, group: &mut Group, scratch: &mut Scratch) {
        group.maps.resize_with(self.stages.len(), Map::default);
        for (index, &(geometry, layer)) in self.stages.iter().enumerate() {
            let (earlier, rest) = group.maps.split_at_mut(index);
            let (input, map) = (earlier.last(), &mut rest[0]);
            map.begin(geometry, layer.outputs.div_ceil(LANES), pixels.rows.len());
            match input {
                None => pixels.find_patches(map, &mut scratch.pixels),
                Some(input) => map.find_patches(geometry, input),
            }
            for block in 0..map.make_room() {
                let rows = block_range(block, map.len);
                scratch.gather_patches(pixels, input, map, layer, rows.clone());
                let Scratch { kernels, patches, outputs, .. } = scratch;
                let normalized = map.normalized.get_mut(block).filter(|_| pass.layer_norm);
                layer.forward_hidden(kernels, pass.parameters, patches.view(), normalized, outputs);
                outputs.copy_rows(&mut map.values[rows.start * map.lines..]);
            }
        }
    }

    fn backward_group(
        &self,
        pass: Pass,
        pixels: &Pixels,
        feature_deltas: View,
        Group { maps, gradient }: &mut Group,
        scratch: &mut Scratch,
    ) {
        gradient.clear();
        gradient.resize(self.parameter_span().end, Line::default());
        let mut deltas = maps[self.stages.len() - 1].take_deltas();
        let windows = self.feature_windows(&maps[self.stages.len() - 1], pixels.rows.start);
        windows.scatter(pass.isa, feature_deltas, &mut deltas);

        for (index, &(_, layer)) in self.stages.iter().enumerate().rev() {
            let (earlier, rest) = maps.split_at_mut(index);
            let mut input_deltas = earlier.last_mut().map(Map::take_deltas).unwrap_or_default();
            let (input, map) = (earlier.last(), &mut rest[0]);
            for block in 0..map.len.div_ceil(BLOCK) {
                let rows = block_range(block, map.len);
                scratch.gather_patches(pixels, input, map, layer, rows.clone());
                let shape = Shape::new(rows.len(), layer.outputs);
                scratch.outputs.assign_rows(shape, &deltas[rows.start * map.lines..]);
                let normalized = map.normalized.get(block).filter(|_| pass.layer_norm);
                scratch.add_gradient(layer, normalized, gradient);
                if let Some(input) = input {
                    let Scratch { kernels, patches, outputs, patch_deltas, .. } = scratch;
                    let (patches, delta) = (patches.view(), outputs.view());
                    layer.propagate(kernels, pass.parameters, patches, delta, patch_deltas);
                    let windows = map.windows(input, rows);
                    windows.scatter(pass.isa, patch_deltas.view(), &mut input_deltas);
                }
            }
            map.deltas = std::mem::replace(&mut deltas, input_deltas);
        }
    }
}

impl Scratch {
    /// Patches are gathered again on the way back, since keeping them would flood the caches.
    fn gather_patches(
        &mut self,
        pixels: &Pixels,
        input: Option<&Map>,
        map: &Map,
        layer: Layer,
        rows: Range<usize>,
    ) {
        let shape = Shape::new(rows.len(), layer.inputs);
        match input {
            None => {
                let patches = pixels.gather(&map.sources[rows], &mut self.pixels);
                self.patches.assign_rows(shape, patches);
            }
            Some(input) => {
                self.patches.reshape(shape);
                map.windows(input, rows).gather(self.kernels.isa, &input.values, &mut self.patches);
            }
        }
    }

    /// `outputs` holds the gradient of the ReLU's input, and is left with that of the sums.
    fn add_gradient(&mut self, layer: Layer, state: Option<&Normalized>, gradient: &mut [Line]) {
        if let Some(state) = state {
            self.kernels.normalize_backward(state, &mut self.outputs);
        }
        let (patches, delta) = (self.patches.view(), self.outputs.view());
        layer.parameter_gradient(&mut self.kernels, patches, delta, Epilogue::Add, gradient);
    }
}
