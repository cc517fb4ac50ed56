//! A network that only predicts, with its preprocessing and its head.

use std::collections::VecDeque;

use qlambda_nn::{Graph, Inputs, Network, Op, Wanted, Workspace, device::Pending};
use serde::{Deserialize, Serialize};

use super::{
    Embeddings, Input, InputSpec, Levels, ModelSpec, View, deciding::Decisions,
    embeddings::SparseRows, input::Prepared, parameters,
};
use crate::{
    Result, Space, UserError,
    base::{
        device::require_working,
        space::{Observed, Packing, Picture},
        state::{State, Stateful, join, misfit, stateful},
    },
    parts::heads::{Readout, Scale, Structure},
};

/// Rows that go through a network at once, unless a backward pass needs all their activations.
const ROWS_AT_ONCE: usize = 128;
/// The same for observations with lists, each of which is many rows.
const LISTS_AT_ONCE: usize = 16;
/// Fewer outputs cost less than picking some of them.
const MIN_OUTPUTS_TO_LEAVE_OUT: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NetworkSpec {
    /// The parts of the observation that are images.
    pub pictures: Vec<Picture>,
    #[serde(flatten)]
    pub input: InputSpec,
    pub graph: Graph,
    /// A random network that never learns, whose outputs are added (Osband et al., 2018).
    pub prior: Option<Graph>,
    pub readout: Readout,
}

impl NetworkSpec {
    pub fn input(&self, space: &Space) -> Input {
        Input::new(
            space,
            &Packing::new(space, self.pictures.clone(), self.input.candidates),
            &self.input,
        )
    }

    /// How many values a state of `space` has.
    pub fn actions(&self, space: &Space) -> usize {
        values_of(&self.readout, &self.input(space).packing, self.input.candidates)
    }

    pub fn fits(&self, space: &Space) -> bool {
        let inputs = || {
            let images = self.pictures.iter().map(|picture| Op::Image(picture.image));
            images.chain(
                Some(self.input(space).network_width()).filter(|&width| width > 0).map(Op::Vector),
            )
        };
        let fits = |graph: &Graph| {
            graph.outputs() == self.readout.network_outputs()
                && graph.state_width()
                    == self.input.memory.as_ref().map_or(0, |memory| memory.state_width)
                && graph.inputs().eq(inputs())
        };
        self.pictures.is_sorted_by(|a, b| a.start < b.start)
            && self.pictures.iter().all(|picture| picture.is_in(space))
            && (self.readout.objectives == 1 || self.readout.head().width() == 1)
            && self.readout.head().support().is_none_or(|support| support.is_valid())
            && self.prior.iter().chain([&self.graph]).all(fits)
    }
}

fn values_of(readout: &Readout, packing: &Packing, candidates: Option<usize>) -> usize {
    match &readout.structure {
        None => readout.actions,
        Some(Structure::Factored { factors, .. }) => factors.iter().map(|factor| factor.0).sum(),
        Some(Structure::Candidates) => packing
            .lists
            .iter()
            .find(|list| Some(list.field) == candidates)
            .map_or(0, |list| list.capacity),
    }
}

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Values,
    /// Values, with these rows of the embeddings in place of the online ones.
    Targets(&'a SparseRows),
    /// A backward pass may follow.
    Learning,
}

#[derive(Clone)]
pub(crate) struct NetworkModel {
    pub input: Input,
    pub embeddings: Embeddings,
    pub network: Network,
    pub prior: Option<Network>,
    pub readout: Readout,
    pub scales: Scales,
    /// A policy's, if there are several objectives.
    pub view: Option<View>,
}

stateful!(NetworkModel; "input": input, "embeddings": embeddings, "": network, "prior": prior, "": scales, "view": view);

/// One for each objective.
#[derive(Clone)]
pub(crate) struct Scales(pub Vec<Scale>);

/// The first is `unit` and `offset`, and the others are `scales.1.unit` and so on.
impl Stateful for Scales {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        for (index, Scale { unit, offset }) in self.0.iter().enumerate() {
            unit.save(&Self::key(name, index, "unit"), state);
            offset.save(&Self::key(name, index, "offset"), state);
        }
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        self.0.iter_mut().enumerate().try_for_each(|(index, Scale { unit, offset })| {
            unit.load(&Self::key(name, index, "unit"), state)?;
            offset.load(&Self::key(name, index, "offset"), state)
        })
    }
}

impl Scales {
    pub(super) fn new(objectives: usize, offset: f64) -> Self {
        Self(vec![Scale { unit: 1.0, offset }; objectives])
    }

