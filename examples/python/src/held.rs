//! Keeping an argument, and so its borrow, beyond the call.

use std::thread;
use std::time::Duration;

use devbuf::prelude::*;
use pyo3::prelude::*;

/// Keeps an argument alive and borrowed.
#[pyclass(module = "devbuf_demo")]
pub struct Held(Option<AnyBuffer>);

#[pymethods]
impl Held {
    /// Gives the argument to a new Rust thread, which drops it after a pause.
    fn release_on_thread(&mut self, milliseconds: u64) {
        let buffer = self.0.take();
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(milliseconds));
            drop(buffer);
        });
    }
}

/// Borrows x for reading until the result is freed.
#[pyfunction]
pub fn hold(x: SharedBuffer<f32, Cpu>) -> Held {
    Held(Some(x.into()))
}

/// Borrows x for writing until the result is freed.
#[pyfunction]
pub fn hold_mut(x: Buffer<f32, Cpu>) -> Held {
    Held(Some(x.into()))
}
