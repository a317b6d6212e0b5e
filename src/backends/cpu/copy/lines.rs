//! The loops that copy a plane line by line.

use std::hint::black_box;
use std::marker::PhantomData;
use std::ptr::copy_nonoverlapping;

use super::plane::{Mover, Plane, cuts, overlapping_steps};
use crate::simd::{CACHE_LINE, Simd, stream};

/// A row with fewer elements costs more to start than to copy.
pub(super) const SHORT_ROW: usize = 8;

/// A dense run of up to this many bytes is moved as one element, without a call.
pub(super) const MAX_ELEMENT: usize = 4 * CACHE_LINE;

/// A repeated element is copied in runs of about this many bytes.
pub(super) const REPEATED_BYTES: usize = 4096;

/// For rows that are dense on both sides. To `STREAM`, the caller does what that asks.
pub(super) struct Dense<const STREAM: bool>;

impl<const STREAM: bool> Mover for Dense<STREAM> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        for row in 0..plane.rows.len {
            let ((target, source), bytes) = (plane.at(row, 0), plane.columns.len * plane.size);
            // SAFETY: the row is dense on both sides.
            unsafe { Self::copy_run::<S>(target, source, bytes) };
        }
    }
}

impl<const STREAM: bool> Dense<STREAM> {
    /// # Safety
    /// As for `copy_nonoverlapping`, and for what `STREAM` asks.
    #[inline(always)]
    unsafe fn copy_run<S: Simd>(target: *mut u8, source: *const u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match STREAM {
                true => stream::<S>(target, source, bytes),
                false => copy_nonoverlapping(source, target, bytes),
            }
        }
    }
}

/// For dense target rows of two or more `T`s, which repeat one, or else are the source's in `REVERSE`.
pub(super) struct Steps<T, const REVERSE: bool>(PhantomData<T>);

impl<T: Copy, const REVERSE: bool> Mover for Steps<T, REVERSE> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let (len, line) = (plane.columns.len, CACHE_LINE / size_of::<T>());
        macro_rules! of {
            ($words:expr, $whole:expr) => {
                // SAFETY: the caller's promise, and each call below has steps that fit a row.
                unsafe {
                    match $words {
                        ..=2 => Self::cover::<2>(plane, $whole),
                        3..=4 => Self::cover::<4>(plane, $whole),
                        5..=8 => Self::cover::<8>(plane, $whole),
                        9..=16 => Self::cover::<16>(plane, $whole),
                        17..=32 => Self::cover::<32>(plane, $whole),
                        _ => Self::cover::<64>(plane, $whole),
                    }
                }
            };
        }
        // Reversed lines are seldom aligned on both sides, and then a few move faster in halves.
        if REVERSE && len > line && (len <= 4 * line || size_of::<T>() == 1) {
            of!(line / 2, (len - 1) / (line / 2))
        } else if len > 2 * line {
            of!(line, (len - 1) / line)
        } else {
            of!(len.div_ceil(2), 1)
        }
    }
}

impl<T: Copy, const REVERSE: bool> Steps<T, REVERSE> {
    /// Moves `whole` steps of `N` words from the start of each row, and one that ends it.
    ///
    /// # Safety
    /// As for [`Mover::copy`], and the whole steps are within a row.
    #[inline(always)]
    unsafe fn cover<const N: usize>(plane: Plane, whole: usize) {
        let last = plane.columns.len - N;
        for row in 0..plane.rows.len {
            let (target, source) = plane.at(row, 0);
            let (target, source) = (target.cast::<T>(), source.cast::<T>());
            // SAFETY: each step is within the row.
            unsafe {
                let copies = [source.read_unaligned(); N];
                let step = |column: usize| {
                    let (target, mut words) = (target.add(column), copies);
                    if !REVERSE {
                        return target.cast::<[T; N]>().write_unaligned(copies);
                    }
                    // Word by word, since the compiler would reverse a small array as an integer.
                    for (at, word) in words.iter_mut().enumerate() {
                        *word = source.sub(column + at).read_unaligned();
                    }
                    for (at, &word) in words.iter().enumerate() {
                        target.add(at).write_unaligned(word);
                    }
                };
                // Memory is read faster forwards.
                step(if REVERSE { last } else { 0 });
                for index in 1..whole {
                    step(N * if REVERSE { whole - index } else { index });
                    // The compiler would otherwise scatter several steps at once.
                    black_box(());
                }
                step(if REVERSE { 0 } else { last });
            }
        }
    }
}

