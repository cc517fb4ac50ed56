//! A policy as an ONNX model, from the observation as the environment gives it to the action.

mod graph;
mod known_states;
mod linear;
mod network;
mod proto;

use std::path::Path;

use graph::Element;
use graph::{Graph, Tensor};
use prost::Message;

use crate::{
    Labels, Policy, Result, Schema, Space,
    base::{
        error::{ensure, invalid},
        output::{replace_file, require_ending},
    },
    parts::qfunction::Model,
    policy::{DataSupport, SHARE_OF_COMMONEST},
};

const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;
/// What one message of Protocol Buffers can hold.
const MAX_BYTES: usize = i32::MAX as usize;
const RESERVED_NAMES: [&str; 3] = ["mask", "q_values", "action"];
const MASK_KEY: &str = "action_mask";

impl Policy {
    /// Writes an ONNX model that takes a batch of observations, and a `mask` if it was trained
    /// with one. It gives `q_values` and `action`.
    pub fn export_onnx(&self, path: impl AsRef<Path>) -> Result<()> {
        require_ending(path.as_ref(), &["onnx"])?;
        replace_file(path.as_ref(), &self.to_onnx()?)
    }

    /// The contents of that file.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        self.require_action_values()?;
        let graph = Graph::default();
        self.build(&graph)?;
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "qlambda".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: graph.finish(),
            opset_import: proto::OperatorSet { version: OPSET },
            metadata_props: self
                .schema()
                .map(names)
                .into_iter()
                .flatten()
                .chain(self.text_note())
                .collect(),
        };
        ensure!(
            model.encoded_len() <= MAX_BYTES,
            "the model is over 2 GiB, which ONNX cannot hold"
        );
        Ok(model.encode_to_vec())
    }

    fn build(&self, graph: &Graph) -> Result<()> {
        let actions = self.spaces().actions.n;
        let (observations, observed_mask) = match self.fitted_schema() {
            Some(schema) => (encode_features(graph, schema), None),
            None => self.read_fields(graph)?,
        };
        let mask = match observed_mask {
            Some(observed) => Some(observed.op("And", &[graph.optional_switches("mask", actions)])),
            None => self.needs_mask().then(|| graph.input("mask", bool::CODE, &[actions])),
        };

        let allowed = match &self.metadata.support {
            Some(support) => Some(supported(support, observations, mask)?),
            None => mask,
        };

        let members = self.models.iter().map(|model| Values::of(model, observations));
        let mut members = members.collect::<Result<Vec<_>>>()?;
        if let Some(known) = &self.known {
            members[0] = known_states::values(known, observations, &members[0]);
        }
        let sign = if self.schema().is_some_and(Schema::has_costs) { -1.0 } else { 1.0 };
        let total = sum(members.iter().map(Values::total));
        (total * graph.float(sign / members.len() as f64)).output::<f32>("q_values", &[actions]);
        let advantages = sum(members.iter().map(|member| member.advantages(allowed)));
        self.write_action(masked(advantages, allowed).best());
        Ok(())
    }

    /// The inputs of an exported model that stand for strings. Each takes what
    /// [`encode_text`](crate::encode_text) gives.
    pub fn text_inputs(&self) -> Vec<String> {
        let names = input_names(self.spaces().observations.frames().0).into_iter();
        names
            .zip(&self.spaces().element_types)
            .filter(|(_, kind)| *kind == "str")
            .map(|(name, _)| name)
            .collect()
    }

    fn text_note(&self) -> Option<proto::Entry> {
        let inputs = self.text_inputs();
        (!inputs.is_empty()).then(|| proto::Entry {
            key: "text".into(),
            value: serde_json::Value::from(inputs).to_string(),
        })
    }

    fn fitted_schema(&self) -> Option<&Schema> {
        self.schema().filter(|_| matches!(self.spaces().observations, Space::Box { .. }))
    }

    /// The flat observations, and the mask among them if there is one.
    fn read_fields<'g>(&self, graph: &'g Graph) -> Result<(Tensor<'g>, Option<Tensor<'g>>)> {
        let (spaces, mut parts) = (self.spaces(), Vec::new());
        let (mut masks, mut mask_shapes) = (Vec::new(), Vec::new());
        let (frame, frames) = spaces.observations.frames();
        let names = input_names(frame);
        for (index, (name, field)) in names.iter().zip(frame.fields()).enumerate() {
            ensure!(
                !names[..index].contains(name),
                "two parts of the observation would be the input `{name}`"
            );
            let usual = match field.space {
                Space::Box { .. } => "float32",
                Space::Bytes { .. } => "uint8",
                _ => "int64",
            };
            let kind = spaces
                .element_types
                .get(index)
                .filter(|kind| *kind != "str")
                .map_or(usual, String::as_str);
            let code =
                proto::element_code(kind).ok_or_else(|| invalid!("ONNX has no type {kind}"))?;
            let (width, shape) = (field.space.width(), field.space.stacked(frames).shape());
            let numbers = graph.input(name, code, &shape).cast::<f32>();
            parts.push(numbers.rows_of(&[frames, width]));
            if name.split('.').next() == Some(MASK_KEY) {
                let latest = (frames - 1) * width..frames * width;
                masks.push(numbers.rows_of(&[frames * width]).pick(latest));
                mask_shapes.push(field.space.shape());
            }
        }
        let mask = (!masks.is_empty()).then(|| self.combine(graph.concat(&masks), &mask_shapes));
        Ok((graph.concat(&parts).rows_of(&[spaces.observations.width()]), mask.flatten()))
    }

    /// One switch for each action, from one for each action or for each entry's levels in turn.
    fn combine<'g>(&self, switches: Tensor<'g>, shapes: &[Vec<usize>]) -> Option<Tensor<'g>> {
        let (actions, sizes) = (self.spaces().actions.n, self.spaces().action_sizes());
        let width: usize = shapes.iter().map(|shape| shape.iter().product::<usize>()).sum();
        if sizes.len() < 2 || width != sizes.iter().sum::<usize>() || shapes == [sizes.clone()] {
            return (width == actions).then(|| switches.cast::<bool>());
        }
        let entries = self.spaces().action_switches().into_iter();
        entries
            .map(|places| switches.pick(places).cast::<bool>())
            .reduce(|all, one| all.op("And", &[one]))
    }

    fn write_action(&self, index: Tensor) {
        let (graph, spaces) = (index.graph, self.spaces());
        let labels = self.fitted_schema().map(|schema| numbers(schema.actions()));
        let values = |action| spaces.action_values(spaces.actions.number(action));
        let table = labels.unwrap_or_else(|| (0..spaces.actions.n).flat_map(values).collect());
        let row = spaces.grid.as_ref().map_or(&[][..], |grid| &grid.shape);
        let shape = [&[spaces.actions.n], row].concat();
        if spaces.grid.as_ref().is_some_and(|grid| grid.element_type.starts_with("float"))
            || table.iter().any(|number| number.fract() != 0.0)
        {
            graph.rounded(&shape, &table).op("Gather", &[index]).output::<f32>("action", row);
        } else {
            let table = Vec::from_iter(table.iter().map(|&number| number as i64));
            graph.array(&shape, &table).op("Gather", &[index]).output::<i64>("action", row);
        }
    }
}

