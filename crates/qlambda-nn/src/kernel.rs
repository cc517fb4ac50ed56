//! The matrix arithmetic of a network, written once for every instruction set.

mod block;
mod elementwise;
mod nonzero;
mod normalize;
mod product;
mod reduce;
mod transpose;

pub(crate) use normalize::Normalized;
pub(crate) use product::{Epilogue, Factor, Kernels};
