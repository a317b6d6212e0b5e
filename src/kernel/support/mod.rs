//! What `#[kernel]` and `#[helper]` expand to. It may change in any release.
//!
//! A body is generic over a [`Target`]. On the host its values are numbers. In a lowering they are
//! nodes of the device IR, and running the body once writes the kernel.
//!
//! Safe code can call all of this by hand, so nothing trusts the macro:
//! - An accessor takes its rights from the signature, which a launch checks against the arguments.
//! - A target is only ever a type parameter, with no `'static`, `Send` or `Sync`. So its values
//!   cannot reach another run.
//! - A lowering panics at code that would race, or part a group at a barrier.

mod arrays;
mod complex;
pub(super) mod data;
mod flow;
pub(super) mod fold;
mod lanes;
mod maths;
pub(super) mod parts;
pub(super) mod scalar;
pub(super) mod target;
pub(super) mod value;
mod written;

pub use super::argument::{Argument, Passed};
pub use super::launch::launch;
pub use super::signature::{Kind, Parameter, Signature};
pub use crate::compute::ir::BinaryOp;
pub use arrays::{Array, Atomics, Element, Fixed, RowMut};
pub use complex::Complex;
pub use data::{assign, blank, read, variable};
pub use flow::{
    Helper, Loop, OnlyInAKernel, Range, close, each, helper, leave, leave_unless, never,
    open_block, otherwise, position, then,
};
pub use lanes::Across;
pub use target::{Kernel, Target};
pub use value::{Value, literal};
pub use written::{Of, Single, constant};
