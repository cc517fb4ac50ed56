//! Discounting over steps of unequal length.

use std::borrow::Cow;

use crate::Mdp;

/// A model with the same choices and values whose steps all have one discount, and that discount.
/// A step that is discounted by more may as well end the episode.
pub fn with_one_discount(mdp: &Mdp, gamma: f64) -> (Cow<'_, Mdp>, f64) {
    if !mdp.has_durations() || gamma == 1.0 {
        return (Cow::Borrowed(mdp), gamma);
    }
    let rate = -libm::log(gamma);
    // What remains of a value over a step, and what is lost. Neither is found from the other,
    // so that both keep their digits.
    let split = |choice: usize, outcome: usize| match mdp.outcome_duration(choice, outcome) {
        0.0 => [1.0, 0.0],
        mean if mdp.is_continuous => {
            [(1.0 + rate * mean).recip(), (1.0 + (rate * mean).recip()).recip()]
        }
        duration => [libm::pow(gamma, duration), -libm::expm1(-rate * duration)],
    };
    let losses: Vec<f64> = (0..mdp.choice_action.len())
        .map(|choice| {
            mdp.outcome_range(choice).map(|at| mdp.probabilities[at] * split(choice, at)[1]).sum()
        })
        .collect();
    let least = losses.iter().copied().fold(0.5, f64::min);
    let common = if 1.0 - (1.0 - least) > least { (1.0 - least).next_up() } else { 1.0 - least };
    let (mut model, mut outcomes) = (mdp.without_choices(), Vec::new());
    for state in 0..mdp.states() {
        for choice in mdp.choices(state) {
            let mut reward = mdp.choice_reward[choice];
            for at in mdp.outcome_range(choice) {
                outcomes.push((
                    mdp.successors[at],
                    mdp.probabilities[at] * split(choice, at)[0] / common,
                ));
            }
            // Rewards come while waiting and with the jump, and not at the start.
            if mdp.is_continuous {
                reward *= split(choice, mdp.outcome_range(choice).start)[0];
            }
            outcomes
                .push(((mdp.states() + state) as u32, (losses[choice] - (1.0 - common)) / common));
            outcomes.retain(|outcome| outcome.1 > 0.0);
            model.push_choice(mdp.choice_action[choice], reward, &mut outcomes);
        }
        model.close_state();
    }
    (Cow::Owned(model), common)
}
