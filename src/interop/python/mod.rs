//! Buffers as the arguments and results of `pyo3` functions.
//!
//! Any object with `__dlpack__` can be an argument, and a result is a [`BufferObject`] that
//! NumPy, PyTorch, JAX and CuPy take with their `from_dlpack`. Neither way copies.
//!
//! | Rust type | as an argument | as a result |
//! | --- | --- | --- |
//! | [`SharedBuffer<T, D>`](crate::SharedBuffer) | a shared borrow | read-only |
//! | [`Buffer<T, D>`](crate::Buffer) | an exclusive borrow, for writing in place | writable |
//! | [`AnyBuffer`](crate::dynamic::AnyBuffer) | a shared borrow of any dtype and device | writable if unique |
//! | [`ManagedTensor`](crate::dlpack::ManagedTensor) | | as its flags say |
//!
//! ```no_run
//! use devbuf::prelude::*;
//! use pyo3::prelude::*;
//!
//! #[pyfunction]
//! fn add_into(py: Python<'_>, mut out: Buffer<f32, Cpu>, x: SharedBuffer<f32, Cpu>) -> Result<()> {
//!     py.detach(move || out.zip_map_in_place(&x, |sum, x| sum + x))
//! }
//! # fn main() {}
//! ```
//!
//! Borrows are checked by address range, between all arguments, calls, threads and extensions.
//! Python code is not checked: it must not write, resize or free memory that Rust holds, nor read
//! memory that Rust is writing. [The manual](crate::manual::python) has the rules, and what each framework needs.

mod advice;
mod any;
mod argument;
mod borrow;
mod capsule;
mod error;
mod exchange;
mod labels;
mod loan;
mod mapped;
mod memory;
mod numpy;
mod object;
mod once;
mod own;
mod receive;
mod repeat;
mod result;
mod shutdown;
mod stream;
mod torch;

pub(crate) use any::add_backend;
pub use object::BufferObject;
