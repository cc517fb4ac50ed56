// A layer's three matrix products, and what follows each. A dense layer is a convolution over one
// position. A product reads its patches straight from the map or the bytes before it. Its inner
// dimension is cut into splits, so that small batches still fill a card, and the kernel after it
// adds those up in order.

struct Region {
    start: u32,
    // From one row of the batch to the next.
    pitch: u32,
    height: u32,
    width: u32,
    depth: u32,
    kind: u32,
    first_sample: u32,
    samples: u32,
}

struct Layer {
    input: Region,
    output: Region,
    rows: u32,
    inputs: u32,
    outputs: u32,
    weights: u32,
    biases: u32,
    is_readout: u32,
    // Whether a ReLU follows the bias at once, and whether one gave the input.
    is_rectified: u32,
    reads_rectified: u32,
    kernel: u32,
    stride: u32,
    scale: f32,
    // Above 0 if images are standardised.
    limit: f32,
    // The product is m × k times k × n, with `span` of k in each split.
    m: u32,
    n: u32,
    k: u32,
    splits: u32,
    span: u32,
}

@group(0) @binding(0) var<uniform> layer: Layer;
@group(0) @binding(1) var<storage, read> input: array<u32>;
@group(0) @binding(2) var<storage, read> parameters: array<f32>;
// The mean of each sample of a row's images, and then the scale of each.
@group(0) @binding(3) var<storage, read> standard: array<f32>;
// The gradient of the layer's sums, laid out as its output.
@group(0) @binding(4) var<storage, read> deltas: array<f32>;
@group(0) @binding(5) var<storage, read_write> result: array<f32>;
@group(0) @binding(6) var<storage, read_write> sums: array<f32>;
// For each position, its standard scores and then one over their deviation.
@group(0) @binding(7) var<storage, read_write> scores: array<f32>;

const MAP = 0u;
const BYTES = 1u;

const LAYER_NORM_EPSILON = 1e-5;

// Every element of a factor lies at a place that follows from two parts, one for each of its
// indices. A thread works out one of them once, and the other once for eight elements.

fn positions() -> u32 {
    return layer.output.height * layer.output.width;
}

// Where the patch's row of the batch begins, and its corner in there.
fn patch_part(position: u32) -> vec2<u32> {
    let within = position % positions();
    let corner = within / layer.output.width * layer.input.width + within % layer.output.width;
    return vec2(position / positions() * layer.input.pitch + layer.input.start, corner * layer.stride * layer.input.depth);
}

fn tap_part(tap: u32) -> vec2<u32> {
    let run = layer.kernel * layer.input.depth;
    let line = tap / run;
    let y = line / layer.kernel * layer.input.height + line % layer.kernel;
    return vec2(0u, y * layer.input.width * layer.input.depth + tap % run);
}

fn byte_at(at: u32) -> u32 {
    return (input[at / 4u] >> (at % 4u * 8u)) & 255u;
}

fn input_at(place: vec2<u32>) -> f32 {
    if layer.input.kind == MAP {
        return bitcast<f32>(input[place.x + place.y]);
    }
    var level: f32;
    if layer.input.kind == BYTES {
        level = f32(byte_at(place.x + place.y));
    } else {
        // An image of bytes before it may have left it unaligned.
        let at = place.x + 4u * place.y;
        level = bitcast<f32>(byte_at(at) | (byte_at(at + 1u) << 8u) | (byte_at(at + 2u) << 16u) | (byte_at(at + 3u) << 24u));
    }
    if layer.limit == 0.0 {
        return level * layer.scale;
    }
    let at = layer.input.first_sample + place.y;
    return clamp((level - standard[at]) * standard[layer.input.samples + at], -layer.limit, layer.limit);
}

// The part of a weight's place for its input, or else for its output.
fn weight_part(index: u32, is_input: bool) -> vec2<u32> {
    let is_readout = layer.is_readout != 0u;
    if is_input != is_readout {
        return vec2(0u, index);
    }
    let rows = select(layer.inputs, layer.outputs, is_readout);
    let columns = (select(layer.outputs, layer.inputs, is_readout) + 15u) / 16u * 16u;
    let before = index / 64u * 64u;
    return vec2(layer.weights + before * rows + index % 64u, min(64u, columns - before));
}

