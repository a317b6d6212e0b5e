//! The process's one table of borrows.
//!
//! Each extension has its own copy of this crate, perhaps of another version. The first to need
//! the table publishes C functions for it in `sys`, and all of them call those. So [`Registry`],
//! [`Mode`] and [`Extent`] are an ABI: a new function goes in a new capsule beside this one.

use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::super::once::Once;
use super::extent::Extent;
use super::ranges::Ranges;
use crate::process;

const ATTRIBUTE: &str = "_devbuf_borrows_v1";
const CAPSULE_NAME: &CStr = c"sys._devbuf_borrows_v1";

/// How a range is borrowed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Mode(u32);

impl Mode {
    pub(super) const SHARED: Self = Self(0);
    pub(super) const EXCLUSIVE: Self = Self(1);
    pub(super) const SHARED_UNCHECKED: Self = Self(2);
}

/// None of these needs the GIL or calls out.
#[repr(C)]
pub(super) struct Registry {
    /// Gives a ticket, or [`Registry::REFUSED`].
    pub(super) acquire: extern "C" fn(&Extent, Mode) -> u64,
    /// Does nothing for a borrow that has already ended.
    pub(super) release: extern "C" fn(&Extent, u64),
    /// Ends the exclusive borrow that overlaps the extent, or makes it a shared one.
    pub(super) hand_back: extern "C" fn(&Extent, bool),
}

impl Registry {
    pub(super) const REFUSED: u64 = 0;

    #[inline]
    pub(super) fn get(py: Python<'_>) -> PyResult<&'static Self> {
        Self::in_use(py).map(|&(registry, _)| registry)
    }

    /// Whether the table came from a parent, with the borrows of threads that are now gone.
    pub(super) fn is_inherited(py: Python<'_>) -> bool {
        Self::in_use(py).is_ok_and(|&(_, process)| process != std::process::id())
    }

    /// The table, and the process in which this extension found it.
    #[inline]
    fn in_use(py: Python<'_>) -> PyResult<&'static (&'static Self, u32)> {
        static IN_USE: Once<(&'static Registry, u32)> = Once::new();
        IN_USE.get_or_make(py, || Ok((Self::find_or_publish(py)?, std::process::id())))
    }

    #[cold]
    fn find_or_publish(py: Python<'_>) -> PyResult<&'static Self> {
        static OURS: Registry = Registry {
            acquire,
            release,
            hand_back,
        };
        #[cfg(unix)]
        lock_across_forks()?;
        // SAFETY: the table is static, and Python never unloads an extension.
        let ours =
            unsafe { PyCapsule::new_with_pointer(py, NonNull::from(&OURS).cast(), CAPSULE_NAME) }?;
        let first = py
            .import("sys")?
            .dict()
            .call_method1("setdefault", (ATTRIBUTE, ours))?;
        let table = first
            .cast::<PyCapsule>()?
            .pointer_checked(Some(CAPSULE_NAME))?;
        // SAFETY: a capsule of that name holds some extension's `OURS`.
        Ok(unsafe { table.cast().as_ref() })
    }
}

struct Borrows {
    shared: Ranges,
    exclusive: Ranges,
    last_ticket: u64,
}

fn borrows() -> MutexGuard<'static, Borrows> {
    static BORROWS: Mutex<Borrows> = Mutex::new(Borrows {
        shared: Ranges::new(),
        exclusive: Ranges::new(),
        last_ticket: 0,
    });
    process::lock(&BORROWS)
}

/// A child needs the table, for the buffers that it inherits, so it must not be forked mid-change.
#[cfg(unix)]
fn lock_across_forks() -> PyResult<()> {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::atomic::{AtomicBool, Ordering};

    type Guard = ManuallyDrop<MutexGuard<'static, Borrows>>;
    thread_local!(static HELD: Cell<Option<Guard>> = const { Cell::new(None) });

    extern "C" fn lock() {
        HELD.set(Some(ManuallyDrop::new(borrows())));
    }
    extern "C" fn unlock() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if IS_REGISTERED.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    // SAFETY: the handlers only lock and unlock a mutex, on the thread that forks.
    if unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)) } != 0 {
        IS_REGISTERED.store(false, Ordering::Relaxed);
        return Err(pyo3::exceptions::PyMemoryError::new_err(
            "cannot register a fork handler",
        ));
    }
    Ok(())
}

extern "C" fn acquire(extent: &Extent, mode: Mode) -> u64 {
    let Borrows {
        shared,
        exclusive,
        last_ticket,
    } = &mut *borrows();
    let meets_writer = mode != Mode::SHARED_UNCHECKED && exclusive.overlapping(extent).is_some();
    if meets_writer || (mode == Mode::EXCLUSIVE && shared.overlapping(extent).is_some()) {
        return Registry::REFUSED;
    }
    *last_ticket += 1;
    let ranges = if mode == Mode::EXCLUSIVE {
        exclusive
    } else {
        shared
    };
    ranges.insert(extent, *last_ticket);
    *last_ticket
}

extern "C" fn release(extent: &Extent, ticket: u64) {
    let mut borrows = borrows();
    if !borrows.shared.remove(extent, ticket) {
        borrows.exclusive.remove(extent, ticket);
    }
}

extern "C" fn hand_back(extent: &Extent, keep_shared: bool) {
    let mut borrows = borrows();
    if let Some((held, ticket)) = borrows.exclusive.overlapping(extent) {
        borrows.exclusive.remove(&held, ticket);
        if keep_shared {
            borrows.shared.insert(&held, ticket);
        }
    }
}
