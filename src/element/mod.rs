//! The types a buffer can hold, and their run-time descriptions.

mod boolean;
mod dtype;

pub use boolean::Bool;
pub use dtype::{DType, DTypeCode};

use half::{bf16, f16};
use num_complex::Complex;

/// The strictest alignment an element may have. Every device allocates to it.
pub(crate) const MAX_ALIGN: usize = 64;

/// Plain data with a DLPack type: what a buffer holds.
///
/// Implemented for the integers up to 64 bits, `f32`, `f64`, [`f16`](struct@f16),
/// [`bf16`], [`Complex`] of those floats, [`Bool`], and arrays of any of them as
/// vector lanes. Adding a type takes no `unsafe`:
///
/// ```
/// use devbuf::bytemuck::{Pod, Zeroable};
/// use devbuf::{DTypeCode, prelude::*};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "devbuf::bytemuck")]
/// #[repr(transparent)]
/// struct E4m3(u8);
///
/// impl Element for E4m3 {
///     const DTYPE: DType = DType::new(DTypeCode::FLOAT8_E4M3FN, 8, 1);
/// }
///
/// let weights = Buffer::<E4m3, _>::zeros(&Cpu::new(), &[16])?;
/// assert_eq!(weights.dtype().to_string(), "float8_e4m3fn");
/// # Ok::<(), Error>(())
/// ```
///
/// A type that is empty, is aligned to more than 64 bytes, or differs in size
/// from its dtype fails the build where a buffer of it is made:
///
/// ```compile_fail,E0080
/// # use devbuf::{bytemuck::{Pod, Zeroable}, prelude::*};
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// # #[bytemuck(crate = "devbuf::bytemuck")]
/// #[repr(transparent)]
/// struct Short(u8);
///
/// impl Element for Short {
///     const DTYPE: DType = f32::DTYPE;
/// }
/// let _ = Buffer::<Short, _>::zeros(&Cpu::new(), &[1]);
/// ```
///
/// ```compile_fail,E0080
/// # use devbuf::prelude::*;
/// let _ = Buffer::<[f32; 0], _>::zeros(&Cpu::new(), &[1]);
/// ```
#[diagnostic::on_unimplemented(
    message = "a buffer cannot hold `{Self}`",
    label = "not an `Element`",
    note = "use `devbuf::Bool` for `bool`, and a fixed-width integer for `usize` or `isize`"
)]
pub trait Element: bytemuck::Pod + Send + Sync {
    /// How DLPack describes this type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($code:ident: $($element:ty),+;)+) => {$($(
        impl Element for $element {
            const DTYPE: DType = DType::new(DTypeCode::$code, size_of::<Self>() as u8 * 8, 1);
        }
    )+)+};
}

elements! {
    INT: i8, i16, i32, i64;
    UINT: u8, u16, u32, u64;
    FLOAT: f16, f32, f64;
    BFLOAT: bf16;
    COMPLEX: Complex<f16>, Complex<f32>, Complex<f64>;
    BCOMPLEX: Complex<bf16>;
    BOOL: Bool;
}

impl<T: Element, const N: usize> Element for [T; N] {
    const DTYPE: DType = {
        let lanes = T::DTYPE.lanes() as usize * N;
        assert!(lanes <= u16::MAX as usize, "DLPack allows 65535 lanes");
        DType::new(T::DTYPE.code(), T::DTYPE.bits(), lanes as u16)
    };
}

/// The size and alignment of one element. The size is never zero.
///
/// They share a word, since one that is stored in halves is slow to read back whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Footprint(u64);

impl std::fmt::Debug for Footprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes aligned to {}", self.size(), self.align())
    }
}

impl Footprint {
    pub(crate) const BYTE: Self = Self::of::<u8>();

    #[inline(always)]
    const fn new(size: u32, align: u32) -> Self {
        Self(size as u64 | (align as u64) << 32)
    }

    /// Every typed layout starts here, so this is where an `Element` is checked.
    #[inline]
    pub(crate) const fn of<T: Element>() -> Self {
        const {
            assert!(size_of::<T>() > 0, "an element cannot be zero-sized");
            assert!(
                size_of::<T>() * 8 == T::DTYPE.total_bits(),
                "an element's size must equal its dtype's"
            );
            assert!(
                align_of::<T>() <= MAX_ALIGN,
                "an element's alignment cannot exceed 64 bytes"
            );
            Self::new(size_of::<T>() as u32, align_of::<T>() as u32)
        }
    }

    /// The footprint a C compiler would give `dtype`, rounded up to whole bytes.
    /// `None` for a dtype of no bits.
    #[inline(always)]
    pub(crate) fn of_dtype(dtype: DType) -> Option<Self> {
        let part_bits = match dtype.code() {
            DTypeCode::COMPLEX | DTypeCode::BCOMPLEX => dtype.bits() / 2,
            _ => dtype.bits(),
        };
        let align = if part_bits.is_power_of_two() {
            u32::from(part_bits / 8).clamp(1, align_of::<u64>() as u32)
        } else {
            1
        };
        let size = dtype.total_bits().div_ceil(8) as u32;
        (size > 0).then_some(Self::new(size, align))
    }

    pub(crate) const fn unaligned(self) -> Self {
        Self::new(self.0 as u32, 1)
    }

    #[inline]
    pub(crate) const fn size(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline]
    pub(crate) const fn align(self) -> usize {
        (self.0 >> 32) as usize
    }
}