fn weight_place(one: vec2<u32>, other: vec2<u32>) -> u32 {
    return one.x + other.x + one.y * other.y;
}

fn output_place(position: u32) -> u32 {
    return position / positions() * layer.output.pitch + layer.output.start + position % positions() * layer.output.depth;
}

// Patches times weights.
const FORWARD = 0u;
// Patches, transposed and with a row of ones for the biases, times deltas.
const GRADIENT = 1u;
// Deltas times the weights transposed.
const BACKWARD = 2u;

// A workgroup computes 32 × 32 sums, 4 × 4 in each thread, from tiles that are 16 deep.
const SIDE = 32u;
const DEEP = 16u;
// One more than a depth needs, so that neighbouring threads write to different banks.
const PITCH = 9u;
var<workgroup> left_tile: array<vec4<f32>, DEEP * PITCH>;
var<workgroup> right_tile: array<vec4<f32>, DEEP * PITCH>;

fn left_outer(kind: u32, m: u32) -> vec2<u32> {
    switch kind {
        case FORWARD: { return patch_part(m); }
        case GRADIENT: { return tap_part(min(m, layer.inputs - 1u)); }
        default: { return vec2(output_place(m), 0u); }
    }
}

fn left_inner(kind: u32, k: u32) -> vec2<u32> {
    switch kind {
        case FORWARD: { return tap_part(k); }
        case GRADIENT: { return patch_part(k); }
        default: { return vec2(k, 0u); }
    }
}

fn left_at(kind: u32, m: u32, place: vec2<u32>) -> f32 {
    if kind == BACKWARD {
        return deltas[place.x];
    }
    return select(input_at(place), 1.0, kind == GRADIENT && m == layer.inputs);
}

fn right_outer(kind: u32, n: u32) -> vec2<u32> {
    if kind == GRADIENT {
        return vec2(n, 0u);
    }
    return weight_part(n, kind == BACKWARD);
}

fn right_inner(kind: u32, k: u32) -> vec2<u32> {
    if kind == GRADIENT {
        return vec2(output_place(k), 0u);
    }
    return weight_part(k, kind == FORWARD);
}

fn right_at(kind: u32, outer: vec2<u32>, inner: vec2<u32>) -> f32 {
    if kind == GRADIENT {
        return deltas[outer.x + inner.x];
    }
    return parameters[weight_place(outer, inner)];
}

struct Four {
    a: vec2<u32>,
    b: vec2<u32>,
    c: vec2<u32>,
    d: vec2<u32>,
}

// Rows and columns past the end repeat the last, and their sums are never written.
fn four_left(kind: u32, m: u32) -> Four {
    let at = min(vec4(m) + vec4(0u, 1u, 2u, 3u), vec4(layer.m - 1u));
    return Four(left_outer(kind, at.x), left_outer(kind, at.y), left_outer(kind, at.z), left_outer(kind, at.w));
}

fn four_right(kind: u32, n: u32) -> Four {
    let at = min(vec4(n) + vec4(0u, 1u, 2u, 3u), vec4(layer.n - 1u));
    return Four(right_outer(kind, at.x), right_outer(kind, at.y), right_outer(kind, at.z), right_outer(kind, at.w));
}

fn load_left(kind: u32, m: u32, outer: Four, inner: vec2<u32>) -> vec4<f32> {
    return vec4(
        left_at(kind, m, outer.a + inner), left_at(kind, m + 1u, outer.b + inner),
        left_at(kind, m + 2u, outer.c + inner), left_at(kind, m + 3u, outer.d + inner),
    );
}

fn load_right(kind: u32, outer: Four, inner: vec2<u32>) -> vec4<f32> {
    return vec4(
        right_at(kind, outer.a, inner), right_at(kind, outer.b, inner),
        right_at(kind, outer.c, inner), right_at(kind, outer.d, inner),
    );
}

