//! Owned references to driver objects, and the decoding of what they report.
//!
//! opencl3's own wrappers panic if a release fails, which a DLPack deleter must not.

use std::ffi::c_void;
use std::ptr;

use cl3::ext::CL_INVALID_VALUE;

use super::error::Status;
use super::fork;

macro_rules! handles {
    ($($name:ident => $release:path;)+) => {$(
        /// One reference to a driver object, or null.
        #[derive(Debug)]
        pub(super) struct $name(*mut c_void);

        // SAFETY: OpenCL calls are thread-safe, except for those that set a kernel's
        // arguments, which `Entry` makes under a lock.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl $name {
            /// # Safety
            /// `raw` is an object of this kind, and the caller gives up one reference to it.
            pub(super) unsafe fn from_raw(raw: *mut c_void) -> Self {
                Self(raw)
            }

            pub(super) fn raw(&self) -> *mut c_void {
                self.0
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                if !self.0.is_null() && !fork::is_child() {
                    // SAFETY: this value owns one reference. A failure has no remedy.
                    let _ = unsafe { $release(self.0) };
                }
            }
        }
    )+};
}

handles! {
    ContextHandle => cl3::context::release_context;
    QueueHandle => cl3::command_queue::release_command_queue;
    Mem => cl3::memory::release_mem_object;
    Event => cl3::event::release_event;
    ProgramHandle => cl3::program::release_program;
    KernelHandle => cl3::kernel::release_kernel;
}

impl Default for Mem {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}

/// Decodes the number that a `get_*_data` call returned.
pub(super) fn query<T: bytemuck::Pod>(answer: Status<Vec<u8>>) -> Status<T> {
    bytemuck::try_pod_read_unaligned(&answer?).map_err(|_| CL_INVALID_VALUE)
}

/// Decodes a list of numbers.
pub(super) fn query_list(answer: Status<Vec<u8>>) -> Status<Vec<usize>> {
    let bytes = answer?;
    let words = bytes.chunks_exact(size_of::<usize>());
    Ok(words.map(bytemuck::pod_read_unaligned).collect())
}

/// Decodes a handle or an address.
pub(super) fn query_pointer(answer: Status<Vec<u8>>) -> Status<*mut c_void> {
    query(answer).map(ptr::with_exposed_provenance_mut)
}

/// Decodes a C string.
pub(super) fn query_text(answer: Status<Vec<u8>>) -> Status<String> {
    let bytes = answer?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_end_matches('\0').trim().to_owned())
}
