//! Reduces a copy between two layouts to the fewest and longest loops.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::plane::{Axis, Plane};

/// A dense run shorter than a cache line is moved as one element, not as a loop.
const MAX_FOLDED_BYTES: usize = 63;

/// Threads that share out this many rows get nearly equal loads, and whole rows are the better cut.
const ENOUGH_ROWS: usize = 256;

type Axes = SmallVec<[Axis; 6]>;

/// A copy, as one plane repeated along some outer axes.
#[derive(Debug)]
pub(super) struct Plan {
    first: Plane,
    outer: Axes,
}

// SAFETY: a plan only computes addresses. Whoever copies a plane answers for the accesses.
unsafe impl Sync for Plan {}

impl Plan {
    /// Takes each side's first logical element and its strides in elements. `None` if there is
    /// nothing to copy.
    pub(super) fn new(
        shape: &[usize],
        mut size: usize,
        (mut dst, dst_strides): (*mut u8, &[isize]),
        (mut src, src_strides): (*const u8, impl Iterator<Item = isize>),
    ) -> Option<Self> {
        if shape.contains(&0) {
            return None;
        }
        let mut axes = Axes::new();
        for ((&len, dst_stride), src_stride) in shape.iter().zip(dst_strides).zip(src_strides) {
            // The stride of a single index means nothing, and may be too large to scale.
            if len > 1 {
                let (dst_step, src_step) = (dst_stride * size as isize, src_stride * size as isize);
                let mut axis = Axis {
                    len,
                    dst: dst_step,
                    src: src_step,
                };
                if axis.dst < 0 {
                    axis.reverse(&mut dst, &mut src);
                }
                axes.push(axis);
            }
        }
        axes.sort_unstable_by_key(|axis| Reverse(axis.dst));
        merge_neighbours(&mut axes);

        if let [_, .., last] = axes[..]
            && last.is_dense(size)
            && last.len * size <= MAX_FOLDED_BYTES
        {
            size *= last.len;
            axes.pop();
        }

        let columns = axes.pop().unwrap_or(Axis::SINGLE);
        let mut rows = Axis::SINGLE;
        if let Some(index) = closer_in_source(&axes, columns) {
            rows = axes.remove(index);
            if rows.src < 0 {
                rows.reverse(&mut dst, &mut src);
            }
        } else if let Some(next) = axes.pop() {
            rows = next;
        }
        Some(Self {
            first: Plane {
                dst,
                src,
                size,
                rows,
                columns,
            },
            outer: axes,
        })
    }

    /// How many bytes are written.
    pub(super) fn bytes(&self) -> usize {
        self.planes() * self.first.rows.len * self.first.columns.len * self.first.size
    }

    /// How many equal parts the copy has for threads to share: rows, or else columns.
    pub(super) fn slices(&self) -> usize {
        self.planes() * self.slices_per_plane()
    }

    /// Calls `visit` on the planes, or parts of planes, that make up `slices`.
    pub(super) fn for_each_plane(&self, slices: Range<usize>, mut visit: impl FnMut(Plane)) {
        let per_plane = self.slices_per_plane();
        let mut next = slices.start;
        while next < slices.end {
            let (plane, start) = (self.plane(next / per_plane), next % per_plane);
            let part = start..per_plane.min(start + (slices.end - next));
            next += part.len();
            visit(if self.is_cut_into_rows() {
                plane.part(part, 0..plane.columns.len)
            } else {
                plane.part(0..plane.rows.len, part)
            });
        }
    }

    fn planes(&self) -> usize {
        self.outer.iter().map(|axis| axis.len).product()
    }

    fn is_cut_into_rows(&self) -> bool {
        self.first.rows.len >= self.first.columns.len.min(ENOUGH_ROWS)
    }

    fn slices_per_plane(&self) -> usize {
        if self.is_cut_into_rows() {
            self.first.rows.len
        } else {
            self.first.columns.len
        }
    }

    fn plane(&self, mut index: usize) -> Plane {
        let mut plane = self.first;
        for axis in self.outer.iter().rev() {
            axis.advance(index % axis.len, &mut plane.dst, &mut plane.src);
            index /= axis.len;
        }
        plane
    }
}

/// Joins each pair of axes that both sides could walk as one.
fn merge_neighbours(axes: &mut Axes) {
    axes.dedup_by(|inner, outer| {
        let continues = |inner_step: isize, outer_step| {
            inner_step.checked_mul(inner.len as isize) == Some(outer_step)
        };
        let merges = continues(inner.dst, outer.dst) && continues(inner.src, outer.src);
        if merges {
            *outer = Axis {
                len: outer.len * inner.len,
                ..*inner
            };
        }
        merges
    });
}

/// The axis along which the source is packed most closely, if that beats `columns`.
fn closer_in_source(axes: &[Axis], columns: Axis) -> Option<usize> {
    let distance = |&index: &usize| axes[index].src.unsigned_abs();
    (0..axes.len())
        .filter(|index| (1..columns.src.unsigned_abs()).contains(&distance(index)))
        .min_by_key(distance)
}
