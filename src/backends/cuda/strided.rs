//! Copies and fills of any layout, by the kernels of `strided.cu`.
//!
//! Their PTX is embedded, so that nothing but compiling source needs NVRTC.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::driver;
use super::launch::Launch;
use super::library::Function;
use super::queue::Queue;
use super::transfer::{self, Place};
use crate::device::Access;
use crate::error::Result;
use crate::layout::{MAX_RANK, collapse};

const WIDEST_WORD: u64 = 16;
/// The size of a fill kernel's `Pattern`.
const PATTERN_BYTES: usize = 256;
const BLOCK_THREADS: usize = 256;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Axis {
    len: u64,
    target_stride: i64,
    source_stride: i64,
}

/// The kernels' `Walk`. Every axis but the first has two or more steps and the words
/// number below 2^63, so the axes always fit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Walk {
    words: u64,
    rank: u64,
    axes: [Axis; MAX_RANK],
}

impl Walk {
    /// Moves `run` adjacent bytes at each step of `axes`, whose strides are in bytes,
    /// in the widest words that divide every address. Gives the word size's logarithm too.
    fn new(mut axes: SmallVec<[Axis; 4]>, mut run: u64, addresses: u64) -> (Self, usize) {
        // Neighbouring threads should write neighbouring words.
        axes.sort_unstable_by_key(|axis| axis.target_stride.unsigned_abs());
        let mut outer = axes.as_slice();
        while let [axis, rest @ ..] = outer
            && [axis.target_stride, axis.source_stride] == [run as i64; 2]
        {
            run *= axis.len;
            outer = rest;
        }
        let strides = outer.iter().fold(0, |bits, axis| {
            bits | axis.target_stride | axis.source_stride
        });
        let shift = (addresses | run | strides as u64 | WIDEST_WORD).trailing_zeros();
        let within_run = Axis {
            len: run >> shift,
            target_stride: 1,
            source_stride: 1,
        };
        let between_runs = outer.iter().map(|axis| Axis {
            len: axis.len,
            target_stride: axis.target_stride >> shift,
            source_stride: axis.source_stride >> shift,
        });
        let mut walk = Self {
            words: 1,
            ..Self::zeroed()
        };
        for axis in (within_run.len > 1)
            .then_some(within_run)
            .into_iter()
            .chain(between_runs)
        {
            walk.axes[walk.rank as usize] = axis;
            walk.rank += 1;
            walk.words *= axis.len;
        }
        (walk, shift as usize)
    }

    fn launch<'a>(&self, queue: &'a Arc<Queue>, function: &'a Function) -> Launch<'a> {
        let most = queue.context.info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
        let blocks = (self.words as usize).div_ceil(BLOCK_THREADS).min(most);
        Launch::new(queue, function, blocks, BLOCK_THREADS)
    }
}

/// The merged axes of both places, with strides in bytes. With no source, its strides are 0.
fn byte_axes(target: Place<'_>, source: Option<Place<'_>>) -> SmallVec<[Axis; 4]> {
    let merged = collapse(&[target.layout, source.unwrap_or(target).layout]);
    let size = target.layout.element_size() as i64;
    (merged.shape.iter().enumerate())
        .map(|(axis, &len)| Axis {
            len: len as u64,
            target_stride: merged.strides[0][axis] as i64 * size,
            source_stride: source.map_or(0, |_| merged.strides[1][axis] as i64 * size),
        })
        .collect()
}

/// # Safety
/// As [`Device::copy`](crate::device::Device::copy).
pub(super) unsafe fn copy(queue: &Arc<Queue>, target: Place<'_>, source: Place<'_>) -> Result<()> {
    if target.layout.is_contiguous() && source.layout.is_contiguous() {
        // SAFETY: the caller's contract, and both are contiguous.
        return unsafe { transfer::copy_contiguous(queue, target, source) };
    }
    let run = target.layout.element_size() as u64;
    let (walk, word) = Walk::new(
        byte_axes(target, Some(source)),
        run,
        target.address() | source.address(),
    );
    let mut launch = walk.launch(queue, &queue.context.library.strided()?.copy[word]);
    launch.push_place(target, Access::Write);
    launch.push_place(source, Access::Read);
    launch.push_bytes(bytemuck::bytes_of(&walk));
    // SAFETY: the walk visits exactly the elements of both, in aligned words.
    unsafe { launch.run() }
}

/// # Safety
/// As [`Device::fill`](crate::device::Device::fill).
pub(super) unsafe fn fill(queue: &Arc<Queue>, target: Place<'_>, pattern: &[u8]) -> Result<()> {
    if let Some(unit) = memset_unit(target, pattern) {
        // SAFETY: the caller's contract, and the unit suits the target.
        return unsafe { memset(queue, target, unit) };
    }
    let kernels = queue.context.library.strided()?;
    // The pattern travels as a kernel argument, so a long one goes piece by piece.
    for (index, piece) in pattern.chunks(PATTERN_BYTES).enumerate() {
        let address = target.address() + (index * PATTERN_BYTES) as u64;
        let (walk, word) = Walk::new(byte_axes(target, None), piece.len() as u64, address);
        let mut padded = [0; PATTERN_BYTES];
        padded[..piece.len()].copy_from_slice(piece);
        let mut launch = walk.launch(queue, &kernels.fill[word]);
        launch.touch(&target.queue.context, &target.storage.usage, Access::Write);
        launch.push_bytes(&address.to_ne_bytes());
        launch.push_bytes(&padded);
        launch.push_bytes(bytemuck::bytes_of(&walk));
        // SAFETY: the walk visits exactly this piece of each element, in aligned words.
        unsafe { launch.run() }?;
    }
    Ok(())
}

/// The 1, 2 or 4 bytes that the driver can repeat to fill `target`, if there are any.
fn memset_unit<'a>(target: Place<'_>, pattern: &'a [u8]) -> Option<&'a [u8]> {
    let units = [1, 2, 4]
        .into_iter()
        .filter(|_| target.layout.is_contiguous());
    units.filter_map(|size| pattern.get(..size)).find(|unit| {
        target.address().is_multiple_of(unit.len() as u64)
            && pattern.chunks(unit.len()).all(|chunk| chunk == *unit)
    })
}

/// # Safety
/// The caller may write `target`, and `unit` is from [`memset_unit`].
unsafe fn memset(queue: &Arc<Queue>, target: Place<'_>, unit: &[u8]) -> Result<()> {
    let (address, count) = (target.address(), target.layout.byte_len() / unit.len());
    queue.submit(&[(&target.storage.usage, Access::Write)], |stream| {
        // SAFETY: the target is contiguous, aligned to the unit and `count` units long.
        let status = unsafe {
            match *unit {
                [a, b, c, d] => driver::cuMemsetD32Async(
                    address,
                    u32::from_ne_bytes([a, b, c, d]),
                    count,
                    stream,
                ),
                [a, b] => {
                    driver::cuMemsetD16Async(address, u16::from_ne_bytes([a, b]), count, stream)
                }
                _ => driver::cuMemsetD8Async(address, unit[0], count, stream),
            }
        };
        status.check("fill CUDA memory")
    })
}
