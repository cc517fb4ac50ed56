//! Convolutions, as products of patches and weights.
//!
//! Most of a game's picture is the same in every frame. So images go through a tower in groups,
//! and a patch that several of a group share is computed once. Its output has the very bits that
//! each would have got, and on the way back their gradients are added before any product.

mod feature_map;
mod pixels;
mod windows;

use std::{cell::Cell, ops::Range};

use feature_map::FeatureMap;
use pixels::Pixels;
use windows::Windows;

use crate::{
    Inputs, Isa,
    buffer::add,
    kernel::{Epilogue, Kernels},
    matrix::{BLOCK, LANES, Line, Matrix, Shape, View, block_range},
    program::{Program, Step},
    thread_pool,
};

/// Fewer patches than this are not worth a thread.
const MIN_GROUP_POSITIONS: usize = 2048;

/// The convolutions of one image, in one pass.
pub(super) struct Tower<'a> {
    pub steps: &'a [Step],
    pub pass: Pass<'a>,
}

/// What all towers of one pass work from.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    isa: Isa,
    parameters: &'a [Line],
    inputs: Inputs<'a>,
    pub rows: usize,
}

/// What a group of images keeps between the two passes.
#[derive(Clone, Debug, Default)]
pub(super) struct Group {
    /// One for each step.
    maps: Vec<FeatureMap>,
    gradient: Vec<Line>,
}

/// It belongs to a thread, not to a group, so that it stays in that core's cache.
#[derive(Default)]
struct Scratch {
    kernels: Kernels,
    pixels: pixels::Scratch,
    /// `[up to 64 patches, inputs]`, and so is their gradient.
    patches: Matrix,
    patch_deltas: Matrix,
    /// `[up to 64 patches, outputs]`: values on the way forward, and gradients on the way back.
    outputs: Matrix,
}

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

impl<'a> Pass<'a> {
    pub fn new(isa: Isa, program: &Program, parameters: &'a [Line], inputs: Inputs<'a>) -> Self {
        let rows = inputs.pixels.len() / program.pixel_bytes;
        let expected = (rows * program.pixel_bytes, rows * program.vector.depth);
        assert_eq!((inputs.pixels.len(), inputs.vectors.len()), expected, "a row is incomplete");
        Self { isa, parameters, inputs, rows }
    }
}

