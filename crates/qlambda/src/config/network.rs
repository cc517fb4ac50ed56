//! Plans a network and its optimiser.

use qlambda_nn::{Architecture, Branch, Graph, LayerSize, Rule};

use super::{
    Planner, images,
    method::Method,
    take,
    values::{MAX_WEIGHTS, QFunctionPlan},
};
use crate::{
    Result,
    base::{
        error::{ensure, invalid},
        settings::{BatchSize, Device, Optimizer, Traces},
        state::misfit,
    },
    learner::Workload,
    parts::{
        heads::{Factor, Readout, Structure},
        qfunction::{
            EMBEDDING_WIDTH, Input, InputSpec, ModelSpec, NetworkOptions, NetworkSpec,
            Perturbation, Rescaling,
        },
    },
};

const MAX_LAYERS: usize = 64;
/// A pass of fewer multiplications than this gains less from threads than waking them costs.
const MIN_SHARED_WORK: f64 = 8e6;
/// An update with this many takes a core some milliseconds, against a GPU's one of overhead.
const MIN_GPU_WORK: f64 = 5e7;

/// Of one row's pass.
fn multiplications(sizes: &[LayerSize]) -> f64 {
    sizes.iter().map(|size| size.inputs as f64 * size.outputs as f64 * size.positions as f64).sum()
}

