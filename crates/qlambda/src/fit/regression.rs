//! Fitting anything but a table, by gradient steps against a target network.

use super::{
    Fitting, Log,
    following::opinions,
    gain,
    logged_actions::{MAX_MODELLED, rules_out_much},
};
use crate::{
    Agent, Config, Error, Estimate, Gain, Goal, Policy, Result, Settings, Stop,
    base::{
        duration::discount_over,
        settings::{Approximator, BatchSize, Double, FeatureChoice, Gradient, NSteps},
    },
    parts::replay::Record,
    policy::DataSupport,
};

const BATCH_SIZE: usize = 128;

/// With this threshold, only the limit relative to the commonest action is left.
pub(super) const CAREFUL: f64 = 1.0;
/// The bold threshold, as a share of what a uniform policy would give each action.
const BOLD_SHARE: f64 = 0.1;
/// The share by which the bold policy's estimate must exceed the careful one's.
const CLEAR_GAIN: f64 = 0.02;
/// The share of the training episodes on which the two are compared.
const CHOOSING_SHARE: f64 = 0.15;

/// Values are checked this often in a fit, on about this many steps. If they have passed all that the rewards could sum
/// to, the max is feeding on the network's errors. The fit then begins again with returns of several logged steps.
const CHECKS: u64 = 8;
const MAX_CHECKED: usize = 1_000;
const STEADY_STEPS: usize = 3;

/// Passes through the data, within bounds on the count of updates.
pub(super) fn updates(rows: usize, passes: usize, bounds: [u64; 2]) -> u64 {
    ((rows * passes / BATCH_SIZE) as u64).clamp(bounds[0], bounds[1])
}

