//! Fitting boosted trees to a log of single steps.

use super::{Fitting, Log};
use crate::{
    Agent, Config, Dataset, Error, Labels, Progress, Result, Settings,
    parts::{
        boosting::{Boosting, Example},
        qfunction::{LinearModel, Model},
    },
    policy::DataSupport,
};

const MAX_ROUNDS: usize = 40;
/// Trees take larger steps in larger logs, where each is surer and costs more.
const RATES: [f32; 2] = [0.1, 0.3];
const ROWS_FOR_FULL_RATE: f32 = 300_000.0;

impl Fitting<'_> {
    pub(super) fn fit_trees(&mut self, log: &Log, support: Option<DataSupport>) -> Result<Agent> {
        let is_ordered = !matches!(log.schema.actions, Labels::Names(_));
        let model = self.boost(
            "Fitting the values",
            &log.supported(support.as_ref())?,
            is_ordered,
            usize::MAX,
        )?;
        let min_support = Some(support.as_ref().map_or(0.0, |support| support.threshold));
        let inherited =
            self.config.inherited.clone().or(Settings { min_support, ..Settings::default() });
        // Nothing more is learned, so the run need not hold the log.
        let first = log.thinned(1).supported(None)?;
        let mut agent = Agent::for_transitions(
            &first,
            true,
            Some(&model.encoder),
            &Config { inherited, ..self.config.clone() },
        )?;
        agent.learner_mut().q.members[0].adopt(&Model::Linear(model));
        Ok(log.adopt(agent, support))
    }

    /// Regresses the rewards of `dataset`. Rows in a row with the same observation are one case.
    pub(super) fn boost(
        &mut self,
        stage: &str,
        dataset: &Dataset,
        has_ordered_actions: bool,
        max_folds: usize,
    ) -> Result<LinearModel> {
        let (rows, mut case) = (&dataset.rows, 0);
        let example = |row: usize| {
            let step = rows.get(row);
            if step.observation != rows.get(case).observation {
                case = row;
            }
            Example {
                case,
                action: step.record.action,
                target: step.record.reward,
                weight: step.record.weight,
            }
        };
        let examples = Vec::from_iter((0..rows.len()).map(example));
        let boosting = Boosting {
            spaces: &dataset.spaces,
            has_ordered_actions,
            rate: (RATES[1] * (rows.len() as f32 / ROWS_FOR_FULL_RATE).sqrt())
                .clamp(RATES[0], RATES[1]),
            max_rounds: MAX_ROUNDS,
            max_folds,
            seed: self.config.seed.unwrap_or(0),
            threads: self.config.settings.threads,
        };
        self.monitor.begin(stage, MAX_ROUNDS as u64);
        boosting.fit(&rows.observations.numbers, &examples, |round| {
            let progress = Progress { steps: round as u64, ..Progress::default() };
            self.monitor.poll(&progress).continue_value().ok_or(Error::Interrupted)
        })
    }
}
