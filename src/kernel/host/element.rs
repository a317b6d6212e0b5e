//! Single numbers in host memory. Nothing here branches on a value, so that loops vectorise.

use crate::compute::host::Register;
use crate::compute::ir::{BinaryOp, Type};
use crate::simd::halves::bf16_bits;

/// What turns the exponent of an `f16` into that of an `f32`.
const REBIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL_F16: f32 = 1.0 / (1 << 14) as f32;

/// # Safety
/// Number `at` from `first` is an initialised, aligned `ty`, which is computed as an `R`.
#[inline(always)]
pub(super) unsafe fn load<R: Register>(ty: Type, first: *const u8, at: isize) -> R {
    // SAFETY: the caller's promise.
    unsafe {
        if const { matches!(R::TYPE, Type::F32) } && !matches!(ty, Type::F32) {
            let bits = u32::from(*first.cast::<u16>().offset(at));
            return R::from_raw(
                if matches!(ty, Type::F16) {
                    widen_f16(bits)
                } else {
                    bits << 16
                }
                .into(),
            );
        }
        R::load(first.cast::<R>().offset(at).cast(), 0)
    }
}

/// # Safety
/// As for [`load`], and it is writable.
#[inline(always)]
pub(super) unsafe fn store<R: Register>(ty: Type, first: *mut u8, at: isize, value: R) {
    // SAFETY: the caller's promise.
    unsafe {
        if const { matches!(R::TYPE, Type::F32) } && !matches!(ty, Type::F32) {
            let value = value.convert();
            *first.cast::<u16>().offset(at) = if matches!(ty, Type::F16) {
                f16_bits(value)
            } else {
                bf16_bits(value)
            };
        } else {
            *first.cast::<R>().offset(at) = value;
        }
    }
}

/// Applies the operation of an atomic.
#[inline(always)]
pub(super) fn combine<R: Register>(op: BinaryOp, a: R, b: R) -> R {
    match op {
        BinaryOp::Add => a.add::<false>(b),
        BinaryOp::Min => a.min::<false>(b),
        BinaryOp::Max => a.max::<false>(b),
        BinaryOp::And => a.and::<false>(b),
        BinaryOp::Or => a.or::<false>(b),
        _ => a.xor::<false>(b),
    }
}

/// From the bits of an `f16` to those of an `f32`.
#[inline(always)]
fn widen_f16(bits: u32) -> u32 {
    let shifted = (bits & 0x7fff) << 13;
    let size = match bits & 0x7c00 {
        0 => (f32::from_bits(shifted + LEAST_NORMAL_F16.to_bits()) - LEAST_NORMAL_F16).to_bits(),
        exponent => {
            shifted
                + if exponent == 0x7c00 {
                    2 * REBIAS
                } else {
                    REBIAS
                }
        }
    };
    size | (bits & 0x8000) << 16
}

#[inline(always)]
fn f16_bits(value: f32) -> u16 {
    let size = value.abs().round_to_f16::<false>();
    // The last bit of 0.5 is worth as much as that of a subnormal `f16`.
    let subnormal = (size + 0.5).to_bits() & 0x3ff;
    let normal = Ord::min(size.to_bits().wrapping_sub(REBIAS) >> 13, 0x7c00);
    let finite = if size < LEAST_NORMAL_F16 {
        subnormal
    } else {
        normal
    };
    (if size.is_nan() { 0x7e00 } else { finite } | value.to_bits() >> 16 & 0x8000) as u16
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn conversions_agree_with_the_half_crate_at_and_between_all_values() {
        for bits in 0..=u16::MAX {
            let (exact, widened) = (f16::from_bits(bits).to_f32(), widen_f16(bits.into()));
            if exact.is_nan() {
                assert!(
                    f32::from_bits(widened).is_nan() && f16::from_bits(f16_bits(exact)).is_nan()
                );
                continue;
            }
            assert_eq!(widened, exact.to_bits());
            let halfway = exact.midpoint(f16::from_bits(bits + 1).to_f32());
            for value in [
                exact,
                halfway,
                halfway.next_up(),
                halfway.next_down(),
                exact * 1.5,
            ] {
                assert!(
                    value.is_nan() || f16_bits(value) == f16::from_f32(value).to_bits(),
                    "{value}"
                );
            }
        }
    }
}
