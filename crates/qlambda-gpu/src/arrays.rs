//! Work on all parameters at once: mixing arrays, and optimisers' steps.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use qlambda_nn::{
    Rule,
    device::{Change, Descent, Handle},
};

use crate::{
    kernels::{GROUP, Kernel},
    own, passes,
    recorder::{Array, Bound, Recorder, Ticket},
};

/// As in `arrays.wgsl`.
const PARTS: usize = 512;

/// As in `arrays.wgsl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    count: u32,
    first: u32,
    biases: u32,
    outputs: u32,
    keep: f32,
    scale: f32,
    rule: u32,
    rate: f32,
    max_norm: f32,
    epsilon: f32,
    keeps: [f32; 2],
    takes: [f32; 2],
}

fn bound<'a>(read: &[&'a Array], written: &'a Array) -> Bound<'a> {
    Bound {
        read: std::array::from_fn(|at| read.get(at).copied()),
        written: [Some(written), None, None],
    }
}

pub fn change(recorder: &mut Recorder, array: &Array, change: Change) {
    let mut arguments = Arguments { count: array.floats as u32, ..Arguments::default() };
    let shifts_array;
    let (kernel, read) = match change {
        Change::Copy(other) => return recorder.copy(own(other), array),
        Change::OuterProducts(layout, factors) => {
            return passes::fill_with_outer_products(recorder, layout, factors, array);
        }
        Change::Mix(keep, add, other) => {
            (arguments.keep, arguments.scale) = (keep, add);
            (Kernel::Mix, vec![own(other)])
        }
        Change::Multiply(other) => (Kernel::Multiply, vec![own(other)]),
        Change::ProductSum(others) => (Kernel::ProductSum, others.map(own).into()),
        Change::RescaleOutputs(layout, factor, shifts) => {
            let last = layout.layers[layout.layers.len() - 1];
            let [first, biases, outputs] =
                [last.weights, last.biases, last.outputs].map(|n| n as u32);
            arguments = Arguments { first, biases, outputs, scale: factor, ..arguments };
            shifts_array = recorder.scratch(shifts.len());
            recorder.upload(&shifts_array, bytemuck::cast_slice(shifts));
            (Kernel::Rescale, vec![&shifts_array])
        }
    };
    let groups = (array.floats - arguments.first as usize).div_ceil(GROUP);
    recorder.dispatch(kernel, &arguments, bound(&read, array), groups);
}

pub fn descend(recorder: &mut Recorder, descent: Descent) -> Arc<Ticket> {
    let [parameters, direction]: [&Array; 2] = [descent.parameters, descent.direction].map(own);
    let arguments = Arguments {
        count: parameters.floats as u32,
        scale: descent.scale,
        rule: match descent.rule {
            Rule::Sgd => 0,
            Rule::RmsProp { .. } => 1,
            Rule::CenteredRmsProp { .. } => 2,
            Rule::Adam { .. } => 3,
        },
        rate: descent.learning_rate,
        max_norm: descent.max_norm.min(f32::MAX),
        epsilon: descent.rule.epsilon().unwrap_or(0.0),
        keeps: descent.decays.map(|decay| decay as f32),
        takes: descent.decays.map(|decay| (1.0 - decay) as f32),
        ..Arguments::default()
    };
    let (length, groups) = (recorder.scratch(1 + PARTS), parameters.floats.div_ceil(GROUP));
    recorder.dispatch(Kernel::Squares, &arguments, bound(&[direction], &length), groups.min(PARTS));
    recorder.dispatch(Kernel::Length, &arguments, bound(&[], &length), 1);
    let [means, squares] = descent.moments.map(|handle: Option<&Handle>| handle.map(own));
    let written = [Some(parameters), means, squares];
    recorder.dispatch(
        Kernel::Descend,
        &arguments,
        Bound { written, ..bound(&[direction, &length], parameters) },
        groups,
    );
    recorder.download(&length, 1)
}
