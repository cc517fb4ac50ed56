//! A matrix product as a walk over blocks.

use super::{
    block::{Block, Finish, Left, Start},
    nonzero,
    transpose::transpose,
};
use crate::{
    isa::{Isa, vectorized},
    matrix::{BLOCK, LANES, Line, PANEL_LINES, Shape, View, block_range},
    thread_pool,
};

/// Sums of so few terms cost less than finding their zeros.
const MAX_UNSEARCHED_DEPTH: usize = 4;

/// Fewer multiplications than this are over before another thread could help.
const MIN_SHARED_WORK: usize = 4_000_000;
/// With fewer rows than this, the time goes into loading the right factor.
const ROWS_PER_LOAD: usize = 8;

/// Smaller weights stay in the second-level cache, along with their gradient and moments.
const MIN_PREFETCHED: usize = 1 << 17;

/// A factor of a product.
#[derive(Clone, Copy)]
pub(crate) enum Factor<'a> {
    Plain(View<'a>),
    Transposed(View<'a>),
}

impl Factor<'_> {
    fn shape(self) -> Shape {
        match self {
            Self::Plain(matrix) => matrix.shape,
            Self::Transposed(matrix) => Shape::new(matrix.shape.columns, matrix.shape.rows),
        }
    }
}

/// Work that is fused into a product, while the sums are in registers.
#[derive(Clone, Copy)]
pub(crate) enum Epilogue<'a> {
    None,
    /// Add to what the output holds.
    Add,
    /// Add this bias to every row.
    Bias(&'a [Line]),
    /// Add this bias to every row, then apply a ReLU.
    BiasRelu(&'a [Line]),
    /// Multiply by the derivative of the ReLU that had these outputs.
    ReluDerivative(View<'a>),
}

/// An instruction set, and the scratch memory of its kernels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kernels {
    pub isa: Isa,
    /// For each block of the left factor, where each of its rows is not zero.
    nonzero: Vec<[u64; BLOCK]>,
    /// One block of a transposed right factor.
    turned: Vec<Line>,
}

struct Product<'a> {
    isa: Isa,
    nonzero: &'a [[u64; BLOCK]],
    left: Factor<'a>,
    right: Factor<'a>,
    epilogue: Epilogue<'a>,
    shape: Shape,
    depth: usize,
}

impl Kernels {
    pub fn new(isa: Isa) -> Self {
        Self { isa, ..Self::default() }
    }

    /// Writes `left × right` to `output`.
    pub fn product(
        &mut self,
        left: Factor,
        right: Factor,
        epilogue: Epilogue,
        output: &mut [Line],
    ) {
        let shape = Shape::new(left.shape().rows, right.shape().columns);
        let depth = left.shape().columns;
        assert_eq!((depth, output.len()), (right.shape().rows, shape.lines()));
        self.find_nonzero(left);
        let (isa, nonzero) = (self.isa, &self.nonzero[..]);
        let product = Product { isa, nonzero, left, right, epilogue, shape, depth };
        let panels = output.chunks_mut(PANEL_LINES * shape.rows.max(1)).enumerate();
        let work = shape.rows.max(ROWS_PER_LOAD) * shape.columns * depth;
        if work >= MIN_SHARED_WORK && thread_pool::is_present() {
            thread_pool::for_each(panels, |(panel, output)| {
                product.panel(panel, &mut [Line::default(); BLOCK * PANEL_LINES], output);
            });
        } else {
            self.turned.resize(BLOCK * PANEL_LINES, Line::default());
            panels.for_each(|(panel, output)| product.panel(panel, &mut self.turned, output));
        }
    }

    fn find_nonzero(&mut self, left: Factor) {
        let (row_blocks, depth_blocks) = (left.shape().rows.div_ceil(BLOCK), left.shape().panels());
        if self.nonzero.len() < row_blocks * depth_blocks {
            self.nonzero.resize(row_blocks * depth_blocks, [0; BLOCK]);
        }
        if left.shape().columns <= MAX_UNSEARCHED_DEPTH {
            return self.nonzero[..row_blocks].fill([(1 << left.shape().columns) - 1; BLOCK]);
        }
        vectorized!(self.isa, simd => {
            for depth in 0..depth_blocks {
                for rows in 0..row_blocks {
                    let sets = &mut self.nonzero[depth * row_blocks + rows];
                    match left {
                        Factor::Plain(m) => {
                            nonzero::by_row(simd, m.block(rows, depth), m.shape.width(depth), sets);
                        }
                        Factor::Transposed(m) => {
                            nonzero::by_column(simd, m.block(depth, rows), m.shape.width(rows), sets);
                        }
                    }
                }
            }
        })
    }
}

