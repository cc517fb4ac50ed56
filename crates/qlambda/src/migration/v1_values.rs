//! Format 1's policies and value functions.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Numbers, Pages, Rng, Upgrade, frozen, put, v1_network::Architecture};
use crate::{
    Result,
    base::state::{State, join},
};

frozen! {
    PolicyFile { facts: Value => "metadata", models: Vec<Model<Architecture>> => "", support: Option<Support<Architecture>> => "support" }
    Support<N: Shaped> { model: Model<N> => "", threshold: f64 => "threshold", untaken_share: f64 => "untaken_share" }
    SparseTrace { weights: Numbers<u32> => "weights", values: Numbers<f64> => "values", factor: f64 => "factor", old_value: f64 => "old_value" }
    Average { network: Network => "", updates: u64 => "updates" }
    Output { unit: f64 => "unit", offset: f64 => "offset" }
    Moments { count: u64 => "count", mean: f64 => "mean", squared_deviations: f64 => "squared_deviations" }
    PopArt { count: f64 => "count", mean: f64 => "mean", variance: f64 => "variance", largest_return: f64 => "largest_return" }
    PixelMoments {
        seen: u64 => "seen", counted: u64 => "counted",
        means: Numbers<f32> => "means", variances: Numbers<f32> => "variances", scales: Numbers<f32> => "scales",
    }
}

/// One within a checkpoint.
#[derive(Deserialize)]
pub(super) struct Policy {
    pub facts: Value,
    pub models: Vec<Model<Network>>,
    pub support: Option<Support<Network>>,
    pub known_masks: Pages<bool>,
}

impl Upgrade for Policy {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let actions = self.facts["spaces"]["actions"]["n"].as_u64().unwrap_or(1) as usize;
        put!(name, state; self.facts => "metadata", self.models => "", self.support => "support", self.known_masks.rows(actions) => "masks");
        Ok(())
    }
}

/// A network in a checkpoint, or only its architecture in a policy file.
pub(super) trait Shaped: Upgrade {
    fn architecture(&self) -> &Architecture;
}

#[derive(Deserialize)]
pub(super) struct Network {
    architecture: Architecture,
    parameters: Pages<f32>,
}

impl Shaped for Network {
    fn architecture(&self) -> &Architecture {
        &self.architecture
    }
}

impl Shaped for Architecture {
    fn architecture(&self) -> &Architecture {
        self
    }
}

impl Upgrade for Architecture {
    fn upgrade(self, _: &str, _: &mut State) -> Result<()> {
        Ok(())
    }
}

impl Upgrade for Network {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        (&self.architecture, self.parameters).upgrade(name, state)
    }
}

/// One number for each parameter.
impl Upgrade for (&Architecture, Pages<f32>) {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        for array in self.0.arrays(&self.1.floats())? {
            state.put(&join(name, array.name), &array.shape, array.values);
        }
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) enum Model<N> {
    Linear(LinearModel),
    Network(Box<NetworkModel<N>>),
}

impl<N: Shaped> Upgrade for Model<N> {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        match self {
            Self::Linear(model) => {
                put!(name, state; model.spec() => "model", model.weights.rows(model.outputs) => "weight")
            }
            Self::Network(model) => put!(name, state; model.spec()? => "model", *model => ""),
        }
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) struct LinearModel {
    encoder: Value,
    outputs: usize,
    offset: f64,
    weights: Pages<f64>,
}

impl LinearModel {
    fn spec(&self) -> Value {
        json!({"linear": {"features": self.encoder, "outputs": self.outputs, "offset": self.offset}})
    }
}

#[derive(Deserialize)]
pub(super) struct NetworkModel<N> {
    surroundings: Surroundings,
    network: N,
    prior: Option<N>,
}

#[derive(Deserialize)]
struct Surroundings {
    input: Input,
    head: Value,
    output: Output,
}

#[derive(Deserialize)]
struct Input {
    packing: Value,
    columns: Vec<Column>,
    pixels: Option<PixelMoments>,
}

#[derive(Deserialize)]
enum Column {
    Scaled(IgnoredAny),
    OneHot(IgnoredAny),
    Thermometer(IgnoredAny),
    Standardized(Moments),
}

impl Input {
    fn moments(&self) -> impl Iterator<Item = f64> {
        let moments = self.columns.iter().filter_map(|column| match column {
            Column::Standardized(moments) => {
                Some([moments.count as f64, moments.mean, moments.squared_deviations])
            }
            _ => None,
        });
        moments.flatten()
    }
}

