//! Guards that show device memory to the host.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, slice};

use super::{Allocation, BufferRef};
use crate::device::{Access, HostAccess};
use crate::element::Element;
use crate::error::{Error, Result};

/// Keeps an allocation mapped, and knows where a layout's first element is.
pub(crate) struct Mapping<'a, T, D: HostAccess> {
    /// `None` for an empty layout, which needs no mapping.
    mapped: Option<(&'a Allocation<D>, Access)>,
    first: NonNull<T>,
}

// SAFETY: it stands for a borrow of `T`s, and backends unmap from any thread.
unsafe impl<T: Element, D: HostAccess> Send for Mapping<'_, T, D> {}
// SAFETY: a shared reference gives out only the address.
unsafe impl<T: Element, D: HostAccess> Sync for Mapping<'_, T, D> {}

impl<'a, T: Element, D: HostAccess> Mapping<'a, T, D> {
    #[inline]
    pub(crate) fn read(buffer: &'a BufferRef<T, D>) -> Result<Self> {
        Self::new(buffer, Access::Read)
    }

    #[inline]
    pub(crate) fn write(buffer: &'a mut BufferRef<T, D>) -> Result<Self> {
        Self::new(buffer, Access::Write)
    }

    #[inline]
    fn new(buffer: &'a BufferRef<T, D>, access: Access) -> Result<Self> {
        if buffer.is_empty() {
            return Ok(Self {
                mapped: None,
                first: NonNull::dangling(),
            });
        }
        let allocation = &*buffer.raw().handle;
        // SAFETY: the storage is its device's and not empty, and only `write`, which
        // holds `&mut`, asks to write. The offset lies within the storage.
        let first = unsafe {
            let start = allocation.device().map(allocation.storage(), access)?;
            // Not `add`: the bytes before an import's elements may be left unmapped.
            let first = start.as_ptr().wrapping_add(buffer.raw().layout.offset());
            NonNull::new_unchecked(first).cast::<T>()
        };
        let mapping = Self {
            mapped: Some((allocation, access)),
            first,
        };
        // An imported handle can hide any host address.
        if !first.is_aligned() {
            let reason = format_args!("address {first:p} is not aligned for {}", T::DTYPE);
            return Err(Error::access("map memory to the host", reason));
        }
        Ok(mapping)
    }

    #[inline]
    pub(crate) fn first(&self) -> NonNull<T> {
        self.first
    }
}

impl<T, D: HostAccess> Drop for Mapping<'_, T, D> {
    #[inline]
    fn drop(&mut self) {
        if let Some((allocation, access)) = self.mapped {
            // SAFETY: this pairs with the `map` in `new`, and the pointer goes with `self`.
            unsafe { allocation.device().unmap(allocation.storage(), access) }
        }
    }
}

/// A buffer's elements as a host slice, from [`BufferRef::host`].
pub struct HostRef<'a, T, D: HostAccess> {
    mapping: Mapping<'a, T, D>,
    len: usize,
}

/// A buffer's elements as a mutable host slice, from [`BufferRef::host_mut`].
pub struct HostMut<'a, T, D: HostAccess> {
    slice: HostRef<'a, T, D>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Element, D: HostAccess> BufferRef<T, D> {
    /// Waits for queued work and shows the elements to the host, without a copy.
    ///
    /// While the guard lives, a device may refuse work on this buffer's memory.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3])?;
    /// assert_eq!(x.host()?[1..], [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the elements are not contiguous or the device cannot map them.
    #[inline]
    pub fn host(&self) -> Result<HostRef<'_, T, D>> {
        let len = self.slice_len()?;
        Ok(HostRef {
            mapping: Mapping::read(self)?,
            len,
        })
    }

    /// As [`host`](Self::host), for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::from_slice(&Cpu::new(), &[3, 1, 2])?;
    /// x.host_mut()?.sort();
    /// assert_eq!(*x.host()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`host`](Self::host).
    #[inline]
    pub fn host_mut(&mut self) -> Result<HostMut<'_, T, D>> {
        let len = self.slice_len()?;
        let slice = HostRef {
            mapping: Mapping::write(self)?,
            len,
        };
        Ok(HostMut {
            slice,
            borrow: PhantomData,
        })
    }

    #[inline]
    fn slice_len(&self) -> Result<usize> {
        if self.is_contiguous() {
            return Ok(self.len());
        }
        Err(not_a_slice(self.shape(), self.strides()))
    }
}

#[cold]
pub(crate) fn not_a_slice(shape: &[usize], strides: &[isize]) -> Error {
    Error::access(
        "borrow the elements as a slice",
        format_args!("shape {shape:?} with strides {strides:?} is not contiguous; copy it first"),
    )
}

impl<T: Element, D: HostAccess> Deref for HostRef<'_, T, D> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `len` contiguous, aligned elements are mapped, and the buffer is borrowed.
        unsafe { slice::from_raw_parts(self.mapping.first().as_ptr(), self.len) }
    }
}

impl<T: Element, D: HostAccess> Deref for HostMut<'_, T, D> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.slice
    }
}

impl<T: Element, D: HostAccess> DerefMut for HostMut<'_, T, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for reading, and both the mapping and the borrow are for writing.
        unsafe { slice::from_raw_parts_mut(self.slice.mapping.first().as_ptr(), self.slice.len) }
    }
}

impl<T: Element + fmt::Debug, D: HostAccess> fmt::Debug for HostRef<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Element + fmt::Debug, D: HostAccess> fmt::Debug for HostMut<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
