//! The reference-counted, read-only buffer.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::{Buffer, BufferRef, RawBuffer};
use crate::device::Device;
use crate::element::Element;
use crate::error::{Error, Rejected, Result};

/// A read-only buffer whose clones share one block of memory.
///
/// It comes from [`Buffer::into_shared`] or from a DLPack import. Slicing one
/// gives another, with no lifetime, which can be exported or sent to a thread.
///
/// ```
/// # use devbuf::prelude::*;
/// let all = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shared();
/// let tail = all.slice(0, 2..)?;
/// drop(all);
/// assert_eq!(tail.to_vec()?, [3, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct SharedBuffer<T, D: Device> {
    pub(super) raw: RawBuffer<D>,
    element: PhantomData<T>,
}

impl<T: Element, D: Device> SharedBuffer<T, D> {
    /// # Safety
    /// `raw` holds a count of initialised, aligned `T`s that nothing writes.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: RawBuffer<D>) -> Self {
        Self {
            raw,
            element: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn into_raw(self) -> RawBuffer<D> {
        self.raw
    }

    /// Makes the buffer writable again, without a copy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let shared = Buffer::full(&Cpu::new(), &[2], 7)?.into_shared();
    /// assert!(shared.clone().try_into_buffer().is_err());
    /// assert_eq!(shared.try_into_buffer()?.to_vec()?, [7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if a clone or an export is alive, the memory was
    /// imported read-only, or elements repeat, as after a broadcast.
    pub fn try_into_buffer(mut self) -> Result<Buffer<T, D>, Rejected<Self>> {
        let Some(reason) = self.raw.obstacle_to_writing() else {
            // SAFETY: writable, free of overlap and unique, as just checked.
            return Ok(unsafe { Buffer::from_raw(self.raw) });
        };
        let reason = format_args!("{reason}; to_contiguous makes a writable copy");
        Err(Rejected::new(
            self,
            Error::access("make a shared buffer writable", reason),
        ))
    }
}

impl<T: Element, D: Device> From<Buffer<T, D>> for SharedBuffer<T, D> {
    fn from(buffer: Buffer<T, D>) -> Self {
        buffer.into_shared()
    }
}

impl<T: Element, D: Device> TryFrom<SharedBuffer<T, D>> for Buffer<T, D> {
    type Error = Rejected<SharedBuffer<T, D>>;

    fn try_from(shared: SharedBuffer<T, D>) -> Result<Self, Self::Error> {
        shared.try_into_buffer()
    }
}

impl<T: Element, D: Device> Deref for SharedBuffer<T, D> {
    type Target = BufferRef<T, D>;

    #[inline]
    fn deref(&self) -> &BufferRef<T, D> {
        // SAFETY: the type's invariant, from `from_raw`.
        unsafe { BufferRef::from_raw(&self.raw) }
    }
}

impl<T: Element, D: Device> fmt::Debug for SharedBuffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("SharedBuffer", f)
    }
}
