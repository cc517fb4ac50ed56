//! Models of which actions a log took where.

use super::{
    Fitting, Log,
    regression::{CAREFUL, updates},
};
use crate::{
    Agent, Config, Dataset, Error, Goal, Result, Settings, Stop,
    base::{random, settings::Approximator},
    parts::{
        boosting::{MAX_UNTAKEN, untaken},
        qfunction::Model,
        replay::{Record, Transition, Transitions},
    },
    policy::{DataSupport, SupportScratch},
};

/// A model of the log's actions sees at most about this many steps.
pub(super) const MAX_MODELLED: usize = 100_000;
/// A network would take chance for habit, and so bar actions that the log took freely. So a tenth of its rows test it, if
/// they are this many. It stops at the first of these checks where their error is this factor above its least.
const MIN_TESTED: usize = 4_000;
const CHECKS: u64 = 16;
const OVERFITTED: f64 = 1.02;

impl Fitting<'_> {
    /// Learns how likely each action was: a bandit that pays 1 for the logged action, 0 for others.
    pub(super) fn fit_support(&mut self, log: &Log) -> Result<DataSupport> {
        let (others, mut rng) = (
            log.spaces.actions.n - 1,
            random::stream(self.config.seed.unwrap_or(0), "untaken actions"),
        );
        let log = &log
            .thinned(MAX_MODELLED / if self.approximator == Approximator::Trees { 4 } else { 1 });
        let dataset = log.dataset(|transition, rows| {
            let taken = usize::from(transition.record.action);
            for action in untaken(taken, others + 1, &mut rng).chain([taken]) {
                let record = Record {
                    reward: (action == taken).into(),
                    action: action as u16,
                    last: true,
                    ..Record::default()
                };
                rows.push(Transition { record, ..transition });
            }
            Ok(())
        })?;
        let steps = updates(dataset.len(), 10, [1_000, 30_000]);
        let settings =
            Settings { gamma: Some(0.0), target_network: Some(false), ..self.schedule(log, steps) };
        let model = self.regress("Modelling the logged actions", &dataset, settings)?;
        Ok(DataSupport {
            model,
            threshold: CAREFUL,
            untaken_share: others.min(MAX_UNTAKEN) as f64 / others as f64,
        })
    }

    /// Regresses the rewards by trees in a fit by trees, and otherwise by a network with default settings.
    pub(super) fn regress(
        &mut self,
        stage: &str,
        dataset: &Dataset,
        settings: Settings,
    ) -> Result<Model> {
        if self.approximator == Approximator::Trees {
            return self.boost(stage, dataset, false, 1).map(Model::Linear);
        }
        let (all, steps) = (&dataset.rows, settings.learning_rate_steps.unwrap_or(0));
        let first_tested =
            all.len() - Some(all.len() / 10).filter(|&count| count >= MIN_TESTED).unwrap_or(0);
        let mut rows = Transitions::new(all.layout);
        (0..first_tested).for_each(|row| rows.push(all.get(row)));
        let inherited = Settings { approximator: Some(Approximator::Network), ..settings };
        let config = Config { inherited, seed: self.config.seed, ..Config::new("q-learning") };
        let mut agent =
            Agent::for_dataset(&Dataset { spaces: dataset.spaces.clone(), rows }, &config)?;

        self.monitor.begin(stage, steps);
        let (mut least, mut best) = (f64::INFINITY, agent.policy());
        for check in 1..=CHECKS {
            if agent.train(Goal::steps(steps * check / CHECKS), self.monitor)? != Stop::Budget {
                return Err(Error::Interrupted);
            }
            let (policy, mut scratch) = (agent.policy(), Default::default());
            let tested = &all.observations.numbers[first_tested * all.layout.width..];
            let values = match tested {
                [] => &[],
                _ => {
                    policy.values(tested, None, &mut scratch).map_err(Error::user("predicting"))?
                }
            };
            let pairs = values.chunks(all.layout.actions).zip(&all.records[first_tested..]);
            let error: f64 = pairs
                .map(|(values, record)| {
                    (values[usize::from(record.action)] - record.reward).powi(2)
                })
                .sum();
            if error > OVERFITTED * least {
                break;
            } else if error <= least {
                (least, best) = (error, policy);
            }
        }
        Ok(best.into_model())
    }
}

/// Whether `support` bars some action in over a twentieth of the log's states.
pub(super) fn rules_out_much(support: &DataSupport, log: &Log) -> Result<bool> {
    let (mut scratch, mut barred) = (SupportScratch::default(), 0);
    let log = log.thinned(MAX_MODELLED);
    for transition in log.transitions() {
        barred += usize::from(
            support
                .allowed(transition.observation.numbers, None, &mut scratch)
                .map_err(Error::user("predicting"))?
                .contains(&false),
        );
    }
    Ok(20 * barred > log.rows.len())
}
