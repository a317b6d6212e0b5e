//! Expressions that are written once and run on every backend.

mod expr;
pub(crate) mod host;
pub mod ir;
pub mod kernel;
mod primitive;
pub mod reduce;
mod task;

pub use expr::{Expr, Input, IntoExpr, Node, constant, element_index};
pub use primitive::{Bits, Float, Integer, Number, Primitive};
pub use reduce::Reduction;
pub use task::{Compute, Task};

pub(crate) mod prelude {
    pub use super::{Compute, Expr, Float, Integer, Node, Number, constant, element_index, reduce};
}
