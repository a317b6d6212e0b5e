//! The one thing that each engine does for the family.

use std::ops::Range;

use super::{bitonic, cpu, radix};
use crate::buffer::Buffer;
use crate::compute::Compute;
use crate::error::Result;
use crate::simd::sort::Key;

/// Sorts row-major keys along their last axis.
///
/// Their `bits`, which are whole bytes and a signed number, must decide the order. Keys that are
/// equal in those are in order already.
pub(in crate::ops) fn sort_rows<K: Key, D: Compute>(
    keys: &mut Buffer<K, D>,
    bits: Range<u32>,
) -> Result<()> {
    assert!(keys.is_contiguous());
    let Some(&len @ 2..) = keys.shape().last().filter(|_| !keys.is_empty()) else {
        return Ok(());
    };
    let device = keys.device().clone();
    // SAFETY: the keys are contiguous rows of that length, on that device, and not empty.
    unsafe {
        match device.devbuf_gpu() {
            None => cpu::sort(keys, len),
            Some(gpu) if len <= bitonic::TILE => bitonic::sort(&gpu, keys, len),
            Some(gpu) => radix::sort(&gpu, keys, len, bits),
        }
    }
}
