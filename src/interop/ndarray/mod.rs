//! Conversions to and from `ndarray`, with no copy and with strides kept.
//!
//! | from | to | call |
//! | --- | --- | --- |
//! | `Array` | `Buffer<T, Cpu>` | [`Buffer::from_array`](crate::Buffer::from_array) |
//! | `Buffer<T, Cpu>` | `ArrayD` | [`Buffer::into_array`](crate::Buffer::into_array) |
//! | any array or array view | an operand | [`View::from_array`](crate::View::from_array), [`ViewMut::from_array`](crate::ViewMut::from_array) |
//! | any host-accessible buffer or view | an array view | [`host_array`](crate::BufferRef::host_array), [`host_array_mut`](crate::BufferRef::host_array_mut) |
//! | `Array`, `ArcArray`, `Arc<RwLock<Array>>` | DLPack | [`ManagedTensor::from_array`](crate::dlpack::ManagedTensor::from_array) and its neighbours |
//!
//! ```
//! use devbuf::prelude::*;
//! use ndarray::{array, s};
//!
//! let mut buffer = Buffer::from_array(array![[1, 2], [3, 4]])?;
//! buffer.host_array_mut()?[[0, 0]] = 9;
//!
//! let other = array![[5, 6], [7, 8]];
//! let column = other.slice(s![..;-1, 0]);
//! buffer.view_mut().index_axis(0, 1)?.copy_from(&View::from_array(&column)?)?;
//! assert_eq!(buffer.into_array()?, array![[9, 2], [7, 5]].into_dyn());
//! # Ok::<(), Error>(())
//! ```

mod export;
mod guard;
mod owned;
mod view;

pub use guard::{HostArray, HostArrayMut};

/// The lock that [`ManagedTensor::from_read_lock`](crate::dlpack::ManagedTensor::from_read_lock)
/// takes: `parking_lot`'s. A deleter may run on any thread, and unlike the standard
/// library's, its guards may be released there. It has no poisoned state.
pub use parking_lot::RwLock;
