//! The sizes, steps and numbers of channels that a loop is compiled for.

use super::lines::{Pattern, Steps, Words};
use super::pixels::Pixels;
use super::plane::{Mover, Plane};
use super::squares::{Squares, Woven};
use crate::layout::nest::{Axis, Pair};
use crate::simd::Isa;

pub(super) type MoverFn = unsafe fn(Isa, &Plane);

/// A loop for the plane's size of element, which is 1, 2, 4 or 8.
macro_rules! for_size {
    ($size:expr, $mover:ident $(, $argument:expr)*) => {
        match $size {
            1 => $mover::<u8 $(, { $argument })*>::run,
            2 => $mover::<u16 $(, { $argument })*>::run,
            4 => $mover::<u32 $(, { $argument })*>::run,
            _ => $mover::<u64 $(, { $argument })*>::run,
        }
    };
}

/// What `$make` gives for the constant that equals `$value`, if that is one of the list.
macro_rules! for_constant {
    ($name:ident: $ty:ty = $value:expr, [$($constant:expr),*] => $make:expr) => {
        match $value {
            $(value if value == $constant => {
                const $name: $ty = $constant;
                Some($make as MoverFn)
            })*
            _ => None,
        }
    };
}

/// The longest rows that a [`pattern`] reverses.
pub(super) const MOST_REVERSED: usize = 4;

/// The commonest short patterns: three bytes that are mirrored or thinned, a few words in reverse, and
/// a word that is repeated a few times.
#[inline]
pub(super) fn pattern(plane: &Plane) -> Option<MoverFn> {
    let (size, rows, columns) = (plane.size, plane.rows, plane.columns);
    let word = size as isize;
    let is_dense = columns.target() == word && rows.target() == columns.len as isize * word;
    Some(match (size, columns.len, columns.source(), rows.source()) {
        (3, _, -3, _) if columns.target() == 3 => Pattern::<u8, 3, 1, -3>::run,
        (3, _, 4, _) if columns.target() == 3 => Pattern::<u8, 3, 1, 4>::run,
        (3, _, 6, _) if columns.target() == 3 => Pattern::<u8, 3, 1, 6>::run,
        _ if !is_dense || !is_word(size) => return None,
        (_, len, back, step) if back == -word && step == rows.target() => {
            for_constant!(N: usize = len, [2, 3, MOST_REVERSED] => for_size!(size, Pattern, N, -1, N as isize))?
        }
        (1, 3, -1, 4) => Pattern::<u8, 3, -1, 4>::run,
        (_, len, 0, step) if step == word => {
            for_constant!(N: usize = len, [2, 3, 4, 5, 6, 7] => for_size!(size, Pattern, N, 0, 1))?
        }
        _ => return None,
    })
}

pub(super) fn is_word(size: usize) -> bool {
    matches!(size, 1 | 2 | 4 | 8)
}

pub(super) fn steps<const REVERSE: bool>(size: usize) -> MoverFn {
    for_size!(size, Steps, REVERSE)
}

/// The loop for words along `axis`. The compiler makes vectors of those that are a few apart.
pub(super) fn words(size: usize, axis: Axis<Pair>) -> MoverFn {
    let (word, [to, from]) = (size as isize, axis.strides);
    let step = if to == word && from % word == 0 {
        from / word
    } else {
        0
    };
    for_constant!(STEP: isize = step, [-2, 2, 3, 4, 5, 6, 7, 8] => for_size!(size, Pattern, 1, 0, STEP))
        .unwrap_or(for_size!(size, Words))
}

/// The loop for words in so few channels that it is faster than squares.
pub(super) fn pixels<const PACK: bool>(size: usize, channels: usize) -> Option<MoverFn> {
    for_constant!(N: usize = channels, [2, 3, 4, 5, 6, 7] => for_size!(size, Pixels, PACK, N))
}

pub(super) fn squares<const TALL: bool, const WIDE: bool>(size: usize) -> MoverFn {
    match size {
        1 => Squares::<16, TALL, WIDE>::run,
        2 => Squares::<8, TALL, WIDE>::run,
        4 => Squares::<4, TALL, WIDE>::run,
        _ => Squares::<2, TALL, WIDE>::run,
    }
}

/// For words of 1, 2 or 4 bytes. Any two of 8 fill a lane.
pub(super) fn woven<const TALL: bool>(size: usize) -> MoverFn {
    match size {
        1 => Woven::<16, TALL>::run,
        2 => Woven::<8, TALL>::run,
        _ => Woven::<4, TALL>::run,
    }
}
