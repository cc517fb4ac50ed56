//! Lowers a graph to the steps that the kernels have.
//!
//! A dense layer or a convolution begins a step, and the activation after it is fused
//! into that. Flattening and concatenating cost nothing: they only decide where a step writes.

use super::{Node, Op, Units};
use crate::{
    Error,
    matrix::LANES,
    program::{Activation, ImageInput, Program, Region, Step},
};

/// What a node's result has become. A number is the index of a step.
#[derive(Clone)]
enum Value {
    Image(ImageInput),
    /// A step's result before its ReLU, and the activation that the ReLU would complete.
    PreActivation(usize, Activation),
    FeatureMap(usize),
    /// The results of some steps, and then this many floats of the input vector.
    Features(Vec<usize>, usize),
    /// What branches read, and whether the last step is one.
    Decoding(Region, bool),
}

pub(super) fn lower(nodes: &[Node], shapes: &[Vec<usize>]) -> Result<Program, Error> {
    let (mut program, mut values) = (Program::default(), Vec::<Value>::new());
    let mut is_read = vec![false; nodes.len()];
    for (node, shape) in nodes.iter().zip(shapes) {
        // Only the kernel of a skip connection adds the gradients of two readers.
        let mut own = node.inputs.iter().skip(usize::from(node.op == Op::Add));
        if own.any(|&at| std::mem::replace(&mut is_read[at], true)) {
            return Err(node.error("reads a result that is read twice"));
        }
        let inputs = Vec::from_iter(node.inputs.iter().map(|&at| values[at].clone()));
        let value = program.lower_op(node.op, &inputs, shape);
        values.push(value.ok_or_else(|| node.error("has no kernel for its inputs"))?);
    }
    match values.pop() {
        Some(Value::PreActivation(step, Activation::Relu)) if step >= program.convolutions => {
            program.add_buffer(&[step], 0);
        }
        Some(Value::Decoding(_, true)) => {}
        _ => return Err(Error("a network must end in a dense layer or a branch".into())),
    }
    let unused = (0..values.len()).find(|&index| !is_read[index]);
    unused.map_or(Ok(program), |index| Err(nodes[index].error("is read by no other")))
}

