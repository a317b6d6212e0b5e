//! Array operations for every backend.

mod check;
mod host;
mod output;

// products
mod products;
pub use products::{matmul, matmul_add, matmul_into};

// the rest
