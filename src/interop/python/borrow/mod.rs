//! The borrow checker for memory that Python can reach.

mod extent;
mod ranges;
mod registry;

use pyo3::prelude::*;

use self::extent::Extent;
use self::registry::{Mode, Registry};
use super::labels::LABELS;
use crate::device::Access;
use crate::dlpack::{Location, ManagedTensor};
use crate::error::Error;

impl Extent {
    /// `None` for an empty tensor, which conflicts with nothing.
    #[inline]
    fn of(tensor: &ManagedTensor) -> Option<Self> {
        let (layout, data) = (tensor.layout(), tensor.place());
        if layout.is_empty() {
            return None;
        }
        let device_type = tensor.device().device_type();
        let location = match device_type.uses_handles() {
            // SAFETY: the tensor is live, and has this label.
            true => (LABELS.get(device_type)).and_then(|label| unsafe { (label.locate)(data) }),
            false => Some(Location::Host(data.addr())),
        };
        let (space, base) = match location.unwrap_or(Location::Within(data, 0)) {
            Location::Host(address) => (Self::ADDRESSES, address),
            Location::Within(handle, offset) => (handle.addr(), offset),
        };
        // Only an offset beyond its handle's memory saturates, and the import refuses that.
        let start = base
            .saturating_add(tensor.byte_offset())
            .saturating_sub(layout.offset());
        Some(Self {
            space,
            start,
            end: start.saturating_add(layout.span().end),
        })
    }
}

/// An entry in the registry, removed on drop, on any thread.
pub(super) struct Borrow {
    registry: &'static Registry,
    extent: Extent,
    ticket: u64,
}

impl Borrow {
    /// Borrows a tensor's memory, unless that would alias a writer.
    #[inline]
    pub(super) fn checked(
        py: Python<'_>,
        tensor: &ManagedTensor,
        access: Access,
    ) -> PyResult<Option<Self>> {
        Self::new(
            py,
            tensor,
            if access == Access::Write {
                Mode::EXCLUSIVE
            } else {
                Mode::SHARED
            },
        )
    }

    /// A shared borrow for a read-only export. The only exclusive borrow that it can meet is
    /// that of the buffer it was made from, so it is not checked.
    #[inline]
    pub(super) fn for_export(py: Python<'_>, tensor: &ManagedTensor) -> PyResult<Option<Self>> {
        Self::new(py, tensor, Mode::SHARED_UNCHECKED)
    }

    #[inline]
    fn new(py: Python<'_>, tensor: &ManagedTensor, mode: Mode) -> PyResult<Option<Self>> {
        let Some(extent) = Extent::of(tensor) else {
            return Ok(None);
        };
        let registry = Registry::get(py)?;
        let acquire = || (registry.acquire)(&extent, mode);
        let mut ticket = acquire();
        // A dropped import whose deleter was put off may hold a read-only export, and so a borrow.
        if ticket == Registry::REFUSED
            && let Some(label) = LABELS.get(tensor.device().device_type())
        {
            py.detach(label.release_imports);
            ticket = acquire();
        }
        match ticket {
            Registry::REFUSED => Err(conflict(py, tensor, mode).into()),
            ticket => Ok(Some(Self {
                registry,
                extent,
                ticket,
            })),
        }
    }
}

impl Drop for Borrow {
    #[inline]
    fn drop(&mut self) {
        (self.registry.release)(&self.extent, self.ticket);
    }
}

/// Gives up the exclusive borrow that covers `tensor`, of an argument that goes back to Python.
/// If it goes back read-only, a shared borrow takes its place.
///
/// # Safety
/// The caller holds the only buffer that this borrow stands for, and Rust never writes it again.
pub(super) unsafe fn hand_back(
    py: Python<'_>,
    tensor: &ManagedTensor,
    access: Access,
) -> PyResult<()> {
    if let Some(extent) = Extent::of(tensor) {
        (Registry::get(py)?.hand_back)(&extent, access == Access::Read);
    }
    Ok(())
}

#[cold]
fn conflict(py: Python<'_>, tensor: &ManagedTensor, mode: Mode) -> Error {
    let (purpose, reason) = match mode {
        Mode::EXCLUSIVE => (
            "writing",
            "it overlaps memory that is already borrowed, by another argument, a running call, \
             or a buffer or read-only export that is still alive",
        ),
        _ => (
            "reading",
            "it overlaps memory that is already borrowed for writing",
        ),
    };
    // Nothing tells a buffer on a lost thread's stack from one that the child can still reach.
    let after_fork = match Registry::is_inherited(py) {
        true => {
            ". In a forked child, what the parent's other threads had borrowed stays so; pass a copy"
        }
        false => "",
    };
    let (dtype, shape, device) = (tensor.dtype(), tensor.shape(), tensor.device());
    Error::access(
        format_args!("borrow {dtype}{shape:?} on {device} for {purpose}"),
        format_args!("{reason}{after_fork}"),
    )
}
