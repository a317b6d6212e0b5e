//! One intermediate form for every GPU kernel, and the trait that runs it.
//!
//! A backend implements [`Launcher`]: it describes its device, compiles the [`ir`] and launches it.
//! One whose compiler takes CUDA C++ or OpenCL C has [`Dialect::print`] write the source.

// # Writing a kernel
//
// `tests.rs` has whole examples. `Compute::devbuf_gpu` gives a `Gpu` for any device that has one.
//
//     let kernel = gpu.kernel(&key, gpu.profile().group_size(), |b| {
//         let (x, len) = (b.buffer(Type::F32, Access::Write), b.scalar(Type::I64));
//         let i = b.global_thread();
//         b.when(i.lt(len), || x.store(i, x.load(i) * 2.0));
//     })?;
//     let mut arguments = Arguments::new();       // in the order of the declarations
//     arguments.buffer(region.storage(), region.layout().offset(), Access::Write);
//     arguments.scalar(len);
//     unsafe { gpu.launch(&kernel, len.div_ceil(kernel.group_size() as u64), &mut arguments) }
//
// `Gpu` sees to the cache, `trace`, ordering, very many groups and very many arguments. `Team`
// reduces and broadcasts among threads, and `axes` finds a position in a nest from `layout`.

#![allow(dead_code, unused_imports, reason = "its users are on their way")]

mod arguments;
pub(crate) mod axes;
mod builder;
mod c;
pub(crate) mod cache;
mod expression;
pub mod ir;
mod launcher;
mod profile;
pub(crate) mod run;
pub(crate) mod strided;
mod team;
#[cfg(all(test, any(feature = "cuda", feature = "opencl")))]
mod tests;
mod tile;
pub(crate) mod trace;

pub(crate) use arguments::Arguments;
pub(crate) use builder::{Builder, IntoValue, Memory, Value, Variable};
pub use c::Dialect;
pub use cache::Cache;
pub use launcher::{Dispatch, Launcher};
pub use profile::{Processor, Profile};
pub(crate) use run::{Gpu, Prepared};
pub use strided::{copy, fill};
pub(crate) use team::Team;
