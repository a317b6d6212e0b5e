//! Shows the user which kernels a piece of code runs.

use std::cell::RefCell;
use std::fmt;
use std::mem::ManuallyDrop;

use crate::device::DeviceId;

thread_local! {
    /// What each open [`trace`] on this thread has seen, from the outermost.
    /// It has no destructor, so that those of an exiting thread can use it.
    static TRACES: RefCell<ManuallyDrop<Vec<Vec<KernelUse>>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// One use of a generated kernel. It prints as its source.
#[derive(Clone, Debug)]
pub struct KernelUse {
    source: String,
    was_compiled: bool,
}

impl KernelUse {
    /// The complete code, such as CUDA C++ or OpenCL C. It is for reading, and may change in any release.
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
            TRACES.with_borrow_mut(|traces| {
                traces.pop();
                traces.shrink_to_fit();
            });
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
    if TRACES.with_borrow(|traces| !traces.is_empty()) {
        // `source` may be a backend's own code, which may launch or trace.
        let kernel = KernelUse {
            source: source(),
            was_compiled,
        };
        TRACES
            .with_borrow_mut(|traces| traces.iter_mut().for_each(|seen| seen.push(kernel.clone())));
    }
}

/// Tells the open traces that the CPU's code did the work of a device that is no launcher.
pub(crate) fn record_on_host(name: &str, device: DeviceId, is_staged: bool) {
    let how = match is_staged {
        true => "staged through the host",
        false => "in place",
    };
    let note = || format!("// `{name}` ran on the CPU, {how}: {device} launches no kernels.\n");
    record(note, false);
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    #[test]
    fn making_a_source_may_trace() {
        let source = || format!("{:?}", trace(|| ()).1.len());
        assert_eq!(trace(|| record(source, false)).1[0].to_string(), "0");
    }

    #[test]
    fn an_exiting_thread_may_trace() {
        struct Late(Sender<usize>);

        impl Drop for Late {
            fn drop(&mut self) {
                _ = self.0.send(trace(|| record(String::new, false)).1.len());
            }
        }

        thread_local!(static LATE: RefCell<Option<Late>> = const { RefCell::new(None) });
        let (sender, receiver) = channel();
        std::thread::spawn(|| {
            LATE.set(Some(Late(sender)));
            trace(|| ());
        });
        assert_eq!(receiver.recv(), Ok(1));
    }
}
