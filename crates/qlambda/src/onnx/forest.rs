//! A forest's features as operations of a graph.

use super::Tensor;
use crate::parts::features::{Bins, Forest, MAX_DEPTH, Question};

/// `[batch, part]`: the index of each number's bin, and of each tree's leaf.
pub(super) fn active<'g>(forest: &Forest, observations: Tensor<'g>) -> Tensor<'g> {
    let graph = observations.graph;
    let bin = |(column, bins): (usize, &Bins)| {
        let number = observations.pick([column]);
        match bins {
            Bins::Category(set) => number.cast::<i64>() - graph.scalar(set.start),
            Bins::Amount(edges) => {
                let edges = graph.vector(edges.iter().copied().chain([f32::INFINITY]));
                number.op("Greater", &[edges]).cast::<i64>().sum(1).rows_of(&[1])
            }
        }
    };
    let bins = graph.concat(&Vec::from_iter(forest.bins.iter().enumerate().map(bin)));

    // Each question has a run of `answers`, by bin. Those about an amount share one step from no to yes, and
    // trees are filled up with questions that only reach its noes.
    let most = forest.bins.iter().map(Bins::count).max().unwrap_or(1);
    let mut answers = Vec::from_iter((0..2 * most).map(|at| at >= most));
    let (mut columns, mut starts) = (Vec::new(), Vec::new());
    for tree in &forest.trees {
        for level in 0..MAX_DEPTH {
            let question = (level + tree.len()).checked_sub(MAX_DEPTH).map(|at| &tree[at]);
            columns.push(question.map_or(0, Question::column));
            starts.push(match question {
                None => 0,
                Some(&Question::Above(_, bin)) => most.saturating_sub(usize::from(bin) + 1),
                Some(Question::Among(_, own)) => {
                    answers.extend(own);
                    answers.len() - own.len()
                }
            } as i64);
        }
    }
    let leaves = (!forest.trees.is_empty()).then(|| {
        let bits = graph.vector(answers).op("Gather", &[bins.pick(columns) + graph.vector(starts)]);
        let places = graph.vector((0..MAX_DEPTH).rev().map(|bit| 1i64 << bit));
        (bits.cast::<i64>().rows_of(&[forest.trees.len(), MAX_DEPTH]) * places).sum(2)
    });
    let offsets =
        forest.sizes().scan(0, |next, size| Some(std::mem::replace(next, *next + size as i64)));
    graph.concat(&Vec::from_iter([bins].into_iter().chain(leaves))) + graph.vector(offsets)
}
