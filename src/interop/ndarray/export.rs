//! Arrays as DLPack tensors.

use std::sync::Arc;

use ndarray::{ArcArray, Array, ArrayRef, Dimension};
use parking_lot::RwLock;

use crate::buffer::Buffer;
use crate::device::DeviceId;
use crate::dlpack::{Flags, ManagedTensor, TensorBuilder};
use crate::element::{Element, Footprint};
use crate::error::{Error, Rejected, Result};

impl ManagedTensor {
    /// Gives an array to a consumer, writable and without a copy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(ManagedTensor::from_array(ndarray::array![[1, 2, 3]])?.shape(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the array back if its rank exceeds 64.
    pub fn from_array<T: Element, I: Dimension>(
        array: Array<T, I>,
    ) -> Result<Self, Rejected<Array<T, I>>> {
        Ok(Buffer::from_array(array)?
            .into_dlpack()
            .expect("the CPU serves the default options"))
    }

    /// Shares an array with a consumer, read-only and without a copy. Writing to the
    /// array meanwhile makes it copy itself, as any other clone would.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let array = ndarray::array![1, 2].into_shared();
    /// assert!(ManagedTensor::from_arc_array(&array)?.is_read_only());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If its rank exceeds 64.
    pub fn from_arc_array<T: Element, I: Dimension + 'static>(
        array: &ArcArray<T, I>,
    ) -> Result<Self> {
        // SAFETY: the clone keeps the elements in place, and no clone can write them.
        unsafe { describe(array.as_ptr().cast_mut(), array, Flags::READ_ONLY).build(array.clone()) }
    }

    /// Shares a locked array read-only, and holds a read lock until the deleter runs,
    /// on whichever thread. The lock is [`devbuf::array::RwLock`](super::RwLock).
    ///
    /// ```
    /// use std::sync::Arc;
    /// use devbuf::{array::RwLock, prelude::*};
    ///
    /// let state = Arc::new(RwLock::new(ndarray::array![1.0f32, 2.0].into_dyn()));
    /// let tensor = ManagedTensor::from_read_lock(&state)?;
    /// assert!(state.try_write().is_none());
    /// drop(tensor);
    /// assert!(state.try_write().is_some());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lock is busy, for it never waits, or the rank exceeds 64.
    pub fn from_read_lock<T: Element, I: Dimension + 'static>(
        lock: &Arc<RwLock<Array<T, I>>>,
    ) -> Result<Self> {
        let guard = lock.try_read_arc().ok_or_else(busy)?;
        // SAFETY: the guard keeps the elements in place, and writers out.
        unsafe { describe(guard.as_ptr().cast_mut(), &guard, Flags::READ_ONLY).build(guard) }
    }

    /// Lends a locked array for writing, and holds the write lock until the deleter runs.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use devbuf::{array::RwLock, prelude::*};
    /// let state = Arc::new(RwLock::new(ndarray::array![1, 2]));
    /// let tensor = ManagedTensor::from_write_lock(&state)?;
    /// assert!(!tensor.is_read_only() && state.try_read().is_none());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`from_read_lock`](Self::from_read_lock).
    pub fn from_write_lock<T: Element, I: Dimension + 'static>(
        lock: &Arc<RwLock<Array<T, I>>>,
    ) -> Result<Self> {
        let mut guard = lock.try_write_arc().ok_or_else(busy)?;
        // SAFETY: the guard keeps the elements in place, and everyone else out.
        unsafe { describe(guard.as_mut_ptr(), &guard, Flags::NONE).build(guard) }
    }
}

fn describe<T: Element, I: Dimension>(
    first: *mut T,
    array: &ArrayRef<T, I>,
    flags: Flags,
) -> TensorBuilder {
    const { Footprint::of::<T>() };
    TensorBuilder::new(first.cast(), DeviceId::CPU, T::DTYPE, array.shape())
        .strides(array.strides())
        .flags(flags)
}

fn busy() -> Error {
    Error::access("export a locked array", "its lock is busy")
}
