//! Copies and fills of any layout, element size and alignment, on the device.

use std::fmt::Write;

use cl3::command_queue::enqueue_fill_buffer;
use cl3::ext as cl;
use smallvec::SmallVec;

use super::fork;
use super::queue::Queue;
use super::storage::{Storage, allocation_error, create};
use super::submit::Arg;
use crate::device::{Access, Layout};
use crate::error::Result;
use crate::layout::nest::{Axis, Pair, SOURCE, TARGET};

/// The types that the kernel moves, by the logarithm of their size.
const UNITS: [&str; 5] = ["uchar", "ushort", "uint", "uint2", "uint4"];
/// Ranks are rounded up to a multiple of this, so that few programs are needed.
const RANK_STEP: usize = 4;
const GROUP_SIZE: usize = 256;
/// For tiles that would leave most of a full group idle.
const SMALL_GROUP_SIZE: usize = 32;
/// The most bytes in one fill, and work-items in one launch: some drivers count them in
/// 31 or 32 bits. Unit tests lower it, to split small buffers.
const COMMAND_SIZE: usize = if cfg!(test) { 1 << 12 } else { 1 << 30 };

/// # Safety
/// As [`Device::copy`](crate::device::Device::copy), in `queue`'s context.
pub(super) unsafe fn copy(
    queue: &Queue,
    (target, to): (&Storage, &Layout),
    (source, from): (&Storage, &Layout),
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { run(queue, (target, to), (source, Some(from))) }
}

/// # Safety
/// As [`Device::fill`](crate::device::Device::fill).
pub(super) unsafe fn fill(
    queue: &Queue,
    target: &Storage,
    layout: &Layout,
    pattern: &[u8],
) -> Result<()> {
    let (operation, span) = ("fill OpenCL memory", layout.span());

    // The driver fills a range with a pattern whose size is a power of two and divides it.
    let aligned: usize = 1 << (span.start | pattern.len() | target.alignment()).trailing_zeros();
    let period = &pattern[..aligned];
    if span.len() == layout.byte_len() && pattern.chunks(aligned).all(|part| part == period) {
        for start in span.clone().step_by(COMMAND_SIZE) {
            let (mem, bytes) = (target.mem(), COMMAND_SIZE.min(span.end - start));
            let period = period.as_ptr().cast();
            // SAFETY: the span has no gaps, and the driver copies the pattern before it returns.
            unsafe {
                queue.submit(operation, &[(target, Access::Write)], |queue, n, waits| {
                    enqueue_fill_buffer(queue, mem, period, aligned, start, bytes, n, waits)
                })
            }?;
        }
        return Ok(());
    }
    fork::check()?;
    let flags = cl::CL_MEM_READ_ONLY | cl::CL_MEM_COPY_HOST_PTR;
    // SAFETY: the driver only reads the pattern, before it returns.
    let mem = unsafe {
        create(
            &queue.context,
            flags,
            pattern.len(),
            pattern.as_ptr().cast_mut(),
        )
    }
    .map_err(|code| allocation_error(&queue.context, pattern.len(), code))?;
    // SAFETY: it writes the caller's elements, each from the whole pattern.
    unsafe { run(queue, (target, layout), (&mem.into(), None)) }
}

