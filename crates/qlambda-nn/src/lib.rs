//! Small neural networks on SIMD kernels that give the same bits on every CPU.
//!
//! Three rules make the results independent of the instruction set: every sum runs in an order
//! fixed by the data's shape, every multiply-add is fused, and nothing is approximated.
//!
//! ```
//! use qlambda_nn::{Network, Optimizer, Rule, Workspace};
//!
//! let mut network = Network::new(1, &[], 1, || 0.5);
//! let mut optimizer = Optimizer::new(Rule::Sgd, f32::INFINITY, &network);
//! let (mut workspace, mut gradient) = (Workspace::default(), network.zeros());
//! for _ in 0..100 {
//!     let error = network.forward(&[1.0], &mut workspace)[0] - 3.0;
//!     network.backward(&[error], &mut workspace, &mut gradient);
//!     optimizer.step(&mut network, &gradient, 1.0, 0.1);
//! }
//! assert!((network.forward(&[1.0], &mut workspace)[0] - 3.0).abs() < 1e-5);
//! ```

pub mod bulk;
mod floats;
mod isa;
mod kernel;
mod layer;
mod matrix;
mod network;
mod optimizer;
mod softmax;

pub use floats::Floats;
pub use isa::Isa;
pub use network::{LayerValues, Network, Workspace};
pub use optimizer::{Optimizer, Rule};
pub use softmax::softmax;
