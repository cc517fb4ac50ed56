//! Sparse LU factors, from faer.
//!
//! Only its simplicial path is used. That is plain scalar code, while the supernodal one picks
//! kernels by the CPU and would give other bits on each.

use faer::{
    Conj, MatMut, Par,
    dyn_stack::{MemBuffer, MemStack},
    perm::PermRef,
    sparse::{
        SparseColMatRef, SymbolicSparseColMatRef,
        linalg::{amd, lu::simplicial},
    },
};

use super::{LEAK, Matrix, Side};
use crate::base::machine::require_memory;

/// In the states' own order, factors are taken if they cost this many products for each entry.
const BAND_WORK: f64 = 40.0;
/// So little work is never worth avoiding.
const SMALL_WORK: f64 = 4e5;
/// Some minutes.
const MAX_WORK: f64 = 1e11;
const MAX_FILL: f64 = (1 << 28) as f64;
/// An index and a weight in each of two factors, whose vectors grow by doubling.
const BYTES_PER_FILL: f64 = 48.0;

/// With [`LEAK`]. They are those of the transpose, whose columns are the matrix's rows. Its diagonal dominates each
/// column, so pivoting keeps to the order that was chosen.
pub struct Factors {
    lu: simplicial::SimplicialLu<u32, f64>,
    /// Each is a permutation and its inverse.
    rows: [Vec<u32>; 2],
    columns: [Vec<u32>; 2],
}

impl Factors {
    pub fn if_banded(matrix: &Matrix) -> Option<Box<Self>> {
        let order = band_order(matrix)?;
        Compressed::of(matrix).factorize([order.clone(), order])
    }

    /// In the order of approximate minimum degree, unless the fill-in would be too large.
    pub fn if_room(matrix: &Matrix) -> Option<Box<Self>> {
        let (size, compressed) = (matrix.rows(), Compressed::of(matrix));
        let [mut order, mut inverse] = [(); 2].map(|()| vec![0; size]);
        let scratch = amd::order_maybe_unsorted_scratch::<u32>(size, matrix.entries());
        let counts = amd::order_maybe_unsorted(
            &mut order,
            &mut inverse,
            compressed.pattern(),
            amd::Control::default(),
            MemStack::new(&mut MemBuffer::try_new(scratch).ok()?),
        )
        .ok()?;
        require_memory(2.0 * BYTES_PER_FILL * counts.n_div, "the factors", "").ok()?;
        let fits = counts.n_div <= MAX_FILL && counts.n_mult_subs_lu <= MAX_WORK;
        fits.then(|| compressed.factorize([order, inverse]))?
    }

    pub fn solve(&self, right: &[f64], side: Side) -> Vec<f64> {
        let (size, mut x) = (right.len(), right.to_vec());
        let scratch = simplicial::solve_in_place_scratch::<u32, f64>(size, 1, Par::Seq);
        let solve = match side {
            Side::Right => simplicial::SimplicialLu::solve_transpose_in_place_with_conj,
            Side::Left => simplicial::SimplicialLu::solve_in_place_with_conj,
        };
        solve(
            &self.lu,
            permutation(&self.rows),
            permutation(&self.columns),
            Conj::No,
            MatMut::from_column_major_slice_mut(&mut x, size, 1),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(scratch)),
        );
        x
    }
}

fn permutation([forward, inverse]: &[Vec<u32>; 2]) -> PermRef<'_, u32> {
    PermRef::new_checked(forward, inverse, forward.len())
}

/// The transpose in compressed columns.
struct Compressed {
    first: Vec<u32>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Compressed {
    fn of(matrix: &Matrix) -> Self {
        let mut first = Vec::with_capacity(matrix.rows() + 1);
        let (mut indices, mut values) =
            (Vec::with_capacity(matrix.entries()), Vec::with_capacity(matrix.entries()));
        for row in 0..matrix.rows() {
            first.push(indices.len() as u32);
            indices.push(row as u32);
            values.push(matrix.diagonal[row] * (1.0 + LEAK));
            for (column, weight) in matrix.row(row) {
                indices.push(column as u32);
                values.push(-weight);
            }
        }
        first.push(indices.len() as u32);
        Self { first, indices, values }
    }

    fn pattern(&self) -> SymbolicSparseColMatRef<'_, u32> {
        let size = self.first.len() - 1;
        SymbolicSparseColMatRef::new_unsorted_checked(size, size, &self.first, None, &self.indices)
    }

    fn factorize(&self, columns: [Vec<u32>; 2]) -> Option<Box<Factors>> {
        let size = columns[0].len();
        let ([mut order, mut inverse], mut lu) =
            ([(); 2].map(|()| vec![0; size]), simplicial::SimplicialLu::new());
        let scratch = simplicial::factorize_simplicial_numeric_lu_scratch::<u32, f64>(size, size);
        simplicial::factorize_simplicial_numeric_lu(
            &mut order,
            &mut inverse,
            &mut lu,
            SparseColMatRef::new(self.pattern(), &self.values),
            permutation(&columns),
            MemStack::new(&mut MemBuffer::try_new(scratch).ok()?),
        )
        .ok()?;
        Some(Box::new(Factors { lu, rows: [order, inverse], columns }))
    }
}

impl Matrix {
    /// Whether it fills in little in the states' order or its reverse, as a queue's does.
    pub fn is_banded(&self) -> bool {
        band_order(self).is_some()
    }
}

fn band_order(matrix: &Matrix) -> Option<Vec<u32>> {
    let (size, limit) = (matrix.rows(), SMALL_WORK.max(BAND_WORK * matrix.entries() as f64));
    if envelope_work(matrix, |state| state) <= limit {
        Some((0..size as u32).collect())
    } else {
        (envelope_work(matrix, |state| size - 1 - state) <= limit)
            .then(|| (0..size as u32).rev().collect())
    }
}

/// The most that elimination can cost with each state at its `place`. Fill-in stays between the
/// diagonal and the first entry of each row and column.
fn envelope_work(matrix: &Matrix, place: impl Fn(usize) -> usize) -> f64 {
    let mut reach: Vec<[u32; 2]> = (0..matrix.rows() as u32).map(|at| [at; 2]).collect();
    for state in 0..matrix.rows() {
        for (next, _) in matrix.row(state) {
            let (row, column) = (place(state), place(next));
            reach[row][0] = reach[row][0].min(column as u32);
            reach[column][1] = reach[column][1].min(row as u32);
        }
    }
    let mut opened = vec![[0u32; 2]; matrix.rows()];
    for [left, top] in reach {
        opened[left as usize][0] += 1;
        opened[top as usize][1] += 1;
    }
    let (mut rows, mut columns, mut work) = (0, 0, 0.0);
    for [new_rows, new_columns] in opened {
        (rows, columns) = (rows + new_rows - 1, columns + new_columns - 1);
        work += f64::from(rows + 1) * f64::from(columns + 1);
    }
    work
}
