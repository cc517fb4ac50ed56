//! Fits a model to the choices of a warm start's rule.

use super::Agent;
use crate::{
    Config, Dataset, Result, Settings, Spaces,
    base::{
        actions::best_action,
        settings::{Approximator, BatchSize},
    },
    parts::{
        boosting::{Boosting, Example},
        qfunction::Model,
        replay::{Layout, Record, Transition, Transitions},
    },
};

const MAX_UPDATES: usize = 6_000;

/// Trees hit thresholds and tables exactly, and a network follows slanted borders. The one that errs less is kept.
pub(crate) fn imitate(
    spaces: &Spaces,
    observations: &[f32],
    examples: &[Example],
) -> Option<Model> {
    let spaces = &Spaces::new(spaces.observations.clone(), spaces.actions.n);
    let boosting = Boosting {
        spaces,
        has_ordered_actions: false,
        rate: 0.5,
        max_rounds: 5,
        max_folds: 2,
        seed: 0,
        threads: Some(1),
    };
    let trees = Model::Linear(boosting.fit(observations, examples, |_| Ok(())).ok()?);
    let errors = |model: &Model| {
        let (mut scratch, mut scores) = Default::default();
        model.predict(observations, None, None, &mut scratch, &mut scores).ok()?;
        // Each choice ends with the action that was taken.
        let is_wrong = |choice: &&[Example]| {
            let score = |example: &Example| {
                scores[example.case * spaces.actions.n + usize::from(example.action)]
            };
            best_action(&Vec::from_iter(choice.iter().map(score)), None) + 1 < choice.len()
        };
        Some(examples.split_inclusive(|example| example.target > 0.0).filter(is_wrong).count())
    };
    match errors(&trees)? {
        0 => Some(trees),
        wrong => network(spaces, observations, examples)
            .ok()
            .filter(|network| errors(network) < Some(wrong))
            .or(Some(trees)),
    }
}

fn network(spaces: &Spaces, observations: &[f32], examples: &[Example]) -> Result<Model> {
    let width = spaces.observations.width();
    let mut rows = Transitions::new(Layout::flat(width, spaces.actions.n));
    for &Example { case, action, target, .. } in examples {
        let (observation, record) = (
            observations[case * width..][..width].into(),
            Record { reward: target, action, last: true, ..Record::default() },
        );
        rows.push(Transition {
            observation,
            record,
            next_observation: observation,
            ..Transition::default()
        });
    }
    let steps = examples.len().min(MAX_UPDATES) as u64;
    let inherited = Settings {
        approximator: Some(Approximator::Network),
        gamma: Some(0.0),
        target_network: Some(false),
        batch_size: Some(BatchSize::Samples(128)),
        learning_rate: Some(3e-3),
        learning_rate_steps: Some(steps),
        ..Settings::default()
    };
    let dataset = Dataset { spaces: spaces.clone(), rows };
    let mut agent =
        Agent::for_dataset(&dataset, &Config { inherited, ..Config::new("q-learning") })?;
    Ok(agent.learn(steps)?.policy().into_model())
}
