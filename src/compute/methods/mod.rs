//! The methods of buffers that take expressions.

mod folds;
mod maps;
mod operands;

pub use maps::Arg;
