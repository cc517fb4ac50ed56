//! A policy as an ONNX model, from the observation as the environment gives it to the action.

mod decisions;
mod features;
mod forest;
mod graph;
mod inputs;
mod known_states;
mod linear;
mod lists;
mod memory;
mod network;
mod proto;

use std::{ops::Range, path::Path};

use features::encode_features;
use graph::{Graph, Tensor};
use inputs::Observed;
use memory::Recurrent;
use prost::Message;

use crate::{
    Labels, Policy, Result, Schema, Spaces,
    base::{
        error::ensure,
        output::{replace_file, require_ending},
    },
    parts::qfunction::Model,
    policy::{DataSupport, Habit, SHARE_OF_COMMONEST},
};

const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;
/// What one message of Protocol Buffers can hold.
const MAX_BYTES: usize = i32::MAX as usize;

impl Policy {
    /// Writes an ONNX model that takes a batch of observations, and a `mask` if it was trained
    /// with one. It gives `q_values` and `action`. With memory it also takes `state`, and perhaps `reward`,
    /// and gives `next_state`.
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
        let mut observed = match self.fitted_schema() {
            Some(schema) => Observed {
                numbers: Some(encode_features(graph, schema)),
                mask: self.mask_input(graph, None),
                lists: Vec::new(),
                memory: None,
            },
            None => self.read_fields(graph)?,
        };
        let offered = observed.mask;
        if let Some(habit) = &self.habit {
            observed.mask = Some(usual_actions(habit, self.spaces(), &observed)?);
        }
        let has_costs = self.schema().is_some_and(Schema::has_costs);
        observed.memory = self.memory().map(|spec| Recurrent::new(graph, spec, has_costs));
        if let Model::Network(model) = &self.models[0]
            && model.readout.structure.is_some()
        {
            let (values, indices) = decisions::decide(model, self.spaces(), &observed);
            values.output::<f32>(
                "q_values",
                &[if self.spaces().is_factored() { actions } else { 0 }],
            );
            self.write_action(&indices);
            self.write_next_state(&observed, &indices);
            return Ok(());
        }
        let mut allowed = match &self.metadata.support {
            Some(support) => Some(supported(support, &observed)?),
            None => observed.mask,
        };

        let members = self.models.iter().map(|model| Values::of(model, &observed));
        let mut members = members.collect::<Result<Vec<_>>>()?;
        if let Some(known) = &self.known {
            members[0] = known_states::values(known, observed.flat(), &members[0]);
        }
        let sign = if has_costs { -1.0 } else { 1.0 };
        let total = sum(members.iter().map(Values::total));
        (total * graph.float(sign / members.len() as f64)).output::<f32>("q_values", &[actions]);
        if let Some(margin) = self.habit.as_ref().and_then(|habit| habit.margin) {
            let bar = masked(total, allowed).reduce("ReduceMax", 1)
                + graph.float(margin * members.len() as f64);
            allowed = allowed
                .map(|usual| usual.op("Or", &[masked(total, offered).op("Greater", &[bar])]));
        }
        let advantages = sum(members.iter().map(|member| member.advantages(allowed)));
        let best = [masked(advantages, allowed).best()];
        self.write_action(&best);
        self.write_next_state(&observed, &best);
        Ok(())
    }

    /// The inputs of an exported model that stand for strings. Each takes what
    /// [`encode_text`](crate::encode_text) gives.
    pub fn text_inputs(&self) -> Vec<String> {
        let names = self.input_names().into_iter();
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
        self.schema().filter(|schema| schema.is_of_log(self.spaces()))
    }

    /// From the index for each entry.
    fn write_action<'g>(&self, indices: &[Tensor<'g>]) {
        let (graph, spaces) = (indices[0].graph, self.spaces());
        if spaces.candidates.is_some() {
            return indices[0].output::<i64>("action", &[]);
        }
        let labels = self.fitted_schema().map(|schema| numbers(schema.actions()));
        let values = |action| spaces.action_values(spaces.actions.number(action));
        let table = labels.unwrap_or_else(|| match &spaces.grid {
            Some(grid) if grid.is_factored => grid.levels.concat(),
            _ => (0..spaces.actions.n).flat_map(values).collect(),
        });
        let (row, shape) = (
            spaces.grid.as_ref().map_or(&[][..], |grid| &grid.shape),
            [spaces.actions.n, table.len() / spaces.actions.n],
        );
        let look_up = |table: Tensor<'g>| {
            let entries = indices.iter().zip(spaces.entry_spans());
            let entries = entries.map(|(&index, span)| {
                table.op("Gather", &[index + graph.scalar(span.start as i64)])
            });
            graph.concat(&Vec::from_iter(entries)).rows_of(row)
        };
        if spaces.grid.as_ref().is_some_and(|grid| grid.element_type.starts_with("float"))
            || table.iter().any(|number| number.fract() != 0.0)
        {
            look_up(graph.rounded(&shape, &table)).output::<f32>("action", row);
        } else {
            let table = Vec::from_iter(table.iter().map(|&number| number as i64));
            look_up(graph.array(&shape, &table)).output::<i64>("action", row);
        }
    }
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
    fn of(model: &Model, observed: &Observed<'g>) -> Result<Self> {
        match model {
            Model::Linear(model) => linear::values(model, observed.flat()),
            Model::Network(model) => Ok(network::values(model, observed)),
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

/// The mask of each entry's level that is most like the teacher's.
fn usual_actions<'g>(
    habit: &Habit,
    spaces: &Spaces,
    observed: &Observed<'g>,
) -> Result<Tensor<'g>> {
    let (graph, scores) =
        (observed.graph(), masked(Values::of(&habit.model, observed)?.total(), observed.mask));
    let best = |span: Range<usize>| {
        let levels = graph.vector(0..span.len() as i64);
        scores.pick(span).best().rows_of(&[1]).op("Equal", &[levels])
    };
    Ok(graph.concat(&Vec::from_iter(spaces.entry_spans().map(best))))
}

/// As [`DataSupport::filter`].
fn supported<'g>(support: &DataSupport, observed: &Observed<'g>) -> Result<Tensor<'g>> {
    let (graph, mask) = (observed.graph(), observed.mask);
    let mut scores = Values::of(&support.model, observed)?.total();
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