impl Fitting<'_> {
    /// How rare an action may be and still be trusted cannot be told from the counts alone. So
    /// where it matters, both a careful and a bold limit are fitted, and held-out episodes decide.
    pub(super) fn fit_by_regression(
        &mut self,
        training: &Log,
        held_out: Option<&Log>,
    ) -> Result<(Agent, Option<(Estimate, Gain)>)> {
        // Bad settings should not wait for the first regression.
        match self.approximator {
            Approximator::Trees => {
                self.refuse_gradient_settings("trees, which stop growing by themselves")?
            }
            _ => drop(self.candidate(&training.thinned(MAX_MODELLED), None, true)?),
        }
        let actions = training.spaces.actions.n;
        let model = (self.min_support != Some(0.0) && actions > 1)
            .then(|| self.fit_support(training))
            .transpose()?;
        let is_narrow =
            model.as_ref().map(|careful| rules_out_much(careful, training)).transpose()?
                == Some(true);
        let bold = BOLD_SHARE / actions as f64;
        let must_choose = self.min_support.is_none() && is_narrow;
        // The episodes that choose between the two must not be those that estimate the gain.
        let split = (must_choose && held_out.is_some())
            .then(|| training.split(CHOOSING_SHARE, self.config.seed.unwrap_or(0)));
        let (fitted, choosing) = split
            .as_ref()
            .map_or((training, None), |(fitted, choosing)| (fitted, choosing.as_ref()));
        let threshold = self.min_support.unwrap_or(if is_narrow { CAREFUL } else { bold });
        let support = |threshold| model.clone().map(|model| DataSupport { threshold, ..model });
        let mut agent = self.fit_values(fitted, support(threshold), is_narrow)?;
        if let Some(choosing) = choosing {
            let rival = self.fit_values(fitted, support(bold), is_narrow)?;
            let (careful, careful_gain) = self.judge(&agent.policy(), fitted, choosing)?;
            let (_, bold_gain) = self.judge(&rival.policy(), fitted, choosing)?;
            let lead = bold_gain.estimate - careful_gain.estimate;
            if bold_gain.has_overlap && lead > CLEAR_GAIN * careful.policy_value.abs() {
                agent = rival;
            }
        }
        let judged = held_out.map(|held_out| self.judge(&agent.policy(), training, held_out));
        Ok((agent, judged.transpose()?))
    }

    fn fit_values(
        &mut self,
        log: &Log,
        support: Option<DataSupport>,
        is_narrow: bool,
    ) -> Result<Agent> {
        if self.approximator == Approximator::Trees {
            return self.fit_trees(log, support);
        }
        let (sample, chosen) = (log.thinned(MAX_CHECKED), self.config.chosen());
        let is_free =
            chosen.n_steps.is_none() && chosen.td_lambda.is_none() && chosen.compound.is_none();
        let may_lengthen = is_free
            && chosen.gradient.is_none()
            && self.approximator == Approximator::Network
            && self.iterations(log) > 1;
        let ceiling = if may_lengthen { value_ceiling(log, self.gamma) } else { f64::INFINITY };
        let mut agent = self.candidate(log, support.clone(), is_narrow)?;
        let steps = agent.config().steps.unwrap_or(0);
        self.monitor.begin("Fitting the values", steps);
        for check in 1..=CHECKS {
            let stop =
                agent.train(Goal::steps(steps / CHECKS * check + steps % CHECKS), self.monitor)?;
            if stop != Stop::Budget {
                agent.set_goal(Goal::steps(steps))?;
                self.save(&mut agent)?;
                return Err(Error::Interrupted);
            }
            let opinions =
                if ceiling.is_finite() { opinions(&agent.policy(), &sample)? } else { Vec::new() };
            if 10 * opinions.iter().filter(|opinion| opinion.value > ceiling).count()
                > opinions.len()
            {
                self.config.inherited.n_steps = Some(NSteps::Steps(STEADY_STEPS));
                return self.fit_values(log, support, is_narrow);
            }
        }
        Ok(agent)
    }

    /// An untrained agent for the log, with the defaults of fitting.
    fn candidate(&self, log: &Log, support: Option<DataSupport>, is_narrow: bool) -> Result<Agent> {
        let steps = self.config.steps.unwrap_or_else(|| self.default_updates(log));
        let chosen = self.config.chosen();
        let is_network = chosen.approximator == Some(Approximator::Network);
        let bootstraps = self.iterations(log) > 1;
        let defaults = Settings {
            min_support: Some(support.as_ref().map_or(0.0, |support| support.threshold)),
            // The max seeks out a network's errors, and twins with small steps give it few.
            double: (is_network && bootstraps && chosen.gradient != Some(Gradient::Residual))
                .then_some(if chosen.has_memory() { Double::Target } else { Double::Twin }),
            learning_rate: Some(if !is_network {
                1.0
            } else if bootstraps && steps >= 20_000 {
                3e-4
            } else {
                1e-3
            }),
            // It keeps values bounded away from the data, at the price of following trends less well.
            layer_norm: Some(is_narrow || !bootstraps || chosen.has_memory()),
            features: self.config.extensions.features.is_none().then_some(FeatureChoice::Scaled),
            ..self.schedule(log, steps)
        };
        let config = Config {
            inherited: self.config.inherited.clone().or(defaults),
            steps: Some(steps),
            ..self.config.clone()
        };
        let agent = Agent::for_transitions(&log.supported(support.as_ref())?, true, None, &config)?;
        Ok(log.adopt(agent, support))
    }

    /// Rewards must travel back over the horizon, one step with each copy of the target network.
    fn iterations(&self, log: &Log) -> u64 {
        let goes_on = log.rows.records.iter().filter(|record| record.discount > 0.0).count() as f64
            / log.rows.len() as f64;
        // The best policy may keep to the shorter steps.
        let mut durations = Vec::from_iter(log.rows.records.iter().map(|record| record.duration));
        let short = *durations.select_nth_unstable_by(log.rows.len() / 10, f64::total_cmp).1;
        let discount = discount_over(self.gamma, short);
        if self.gamma * goes_on == 0.0 { 1 } else { (10.0 / (1.0 - discount)).min(2000.0) as u64 }
    }

    fn default_updates(&self, log: &Log) -> u64 {
        match self.iterations(log) {
            1 => updates(log.rows.len(), 20, [1_000, 50_000]),
            iterations => updates(log.rows.len(), 80, [10 * iterations.max(200), 100_000]),
        }
    }

    pub(super) fn schedule(&self, log: &Log, steps: u64) -> Settings {
        Settings {
            gamma: Some(self.gamma),
            batch_size: Some(BatchSize::Samples(BATCH_SIZE)),
            learning_rate_steps: Some(steps),
            target_update_interval: Some((steps / self.iterations(log)).max(1)),
            ..Settings::default()
        }
    }

    /// The gain of `policy` on steps that it was not fitted on.
    fn judge(
        &mut self,
        policy: &Policy,
        training: &Log,
        held_out: &Log,
    ) -> Result<(Estimate, Gain)> {
        let opinions = opinions(policy, held_out)?;
        let ratios = self.ratios(held_out, &opinions, Some((training, policy)))?;
        Ok(gain::estimate(held_out, self.gamma, &opinions, &ratios))
    }
}

/// A tenth more than any value could be.
fn value_ceiling(log: &Log, gamma: f64) -> f64 {
    let forever = |record: &Record| {
        record.reward / (1.0 - record.discount * discount_over(gamma, record.duration))
    };
    let [least, most] =
        [f64::min, f64::max].map(|pick| log.rows.records.iter().map(forever).fold(0.0, pick));
    if most > least { most + 0.1 * (most - least) } else { f64::INFINITY }
}
