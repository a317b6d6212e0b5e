//! Walks one operand's elements in a chosen order of the axes.

use super::Array;
use crate::compute::ir::Type;
use crate::layout::PerAxis;

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) len: usize,
    /// In elements.
    pub(super) stride: isize,
}

/// Maps positions, counted row-major over some order of the axes, to offsets in elements.
///
/// Each operand merges its own axes, so one broadcast operand does not slow the others.
pub(super) struct Walk {
    /// The innermost axis.
    pub(super) row: Axis,
    /// The others, from the inside out.
    outer: PerAxis<Axis>,
}

impl Walk {
    /// `order` lists the axes from the outside in.
    pub(super) fn new(shape: &[usize], strides: &[isize], order: &[usize]) -> Self {
        let mut axes = PerAxis::<Axis>::new();
        for &axis in order.iter().rev().filter(|&&axis| shape[axis] != 1) {
            let (len, stride) = (shape[axis], strides[axis]);
            match axes.last_mut() {
                Some(inner) if inner.stride.checked_mul(inner.len as isize) == Some(stride) => {
                    inner.len *= len;
                }
                _ => axes.push(Axis { len, stride }),
            }
        }
        let row = if axes.is_empty() {
            Axis { len: 1, stride: 1 }
        } else {
            axes.remove(0)
        };
        Self { row, outer: axes }
    }

    /// The walk whose offsets are the elements' own row-major positions.
    pub(super) fn of_index(shape: &[usize], order: &[usize]) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        Self::new(
            shape,
            &(0..shape.len()).map(stride).collect::<PerAxis<_>>(),
            order,
        )
    }

    /// Whether the next row is nearer in memory than the next element of this one.
    pub(super) fn is_transposed(&self) -> bool {
        let nearer = 1..self.row.stride.unsigned_abs();
        self.outer
            .first()
            .is_some_and(|next| nearer.contains(&next.stride.unsigned_abs()))
    }

    /// The offset at `position`, if the `len` elements from there are all in one row.
    #[inline]
    pub(super) fn within_row(&self, position: usize, len: usize) -> Option<isize> {
        if self.outer.is_empty() {
            return Some(position as isize * self.row.stride);
        }
        let (row, column) = (position / self.row.len, position % self.row.len);
        (len <= self.row.len - column)
            .then(|| self.row_offset(row) + column as isize * self.row.stride)
    }

    fn row_offset(&self, mut row: usize) -> isize {
        let mut offset = 0;
        for axis in &self.outer {
            if row < axis.len {
                return offset + row as isize * axis.stride;
            }
            offset += (row % axis.len) as isize * axis.stride;
            row /= axis.len;
        }
        offset
    }

    /// Calls `visit(offset, done, count)` for each row's part of `len` elements from `position`.
    #[inline(always)]
    pub(super) fn for_each_part(
        &self,
        position: usize,
        len: usize,
        mut visit: impl FnMut(isize, usize, usize),
    ) {
        let next = self
            .outer
            .first()
            .copied()
            .unwrap_or(Axis { len: 1, stride: 0 });
        let (mut row, mut column) = (position / self.row.len, position % self.row.len);
        let mut done = 0;
        while done < len {
            // Dividing once for each sweep of the next axis keeps short rows cheap.
            let (mut offset, sweep_end) = (self.row_offset(row), row + next.len - row % next.len);
            while done < len && row < sweep_end {
                let count = (self.row.len - column).min(len - done);
                visit(offset + column as isize * self.row.stride, done, count);
                (row, column, done) = (row + 1, 0, done + count);
                offset = offset.wrapping_add(next.stride);
            }
        }
    }
}

/// An array, and the order to visit it in.
pub(super) struct Operand<'a> {
    array: Array<'a>,
    pub(super) walk: Walk,
}

impl<'a> Operand<'a> {
    pub(super) fn new(array: Array<'a>, order: &[usize]) -> Self {
        Self {
            array,
            walk: Walk::new(array.layout.shape(), array.layout.strides(), order),
        }
    }

