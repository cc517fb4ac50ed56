//! Measures a fitted policy against its log.

use super::{Log, following::Follower};
use crate::{
    Coverage, Error, Estimate, FitReport, Gain, Policy, Result,
    base::settings::{Approximator, Setting},
    policy::PolicyScratch,
};

/// Coverage is measured on at most this many of the log's steps.
const MAX_EXAMINED: usize = 200_000;

impl FitReport {
    pub(super) fn new(
        log: &Log,
        policy: &Policy,
        approximator: Approximator,
        gamma: f64,
        judged: Option<(Estimate, Gain)>,
    ) -> Result<Self> {
        let (schema, mut scratch, mut agreement) = (&log.schema, PolicyScratch::default(), 0.0);
        let named =
            |action| Coverage { action: schema.actions.text(action).into(), ..Coverage::default() };
        let mut coverage: Vec<Coverage> = (0..schema.actions.count()).map(named).collect();
        let stride = log.rows.len().div_ceil(MAX_EXAMINED);
        let share = 1.0 / log.rows.len().div_ceil(stride) as f64;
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
            coverage[logged].logged += share;
            coverage[chosen].chosen += share;
            agreement += share * f64::from(logged == chosen);
        }
        Ok(Self {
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
        })
    }
}
