//! What an export in place holds, and how an import takes it back.

use std::any::Any;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;

use super::descriptor::Descriptor;
use super::producer::KeepAlive;
use super::{DlpackExport, ExportRequest, Exported, ManagedTensor, Purpose};
use crate::buffer::{Allocation, Handle, RawBuffer, Rights};
use crate::device::{Access, Device};
use crate::element::Footprint;

/// Holds the memory for a consumer, and tells the device when that ends.
pub(super) struct Lease<D: DlpackExport>(Leased<D>);

/// The part of a [`Lease`] that an importer can name, whose device need not export.
pub(super) struct Leased<D: Device> {
    handle: Handle<D>,
    request: ExportRequest,
    /// The address of the storage's byte 0, or its handle.
    base: usize,
    /// Where the highest element ends.
    end: usize,
    holds_a_turn: bool,
}

impl<D: DlpackExport> Lease<D> {
    /// # Safety
    /// The device has just exported `raw`'s storage for `request`.
    #[inline(always)]
    pub(super) unsafe fn new(
        raw: &RawBuffer<D>,
        request: ExportRequest,
        exported: &Exported,
    ) -> Self {
        raw.handle.count_consumers(1);
        Self(Leased {
            handle: raw.handle.clone(),
            request,
            base: exported.data.addr(),
            holds_a_turn: exported.holds_a_turn,
            end: raw.layout.span().end,
        })
    }
}

impl<D: DlpackExport> Drop for Lease<D> {
    #[inline]
    fn drop(&mut self) {
        let (handle, request) = (&self.0.handle, self.0.request);
        // SAFETY: a lease is made only after the matching `export` succeeded.
        unsafe { handle.device().end_export(handle.storage(), request) };
        handle.count_consumers(-1);
    }
}

impl<D: DlpackExport> KeepAlive for Lease<D> {
    // Whatever lies beyond the allocation is behind its owner.
    const MAY_HOLD_A_TENSOR: bool = false;

    fn contents(&mut self) -> &mut dyn Any {
        &mut self.0
    }
}

/// A tensor of ours whose storage can be used again, instead of being imported.
pub(super) struct Returned<D: Device> {
    leased: NonNull<Leased<D>>,
    /// Where the first element is in the storage.
    offset: usize,
}

impl<D: Device> Returned<D> {
    /// `None` unless `device` can have the memory itself, aligned and with these rights. `span` is
    /// the bytes from the lowest element to the end of the highest.
    #[inline(always)]
    pub(super) fn find(
        tensor: &mut ManagedTensor,
        span: usize,
        device: &D,
        element: Footprint,
        rights: Rights,
    ) -> Option<Self> {
        let mut leased = tensor.contents::<Leased<D>>()?;
        // SAFETY: the tensor holds it, and is borrowed exclusively.
        let held = unsafe { leased.as_mut() };
        let offset = held.locate(&tensor.descriptor, span)?;
        let handle = &mut held.handle;
        let address_bits = handle.device().alignment(handle.storage()) | offset;
        let fits = tensor.device() == held.request.label
            && device.same_context(handle.device())
            && address_bits & (element.align() - 1) == 0
            // Other writers of the memory count on an import's drop to wait for its work.
            && match held.request.access {
                Access::Write => handle.is_unique(),
                _ => rights == Rights::ReadOnly && !held.holds_a_turn,
            };
        fits.then_some(Self { leased, offset })
    }

    /// Ends the export, and gives a buffer on `device` over the storage. So a round trip keeps
    /// nothing, and the storage's own record of queued work goes on ordering it.
    ///
    /// # Safety
    /// The arguments are those of [`find`](Self::find). The tensor's elements have that size and,
    /// if the rights allow writing, do not overlap.
    #[inline(always)]
    pub(super) unsafe fn take_back(
        mut self,
        mut tensor: ManagedTensor,
        device: &D,
        element: Footprint,
        rights: Rights,
    ) -> RawBuffer<D> {
        // SAFETY: we own the tensor, and so what it holds.
        let held = unsafe { self.leased.as_mut() };
        if !*tensor.is_exposed.get_mut() {
            held.request.purpose = Purpose::Recalled;
        }
        // SAFETY: the lease ends below, while the count that it gave up is held.
        let uncounted = unsafe { held.handle.borrow() };
        let mut handle = mem::replace(&mut held.handle, uncounted);
        // Its drop after a panic would lend it out, and so keep it from staying in registers.
        let layout = ManuallyDrop::new(tensor.into_layout());
        if rights == Rights::ReadOnly {
            handle = Handle::new(Allocation::reading(device, handle));
        } else {
            // SAFETY: `find` saw that the handle is unique, and the device of its context.
            unsafe { handle.get_mut() }.reassign(device, rights);
        }
        let layout = ManuallyDrop::into_inner(layout).with_footprint(element);
        RawBuffer {
            handle,
            layout: layout.with_offset(self.offset),
        }
    }
}

impl<D: Device> Leased<D> {
    /// The first element's offset in the storage, unless C code has made the tensor describe more.
    #[inline(always)]
    fn locate(&self, descriptor: &Descriptor, span: usize) -> Option<usize> {
        let layout = &descriptor.layout;
        if layout.is_empty() {
            return Some(0);
        }
        let from_base = descriptor.data.addr().checked_sub(self.base)?;
        let offset = from_base + descriptor.byte_offset;
        let lowest = offset.checked_sub(layout.offset())?;
        let is_another_handle = from_base != 0 && descriptor.device.device_type().uses_handles();
        (!is_another_handle && span <= self.end.checked_sub(lowest)?).then_some(offset)
    }
}