impl<'a> Product<'a> {
    fn panel(&self, panel: usize, turned: &mut [Line], output: &mut [Line]) {
        match self.shape.width(panel) {
            1 => self.blocks::<1>(panel, turned, output.as_chunks_mut().0),
            2 => self.blocks::<2>(panel, turned, output.as_chunks_mut().0),
            3 => self.blocks::<3>(panel, turned, output.as_chunks_mut().0),
            _ => self.blocks::<PANEL_LINES>(panel, turned, output.as_chunks_mut().0),
        }
    }

    /// The block of the right factor that follows this one, if it is too large to be in a near cache.
    fn upcoming(&self, panel: usize, depth: usize) -> &'a [Line] {
        let (panel, depth) = match (depth + 1) * BLOCK < self.depth {
            true => (panel, depth + 1),
            false => (panel + 1, 0),
        };
        match self.right {
            _ if panel == self.shape.panels()
                || self.depth * self.shape.columns < MIN_PREFETCHED =>
            {
                &[]
            }
            Factor::Plain(matrix) => matrix.block(depth, panel),
            Factor::Transposed(matrix) => matrix.block(panel, depth),
        }
    }

    /// Each block of the right factor meets every row of the left before the next is loaded.
    fn blocks<const LINES: usize>(
        &self,
        panel: usize,
        turned: &mut [Line],
        output: &mut [[Line; LINES]],
    ) {
        let zeros = [Line::default(); LINES];
        let row_blocks = self.shape.rows.div_ceil(BLOCK);
        for depth in 0..self.depth.div_ceil(BLOCK) {
            let depths = block_range(depth, self.depth);
            let right = match self.right {
                Factor::Plain(matrix) => matrix.block(depth, panel).as_chunks().0,
                Factor::Transposed(matrix) => {
                    let turned = turned.as_chunks_mut().0;
                    let (block, width) = (matrix.block(panel, depth), matrix.shape.width(depth));
                    vectorized!(self.isa, simd => transpose(simd, block, width, turned));
                    &turned[..depths.len()]
                }
            };
            let mut upcoming = self.upcoming(panel, depth);
            let start = match self.epilogue {
                _ if depth > 0 => Start::Output,
                Epilogue::Add => Start::Output,
                Epilogue::Bias(bias) | Epilogue::BiasRelu(bias) => {
                    Start::Row(&bias[panel * PANEL_LINES..].as_chunks().0[0])
                }
                _ => Start::Row(&zeros),
            };
            for (rows, output) in output.chunks_mut(BLOCK).enumerate() {
                let finish = match self.epilogue {
                    _ if depths.end < self.depth => Finish::Keep,
                    Epilogue::None | Epilogue::Add | Epilogue::Bias(_) => Finish::Keep,
                    Epilogue::BiasRelu(_) => Finish::Relu,
                    Epilogue::ReluDerivative(m) => Finish::Gate(m.block(rows, panel).as_chunks().0),
                };
                let nonzero = &self.nonzero[depth * row_blocks + rows];
                let left = left_block(self.left, rows, depth, nonzero);
                let upcoming = std::mem::take(&mut upcoming);
                vectorized!(self.isa, simd => Block { left, right, start, finish, output, upcoming }.multiply(simd));
            }
        }
    }
}

fn left_block<'a>(left: Factor<'a>, rows: usize, depth: usize, nonzero: &'a [u64]) -> Left<'a> {
    let (lines, row_stride, depth_stride) = match left {
        Factor::Plain(m) => (m.block(rows, depth), m.shape.width(depth) * LANES, 1),
        Factor::Transposed(m) => (m.block(depth, rows), 1, m.shape.width(rows) * LANES),
    };
    Left { values: bytemuck::cast_slice(lines), row_stride, depth_stride, nonzero }
}
