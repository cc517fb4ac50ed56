//! The chance with which each logged action was taken: as the log gives it, or estimated.

use super::{
    Fitting, Log, following::opinions, gain::Opinion, logged_actions::MAX_MODELLED,
    regression::updates,
};
use crate::{
    DataTable, Error, Policy, Result, Settings, Spaces,
    parts::replay::{Record, Transition},
};

pub(super) const COLUMN: &str = "propensity";
/// An estimate is at least this, so that no single step can outweigh a whole log.
const LEAST_ESTIMATE: f64 = 0.01;

/// The column's numbers, if there is one. Each of `rows` must have one.
pub(super) fn read(
    table: &DataTable,
    features: &[String],
    rows: impl IntoIterator<Item = usize>,
) -> Result<Option<Vec<f64>>> {
    if !table.has(COLUMN)
        || features.iter().any(|name| crate::task::data::column_key(name) == COLUMN)
    {
        return Ok(None);
    }
    let chances = table.numbers(COLUMN)?;
    for row in rows {
        let chance = table.require_finite(row, COLUMN, chances[row])?;
        if chance <= 0.0 || chance > 1.0 {
            let problem = format_args!(
                "{chance} is no chance with which an action was taken: it must be above 0 and at most 1"
            );
            return Err(table.error(row, COLUMN, problem));
        }
    }
    Ok(Some(chances))
}

/// The most that any of these weights should count. Truncating at the root of their count keeps the variance finite,
/// and its bias fades (Ionides, 2008).
pub(super) fn weight_limit(records: &[Record]) -> f32 {
    let mut weights = Vec::from_iter(records.iter().map(|record| record.weight));
    *weights.select_nth_unstable_by(records.len() / 2, f32::total_cmp).1
        * (records.len() as f32).sqrt()
}

impl Log {
    /// A warning if its propensities cannot be right. One over an action's, where it was taken, averages at most 1.
    pub(super) fn doubt_propensities(&self) -> Option<String> {
        let (count, mut sums) = (self.rows.len() as f64, vec![[0.0; 2]; self.spaces.actions.n + 1]);
        for record in self.rows.records.iter().filter(|_| self.has_propensities) {
            let ([total, squares], weight) =
                (&mut sums[usize::from(record.action)], f64::from(record.weight));
            (*total, *squares) = (*total + weight, *squares + weight * weight);
        }
        let is_too_common =
            |&[total, squares]: &[f64; 2]| total > 1.1 * count + 4.0 * squares.sqrt();
        let action = sums[..self.spaces.actions.n].iter().position(is_too_common)?;
        Some(format!(
            "`{}` was taken far more often than `propensity` allows, so the result may be wrong; that column must hold the chance of each row's own action",
            self.schema.actions.text(action)
        ))
    }
}

impl Fitting<'_> {
    /// For each step of `log` that took the policy's action, one over the chance of that, and 0 for the others. Where the log
    /// gives no chances, they are counted in it if its states recur, and otherwise learned from `model`.
    pub(super) fn ratios(
        &mut self,
        log: &Log,
        opinions: &[Opinion],
        model: Option<(&Log, &Policy)>,
    ) -> Result<Vec<f64>> {
        let agreements =
            Vec::from_iter(opinions.iter().map(|opinion| f64::from(opinion.takes_same_action)));
        if log.has_propensities {
            return Ok(log
                .rows
                .records
                .iter()
                .zip(agreements)
                .map(|(record, agrees)| agrees * f64::from(record.weight))
                .collect());
        }
        let guesses = match model.filter(|_| !log.has_recurring_states()) {
            Some((source, policy)) => self.learned_chances(log, source, policy)?,
            None => counted_chances(log, &agreements),
        };
        Ok(agreements
            .iter()
            .zip(calibrated(guesses, &agreements))
            .map(|(agrees, chance)| agrees / chance)
            .collect())
    }

    /// For each step of `log`, how likely the `source` was to take the policy's action there.
    fn learned_chances(&mut self, log: &Log, source: &Log, policy: &Policy) -> Result<Vec<f64>> {
        let source = source.thinned(MAX_MODELLED);
        let mut opinions = opinions(policy, &source)?.into_iter();
        let mut dataset = source.dataset(|transition, rows| {
            let reward = opinions.next().map_or(0.0, |opinion| opinion.takes_same_action.into());
            rows.push(Transition {
                record: Record { reward, last: true, ..Record::default() },
                ..transition
            });
            Ok(())
        })?;
        dataset.spaces = Spaces::new(dataset.spaces.observations, 1);
        dataset.rows.layout.actions = 1;
        let steps = updates(dataset.len(), 10, [100, 5_000]);
        let settings = Settings {
            gamma: Some(0.0),
            target_network: Some(false),
            ..self.schedule(&source, steps)
        };
        let model = self.regress("Modelling the logged actions", &dataset, settings)?;
        let (mut scratch, mut chances) = Default::default();
        model
            .predict(&log.rows.observations.numbers, None, None, &mut scratch, &mut chances)
            .map_err(Error::user("predicting"))?;
        Ok(chances)
    }
}

/// The share of the steps in each one's state that agree with the policy.
fn counted_chances(log: &Log, agreements: &[f64]) -> Vec<f64> {
    let lookup = log.lookup();
    let states =
        Vec::from_iter(log.transitions().map(|step| lookup.find(step.observation.numbers)));
    let mut counts = vec![(0.0, 0.0); lookup.count()];
    for (&state, agrees) in states.iter().zip(agreements) {
        counts[state] = (counts[state].0 + agrees, counts[state].1 + 1.0);
    }
    states.iter().map(|&state| counts[state].0 / counts[state].1).collect()
}

/// Shrinks `guesses` toward the mean by as much as fits the `agreements` best, which undoes a model's overfitting.
fn calibrated(guesses: Vec<f64>, agreements: &[f64]) -> impl Iterator<Item = f64> {
    let [guessed, seen] =
        [&guesses[..], agreements].map(|all| all.iter().sum::<f64>() / all.len() as f64);
    let along = |other: &[f64]| {
        guesses.iter().zip(other).map(|(guess, other)| (guess - guessed) * other).sum::<f64>()
    };
    let slope = (along(agreements) / (along(&guesses) + 1e-9)).clamp(0.0, 2.0);
    guesses
        .into_iter()
        .map(move |guess| (seen + slope * (guess - guessed)).clamp(LEAST_ESTIMATE, 1.0))
}
