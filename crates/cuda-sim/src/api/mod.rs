//! The exported C functions.
//!
//! They are private, so only foreign code calls them, and it promises what `cuda.h` asks: each
//! pointer is null or valid for what the function does with it. [`In`], [`Out`] and [`Text`]
//! cannot be made in Rust, and so carry that promise.

#![allow(non_snake_case)]

mod blas;
mod capture;
mod control;
mod copy;
mod device;
mod image;
mod memory;
mod module;
mod pool;
mod stream;

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use crate::caller;
use crate::config::CONFIG;
use crate::error::{Result, Status, valid};
use crate::model::Driver;

/// A pointer to an argument.
#[repr(transparent)]
struct In<T>(*const T);

impl<T: Copy> In<T> {
    fn get(&self) -> Result<T> {
        self.at(0)
    }

    fn at(&self, index: usize) -> Result<T> {
        valid(!self.0.is_null())?;
        // SAFETY: the foreign caller's promise; entry points index only within the given count.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }
}

/// A pointer to a result.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    fn set(&self, value: T) -> Result {
        self.set_with(|| Ok(value))
    }

    /// Makes the value only if there is somewhere to put it.
    fn set_with(&self, make: impl FnOnce() -> Result<T>) -> Result {
        valid(!self.0.is_null())?;
        let value = make()?;
        // SAFETY: the foreign caller's promise.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    fn set_if_wanted(&self, value: T) -> Result {
        if self.0.is_null() {
            Ok(())
        } else {
            self.set(value)
        }
    }
}

impl Out<c_void> {
    /// For a result whose type depends on another argument.
    fn of<T>(&self) -> Out<T> {
        Out(self.0.cast())
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits, and a terminator.
    fn set_text(&self, text: &str, capacity: usize) -> Result {
        valid(!self.0.is_null() && capacity > 0)?;
        let mut bytes = text.bytes().take(capacity - 1).chain([0]).enumerate();
        bytes.try_for_each(|(index, byte)| Out(self.0.wrapping_add(index)).set(byte))
    }
}

/// A C string.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> Result<&[u8]> {
        valid(!self.0.is_null())?;
        // SAFETY: the foreign caller's promise.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

/// Runs a driver function. An injected failure leaves it undone.
fn call(name: &'static str, body: impl FnOnce(&mut Driver) -> Result) -> Status {
    let mut body = Some(body);
    dispatch(name, false, &mut |driver| {
        body.take().map_or(Ok(()), |body| body(driver))
    })
}

/// Runs a function that releases or waits. It takes effect even when a failure is injected, as
/// when a real one reports an earlier error; otherwise no caller could avoid a leak.
fn cleanup_call(name: &'static str, mut body: impl FnMut(&mut Driver) -> Result) -> Status {
    dispatch(name, true, &mut body)
}

/// Aborts in a child that was forked after the first call, where a real driver fails or hangs.
fn check_process(name: &str) {
    static FIRST: OnceLock<u32> = OnceLock::new();
    if *FIRST.get_or_init(std::process::id) != std::process::id() {
        eprintln!("cuda-sim: violation: {name} was called in a forked child");
        std::process::abort();
    }
}

fn dispatch(
    name: &'static str,
    always_runs: bool,
    body: &mut dyn FnMut(&mut Driver) -> Result,
) -> Status {
    check_process(name);
    if caller::with(|thread| std::mem::replace(&mut thread.inside_driver, true)) {
        eprintln!("cuda-sim: violation: {name} was called from a host function");
        std::process::abort();
    }
    let mut driver = Driver::lock();
    let next_index = driver.call_indices.len();
    let index = *driver.call_indices.entry(name).or_insert(next_index);
    let injected = caller::with(|thread| thread.count_call(name, index));
    let result = if injected.is_some() && !always_runs {
        Ok(())
    } else if driver.initialised || matches!(name, "cuInit" | "cuDriverGetVersion") {
        let allowed = driver.captures.check_call(name);
        allowed.and_then(|()| body(&mut driver))
    } else {
        Err(Status::NOT_INITIALIZED.into())
    };
    let failure = result
        .err()
        .map(|error| driver.report(error.within(name), caller::current()));
    let status = injected.or(failure).unwrap_or(Status::SUCCESS);
    if CONFIG.trace {
        eprintln!(
            "cuda-sim: thread {}: {name} -> {}",
            caller::current().id,
            status.0
        );
    }
    caller::with(|thread| thread.inside_driver = false);
    status
}
