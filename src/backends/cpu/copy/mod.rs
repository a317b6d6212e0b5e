//! Strided copies and fills in host memory.
//!
//! A [`Plan`] reduces any pair of layouts to a batch of two-dimensional [`Plane`](plane::Plane)s, and each plane
//! goes to the loop that suits its strides. No loop touches a byte between elements, since the
//! gaps may belong to a view on another thread.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod kernels;
mod lines;
mod plan;
mod plane;
mod simd;
#[cfg(test)]
mod tests;
mod transpose;

use super::threads;
use crate::layout::Layout;
use plan::Plan;
use simd::{Portable, Simd, Stores};

/// Where a plain copy, the cheapest kind, was measured to repay the waking of a thread.
const MIN_BYTES_PER_THREAD: usize = 256 << 10;

/// An output this large overflows the caches that are much faster than memory.
const MIN_STREAMED_BYTES: usize = 4 << 20;

/// Copies every element of `src` to the same index of `dst`, on at most `threads` threads.
///
/// # Safety
///
/// The layouts have one shape and one element size, and each pointer addresses its first logical
/// element. Every source element is readable and nothing writes it during the call. Destination
/// elements are writable, and overlap neither each other, the source, nor anything in use.
/// Neither pointer need be aligned.
pub(super) unsafe fn copy(
    threads: usize,
    dst: *mut u8,
    dst_layout: &Layout,
    src: *const u8,
    src_layout: &Layout,
) {
    debug_assert_eq!(dst_layout.shape(), src_layout.shape());
    debug_assert_eq!(dst_layout.element_size(), src_layout.element_size());
    let plan = Plan::new(
        dst_layout.shape(),
        dst_layout.element_size(),
        (dst, dst_layout.strides()),
        (src, src_layout.strides().iter().copied()),
    );
    // SAFETY: the plan pairs the elements that the caller vouches for.
    unsafe { run(threads, plan) }
}

/// Writes `pattern`, which is one element, to every element of `dst`.
///
/// # Safety
///
/// As for the destination of [`copy`].
pub(super) unsafe fn fill(threads: usize, dst: *mut u8, layout: &Layout, pattern: &[u8]) {
    assert_eq!(pattern.len(), layout.element_size());
    let plan = Plan::new(
        layout.shape(),
        pattern.len(),
        (dst, layout.strides()),
        (pattern.as_ptr(), std::iter::repeat(0)),
    );
    // SAFETY: the caller vouches for the destination, and every source element is `pattern`.
    unsafe { run(threads, plan) }
}

/// # Safety
///
/// Every plane of `plan` meets the contract of [`plane::Plane::copy`].
unsafe fn run(threads: usize, plan: Option<Plan>) {
    let Some(plan) = plan else { return };
    let stores = if plan.bytes() >= MIN_STREAMED_BYTES {
        Stores::Streamed
    } else {
        Stores::Cached
    };
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the caller's promise, and the processor has AVX2.
        return unsafe { run_with::<avx2::Avx2>(threads, &plan, stores) };
    }
    // SAFETY: the caller's promise.
    unsafe { run_with::<Portable>(threads, &plan, stores) }
}

/// # Safety
///
/// As for [`run`], on a processor that supports `V`.
unsafe fn run_with<V: Simd>(threads: usize, plan: &Plan, stores: Stores) {
    let min_slices = MIN_BYTES_PER_THREAD.div_ceil(plan.bytes() / plan.slices());
    threads::split(threads, plan.slices(), min_slices, |slices| {
        // SAFETY: the caller's promise. Each thread has slices of its own, and finishes below.
        plan.for_each_plane(slices, |plane| unsafe { plane.copy::<V>(stores) });
        if stores == Stores::Streamed {
            V::finish_streaming();
        }
    });
}
