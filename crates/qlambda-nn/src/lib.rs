//! Dense, convolutional and recurrent networks on SIMD kernels that give the same bits on every CPU.
//!
//! A [`Graph`] of operations is lowered to a [`program`] of fused steps, which the CPU or a
//! [`device`] executes. A new operation is a variant of [`Op`], its shapes, its lowering and its kernels.
//!
//! Three rules make the results independent of the instruction set and the threads: every sum runs
//! in an order fixed by the data, every multiply-add is fused, and nothing is approximated.
//!
//! ```
//! use qlambda_nn::{Architecture, Network, Optimizer, Rule, Workspace};
//!
//! let graph = Architecture::dense(1, &[], 1).to_graph()?;
//! let mut network = Network::new(&graph, || 0.5);
//! let input = [1.0].as_slice().into();
//! let mut optimizer = Optimizer::new(Rule::Sgd, f32::INFINITY, &network);
//! let (mut workspace, mut gradient) = (Workspace::default(), network.zeros());
//! for _ in 0..100 {
//!     let error = network.forward(input, &mut workspace)[0] - 3.0;
//!     network.backward(input, &[error], &mut workspace, &mut gradient);
//!     optimizer.step(&mut network, &gradient, 1.0, 0.1);
//! }
//! assert!((network.forward(input, &mut workspace)[0] - 3.0).abs() < 1e-5);
//! # Ok::<(), qlambda_nn::Error>(())
//! ```

mod buffer;
mod cpu;
pub mod device;
mod graph;
mod inputs;
mod isa;
mod kernel;
mod matrix;
mod network;
mod optimizer;
pub mod program;
mod softmax;
mod thread_pool;

pub use buffer::ParameterBuffer;
pub use graph::{
    Architecture, Branch, Convolution, Graph, Image, LayerSize, NamedArray, Node, Op, Tower, Units,
    pooled_columns,
};
pub use inputs::{Inputs, Standardization, Wanted};
pub use isa::Isa;
pub use network::{Choose, Network, Workspace};
pub use optimizer::{Optimizer, OptimizerState, Rule};
pub use softmax::softmax;
pub use thread_pool::ThreadPool;

/// Why a graph cannot be run, or why arrays do not fit it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
