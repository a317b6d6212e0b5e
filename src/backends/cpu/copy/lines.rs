//! Copies a plane line by line, for any strides and element size.

use std::ptr::copy_nonoverlapping;

use super::plane::{Mover, Plane, Stores, cuts, overlapping_steps, stream};
use crate::simd::{CACHE_LINE, Isa, Simd};

/// The side of a square whose cache lines, on both sides of a copy, stay in the nearest cache.
const SIDE: usize = 32;

/// A row with fewer elements costs more to start than to copy.
const SHORT_ROW: usize = 8;

/// A dense run of up to this many bytes is moved as one element, without a call.
pub(super) const MAX_ELEMENT: usize = 4 * CACHE_LINE;

/// In a shorter run, partial cache lines at the ends undo what streaming gains.
const MIN_STREAMED_RUN: usize = 2048;

/// A repeated element is copied in runs of about this many bytes.
const REPEATED_BYTES: usize = 4096;

/// # Safety
/// The plane is valid, and the caller does what `stores` asks.
pub(super) unsafe fn copy(isa: Isa, plane: &Plane, stores: Stores) {
    let (size, row_bytes) = (plane.size as isize, plane.columns.len * plane.size);
    let ends = plane.target.addr() | plane.rows.target().unsigned_abs() | row_bytes;
    let streams = stores == Stores::Streamed
        && (row_bytes >= MIN_STREAMED_RUN || ends.is_multiple_of(CACHE_LINE));
    let is_dense = plane.columns.strides == [size; 2];
    let is_repeated = plane.columns.strides == [size, 0];
    // SAFETY: the caller's promise, and each loop has the strides that it asks for.
    unsafe {
        match plane.size {
            _ if is_dense && streams => Dense::<true>::run(isa, plane),
            _ if is_dense => Dense::<false>::run(isa, plane),
            1 | 2 | 4 | 8 if is_repeated && !streams && plane.columns.len > 1 => {
                Splat::run(isa, plane)
            }
            _ if is_repeated && row_bytes > MAX_ELEMENT => repeat(isa, plane, stores),
            _ => Elements::run(isa, plane),
        }
    }
}

/// For rows that are dense on both sides. To `STREAM`, the caller does what that asks.
pub(super) struct Dense<const STREAM: bool>;

impl<const STREAM: bool> Mover for Dense<STREAM> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        for row in 0..plane.rows.len {
            let ((target, source), bytes) = (plane.at(row, 0), plane.columns.len * plane.size);
            // SAFETY: the row is dense on both sides.
            unsafe {
                match STREAM {
                    true => stream::<S>(target, source, bytes),
                    false => copy_nonoverlapping(source, target, bytes),
                }
            }
        }
    }
}

/// For dense target rows that each repeat one element of 1, 2, 4 or 8 bytes, twice or more.
struct Splat;

impl Mover for Splat {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        // SAFETY: the caller's promise, with a type of the element's size.
        unsafe {
            match plane.size {
                1 => splat_as::<u8>(plane),
                2 => splat_as::<u16>(plane),
                4 => splat_as::<u32>(plane),
                _ => splat_as::<u64>(plane),
            }
        }
    }
}

/// # Safety
/// As for [`Splat`], and `T` has the element's size.
#[inline(always)]
unsafe fn splat_as<T: Copy>(plane: Plane) {
    macro_rules! in_steps_of {
        ($count:literal) => {
            for row in 0..plane.rows.len {
                let (target, source) = plane.at(row, 0);
                // SAFETY: each step is within the row, which has at least `$count` elements.
                unsafe {
                    let copies = [source.cast::<T>().read_unaligned(); $count];
                    let step = |column| target.cast::<T>().add(column).cast::<[T; $count]>();
                    let mut column = 0;
                    while column + $count < plane.columns.len {
                        step(column).write_unaligned(copies);
                        column += $count;
                    }
                    step(plane.columns.len - $count).write_unaligned(copies);
                }
            }
        };
    }
    match plane.columns.len {
        64.. if size_of::<T>() <= 2 => in_steps_of!(64),
        16.. => in_steps_of!(16),
        8.. => in_steps_of!(8),
        4.. => in_steps_of!(4),
        _ => in_steps_of!(2),
    }
}

/// Writes the start of each row by doubling its one source element, and the rest from that.
///
/// # Safety
/// As for [`copy`]. The target's rows are dense, and each has one source element.
unsafe fn repeat(isa: Isa, plane: &Plane, stores: Stores) {
    let len = plane.columns.len * plane.size;
    for row in 0..plane.rows.len {
        let ((target, element), mut run) = (plane.at(row, 0), plane.size);
        // SAFETY: the first `run` bytes of the row are always written, and what is copied from them
        // is no longer, and lies after them in the row.
        unsafe {
            copy_nonoverlapping(element, target, run);
            while run < len.min(REPEATED_BYTES) {
                let more = run.min(len - run);
                copy_nonoverlapping(target, target.add(run), more);
                run += more;
            }
            for part in cuts(len, run).skip(1) {
                copy(
                    isa,
                    &Plane::of_bytes(target.add(part.start), target, part.len()),
                    stores,
                );
            }
        }
    }
}