impl Planner<'_> {
    fn network_spec(
        &mut self,
        readout: Readout,
        has_prior: bool,
        has_sparse_steps: bool,
    ) -> Result<NetworkSpec> {
        let towers = self.towers()?;
        self.in_effect.one_hot_codes = self.wanted.one_hot_codes;
        let coded = images::coded_fields(self.task.spaces, &self.wanted);
        let hidden = take!(
            self.net_arch,
            match self.has_large_images() {
                None if !self.packing.lists.is_empty() => vec![64, 64, 64],
                None if !coded.is_empty() => vec![128, 64],
                None => vec![64, 64],
                Some(false) => vec![128],
                Some(true) => vec![512],
            }
        );
        let space = &self.task.spaces.observations;
        let normalizes = space.sets().is_none() && take!(self.normalize_obs, false);
        let mut input = InputSpec {
            normalizes,
            winsorizes: normalizes && take!(self.winsorize) == Some(true),
            coded,
            grades: self.task.spaces.is_factored(),
            embeds: has_sparse_steps && !has_prior,
            candidates: self.task.spaces.candidates.map(|list| list.field),
            memory: self.memory.clone(),
        };
        // Only a network that has an embedding is kept from the GPU.
        input.embeds &= !Input::new(space, &self.packing, &input).slots().is_empty();
        let input = Input::new(space, &self.packing, &input);
        let has_lists = !input.lists.is_empty();
        ensure!(
            !has_lists || hidden.len() > 1,
            "with a list in the observation, `net_arch` needs a layer before its rows are pooled and one after"
        );
        ensure!(
            self.memory.is_none() || !hidden.is_empty(),
            "`memory` needs a hidden layer in `net_arch`"
        );
        ensure!(
            !(self.decides() && hidden.is_empty()),
            "factored actions need a hidden layer in `net_arch`"
        );
        let (factors, ranked) = match &readout.structure {
            Some(Structure::Factored { factors, ranked }) => (&factors[..], *ranked),
            _ => (&[][..], 0),
        };
        let branch =
            |factor: &Factor| Branch { outputs: ranked * factor.width(), features: factor.width() };
        let middle = hidden.len().saturating_sub(1) / 2;
        let architecture = Architecture {
            pool: has_lists.then_some((middle, input.spec.candidates.is_some())),
            recurrence: self.memory.as_ref().map(|memory| (middle, memory.state_width)),
            given: factors.iter().map(|factor| factor.0).sum(),
            branches: factors.iter().map(branch).collect(),
            layer_norm: !(hidden.is_empty() && towers.is_empty()) && take!(self.layer_norm, false),
            towers,
            vector_width: input.network_width(),
            hidden,
            outputs: if factors.is_empty() {
                readout.network_outputs()
            } else {
                readout.objectives
            },
        };
        ensure!(
            architecture.hidden.len() <= MAX_LAYERS,
            "`net_arch` may have at most {MAX_LAYERS} layers"
        );
        let to_graph = |architecture: Architecture| {
            architecture
                .to_graph()
                .map_err(|error| invalid!("{error}; narrow `net_arch` or `conv`"))
        };
        let prior = has_prior
            .then(|| to_graph(Architecture { layer_norm: true, ..architecture.clone() }))
            .transpose()?;
        Ok(NetworkSpec {
            pictures: self.packing.pictures.clone(),
            input: input.spec,
            graph: to_graph(architecture)?,
            prior,
            readout,
        })
    }

    pub(super) fn network(
        &mut self,
        method: &Method,
        optimizer: Optimizer,
        perturbation: Perturbation,
    ) -> Result<QFunctionPlan> {
        let (readout, space) = (self.readout(method)?, &self.task.spaces.observations);
        let spec = match self.saved_model() {
            Some(ModelSpec::Network(saved)) => {
                let spec = NetworkSpec { readout, ..(**saved).clone() };
                Some(spec)
                    .filter(|spec| spec.fits(space) && spec.input.memory == self.memory)
                    .ok_or_else(|| misfit("learner.model"))?
            }
            _ => {
                let has_sparse_steps = method.traces == Traces::None
                    && !matches!(optimizer, Optimizer::Sgd | Optimizer::Obgd)
                    && self.wanted.actors <= Some(1)
                    && self.wanted.device != Some(Device::Gpu);
                let has_prior = matches!(perturbation, Perturbation::Priors { .. });
                self.network_spec(readout, has_prior, has_sparse_steps)?
            }
        };
        self.require_network_fits(&spec.graph, &spec.input(space), method.traces)?;
        let mut epsilon = |default| take!(self.optimizer_eps, default) as f32;
        let rule = match optimizer {
            Optimizer::Adam => Rule::Adam { epsilon: epsilon(1e-8) },
            Optimizer::RmsProp => Rule::RmsProp { epsilon: epsilon(1e-8) },
            Optimizer::CenteredRmsProp => Rule::CenteredRmsProp { epsilon: epsilon(0.01) },
            Optimizer::Sgd | Optimizer::Obgd => Rule::Sgd,
        };
        let bounded_steps = optimizer == Optimizer::Obgd;
        // Clipping each sample on its own would learn something nearer a median than a mean.
        let clip = if self.in_effect.batch_size.is_some() { 10.0 } else { f64::INFINITY };
        let gives_returns = spec.readout.head().support().is_none();
        let options = NetworkOptions {
            sparse_init: take!(self.sparse_init, 0.0),
            initial_value: if gives_returns { take!(self.initial_value, 0.0) } else { 0.0 },
            perturbation,
            has_target: self.in_effect.target_network == Some(true),
            average_updates: take!(self.average_updates, 0),
            rescaling: if gives_returns { self.rescaling(method)? } else { Rescaling::default() },
            input_decay: if spec.input.winsorizes && spec.graph.layer_sizes().count() > 1 {
                take!(self.input_decay).unwrap_or(0.0)
            } else {
                0.0
            },
            memory_decay: if self.memory.is_some() { take!(self.memory_decay, 1.0) } else { 0.0 },
            rule,
            max_grad_norm: if bounded_steps {
                f32::INFINITY
            } else {
                take!(self.max_grad_norm, clip) as f32
            },
            bounded_steps,
        };
        Ok(QFunctionPlan::Network(Box::new(spec), options))
    }

    fn require_network_fits(&self, graph: &Graph, input: &Input, traces: Traces) -> Result<()> {
        let sizes: Vec<_> = graph.layer_sizes().collect();
        let embedded: usize = input.slots().iter().map(|slot| slot.members * EMBEDDING_WIDTH).sum();
        ensure!(
            embedded <= MAX_WEIGHTS,
            "the observation's discrete numbers have {} values, and a network takes at most {}; give the space only those that occur",
            embedded / EMBEDDING_WIDTH,
            MAX_WEIGHTS / EMBEDDING_WIDTH
        );
        let weights = sizes.iter().fold(embedded, |sum, size| {
            size.inputs.saturating_mul(size.outputs).saturating_add(sum)
        });
        ensure!(
            weights <= MAX_WEIGHTS,
            "the network would have {weights} weights, and the limit is {MAX_WEIGHTS}; narrow `net_arch` or `conv`"
        );
        let lanes = self.in_effect.n_envs.unwrap_or(1);
        self.claim_memory(
            24.0 * (weights * self.in_effect.ensemble_size.unwrap_or(1)) as f64,
            "the ensemble",
            "lower `ensemble_size`",
        )?;
        if traces != Traces::None {
            self.claim_memory(4.0 * (weights * lanes) as f64, "the traces", "lower `n_envs`")?;
        }
        let activations =
            sizes.iter().map(|size| size.outputs * size.positions).sum::<usize>() + input.width;
        self.claim_memory(
            12.0 * self.samples_per_update().max(lanes) as f64 * activations as f64,
            "the activations of a batch",
            "lower `batch_size`",
        )
    }

    fn samples_per_update(&self) -> usize {
        // An update takes whole sequences, each with as many steps again before it.
        let longest =
            self.memory.as_ref().and(self.in_effect.block_size.or(self.in_effect.train_freq));
        match self.in_effect.batch_size {
            Some(BatchSize::Samples(samples)) => samples + 2 * longest.unwrap_or(0),
            _ => 1,
        }
    }

    pub(super) fn workload(&self, values: &QFunctionPlan) -> Workload {
        let QFunctionPlan::Network(spec, _) = values else { return Workload::default() };
        let sizes: Vec<_> = spec.graph.layer_sizes().collect();
        let (work, weights) =
            (multiplications(&sizes), sizes.iter().map(|size| size.inputs * size.outputs).sum());
        // The gradient of a layer's patches is the largest, but no first layer has one.
        let widths = sizes.iter().enumerate().map(|(index, size)| {
            size.positions * size.outputs.max(if index > 0 { size.inputs } else { 0 })
        });
        let largest_map = widths.max().unwrap_or(0) * self.samples_per_update();
        let is_large = |rows: usize| rows as f64 * work >= MIN_SHARED_WORK;
        let lanes = self.in_effect.n_envs.unwrap_or(1);
        Workload {
            largest_array: largest_map.max(weights),
            can_use_gpu: self.in_effect.actors <= Some(1)
                && spec.graph.runs_on_devices()
                && !spec.input.embeds,
            gains_from_gpu: self.samples_per_update() as f64 * work >= MIN_GPU_WORK,
            shares_acting: is_large(lanes),
            shares_updates: is_large(self.samples_per_update()),
        }
    }
}
