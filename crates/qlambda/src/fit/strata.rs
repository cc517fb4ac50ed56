//! Cuts a space of points into cells that each hold enough of them, with no regard to any outcome.

const MAX_CELLS: usize = 128;

/// A tree of thresholds.
pub(super) struct Strata {
    nodes: Vec<Node>,
    pub cells: usize,
}

#[derive(Clone, Copy)]
enum Node {
    Cell(usize),
    /// The points above the threshold go to the node after `below`.
    Split {
        axis: usize,
        threshold: f32,
        below: usize,
    },
}

impl Strata {
    /// `points` are `[point, axis]`. The largest cell is split first, at the mean of the axis along which that parts
    /// its points most. Each axis counts by its `importance`, over its variance among all points. No cell gets
    /// fewer than `least` points.
    pub fn new(points: &[f32], importance: &[f64], least: usize) -> Self {
        let all = Vec::from_iter(points.chunks(importance.len()));
        let weight = |(axis, importance): (usize, &f64)| {
            let mean = mean(&all, axis);
            let squares: f64 =
                all.iter().map(|point| (f64::from(point[axis]) - mean).powi(2)).sum();
            if squares > 0.0 { importance / squares } else { 0.0 }
        };
        let weights = Vec::from_iter(importance.iter().enumerate().map(weight));
        let (mut strata, mut open) =
            (Self { nodes: vec![Node::Cell(0)], cells: 1 }, vec![(0, all)]);
        while strata.cells < MAX_CELLS {
            let Some(largest) = (0..open.len()).max_by_key(|&index| open[index].1.len()) else {
                break;
            };
            let (node, points) = open.swap_remove(largest);
            let Some((axis, threshold)) = best_split(&points, &weights, least) else { continue };
            let (above, below) = points.into_iter().partition(|point| point[axis] > threshold);
            let first = strata.nodes.len();
            let cell = std::mem::replace(
                &mut strata.nodes[node],
                Node::Split { axis, threshold, below: first },
            );
            strata.nodes.extend([cell, Node::Cell(strata.cells)]);
            open.extend([(first, below), (first + 1, above)]);
            strata.cells += 1;
        }
        strata
    }

    /// The cell of a point, given its number along each axis.
    pub fn cell(&self, point: impl Fn(usize) -> f32) -> usize {
        let mut node = 0;
        loop {
            match self.nodes[node] {
                Node::Cell(cell) => return cell,
                Node::Split { axis, threshold, below } => {
                    node = below + usize::from(point(axis) > threshold)
                }
            }
        }
    }
}

fn mean(points: &[&[f32]], axis: usize) -> f64 {
    points.iter().map(|point| f64::from(point[axis])).sum::<f64>() / points.len() as f64
}

fn best_split(points: &[&[f32]], weights: &[f64], least: usize) -> Option<(usize, f32)> {
    let split = |(axis, weight): (usize, &f64)| {
        let threshold = mean(points, axis) as f32;
        let above = points.iter().map(|point| point[axis]).filter(|&number| number > threshold);
        let (count, excess) = above.fold((0, 0.0), |(count, excess), number| {
            (count + 1, excess + f64::from(number - threshold))
        });
        let parted = weight * excess * excess / (count * (points.len() - count)) as f64;
        (count.min(points.len() - count) >= least).then_some((parted, axis, threshold))
    };
    let best = weights.iter().enumerate().filter_map(split).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, axis, threshold)| (axis, threshold))
}
