//! Expressions that are written once and run on every backend.
//!
//! The operations are methods of [`BufferRef`](crate::BufferRef), so every buffer and view has
//! them. Their closures build an [`Expr`], which the device runs as one fused kernel:
//!
//! ```
//! use devbuf::prelude::*;
//!
//! fn axpy<T: Float, D: Backend>(a: T, x: &Buffer<T, D>, y: &Buffer<T, D>) -> Result<Buffer<T, D>> {
//!     x.zip_map(y, |x, y| x * a + y)
//! }
//!
//! let x = Buffer::from_slice(&Cpu::new(), &[1.0f32, 2.0])?;
//! assert_eq!(axpy(3.0, &x, &x)?.sum()?, 12.0);
//! # Ok::<(), Error>(())
//! ```
//!
//! A backend implements [`Compute`], and reads expressions as the [`ir`].

mod expr;
pub(crate) mod host;
pub mod ir;
pub mod kernel;
mod methods;
pub mod reduce;
mod scalar;
mod task;

pub use expr::primitive::{Bits, BitsOf, Computed, Float, Integer, Number, Primitive};
pub use expr::{Expr, IntoExpr, Node, constant, element_index};
pub(crate) use expr::{INDEX_SLOT, MAX_INPUTS};
pub use methods::{Arg, Operand};
pub use reduce::Reduction;
pub(crate) use scalar::coefficients;
pub use task::{Compute, ProgramKey, Task};
#[cfg(feature = "ops")]
pub(crate) use {expr::primitive::Stored, scalar::Register};

use crate::dlpack::{DlpackExport, DlpackImport};

/// A device that can do everything: the one bound that a generic numeric library needs.
///
/// It is implemented for every type that has the traits it stands for.
pub trait Backend: Compute + DlpackExport + DlpackImport {}

impl<D: Compute + DlpackExport + DlpackImport> Backend for D {}

pub(crate) mod prelude {
    pub use super::{
        Backend, Compute, Expr, Float, Integer, Node, Number, constant, element_index, reduce,
    };
}
