//! A two-dimensional copy, and the choice of loop for it.

use std::ops::Range;

use super::lines;
use super::simd::{Simd, Stores};
use super::transpose::Transpose;

/// One loop of a copy, with each side's step in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub(super) len: usize,
    pub(super) dst: isize,
    pub(super) src: isize,
}

impl Axis {
    pub(super) const SINGLE: Self = Self {
        len: 1,
        dst: 0,
        src: 0,
    };

    /// Whether elements of `size` bytes follow each other without gaps on both sides.
    pub(super) fn is_dense(self, size: usize) -> bool {
        self.dst == size as isize && self.src == size as isize
    }

    #[inline(always)]
    pub(super) fn advance(self, steps: usize, dst: &mut *mut u8, src: &mut *const u8) {
        *dst = dst.wrapping_offset(steps as isize * self.dst);
        *src = src.wrapping_offset(steps as isize * self.src);
    }

    /// Walks the same pairs of elements from the other end.
    pub(super) fn reverse(&mut self, dst: &mut *mut u8, src: &mut *const u8) {
        self.advance(self.len - 1, dst, src);
        (self.dst, self.src) = (-self.dst, -self.src);
    }
}

/// A grid of elements to copy. A row runs along `columns`, the destination's closest axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plane {
    pub(super) dst: *mut u8,
    pub(super) src: *const u8,
    /// The bytes in one element.
    pub(super) size: usize,
    pub(super) rows: Axis,
    pub(super) columns: Axis,
}

impl Plane {
    /// The destination and the source of one element.
    #[inline(always)]
    pub(super) fn at(mut self, row: usize, column: usize) -> (*mut u8, *const u8) {
        self.rows.advance(row, &mut self.dst, &mut self.src);
        self.columns.advance(column, &mut self.dst, &mut self.src);
        (self.dst, self.src)
    }

    #[inline(always)]
    pub(super) fn part(mut self, rows: Range<usize>, columns: Range<usize>) -> Self {
        (self.dst, self.src) = self.at(rows.start, columns.start);
        (self.rows.len, self.columns.len) = (rows.len(), columns.len());
        self
    }

    /// Copies every element.
    ///
    /// # Safety
    ///
    /// Every source element is readable. Destination elements are writable, and overlap neither
    /// each other, the source, nor anything that another thread uses. The processor supports `V`.
    /// After streamed stores, this thread calls [`Simd::finish_streaming`] before any other use of
    /// the destination.
    pub(super) unsafe fn copy<V: Simd>(self, stores: Stores) {
        match Transpose::choose::<V>(self) {
            // SAFETY: the caller's promise, with the transpose that was chosen for this plane.
            Some(transpose) => unsafe { transpose.copy::<V>(self, stores) },
            // SAFETY: the caller's promise.
            None => unsafe { lines::copy::<V>(self, stores) },
        }
    }
}

/// Cuts `0..len` into ranges of `step`, the last of which may be shorter.
#[inline(always)]
pub(super) fn blocks(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.div_ceil(step)).map(move |index| index * step..len.min((index + 1) * step))
}
