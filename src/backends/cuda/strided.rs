//! Copies and fills of any layout, by the kernels of `strided.cu`.
//!
//! Their PTX is embedded, so that nothing but compiling source needs NVRTC.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::driver;
use super::launch::Launch;
use super::library::Function;
use super::queue::Queue;
use super::transfer::{self, Place};
use crate::device::Access;
use crate::error::Result;
use crate::layout::MAX_RANK;
use crate::layout::nest::{Axis, Nest, Pair, SOURCE, TARGET};

const WIDEST_WORD: usize = 16;
/// The size of a fill kernel's `Pattern`.
const PATTERN_BYTES: usize = 256;
const BLOCK_THREADS: usize = 256;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;

/// The kernels' `Walk`. Every axis but the first has two or more steps and the words
/// number below 2^63, so the axes always fit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Walk {
    words: u64,
    rank: u64,
    /// A length, the target's stride and the source's, in words.
    axes: [[i64; 3]; MAX_RANK],
}

impl Walk {
    /// Moves `size` adjacent bytes at each position of `nest`, in the widest words that divide
    /// every address. Gives the word size's logarithm too.
    fn new(nest: Nest<Pair>, size: usize, addresses: u64) -> (Self, usize) {
        let (axes, word) = nest.in_words(size, addresses as usize | WIDEST_WORD);
        let mut walk = Self {
            words: 1,
            rank: axes.len() as u64,
            ..Self::zeroed()
        };
        for (field, Axis { len, strides }) in walk.axes.iter_mut().zip(axes) {
            let [target, source] = strides.map(|bytes| (bytes / word as isize) as i64);
            *field = [len as i64, target, source];
            walk.words *= len as u64;
        }
        (walk, word.ilog2() as usize)
    }

    fn launch<'a>(&self, queue: &'a Arc<Queue>, function: &'a Function) -> Launch<'a> {
        let most = queue.context.info.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
        let blocks = (self.words as usize).div_ceil(BLOCK_THREADS).min(most);
        Launch::new(queue, function, blocks, BLOCK_THREADS)
    }
}

/// # Safety
/// As [`Device::copy`](crate::device::Device::copy).
pub(super) unsafe fn copy(queue: &Arc<Queue>, target: Place<'_>, source: Place<'_>) -> Result<()> {
    if target.layout.is_contiguous() && source.layout.is_contiguous() {
        // SAFETY: the caller's contract, and both are contiguous.
        return unsafe { transfer::copy_contiguous(queue, target, source) };
    }
    let nest = target.layout.copy_nest(Some(source.layout));
    let to = target
        .address()
        .wrapping_add_signed(nest.origin[TARGET] as i64);
    let from = source
        .address()
        .wrapping_add_signed(nest.origin[SOURCE] as i64);
    let (walk, word) = Walk::new(nest, target.layout.element_size(), to | from);
    let mut launch = walk.launch(queue, &queue.context.library.strided()?.copy[word]);
    for (place, access, address) in [(target, Access::Write, to), (source, Access::Read, from)] {
        launch.touch(&place.queue.context, &place.storage.usage, access);
        launch.push_bytes(&address.to_ne_bytes());
    }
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
    let nest = target.layout.copy_nest(None);
    let first = target
        .address()
        .wrapping_add_signed(nest.origin[TARGET] as i64);
    // The pattern travels as a kernel argument, so a long one goes piece by piece.
    for (index, piece) in pattern.chunks(PATTERN_BYTES).enumerate() {
        let address = first + (index * PATTERN_BYTES) as u64;
        let (walk, word) = Walk::new(nest.clone(), piece.len(), address);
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
