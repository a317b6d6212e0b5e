//! An element type as a run-time value.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// The family of a [`DType`]: DLPack's `DLDataTypeCode`.
///
/// An integer rather than an enum, because a producer may send a code that is
/// newer than this crate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct DTypeCode(pub u8);

/// How a family is written: a prefix to the bit count, or a name for its one width.
#[derive(Clone, Copy)]
enum Spelling {
    Prefix(&'static str),
    Name(&'static str, u8),
}

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $value:literal, $spelling:expr;)+) => {
        impl DTypeCode {
            $($(#[$doc])* pub const $name: Self = Self($value);)+
        }

        const SPELLINGS: &[(DTypeCode, Spelling)] = {
            use Spelling::{Name, Prefix};
            &[$((DTypeCode::$name, $spelling)),+]
        };
    };
}

codes! {
    /// Signed integers.
    INT = 0, Prefix("i");
    /// Unsigned integers.
    UINT = 1, Prefix("u");
    /// IEEE floats.
    FLOAT = 2, Prefix("f");
    /// Handles that only their producer understands.
    OPAQUE_HANDLE = 3, Prefix("handle");
    /// Brain floats.
    BFLOAT = 4, Prefix("bf");
    /// Pairs of IEEE floats; the bit count covers both.
    COMPLEX = 5, Prefix("complex");
    /// Booleans.
    BOOL = 6, Name("bool", 8);
    /// 8-bit floats with 3 exponent bits.
    FLOAT8_E3M4 = 7, Name("float8_e3m4", 8);
    /// 8-bit floats with 4 exponent bits.
    FLOAT8_E4M3 = 8, Name("float8_e4m3", 8);
    /// 8-bit floats with 4 exponent bits and bias 11; no infinity, one zero.
    FLOAT8_E4M3B11FNUZ = 9, Name("float8_e4m3b11fnuz", 8);
    /// 8-bit floats with 4 exponent bits; no infinity.
    FLOAT8_E4M3FN = 10, Name("float8_e4m3fn", 8);
    /// 8-bit floats with 4 exponent bits; no infinity, one zero.
    FLOAT8_E4M3FNUZ = 11, Name("float8_e4m3fnuz", 8);
    /// 8-bit floats with 5 exponent bits.
    FLOAT8_E5M2 = 12, Name("float8_e5m2", 8);
    /// 8-bit floats with 5 exponent bits; no infinity, one zero.
    FLOAT8_E5M2FNUZ = 13, Name("float8_e5m2fnuz", 8);
    /// 8-bit powers of two.
    FLOAT8_E8M0FNU = 14, Name("float8_e8m0fnu", 8);
    /// 6-bit floats with 2 exponent bits.
    FLOAT6_E2M3FN = 15, Name("float6_e2m3fn", 6);
    /// 6-bit floats with 3 exponent bits.
    FLOAT6_E3M2FN = 16, Name("float6_e3m2fn", 6);
    /// 4-bit floats.
    FLOAT4_E2M1FN = 17, Name("float4_e2m1fn", 4);
    /// Pairs of brain floats; the bit count covers both.
    BCOMPLEX = 18, Prefix("bcomplex");
}

/// An element type as a value, laid out as DLPack's `DLDataType`.
///
/// A Rust type's is [`Element::DTYPE`](crate::Element::DTYPE). It prints and
/// parses as `f32`, `bf16`, `bool`, `complex64` or, with lanes, `u8x3`.
///
/// ```
/// # use devbuf::prelude::*;
/// assert_eq!("u8x3".parse::<DType>()?, <[u8; 3]>::DTYPE);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DType {
    code: DTypeCode,
    bits: u8,
    lanes: u16,
}

impl DType {
    /// Describes `lanes` values of `bits` bits each.
    ///
    /// ```
    /// # use devbuf::{DTypeCode, prelude::*};
    /// assert_eq!(DType::new(DTypeCode::FLOAT, 32, 1), f32::DTYPE);
    /// ```
    #[inline]
    pub const fn new(code: DTypeCode, bits: u8, lanes: u16) -> Self {
        Self { code, bits, lanes }
    }

    /// The family.
    ///
    /// ```
    /// # use devbuf::{DTypeCode, prelude::*};
    /// assert_eq!(f32::DTYPE.code(), DTypeCode::FLOAT);
    /// ```
    #[inline]
    pub const fn code(self) -> DTypeCode {
        self.code
    }

    /// The width of one lane.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(f32::DTYPE.bits(), 32);
    /// ```
    #[inline]
    pub const fn bits(self) -> u8 {
        self.bits
    }

    /// The number of values in one element.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(<[f32; 4]>::DTYPE.lanes(), 4);
    /// ```
    #[inline]
    pub const fn lanes(self) -> u16 {
        self.lanes
    }

    #[inline]
    pub(crate) const fn total_bits(self) -> usize {
        self.bits as usize * self.lanes as usize
    }

    fn parse_with(text: &str, code: DTypeCode, spelling: Spelling) -> Option<Self> {
        let (bits, rest) = match spelling {
            Spelling::Name(name, bits) => (bits, text.strip_prefix(name)?),
            Spelling::Prefix(prefix) => {
                let rest = text.strip_prefix(prefix)?;
                let (bits, rest) = rest.split_at(rest.find('x').unwrap_or(rest.len()));
                (bits.parse().ok()?, rest)
            }
        };
        let lanes = match rest {
            "" => 1,
            _ => rest.strip_prefix('x')?.parse().ok()?,
        };
        (bits > 0 && lanes > 0).then_some(Self::new(code, bits, lanes))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, bits, lanes } = *self;
        match SPELLINGS.iter().find(|(known, _)| *known == code) {
            Some((_, Spelling::Prefix(prefix))) => write!(f, "{prefix}{bits}")?,
            Some((_, Spelling::Name(name, width))) if *width == bits => f.write_str(name)?,
            _ => return write!(f, "dtype({}, {bits}, {lanes})", code.0),
        }
        match lanes {
            1 => Ok(()),
            _ => write!(f, "x{lanes}"),
        }
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        SPELLINGS
            .iter()
            .find_map(|&(code, spelling)| Self::parse_with(&lower, code, spelling))
            .ok_or_else(|| {
                Error::invalid(
                    "parse a dtype",
                    format_args!("got {text:?}"),
                    "a name such as f32, bf16, i64, bool, complex64 or u8x3",
                )
            })
    }
}