/// `obs`, or each field's keys joined by dots. A tuple's entries are `obs_0`, `obs_1` and so on.
fn input_names(space: &Space) -> Vec<String> {
    fn paths(space: &Space, prefix: Option<&str>) -> Vec<String> {
        let Space::Parts(parts) = space else { return vec![prefix.unwrap_or("obs").into()] };
        let path = |name: &str| match prefix {
            Some(prefix) => format!("{prefix}.{name}"),
            None if RESERVED_NAMES.contains(&name)
                || name.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                format!("obs_{name}")
            }
            None => name.into(),
        };
        parts.iter().flat_map(|(name, part)| paths(part, Some(&path(name)))).collect()
    }
    paths(space, None)
}

/// What stands for each label among numbers: itself, or a name's index.
fn numbers(labels: &Labels) -> Vec<f64> {
    let number = |index| match labels {
        Labels::Range(range) => range.number(index) as f64,
        Labels::Numbers(numbers) => numbers[index],
        Labels::Names(_) => index as f64,
    };
    (0..labels.count()).map(number).collect()
}

/// The order of a table's features, and the names that numbers stand for.
fn names(schema: &Schema) -> Vec<proto::Entry> {
    let texts = |labels: &Labels| {
        (0..labels.count()).map(|index| labels.text(index).into_owned()).collect::<Vec<_>>()
    };
    let named = |labels: &&Labels| matches!(labels, Labels::Names(_));
    let features = schema
        .features()
        .map(|(name, labels)| (name.into(), labels.filter(named).map(texts).into()));
    [
        ("features", serde_json::Value::Object(features.collect())),
        ("actions", texts(schema.actions()).into()),
    ]
    .map(|(key, value)| proto::Entry { key: key.into(), value: value.to_string() })
    .into()
}