    fn key(name: &str, index: usize, key: &str) -> String {
        if index == 0 { join(name, key) } else { join(name, format_args!("scales.{index}.{key}")) }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    pub workspace: Workspace,
    prior_workspace: Workspace,
    /// The last prediction's inputs.
    pub prepared: Prepared,
    pub decisions: Decisions,
    /// The last prediction's `[row, action, width]`.
    pub outputs: Vec<f32>,
    taken: Taken,
    enqueued: VecDeque<Enqueued>,
}

/// A prediction for one action in each row.
#[derive(Clone, Debug, Default)]
struct Taken {
    actions: Vec<usize>,
    /// `[row, width]`
    outputs: Vec<f32>,
    values: Vec<f64>,
}

/// A prediction that a device is making.
#[derive(Clone, Debug, Default)]
struct Enqueued {
    /// The outputs of the network and of its prior, for each part of the rows.
    parts: Vec<(Pending, Option<Pending>)>,
    /// The objective, the factor and the shift of each change that Pop-Art has made to the last layer since.
    rescalings: Vec<(usize, f32, f32)>,
}

impl Scratch {
    pub fn rescale_enqueued(&mut self, objective: usize, factor: f32, shift: f32) {
        self.enqueued
            .iter_mut()
            .for_each(|enqueued| enqueued.rescalings.push((objective, factor, shift)));
    }
}

impl Enqueued {
    fn collect(self, readout: &Readout, outputs: &mut Vec<f32>) {
        for (learned, prior) in self.parts {
            append_sum(outputs, &learned.synchronize(), prior.map(Pending::synchronize).as_deref());
        }
        for (objective, factor, shift) in self.rescalings {
            for (index, output) in (0..readout.network_outputs()).cycle().zip(&mut *outputs) {
                let Some(shifts) = readout.role(index, objective) else { continue };
                *output = factor * *output + if shifts { shift } else { 0.0 };
            }
        }
    }
}

#[inline]
fn append_sum(outputs: &mut Vec<f32>, learned: &[f32], prior: Option<&[f32]>) {
    match prior {
        None => outputs.extend_from_slice(learned),
        Some(prior) => {
            outputs.extend(learned.iter().zip(prior).map(|(learned, prior)| learned + prior))
        }
    }
}

impl NetworkModel {
    pub fn spec(&self) -> ModelSpec {
        ModelSpec::Network(Box::new(NetworkSpec {
            pictures: self.input.packing.pictures.clone(),
            input: self.input.spec.clone(),
            graph: self.network.graph().clone(),
            prior: self.prior.as_ref().map(|prior| prior.graph().clone()),
            readout: self.readout.clone(),
        }))
    }

    pub(super) fn read(
        spec: NetworkSpec,
        space: &Space,
        name: &str,
        state: &mut State,
    ) -> Result<Self> {
        let mut input = spec.input(space);
        input.load(&join(name, "input"), state)?;
        let mut embeddings = Embeddings::of(&input);
        embeddings.load(&join(name, "embeddings"), state)?;
        let prior =
            spec.prior.map(|graph| parameters::take_network(&graph, &join(name, "prior"), state));
        let (prior, network) =
            (prior.transpose()?, parameters::take_network(&spec.graph, name, state)?);
        let (objectives, view) =
            (spec.readout.objectives, state.read::<Option<View>>(&join(name, "view"))?);
        if view.map_or(objectives != 1, |view| view.objective.max(view.length) >= objectives) {
            return Err(misfit(&join(name, "view")));
        }
        let mut scales = Scales::new(objectives, 0.0);
        scales.load(name, state)?;
        Ok(Self { input, embeddings, prior, network, readout: spec.readout, scales, view })
    }

