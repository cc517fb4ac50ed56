//! Chooses factored actions and candidates. The explorer picks a level of each entry in turn, while the
//! network is running.

use super::Actor;
use crate::{
    UserError,
    base::{actions::best_value, space::Packing},
    learner::Selection,
    parts::{
        explore::{Sampling, Situation, States},
        qfunction::{Levels, Offer, QFunction, Weights},
        returns::{Objective, TaskStats},
    },
};

impl Actor {
    /// Gives the requested streams their pending actions. The values are those of the last pass.
    pub fn decide(
        &mut self,
        q: &mut dyn QFunction,
        packing: &Packing,
        (mut selection, stats): (Option<&mut Selection>, &TaskStats),
        states: States,
        step: u64,
    ) -> Result<&[f64], UserError> {
        let is_warming_up = self.is_warming_up(step);
        selection
            .iter_mut()
            .filter(|_| !is_warming_up)
            .for_each(|selection| self.begin_trials(selection, stats));
        let novelty = selection
            .as_ref()
            .and_then(|selection| selection.objectives.position(Objective::Novelty));
        let marks_exploring = self.cuts_from.is_some_and(|from| step >= from);
        let Self { explorer, rng, streams, choices, probabilities, predicted, entries, .. } = self;
        for choice in choices.iter() {
            streams[choice.stream].levels.resize(*entries, 0);
            streams[choice.stream].pending = Some(0);
        }
        // A trial is of the weights that the policy would have.
        for (is_trial, weights) in [(false, Weights::Online), (true, Weights::Policy)] {
            let mut failure = None;
            if choices.iter().all(|choice| choice.is_trial() != is_trial) {
                continue;
            }
            let mut choose = |Offer { row, entry, values, mask, .. }: Offer| {
                let choice = choices.binary_search_by_key(&row, |choice| choice.row).ok();
                let Some(choice) = choice
                    .map(|at| &mut choices[at])
                    .filter(|choice| choice.is_trial() == is_trial)
                else {
                    return 0;
                };
                let of = |objective: usize| &values[objective * mask.len()..][..mask.len()];
                let values =
                    of(selection.as_ref().map_or(0, |selection| selection.followed(choice.stream)));
                let (probabilities, novelty) =
                    (&mut probabilities[..mask.len()], novelty.map_or(&[][..], of));
                let sampling = &mut Sampling {
                    rng,
                    probabilities,
                    model: None,
                    novelty,
                    is_warming_up,
                    has_untried: false,
                };
                let observation = &states.observations[row * packing.width()..][..packing.width()];
                let at = Situation { observation, values, mask: Some(mask), step, entry };
                let chosen = match is_trial {
                    true => sampling.draw_best(values, at.mask),
                    false => explorer.choose(choice.stream, at, sampling),
                };
                let (level, _) = chosen.map_err(|error| failure = Some(error)).unwrap_or_default();
                choice.is_exploring |=
                    marks_exploring && values[level] < best_value(values, at.mask);
                streams[choice.stream].levels[entry.unwrap_or(0)] = level as u16;
                level
            };
            q.decide(weights, states.packed, Levels::Chosen(states.masks, &mut choose), predicted);
            failure.map_or(Ok(()), Err)?;
        }
        Ok(predicted)
    }
}
