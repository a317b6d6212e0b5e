//! Zero-copy exchange through DLPack 1.4, versioned and legacy.
//!
//! A [`ManagedTensor`] is a validated tensor of any device and dtype. Buffers
//! become one with [`into_dlpack`](crate::Buffer::into_dlpack) or
//! [`to_dlpack`](crate::SharedBuffer::to_dlpack), and come from one with
//! [`from_dlpack`](crate::SharedBuffer::from_dlpack). Taking a foreign pointer is
//! the only `unsafe` step.
//!
//! ```
//! use devbuf::prelude::*;
//!
//! let cpu = Cpu::new();
//! let raw = Buffer::from_slice(&cpu, &[1.0f32, 2.0])?.into_dlpack()?.into_raw();
//!
//! // SAFETY: `raw` is a live tensor that nothing else will use or delete.
//! let tensor = unsafe { ManagedTensor::from_raw(raw) }?;
//! let back = SharedBuffer::<f32, Cpu>::from_dlpack(&cpu, tensor)?;
//! assert_eq!(*back.host()?, [1.0, 2.0]);
//! # Ok::<(), Error>(())
//! ```

mod backend;
mod borrowed;
mod builder;
pub(crate) mod custody;
mod descriptor;
pub(crate) mod export;
pub mod ffi;
pub(crate) mod import;
mod lease;
mod named;
mod options;
mod pending;
mod producer;
mod tensor;

pub use backend::{DlpackExport, DlpackImport, ExportRequest, Exported, ForeignMemory};
pub use borrowed::BorrowedTensor;
pub use builder::TensorBuilder;
pub use ffi::{Flags, Version};
pub use named::{Location, NamedDevice};
pub(crate) use options::Purpose;
pub use options::{CopyPolicy, ExportOptions, Stream};
pub use pending::Pending;
pub use tensor::ManagedTensor;
