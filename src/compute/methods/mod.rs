//! The methods of buffers that take expressions.

mod folds;
mod maps;
mod operands;
mod operators;

pub use maps::Arg;
pub use operators::Operand;
