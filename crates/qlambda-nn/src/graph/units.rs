//! The constants of a recurrence.

use std::f64::consts::PI;

use crate::matrix::LANES;

/// One unit in this many does not turn. Those hold and count, and the others tell when a thing was seen.
const UNITS_PER_HOLDER: usize = 4;
/// The least and the most steps over which units forget at first: those that hold, and those that turn.
const TIMESCALES: [[f64; 2]; 2] = [[1.0, 1000.0], [4.0, 64.0]];
/// The gates of holding units respond this much more, so that they soon learn what to let in.
const HOLDER_SLOPE: f32 = 8.0;
/// Its multiples spread evenly over the unit interval, however many are taken.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// The constants of [`Op::Recurrence`](crate::Op::Recurrence), each `[unit]`. They follow from its width.
///
/// An input row is `[u, z]` and a state is `[Re h, Im h]`, with one complex `h` for each unit:
///
/// ```text
/// k = sigmoid(slope × z + bias)
/// h ← (1 − k) × (cos + i sin) × h + k × gain × u
/// ```
///
/// A unit that does not turn is a minGRU's (Feng et al., 2024). One that does is like a linear recurrent
/// unit's (Orvieto et al., 2023), and a bank of those can delay its input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Units {
    /// Of the angle by which each turns in a step.
    pub cos: Vec<f32>,
    /// Of the same angle.
    pub sin: Vec<f32>,
    /// For a unit that turns, it gives the state about the variance of the input.
    pub gain: Vec<f32>,
    /// Of the gate.
    pub slope: Vec<f32>,
    /// It sets the unit's first timescale.
    pub bias: Vec<f32>,
}

impl Units {
    /// The width of a recurrence is a multiple of this.
    pub const WIDTH_STEP: usize = 2 * LANES;

    /// Those of a recurrence of this width, which is twice their count.
    pub fn new(width: usize) -> Self {
        let (mut units, holders) = (Self::default(), width / 2 / UNITS_PER_HOLDER);
        for unit in 0..width / 2 {
            let turner = unit.checked_sub(holders).map(|index| index as f64);
            let [least, most] = TIMESCALES[usize::from(turner.is_some())];
            let place = turner
                .map_or(unit as f64 / (holders - 1) as f64, |index| (index * GOLDEN_RATIO).fract());
            let timescale = least * libm::pow(most / least, place);
            let angle =
                turner.map_or(0.0, |index| PI * (index + 0.5) / (width / 2 - holders) as f64);
            units.cos.push(libm::cos(angle) as f32);
            units.sin.push(libm::sin(angle) as f32);
            units.gain.push(turner.map_or(1.0, |_| (2.0 * timescale).sqrt() as f32));
            units.slope.push(turner.map_or(HOLDER_SLOPE, |_| 1.0));
            units.bias.push(-libm::log(timescale) as f32);
        }
        units
    }
}
