//! The engine through its public interface. One binary, since each would be linked anew.

mod allocation;
mod auto;
mod catch;
mod clocks;
mod combinations;
mod decisions;
mod endings;
mod evaluating;
mod exploring;
mod formats;
mod fuzzing;
#[cfg(feature = "gpu")]
mod gpu;
mod hl_gauss;
mod identities;
mod images;
mod improvements;
mod layers;
mod memory;
mod models;
mod munchausen;
mod pinned_bits;
mod reference_dqn;
mod refusals;
mod resuming;
mod storage;
mod support;
