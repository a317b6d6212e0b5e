//! Copies between an array and linear memory.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{CUDA_MEMCPY3D, CUarray, CUmemorytype, CUstream};

use super::array::Array;
use crate::cuda::driver;
use crate::cuda::queue::Queue;
use crate::cuda::transfer::Place;
use crate::device::Access;
use crate::error::Result;
use crate::image::Pitch;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    ToArray,
    FromArray,
}

impl Direction {
    /// What is done to the array, and to the linear memory.
    fn accesses(self) -> (Access, Access) {
        match self {
            Self::ToArray => (Access::Write, Access::Read),
            Self::FromArray => (Access::Read, Access::Write),
        }
    }
}

/// Whole rows of an array.
pub(super) struct Part {
    pub(super) slices: Range<usize>,
    pub(super) rows: Range<usize>,
}

/// Host or device memory, in rows.
pub(super) struct Linear(End);

/// One side of a `CUDA_MEMCPY3D`.
struct End {
    kind: CUmemorytype,
    host: *mut c_void,
    device: u64,
    array: CUarray,
    y: usize,
    z: usize,
    row_bytes: usize,
    slice_rows: usize,
}

impl End {
    fn blank(kind: CUmemorytype) -> Self {
        let (host, array) = (ptr::null_mut(), ptr::null_mut());
        Self {
            kind,
            host,
            device: 0,
            array,
            y: 0,
            z: 0,
            row_bytes: 0,
            slice_rows: 0,
        }
    }

    fn pitched(kind: CUmemorytype, pitch: Pitch) -> Self {
        Self {
            row_bytes: pitch.row_bytes(),
            slice_rows: pitch.slice_rows(),
            ..Self::blank(kind)
        }
    }
}

impl Linear {
    fn host(host: *mut c_void, pitch: Pitch) -> Self {
        Self(End {
            host,
            ..End::pitched(CUmemorytype::CU_MEMORYTYPE_HOST, pitch)
        })
    }

    pub(super) fn device(device: u64, pitch: Pitch) -> Self {
        Self(End {
            device,
            ..End::pitched(CUmemorytype::CU_MEMORYTYPE_DEVICE, pitch)
        })
    }
}

impl Array {
    fn whole(&self) -> Part {
        Part {
            slices: 0..self.descriptor.depth(),
            rows: 0..self.descriptor.height(),
        }
    }

    /// Copies all the pixels, and waits.
    ///
    /// # Safety
    /// `host` is as long as the array, and the caller may access it as `direction` needs.
    pub(super) unsafe fn copy_host(
        &self,
        queue: &Arc<Queue>,
        direction: Direction,
        host: *mut c_void,
    ) -> Result<()> {
        let host = Linear::host(host, Pitch::packed(&self.descriptor));
        queue.complete(&[(&self.usage, direction.accesses().0)], |stream| {
            // SAFETY: the caller vouches for `host`, and `complete` outlasts the copy.
            unsafe { self.enqueue_copy(direction, self.whole(), host, stream) }
        })
    }

    /// Queues a copy of all the pixels.
    ///
    /// # Safety
    /// `buffer` has the array's context and shape, `pitch` describes it, and the caller may
    /// access it as `direction` needs.
    pub(super) unsafe fn copy_buffer(
        &self,
        queue: &Arc<Queue>,
        direction: Direction,
        buffer: Place<'_>,
        pitch: Pitch,
    ) -> Result<()> {
        let (array_access, buffer_access) = direction.accesses();
        let operands = [
            (&self.usage, array_access),
            (&buffer.storage.usage, buffer_access),
        ];
        let buffer = Linear::device(buffer.address(), pitch);
        queue.submit(&operands, |stream| {
            // SAFETY: the caller vouches for the rows, and the usages keep both sides alive.
            unsafe { self.enqueue_copy(direction, self.whole(), buffer, stream) }
        })
    }

    /// The 3D call serves every rank, because the 2D one may refuse a pitch that the driver
    /// did not choose.
    ///
    /// # Safety
    /// The array's context is current and owns `stream`. `linear` holds as many rows as `part`,
    /// and both stay valid and free of conflicting work until the copy is over.
    pub(super) unsafe fn enqueue_copy(
        &self,
        direction: Direction,
        part: Part,
        Linear(linear): Linear,
        stream: CUstream,
    ) -> Result<()> {
        let array = End {
            array: self.raw,
            y: part.rows.start,
            z: part.slices.start,
            ..End::blank(CUmemorytype::CU_MEMORYTYPE_ARRAY)
        };
        let (source, target, operation) = match direction {
            Direction::ToArray => (linear, array, "copy to a CUDA array"),
            Direction::FromArray => (array, linear, "copy from a CUDA array"),
        };
        let copy = CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: source.y,
            srcZ: source.z,
            srcLOD: 0,
            srcMemoryType: source.kind,
            srcHost: source.host,
            srcDevice: source.device,
            srcArray: source.array,
            reserved0: ptr::null_mut(),
            srcPitch: source.row_bytes,
            srcHeight: source.slice_rows,
            dstXInBytes: 0,
            dstY: target.y,
            dstZ: target.z,
            dstLOD: 0,
            dstMemoryType: target.kind,
            dstHost: target.host,
            dstDevice: target.device,
            dstArray: target.array,
            reserved1: ptr::null_mut(),
            dstPitch: target.row_bytes,
            dstHeight: target.slice_rows,
            WidthInBytes: Pitch::packed(&self.descriptor).row_bytes(),
            Height: part.rows.len(),
            Depth: part.slices.len(),
        };
        // SAFETY: the caller's contract.
        unsafe { driver::cuMemcpy3DAsync_v2(&copy, stream) }.check(operation)
    }
}
