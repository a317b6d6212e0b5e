//! Converts 16-bit floats by their bits, since a device's own conversion may round either way.

use crate::compute::ir::Type;
use crate::gpu::builder::Value;

/// What is added to the bits of an `f16`'s exponent to make an `f32`'s.
const REBIAS: u32 = (127 - 15) << 23;
/// The last digit of a number from here to 1 is that of a subnormal `f16`.
const HALF: f64 = 0.5;

/// The `F32` with the value of these bits, which may be in an integer of any type.
pub(super) fn widen(format: Type, bits: Value<'_>) -> Value<'_> {
    let bits = bits.cast(Type::U32);
    if format == Type::BF16 {
        return (bits << 16).reinterpret(Type::F32);
    }
    let size = bits & 0x7fff;
    let subnormal = (size.cast(Type::F32) * 2f64.powi(-24)).to_bits();
    let normal = (size << 13) + size.ge(0x7c00).select(bits.alike(2 * REBIAS), REBIAS);
    (size.lt(0x400).select(subnormal, normal) | (bits & 0x8000) << 16).reinterpret(Type::F32)
}

/// The bits of the nearest value, ties to even, in a `U32`.
pub(super) fn narrow(format: Type, x: Value<'_>) -> Value<'_> {
    let bits = x.to_bits();
    if format == Type::BF16 {
        return x.ne(x).select(bits.alike(0x7fc0), without_digits(bits, 16));
    }
    let size = bits & 0x7fff_ffff;
    let subnormal = (size.reinterpret(Type::F32) + HALF).to_bits() - x.alike(HALF).to_bits();
    let normal = without_digits(size - REBIAS, 13);
    let beyond = x.ne(x).select(bits.alike(0x7e00), 0x7c00);
    let large = normal.lt(0x7c00).select(normal, beyond);
    size.lt(REBIAS + (1 << 23)).select(subnormal, large) | bits >> 16 & 0x8000
}

fn without_digits(bits: Value<'_>, count: u32) -> Value<'_> {
    (bits + ((1u32 << (count - 1)) - 1) + (bits >> count & 1)) >> count
}