/// For any plane: copies one element at a time.
struct Elements;

impl Mover for Elements {
    #[inline(always)]
    unsafe fn copy<S: Simd>(mut plane: Plane) {
        let is_crossed = (1..plane.columns.source().unsigned_abs())
            .contains(&plane.rows.source().unsigned_abs());
        let (height, width) = if plane.columns.len < SHORT_ROW.min(plane.rows.len) {
            (plane.rows, plane.columns) = (plane.columns, plane.rows);
            (SHORT_ROW, SIDE * SIDE / SHORT_ROW)
        } else if is_crossed {
            (SIDE, SIDE * SIDE / plane.rows.len.min(SIDE))
        } else {
            (plane.rows.len, plane.columns.len)
        };
        for rows in cuts(plane.rows.len, height) {
            for columns in cuts(plane.columns.len, width) {
                let part = plane.part(rows.clone(), columns);
                // SAFETY: the caller's promise covers this part, and each size is as the loop asks.
                unsafe {
                    match plane.size {
                        1 => whole_words::<u8>(part),
                        2 => whole_words::<u16>(part),
                        4 => whole_words::<u32>(part),
                        8 => whole_words::<u64>(part),
                        3 => two_words::<2>(part),
                        5..8 => two_words::<4>(part),
                        9..16 => two_words::<8>(part),
                        16..32 => two_words::<16>(part),
                        32..64 => two_words::<32>(part),
                        _ => many_words(part),
                    }
                }
            }
        }
    }
}

/// Runs `$move` with the addresses of each element, given the steps along a row.
macro_rules! for_each_element {
    ($plane:ident, $steps:expr, |$target:ident, $source:ident| $move:expr) => {
        for row in 0..$plane.rows.len {
            let ((target, source), [to, from]) = ($plane.at(row, 0), $steps);
            for column in 0..$plane.columns.len as isize {
                let ($target, $source) = (target.offset(column * to), source.offset(column * from));
                $move
            }
        }
    };
}

/// # Safety
/// The plane is valid, and `T` has the element's size.
#[inline(always)]
unsafe fn whole_words<T>(plane: Plane) {
    let (size, [to, from]) = (size_of::<T>() as isize, plane.columns.strides);
    // Spelt out so that a reversal and a short step become vector loops.
    macro_rules! with_steps {
        ($($steps:expr),*) => {
            $(if plane.columns.strides == $steps {
                // SAFETY: the caller's promise, and these are the plane's steps.
                return unsafe {
                    for_each_element!(plane, $steps, |target, source| {
                        target.cast::<T>().write_unaligned(source.cast::<T>().read_unaligned())
                    })
                };
            })*
        };
    }
    with_steps!(
        [size, -size],
        [size, 2 * size],
        [size, 3 * size],
        [size, 4 * size]
    );
    if to != size || plane.columns.len < SHORT_ROW {
        with_steps!([to, from]);
    }
    // The compiler would not unroll a loop whose step it does not know.
    for row in 0..plane.rows.len {
        for column in overlapping_steps(plane.columns.len, SHORT_ROW) {
            let (target, source) = plane.at(row, column);
            for at in 0..SHORT_ROW as isize {
                // SAFETY: the element is within the row, which is dense in the target.
                unsafe {
                    copy_nonoverlapping(
                        source.offset(at * from),
                        target.offset(at * size),
                        size_of::<T>(),
                    )
                };
            }
        }
    }
}

/// Moves an element as two words, which may overlap.
///
/// # Safety
/// The plane is valid, and an element has from `WORD` to twice that many bytes.
#[inline(always)]
unsafe fn two_words<const WORD: usize>(plane: Plane) {
    let last = plane.size - WORD;
    // SAFETY: the caller's promise, and both words are within the element.
    unsafe {
        for_each_element!(plane, plane.columns.strides, |target, source| {
            copy_nonoverlapping(source, target, WORD);
            copy_nonoverlapping(source.add(last), target.add(last), WORD);
        })
    }
}

/// # Safety
/// The plane is valid, and an element has at least a cache line of bytes.
#[inline(always)]
unsafe fn many_words(plane: Plane) {
    // SAFETY: the caller's promise, and every word is within the element.
    unsafe {
        for_each_element!(plane, plane.columns.strides, |target, source| {
            for at in overlapping_steps(plane.size, CACHE_LINE) {
                copy_nonoverlapping(source.add(at), target.add(at), CACHE_LINE);
            }
        })
    }
}
