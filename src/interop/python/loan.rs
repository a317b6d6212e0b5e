//! A producer's tensor, from its arrival until its deleter runs.

use std::sync::Arc;

use pyo3::prelude::*;

use super::borrow::Borrow;
use super::shutdown;
use super::stream::has_streams;
use crate::buffer::Owner;
use crate::device::Access;
use crate::dlpack::custody::Claimed;
use crate::dlpack::{DlpackImport, Flags, ManagedTensor, Stream};
use crate::error::Result;

/// A tensor and its borrow, safe to drop on any thread and at any time.
///
/// It is boxed at once and never moved, since copying a tensor's description from one function to
/// the next costs as much as the rest of an import.
pub(super) struct Loan {
    /// `None` only in passing.
    tensor: Option<ManagedTensor>,
    /// The stream whose queued work completes the data, if the tensor does not know.
    pub(super) ready_on: Option<Stream>,
    borrow: Option<Borrow>,
}

impl Loan {
    /// Holds a tensor whose data is complete, or that knows what to wait for.
    #[inline(always)]
    pub(super) fn new(py: Python<'_>, tensor: ManagedTensor) -> PyResult<Box<Self>> {
        let loan = Box::write(
            Box::new_uninit(),
            Self {
                tensor: Some(tensor),
                ready_on: None,
                borrow: None,
            },
        );
        shutdown::watch(py)?;
        Ok(loan)
    }

    /// Holds a tensor that is ready on `stream`, or else on the default stream.
    #[inline]
    pub(super) fn on_stream(
        py: Python<'_>,
        tensor: ManagedTensor,
        stream: Option<Stream>,
    ) -> PyResult<Box<Self>> {
        let mut loan = Self::new(py, tensor)?;
        if has_streams(loan.tensor().device()) {
            loan.ready_on = stream.or(Some(Stream::LEGACY_DEFAULT));
        }
        Ok(loan)
    }

    #[inline]
    pub(super) fn tensor(&self) -> &ManagedTensor {
        self.tensor.as_ref().expect("a loan holds its tensor")
    }

    /// Makes `device`'s later work wait for the data.
    #[inline]
    pub(super) fn order_before(&self, device: &impl DlpackImport) -> Result<()> {
        // SAFETY: the stream is only compared.
        match (self.ready_on, unsafe { device.consumer_stream() }) {
            (Some(theirs), Some(ours)) if theirs != ours => device.wait_for_stream(theirs),
            _ => Ok(()),
        }
    }

    /// Borrows the memory until the loan is dropped.
    #[inline]
    pub(super) fn borrow(&mut self, py: Python<'_>, access: Access) -> PyResult<()> {
        self.borrow = Borrow::checked(py, self.tensor(), access)?;
        Ok(())
    }

    /// The owner of `storage`, which was imported from the tensor.
    #[inline]
    pub(super) fn into_owner<D: DlpackImport>(self: Box<Self>, storage: &mut D::Storage) -> Owner {
        // SAFETY: the keeper will hold the tensor that the storage was imported from.
        let Some(place) = (unsafe { D::devbuf_keeper_in(storage) }) else {
            return Owner::Value(self);
        };
        let claimed = self.into_claimed();
        *place = Some(Arc::clone(&claimed.keeper));
        Owner::Value(Box::new(claimed))
    }

    /// Lets the borrow end before the deleter runs.
    fn into_claimed(mut self: Box<Self>) -> Claimed {
        Claimed {
            _claim: Box::new(self.borrow.take()),
            keeper: Arc::<Self>::from(self),
        }
    }

    /// A tensor over the same memory that owns the loan.
    pub(super) fn into_tensor(mut self: Box<Self>) -> ManagedTensor {
        let tensor = self.tensor.take().expect("a loan holds its tensor");
        // Only the borrow decides who may write, so the tensor must not claim to be unique.
        let flags = Flags(tensor.flags().0 & !Flags::IS_COPIED.0);
        let has_streams = has_streams(tensor.device());
        let put_back = |tensor| {
            self.tensor = Some(tensor);
            self
        };
        // SAFETY: the loan holds the tensor again, and the flags promise no more than its own.
        unsafe {
            match has_streams {
                true => tensor.rewrap(flags, |tensor| put_back(tensor).into_claimed()),
                false => tensor.rewrap(flags, put_back),
            }
        }
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        // First, since once the memory is freed its address can be another array's.
        self.borrow = None;
        shutdown::drop_or_leak(&mut self.tensor);
    }
}
