//! Gathers on the CPU: whole rows where one index serves each, and otherwise element by element.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::buffer::View;
use crate::compute::Integer;
use crate::cpu::Cpu;
use crate::device::Device;
use crate::error::Result;
use crate::layout::nest::{Axis, Tracks};
use crate::ops::host::{Located, on_host};
use crate::ops::indirect::nest;

/// The most of a row that is one task.
const PIECE: usize = 8192;
/// The fewest bytes that repay a call to `memcpy`.
const LONG_ROW: usize = 48;

/// Gives whether every index was in range.
///
/// # Safety
/// As for [`indirect::run`](crate::ops::indirect::run), on any device.
pub(super) unsafe fn run<W: Integer, I: Integer, D: Device>(
    out: &View<'_, W, D>,
    indices: &View<'_, I, D>,
    (x, axis): (&View<'_, W, D>, usize),
    default: W,
) -> Result<bool> {
    let has_stray = &AtomicBool::new(false);
    let work = |cpu: Cpu, out: Located<'_>, [indices, x]: [Located<'_>; 2]| {
        let mut rows = nest([out, indices, x].map(|it| it.layout), axis);
        let (row, indexed) = (
            rows.take(0),
            (x.layout.shape()[axis], x.layout.strides()[axis]),
        );
        let gather = Gather {
            operands: [out, indices, x],
            indexed,
            default,
            has_stray,
        };
        let pieces = row.len.div_ceil(PIECE);
        let cost = row.len.min(PIECE)
            * if row.strides[1] == 0 {
                2 * size_of::<W>()
            } else {
                16
            }
            + 16;
        cpu.engine(cost).share(rows.len() * pieces, &|tasks| {
            // SAFETY: these are the operands' rows, and only this thread has those of `out`.
            unsafe {
                if pieces == 1 {
                    rows.for_each(tasks, |&first| gather.row::<I>(first, row));
                    return Ok(());
                }
                for task in tasks {
                    let (mut first, start) = (rows.at(task / pieces), task % pieces * PIECE);
                    first.advance(&row.strides, start as isize);
                    gather.row::<I>(
                        first,
                        Axis {
                            len: PIECE.min(row.len - start),
                            ..row
                        },
                    );
                }
            }
            Ok(())
        })
    };
    // SAFETY: the caller's promise.
    unsafe { on_host("take", out.raw(), [indices.raw(), x.raw()], work) }?;
    Ok(!has_stray.load(Relaxed))
}

#[derive(Clone, Copy)]
struct Gather<'a, W> {
    operands: [Located<'a>; 3],
    /// The length and the stride of the axis.
    indexed: (usize, isize),
    default: W,
    has_stray: &'a AtomicBool,
}

impl<W: Integer> Gather<'_, W> {
    /// # Safety
    /// A row of the nest starts at `first`, and no other thread has it.
    #[inline(always)]
    unsafe fn row<I: Integer>(self, first: [isize; 3], row: Axis<[isize; 3]>) {
        let ([out, indices, x], (len, stride)) = (self.operands, self.indexed);
        let (out, x) = (out.at::<W>(first[0]), x.at::<W>(first[2]));
        // SAFETY: the caller's promise, and `x` is read only at an index that is in range.
        unsafe {
            let each = |[to, by, from]: [isize; 3], stride: isize| {
                for at in 0..row.len as isize {
                    let index = indices.index::<I>(first[1] + at * by);
                    *out.offset(at * to) = match index < len as u64 {
                        true => *x.offset(at * from + index as isize * stride),
                        false => stray(self.has_stray, self.default),
                    };
                }
            };
            let index = indices.index::<I>(first[1]);
            match row.strides {
                [1, 0, 1] if index < len as u64 && row.len * size_of::<W>() >= LONG_ROW => {
                    out.copy_from_nonoverlapping(x.offset(index as isize * stride), row.len)
                }
                [1, 1, 0] if stride == 1 => each([1, 1, 0], 1),
                strides => each(strides, stride),
            }
        }
    }
}

#[cold]
#[inline]
fn stray<W>(has_stray: &AtomicBool, default: W) -> W {
    has_stray.store(true, Relaxed);
    default
}
