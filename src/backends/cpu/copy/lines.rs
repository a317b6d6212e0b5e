//! Copies a plane line by line, for any strides and element size.

use std::ptr::copy_nonoverlapping;

use super::kernels::Kernel;
use super::plane::{Plane, blocks};
use super::simd::{CACHE_LINE, Simd, Stores};

/// The side of a block whose cache lines, on both sides of a copy, stay in the nearest cache.
const BLOCK: usize = 32;

/// A row with fewer elements costs more to start than to copy.
const SHORT_ROW: usize = 8;

/// In a shorter run, the partial cache lines at the ends undo what streaming gains.
const MIN_STREAMED_RUN: usize = 2048;

/// A repeated element is copied in runs of about this many bytes.
const REPEATED_BYTES: usize = 4096;

/// # Safety
///
/// As for [`Plane::copy`].
pub(super) unsafe fn copy<V: Simd>(plane: Plane, stores: Stores) {
    let Plane {
        size,
        rows,
        columns,
        ..
    } = plane;
    let row_bytes = columns.len * size;
    if columns.is_dense(size) {
        for row in 0..rows.len {
            let (dst, src) = plane.at(row, 0);
            // SAFETY: the row is dense on both sides.
            unsafe { write::<V>(dst, src, row_bytes, stores) };
        }
    } else if columns.src == 0 && columns.dst == size as isize && row_bytes >= 4 * CACHE_LINE {
        for row in 0..rows.len {
            let (dst, src) = plane.at(row, 0);
            // SAFETY: the row is dense in the destination and one element in the source.
            unsafe { repeat::<V>(dst, row_bytes, src, size, stores) };
        }
    } else {
        // SAFETY: the caller's promise.
        unsafe { V::run::<Elements>(plane) }
    }
}

/// # Safety
///
/// As for [`Simd::stream`].
unsafe fn write<V: Simd>(dst: *mut u8, src: *const u8, len: usize, stores: Stores) {
    // SAFETY: the caller's promise.
    unsafe {
        match stores {
            Stores::Streamed if len >= MIN_STREAMED_RUN => V::stream(dst, src, len),
            _ => copy_nonoverlapping(src, dst, len),
        }
    }
}

/// Fills `len` bytes with copies of the `size` bytes at `element`.
///
/// # Safety
///
/// Both ranges are valid and apart, `len` is a multiple of `size` above zero, and the processor
/// supports `V`.
unsafe fn repeat<V: Simd>(
    dst: *mut u8,
    len: usize,
    element: *const u8,
    size: usize,
    stores: Stores,
) {
    // SAFETY: `size <= len`.
    unsafe { copy_nonoverlapping(element, dst, size) };
    let mut run = size;
    while run < len.min(REPEATED_BYTES) {
        let more = run.min(len - run);
        // SAFETY: the first `run` bytes are written, and `more` fit after them.
        unsafe { copy_nonoverlapping(dst, dst.add(run), more) };
        run += more;
    }
    for part in blocks(len, run).skip(1) {
        // SAFETY: the part is inside the range, after the run and no longer than it.
        unsafe { write::<V>(dst.add(part.start), dst, part.len(), stores) };
    }
}

/// For any plane: copies one element at a time.
struct Elements;

impl Kernel for Elements {
    #[inline(always)]
    unsafe fn copy<V: Simd>(plane: Plane) {
        // SAFETY: the caller's promise. A constant size lets an element move without a call.
        unsafe {
            match plane.size {
                1 => copy_in_blocks(plane, 1),
                2 => copy_in_blocks(plane, 2),
                3 => copy_in_blocks(plane, 3),
                4 => copy_in_blocks(plane, 4),
                6 => copy_in_blocks(plane, 6),
                8 => copy_in_blocks(plane, 8),
                12 => copy_in_blocks(plane, 12),
                16 => copy_in_blocks(plane, 16),
                size => copy_in_blocks(plane, size),
            }
        }
    }
}

/// # Safety
///
/// As for [`Plane::copy`], and `size` is the plane's.
#[inline(always)]
unsafe fn copy_in_blocks(mut plane: Plane, size: usize) {
    let crosses_source =
        (1..plane.columns.src.unsigned_abs()).contains(&plane.rows.src.unsigned_abs());
    let (height, width) = if plane.columns.len < SHORT_ROW.min(plane.rows.len) {
        (plane.rows, plane.columns) = (plane.columns, plane.rows);
        (SHORT_ROW, BLOCK * BLOCK / SHORT_ROW)
    } else if crosses_source {
        (BLOCK, BLOCK * BLOCK / plane.rows.len.min(BLOCK))
    } else {
        (plane.rows.len, plane.columns.len)
    };
    for rows in blocks(plane.rows.len, height) {
        for columns in blocks(plane.columns.len, width) {
            for row in rows.clone() {
                // SAFETY: the caller's promise covers this part of the plane.
                unsafe { copy_row(plane.part(row..row + 1, columns.clone()), size) };
            }
        }
    }
}

/// # Safety
///
/// As for [`copy_in_blocks`].
#[inline(always)]
unsafe fn copy_row(row: Plane, size: usize) {
    let step = size as isize;
    let copy = |dst_step: isize, src_step: isize| {
        for column in 0..row.columns.len as isize {
            // SAFETY: the steps are the row's, so these are its elements.
            unsafe {
                let (dst, src) = (
                    row.dst.offset(column * dst_step),
                    row.src.offset(column * src_step),
                );
                copy_nonoverlapping(src, dst, size);
            }
        }
    };
    // Spelt out so that a reversal and a short fill become vector loops.
    match (row.columns.dst, row.columns.src) {
        steps if steps == (step, -step) => copy(step, -step),
        steps if steps == (step, 0) => copy(step, 0),
        (dst_step, src_step) => copy(dst_step, src_step),
    }
}
