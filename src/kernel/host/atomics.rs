//! Gives each thread a copy of the atomic arrays to itself, and joins the copies.

use std::sync::Mutex;

use super::element::combine;
use crate::compute::host::Register;
use crate::compute::ir::{BinaryOp, Type};
use crate::device::staged::host_vec;
use crate::error::Result;
use crate::kernel::signature::identity;
use crate::process::lock;
use crate::simd::CACHE_LINE;

/// A contiguous array that is not empty.
pub(super) struct Shared {
    pub(super) slot: usize,
    pub(super) first: *mut u8,
    pub(super) len: usize,
    pub(super) ty: Type,
    pub(super) op: BinaryOp,
}

/// A copy of each array, which starts as the operation's identity. `None` stands for the originals.
type Replica = Option<Vec<Vec<u64>>>;

pub(super) struct Copies {
    arrays: Vec<Shared>,
    idle: Mutex<Vec<Replica>>,
}

/// One thread's hold on a copy.
pub(super) struct Lease<'a>(&'a Copies, Replica);

impl Copies {
    pub(super) fn new(arrays: Vec<Shared>) -> Self {
        Self {
            arrays,
            idle: Mutex::new(vec![None]),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.arrays
            .iter()
            .map(|array| array.len * array.ty.size())
            .sum()
    }

    pub(super) fn lease(&self) -> Result<Lease<'_>> {
        let idle = if self.arrays.is_empty() {
            Some(None)
        } else {
            lock(&self.idle).pop()
        };
        let fresh = || {
            self.arrays
                .iter()
                .map(Shared::identities)
                .collect::<Result<_>>()
                .map(Some)
        };
        Ok(Lease(self, idle.map_or_else(fresh, Ok)?))
    }

    /// # Safety
    /// The arrays are initialised, aligned and exclusive to the caller.
    pub(super) unsafe fn join(&self) {
        for copy in lock(&self.idle).iter().flatten() {
            for (array, words) in self.arrays.iter().zip(copy) {
                let join = match array.ty {
                    Type::I32 => join::<i32>,
                    Type::U32 => join::<u32>,
                    Type::F32 => join::<f32>,
                    Type::I64 => join::<i64>,
                    Type::U64 => join::<u64>,
                    _ => join::<f64>,
                };
                // SAFETY: the caller's promise, and that is the array's type.
                unsafe { join(array, words) };
            }
        }
    }
}

/// # Safety
/// As for [`Copies::join`], and `array` holds `R`s.
unsafe fn join<R: Register + bytemuck::Pod>(array: &Shared, words: &[u64]) {
    // SAFETY: the caller's promise.
    let totals = unsafe { std::slice::from_raw_parts_mut(array.first.cast::<R>(), array.len) };
    for (total, &part) in totals.iter_mut().zip(bytemuck::cast_slice(words)) {
        *total = combine(array.op, *total, part);
    }
}

impl Shared {
    fn identities(&self) -> Result<Vec<u64>> {
        let (ty, bits) = (self.ty, identity(self.op, self.ty));
        // A line at the end keeps it from sharing one with the next copy.
        let len = (self.len * ty.size() + CACHE_LINE).div_ceil(size_of::<u64>());
        let mut words = host_vec(len)?;
        words.resize(
            len,
            if ty.size() == 4 {
                bits | bits << 32
            } else {
                bits
            },
        );
        Ok(words)
    }
}

impl Lease<'_> {
    /// The slots that it has somewhere other than the original, and where.
    pub(super) fn places(&mut self) -> impl Iterator<Item = (usize, *mut u8)> {
        let pairs = self.0.arrays.iter().zip(self.1.iter_mut().flatten());
        pairs.map(|(array, words)| (array.slot, words.as_mut_ptr().cast()))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if !self.0.arrays.is_empty() {
            lock(&self.0.idle).push(self.1.take());
        }
    }
}