// With constant indices, the sums stay in registers.
fn store_four(split: u32, m: u32, n: u32, four: vec4<f32>) {
    let at = (split * layer.m + m) * layer.n + n;
    if m < layer.m {
        if n < layer.n { sums[at] = four.x; }
        if n + 1u < layer.n { sums[at + 1u] = four.y; }
        if n + 2u < layer.n { sums[at + 2u] = four.z; }
        if n + 3u < layer.n { sums[at + 3u] = four.w; }
    }
}

fn product(kind: u32, group: u32, lane: u32) {
    let across = (layer.n + SIDE - 1u) / SIDE;
    let tiles = across * ((layer.m + SIDE - 1u) / SIDE);
    let split = group / tiles;
    if split >= layer.splits {
        return;
    }
    let top = group % tiles / across * SIDE;
    let left = group % across * SIDE;
    let end = min(layer.k, (split + 1u) * layer.span);

    // Each thread loads eight rows and eight columns at one depth.
    let depth = lane % DEEP;
    let eight = lane / DEEP * 8u;
    let slot = depth * PITCH + eight / 4u;
    let rows_low = four_left(kind, top + eight);
    let rows_high = four_left(kind, top + eight + 4u);
    let columns_low = four_right(kind, left + eight);
    let columns_high = four_right(kind, left + eight + 4u);

    var block = mat4x4<f32>();
    for (var start = split * layer.span; start < end; start += DEEP) {
        let k = start + depth;
        if k < end {
            let of_left = left_inner(kind, k);
            let of_right = right_inner(kind, k);
            left_tile[slot] = load_left(kind, top + eight, rows_low, of_left);
            left_tile[slot + 1u] = load_left(kind, top + eight + 4u, rows_high, of_left);
            right_tile[slot] = load_right(kind, columns_low, of_right);
            right_tile[slot + 1u] = load_right(kind, columns_high, of_right);
        } else {
            left_tile[slot] = vec4(0.0);
            left_tile[slot + 1u] = vec4(0.0);
            right_tile[slot] = vec4(0.0);
            right_tile[slot + 1u] = vec4(0.0);
        }
        workgroupBarrier();
        for (var at = 0u; at < DEEP; at++) {
            let a = left_tile[at * PITCH + lane / 8u];
            let b = right_tile[at * PITCH + lane % 8u];
            block = mat4x4(block[0] + a.x * b, block[1] + a.y * b, block[2] + a.z * b, block[3] + a.w * b);
        }
        workgroupBarrier();
    }
    let m = top + lane / 8u * 4u;
    let n = left + lane % 8u * 4u;
    store_four(split, m, n, block[0]);
    store_four(split, m + 1u, n, block[1]);
    store_four(split, m + 2u, n, block[2]);
    store_four(split, m + 3u, n, block[3]);
}

@compute @workgroup_size(GROUP)
fn forward_product(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    product(FORWARD, id.y * GROUPS_IN_ROW + id.x, lane);
}

@compute @workgroup_size(GROUP)
fn gradient_product(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    product(GRADIENT, id.y * GROUPS_IN_ROW + id.x, lane);
}

@compute @workgroup_size(GROUP)
fn backward_product(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    product(BACKWARD, id.y * GROUPS_IN_ROW + id.x, lane);
}

fn total(m: u32, n: u32) -> f32 {
    var sum = 0.0;
    for (var split = 0u; split < layer.splits; split++) {
        sum += sums[(split * layer.m + m) * layer.n + n];
    }
    return sum;
}

@compute @workgroup_size(GROUP)
fn finish_forward(place: Place) {
    let position = thread_of(place) / layer.outputs;
    let output = thread_of(place) % layer.outputs;
    if position < layer.m {
        let sum = total(position, output) + parameters[layer.biases + output];
        result[output_place(position) + output] = select(sum, relu(sum), layer.is_rectified != 0u);
    }
}

@compute @workgroup_size(GROUP)
fn finish_gradient(place: Place) {
    let tap = thread_of(place) / layer.outputs;
    let output = thread_of(place) % layer.outputs;
    if tap < layer.inputs {
        result[weight_place(weight_part(tap, true), weight_part(output, false))] = total(tap, output);
    } else if tap == layer.inputs {
        result[layer.biases + output] = total(tap, output);
    }
}

