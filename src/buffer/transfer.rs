//! Copies between any two devices.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;

use super::RawBuffer;
use crate::device::{AnyRegion, Device, staged};
use crate::error::Result;

/// The reading side of a transfer. Its device type is erased so that a transfer
/// is compiled once for each device, not for each pair.
pub(crate) trait Source {
    fn any_region(&self) -> AnyRegion<'_>;

    /// The storage's address, if it is plain host memory.
    fn host_address(&self) -> Option<NonNull<u8>>;

    fn packed_copy(&self) -> Result<Box<dyn Source>>;

    fn read_all(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()>;

    /// # Safety
    /// The range is not empty and holds only this source's elements.
    unsafe fn read_at(&self, offset: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()>;
}

impl<D: Device> Source for RawBuffer<D> {
    fn any_region(&self) -> AnyRegion<'_> {
        self.region().into()
    }

    fn host_address(&self) -> Option<NonNull<u8>> {
        self.device().host_address(self.handle.storage())
    }

    fn packed_copy(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.to_contiguous()?))
    }

    fn read_all(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.read(bytes)
    }

    unsafe fn read_at(&self, offset: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller keeps the range within the elements, which may be read.
        unsafe { self.device().read(self.handle.storage(), offset, bytes) }
    }
}

/// Fills a slice with the bytes from an offset on.
#[cfg(feature = "safetensors")]
pub(crate) type ReadPiece<'a> = &'a dyn Fn(usize, &mut [u8]) -> Result<()>;

impl<D: Device> RawBuffer<D> {
    /// A new buffer with a row-major `layout`, whose bytes `read` gives in pieces of whole elements.
    #[cfg(feature = "safetensors")]
    pub(crate) fn from_pieces(
        device: &D,
        layout: crate::layout::Layout,
        read: ReadPiece<'_>,
    ) -> Result<Self> {
        // SAFETY: the buffer is new, and is written whole before it is returned. A stage is zeroed
        // before it is shown as bytes.
        unsafe {
            let raw = Self::uninit(device, layout)?;
            staged::relay(
                raw.region(),
                std::iter::once(raw.layout.span()),
                |offset, stage| {
                    stage.fill(MaybeUninit::new(0));
                    read(
                        offset,
                        slice::from_raw_parts_mut(stage.as_mut_ptr().cast(), stage.len()),
                    )
                },
            )?;
            Ok(raw)
        }
    }

    /// A packed copy of `source` on `device`.
    pub(crate) fn transferred(device: &D, source: &dyn Source) -> Result<Self> {
        // SAFETY: the copy is new, of the source's shape, and written whole before it is returned.
        unsafe {
            let mut copy = Self::uninit(device, source.any_region().layout().packed())?;
            copy.transfer_from(source)?;
            Ok(copy)
        }
    }

    /// # Safety
    /// `self` is writable and exclusive. `source` has its shape and element size.
    pub(crate) unsafe fn transfer_from(&mut self, source: &dyn Source) -> Result<()> {
        let region = source.any_region();
        if self.layout.is_empty() {
            return Ok(());
        }
        if let Some(near) = region.downcast::<D>()
            && self.device().same_context(near.device())
        {
            // SAFETY: the caller's contract, and the context was just checked.
            return unsafe { self.device().copy(self.region(), near) };
        }
        if !region.layout().is_contiguous() {
            // SAFETY: the packed copy has the same shape and element size.
            return unsafe { self.transfer_from(&*source.packed_copy()?) };
        }
        if !self.layout.is_contiguous() {
            let near = Self::transferred(self.device(), source)?;
            // SAFETY: `near` has the same shape and element size, and is on this device.
            return unsafe { self.copy_from(&near) };
        }
        // SAFETY: the caller's contract, and both sides are contiguous and not empty.
        unsafe { self.transfer_contiguous(source) }
    }

    /// # Safety
    /// As `transfer_from`, and both sides are contiguous and not empty.
    unsafe fn transfer_contiguous(&mut self, source: &dyn Source) -> Result<()> {
        let region = source.any_region();
        let (span, bytes) = (region.layout().span(), self.layout.byte_len());
        // SAFETY: the same contract.
        if unsafe { self.device().copy_direct(self.region(), region) }? {
            return Ok(());
        }
        if let Some(host) = source.host_address() {
            // SAFETY: these are the source's elements, in host memory that nothing writes.
            return unsafe {
                self.write(slice::from_raw_parts(host.add(span.start).as_ptr(), bytes))
            };
        }
        if let Some(host) = self.host_address() {
            // SAFETY: these are the target's elements, in host memory exclusive to the caller.
            return source.read_all(unsafe {
                slice::from_raw_parts_mut(host.add(self.layout.offset()).cast().as_ptr(), bytes)
            });
        }
        // SAFETY: the caller may write `self`, and `relay` reads only within `span`.
        unsafe {
            staged::relay(self.region(), std::iter::once(span), |offset, stage| {
                source.read_at(offset, stage)
            })
        }
    }
}
