//! Builds a graph one operation at a time. A tensor's first axis is the batch.

use std::{cell::RefCell, collections::HashSet};

use bytemuck::NoUninit;

use super::proto::{self, Attribute, Node, ValueInfo};

/// A type of number, with ONNX's code for it. `f64` is not one, since TensorRT and Unity lack it.
pub(crate) trait Element: NoUninit {
    const CODE: i32;
}

impl Element for f32 {
    const CODE: i32 = 1;
}

impl Element for i64 {
    const CODE: i32 = 7;
}

impl Element for bool {
    const CODE: i32 = 9;
}

#[derive(Default)]
pub(crate) struct Graph {
    proto: RefCell<proto::Graph>,
    /// Of every tensor.
    names: RefCell<Vec<String>>,
}

/// A value within a graph.
#[derive(Clone, Copy)]
pub(crate) struct Tensor<'g> {
    pub graph: &'g Graph,
    index: usize,
}

impl Graph {
    fn name(&self, given: Option<&str>) -> (Tensor<'_>, String) {
        let mut names = self.names.borrow_mut();
        let name = given.map_or_else(|| format!("qlambda/{}", names.len()), String::from);
        names.push(name.clone());
        (Tensor { graph: self, index: names.len() - 1 }, name)
    }

    pub(super) fn input(&self, name: &str, code: i32, row: &[usize]) -> Tensor<'_> {
        self.proto.borrow_mut().input.push(ValueInfo::batch(name, code, row));
        self.name(Some(name)).0
    }

    /// An input that is all true unless it is given. With a `count` of 0 it can have any.
    pub(super) fn optional_switches(&self, name: &str, count: usize) -> Tensor<'_> {
        self.store(name.into(), &[1, count.max(1)], &vec![true; count.max(1)]);
        self.input(name, bool::CODE, &[count])
    }

    fn store<T: Element>(&self, name: String, shape: &[usize], values: &[T]) {
        self.proto.borrow_mut().initializer.push(proto::Tensor {
            dims: shape.iter().map(|&size| size as i64).collect(),
            data_type: T::CODE,
            name,
            raw_data: bytemuck::cast_slice(values).to_vec(),
        });
    }

    pub fn array<T: Element>(&self, shape: &[usize], values: &[T]) -> Tensor<'_> {
        let (tensor, name) = self.name(None);
        self.store(name, shape, values);
        tensor
    }

    pub fn vector<T: Element>(&self, values: impl IntoIterator<Item = T>) -> Tensor<'_> {
        let values: Vec<T> = values.into_iter().collect();
        self.array(&[values.len()], &values)
    }

    /// An array rounded to `f32`.
    pub fn rounded(&self, shape: &[usize], values: &[f64]) -> Tensor<'_> {
        self.array(shape, &Vec::from_iter(values.iter().map(|&value| value as f32)))
    }

    /// An array rounded to `f32`, and the remainders. Together they hold 48 bits of each number.
    pub fn split(&self, shape: &[usize], values: &[f64]) -> [Tensor<'_>; 2] {
        let remainders = values.iter().map(|&value| value - f64::from(value as f32));
        [self.rounded(shape, values), self.rounded(shape, &Vec::from_iter(remainders))]
    }

    pub fn float(&self, value: f64) -> Tensor<'_> {
        self.scalar(value as f32)
    }

    pub fn scalar<T: Element>(&self, value: T) -> Tensor<'_> {
        self.array(&[], &[value])
    }

    fn node(
        &self,
        op: &str,
        inputs: &[Tensor],
        attribute: Vec<Attribute>,
        name: Option<&str>,
    ) -> Tensor<'_> {
        let (tensor, name) = self.name(name);
        let input = inputs.iter().map(|input| self.names.borrow()[input.index].clone()).collect();
        let node = Node { input, output: vec![name], op_type: op.into(), attribute };
        self.proto.borrow_mut().node.push(node);
        tensor
    }

    /// Joins tensors along their last axis.
    pub fn concat<'g>(&'g self, parts: &[Tensor<'g>]) -> Tensor<'g> {
        self.node("Concat", parts, vec![Attribute::int("axis", -1)], None)
    }

    pub(super) fn finish(self) -> proto::Graph {
        let mut graph = proto::Graph { name: "policy".into(), ..self.proto.into_inner() };
        // Runtimes warn of constants that nothing reads.
        let read: HashSet<_> = graph.node.iter().flat_map(|node| &node.input).collect();
        graph.initializer.retain(|constant| read.contains(&constant.name));
        graph
    }
}

