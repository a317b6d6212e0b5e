//! One intermediate form for every GPU kernel, and the trait that runs it.
//!
//! A backend implements [`Launcher`]: it describes its device, compiles the [`ir`] and launches it.
//! One whose compiler takes CUDA C++ or OpenCL C has [`Dialect::print`] write the source. Any
//! other can have [`simplify`] leave it only a few operations to translate.

mod arguments;
pub(crate) mod axes;
mod builder;
mod c;
pub(crate) mod cache;
mod expression;
pub(crate) mod fold;
mod gemm;
pub mod ir;
mod launcher;
mod profile;
pub(crate) mod run;
mod simplify;
pub(crate) mod strided;
mod team;
#[cfg(all(test, any(feature = "cuda", feature = "opencl")))]
mod tests;
mod tile;
pub(crate) mod trace;

pub(crate) use arguments::Arguments;
pub(crate) use builder::{Builder, Memory, Suspended, Value, Variable};
pub use c::Dialect;
pub use cache::Cache;
pub use gemm::{Gemm, GemmOperand};
pub use launcher::{Dispatch, Launcher};
pub use profile::{Processor, Profile};
pub(crate) use run::Gpu;
pub use simplify::simplify;
pub use strided::{copy, fill};
pub(crate) use team::Team;
