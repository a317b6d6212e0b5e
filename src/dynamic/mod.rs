//! Buffers whose element type and device are known only at run time.
//!
//! ```
//! use devbuf::prelude::*;
//!
//! let device: AnyDevice = "CPU".parse()?;
//! let any = AnyBuffer::zeros(&device, "f32".parse()?, &[2, 3])?;
//!
//! let any = any.downcast::<i64, Cpu>().unwrap_err().into_inner();
//! let typed: SharedBuffer<f32, Cpu> = any.downcast()?;
//! assert_eq!(typed.to_vec()?, [0.0; 6]);
//! # Ok::<(), Error>(())
//! ```

mod buffer;
mod device;
mod dispatch;
mod erased;
mod exchange;
mod labels;
#[cfg(feature = "python")]
mod lending;
mod shipped;
pub(crate) mod table;
mod visit;

pub use buffer::AnyBuffer;
pub use device::AnyDevice;
pub use dispatch::{BackendList, DeviceVisitor};
pub(crate) use labels::BACKENDS;
pub use shipped::{Complexes, Devices, Elements, Floats, Integers, Numbers};
pub use visit::{DeviceList, ElementList, Visitor};
