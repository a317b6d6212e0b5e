//! Sees elements as integers, so that moving them keeps every bit and is compiled once for a size.

use crate::buffer::{View, ViewMut};
use crate::compute::Integer;
use crate::device::Device;
use crate::element::Element;
use crate::error::Result;

/// Evaluates `$body` with `$word` as the signed integer of so many bytes.
macro_rules! with_word {
    ($word:ident = $bytes:expr => $body:expr) => {
        if const { $bytes == 1 } {
            type $word = i8;
            $body
        } else if const { $bytes == 2 } {
            type $word = i16;
            $body
        } else if const { $bytes == 4 } {
            type $word = i32;
            $body
        } else {
            type $word = i64;
            $body
        }
    };
}
pub(super) use with_word;

/// The bytes in the widest words that a `T` is aligned for. A number is always one word.
pub(super) const fn word_bytes<T>() -> usize {
    match align_of::<T>() >= align_of::<i64>() && size_of::<T>().is_multiple_of(8) {
        true => 8,
        false => align_of::<T>(),
    }
}

/// With one more axis, which holds each element's words.
pub(super) fn words<'a, W: Integer, T: Element, D: Device>(
    x: &View<'a, T, D>,
) -> Result<View<'a, W, D>> {
    x.insert_axis(x.rank())?.reinterpret()
}

/// As [`words`].
pub(super) fn words_mut<W: Integer, T: Element, D: Device>(
    x: ViewMut<'_, T, D>,
) -> Result<ViewMut<'_, W, D>> {
    let rank = x.rank();
    x.insert_axis(rank)?.reinterpret()
}