    #[inline]
    pub(super) fn ty(&self) -> Type {
        self.array.ty
    }

    /// The address of the element at `position`, if the `len` from there are adjacent.
    #[inline]
    pub(super) fn adjacent(&self, position: usize, len: usize) -> Option<*mut u8> {
        if self.walk.row.stride != 1 {
            return None;
        }
        let offset = self.walk.within_row(position, len)?;
        Some(
            self.array
                .first
                .wrapping_offset(offset * self.ty().size() as isize),
        )
    }

    /// Copies `len` elements from `position` to `packed`, or with `SCATTER` the other way.
    ///
    /// # Safety
    /// The elements exist, and `packed` is an aligned array of `len` that is apart from them.
    /// The source is initialised, and the target is the caller's to write.
    pub(super) unsafe fn transfer<const SCATTER: bool>(
        &self,
        position: usize,
        len: usize,
        packed: *mut u8,
    ) {
        // SAFETY: the same contract, with a type of the element's size.
        unsafe {
            match self.ty().size() {
                1 => self.transfer_as::<u8, SCATTER>(position, len, packed.cast()),
                2 => self.transfer_as::<u16, SCATTER>(position, len, packed.cast()),
                4 => self.transfer_as::<u32, SCATTER>(position, len, packed.cast()),
                _ => self.transfer_as::<u64, SCATTER>(position, len, packed.cast()),
            }
        }
    }

    /// # Safety
    /// As for `transfer`, and `T` has the element's size and alignment.
    unsafe fn transfer_as<T: Copy, const SCATTER: bool>(
        &self,
        position: usize,
        len: usize,
        packed: *mut T,
    ) {
        /// Rows shorter than this do not repay a call to `memcpy`.
        const LONG_ROW: usize = 16;
        let (first, Axis { len: row, stride }) = (self.array.first.cast::<T>(), self.walk.row);
        // SAFETY: each part lies within the array on one side, and within `packed` on the other.
        unsafe {
            if stride == 1 && row >= LONG_ROW {
                self.walk
                    .for_each_part(position, len, |offset, done, count| {
                        let (own, packed) = (first.offset(offset), packed.add(done));
                        let (from, to) = if SCATTER {
                            (packed, own)
                        } else {
                            (own, packed)
                        };
                        to.copy_from_nonoverlapping(from, count);
                    });
            } else if stride == 0 && !SCATTER {
                self.walk
                    .for_each_part(position, len, |offset, done, count| {
                        let value = *first.offset(offset);
                        (done..done + count).for_each(|i| packed.add(i).write(value));
                    });
            } else {
                self.walk
                    .for_each_part(position, len, |offset, done, count| {
                        for i in 0..count {
                            let (own, packed) = (
                                first.offset(offset + i as isize * stride),
                                packed.add(done + i),
                            );
                            if SCATTER {
                                own.write(*packed)
                            } else {
                                packed.write(*own)
                            }
                        }
                    });
            }
        }
    }
}

/// The axes of `array` from its longest stride to its shortest, with broadcast axes outermost.
pub(super) fn memory_order(array: &Array<'_>) -> PerAxis<usize> {
    let strides = array.layout.strides();
    let mut order: PerAxis<usize> = (0..strides.len()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].unsigned_abs().wrapping_sub(1)));
    order
}

#[cfg(all(test, target_pointer_width = "64"))]
mod tests {
    use super::*;

    #[test]
    fn positions_past_four_billion_find_their_offsets() {
        let (rows, columns) = (1 << 20, 1 << 21);
        let transposed = Walk::of_index(&[rows, columns], &[1, 0]);
        let position = 5000 * rows - 1;
        let mut parts = Vec::new();
        transposed.for_each_part(position, 3, |offset, done, count| {
            parts.push((offset, done, count))
        });

        let last_of_column = ((rows - 1) * columns + 4999) as isize;
        assert_eq!(parts, [(last_of_column, 0, 1), (5000, 1, 2)]);
        assert_eq!(transposed.within_row(position, 1), Some(last_of_column));
        assert_eq!(transposed.within_row(position, 2), None);
    }
}
