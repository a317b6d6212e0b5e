//! Shows the user which kernels a piece of code runs.

use std::cell::RefCell;
use std::fmt;

thread_local! {
    /// What each open [`trace`] on this thread has seen, from the outermost.
    static TRACES: RefCell<Vec<Vec<KernelUse>>> = const { RefCell::new(Vec::new()) };
}

/// One map or reduction that ran as a generated kernel. It prints as its source.
#[derive(Clone, Debug)]
pub struct KernelUse {
    source: String,
    was_compiled: bool,
}

impl KernelUse {
    /// The complete CUDA C++ or OpenCL C. It is for reading, and may change in any release.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether this use compiled the kernel, and did not find it in the device's cache.
    pub fn was_compiled(&self) -> bool {
        self.was_compiled
    }
}

impl fmt::Display for KernelUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

/// Runs `work`, and lists the generated kernels that it used on this thread, in order.
///
/// A kernel that fails to compile is listed too. The CPU generates none.
///
/// ```
/// use devbuf::compute::kernel::trace;
/// use devbuf::prelude::*;
///
/// fn explain<D: Backend>(x: &Buffer<f32, D>) -> Result<Buffer<f32, D>> {
///     let (result, kernels) = trace(|| x.map(|x| x * 2.0 + 1.0));
///     for kernel in kernels {
///         println!("{kernel}");
///     }
///     result
/// }
/// ```
pub fn trace<R>(work: impl FnOnce() -> R) -> (R, Vec<KernelUse>) {
    /// Closes the trace even if `work` panics.
    struct Open;

    impl Drop for Open {
        fn drop(&mut self) {
            TRACES.with_borrow_mut(Vec::pop);
        }
    }

    TRACES.with_borrow_mut(|traces| traces.push(Vec::new()));
    let _open = Open;
    let result = work();
    let seen = TRACES.with_borrow_mut(|traces| traces.last_mut().map(std::mem::take));
    (result, seen.unwrap_or_default())
}

/// Tells the open traces of a use. `source` is called only if there are some.
pub(crate) fn record(source: impl FnOnce() -> String, was_compiled: bool) {
    // A thread that is exiting has no trace left to tell.
    let _ = TRACES.try_with(|traces| {
        let mut traces = traces.borrow_mut();
        if !traces.is_empty() {
            let kernel = KernelUse {
                source: source(),
                was_compiled,
            };
            traces.iter_mut().for_each(|seen| seen.push(kernel.clone()));
        }
    });
}