/// From one column for each feature of a log to the observations that it was fitted on.
fn encode_features<'g>(graph: &'g Graph, schema: &Schema) -> Tensor<'g> {
    let columns = graph.input("obs", f32::CODE, &[schema.features().len()]);
    let encode = |(index, (_, labels)): (usize, (&str, Option<&Labels>))| {
        let column = columns.pick([index]);
        let Some(labels) = labels else { return column };
        let codes = graph.vector(numbers(labels).into_iter().map(|code| code as f32));
        let one_hot = column.op("Equal", &[codes]).cast::<f32>();
        let values = (0..labels.count()).map(|index| labels.numbering().number(index) as f32);
        if schema.one_hot { one_hot } else { (one_hot * graph.vector(values)).sum(1).rows_of(&[1]) }
    };
    graph.concat(&schema.features().enumerate().map(encode).collect::<Vec<_>>())
}

/// A model's values, each the sum of three terms. Kept apart, they tell between actions whose
/// values would round to the same `f32`.
struct Values<'g> {
    /// `[batch, actions]`
    rounded: Tensor<'g>,
    /// `[batch, actions]`: what rounding took from the entries of a table.
    remainder: Option<Tensor<'g>>,
    /// A scalar, or `[batch, 1]`.
    offset: Tensor<'g>,
}

impl<'g> Values<'g> {
    fn of(model: &Model, observations: Tensor<'g>) -> Result<Self> {
        match model {
            Model::Linear(model) => linear::values(model, observations),
            Model::Network(model) => Ok(network::values(model, observations)),
        }
    }

    fn total(&self) -> Tensor<'g> {
        self.rounded + self.offset
    }

    /// The values less the best allowed one's, which leaves room for the remainders.
    fn advantages(&self, allowed: Option<Tensor<'g>>) -> Tensor<'g> {
        let best = masked(self.rounded, allowed).reduce("ReduceMax", 1);
        sum([self.rounded - best].into_iter().chain(self.remainder))
    }
}

fn sum<'g>(terms: impl Iterator<Item = Tensor<'g>>) -> Tensor<'g> {
    terms.reduce(|sum, term| sum + term).expect("a policy has a model")
}

fn masked<'g>(values: Tensor<'g>, mask: Option<Tensor<'g>>) -> Tensor<'g> {
    mask.map_or(values, |mask| mask.op("Where", &[values, values.graph.scalar(f32::MIN)]))
}

/// As [`DataSupport::filter`].
fn supported<'g>(
    support: &DataSupport,
    observations: Tensor<'g>,
    mask: Option<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    let graph = observations.graph;
    let mut scores = Values::of(&support.model, observations)?.total();
    if support.untaken_share < 1.0 {
        let score = scores.clip(0.0, 1.0);
        let scaled = graph.float(support.untaken_share) * score;
        scores = scaled / (graph.float(1.0) - score + scaled);
    }
    let scores = masked(scores, mask);
    let commonest = scores.reduce("ReduceMax", 1);
    // Rounded down, so that a count of exactly this share still passes.
    let share = graph.scalar((SHARE_OF_COMMONEST as f32).next_down());
    let bar = (commonest * share).op("Min", &[graph.float(support.threshold), commonest]);
    Ok(scores.op("GreaterOrEqual", &[bar]))
}
