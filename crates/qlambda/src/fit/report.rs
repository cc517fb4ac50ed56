//! Measures a fitted policy against its log.

use super::{Log, following::Follower};
use crate::{
    Coverage, Error, Estimate, Explanation, FitReport, Gain, Policy, Result,
    base::settings::{Approximator, Setting},
    explain::Column,
    policy::PolicyScratch,
};

/// Coverage is measured on at most this many of the log's steps.
const MAX_EXAMINED: usize = 200_000;
/// The policy is explained on at most this many.
const MAX_EXPLAINED: usize = 10_000;

impl FitReport {
    pub(super) fn new(
        log: &Log,
        policy: &Policy,
        approximator: Approximator,
        gamma: f64,
        judged: Option<(Estimate, Gain)>,
    ) -> Result<(Self, Explanation)> {
        let (schema, mut scratch, mut agreement) = (&log.schema, PolicyScratch::default(), 0.0);
        let named =
            |action| Coverage { action: schema.actions.text(action).into(), ..Coverage::default() };
        let mut coverage: Vec<Coverage> = (0..schema.actions.count()).map(named).collect();
        let stride = log.rows.len().div_ceil(MAX_EXAMINED);
        let share = 1.0 / log.rows.len().div_ceil(stride) as f64;
        let (mut explained, mut choices) = (Vec::new(), [Vec::new(), Vec::new()]);
        let explains_every = stride * log.rows.len().div_ceil(stride * MAX_EXPLAINED);
        let mut follower = Follower::new(policy);
        for (row, transition) in log.transitions().enumerate() {
            let chosen = (row % stride == 0)
                .then(|| follower.best(transition.observation.numbers))
                .transpose()?;
            follower.advance(transition)?;
            follower.restart_after(transition);
            let Some((chosen, _)) = chosen else { continue };
            let allowed = policy
                .allowed(transition.observation.numbers, None, &mut scratch)
                .map_err(Error::user("predicting"))?;
            coverage.iter_mut().enumerate().for_each(|(action, entry)| {
                entry.supported += share * f64::from(crate::base::actions::allows(allowed, action))
            });
            let logged = usize::from(transition.record.action);
            if row % explains_every == 0 {
                explained.extend(transition.observation.numbers);
                choices[0].push(chosen);
                choices[1].push(logged);
            }
            coverage[logged].logged += share;
            coverage[chosen].chosen += share;
            agreement += share * f64::from(logged == chosen);
        }
        let features = Column::of_observations(&log.spaces, Some(schema), &explained);
        let [chosen, logged] =
            choices.map(|indices| Column::labelled("action", &schema.actions, indices.into_iter()));
        let explanation =
            Explanation::new(&features, &[chosen], Some(&logged), Explanation::DEFAULT_RULES)?;
        let report = Self {
            features: schema.features().map(|(name, _)| name.into()).collect(),
            categorical: schema
                .features()
                .filter(|(_, categories)| categories.is_some())
                .map(|(name, _)| name.into())
                .collect(),
            transitions: log.rows.len() - log.completed_rows,
            episodes: log.episodes().len(),
            closing_rows: log.closing_rows,
            unseen_next_states: log
                .transitions()
                .filter(|step| step.record.last && step.record.discount > 0.0)
                .map(|step| policy.count_unseen(step.next_observation.numbers))
                .sum(),
            outliers: log.outliers.clone(),
            approximator: approximator.to_value().as_str().unwrap_or_default().into(),
            gamma,
            costs: schema.has_costs,
            coverage,
            agreement,
            estimate: judged.map(|(estimate, _)| estimate),
            gain: judged.map(|(_, gain)| gain),
        };
        Ok((report, explanation))
    }
}
