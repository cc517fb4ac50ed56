//! A model's inputs: the observation as the environment gives it, and its mask.

use super::{
    graph::{Element, Graph, Tensor},
    lists::List,
    memory::{self, Recurrent},
    proto,
};
use crate::{
    Policy, Result, Space,
    base::{
        error::{ensure, invalid},
        space::{ListField, MASK_KEY},
    },
};

const RESERVED_NAMES: [&str; 3] = ["mask", "q_values", "action"];

pub(super) struct Observed<'g> {
    /// `[batch, number]`: the flat observations, or where there are lists any numbers besides those.
    pub numbers: Option<Tensor<'g>>,
    /// `[batch, action]`
    pub mask: Option<Tensor<'g>>,
    pub lists: Vec<List<'g>>,
    pub memory: Option<Recurrent<'g>>,
}

impl<'g> Observed<'g> {
    pub fn graph(&self) -> &'g Graph {
        self.numbers.unwrap_or_else(|| self.lists[0].rows).graph
    }

    pub fn flat(&self) -> Tensor<'g> {
        self.numbers.expect("only a network takes lists")
    }
}

impl Policy {
    pub(super) fn read_fields<'g>(&self, graph: &'g Graph) -> Result<Observed<'g>> {
        let (spaces, mut parts, mut rows) = (self.spaces(), Vec::new(), Vec::new());
        let (mut masks, mut mask_shapes, lists) = (Vec::new(), Vec::new(), spaces.lists());
        let (frame, frames) = spaces.observations.frames();
        let (names, mut plain) = (self.input_names(), 0);
        for (index, (name, field)) in names.iter().zip(frame.fields()).enumerate() {
            ensure!(
                !names[..index].contains(name),
                "two parts of the observation would be the input `{name}`"
            );
            let list = lists.iter().find(|list| list.field == index).zip(field.space.as_list());
            let usual = match list.as_ref().map_or(field.space, |(_, (row, _))| row) {
                Space::Bytes { .. } => "uint8",
                Space::Discrete(_) | Space::MultiDiscrete { .. } => "int64",
                _ => "float32",
            };
            let kind = spaces
                .element_types
                .get(index)
                .filter(|kind| *kind != "str")
                .map_or(usual, String::as_str);
            let code =
                proto::element_code(kind).ok_or_else(|| invalid!("ONNX has no type {kind}"))?;
            if let Some((&list, (row, _))) = list {
                let numbers =
                    graph.input(name, code, &[vec![0], row.shape()].concat()).cast::<f32>();
                rows.push((list, name, numbers.rows_of(&[0, list.width])));
                continue;
            }
            if name == MASK_KEY && spaces.candidates.is_some() {
                masks.push(graph.input(name, code, &[0]).cast::<f32>());
                continue;
            }
            let (width, shape) = (field.space.width(), field.space.stacked(frames).shape());
            let numbers = graph.input(name, code, &shape).cast::<f32>();
            plain += width;
            parts.push(numbers.rows_of(&[frames, width]));
            if name.split('.').next() == Some(MASK_KEY) {
                let latest = (frames - 1) * width..frames * width;
                masks.push(numbers.rows_of(&[frames * width]).pick(latest));
                mask_shapes.push(field.space.shape());
            }
        }
        let observed = match spaces.candidates {
            Some(_) => masks.pop().map(Tensor::cast::<bool>),
            None => (!masks.is_empty())
                .then(|| self.combine(graph.concat(&masks), &mask_shapes))
                .flatten(),
        };
        let mut mask = self.mask_input(graph, observed);
        let list = |(list, name, rows): (ListField, &String, Tensor<'g>)| {
            if Some(list) == spaces.candidates {
                // A mask may go on past the rows.
                let count = rows.op("Shape", &[]).pick([1]);
                mask = mask.map(|mask| {
                    mask.op("Slice", &[graph.vector([0i64]), count, graph.vector([1i64])])
                });
            }
            List::new(
                rows,
                match list.is_array {
                    true => mask.unwrap_or_else(|| graph.array(&[1, 1], &[true])),
                    false => graph.optional_switches(&format!("{name}.present"), 0),
                },
            )
        };
        let lists = rows.into_iter().map(list).collect();
        let numbers = (!parts.is_empty()).then(|| graph.concat(&parts).rows_of(&[frames * plain]));
        Ok(Observed { numbers, mask, lists, memory: None })
    }

    /// `obs`, or each field's keys joined by dots. A tuple's entries are `obs_0`, `obs_1` and so on.
    pub(super) fn input_names(&self) -> Vec<String> {
        let renamed = |name: String| {
            let key = name.split('.').next().unwrap_or_default();
            let is_taken = RESERVED_NAMES.contains(&key)
                || (self.has_memory() && memory::NAMES.contains(&key))
                || key.bytes().all(|byte| byte.is_ascii_digit());
            if is_taken { format!("obs_{name}") } else { name }
        };
        self.spaces().observations.frames().0.field_names().into_iter().map(renamed).collect()
    }

    /// The input `mask`, together with any that is `observed`.
    pub(super) fn mask_input<'g>(
        &self,
        graph: &'g Graph,
        observed: Option<Tensor<'g>>,
    ) -> Option<Tensor<'g>> {
        let actions = if self.spaces().candidates.is_some() { 0 } else { self.spaces().actions.n };
        match observed {
            Some(observed) => Some(observed.op("And", &[graph.optional_switches("mask", actions)])),
            None => self.needs_mask().then(|| graph.input("mask", bool::CODE, &[actions])),
        }
    }

    /// One switch for each action, from one for each action or for each entry's levels in turn.
    fn combine<'g>(&self, switches: Tensor<'g>, shapes: &[Vec<usize>]) -> Option<Tensor<'g>> {
        let (actions, sizes) = (self.spaces().actions.n, self.spaces().action_sizes());
        let width: usize = shapes.iter().map(|shape| shape.iter().product::<usize>()).sum();
        if sizes.len() < 2
            || self.spaces().is_factored()
            || width != sizes.iter().sum::<usize>()
            || shapes == [sizes.clone()]
        {
            return (width == actions).then(|| switches.cast::<bool>());
        }
        let entries = self.spaces().action_switches().into_iter();
        entries
            .map(|places| switches.pick(places).cast::<bool>())
            .reduce(|all, one| all.op("And", &[one]))
    }
}
