//! The element types that expressions work on, grouped by what they can do.

use std::convert::identity;
use std::fmt::{Debug, Display};

use half::{bf16, f16};
use num_traits::{FloatConst, NumAssign, NumCast, PrimInt};

use super::function::{Keep, RoundToBF16, RoundToF16, UnaryFn};
use crate::compute::ir::Type;
use crate::compute::scalar::Register;
use crate::element::{Bool, Element};

/// How a [`Primitive`] is held while it is computed with. Unnameable, so it seals the traits.
///
/// Its items are in scope wherever `T: Float` is, so their names keep clear of a user's own.
#[doc(hidden)]
pub trait Stored: Sized {
    /// The type in memory.
    const DEVBUF_TYPE: Type;
    /// The type in a register.
    type DevbufRegister: Register;
    /// Drops the precision that a register has and memory does not.
    type DevbufRounding: UnaryFn;

    /// Converts exactly.
    fn devbuf_widen(value: Self) -> Self::DevbufRegister;
}

/// An element type that expressions can read and produce: a [`Number`] or [`Bool`].
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "expressions cannot compute with `{Self}`",
    note = "they work on integers up to 64 bits, `f16`, `bf16`, `f32`, `f64` and `Bool`"
)]
pub trait Primitive: Element + Stored {}

/// An [`Integer`] or a [`Float`].
pub trait Number: Primitive + NumAssign + NumCast + PartialOrd + Default + Debug + Display {
    /// Makes a constant in generic code: the nearest float, or the integer that `as` gives.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// fn halve<T: Float, D: Backend>(x: &Buffer<T, D>) -> Result<Buffer<T, D>> {
    ///     x.map(|x| x * T::lit(0.5))
    /// }
    /// ```
    fn lit(value: f64) -> Self;
}

/// `f16`, `bf16`, `f32` or `f64`.
pub trait Float: Number + num_traits::Float + FloatConst {
    #[doc(hidden)]
    type DevbufComputed: Float<DevbufComputed = Self::DevbufComputed>;
    #[doc(hidden)]
    type DevbufBits: Integer;

    /// The bits that storing `value` would write.
    #[doc(hidden)]
    fn devbuf_to_bits(value: Self::DevbufRegister) -> u64;
    /// What loading these bits would give.
    #[doc(hidden)]
    fn devbuf_from_bits(bits: u64) -> Self::DevbufRegister;
}

/// The float that a `T` is computed in: `f32` for `f16` and `bf16`, and otherwise `T` itself.
///
/// Generic code keeps constants and intermediate buffers in it, where 16 bits would round them too
/// coarsely or overflow. A cast to it costs nothing.
///
/// ```
/// use devbuf::compute::Computed;
/// use devbuf::prelude::*;
///
/// fn forgotten<T: Float, D: Backend>(x: &Buffer<T, D>) -> Result<Buffer<T, D>> {
///     let decay = Computed::<T>::lit(0.999); // `T::lit(0.999)` is 1 in `bf16`
///     x.map(|x| x.cast::<Computed<T>>().reuse(|x| x - x * decay).cast())
/// }
///
/// let x = Buffer::from_slice(&Cpu::new(), &[bf16::lit(1000.0)])?;
/// assert_eq!(forgotten(&x)?.to_vec()?, [bf16::ONE]);
/// # Ok::<(), Error>(())
/// ```
pub type Computed<T> = <T as Float>::DevbufComputed;

/// The unsigned integer that is as wide as the float `T`, which [`to_bits`](super::Expr::to_bits) gives.
pub type BitsOf<T> = <T as Float>::DevbufBits;

/// A signed or unsigned integer of 8, 16, 32 or 64 bits.
pub trait Integer: Number + Bits + PrimInt {}

/// A type with `&`, `|`, `^` and `!`: an [`Integer`] or [`Bool`].
pub trait Bits: Primitive {}

impl Type {
    /// The type that stands for `T`.
    pub const fn of<T: Primitive>() -> Self {
        T::DEVBUF_TYPE
    }
}

macro_rules! native {
    ($($ty:ident as $stored:ident: $($kind:ident)*;)*) => {$(
        impl Stored for $ty {
            const DEVBUF_TYPE: Type = Type::$stored;
            type DevbufRegister = Self;
            type DevbufRounding = Keep;

            #[inline]
            fn devbuf_widen(value: Self) -> Self {
                value
            }
        }

        impl Primitive for $ty {}

        impl Number for $ty {
            #[inline]
            fn lit(value: f64) -> Self {
                value as Self
            }
        }

        $(impl $kind for $ty {})*
    )*};
}

native! {
    i8 as I8: Integer Bits;
    i16 as I16: Integer Bits;
    i32 as I32: Integer Bits;
    i64 as I64: Integer Bits;
    u8 as U8: Integer Bits;
    u16 as U16: Integer Bits;
    u32 as U32: Integer Bits;
    u64 as U64: Integer Bits;
    f32 as F32:;
    f64 as F64:;
}

macro_rules! widened {
    ($($ty:ident as $stored:ident by $rounding:ident;)*) => {$(
        impl Stored for $ty {
            const DEVBUF_TYPE: Type = Type::$stored;
            type DevbufRegister = f32;
            type DevbufRounding = $rounding;

            #[inline]
            fn devbuf_widen(value: Self) -> f32 {
                value.to_f32()
            }
        }

        impl Primitive for $ty {}

        impl Number for $ty {
            #[inline]
            fn lit(value: f64) -> Self {
                Self::from_f32(value.to_odd_f32())
            }
        }
    )*};
}

widened! {
    f16 as F16 by RoundToF16;
    bf16 as BF16 by RoundToBF16;
}

macro_rules! floats {
    ($($ty:ident in $computed:ident, $bits:ident: $narrow:path, $widen:path;)*) => {$(
        impl Float for $ty {
            type DevbufComputed = $computed;
            type DevbufBits = $bits;

            #[inline(always)]
            fn devbuf_to_bits(value: $computed) -> u64 {
                $narrow(value).to_bits().into()
            }

            #[inline(always)]
            fn devbuf_from_bits(bits: u64) -> $computed {
                $widen(Self::from_bits(bits as $bits))
            }
        }
    )*};
}

// The `const` conversions are plain arithmetic, with no test of the processor in a loop.
floats! {
    f16 in f32, u16: f16::from_f32_const, f16::to_f32_const;
    bf16 in f32, u16: bf16::from_f32_const, bf16::to_f32_const;
    f32 in f32, u32: identity, identity;
    f64 in f64, u64: identity, identity;
}

impl Stored for Bool {
    const DEVBUF_TYPE: Type = Type::Bool;
    type DevbufRegister = bool;
    type DevbufRounding = Keep;

    #[inline]
    fn devbuf_widen(value: Self) -> bool {
        value.into()
    }
}

impl Primitive for Bool {}
impl Bits for Bool {}
