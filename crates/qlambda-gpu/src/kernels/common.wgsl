const GROUP: u32 = 64u;

// Workgroups are laid out in rows of this many, since one dimension holds too few.
const GROUPS_IN_ROW: u32 = 32768u;

struct Place {
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
}

fn group_of(place: Place) -> u32 {
    return place.group.y * GROUPS_IN_ROW + place.group.x;
}

fn thread_of(place: Place) -> u32 {
    return group_of(place) * GROUP + place.lane;
}

const INFINITY_BITS = 0x7f800000u;

// The bits of a float's absolute value. They are ordered as the floats are, with NaNs last.
fn magnitude(bits: u32) -> u32 {
    return bits & 0x7fffffffu;
}

var<workgroup> terms: array<vec2<f32>, GROUP>;

// Two sums over the workgroup, by a fixed tree.
fn group_sum(lane: u32, term: vec2<f32>) -> vec2<f32> {
    terms[lane] = term;
    workgroupBarrier();
    for (var half = GROUP / 2u; half > 0u; half /= 2u) {
        if lane < half {
            terms[lane] += terms[lane + half];
        }
        workgroupBarrier();
    }
    let total = terms[0];
    workgroupBarrier();
    return total;
}

// Whether a ReLU lets a number through. It does a NaN, so that divergence shows. Metal's fast math
// may assume that there is no NaN, so this compares bits and not floats.
fn is_active(bits: u32) -> bool {
    return bitcast<i32>(bits) > 0 || magnitude(bits) > INFINITY_BITS;
}

fn relu(value: f32) -> f32 {
    let bits = bitcast<u32>(value);
    return bitcast<f32>(select(0u, bits, is_active(bits)));
}