impl Program {
    /// `shape` is that of the result. Gives `None` if no kernel fits.
    fn lower_op(&mut self, op: Op, inputs: &[Value], shape: &[usize]) -> Option<Value> {
        Some(match (op, inputs) {
            (Op::Image(image), _) => {
                let (first_byte, first_sample) = (self.pixel_bytes, self.samples);
                self.pixel_bytes += image.bytes();
                self.samples += image.samples();
                Value::Image(ImageInput { image, first_byte, first_sample })
            }
            (Op::Vector(width), _) => Value::Features(Vec::new(), width),
            (Op::Convolution(convolution), [source]) => {
                let (input, image, channels) = match *source {
                    Value::Image(input @ ImageInput { image, .. }) => {
                        let (size, depth) = ([image.height, image.width], image.depth);
                        (Region { size, depth, ..Region::default() }, Some(input), image.channels())
                    }
                    // The CPU takes a group of images through a whole tower at once.
                    Value::FeatureMap(step) if step + 1 == self.steps.len() => {
                        self.add_buffer(&[step], 0);
                        (self.steps[step].output, None, self.steps[step].output.depth)
                    }
                    _ => return None,
                };
                self.convolutions += 1;
                let (kernel, stride, outputs) = (convolution.kernel, convolution.stride, shape[2]);
                let (size, depth) = ([shape[0], shape[1]], outputs.next_multiple_of(LANES));
                let step = Step::new(input, channels * kernel * kernel, outputs);
                let output = Region { size, depth, ..step.output };
                self.add_step(Step { image, output, kernel, stride, ..step })
            }
            (Op::Dense(outputs), [Value::Features(steps, vector_width)]) => {
                let input = self.add_buffer(steps, *vector_width);
                self.add_step(Step::new(input, input.depth, outputs))
            }
            (Op::LayerNorm, &[Value::PreActivation(step, Activation::Relu)]) => {
                Value::PreActivation(step, Activation::LayerNormRelu)
            }
            (Op::Relu, &[Value::PreActivation(step, activation)])
                if step + 1 == self.steps.len() =>
            {
                self.steps[step].activation = activation;
                match shape.len() {
                    1 => Value::Features(vec![step], 0),
                    _ => Value::FeatureMap(step),
                }
            }
            (Op::Recurrence, &[Value::PreActivation(step, Activation::Relu)]) => {
                self.last_dense(&[step]).filter(|_| self.recurrence().is_none())?;
                (self.steps[step].activation, self.units) =
                    (Activation::Recurrence, Units::new(shape[0]));
                Value::Features(vec![step], 0)
            }
            (
                Op::Add,
                &[Value::Features(ref skipped, 0), Value::PreActivation(step, Activation::Relu)],
            ) => {
                let [.., source, recurrence, _] = self.dense_steps() else { return None };
                let fits = self.last_dense(&[step]).is_some()
                    && *skipped == [step - 2]
                    && recurrence.activation == Activation::Recurrence
                    && recurrence.input.buffer == source.output.buffer;
                fits.then_some(Value::PreActivation(step, Activation::SkipRelu))?
            }
            (Op::Pool { keeps_rows }, [Value::Features(steps, 0)]) => {
                let step = self
                    .last_dense(steps)
                    .filter(|_| self.pool.is_none() && self.recurrence().is_none())?;
                self.pool = Some((step, keeps_rows)).filter(|_| self.convolutions == 0);
                self.pool.map(|_| Value::Features(vec![step], 0))?
            }
            (Op::Branch(_) | Op::Condition(_), [Value::Features(steps, 0)]) => {
                self.last_dense(steps)
                    .filter(|&step| self.steps[step].activation != Activation::Recurrence)?;
                let input = self.add_buffer(steps, 0);
                return self.lower_op(op, &[Value::Decoding(input, true)], shape);
            }
            (Op::Branch(outputs), &[Value::Decoding(input, _)]) => {
                self.add_to_decoder(Step::new(input, input.depth, outputs), input)
            }
            (Op::Condition(features), &[Value::Decoding(input, true)]) => {
                let step = Step::new(input, features, input.depth);
                self.add_to_decoder(Step { activation: Activation::Relu, ..step }, input)
            }
            (Op::Flatten, &[Value::FeatureMap(step)]) => Value::Features(vec![step], 0),
            // Only towers can write to a part of a buffer, and the input vector comes last.
            (Op::Concat, _) if self.convolutions == self.steps.len() => {
                let (mut steps, mut vector_width) = (Vec::new(), 0);
                for input in inputs {
                    let (Value::Features(more, width), 0) = (input, vector_width) else {
                        return None;
                    };
                    steps.extend(more);
                    vector_width = *width;
                }
                Value::Features(steps, vector_width)
            }
            _ => return None,
        })
    }

    /// The activation of the step before is settled by now, and with it the size of its weights.
    fn add_step(&mut self, step: Step) -> Value {
        self.steps.push(Step { first_line: self.parameter_lines(), ..step });
        Value::PreActivation(self.steps.len() - 1, Activation::Relu)
    }

    fn add_to_decoder(&mut self, step: Step, state: Region) -> Value {
        self.add_step(step);
        self.decoder_steps += 1;
        Value::Decoding(state, step.is_readout())
    }

    /// The one step of `steps`, if that is the latest and a dense layer.
    fn last_dense(&self, steps: &[usize]) -> Option<usize> {
        self.steps.len().checked_sub(1).filter(|&last| steps == [last] && last >= self.convolutions)
    }

    /// A new buffer, whose rows hold the outputs of `steps` and then the input vector.
    fn add_buffer(&mut self, steps: &[usize], vector_width: usize) -> Region {
        let (buffer, mut start) = (self.buffers.len(), 0);
        for &index in steps {
            let step = &mut self.steps[index];
            step.output = Region { buffer, start, ..step.output };
            start += step.positions() * step.output.depth;
        }
        if vector_width > 0 {
            self.vector = Region { buffer, start, size: [1, 1], depth: vector_width };
        }
        self.buffers.push(start + vector_width);
        Region { buffer, start: 0, size: [1, 1], depth: start + vector_width }
    }
}
