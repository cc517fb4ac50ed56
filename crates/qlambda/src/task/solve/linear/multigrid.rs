//! Multigrid by aggregation (Notay, 2010). Sweeps remove the error that differs between
//! neighbours, and a smaller chain, whose states are groups of about four, removes the rest.

use super::{Matrix, Side, direct::Factors, krylov::add, matrix::sum_terms};

/// Marks a state that is in no group.
const ALONE: u32 = u32::MAX;
/// A neighbour counts if its link has this share of the strongest.
const STRONG: f64 = 0.25;
/// Sweeps are enough for a state that loses this share of what leaves it.
const DOMINANT: f64 = 0.8;
/// A group moves its members by too little, since it cannot slope.
const BOOST: f64 = 1.4;

const VISIT_SWEEPS: usize = 12;
/// Walkers that begin in each state, so that none has a weight of 0.
const SOURCE: f64 = 1e-3;

/// A rough inverse of a matrix.
pub struct Level {
    /// The entries before the diagonal and after it, each divided by it.
    parts: [Triangle; 2],
    diagonal: Vec<f64>,
    reciprocals: Vec<f64>,
    groups: Vec<u32>,
    /// Each state's weight in its group's equation.
    weights: Vec<f64>,
    coarse: Coarse,
}

enum Coarse {
    None,
    Factors(Box<Factors>, usize),
    /// It is visited twice if it is small enough for that to be cheap.
    Level(Box<Level>, Option<Matrix>),
}

impl Level {
    /// Sweeps alone.
    pub fn flat(matrix: &Matrix, leak: f64, side: Side) -> Self {
        let matrix = side.view(matrix);
        let diagonal = Vec::from_iter(matrix.diagonal.iter().map(|entry| entry * (1.0 + leak)));
        let reciprocals = Vec::from_iter(diagonal.iter().map(|entry| entry.recip()));
        let parts = [true, false].map(|is_lower| Triangle::of(&matrix, &reciprocals, is_lower));
        Self {
            parts,
            diagonal,
            reciprocals,
            groups: Vec::new(),
            weights: Vec::new(),
            coarse: Coarse::None,
        }
    }

    pub fn new(matrix: &Matrix, leak: f64, side: Side) -> Self {
        let incoming = matrix.transposed();
        let (weights, (mut groups, count)) = (visits(&incoming), pair(matrix, &incoming));
        let pairs = lump(matrix, leak, &groups, count, |state| weights[state]);
        let (fours, count) = pair(&pairs, &pairs.transposed());
        for group in groups.iter_mut().filter(|group| **group != ALONE) {
            *group = fours[*group as usize];
        }
        let small = lump(&pairs, 0.0, &fours, count, |_| 1.0);
        let coarse = if count == 0 {
            Coarse::None
        } else if let Some(factors) = Factors::if_banded(&small) {
            Coarse::Factors(factors, count)
        } else {
            let is_cheap = 5 * small.entries() <= 2 * matrix.entries();
            Coarse::Level(
                Self::new(&small, 0.0, side).into(),
                is_cheap.then(|| side.view(&small).into_owned()),
            )
        };
        Self { groups, weights, coarse, ..Self::flat(matrix, leak, side) }
    }

    /// A Gauss-Seidel sweep forward, the groups' correction, and a sweep back.
    pub fn approximate(&self, right: &[f64], side: Side) -> Vec<f64> {
        let ([lower, upper], mut x) = (&self.parts, vec![0.0; right.len()]);
        for (row, (right, reciprocal)) in right.iter().zip(&self.reciprocals).enumerate() {
            x[row] = lower.add_row(row, right * reciprocal, &x);
        }
        let weight =
            |weighted: Side, row: usize| if side == weighted { self.weights[row] } else { 1.0 };
        // That sweep took all later states for 0, so they are all that it left out.
        let residual = |count| {
            let mut sums = vec![0.0; count];
            for (row, (&group, diagonal)) in self.groups.iter().zip(&self.diagonal).enumerate() {
                if let Some(sum) = sums.get_mut(group as usize) {
                    *sum += weight(Side::Right, row) * diagonal * upper.add_row(row, 0.0, &x);
                }
            }
            sums
        };
        let (boost, correction) = match &self.coarse {
            Coarse::None => (0.0, Vec::new()),
            Coarse::Factors(factors, count) => (BOOST, factors.solve(&residual(*count), side)),
            Coarse::Level(level, None) => {
                (1.0, level.approximate(&residual(level.diagonal.len()), side))
            }
            Coarse::Level(level, Some(small)) => {
                let mut residual = residual(small.rows());
                let mut correction = level.approximate(&residual, side);
                add(&mut residual, -1.0, &small.times(&correction, 0.0));
                add(&mut correction, 1.0, &level.approximate(&residual, side));
                (BOOST, correction)
            }
        };
        for (row, (x, &group)) in x.iter_mut().zip(&self.groups).enumerate() {
            *x += boost * weight(Side::Left, row) * correction.get(group as usize).unwrap_or(&0.0);
        }
        for (row, (right, reciprocal)) in right.iter().zip(&self.reciprocals).enumerate().rev() {
            x[row] = upper.add_row(row, lower.add_row(row, right * reciprocal, &x), &x);
        }
        x
    }
}

