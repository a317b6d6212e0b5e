//! Scatters on the CPU, in the order of the indices.

use std::ops::Range;

use crate::buffer::{View, ViewMut};
use crate::compute::{Integer, Number};
use crate::cpu::Cpu;
use crate::device::Device;
use crate::error::Result;
use crate::layout::nest::Axis;
use crate::ops::fibres::Fibres;
use crate::ops::host::{Located, on_host};

/// The fewest elements in a slice that repay several threads each reading every index.
const SHARED_SLICE: usize = 16;

/// Sets each indexed element of `x` to `combine` of it and its value.
/// An index out of range is skipped.
///
/// # Safety
/// `R` is `T`. `indices` has rank 1, and `values` the shape that `take` would give. None is empty.
pub(super) unsafe fn run<T: Number, R: Copy, I: Integer, D: Device>(
    name: &str,
    x: ViewMut<'_, T, D>,
    indices: &View<'_, I, D>,
    values: &View<'_, T, D>,
    axis: usize,
    combine: impl Fn(R, R) -> R + Sync,
) -> Result<()> {
    let len = x.shape()[axis];
    let work = |cpu: Cpu, x: Located<'_>, [indices, values]: [Located<'_>; 2]| {
        let strides = [x.layout.strides(), values.layout.strides()];
        let mut fibres = Fibres::new(values.layout.shape(), axis, strides);
        let (bundle, count) = (fibres.take_bundle(), fibres.across.len());
        let cost = fibres.along.len * bundle.len * 4 * size_of::<T>();
        // With too few bundles, each thread takes a part of the axis, and skips the other indices.
        let parts = match bundle.len >= SHARED_SLICE {
            true => cpu
                .engine(cost / len + 1)
                .sharers(count * len)
                .div_ceil(count),
            false => 1,
        };
        let part_len = len.div_ceil(parts);
        cpu.engine(cost / parts).share(count * parts, &|tasks| {
            for task in tasks {
                let ([to, from], start) = (fibres.across.at(task / parts), task % parts * part_len);
                let (own, ends) = (
                    start..len.min(start + part_len),
                    (x.at(to), values.at(from)),
                );
                // SAFETY: these are the operands' fibres, and only this task has `own` of them.
                unsafe { walk::<R, I>(ends, indices, [fibres.along, bundle], own, &combine) };
            }
            Ok(())
        })
    };
    // SAFETY: `x` is exclusive, and nothing is empty.
    unsafe { on_host(name, x.raw(), [indices.raw(), values.raw()], work) }
}

/// # Safety
/// `x` and `values` start bundles with these strides, `indices` is as long as `along`, and the
/// positions `own` along the axis are within `x` and exclusive to the caller.
unsafe fn walk<R: Copy, I: Integer>(
    (x, values): (*mut R, *mut R),
    indices: Located<'_>,
    [along, bundle]: [Axis<[isize; 2]>; 2],
    own: Range<usize>,
    combine: &impl Fn(R, R) -> R,
) {
    // SAFETY: each call is for an element of an own slice, and its value.
    let update = |to: *mut R, from: *mut R| unsafe { *to = combine(*to, *from) };
    let each = |step: isize, [to, from]: [isize; 2], width: isize, [gap, value_gap]: [isize; 2]| {
        for at in 0..along.len as isize {
            // SAFETY: the caller's promise.
            let index = unsafe { indices.index::<I>(at * step) };
            if index.wrapping_sub(own.start as u64) < own.len() as u64 {
                let (x, values) = (
                    x.wrapping_offset(index as isize * to),
                    values.wrapping_offset(at * from),
                );
                for at in 0..width {
                    update(
                        x.wrapping_offset(at * gap),
                        values.wrapping_offset(at * value_gap),
                    );
                }
            }
        }
    };
    // Each arm is a loop of its own, with those constants.
    match (
        indices.layout.strides()[0],
        along.strides,
        bundle.len as isize,
        bundle.strides,
    ) {
        (1, [1, 1], 1, _) => each(1, [1, 1], 1, [0, 0]),
        (step, strides, width, [1, 1]) => each(step, strides, width, [1, 1]),
        (step, strides, width, gaps) => each(step, strides, width, gaps),
    }
}
