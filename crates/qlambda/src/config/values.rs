//! Plans what kind of approximator there is, and any that is linear.

use super::{Feed, Planner, images, method::Method, take};
use crate::{
    Config, Result, Settings, Space,
    base::{
        error::{ensure, invalid},
        need::Need,
        random::Rng,
        settings::{Approximator, Exploration, FeatureChoice, Optimizer, Source, Traces},
        space::{MAX_PLANNED_ACTIONS, Packing},
        state::misfit,
    },
    parts::{
        features::{Encoder, Fourier, Lookup, Tiles},
        qfunction::{
            LinearOptions, LinearQ, ModelSpec, NetworkOptions, NetworkQ, NetworkSpec, Perturbation,
            QFunction,
        },
    },
};

/// Longer observations get a network by default.
const MAX_DEFAULT_TILE_WIDTH: usize = 16;
/// So do several discrete numbers whose table would have more entries than this.
const MAX_DEFAULT_TABLE: usize = 2_000;
/// Tiles and the Fourier basis take no longer observations than this.
const MAX_FEATURE_WIDTH: usize = 1024;
pub(super) const MAX_WEIGHTS: usize = 1 << 28;

/// Whether these are settings of learning from samples, which planning has no use for.
fn asks_for_samples(settings: &Settings) -> bool {
    const KEYS: &[&str] = &[
        "backup",
        "compound",
        "count_bonus",
        "double",
        "munchausen",
        "n_steps",
        "target_network",
        "td_lambda",
        "traces",
        "use_model",
    ];
    settings.exploration == Some(Exploration::Thompson)
        || settings.source.is_some_and(|source| source != Source::Model)
        || settings.to_table().keys().any(|key| KEYS.contains(&key.as_str()))
}

/// What each of a learner's value functions is made from.
pub(super) enum QFunctionPlan {
    Linear(LinearOptions),
    Network(Box<NetworkSpec>, NetworkOptions),
}

impl QFunctionPlan {
    pub fn make(&self, space: &Space, rng: &mut Rng) -> Box<dyn QFunction> {
        match self {
            Self::Linear(options) => Box::new(LinearQ::new(options, space, rng)),
            Self::Network(spec, options) => Box::new(NetworkQ::new(spec, options, space, rng)),
        }
    }

    pub fn head_needs(&self) -> &'static [Need] {
        if let Self::Network(spec, _) = self { spec.readout.head().needs() } else { &[] }
    }
}