struct Triangle {
    first: Vec<u32>,
    columns: Vec<u32>,
    weights: Vec<f64>,
}

impl Triangle {
    fn of(matrix: &Matrix, scales: &[f64], is_lower: bool) -> Self {
        let (mut first, mut columns, mut weights, mut row_entries) =
            (vec![0], Vec::new(), Vec::new(), Vec::new());
        for (row, scale) in scales.iter().enumerate() {
            row_entries.extend(matrix.row(row).filter(|entry| (entry.0 < row) == is_lower));
            // The nearest state is the last that a sweep has finished, so its term comes last.
            row_entries.sort_by_key(|entry| std::cmp::Reverse(entry.0.abs_diff(row)));
            for (column, weight) in row_entries.drain(..) {
                columns.push(column as u32);
                weights.push(weight * scale);
            }
            first.push(columns.len() as u32);
        }
        Self { first, columns, weights }
    }

    #[inline(always)]
    fn add_row(&self, row: usize, sum: f64, x: &[f64]) -> f64 {
        let entries = self.first[row] as usize..self.first[row + 1] as usize;
        let term = |column: u32, weight: f64| weight * x[column as usize];
        sum_terms(&self.columns[entries.clone()], &self.weights[entries], sum, term)
    }
}

/// How often each state is visited beside its neighbours, roughly. A group drifts as the members
/// do in which the chain is most, and a plain mean can even get the direction wrong.
fn visits(incoming: &Matrix) -> Vec<f64> {
    let scales = Vec::from_iter(incoming.diagonal.iter().map(|entry| entry.recip()));
    let [lower, upper] = [true, false].map(|is_lower| Triangle::of(incoming, &scales, is_lower));
    let mut visits = vec![1.0; scales.len()];
    for _ in 0..VISIT_SWEEPS / 2 {
        for row in 0..visits.len() {
            visits[row] = lower.add_row(row, upper.add_row(row, SOURCE, &visits), &visits);
        }
        for row in (0..visits.len()).rev() {
            visits[row] = upper.add_row(row, lower.add_row(row, SOURCE, &visits), &visits);
        }
    }
    visits
}

/// Pairs each state with its most strongly linked neighbour that is still free, or else adds it
/// to a neighbour's group. Gives the groups and their count.
fn pair(matrix: &Matrix, incoming: &Matrix) -> (Vec<u32>, usize) {
    let size = matrix.rows();
    let takes_part = |state: usize| matrix.losses[state] < DOMINANT * matrix.diagonal[state];
    let (mut groups, mut links, mut count) = (vec![ALONE; size], vec![0.0; size], 0);
    for state in (0..size).filter(|&state| takes_part(state)) {
        if groups[state] != ALONE {
            continue;
        }
        let neighbours = matrix.row(state).chain(incoming.row(state));
        neighbours.clone().for_each(|(other, weight)| links[other] += weight);
        let (mut strongest, mut free) = ((0.0, state), (0.0, state));
        for (other, _) in neighbours {
            let link = std::mem::take(&mut links[other]);
            if link > strongest.0 && takes_part(other) {
                strongest = (link, other);
            }
            if link > free.0 && groups[other] == ALONE && takes_part(other) {
                free = (link, other);
            }
        }
        if free.0 > STRONG * strongest.0 {
            (groups[state], groups[free.1]) = (count, count);
            count += 1;
        } else {
            groups[state] = groups[strongest.1];
        }
    }
    (groups, count as usize)
}

/// The weighted sums of the rows, and the columns of each group.
fn lump(
    matrix: &Matrix,
    leak: f64,
    groups: &[u32],
    count: usize,
    weight: impl Fn(usize) -> f64,
) -> Matrix {
    // Each group's members, as a linked list.
    let (mut heads, mut others) = (vec![ALONE; count], vec![ALONE; groups.len()]);
    for (state, &group) in groups.iter().enumerate().rev().filter(|(_, group)| **group != ALONE) {
        others[state] = std::mem::replace(&mut heads[group as usize], state as u32);
    }
    let mut lumped = Matrix::with_capacity(count, matrix.entries() / 2);
    let (mut sums, mut reached) = (vec![0.0; count], Vec::new());
    for mut member in heads {
        let mut loss = 0.0;
        while member != ALONE {
            let (state, scale) = (member as usize, weight(member as usize));
            loss += scale * (matrix.losses[state] + leak * matrix.diagonal[state]);
            for (next, weight) in matrix.row(state).map(|(next, weight)| (next, scale * weight)) {
                match sums.get_mut(groups[next] as usize) {
                    Some(sum) => {
                        reached.extend((*sum == 0.0).then_some(groups[next] as usize));
                        *sum += weight;
                    }
                    None => loss += weight,
                }
            }
            member = others[state];
        }
        reached.drain(..).for_each(|group| lumped.push(group, std::mem::take(&mut sums[group])));
        lumped.close_row(loss);
    }
    lumped
}
