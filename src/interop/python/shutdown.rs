//! Keeps producers' deleters from running while the interpreter shuts down.
//!
//! A deleter usually takes the GIL. Once finalisation has begun that ends or hangs the calling
//! thread, and later it reaches freed state. Asking `Py_IsInitialized` is not enough, because a
//! thread may already be waiting for the GIL, so an `atexit` hook shuts a gate and lets those
//! threads through first.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::process::PerProcess;

static HOOKED: AtomicBool = AtomicBool::new(false);
const SHUT: usize = 1 << (usize::BITS - 1);

/// A deleter that is stuck must not keep the process alive.
const PATIENCE: Duration = Duration::from_secs(5);

/// The number of deleters that are running, and the bit [`SHUT`]. A forked child starts afresh,
/// since it does not have its parent's threads.
#[inline]
fn gate() -> &'static AtomicUsize {
    static GATE: PerProcess<AtomicUsize> = PerProcess::new();
    GATE.get_or_init(AtomicUsize::default)
}

/// Registers the hook, once.
#[inline]
pub(super) fn watch(py: Python<'_>) -> PyResult<()> {
    if HOOKED.load(Ordering::Relaxed) {
        Ok(())
    } else {
        register(py)
    }
}

#[cold]
fn register(py: Python<'_>) -> PyResult<()> {
    py.import("atexit")?
        .call_method1("register", (wrap_pyfunction!(shut_gate, py)?,))?;
    HOOKED.store(true, Ordering::Relaxed);
    Ok(())
}

#[pyfunction]
fn shut_gate(py: Python<'_>) {
    gate().fetch_or(SHUT, Ordering::AcqRel);
    let started = Instant::now();
    py.detach(|| {
        while gate().load(Ordering::Acquire) != SHUT && started.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
    });
}

/// Drops a value that may call into Python, or leaks it if the interpreter is shutting down.
#[inline]
pub(super) fn drop_or_leak<V>(value: &mut Option<V>) {
    let gate = gate();
    let is_open = gate.fetch_add(1, Ordering::AcqRel) & SHUT == 0;
    // A hook that was registered by another `atexit` function never runs.
    // SAFETY: it may be called at any time, on any thread.
    if is_open && unsafe { pyo3::ffi::Py_IsInitialized() } != 0 {
        *value = None;
    } else {
        std::mem::forget(value.take());
    }
    gate.fetch_sub(1, Ordering::AcqRel);
}