impl<'a> Planner<'a> {
    pub(super) fn saved_model(&self) -> Option<&'a ModelSpec> {
        self.task.resumed.map(|resumed| &resumed.model)
    }

    /// Values for each state.
    pub(super) fn outputs(&self, method: &Method) -> usize {
        match method.backup {
            None => 1,
            Some(_) if self.decides() => 2,
            Some(_) => self.task.spaces.actions.n,
        }
    }

    /// Also adds the preset's settings for that kind.
    pub(super) fn choose_approximator(&mut self, config: &Config) -> Result<()> {
        let preset = config.preset()?;
        if let Some(model) = self.saved_model() {
            let is_network = take!(self.approximator) == Some(Approximator::Network);
            match model {
                ModelSpec::Network(spec) if is_network => {
                    self.packing = spec.input(&self.task.spaces.observations).packing
                }
                ModelSpec::Linear { .. } if !is_network => {}
                _ => return Err(misfit("learner.model")),
            }
            return Ok(());
        }
        let (space, for_table) = (&self.task.spaces.observations, preset.table_settings());
        let is_offline = matches!(self.task.feed, Feed::Dataset { .. });
        let for_acting = super::plan::acting_settings(config, self.task.spaces, !is_offline)?;
        let pictures =
            images::pictures(self.task.spaces, &self.wanted.clone().or(for_acting.clone()));
        let states = space.sets().map(|sets| Encoder::Joint(sets).count());
        let actions = self.task.spaces.actions.n;
        let is_small = states.is_some_and(|states| match space {
            // A network has nothing to generalise from between numbered states.
            Space::Discrete(_) => for_table.is_none() || actions <= MAX_PLANNED_ACTIONS,
            _ => {
                states.saturating_mul(actions) <= MAX_DEFAULT_TABLE
                    && actions <= MAX_PLANNED_ACTIONS
            }
        });
        let kind = take!(
            self.approximator,
            match states {
                _ if self.wanted.features.is_some() || self.extensions.features.is_some() =>
                    Approximator::Linear,
                _ if !(pictures.is_empty() && self.packing.lists.is_empty())
                    || self.wanted.has_memory() =>
                    Approximator::Network,
                _ if self.decides()
                    && (for_table.is_some()
                        || !self.task.spaces.can_be_joint()
                        || self.wanted.action_head.is_some()) =>
                    Approximator::Network,
                _ if for_table.is_some() && self.wanted.net_arch.is_some() => Approximator::Network,
                Some(_) if is_small => Approximator::Table,
                None if for_table.is_none() && space.width() <= MAX_DEFAULT_TILE_WIDTH =>
                    Approximator::Tiles,
                _ => Approximator::Network,
            }
        );
        let further = match kind {
            Approximator::Network => {
                self.packing = Packing::new(
                    space,
                    pictures,
                    self.task.spaces.candidates.map(|list| list.field),
                );
                Some(for_acting.or(preset.network_settings()))
            }
            Approximator::Table => {
                for_table.filter(|_| !(asks_for_samples(&self.wanted) || is_offline))
            }
            Approximator::Tiles | Approximator::Linear | Approximator::Trees => None,
        };
        self.wanted = std::mem::take(&mut self.wanted).or(further.unwrap_or_default());
        Ok(())
    }

    /// The features of any approximator but a network.
    pub(super) fn encoder(&mut self) -> Result<Option<Encoder>> {
        if let Some(ModelSpec::Linear { features, .. }) = self.saved_model() {
            let mut encoder = features.clone();
            return encoder.attach(self.extensions.features.as_ref()).map(|()| Some(encoder));
        }
        let encoder = match (self.in_effect.approximator.unwrap_or(Approximator::Network), &self.task.spaces.observations) {
            (Approximator::Network, _) => None,
            (Approximator::Table, Space::Discrete(states)) => Some(Encoder::OneHot(*states)),
            (Approximator::Table, _) if matches!(self.task.feed, Feed::Dataset { .. }) => {
                self.lookup()
            }
            (Approximator::Table, space) => Some(Encoder::Joint(space.sets().ok_or_else(|| {
                invalid!(
                    "a table needs discrete observations; use approximator = \"tiles\" or \"network\""
                )
            })?)),
            (Approximator::Trees, _) => match self.task.feed {
                Feed::Dataset { trees: Some(trees), .. } => Some(trees.clone()),
                _ => return Err(invalid!("approximator = \"trees\" is only for `fit`, on a log of single steps")),
            },
            (Approximator::Tiles, _) => Some(self.tiles()?),
            (Approximator::Linear, _) => Some(self.linear_features()?),
        };
        let is_used = matches!(encoder, Some(Encoder::Function { .. }));
        ensure!(
            self.extensions.features.is_none() || is_used || self.task.resumed.is_some(),
            "a function for `features` needs approximator = \"linear\""
        );
        Ok(encoder)
    }

    fn lookup(&self) -> Option<Encoder> {
        let Feed::Dataset { observations, .. } = self.task.feed else { return None };
        Some(Encoder::Lookup(Lookup::new(observations, self.packing.width())))
    }

    fn bounds(&self, what: &str) -> Result<(Vec<f32>, Vec<f32>)> {
        let space = &self.task.spaces.observations;
        ensure!(
            !matches!(space, Space::Discrete(_)),
            "{what} need observations that are vectors; use approximator = \"table\""
        );
        let [low, high] = space.bounds();
        ensure!(
            low.len() <= MAX_FEATURE_WIDTH,
            "{what} take at most {MAX_FEATURE_WIDTH} numbers, not {}; use approximator = \"network\"",
            low.len()
        );
        Ok((low, high))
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
                Encoder::Function { count: function.count(), function: Some(function.clone()) }
            }
        })
    }

    pub(super) fn values(
        &mut self,
        encoder: Option<Encoder>,
        method: &Method,
        perturbation: Perturbation,
    ) -> Result<QFunctionPlan> {
        if method.traces == Traces::None
            && self.user.optimizer.is_none()
            && self.wanted.optimizer == Some(Optimizer::Obgd)
        {
            self.wanted.optimizer = None;
        }
        let optimizer =
            take!(self.optimizer, if encoder.is_some() { Optimizer::Sgd } else { Optimizer::Adam });
        ensure!(
            optimizer != Optimizer::Obgd
                || matches!(method.traces, Traces::Accumulating | Traces::Replacing),
            "optimizer = \"obgd\" bounds a step along a trace, so it needs accumulating or replacing `traces`"
        );
        match encoder {
            Some(encoder) => {
                self.linear(encoder, method, optimizer, perturbation).map(QFunctionPlan::Linear)
            }
            None => self.network(method, optimizer, perturbation),
        }
    }

    fn linear(
        &mut self,
        encoder: Encoder,
        method: &Method,
        optimizer: Optimizer,
        perturbation: Perturbation,
    ) -> Result<LinearOptions> {
        let (outputs, has_target) =
            (self.outputs(method), self.in_effect.target_network == Some(true));
        ensure!(
            matches!(optimizer, Optimizer::Sgd | Optimizer::Obgd),
            "adam and rmsprop touch every weight in each update, so they are for networks; tables, tiles and linear features take optimizer = \"sgd\""
        );
        let weights = encoder.count().saturating_mul(outputs);
        ensure!(weights > 0, "`features` gives no feature");
        ensure!(
            weights <= MAX_WEIGHTS,
            "there would be more than {MAX_WEIGHTS} weights; use fewer tiles or features, or a network"
        );
        let initial_weights = take!(self.initial_weights);
        let initial_target_weights =
            if has_target { take!(self.initial_target_weights) } else { None };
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
        let (head, traces) = (self.scalar_head(method), method.traces);
        Ok(LinearOptions {
            encoder,
            outputs,
            initial_value,
            initial_weights,
            perturbation,
            head,
            has_target,
            initial_target_weights,
            traces,
            bounded_steps,
        })
    }
}
