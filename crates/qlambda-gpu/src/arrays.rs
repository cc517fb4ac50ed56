//! Work on all parameters at once: mixing arrays, and optimisers' steps.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use qlambda_nn::{
    Rule,
    device::{Change, Handle, OptimizerStep},
};

use crate::{
    downcast,
    kernels::{GROUP, Kernel},
    passes,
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
        Change::Copy(other) => return recorder.copy(downcast(other), array),
        Change::OuterProducts(program, factors) => {
            return passes::fill_with_outer_products(recorder, program, factors, array);
        }
        Change::Mix(keep, add, other) => {
            (arguments.keep, arguments.scale) = (keep, add);
            (Kernel::Mix, vec![downcast(other)])
        }
        Change::Multiply(other) => (Kernel::Multiply, vec![downcast(other)]),
        Change::ProductSum(others) => (Kernel::ProductSum, others.map(downcast).into()),
        Change::RescaleOutputs(readout, factor, shifts) => {
            let [first, biases, outputs] =
                [readout.first_weight(), readout.bias_positions().start, readout.outputs]
                    .map(|n| n as u32);
            arguments = Arguments { first, biases, outputs, scale: factor, ..arguments };
            shifts_array = recorder.scratch(shifts.len());
            recorder.upload(&shifts_array, bytemuck::cast_slice(shifts));
            (Kernel::Rescale, vec![&shifts_array])
        }
    };
    let groups = (array.floats - arguments.first as usize).div_ceil(GROUP);
    recorder.dispatch(kernel, &arguments, bound(&read, array), groups);
}

pub fn optimize(recorder: &mut Recorder, step: OptimizerStep) -> Arc<Ticket> {
    let [parameters, direction]: [&Array; 2] = [step.parameters, step.direction].map(downcast);
    let arguments = Arguments {
        count: parameters.floats as u32,
        scale: step.scale,
        rule: match step.rule {
            Rule::Sgd => 0,
            Rule::RmsProp { .. } => 1,
            Rule::CenteredRmsProp { .. } => 2,
            Rule::Adam { .. } => 3,
        },
        rate: step.learning_rate,
        max_norm: step.max_norm.min(f32::MAX),
        epsilon: step.rule.epsilon().unwrap_or(0.0),
        keeps: step.decays.map(|decay| decay as f32),
        takes: step.decays.map(|decay| (1.0 - decay) as f32),
        ..Arguments::default()
    };
    let (length, groups) = (recorder.scratch(1 + PARTS), parameters.floats.div_ceil(GROUP));
    recorder.dispatch(Kernel::Squares, &arguments, bound(&[direction], &length), groups.min(PARTS));
    recorder.dispatch(Kernel::Length, &arguments, bound(&[], &length), 1);
    let [means, squares] = step.moments.map(|handle: Option<&Handle>| handle.map(downcast));
    let written = [Some(parameters), means, squares];
    recorder.dispatch(
        Kernel::Descend,
        &arguments,
        Bound { written, ..bound(&[direction, &length], parameters) },
        groups,
    );
    recorder.download(&length, 1)
}
