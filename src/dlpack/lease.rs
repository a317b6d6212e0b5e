//! What an export in place holds, and how an import takes it back.

use std::any::Any;
use std::mem;
use std::ptr::NonNull;

use super::descriptor::Descriptor;
use super::producer::KeepAlive;
use super::{DlpackExport, ExportRequest, Exported, ManagedTensor, Purpose};
use crate::buffer::{Allocation, Handle, RawBuffer, Rights};
use crate::device::{Access, Device};
use crate::element::Footprint;
use crate::layout::Layout;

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

impl<D: Device> Leased<D> {
    /// The tensor's layout within the leased storage, unless C code has made it describe more.
    #[inline]
    fn locate(&self, descriptor: &Descriptor) -> Option<Layout> {
        let layout = descriptor.layout.clone();
        if layout.is_empty() {
            return Some(layout);
        }
        let from_base = descriptor.data.addr().checked_sub(self.base)?;
        if from_base != 0 && descriptor.device.device_type().uses_handles() {
            return None;
        }
        let lowest = (from_base + descriptor.byte_offset).checked_sub(layout.offset())?;
        let layout = layout.shifted(lowest).ok()?;
        (layout.span().end <= self.end).then_some(layout)
    }

    /// The layout under which `device` can have the memory itself, with these rights.
    #[inline]
    fn fit(
        &mut self,
        device: &D,
        descriptor: &Descriptor,
        element: Footprint,
        rights: Rights,
    ) -> Option<Layout> {
        let layout = self.locate(descriptor)?;
        let handle = &mut self.handle;
        let address_bits = handle.device().alignment(handle.storage()) | layout.offset();
        let fits = descriptor.device == self.request.label
            && device.same_context(handle.device())
            && (layout.is_empty() || address_bits & (element.align() - 1) == 0)
            // Other writers of the memory count on an import's drop to wait for its work.
            && match self.request.access {
                Access::Write => handle.is_unique(),
                _ => rights == Rights::ReadOnly && !self.holds_a_turn,
            };
        fits.then(|| layout.with_footprint(element))
    }
}

/// Ends an export, and gives a buffer on `device` over the storage that was exported. So a round
/// trip keeps nothing, and the storage's own record of queued work goes on ordering it.
///
/// # Errors
/// Hands the tensor back if it has to be imported as any other.
///
/// # Safety
/// `leased` is what `tensor` holds, whose elements have this size. If the rights allow writing,
/// they do not overlap.
#[inline]
#[expect(clippy::result_large_err, reason = "it is inlined")]
pub(super) unsafe fn take_back<D: Device>(
    tensor: ManagedTensor,
    mut leased: NonNull<Leased<D>>,
    device: &D,
    element: Footprint,
    rights: Rights,
) -> Result<RawBuffer<D>, ManagedTensor> {
    // SAFETY: we own the tensor, and so what it holds.
    let leased = unsafe { leased.as_mut() };
    let Some(layout) = leased.fit(device, &tensor.descriptor, element, rights) else {
        return Err(tensor);
    };
    if !tensor.came_raw {
        leased.request.purpose = Purpose::Recalled;
    }
    // SAFETY: the lease ends on the next line but one, while the count that it gave up is held.
    let uncounted = unsafe { leased.handle.borrow() };
    let mut handle = mem::replace(&mut leased.handle, uncounted);
    drop(tensor);
    if rights == Rights::ReadOnly {
        handle = Handle::new(Allocation::reading(device, handle));
    } else {
        // SAFETY: `fit` found the handle unique, and the device to be of its context.
        unsafe { handle.get_mut() }.reassign(device, rights);
    }
    Ok(RawBuffer { handle, layout })
}
