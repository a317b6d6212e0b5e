//! A numeric library that runs on every backend, written with devbuf's public API alone.

mod activations;
mod matmul;
mod solver;

pub use activations::{gelu, layer_norm, softmax};
pub use matmul::matmul;
pub use solver::conjugate_gradients;