impl<N: Shaped> NetworkModel<N> {
    fn spec(&self) -> Result<Value> {
        let Surroundings { input, head, .. } = &self.surroundings;
        let kind = match (&head["kind"]["Categorical"], &head["kind"]["Quantile"]) {
            (Value::Object(support), _) => {
                let mut support = support.clone();
                support.insert("margin".into(), 0.into());
                json!({"categorical": {"support": support}})
            }
            (_, Value::Object(quantile)) => json!({"quantile": quantile}),
            _ => json!({"scalar": {}}),
        };
        Ok(json!({"network": {
            "pictures": input.packing["pictures"],
            "normalizes": input.pixels.is_some() || input.moments().next().is_some(),
            "graph": self.network.architecture().to_graph()?,
            "prior": self.prior.as_ref().map(|prior| prior.architecture().to_graph()).transpose()?,
            "readout": {"kind": kind, "actions": head["actions"], "dueling": head["dueling"]},
        }}))
    }
}

impl<N: Shaped> Upgrade for NetworkModel<N> {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let Surroundings { input, output, .. } = self.surroundings;
        put!(name, state; Pages::of(input.moments()).rows(3) => "input.moments", input.pixels => "input.pixels");
        put!(name, state; output => "", self.network => "", self.prior => "prior");
        Ok(())
    }
}

#[derive(Deserialize)]
pub(super) enum Estimator {
    Linear { online: LinearModel, target: Pages<f64>, traces: Vec<SparseTrace> },
    Network(Box<NetworkEstimator>),
}

#[derive(Deserialize)]
pub(super) struct NetworkEstimator {
    online: NetworkModel<Network>,
    target: Option<Network>,
    average: Option<Average>,
    optimizer: Optimizer,
    noisy: Option<Noisy>,
    rescaling: Rescaling,
    traces: BTreeMap<u32, Trace>,
}

#[derive(Deserialize)]
struct Optimizer {
    means: Pages<f32>,
    squares: Pages<f32>,
    decay_powers: Numbers<f64>,
}

#[derive(Deserialize)]
struct Noisy {
    online: Noise,
    target: Option<Noise>,
    optimizer: Optimizer,
}

#[derive(Deserialize)]
struct Noise {
    deviations: Network,
    draw: Pages<f32>,
    rng: Rng,
}

#[derive(Deserialize)]
enum Rescaling {
    Never,
    Returns(Moments),
    PopArt(PopArt),
}

#[derive(Deserialize)]
struct Trace {
    values: Pages<f32>,
    decay: f64,
}

impl Upgrade for (&Architecture, Optimizer) {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let (shape, Optimizer { means, squares, decay_powers }) = self;
        put!(name, state; (shape, means) => "first_moments", (shape, squares) => "second_moments", decay_powers => "decay_powers");
        Ok(())
    }
}

impl Upgrade for Noise {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        put!(name, state; (&self.deviations.architecture, self.draw) => "draw", self.deviations => "deviations", self.rng => "rng");
        Ok(())
    }
}

impl Estimator {
    pub fn spec(&self) -> Result<Value> {
        match self {
            Self::Linear { online, .. } => Ok(online.spec()),
            Self::Network(estimator) => estimator.online.spec(),
        }
    }
}

impl Upgrade for Estimator {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let NetworkEstimator { online, target, average, optimizer, noisy, rescaling, traces } =
            match self {
                Self::Linear { online: LinearModel { outputs, weights, .. }, target, traces } => {
                    put!(name, state; weights.rows(outputs) => "online.weight", target.rows(outputs) => "target.weight");
                    return traces.upgrade(&join(name, "traces"), state);
                }
                Self::Network(estimator) => *estimator,
            };
        let shape = &online.network.architecture;
        if let Some(Noisy { online, target, optimizer }) = noisy {
            put!(name, state; online => "noise.online", target => "noise.target", (shape, optimizer) => "noise.optimizer");
        }
        match rescaling {
            Rescaling::Never => {}
            Rescaling::Returns(moments) => put!(name, state; moments => "rescaling.returns"),
            Rescaling::PopArt(popart) => put!(name, state; popart => "rescaling.popart"),
        }
        state.put_count(
            &join(name, "traces"),
            traces.keys().last().map_or(0, |&last| last as usize + 1),
        );
        for (stream, Trace { values, decay }) in traces {
            put!(&format!("{name}.traces.{stream}"), state; (shape, values) => "", decay => "decay");
        }
        put!(name, state; (shape, optimizer) => "optimizer", online => "online", target => "target", average => "average");
        Ok(())
    }
}
