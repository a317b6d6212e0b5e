//! A buffer without its element type or borrow, so that each operation is
//! written once and compiled once for a device.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::{Allocation, Handle, Rights};
use crate::device::{Device, Region};
use crate::element::Footprint;
use crate::error::{Error, Result};
use crate::layout::Layout;

/// An allocation and a layout that lies within it.
///
/// Whoever holds one keeps it from being read while it is uninitialised or
/// being written. Writes take `&mut self`, and are `unsafe` because only the typed
/// wrappers know whether they are exclusive.
#[derive(Clone)]
pub(crate) struct RawBuffer<D: Device> {
    pub(crate) handle: Handle<D>,
    pub(crate) layout: Layout,
}

impl<D: Device> RawBuffer<D> {
    /// # Safety
    /// The layout lies within the storage, which belongs to the allocation's device.
    #[inline(always)]
    pub(crate) unsafe fn new(allocation: Allocation<D>, layout: Layout) -> Self {
        Self {
            handle: Handle::new(allocation),
            layout,
        }
    }

    /// # Safety
    /// Every element is written before any is read.
    #[inline]
    pub(crate) unsafe fn uninit(device: &D, layout: Layout) -> Result<Self> {
        let storage = device.allocate_for(layout.span().end, layout.footprint().align())?;
        let allocation = Allocation::new(device, storage);
        // SAFETY: the storage was just allocated to the end of the layout.
        Ok(unsafe { Self::new(allocation, layout) })
    }

    pub(crate) fn zeros(device: &D, element: Footprint, shape: &[usize]) -> Result<Self> {
        let layout = Layout::dense(element, shape)?;
        let bytes = Layout::dense(Footprint::BYTE, &[layout.byte_len()])?;
        // SAFETY: the buffer is new, and all its bytes are filled before it is returned.
        unsafe {
            let mut raw = Self::uninit(device, layout)?;
            let layout = std::mem::replace(&mut raw.layout, bytes);
            raw.fill(&[0])?;
            raw.layout = layout;
            Ok(raw)
        }
    }

    #[inline]
    pub(crate) fn device(&self) -> &D {
        self.handle.device()
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'_, D> {
        // SAFETY: the type's invariant.
        unsafe { Region::new(self.device(), self.handle.storage(), &self.layout) }
    }

    /// Some of the same memory. `layout` must have been derived from this one's.
    #[inline]
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self {
            handle: self.handle.clone(),
            layout,
        }
    }

    /// # Safety
    /// As [`Handle::borrow`].
    #[inline]
    pub(crate) unsafe fn borrow(&self) -> Self {
        Self {
            // SAFETY: the same contract.
            handle: unsafe { self.handle.borrow() },
            layout: self.layout.clone(),
        }
    }

    /// Why this cannot become a `Buffer`, if it cannot.
    pub(crate) fn obstacle_to_writing(&mut self) -> Option<&'static str> {
        if self.handle.rights == Rights::ReadOnly {
            Some("its memory was imported read-only")
        } else if self.layout.may_overlap_itself() {
            Some("its elements overlap")
        } else if !self.handle.is_unique() {
            Some("a clone or an export still shares its memory")
        } else {
            None
        }
    }

    /// This layout for another element type, if the memory is aligned for it.
    pub(crate) fn reinterpreted(&self, element: Footprint) -> Result<Layout> {
        let layout = self.layout.reinterpret(element)?;
        let address_bits = self.device().alignment(self.handle.storage()) | layout.offset();
        if !layout.is_empty() && !address_bits.is_multiple_of(element.align()) {
            let reason = format!("the memory is not aligned to {} bytes", element.align());
            return Err(Error::access("reinterpret", reason));
        }
        Ok(layout)
    }

    pub(crate) fn to_contiguous(&self) -> Result<Self> {
        // SAFETY: the copy is new, of this shape, and written whole before it is returned.
        unsafe {
            let mut copy = Self::uninit(self.device(), self.layout.packed())?;
            copy.copy_from(self)?;
            Ok(copy)
        }
    }

    /// # Safety
    /// `self` is writable and exclusive. `source` has its shape, element size and context.
    pub(crate) unsafe fn copy_from(&mut self, source: &Self) -> Result<()> {
        if self.layout.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's contract, and neither is empty.
        unsafe { self.device().copy(self.region(), source.region()) }
    }

    /// # Safety
    /// `self` is writable and exclusive, and `pattern` is one element long.
    pub(crate) unsafe fn fill(&mut self, pattern: &[u8]) -> Result<()> {
        if self.layout.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's contract, and it is not empty.
        unsafe { self.device().fill(self.region(), pattern) }
    }

    /// Initialises `bytes` with the elements in row-major order.
    pub(crate) fn read(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        assert_eq!(bytes.len(), self.layout.byte_len());
        let (device, storage) = (self.device(), self.handle.storage());
        if bytes.is_empty() {
            return Ok(());
        }
        if self.layout.is_contiguous() {
            // SAFETY: the range is exactly this layout's, which may be read.
            return unsafe { device.read(storage, self.layout.offset(), bytes) };
        }
        let len = bytes.len();
        // SAFETY: `bytes` outlives the wrapper, which is dropped in this function.
        let Some(host) = (unsafe { device.wrap_host(NonNull::from(&mut *bytes).cast(), len) })
        else {
            return self.to_contiguous()?.read(bytes);
        };
        let packed = self.layout.packed();
        // SAFETY: the packed layout covers exactly `bytes`, which are borrowed exclusively.
        unsafe { device.copy(Region::new(device, &host, &packed), self.region()) }
    }

    /// Sets the elements, in row-major order, from `bytes`.
    ///
    /// # Safety
    /// `self` is writable and exclusive.
    pub(crate) unsafe fn write(&mut self, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.layout.byte_len());
        let (device, storage) = (self.device(), self.handle.storage());
        if bytes.is_empty() {
            return Ok(());
        }
        if self.layout.is_contiguous() {
            // SAFETY: the range is exactly this layout's, which the caller may write.
            return unsafe { device.write(storage, self.layout.offset(), bytes) };
        }
        let packed = self.layout.packed();
        // SAFETY: `bytes` outlives the wrapper, which is only read.
        match unsafe { device.wrap_host(NonNull::from(bytes).cast(), bytes.len()) } {
            // SAFETY: the packed layout covers exactly `bytes`; the caller may write `self`.
            Some(host) => unsafe {
                device.copy(self.region(), Region::new(device, &host, &packed))
            },
            // SAFETY: the stage is new, of this shape, and written before it is read.
            None => unsafe {
                let mut stage = Self::uninit(device, packed)?;
                stage.write(bytes)?;
                self.copy_from(&stage)
            },
        }
    }
}