/// For dense target rows that each repeat one element: writes the start by doubling it, and the rest
/// from that. To `STREAM`, the caller does what that asks.
pub(super) struct Repeat<const STREAM: bool>;

impl<const STREAM: bool> Mover for Repeat<STREAM> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let len = plane.columns.len * plane.size;
        for row in 0..plane.rows.len {
            let ((target, element), mut run) = (plane.at(row, 0), plane.size);
            // SAFETY: the first `run` bytes of the row are always written, and what is copied from
            // them is no longer, and lies after them in the row.
            unsafe {
                copy_nonoverlapping(element, target, run);
                while run < len.min(REPEATED_BYTES) {
                    let more = run.min(len - run);
                    copy_nonoverlapping(target, target.add(run), more);
                    run += more;
                }
                for part in cuts(len, run).skip(1) {
                    Dense::<STREAM>::copy_run::<S>(target.add(part.start), target, part.len());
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

/// For elements the size of a `T`.
pub(super) struct Words<T>(PhantomData<T>);

impl<T> Mover for Words<T> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let (size, [to, from]) = (size_of::<T>() as isize, plane.columns.strides);
        // SAFETY: the caller's promise, and each element is within its row.
        unsafe {
            let word = |target: *mut u8, source: *const u8| {
                target
                    .cast::<T>()
                    .write_unaligned(source.cast::<T>().read_unaligned())
            };
            if to != size || plane.columns.len < SHORT_ROW {
                return for_each_element!(plane, [to, from], |target, source| word(target, source));
            }
            let last = plane.columns.len - SHORT_ROW;
            // The compiler would not unroll a loop whose step it does not know.
            for row in 0..plane.rows.len {
                for column in overlapping_steps(plane.columns.len, SHORT_ROW) {
                    // Memory is read faster forwards.
                    let (target, source) =
                        plane.at(row, if from < 0 { last - column } else { column });
                    for at in 0..SHORT_ROW as isize {
                        word(target.offset(at * size), source.offset(at * from));
                    }
                }
            }
        }
    }
}

/// For a dense target of pixels of `N` words, which in the source are `WITHIN` words apart, and `STEP`
/// from pixel to pixel. The compiler makes a vector loop of it. A row is a pixel, unless an element is.
pub(super) struct Pattern<T, const N: usize, const WITHIN: isize, const STEP: isize>(
    PhantomData<T>,
);

impl<T: Copy, const N: usize, const WITHIN: isize, const STEP: isize> Mover
    for Pattern<T, N, WITHIN, STEP>
{
    #[inline(always)]
    unsafe fn copy<S: Simd>(mut plane: Plane) {
        if plane.size != size_of::<[T; N]>() {
            (plane.columns, plane.rows.len) = (plane.rows, 1);
        }
        let mut steps = [N as isize, STEP].map(|words| words * size_of::<T>() as isize);
        // Memory is read faster forwards.
        if STEP < 0 {
            (plane.target, plane.source) = plane.at(0, plane.columns.len - 1);
            steps = steps.map(|step| -step);
        }
        // SAFETY: the caller's promise, and these are the plane's steps.
        unsafe {
            for_each_element!(plane, steps, |target, source| {
                for at in 0..N as isize {
                    let word = source.cast::<T>().offset(at * WITHIN).read_unaligned();
                    target.cast::<T>().offset(at).write_unaligned(word);
                }
            })
        }
    }
}

/// For elements from `WORD` to twice that many bytes, which are moved as two words that may overlap.
/// With a word of a cache line, they may have any more.
pub(super) struct TwoWords<const WORD: usize>;

impl<const WORD: usize> Mover for TwoWords<WORD> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(plane: Plane) {
        let last = plane.size - WORD;
        // SAFETY: the caller's promise, and every word is within the element.
        unsafe {
            for_each_element!(plane, plane.columns.strides, |target, source| {
                copy_nonoverlapping(source, target, WORD);
                let mut at = WORD;
                while WORD == CACHE_LINE && at < last {
                    copy_nonoverlapping(source.add(at), target.add(at), WORD);
                    at += WORD;
                }
                copy_nonoverlapping(source.add(last), target.add(last), WORD);
            })
        }
    }
}
