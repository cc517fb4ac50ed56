// Work on each parameter alone, whatever its layer.

struct Arguments {
    count: u32,
    // The first number that `rescale` changes, and where the biases are.
    first: u32,
    biases: u32,
    outputs: u32,
    keep: f32,
    scale: f32,
    rule: u32,
    rate: f32,
    max_norm: f32,
    epsilon: f32,
    // What each running mean keeps of itself, and what it takes of a sample.
    keeps: vec2<f32>,
    takes: vec2<f32>,
}

@group(0) @binding(0) var<uniform> given: Arguments;
@group(0) @binding(1) var<storage, read> first: array<f32>;
@group(0) @binding(2) var<storage, read> second: array<f32>;
@group(0) @binding(3) var<storage, read> third: array<f32>;
@group(0) @binding(5) var<storage, read_write> result: array<f32>;
@group(0) @binding(6) var<storage, read_write> means: array<f32>;
@group(0) @binding(7) var<storage, read_write> squares: array<f32>;

const SGD = 0u;
const RMSPROP = 1u;
const CENTERED = 2u;

// Workgroups that share the sum of squares.
const PARTS = 512u;

// Zeroes what is below 1e-30, as the CPU does: a run may move there, and it is slow on denormals.
fn flush(value: f32) -> f32 {
    return select(value, 0.0, magnitude(bitcast<u32>(value)) < 0x0da24260u);
}

@compute @workgroup_size(1)
fn count_submission() {
    result[0] = f32((u32(result[0]) + 1u) % 65536u);
}

@compute @workgroup_size(GROUP)
fn mix_arrays(place: Place) {
    let at = thread_of(place);
    if at < given.count {
        result[at] = flush(given.keep * result[at] + given.scale * first[at]);
    }
}

@compute @workgroup_size(GROUP)
fn multiply(place: Place) {
    let at = thread_of(place);
    if at < given.count {
        result[at] *= first[at];
    }
}

@compute @workgroup_size(GROUP)
fn product_sum(place: Place) {
    let at = thread_of(place);
    if at < given.count {
        result[at] = first[at] + second[at] * third[at];
    }
}

@compute @workgroup_size(GROUP)
fn rescale(place: Place) {
    let at = given.first + thread_of(place);
    if at < given.count {
        result[at] *= given.scale;
        if at >= given.biases && at < given.biases + given.outputs {
            result[at] += first[at - given.biases];
        }
    }
}

// Leaves each workgroup's share after the first number of `result`.
@compute @workgroup_size(GROUP)
fn add_squares(place: Place) {
    var sum = 0.0;
    for (var at = thread_of(place); at < given.count; at += PARTS * GROUP) {
        sum += first[at] * first[at];
    }
    let total = group_sum(place.lane, vec2(sum, 0.0)).x;
    if place.lane == 0u {
        result[1u + place.group.x] = total;
    }
}

@compute @workgroup_size(GROUP)
fn finish_length(place: Place) {
    var sum = 0.0;
    for (var part = place.lane; part < min(PARTS, (given.count + GROUP - 1u) / GROUP); part += GROUP) {
        sum += result[1u + part];
    }
    let total = group_sum(place.lane, vec2(sum, 0.0)).x;
    if place.lane == 0u {
        result[0] = sqrt(total);
    }
}

// `first` is the direction, and `second` its length.
@compute @workgroup_size(GROUP)
fn descend(place: Place) {
    let at = thread_of(place);
    let norm = second[0] * abs(given.scale);
    // Compilers may assume that no float is NaN or infinite, so the bits are asked.
    if at >= given.count || magnitude(bitcast<u32>(norm)) >= INFINITY_BITS {
        return;
    }
    var step = first[at] * given.scale;
    if norm > given.max_norm {
        step *= given.max_norm / norm;
    }
    if given.rule != SGD {
        var spread = flush(given.keeps.y * squares[at] + given.takes.y * step * step);
        squares[at] = spread;
        if given.rule != RMSPROP {
            let mean = flush(given.keeps.x * means[at] + given.takes.x * step);
            means[at] = mean;
            if given.rule == CENTERED {
                spread = flush(abs(spread - mean * mean));
            } else {
                step = mean;
            }
        }
        step /= sqrt(spread) + given.epsilon;
    }
    result[at] -= given.rate * step;
}
