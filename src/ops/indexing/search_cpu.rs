//! Binary searches on the CPU. Many go in step, so that their loads overlap and nothing branches.

use std::hint::select_unpredictable;

use crate::buffer::{View, ViewMut};
use crate::compute::Number;
use crate::cpu::Cpu;
use crate::device::Device;
use crate::error::Result;
use crate::layout::nest::{Axis, Nest, passes};
use crate::ops::host::{Located, on_host};

const BATCH: usize = 32;

/// # Safety
/// `sorted` has rank 1, `out` has the shape of `values`, and none is empty.
pub(super) unsafe fn run<T: Number, D: Device>(
    out: ViewMut<'_, i64, D>,
    sorted: &View<'_, T, D>,
    values: &View<'_, T, D>,
    is_right: bool,
) -> Result<()> {
    let work = |cpu: Cpu, out: Located<'_>, [sorted, values]: [Located<'_>; 2]| {
        let axes = (0..out.layout.rank()).rev().map(|at| Axis {
            len: out.layout.shape()[at],
            strides: [out, values].map(|it| it.layout.strides()[at]),
        });
        let (nest, len) = (Nest::new([0; 2], axes), sorted.layout.len());
        cpu.engine(16 * (len.ilog2() as usize + 1))
            .share(nest.len(), &|positions| {
                for (number, part) in passes(positions, BATCH) {
                    let (start, mut count) = (number * BATCH + part.start, 0);
                    let (mut places, mut batch) = ([0; BATCH], [T::devbuf_widen(T::zero()); BATCH]);
                    // SAFETY: the nest is within the operands, and only this thread has these positions.
                    // A search probes only positions in `sorted`.
                    unsafe {
                        nest.for_each(start..start + part.len(), |&[to, from]| {
                            (places[count], batch[count]) = (to, T::devbuf_widen(*values.at(from)));
                            count += 1;
                        });
                        let stride = sorted.layout.strides()[0];
                        let probe = |at: usize| T::devbuf_widen(*sorted.at(at as isize * stride));
                        let found = match (batch.iter().any(is_nan), is_right) {
                            (false, false) => {
                                search(&batch[..count], len, |value, at| probe(at) < value)
                            }
                            (false, true) => {
                                search(&batch[..count], len, |value, at| probe(at) <= value)
                            }
                            (true, _) => {
                                search(&batch[..count], len, |value, at| match is_nan(&value) {
                                    true => is_right || !is_nan(&probe(at)),
                                    false => probe(at) < value || is_right && probe(at) == value,
                                })
                            }
                        };
                        (0..count).for_each(|at| *out.at(places[at]) = found[at] as i64);
                    }
                }
                Ok(())
            })
    };
    // SAFETY: `out` is exclusive, and nothing is empty.
    unsafe {
        on_host(
            "searchsorted",
            out.raw(),
            [sorted.raw(), values.raw()],
            work,
        )
    }
}

fn is_nan<R: PartialOrd>(value: &R) -> bool {
    value.partial_cmp(value).is_none()
}

/// For each value, the first of `0..len` that it does not follow. `len` is not 0.
#[inline(always)]
fn search<R: Copy>(values: &[R], len: usize, follows: impl Fn(R, usize) -> bool) -> [usize; BATCH] {
    let (mut found, mut left) = ([0; BATCH], len);
    while left > 0 {
        let half = (left / 2).max(1);
        for (at, &value) in found.iter_mut().zip(values) {
            *at = select_unpredictable(follows(value, *at + half - 1), *at + half, *at);
        }
        left -= half;
    }
    found
}
