// The two passes of a recurrence, and the skip connection around it. A thread takes one unit of one
// sequence through all its steps.

struct Sizes {
    // Sequences and units, or for a skip connection 1 and all floats.
    sequences: u32,
    units: u32,
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
// The first row of each sequence, and then the count of rows.
@group(0) @binding(1) var<storage, read> starts: array<u32>;
// [5, unit]: cos, sin, gain, slope and bias.
@group(0) @binding(2) var<storage, read> constants: array<f32>;
// [sequence, 2, unit]: the state before each.
@group(0) @binding(3) var<storage, read> first_states: array<f32>;
// [row, 2, unit]: the states, in the backward pass. For a skip connection, what it adds.
@group(0) @binding(4) var<storage, read> source: array<f32>;
@group(0) @binding(5) var<storage, read_write> result: array<f32>;
// [sequence, 2, unit]: the state after each.
@group(0) @binding(6) var<storage, read_write> last_states: array<f32>;
// [row, 2, unit]: each step's input and gate.
@group(0) @binding(7) var<storage, read_write> gates: array<f32>;

fn constant(kind: u32, unit: u32) -> f32 {
    return constants[kind * sizes.units + unit];
}

fn first_state(sequence: u32, unit: u32) -> vec2<f32> {
    let at = 2u * sequence * sizes.units + unit;
    return vec2(first_states[at], first_states[at + sizes.units]);
}

fn turned(state: vec2<f32>, cosine: f32, sine: f32) -> vec2<f32> {
    return vec2(state.x * cosine - state.y * sine, state.y * cosine + state.x * sine);
}

// Turns the sums in `result` into states.
@compute @workgroup_size(GROUP)
fn recur_forward(place: Place) {
    let sequence = thread_of(place) / sizes.units;
    let unit = thread_of(place) % sizes.units;
    if sequence >= sizes.sequences {
        return;
    }
    var state = first_state(sequence, unit);
    for (var row = starts[sequence]; row < starts[sequence + 1u]; row++) {
        let at = 2u * row * sizes.units + unit;
        let input = result[at];
        let logit = constant(3u, unit) * result[at + sizes.units] + constant(4u, unit);
        let small = exp(-abs(logit));
        let gate = select(small, 1.0, logit > 0.0) / (1.0 + small);
        state = (1.0 - gate) * turned(state, constant(0u, unit), constant(1u, unit));
        state.x += gate * constant(2u, unit) * input;
        gates[at] = input;
        gates[at + sizes.units] = gate;
        result[at] = state.x;
        result[at + sizes.units] = state.y;
    }
    last_states[2u * sequence * sizes.units + unit] = state.x;
    last_states[(2u * sequence + 1u) * sizes.units + unit] = state.y;
}

// Turns the gradient of the states in `result` into that of the sums.
@compute @workgroup_size(GROUP)
fn recur_backward(place: Place) {
    let sequence = thread_of(place) / sizes.units;
    let unit = thread_of(place) % sizes.units;
    if sequence >= sizes.sequences {
        return;
    }
    let gain = constant(2u, unit);
    var total = vec2(0.0);
    for (var end = starts[sequence + 1u]; end > starts[sequence]; end--) {
        let at = 2u * (end - 1u) * sizes.units + unit;
        total += vec2(result[at], result[at + sizes.units]);
        var before = first_state(sequence, unit);
        if end - 1u > starts[sequence] {
            before = vec2(source[at - 2u * sizes.units], source[at - sizes.units]);
        }
        before = turned(before, constant(0u, unit), constant(1u, unit));
        let gate = gates[at + sizes.units];
        let of_gate = total.x * gain * gates[at] - dot(total, before);
        result[at] = total.x * gain * gate;
        result[at + sizes.units] = of_gate * constant(3u, unit) * gate * (1.0 - gate);
        total = turned((1.0 - gate) * total, constant(0u, unit), -constant(1u, unit));
    }
}

@compute @workgroup_size(GROUP)
fn skip_forward(place: Place) {
    let at = thread_of(place);
    if at < sizes.units {
        result[at] = relu(result[at] + source[at]);
    }
}

// `starts` holds the bits of what was skipped from.
@compute @workgroup_size(GROUP)
fn skip_backward(place: Place) {
    let at = thread_of(place);
    if at < sizes.units && is_active(starts[at]) {
        result[at] += source[at];
    }
}
