//! Selects by a mask. Its flags are packed into words, whose counts are scanned.

use crate::buffer::{AsView, Buffer, View};
use crate::compute::{Compute, Primitive};
use crate::cpu::Cpu;
use crate::element::{Bool, Element};
use crate::error::Result;
use crate::kernel::{Row, across, kernel, position};
use crate::layout::per_axis;
use crate::ops::check;
use crate::ops::fibres::{along, reshaped};
use crate::ops::gather::gathered;
use crate::ops::host::{Located, on_host};
use crate::ops::output::fresh;
use crate::ops::scan::cumulative_sum;

/// The flags in a word.
const FLAGS: usize = u64::BITS as usize;

/// `x[mask]`: the elements where `mask` is true, in row-major order.
///
/// A mask of a lower rank matches the first axes, and selects whole slices.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[3, -1, 4, -5])?;
/// assert_eq!(ops::extract(&x, &x.map(|x| x.gt(0))?)?.to_vec()?, [3, 4]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the shape of `x` does not start with that of `mask`. It waits for the count.
#[doc(
    alias = "masked_select",
    alias = "compress",
    alias = "filter",
    alias = "copy_if"
)]
pub fn extract<T: Element, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
    mask: &(impl AsView<Bool, D> + ?Sized),
) -> Result<Buffer<T, D>> {
    let (x, mask) = (x.as_view(), mask.as_view());
    check::same_context("extract", x.device(), &[mask.device()])?;
    let Some(slice) = x.shape().strip_prefix(mask.shape()) else {
        let expected = format!("{:?}, or its first axes", x.shape());
        return Err(check::shape_error(
            "extract",
            "mask",
            mask.shape(),
            expected,
        ));
    };
    let (positions, mut spare) = (flat_positions(&mask)?, None);
    let mut shape = per_axis(slice);
    shape.insert(0, mask.len());
    let positions = along(&positions.view(), shape.len(), 0)?;
    gathered(&reshaped(&x, &shape, &mut spare)?, &positions, 0)
}

/// For each axis, the coordinates of the elements that are not zero, NaN included, in row-major order.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[0, 7, 7, 0])?.into_shape(&[2, 2])?;
/// let found = ops::nonzero(&x)?;
/// assert_eq!([found[0].to_vec()?, found[1].to_vec()?], [[0, 1], [1, 0]]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `x` has no axes. It waits for the count.
#[doc(alias = "argwhere", alias = "flatnonzero")]
pub fn nonzero<T: Primitive, D: Compute>(
    x: &(impl AsView<T, D> + ?Sized),
) -> Result<Vec<Buffer<i64, D>>> {
    let x = x.as_view();
    let Some((_, inner)) = x.shape().split_first() else {
        return Err(check::shape_error(
            "find what is not zero",
            "x",
            &[],
            "at least one axis",
        ));
    };
    let (mut positions, mut coordinates) = (flat_positions(&x)?, Vec::new());
    for &len in inner.iter().rev() {
        coordinates.push(positions.map(|position| position % len as i64)?);
        positions.map_in_place(|position| position / len as i64)?;
    }
    coordinates.push(positions);
    coordinates.reverse();
    Ok(coordinates)
}

#[kernel(crate = crate)]
fn pack<T: Primitive>(word: &mut u64, count: &mut i64, x: Row<T>) {
    *word = across(x.len()).sum(|j| (x[j].cast::<bool>() as u64) << j);
    *count = word.count_ones() as i64;
}

/// Finds the word that holds this instance's flag, and then the flag.
#[kernel(crate = crate)]
fn locate(out: &mut i64, words: &[u64], ends: &[i64]) {
    let (wanted, mut at, mut left) = (position(0) as i64, 0usize, ends.len());
    while left > 1 {
        let half = left / 2;
        at += if ends.get(at + half - 1).unwrap_or(0) <= wanted {
            half
        } else {
            0
        };
        left -= half;
    }
    let (word, before) = (
        words.get(at).unwrap_or(0),
        wanted - ends.get(at - 1).unwrap_or(0),
    );
    let mut bit = 0usize;
    for step in 0..6usize {
        let further = bit + (32 >> step);
        if (word << (FLAGS - further)).count_ones() as i64 <= before {
            bit = further;
        }
    }
    *out = (at * FLAGS + bit) as i64;
}

/// The row-major positions of the elements that are not zero.
fn flat_positions<T: Primitive, D: Compute>(x: &View<'_, T, D>) -> Result<Buffer<i64, D>> {
    let (device, whole, len, mut spare) =
        (x.device(), x.len() / FLAGS, x.len().div_ceil(FLAGS), None);
    if x.is_empty() {
        return Buffer::zeros(device, &[0]);
    }
    let (body, tail) = reshaped(x, &[x.len()], &mut spare)?.split_at(0, whole * FLAGS)?;
    let (mut words, mut counts) = (
        Buffer::zeros(device, &[len])?,
        Buffer::zeros(device, &[len])?,
    );
    for (part, flags) in [(0..whole, body), (whole..len, tail)] {
        if !part.is_empty() {
            pack(
                &mut words.view_mut().slice(0, part.clone())?,
                &mut counts.view_mut().slice(0, part.clone())?,
                &flags.reshape(&[part.len(), flags.len() / part.len()])?,
            )?;
        }
    }
    let ends = cumulative_sum(&counts, 0)?;
    let count = ends.scalar_at(&[len - 1])?.get()? as usize;
    let write = |out: &mut Buffer<i64, D>| match device.devbuf_gpu() {
        _ if count == 0 => Ok(()),
        Some(_) => locate(out, &words, &ends),
        // SAFETY: `out` is new and as long as the last of `ends`, which are the words' own.
        None => unsafe {
            on_host(
                "nonzero",
                out.raw(),
                [words.raw(), ends.raw()],
                |cpu, out, inputs| list(cpu, out, inputs),
            )
        },
    };
    // SAFETY: both ways set the position of each flag, and read none.
    unsafe { fresh(device, &[count], write) }
}

/// # Safety
/// All are contiguous. `ends` has the running counts of the words' flags, and `out` room for the last.
unsafe fn list(cpu: Cpu, out: Located<'_>, [words, ends]: [Located<'_>; 2]) -> Result<()> {
    let len = words.layout.len();
    cpu.engine(16 + 12 * out.layout.len() / len)
        .share(len, &|part| {
            for at in part.start as isize..part.end as isize {
                // SAFETY: the caller's promise, by which each word has its own part of `out`.
                unsafe {
                    let (mut word, end) = (*words.at::<u64>(at), *ends.at::<i64>(at) as isize);
                    let start = if at == 0 {
                        0
                    } else {
                        *ends.at::<i64>(at - 1) as isize
                    };
                    for to in start..end {
                        *out.at(to) = at as i64 * FLAGS as i64 + i64::from(word.trailing_zeros());
                        word &= word.wrapping_sub(1);
                    }
                }
            }
            Ok(())
        })
}
