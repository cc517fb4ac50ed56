//! The linear equations of one policy: by sparse factors where they fill in little, and else by a
//! Krylov method with multigrid. All of it runs on one thread, with sums in a fixed order.

mod direct;
mod krylov;
mod matrix;
mod multigrid;

use std::{borrow::Cow, sync::mpsc, time::Duration};

pub use matrix::Matrix;

use self::{direct::Factors, krylov::Krylov, multigrid::Level};
use super::{Counter, backup::Span};
use crate::{Result, base::error::invalid};

/// Each move is given at least this chance of ending, so that no policy's matrix is singular, even
/// to rounding. Solving again for the residual takes the effect away.
pub const LEAK: f64 = 1.0 / (1u64 << 45) as f64;
/// The most rounds of steps in one solve.
const MAX_ROUNDS: usize = 20;

/// Where the unknown vector stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// Values.
    Right,
    /// Visits.
    Left,
}

impl Side {
    fn view(self, matrix: &Matrix) -> Cow<'_, Matrix> {
        if self == Self::Left { Cow::Owned(matrix.transposed()) } else { Cow::Borrowed(matrix) }
    }
}

/// For a matrix that is not banded. Each way gives up for the next when it gains too slowly, and
/// the model's later policies begin where this one got to.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Way {
    #[default]
    Sweeps,
    Multigrid,
    Factors,
    /// Multigrid again, since factors would not fit.
    LastResort,
}

impl Way {
    /// The steps of a round, and the share of the residual that may outlast one.
    fn patience(self, states: usize) -> (usize, f64) {
        match self {
            Self::Sweeps | Self::Factors => (8, 0.1),
            // A grid's factors cost about as many steps as it has states on a side.
            Self::Multigrid => ((states.isqrt() / 4).max(40), 0.3),
            Self::LastResort => (400, 0.9),
        }
    }
}

enum Inverse {
    Factors(Box<Factors>),
    /// With the leak that it was built for.
    Rough(Box<Level>, f64),
}

pub struct System {
    matrix: Matrix,
    side: Side,
    inverse: Option<Inverse>,
    pub way: Way,
}

impl System {
    pub fn new(matrix: Matrix, side: Side, way: Way) -> Self {
        let inverse = Factors::if_banded(&matrix).map(Inverse::Factors);
        // With about one outcome for each state there is next to no fill-in, in the right order.
        let is_tree =
            way == Way::Sweeps && inverse.is_none() && matrix.entries() <= 2 * matrix.rows();
        Self { matrix, side, inverse, way: if is_tree { Way::Factors } else { way } }
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.inverse, Some(Inverse::Factors(_)))
    }

    /// What `x` leaves of `right`.
    pub fn residual(&self, right: &[f64], x: &[f64], leak: f64) -> Vec<f64> {
        let leak = if self.is_direct() { leak.min(LEAK) } else { leak };
        let product = self.side.view(&self.matrix).times(x, leak);
        right.iter().zip(product).map(|(right, product)| right - product).collect()
    }

    /// Aims to leave only the share `reduction` of the residual, with each move's chance `leak` of ending.
    /// Factors have no need of more than [`LEAK`].
    pub fn solve(
        &mut self,
        right: &[f64],
        reduction: f64,
        leak: f64,
        counter: &mut Counter,
    ) -> Result<Vec<f64>> {
        let (unit, side) = (Span::of(right).largest_size(), self.side);
        if !unit.is_normal() {
            return Ok(vec![0.0; right.len()]);
        }
        let inverse = self.take_inverse(leak.max(LEAK), counter)?;
        let inverse = &*self.inverse.insert(inverse);
        let approximate = |right: &[f64]| match inverse {
            Inverse::Factors(factors) => factors.solve(right, side),
            Inverse::Rough(level, _) => level.approximate(right, side),
        };
        let is_direct = matches!(inverse, Inverse::Factors(_));
        if is_direct && leak >= LEAK {
            return Ok(approximate(right));
        }
        // Squares of the entries must neither overflow nor vanish.
        let mut krylov = Krylov::new(right.iter().map(|entry| entry / unit).collect());
        let (enough, matrix) = (reduction * krylov.least, side.view(&self.matrix));
        let (steps, slowest) =
            if is_direct { Way::Factors } else { self.way }.patience(right.len());
        for _ in 0..MAX_ROUNDS {
            let before = krylov.least;
            for _ in 0..steps {
                if krylov.least > enough {
                    counter.poll()?;
                    krylov.step(enough, |right| {
                        let x = approximate(right);
                        let image = matrix.times(&x, leak);
                        [x, image]
                    });
                }
            }
            if krylov.least <= enough || krylov.least > slowest * before {
                break;
            }
        }
        if krylov.least > enough && !is_direct && self.way != Way::LastResort {
            self.way = if self.way == Way::Sweeps { Way::Multigrid } else { Way::Factors };
            self.inverse = None;
            return self.solve(right, reduction, leak, counter);
        }
        Ok(krylov.best.into_iter().map(|entry| entry * unit).collect())
    }

    fn take_inverse(&mut self, leak: f64, counter: &mut Counter) -> Result<Inverse> {
        match self.inverse.take() {
            Some(Inverse::Rough(_, built_for)) if built_for != leak => {}
            Some(inverse) => return Ok(inverse),
            None => {}
        }
        if self.way == Way::Factors {
            match factorize(self.matrix.clone(), counter)? {
                Some(factors) => return Ok(Inverse::Factors(factors)),
                None => self.way = Way::LastResort,
            }
        }
        let build = if self.way == Way::Sweeps { Level::flat } else { Level::new };
        Ok(Inverse::Rough(build(&self.matrix, leak, self.side).into(), leak))
    }
}

/// faer cannot be interrupted, so it runs on a thread that is left to finish if the user stops.
fn factorize(matrix: Matrix, counter: &mut Counter) -> Result<Option<Box<Factors>>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new()
        .spawn(move || sender.send(Factors::if_room(&matrix)).ok())
        .map_err(|error| invalid!("cannot start a thread: {error}"))?;
    loop {
        match receiver.recv_timeout(Duration::from_millis(20)) {
            Err(mpsc::RecvTimeoutError::Timeout) => counter.poll()?,
            result => return Ok(result.ok().flatten()),
        }
    }
}
