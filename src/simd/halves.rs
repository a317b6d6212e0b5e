//! Converts arrays between `f32` and the 16-bit floats.

use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

use bytemuck::Pod;

use super::Isa;
use super::vector::{Simd, Vectorise};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    F16,
    BF16,
}

/// How many are converted at once.
const STEP: usize = 16;

/// Applies `convert` to each step. The last is padded with zeros.
///
/// # Safety
/// As for [`widen`].
#[inline(always)]
unsafe fn in_steps<A: Pod, B: Pod>(
    from: *const A,
    to: *mut B,
    len: usize,
    convert: impl Fn([A; STEP]) -> [B; STEP],
) {
    let (whole, mut last) = (len - len % STEP, [A::zeroed(); STEP]);
    // SAFETY: the caller's promise, and the rest is under a step.
    unsafe {
        for at in 0..len / STEP {
            *to.cast::<[B; STEP]>().add(at) = convert(*from.cast::<[A; STEP]>().add(at));
        }
        if whole < len {
            copy_nonoverlapping(from.add(whole), last.as_mut_ptr(), len - whole);
            copy_nonoverlapping(convert(last).as_ptr(), to.add(whole), len - whole);
        }
    }
}

/// # Safety
/// Both are aligned arrays of `len`, and they are apart. The first is initialised, and the second
/// writable.
#[inline(always)]
pub(crate) unsafe fn widen<S: Simd>(format: Format, from: *const u16, to: *mut f32, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match format {
            Format::F16 => in_steps(from.cast(), to, len, S::widen),
            Format::BF16 => in_steps(from, to.cast(), len, S::widen_bf16),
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
            return in_steps(from, to.cast(), len, S::narrow);
        }
        for at in 0..len {
            *to.add(at) = bf16_bits(*from.add(at));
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

macro_rules! dispatched {
    ($name:ident, $convert:ident, $from:ty, $to:ty) => {
        /// # Safety
        /// As for [`widen`].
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
                    // SAFETY: the contract of the function that made `self`.
                    unsafe { $convert::<S>(format, from, to, len) }
                }
            }

            isa.run(Conversion(format, from, to, len), &mut []);
        }
    };
}

dispatched!(widen_all, widen, u16, f32);
dispatched!(narrow_all, narrow, f32, u16);