impl Tower<'_> {
    /// Writes this tower's columns of `features`.
    pub fn forward(&self, groups: &mut Vec<Group>, features: &mut Matrix) {
        let count = self.pass.rows.div_ceil(self.group_size());
        groups.resize_with(groups.len().max(count), Group::default);
        self.for_each_group(groups, |pixels, group, scratch| {
            self.forward_group(pixels, group, scratch)
        });
        for (index, group) in groups[..count].iter().enumerate() {
            let map = &group.maps[self.steps.len() - 1];
            let windows = self.feature_windows(map, index * self.group_size());
            windows.gather(self.pass.isa, &map.values, features);
        }
    }

    /// Writes this tower's part of `gradient`, given the gradient of the features before their ReLU.
    pub fn backward(&self, groups: &mut [Group], deltas: View, gradient: &mut [Line]) {
        self.for_each_group(groups, |pixels, group, scratch| {
            self.backward_group(pixels, deltas, group, scratch);
        });
        let span = self.steps[0].first_line..self.last().bias_span().end;
        gradient[span.clone()].fill(Line::default());
        for group in &groups[..self.pass.rows.div_ceil(self.group_size())] {
            add(self.pass.isa, &mut gradient[span.clone()], &group.gradient[span.clone()]);
        }
    }

    /// Larger groups share more patches, and more groups keep more threads busy.
    fn group_size(&self) -> usize {
        (self.pass.rows / 4).max(MIN_GROUP_POSITIONS / self.steps[0].positions()).clamp(8, 32)
    }

    fn last(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    fn for_each_group(
        &self,
        groups: &mut [Group],
        work: impl Fn(&Pixels, &mut Group, &mut Scratch) + Sync,
    ) {
        let (size, pass) = (self.group_size(), self.pass);
        thread_pool::for_each((0..pass.rows).step_by(size).zip(groups), |(first, group)| {
            let pixels = Pixels::new(&self.steps[0], pass, first..pass.rows.min(first + size));
            let mut scratch = SCRATCH.take();
            scratch.kernels.isa = pass.isa;
            work(&pixels, group, &mut scratch);
            SCRATCH.set(scratch);
        });
    }

    fn feature_windows<'a>(&self, map: &'a FeatureMap, first_row: usize) -> Windows<'a> {
        let (window, first_line) = (self.last().positions(), self.last().output.start / LANES);
        Windows { sources: &map.rows, window, lines: map.lines, first_row, first_line }
    }

    fn forward_group(&self, pixels: &Pixels, group: &mut Group, scratch: &mut Scratch) {
        group.maps.resize_with(self.steps.len(), FeatureMap::default);
        for (index, step) in self.steps.iter().enumerate() {
            let (earlier, rest) = group.maps.split_at_mut(index);
            let (input, map) = (earlier.last(), &mut rest[0]);
            map.begin(step, pixels.rows.len());
            match input {
                None => pixels.find_patches(map, &mut scratch.pixels),
                Some(input) => map.find_patches(step, input),
            }
            for block in 0..map.make_room() {
                let rows = block_range(block, map.len);
                scratch.gather_patches(pixels, input, map, step, rows.clone());
                let Scratch { kernels, patches, outputs, .. } = scratch;
                let (parameters, normalized) = (self.pass.parameters, &mut map.normalized[block]);
                step.forward_hidden(kernels, parameters, patches.view(), normalized, outputs);
                outputs.copy_rows(&mut map.values[rows.start * map.lines..]);
            }
        }
    }

    fn backward_group(
        &self,
        pixels: &Pixels,
        feature_deltas: View,
        group: &mut Group,
        scratch: &mut Scratch,
    ) {
        let (Group { maps, gradient }, Pass { isa, parameters, .. }) = (group, self.pass);
        gradient.clear();
        gradient.resize(self.last().bias_span().end, Line::default());
        let mut deltas = maps[self.steps.len() - 1].take_deltas();
        let windows = self.feature_windows(&maps[self.steps.len() - 1], pixels.rows.start);
        windows.scatter(isa, feature_deltas, &mut deltas);

        for (index, step) in self.steps.iter().enumerate().rev() {
            let (earlier, rest) = maps.split_at_mut(index);
            let mut input_deltas =
                earlier.last_mut().map(FeatureMap::take_deltas).unwrap_or_default();
            let (input, map) = (earlier.last(), &mut rest[0]);
            for block in 0..map.len.div_ceil(BLOCK) {
                let rows = block_range(block, map.len);
                scratch.gather_patches(pixels, input, map, step, rows.clone());
                let Scratch { kernels, patches, outputs: delta, patch_deltas, .. } = scratch;
                let (patches, normalized) = (patches.view(), &map.normalized[block]);
                let shape = Shape::new(rows.len(), step.outputs);
                delta.assign_rows(shape, &deltas[rows.start * map.lines..]);
                step.backward(kernels, patches, normalized, delta, Epilogue::Add, gradient);
                if let Some(input) = input {
                    step.propagate(kernels, parameters, Some(patches), delta.view(), patch_deltas);
                    map.windows(input, rows).scatter(isa, patch_deltas.view(), &mut input_deltas);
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
        input: Option<&FeatureMap>,
        map: &FeatureMap,
        step: &Step,
        rows: Range<usize>,
    ) {
        let shape = Shape::new(rows.len(), step.inputs);
        if let Some(input) = input {
            self.patches.reshape(shape);
            map.windows(input, rows).gather(self.kernels.isa, &input.values, &mut self.patches);
        } else {
            self.patches.assign_rows(shape, pixels.gather(&map.sources[rows], &mut self.pixels));
        }
    }
}