// Each input gathers from the patches that it lies in, and passes that through the ReLU that gave it.
@compute @workgroup_size(GROUP)
fn finish_backward(place: Place) {
    let at = thread_of(place);
    let row = at / layer.input.pitch;
    if row >= layer.rows {
        return;
    }
    let pixel = at % layer.input.pitch / layer.input.depth;
    let y = pixel / layer.input.width;
    let x = pixel % layer.input.width;
    var sum = 0.0;
    for (var down = y % layer.stride; down < min(layer.kernel, y + 1u); down += layer.stride) {
        for (var over = x % layer.stride; over < min(layer.kernel, x + 1u); over += layer.stride) {
            let corner = vec2(y - down, x - over) / layer.stride;
            if corner.x < layer.output.height && corner.y < layer.output.width {
                let position = row * positions() + corner.x * layer.output.width + corner.y;
                sum += total(position, (down * layer.kernel + over) * layer.input.depth + at % layer.input.depth);
            }
        }
    }
    result[at] = select(0.0, sum, layer.reads_rectified == 0u || is_active(input[at]));
}

// A workgroup standardises one position's sums in place, and applies the ReLU.
@compute @workgroup_size(GROUP)
fn normalize_forward(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let position = id.y * GROUPS_IN_ROW + id.x;
    if position >= layer.rows * positions() {
        return;
    }
    let first = output_place(position);
    let kept = position * (layer.outputs + 1u);
    var sum = 0.0;
    for (var at = lane; at < layer.outputs; at += GROUP) {
        sum += result[first + at];
    }
    let mean = group_sum(lane, vec2(sum, 0.0)).x / f32(layer.outputs);
    var squares = 0.0;
    for (var at = lane; at < layer.outputs; at += GROUP) {
        squares += (result[first + at] - mean) * (result[first + at] - mean);
    }
    let variance = group_sum(lane, vec2(squares, 0.0)).x / f32(layer.outputs);
    let inverse = 1.0 / sqrt(variance + LAYER_NORM_EPSILON);
    for (var at = lane; at < layer.outputs; at += GROUP) {
        let score = (result[first + at] - mean) * inverse;
        scores[kept + at] = score;
        result[first + at] = relu(score);
    }
    if lane == 0u {
        scores[kept + layer.outputs] = inverse;
    }
}

// Turns the gradient of one position's scores into that of its sums, in place.
@compute @workgroup_size(GROUP)
fn normalize_backward(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let position = id.y * GROUPS_IN_ROW + id.x;
    if position >= layer.rows * positions() {
        return;
    }
    let first = output_place(position);
    let kept = position * (layer.outputs + 1u);
    var sum = vec2(0.0);
    for (var at = lane; at < layer.outputs; at += GROUP) {
        sum += result[first + at] * vec2(1.0, scores[kept + at]);
    }
    let means = group_sum(lane, sum) / f32(layer.outputs);
    for (var at = lane; at < layer.outputs; at += GROUP) {
        result[first + at] = (result[first + at] - means.x - scores[kept + at] * means.y) * scores[kept + layer.outputs];
    }
}

// Puts each row's input vector, of `n` floats, at the end of the first dense layer's input.
@compute @workgroup_size(GROUP)
fn place_vectors(place: Place) {
    let at = thread_of(place);
    if at < layer.rows * layer.n {
        result[(at / layer.n + 1u) * layer.input.pitch - layer.n + at % layer.n] = bitcast<f32>(input[at]);
    }
}

// From `k` on, `parameters` holds a factor for each output and then one for each input.
@compute @workgroup_size(GROUP)
fn outer_product(place: Place) {
    let tap = thread_of(place) / layer.outputs;
    let output = thread_of(place) % layer.outputs;
    let factor = parameters[layer.k + output];
    if tap < layer.inputs {
        result[weight_place(weight_part(tap, true), weight_part(output, false))] = factor * parameters[layer.k + layer.outputs + tap];
    } else if tap == layer.inputs {
        result[layer.biases + output] = factor;
    }
}