/// Without a source layout, every element comes from byte 0.
///
/// # Safety
/// Both storages are of `queue`'s context. The target's elements may be written, and the source's read.
unsafe fn run(
    queue: &Queue,
    (target, target_layout): (&Storage, &Layout),
    (source, source_layout): (&Storage, Option<&Layout>),
) -> Result<()> {
    let mut nest = target_layout.copy_nest(source_layout);
    let to = target_layout
        .offset()
        .wrapping_add_signed(nest.origin[TARGET]);
    let from = source_layout
        .map_or(0, Layout::offset)
        .wrapping_add_signed(nest.origin[SOURCE]);
    let run = nest.fold_into_element(target_layout.element_size(), usize::MAX);
    if nest.axes.is_empty() {
        // SAFETY: the caller's contract.
        return unsafe { queue.copy((target, to), (source, from), run) };
    }

    let widest = 1 << (UNITS.len() - 1);
    let (mut axes, unit) = nest.in_words(
        run,
        to | from | target.alignment() | source.alignment() | widest,
    );
    // A work-group covers a tile of two axes: the target's fastest and, of the
    // others, the source's. So both sides use whole cache lines.
    if let Some(fastest) = (1..axes.len()).min_by_key(|&index| axes[index].source().unsigned_abs())
    {
        axes.swap(1, fastest);
    }
    let rank = axes.len().next_multiple_of(RANK_STEP);
    axes.resize(
        rank,
        Axis {
            len: 1,
            strides: [0; 2],
        },
    );

    let program = queue.program(&CopyProgram { rank }, "", || source_text(rank))?;
    let entry = program.entry(&format!("copy_{}", UNITS[unit.ilog2() as usize]))?;
    let is_small = axes[0].len * axes[1].len <= GROUP_SIZE / 4;
    let group = if is_small {
        SMALL_GROUP_SIZE
    } else {
        GROUP_SIZE
    };
    let group: usize = 1 << group.min(entry.max_work_group_size()).ilog2();
    let (width, height) = tile(group, axes[0], axes[1]);
    let outer: usize = axes[2..].iter().map(|axis| axis.len).product();
    let tiles = axes[0].len.div_ceil(width) * axes[1].len.div_ceil(height) * outer;

    let mut numbers = SmallVec::<[i64; 16]>::new();
    numbers.extend([
        to as i64,
        from as i64,
        width.ilog2().into(),
        height.ilog2().into(),
    ]);
    numbers.extend(
        axes.iter()
            .flat_map(|axis| [axis.len as i64, axis.target() as i64, axis.source() as i64]),
    );
    let tiles_at_once = COMMAND_SIZE / group;
    for first in (0..tiles).step_by(tiles_at_once) {
        let (global, first) = (tiles_at_once.min(tiles - first) * group, first as u64);
        let mut args = SmallVec::<[Arg<'_>; 19]>::new();
        args.extend([
            Arg::Memory(target, Access::Write),
            Arg::Memory(source, Access::Read),
            Arg::value(&first),
        ]);
        args.extend(numbers.iter().map(Arg::value));
        // SAFETY: the arguments are those of `source_text`, whose kernel follows these axes.
        unsafe { queue.launch(&entry, &[global], Some(&[group]), &args) }?;
    }
    Ok(())
}

/// Splits a work-group, whose size is a power of two, over two axes.
fn tile(group: usize, x: Axis<Pair>, y: Axis<Pair>) -> (usize, usize) {
    let transposes = y.source() != 0 && y.source().unsigned_abs() < x.source().unsigned_abs();
    let tallest = if transposes {
        1 << (group.ilog2() / 2)
    } else {
        1
    };
    let width = (group / tallest.min(y.len.next_power_of_two())).min(x.len.next_power_of_two());
    (width, group / width)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct CopyProgram {
    rank: usize,
}

fn source_text(rank: usize) -> String {
    let (mut parameters, mut outer, mut text) = (String::new(), String::new(), String::new());
    for k in 0..rank {
        let _ = write!(parameters, ", ulong len{k}, long to{k}, long from{k}");
    }
    for k in 2..rank {
        let _ = write!(
            outer,
            "
    to += (long)(tile % len{k}) * to{k};
    from += (long)(tile % len{k}) * from{k};
    tile /= len{k};"
        );
    }
    for unit in UNITS {
        let _ = write!(
            text,
            "
kernel void copy_{unit}(global uchar *target, global const uchar *source, ulong first_tile,
        long to, long from, ulong x_bits, ulong y_bits{parameters}) {{
    ulong tile = first_tile + get_group_id(0), item = get_local_id(0);
    ulong across = ((len0 - 1) >> x_bits) + 1, down = ((len1 - 1) >> y_bits) + 1;
    ulong x = (tile % across << x_bits) + (item & ((1UL << x_bits) - 1));
    tile /= across;
    ulong y = (tile % down << y_bits) + (item >> x_bits);
    tile /= down;{outer}
    if (x < len0 && y < len1)
        *(global {unit} *)(target + (to + (long)x * to0 + (long)y * to1)) =
            *(global const {unit} *)(source + (from + (long)x * from0 + (long)y * from1));
}}
"
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::COMMAND_SIZE;
    use crate::prelude::*;

    #[test]
    fn work_too_large_for_one_command_is_split() -> Result<()> {
        let device = match OpenCl::new(0) {
            Err(error) if std::env::var_os("DEVBUF_NO_SKIP").is_none() => {
                eprintln!("skipped: {error}");
                return Ok(());
            }
            device => device?,
        };
        let len = 2 * COMMAND_SIZE as u32 + 3;
        let mut x = Buffer::from_slice(&device, &(0..len).collect::<Vec<_>>())?;
        assert!(
            x.view()
                .reverse(0)?
                .to_vec()?
                .into_iter()
                .eq((0..len).rev())
        );
        x.view_mut().slice(0, 1..len as usize - 1)?.fill(7)?;
        let mut expected = vec![7; len as usize];
        (expected[0], expected[len as usize - 1]) = (0, len - 1);
        assert!(x.to_vec()? == expected);
        Ok(())
    }
}
