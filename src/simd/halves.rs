//! Converts arrays between `f32` and the 16-bit floats.

use std::mem::MaybeUninit;

use bytemuck::cast;

use super::Isa;
use super::vector::{Simd, Vectorise};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    F16,
    BF16,
}

/// How many are converted at once.
const STEP: usize = 16;

/// # Safety
/// Both are aligned arrays of `len`, which is a multiple of 16, and they are apart. The first is
/// initialised, and the second writable.
#[inline(always)]
pub(crate) unsafe fn widen<S: Simd>(format: Format, from: *const u16, to: *mut f32, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if format == Format::F16 {
            for at in 0..len / STEP {
                *to.cast::<[f32; STEP]>().add(at) =
                    S::widen(cast(*from.cast::<[u16; STEP]>().add(at)));
            }
        } else {
            for at in 0..len {
                *to.add(at) = f32::from_bits(u32::from(*from.add(at)) << 16);
            }
        }
    }
}

/// Rounds to the nearest, ties to even.
///
/// # Safety
/// As for [`widen`].
#[inline(always)]
pub(crate) unsafe fn narrow<S: Simd>(format: Format, from: *const f32, to: *mut u16, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if format == Format::F16 {
            for at in 0..len / STEP {
                *to.cast::<[u16; STEP]>().add(at) =
                    cast(S::narrow(*from.cast::<[f32; STEP]>().add(at)));
            }
        } else {
            for at in 0..len {
                *to.add(at) = bf16_bits(*from.add(at));
            }
        }
    }
}

/// The `half` crate's own conversion branches, and does not vectorise.
#[inline(always)]
pub(crate) fn bf16_bits(value: f32) -> u16 {
    let bits = value.to_bits();
    let (rounded, quiet) = (bits.wrapping_add(0x7fff + (bits >> 16 & 1)), bits | 1 << 22);
    ((if value.is_nan() { quiet } else { rounded }) >> 16) as u16
}

macro_rules! for_any_length {
    ($name:ident, $convert:ident, $from:ty, $to:ty) => {
        /// # Safety
        /// As for [`widen`], but `len` may be any.
        pub(crate) unsafe fn $name(
            isa: Isa,
            format: Format,
            from: *const $from,
            to: *mut $to,
            len: usize,
        ) {
            struct Conversion(Format, *const $from, *mut $to, usize);

            impl Vectorise for Conversion {
                type Item = ();

                #[inline(always)]
                fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
                    let Self(format, from, to, len) = self;
                    let (whole, mut last, mut converted) = (
                        len - len % STEP,
                        [<$from>::default(); STEP],
                        [<$to>::default(); STEP],
                    );
                    // SAFETY: the contract of the function that made `self`. The rest is under a step.
                    unsafe {
                        $convert::<S>(format, from, to, whole);
                        if whole == len {
                            return;
                        }
                        last.as_mut_ptr()
                            .copy_from_nonoverlapping(from.add(whole), len - whole);
                        $convert::<S>(format, last.as_ptr(), converted.as_mut_ptr(), STEP);
                        to.add(whole)
                            .copy_from_nonoverlapping(converted.as_ptr(), len - whole);
                    }
                }
            }

            isa.run(Conversion(format, from, to, len), &mut []);
        }
    };
}

for_any_length!(widen_all, widen, u16, f32);
for_any_length!(narrow_all, narrow, f32, u16);
