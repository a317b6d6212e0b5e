//! Our own objects as arguments.
//!
//! Such an argument shares the object's storage, and so its record of queued work: nothing has to
//! wait when the call starts or ends. It holds the first object's memory and not the last one's,
//! so that a loop such as `x = f(x)` keeps nothing.

use std::marker::PhantomData;
use std::sync::Arc;

use pyo3::prelude::*;
use static_assertions::assert_impl_all;

use super::borrow::Borrow;
use super::memory::{Memory, flags_for, publishing};
use crate::backends::cpu::Cpu;
use crate::buffer::{Allocation, Owner, RawBuffer, Rights};
use crate::device::{Access, Device, DeviceId};
use crate::dlpack::import::Target;
use crate::dlpack::{DlpackImport, ExportOptions, Flags, ManagedTensor};
use crate::error::Result;
use crate::layout::Layout;

/// What a Python object lends.
#[derive(Clone)]
pub(super) struct Lender {
    pub(super) memory: Arc<dyn Memory>,
    /// What its consumers may do.
    pub(super) access: Access,
    /// The label under which they have it.
    pub(super) offered: DeviceId,
}

/// A borrow of a lender's memory, and a tensor that says where that is.
pub(super) struct Claim(Option<Borrow>, ManagedTensor);

impl Lender {
    /// A buffer on `device`, or else on the one that `for_tensor` picks. `None` if the memory is
    /// on another type of device or in another context.
    ///
    /// # Safety
    /// The rights are `ReadOnly`, or else `Lent` and the memory is writable.
    pub(super) unsafe fn lend<D: DlpackImport>(
        self,
        py: Python<'_>,
        device: Option<&D>,
        rights: Rights,
    ) -> PyResult<Option<RawBuffer<D>>> {
        if self.memory.raw::<D>().is_none() {
            return Ok(None);
        }
        // SAFETY: the caller vouches for the rights, and the claim is for them.
        unsafe {
            let claim = self.claim(py, rights.access())?;
            Ok(self.share(claim, device, rights)?)
        }
    }

    /// # Safety
    /// With [`Access::Write`] the memory is writable.
    pub(super) unsafe fn claim(&self, py: Python<'_>, access: Access) -> PyResult<Claim> {
        // SAFETY: the caller vouches for the access.
        let place = unsafe { self.memory.locate(py, access) }?;
        Ok(Claim(Borrow::checked(py, &place, access)?, place))
    }

    /// The part of [`lend`](Self::lend) that needs no interpreter.
    ///
    /// # Safety
    /// As for `lend`, and `claim` is this lender's, for those rights.
    pub(super) unsafe fn share<D: DlpackImport>(
        self,
        Claim(borrow, place): Claim,
        device: Option<&D>,
        rights: Rights,
    ) -> Result<Option<RawBuffer<D>>> {
        let device = device.map_or_else(|| D::for_tensor(&place), |device| Ok(device.clone()))?;
        let Some(raw) = (self.memory.raw::<D>()).filter(|raw| device.same_context(raw.device()))
        else {
            return Ok(None);
        };
        drop(place);
        let layout = raw.layout.clone();
        let earlier = raw.handle.lenders().find_map(OwnLoan::of);
        let loan = OwnLoan::<D> {
            _borrow: borrow,
            lender: earlier.map(|loan| loan.lender.clone()).unwrap_or(self),
            device: PhantomData,
        };
        let origin = loan.raw().handle.clone();
        let owner = Owner::Value(Box::new(loan));
        let allocation = Allocation::sharing(&device, origin, owner, rights, Some(separate));
        // SAFETY: the storage is `raw`'s, and the device is of its context.
        Ok(Some(unsafe { RawBuffer::new(allocation, layout) }))
    }
}

/// The owner of an argument that shares its lender's storage.
struct OwnLoan<D: Device> {
    // First, since once the memory is freed its address can be another array's.
    _borrow: Option<Borrow>,
    lender: Lender,
    device: PhantomData<D>,
}

// A later call reads it through a buffer that other threads may share.
assert_impl_all!(OwnLoan<Cpu>: Sync);

impl<D: Device> OwnLoan<D> {
    fn of(allocation: &Allocation<D>) -> Option<&Self> {
        match &allocation.owner {
            Owner::Value(owner) => owner.downcast_ref(),
            _ => None,
        }
    }

    fn raw(&self) -> &RawBuffer<D> {
        self.lender.memory.raw().expect("it was lent on a `D`")
    }
}

impl<D: Device> Drop for OwnLoan<D> {
    /// A framework's array over the same memory knows nothing of our queue.
    fn drop(&mut self) {
        let Lender {
            memory,
            access,
            offered,
        } = &self.lender;
        if memory.raw::<Cpu>().is_none() && memory.is_seen_by_others() {
            // SAFETY: the access is the lender's own, and the tensor is not used.
            drop(unsafe { memory.export(flags_for(*access), publishing(*offered)) });
        }
    }
}

/// Imports a writable argument's memory as a framework's would be, for a storage of its own.
fn separate<D: DlpackImport>(
    allocation: &Allocation<D>,
    layout: &Layout,
) -> Result<(D::Storage, Layout, Owner)> {
    let loan = OwnLoan::of(allocation).expect("only a loan is given this function");
    let (memory, whole) = (&loan.lender.memory, &loan.raw().layout);
    let target = Target {
        holder: "Buffer",
        dtype: memory.dtype(),
        element: whole.footprint(),
        rights: Rights::Lent,
    };
    // SAFETY: the loan is exclusive, and the new storage's owner is the tensor.
    let (tensor, (storage, imported)) = unsafe {
        let tensor = memory.export(Flags::NONE, ExportOptions::new())?;
        let parts = target.wrap_checked(allocation.device(), &tensor)?;
        (tensor, parts)
    };
    let lowest = (layout.span().start + imported.offset()).saturating_sub(whole.offset());
    let owner = Owner::Value(Box::new(tensor));
    Ok((storage, layout.rebased().shifted(lowest)?, owner))
}