    /// The rows that go through the network together.
    #[inline]
    fn parts<'a>(&self, all: Observed<'a>, purpose: Purpose) -> impl Iterator<Item = Observed<'a>> {
        let is_cached = self.input.packing.pixel_bytes > 0 || self.network.device().is_none();
        let at_once = match purpose {
            _ if all.past.is_some() => usize::MAX,
            Purpose::Learning => usize::MAX,
            _ if !self.input.lists.is_empty() => LISTS_AT_ONCE,
            _ if is_cached => ROWS_AT_ONCE,
            _ => usize::MAX,
        };
        self.input.packing.chunks(all, at_once)
    }

    #[inline]
    fn prepare(&self, observations: Observed, purpose: Purpose, prepared: &mut Prepared) {
        self.input.apply(observations, prepared);
        if !self.embeddings.is_empty() {
            let Prepared { numbers, joined, lookups, .. } = prepared;
            let frozen = if let Purpose::Targets(frozen) = purpose { Some(frozen) } else { None };
            let inputs = if observations.past.is_some() { joined } else { numbers };
            self.embeddings.look_up(frozen, inputs, lookups);
        }
    }

    #[inline]
    fn inputs<'a>(
        &'a self,
        observations: Observed<'a>,
        purpose: Purpose,
        prepared: &'a mut Prepared,
    ) -> Inputs<'a> {
        self.prepare(observations, purpose, prepared);
        self.input.inputs(observations, prepared)
    }

    /// Asks the device of `network` for what a later [`predict`](Self::predict) gives.
    pub(super) fn enqueue(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
    ) {
        let Scratch { workspace, prior_workspace, prepared, enqueued, .. } = scratch;
        let enqueue = |part| {
            let input = self.inputs(part, purpose, prepared);
            let prior =
                self.prior.as_ref().and_then(|prior| prior.enqueue_forward(input, prior_workspace));
            Some((network.enqueue_forward(input, workspace)?, prior))
        };
        let parts = self.parts(observations, purpose).filter_map(enqueue).collect();
        enqueued.push_back(Enqueued { parts, rescalings: Vec::new() });
    }

    /// Predicts with `network`, which is this model's own or another of its shape.
    pub(super) fn predict(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        if network.device().is_some() && scratch.enqueued.is_empty() {
            self.enqueue(network, observations, purpose, scratch);
        }
        let Scratch { workspace, prior_workspace, prepared, outputs, enqueued, .. } = scratch;
        outputs.clear();
        if let Some(enqueued) = enqueued.pop_front() {
            enqueued.collect(&self.readout, outputs);
            require_working(network.device())?;
        } else {
            for part in self.parts(observations, purpose) {
                let input = self.inputs(part, purpose, prepared);
                let prior = self.prior.as_ref().map(|prior| prior.forward(input, prior_workspace));
                append_sum(outputs, network.forward(input, workspace), prior);
            }
        }
        self.readout.forward(outputs, &self.scales.0, values);
        self.view.inspect(|view| view.apply(values, self.readout.objectives, self.readout.actions));
        Ok(())
    }

    /// Whether an action's value needs only its own outputs, and there are enough others to save.
    pub(super) fn gains_from_leaving_out(&self) -> bool {
        let Self { readout, prior, network, .. } = self;
        !readout.dueling
            && readout.objectives == 1
            && readout.network_outputs() >= MIN_OUTPUTS_TO_LEAVE_OUT
            && prior.is_none()
            && network.device().is_none()
    }

    /// As [`QFunction::predict_taken`](super::QFunction::predict_taken), with `network`.
    pub(super) fn predict_taken(
        &self,
        network: &Network,
        observations: Observed,
        actions: &mut dyn Iterator<Item = usize>,
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) {
        let Scratch { workspace, prepared, outputs, taken, .. } = scratch;
        taken.actions.clear();
        taken.actions.extend(actions);
        let (head, count, width) =
            (self.readout.head(), self.readout.actions, self.readout.head().width());
        let wanted = Some(Wanted { groups: &taken.actions, width });
        let inputs = Inputs { wanted, ..self.inputs(observations, Purpose::Learning, prepared) };
        let all = network.forward(inputs, workspace);
        let places = || taken.actions.iter().enumerate().map(|(row, action)| row * count + action);
        taken.outputs.clear();
        places().for_each(|place| taken.outputs.extend_from_slice(&all[place * width..][..width]));
        head.q_values(&mut taken.outputs, self.scales.0[0], &mut taken.values);
        outputs.resize(all.len(), 0.0);
        values.resize(all.len() / width, 0.0);
        for ((place, own), &value) in places().zip(taken.outputs.chunks(width)).zip(&taken.values) {
            outputs[place * width..][..width].copy_from_slice(own);
            values[place] = value;
        }
    }

    /// As [`QFunction::decide`](super::QFunction::decide), with `network`.
    pub(super) fn decide(
        &self,
        network: &Network,
        observations: Observed,
        (mut levels, purpose): (Levels, Purpose),
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) {
        let (Scratch { workspace, prepared, decisions, outputs, .. }, readout) =
            (scratch, &self.readout);
        let actions = self.actions();
        outputs.clear();
        for part in self.parts(observations, purpose) {
            self.prepare(part, purpose, prepared);
            let (inputs, first_row) =
                (self.input.inputs(part, prepared), outputs.len() / (2 * readout.objectives));
            decisions.forward(
                (readout, &self.scales.0, actions),
                (network, workspace),
                (inputs, &prepared.rows),
                (&mut levels, first_row),
                outputs,
            );
        }
        readout.forward(outputs, &self.scales.0, values);
    }

    /// As [`QFunction::unroll`](super::QFunction::unroll), with `network`.
    pub(super) fn unroll(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
        states: &mut Vec<f32>,
    ) {
        let inputs = self.inputs(observations, purpose, &mut scratch.prepared);
        if network.enqueue_forward(inputs, &mut scratch.workspace).is_none() {
            network.forward(inputs, &mut scratch.workspace);
        }
        network.last_states(&mut scratch.workspace, states);
    }

    /// How many values a state has.
    pub fn actions(&self) -> usize {
        values_of(&self.readout, &self.input.packing, self.input.spec.candidates)
    }
}
