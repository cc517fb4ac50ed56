//! Dense and convolutional networks on SIMD kernels that give the same bits on every CPU.
//!
//! Three rules make the results independent of the instruction set and the threads: every sum runs
//! in an order fixed by the data, every multiply-add is fused, and nothing is approximated.
//! A network, with its optimiser, can also be moved to a [`device`], and is then used the same way.
//!
//! ```
//! use qlambda_nn::{Architecture, Network, Optimizer, Rule, Workspace};
//!
//! let mut network = Network::new(&Architecture::dense(1, &[], 1), || 0.5);
//! let input = [1.0].as_slice().into();
//! let mut optimizer = Optimizer::new(Rule::Sgd, f32::INFINITY, &network);
//! let (mut workspace, mut gradient) = (Workspace::default(), network.zeros());
//! for _ in 0..100 {
//!     let error = network.forward(input, &mut workspace)[0] - 3.0;
//!     network.backward(input, &[error], &mut workspace, &mut gradient);
//!     optimizer.step(&mut network, &gradient, 1.0, 0.1);
//! }
//! assert!((network.forward(input, &mut workspace)[0] - 3.0).abs() < 1e-5);
//! ```

mod architecture;
pub mod bulk;
pub mod device;
mod floats;
mod isa;
mod kernel;
mod layer;
pub mod layout;
mod matrix;
mod network;
mod optimizer;
mod softmax;
mod team;
mod tower;

pub use architecture::{Architecture, Convolution, Image, Inputs, LayerSize, Standard, Tower};
pub use floats::Floats;
pub use isa::Isa;
pub use network::{LayerValues, Network, Workspace};
pub use optimizer::{Optimizer, Rule};
pub use softmax::softmax;
pub use team::Team;
