//! Typed buffers and views, and every check that stands between them and a device.

mod allocation;
mod handle;
mod host;
mod operand;
mod owned;
mod owner;
mod raw;
mod rearrange;
mod reference;
mod scalar;
mod shared;
mod sliceable;
mod transfer;
mod view;

pub use allocation::Allocation;
pub use host::{HostMut, HostRef};
pub use operand::{AsView, AsViewMut};
pub use owned::Buffer;
pub use reference::BufferRef;
pub use scalar::{Scalar, ScalarView, ScalarViewMut};
pub use shared::SharedBuffer;
pub use sliceable::Sliceable;
pub use view::{View, ViewMut};

pub(crate) use allocation::Rights;
pub(crate) use handle::Handle;
#[cfg(feature = "ndarray")]
pub(crate) use host::Mapping;
pub(crate) use host::not_a_slice;
pub(crate) use owner::Owner;
pub(crate) use raw::RawBuffer;
#[cfg(feature = "safetensors")]
pub(crate) use transfer::ReadPiece;
pub(crate) use transfer::Source;
