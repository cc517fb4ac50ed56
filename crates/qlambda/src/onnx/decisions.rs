//! Factored actions and candidates, which are decided as in `parts/qfunction/deciding.rs`.

use super::{Observed, Tensor, masked, network};
use crate::{
    Spaces,
    parts::{
        heads::{CANDIDATE_SCALE, Structure},
        qfunction::NetworkModel,
    },
};

/// Each level's advantage less the best allowed one's, and the index of that.
fn gaps<'g>(advantages: Tensor<'g>, allowed: Option<Tensor<'g>>) -> [Tensor<'g>; 2] {
    let offered = masked(advantages, allowed);
    [advantages - offered.reduce("ReduceMax", 1), offered.best()]
}

/// Gives the values, and the index for each entry of the best action.
pub(super) fn decide<'g>(
    model: &NetworkModel,
    spaces: &Spaces,
    observed: &Observed<'g>,
) -> (Tensor<'g>, Vec<Tensor<'g>>) {
    let (graph, objective) = (observed.graph(), model.view.unwrap_or_default().objective);
    let total = |states: Tensor<'g>, gaps: Tensor<'g>| {
        let values_of =
            |of: usize| if of == objective { states.pick([of]) + gaps } else { states.pick([of]) };
        network::scaled(model, values_of).total()
    };
    let Some(Structure::Factored { factors, .. }) = &model.readout.structure else {
        let outputs = network::forward(&model.network, model, observed, &mut |_, _| None);
        let list = spaces.candidate_list().unwrap_or(0);
        let is_present = observed.lists[list].presence.sum(2).cast::<bool>();
        let allowed = observed.mask.map_or(is_present, |mask| is_present.op("And", &[mask]));
        let advantages = outputs[1 + list].pick([objective]).sum(2) * graph.scalar(CANDIDATE_SCALE);
        let ([gaps, _], best) =
            (gaps(advantages, Some(is_present)), masked(advantages, Some(allowed)).best());
        let values = is_present
            .op("Where", &[total(outputs[0].sum(1), gaps), graph.scalar(f32::NEG_INFINITY)]);
        return (values, vec![best]);
    };
    let (mut states, mut spans, mut all_gaps, mut levels) =
        (None, spaces.entry_spans(), Vec::new(), Vec::new());
    network::forward(&model.network, model, observed, &mut |branches, outputs| {
        if branches == 0 {
            let forbidden = |mask: Tensor<'g>| graph.float(1.0) - mask.cast::<f32>();
            let none = || graph.array(&[1, spaces.actions.n], &vec![0f32; spaces.actions.n]);
            return Some(observed.mask.map_or_else(none, forbidden));
        }
        let Some(factor) = branches.checked_sub(2).map(|entry| factors[entry]) else {
            states = Some(outputs);
            return None;
        };
        let (width, span) = (factor.width(), spans.next()?);
        let features = |add: &dyn Fn(usize, &mut [f32])| {
            let mut rows = vec![0.0; factor.0 * width];
            rows.chunks_mut(width).enumerate().for_each(|(level, row)| add(level, row));
            graph.array(&[factor.0, width], &rows)
        };
        let weights = outputs.pick(objective * width..(objective + 1) * width);
        let advantages = weights.op(
            "MatMul",
            &[features(&|level, row| factor.add_gradient(level, 1.0, row)).transpose(&[1, 0])],
        );
        let [gaps, best] = gaps(advantages, observed.mask.map(|mask| mask.pick(span)));
        all_gaps.push(gaps);
        levels.push(best);
        Some(
            features(&|level, row| factor.add_condition(level, factors.len(), row))
                .op("Gather", &[best]),
        )
    });
    (
        total(states.expect("the first branch has the state's values"), graph.concat(&all_gaps)),
        levels,
    )
}
