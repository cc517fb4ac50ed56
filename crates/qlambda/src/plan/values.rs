//! Plans the approximator and its optimiser.

use super::{Feed, Planner, require_memory, take, target::Returns};
use crate::{
    Result, Space,
    approximator::{ApproximatorPlan, Head, HeadKind, LinearPlan, NetworkPlan},
    error::{ensure, invalid},
    features::{Encoder, Fourier, Lookup, Tiles},
    learner::Rule,
    settings::{Approximator, BatchSize, Exploration, FeatureChoice, Optimizer, Traces},
};

/// Longer observations get a network by default.
const MAX_DEFAULT_TILE_WIDTH: usize = 16;
/// Tiles and the Fourier basis take no longer observations than this.
const MAX_FEATURE_WIDTH: usize = 1024;
const MAX_WEIGHTS: usize = 1 << 28;
const MAX_LAYERS: usize = 64;

impl Planner<'_> {
    pub(super) fn approximator_kind(&mut self) -> Approximator {
        take!(
            self.approximator,
            match &self.task.spaces.observations {
                _ if self.wanted.features.is_some() || self.extensions.features.is_some() =>
                    Approximator::Linear,
                Space::Discrete(_) => Approximator::Table,
                space if space.width() <= MAX_DEFAULT_TILE_WIDTH => Approximator::Tiles,
                _ => Approximator::Network,
            }
        )
    }

    /// The features of any approximator but a network.
    pub(super) fn encoder(&mut self) -> Result<Option<Encoder>> {
        let encoder = match (self.approximator_kind(), &self.task.spaces.observations) {
            (Approximator::Network, _) => None,
            (Approximator::Table, Space::Discrete(states)) => Some(Encoder::OneHot(*states)),
            (Approximator::Table, _) if matches!(self.task.feed, Feed::Dataset { .. }) => {
                self.lookup()
            }
            (Approximator::Table, _) => {
                return Err(invalid!(
                    "a table needs discrete observations; use approximator = \"tiles\" or \"network\""
                ));
            }
            (Approximator::Tiles, _) => Some(self.tiles()?),
            (Approximator::Linear, _) => Some(self.linear_features()?),
        };
        let is_used = matches!(encoder, Some(Encoder::Function { .. }));
        ensure!(
            self.extensions.features.is_none() || is_used,
            "a function for `features` needs approximator = \"linear\""
        );
        Ok(encoder)
    }

    fn lookup(&self) -> Option<Encoder> {
        let Feed::Dataset { dataset, .. } = self.task.feed else { return None };
        Some(Encoder::Lookup(Lookup::new(&dataset.rows.observations, dataset.rows.layout.width)))
    }

    fn bounds(&self, what: &str) -> Result<(Vec<f32>, Vec<f32>)> {
        let Space::Box { low, high, .. } = &self.task.spaces.observations else {
            return Err(invalid!(
                "{what} need observations that are vectors; use approximator = \"table\""
            ));
        };
        ensure!(
            low.len() <= MAX_FEATURE_WIDTH,
            "{what} take at most {MAX_FEATURE_WIDTH} numbers, not {}; use approximator = \"network\"",
            low.len()
        );
        Ok((low.clone(), high.clone()))
    }

    fn tiles(&mut self) -> Result<Encoder> {
        let (low, high) = self.bounds("tiles")?;
        let width = low.len();
        let dimensions = take!(self.tile_dimensions, width.min(4));
        ensure!(
            dimensions <= width,
            "`tile_dimensions` is {dimensions}, but an observation has only {width} numbers"
        );
        let tilings = take!(self.tilings, (8 * width).next_power_of_two().min(1024));
        ensure!(
            tilings * dimensions >= width,
            "{tilings} `tilings` of {dimensions} `tile_dimensions` cannot cover the observation's {width} numbers"
        );
        Ok(Encoder::Tiles(Tiles::new(&low, &high, tilings, take!(self.tiles, 8), dimensions)))
    }

    fn linear_features(&mut self) -> Result<Encoder> {
        let default = if self.extensions.features.is_some() {
            FeatureChoice::Function
        } else {
            FeatureChoice::Raw
        };
        Ok(match (take!(self.features, default), &self.task.spaces.observations) {
            (FeatureChoice::Raw, Space::Discrete(states)) => Encoder::OneHot(*states),
            (FeatureChoice::Raw, space) => Encoder::Raw { width: space.width() },
            (FeatureChoice::Scaled, _) => {
                let (low, high) = self.bounds("scaled features")?;
                Encoder::scaled(&low, &high)
            }
            (FeatureChoice::Fourier, _) => {
                let (low, high) = self.bounds("Fourier features")?;
                Encoder::Fourier(Fourier::new(
                    &low,
                    &high,
                    take!(self.fourier_order, if low.len() <= 2 { 7 } else { 3 }),
                ))
            }
            (FeatureChoice::Rows(rows), Space::Discrete(states)) => {
                let fits =
                    rows.len() == states.n && rows.iter().all(|row| row.len() == rows[0].len());
                ensure!(
                    fits,
                    "`features` needs {} rows of the same length: one for each state",
                    states.n
                );
                Encoder::Rows { states: *states, rows }
            }
            (FeatureChoice::Rows(_), _) => {
                return Err(invalid!("rows of `features` need discrete observations"));
            }
            (FeatureChoice::Function, _) => {
                let function = self.extensions.features.as_ref();
                let function = function.ok_or_else(|| {
                    invalid!(
                        "features = \"function\" needs the function itself, from Python or Rust"
                    )
                })?;
                Encoder::Function { count: function.count(), function: None }
            }
        })
    }

    pub(super) fn approximator(
        &mut self,
        encoder: Option<Encoder>,
        returns: &Returns,
        rule: &Rule,
    ) -> Result<ApproximatorPlan> {
        let outputs = if rule.backup.is_some() { self.task.spaces.actions.n } else { 1 };
        if returns.traces == Traces::None && self.user.optimizer.is_none() {
            self.wanted.optimizer = None;
        }
        let optimizer =
            take!(self.optimizer, if encoder.is_some() { Optimizer::Sgd } else { Optimizer::Adam });
        ensure!(
            optimizer != Optimizer::Obgd
                || matches!(returns.traces, Traces::Accumulating | Traces::Replacing),
            "optimizer = \"obgd\" bounds a step along a trace, so it needs accumulating or replacing `traces`"
        );
        let target_network = rule.target_updates.is_some();
        Ok(match encoder {
            Some(encoder) => ApproximatorPlan::Linear(self.linear(
                encoder,
                outputs,
                optimizer,
                returns.traces,
                target_network,
            )?),
            None => ApproximatorPlan::Network({
                let head = self.head(outputs, returns, rule)?;
                self.network(head, optimizer, returns.traces, target_network)?
            }),
        })
    }

    fn linear(
        &mut self,
        encoder: Encoder,
        outputs: usize,
        optimizer: Optimizer,
        traces: Traces,
        target_network: bool,
    ) -> Result<LinearPlan> {
        ensure!(
            matches!(optimizer, Optimizer::Sgd | Optimizer::Obgd),
            "adam and rmsprop touch every weight in each update, so they are for networks; tables, tiles and linear features take optimizer = \"sgd\""
        );
        let weights = encoder.count().saturating_mul(outputs);
        ensure!(weights > 0, "`features` gives no feature");
        ensure!(
            (1..=MAX_WEIGHTS).contains(&weights),
            "there would be {weights} weights, but there must be from 1 to {MAX_WEIGHTS}; use fewer tiles or features, or a network"
        );
        let initial_weights = take!(self.initial_weights);
        let initial_target_weights =
            if target_network { take!(self.initial_target_weights) } else { None };
        for (key, given) in [
            ("initial_weights", &initial_weights),
            ("initial_target_weights", &initial_target_weights),
        ] {
            let given = given.as_ref().map_or(weights, Vec::len);
            ensure!(
                given == weights,
                "`{key}` has {given} numbers, but there are {weights} weights: {outputs} for each of {} features",
                encoder.count()
            );
        }
        let (initial_value, bounded_steps) =
            (take!(self.initial_value, 0.0), optimizer == Optimizer::Obgd);
        Ok(LinearPlan {
            encoder,
            outputs,
            initial_value,
            initial_weights,
            prior_scale: self.prior_scale(),
            target_network,
            initial_target_weights,
            traces,
            bounded_steps,
        })
    }

    fn network(
        &mut self,
        head: Head,
        optimizer: Optimizer,
        traces: Traces,
        target_network: bool,
    ) -> Result<NetworkPlan> {
        let hidden = take!(self.net_arch, vec![64, 64]);
        let (inputs, discrete) = match &self.task.spaces.observations {
            Space::Discrete(states) => (states.n, true),
            space => (space.width(), false),
        };
        self.require_network_fits(
            &[&[inputs], &hidden[..], &[head.network_outputs()]].concat(),
            traces,
        )?;
        let mut epsilon = || take!(self.optimizer_eps, 1e-8) as f32;
        let rule = match optimizer {
            Optimizer::Adam => qlambda_nn::Rule::Adam { epsilon: epsilon() },
            Optimizer::RmsProp => qlambda_nn::Rule::RmsProp { epsilon: epsilon() },
            Optimizer::Sgd | Optimizer::Obgd => qlambda_nn::Rule::Sgd,
        };
        let bounded_steps = optimizer == Optimizer::Obgd;
        // Clipping each sample on its own would learn something nearer a median than a mean.
        let clip = if self.in_effect.batch_size.is_some() { 10.0 } else { f64::INFINITY };
        Ok(NetworkPlan {
            layer_norm: !hidden.is_empty() && take!(self.layer_norm, false),
            hidden,
            sparse_init: take!(self.sparse_init, 0.0),
            normalize_obs: !discrete && take!(self.normalize_obs, false),
            rescaling: self.rescaling(&head, traces)?,
            noise_scale: (self.in_effect.exploration == Some(Exploration::Noisy))
                .then(|| take!(self.noise_scale, 0.5) as f32),
            prior_scale: self.prior_scale().map(|scale| scale as f32),
            initial_value: if matches!(head.kind, HeadKind::Categorical(_)) {
                0.0
            } else {
                take!(self.initial_value, 0.0)
            },
            head,
            target_network,
            rule,
            max_grad_norm: if bounded_steps {
                f32::INFINITY
            } else {
                take!(self.max_grad_norm, clip) as f32
            },
            bounded_steps,
        })
    }

    fn require_network_fits(&self, widths: &[usize], traces: Traces) -> Result<()> {
        ensure!(widths.len() - 2 <= MAX_LAYERS, "`net_arch` may have at most {MAX_LAYERS} layers");
        let weights: usize = widths.windows(2).map(|pair| pair[0] * pair[1]).sum();
        ensure!(
            weights <= MAX_WEIGHTS,
            "the network would have {weights} weights, and the limit is {MAX_WEIGHTS}; narrow `net_arch`"
        );
        let lanes = self.in_effect.n_envs.unwrap_or(1);
        require_memory(
            24.0 * (weights * self.in_effect.ensemble_size.unwrap_or(1)) as f64,
            "the ensemble",
            "lower `ensemble_size`",
        )?;
        if traces != Traces::None {
            require_memory(4.0 * (weights * lanes) as f64, "the traces", "lower `n_envs`")?;
        }
        let rows = match self.in_effect.batch_size {
            Some(BatchSize::Samples(samples)) => samples.max(lanes),
            _ => lanes,
        };
        require_memory(
            12.0 * rows as f64 * widths.iter().sum::<usize>() as f64,
            "the activations of a batch",
            "lower `batch_size`",
        )
    }
}