impl Tensor<'_> {
    /// The operation on this and then `others`.
    pub fn op(self, op: &str, others: &[Self]) -> Self {
        self.with(op, others, Vec::new())
    }

    fn with(self, op: &str, others: &[Self], attributes: Vec<Attribute>) -> Self {
        self.graph.node(op, &[&[self], others].concat(), attributes, None)
    }

    pub fn cast<T: Element>(self) -> Self {
        self.with("Cast", &[], vec![Attribute::int("to", T::CODE.into())])
    }

    /// Keeps the batch, and gives each row this shape. An axis of 0 keeps its length.
    pub fn rows_of(self, shape: &[usize]) -> Self {
        let sizes = shape.iter().map(|&size| size as i64);
        self.op("Reshape", &[self.graph.vector([0].into_iter().chain(sizes))])
    }

    /// These entries of the last axis.
    pub fn pick(self, entries: impl IntoIterator<Item = usize>) -> Self {
        let entries = self.graph.vector(entries.into_iter().map(|entry| entry as i64));
        self.with("Gather", &[entries], vec![Attribute::int("axis", -1)])
    }

    /// From `[batch, rows, width]`, the row of each of `[batch]` indices.
    pub fn pick_row(self, indices: Self) -> Self {
        self.with("GatherND", &[indices.rows_of(&[1])], vec![Attribute::int("batch_dims", 1)])
    }

    pub fn transpose(self, order: &[i64]) -> Self {
        self.with("Transpose", &[], vec![Attribute::ints("perm", order)])
    }

    /// Sums over an axis, which is dropped.
    pub fn sum(self, axis: i64) -> Self {
        self.with("ReduceSum", &[self.graph.vector([axis])], vec![Attribute::int("keepdims", 0)])
    }

    /// `ReduceMax` or `ReduceMean` over an axis, which is kept.
    pub fn reduce(self, op: &str, axis: i64) -> Self {
        self.with(op, &[], vec![Attribute::ints("axes", &[axis])])
    }

    /// The index of each row's first largest entry.
    pub fn best(self) -> Self {
        self.with("ArgMax", &[], vec![Attribute::int("axis", 1), Attribute::int("keepdims", 0)])
    }

    pub fn clip(self, low: f64, high: f64) -> Self {
        self.op("Clip", &[self.graph.float(low), self.graph.float(high)])
    }

    /// With a row of `weights` for each output.
    pub fn dense(self, weights: Self, biases: Self) -> Self {
        self.with("Gemm", &[weights, biases], vec![Attribute::int("transB", 1)])
    }

    /// The same for `[batch, rows, inputs]`.
    pub fn dense_rows(self, weights: Self, biases: Self) -> Self {
        self.op("MatMul", &[weights.transpose(&[1, 0])]) + biases
    }

    pub fn convolve(self, weights: Self, biases: Self, stride: usize) -> Self {
        self.with("Conv", &[weights, biases], vec![Attribute::ints("strides", &[stride as i64; 2])])
    }

    pub(super) fn output<T: Element>(self, name: &str, row: &[usize]) {
        self.graph.node("Identity", &[self.cast::<T>()], Vec::new(), Some(name));
        self.graph.proto.borrow_mut().output.push(ValueInfo::batch(name, T::CODE, row));
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl std::ops::$name for Tensor<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.op(stringify!($name), &[other])
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div);
