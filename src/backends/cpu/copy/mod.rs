//! Strided copies and fills in host memory, which also pack and unpack the engine's tiles.
//!
//! A [`Route`] reduces any pair of layouts to a batch of two-dimensional planes, and each plane goes
//! to the loop that suits its strides. No loop touches a byte between elements, since the gaps may
//! belong to a view on another thread.

mod lines;
mod loops;
mod method;
mod pixels;
mod plane;
mod route;
mod shuffle;
mod squares;
mod staging;
#[cfg(test)]
mod tests;

pub(super) use route::{FixedRoute, Route};

use super::threads::{self, Address};
use crate::layout::Layout;
#[cfg(feature = "ops")]
use crate::layout::nest::{Axis, Nest, Pair};
use crate::simd::{self, Distance, Isa};
use plane::Stores;

/// Copies every element of `source` to the same index of `target`, on at most `threads` threads.
/// With no source layout, `source` is one element, which is repeated.
///
/// # Safety
/// The layouts have one shape and one element size, and each pointer addresses its first logical
/// element. Every source element is readable and nothing writes it during the call. The target's
/// elements are writable, and overlap neither each other, the source, nor anything in use.
/// Neither pointer need be aligned.
pub(super) unsafe fn copy(
    threads: usize,
    (target, target_layout): (*mut u8, &Layout),
    (source, source_layout): (*const u8, Option<&Layout>),
) {
    if target_layout.is_empty() {
        return;
    }
    let route = Route::new(
        Isa::best(),
        target_layout.copy_nest(source_layout),
        target_layout.element_size(),
    );
    let distance = Distance::of_output(route.bytes());
    let route = route.with_far_source(distance == Distance::Far);
    let stores = match distance.streams() {
        true => Stores::Streamed,
        false => Stores::Cached,
    };
    // SAFETY: the route pairs the elements that the caller vouches for.
    unsafe { share(threads, &route, target, source, stores) }
}

/// Copies the elements of `size` bytes that `axes` pair, on this thread and through the cache.
///
/// # Safety
/// As for [`copy`], with strides in bytes. No axis is empty.
#[cfg(feature = "ops")]
pub(crate) unsafe fn copy_along(
    isa: Isa,
    axes: [Axis<Pair>; 2],
    size: usize,
    target: *mut u8,
    source: *const u8,
) {
    let route = Route::new(isa, Nest::of_copy(axes), size);
    // SAFETY: the caller's promise.
    unsafe { route.prepare().copy(target, source) }
}

/// # Safety
/// The pointers are as for [`Route::copy_slices`].
unsafe fn share(threads: usize, route: &Route, target: *mut u8, source: *const u8, stores: Stores) {
    let (target, source) = (Address(target), Address(source.cast_mut()));
    let moved = route.bytes().saturating_mul(2);
    threads::split(threads, route.slices(), moved, |parts| {
        let _streaming = (stores == Stores::Streamed).then(|| simd::Streaming);
        for slices in parts {
            // SAFETY: the caller's promise. Each thread has slices of its own, and a `Streaming`.
            unsafe { route.copy_slices(target.get(), source.get(), slices, stores) };
        }
    });
}
