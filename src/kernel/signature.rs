//! What a launch knows about a kernel without running it.

use num_complex::Complex;

use crate::compute::host::Register;
use crate::compute::ir::{BinaryOp, Type};
use crate::compute::{Float, Primitive};
use crate::device::Access;

pub(super) const MAX_PARAMETERS: usize = 32;

/// Describes a kernel. One that is untrue can make a launch slow, wrong or panic, but not unsound.
pub struct Signature {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    /// Roughly how many simple operations the body has.
    pub cost: usize,
    /// Whether it has a loop that may be long, apart from `across` and `fill`.
    pub has_loops: bool,
    /// Whether it has one of those two.
    pub has_lanes: bool,
    pub uses_position: bool,
    /// One more than the highest literal axis of `position`.
    pub axes: usize,
    /// Whether it takes a sine, a cosine or a tangent.
    pub has_angles: bool,
    /// Whether it takes those, a logarithm or a power, or calls a helper.
    pub may_have_shortcuts: bool,
    /// A bit for each parameter that it calls `get` on.
    pub probed: u32,
    /// Whether it reads what an output held before.
    pub reads_outputs: bool,
    /// A bit for each output that every instance sets whole, before it reads any of it.
    pub overwritten: u32,
}

impl Signature {
    pub(super) const fn has_atomics(&self) -> bool {
        let mut rest = self.parameters;
        while let [first, others @ ..] = rest {
            if matches!(first.kind, Kind::Atomics(..)) {
                return true;
            }
            rest = others;
        }
        false
    }

    /// The slot of the first `&mut T` and the size of its elements in a loop, or a slot that is none.
    pub(super) const fn first_output(&self) -> (usize, usize) {
        let mut slot = 0;
        while slot < self.parameters.len() {
            if matches!(self.parameters[slot].kind, Kind::ElementMut) {
                return (slot, self.parameters[slot].loop_format().size());
            }
            slot += 1;
        }
        (usize::MAX, 0)
    }
}

/// How an instance sees a parameter. Arrays have a rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Element,
    ElementMut,
    Row,
    RowMut,
    Array(usize),
    Atomics(usize, BinaryOp),
}

impl Kind {
    #[inline(always)]
    pub(super) const fn is_written(self) -> bool {
        matches!(self, Self::ElementMut | Self::RowMut | Self::Atomics(..))
    }

    #[inline]
    pub(super) fn access(self) -> Access {
        if self.is_written() {
            Access::Write
        } else {
            Access::Read
        }
    }

    #[inline(always)]
    pub(super) const fn is_element(self) -> bool {
        matches!(self, Self::Element | Self::ElementMut)
    }

    /// Whether each instance has a part of its own.
    #[inline(always)]
    pub(super) const fn is_divided(self) -> bool {
        self.is_element() || matches!(self, Self::Row | Self::RowMut)
    }

    /// How many of the last axes an instance indexes.
    #[inline(always)]
    pub(super) const fn own_rank(self) -> usize {
        match self {
            Self::Scalar | Self::Element | Self::ElementMut => 0,
            Self::Row | Self::RowMut => 1,
            Self::Array(rank) | Self::Atomics(rank, _) => rank,
        }
    }
}

/// An element in memory: one number, or the two of a complex one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub(super) ty: Type,
    pub(super) parts: usize,
}

impl Format {
    pub(super) const fn size(self) -> usize {
        self.ty.size() * self.parts
    }
}

/// An element type that a kernel can take.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "it takes integers up to 64 bits, floats, `Bool` and `Complex`; bound a generic type by `Number`, `Integer` or `Float`"
)]
pub trait Item: Copy {
    const FORMAT: Format;

    /// The bits of each part, in the type that it is computed in.
    fn to_raw(self) -> [u64; 2];
}

#[diagnostic::do_not_recommend]
impl<T: Primitive> Item for T {
    const FORMAT: Format = Format {
        ty: Type::of::<T>(),
        parts: 1,
    };

    #[inline]
    fn to_raw(self) -> [u64; 2] {
        [T::devbuf_widen(self).to_raw(), 0]
    }
}

impl<T: Float> Item for Complex<T> {
    const FORMAT: Format = Format {
        ty: Type::of::<T>(),
        parts: 2,
    };

    #[inline]
    fn to_raw(self) -> [u64; 2] {
        [self.re, self.im].map(|part| T::devbuf_widen(part).to_raw())
    }
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) format: Format,
}

impl Parameter {
    /// As the host's loops find it: they are given `f16` elements as `f32`.
    #[inline(always)]
    pub(super) const fn loop_format(self) -> Format {
        match self.format.ty {
            Type::F16 if self.kind.is_element() => Format {
                ty: Type::F32,
                ..self.format
            },
            _ => self.format,
        }
    }

    pub const fn new<T: Item>(name: &'static str, kind: Kind) -> Self {
        if let Kind::Atomics(_, op) = kind {
            let Format { ty, parts } = T::FORMAT;
            assert!(
                parts == 1 && ty.size() >= 4,
                "an atomic is an integer or a float of 32 or 64 bits"
            );
            let is_bitwise = matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
            assert!(
                matches!(op, BinaryOp::Add | BinaryOp::Min | BinaryOp::Max)
                    || is_bitwise && !ty.is_float(),
                "an atomic has `add`, `min` and `max`, and an integer has `and`, `or` and `xor` too"
            );
        }
        Self {
            name,
            kind,
            format: T::FORMAT,
        }
    }
}

/// The bits of the value that the atomic operation `op` leaves any other unchanged by.
pub(super) fn identity(op: BinaryOp, ty: Type) -> u64 {
    let all = u64::MAX >> (64 - 8 * ty.size());
    let greatest = all >> u32::from(ty.is_signed_integer());
    let float = |value: f32| match ty {
        Type::F32 => value.to_bits().into(),
        _ => f64::from(value).to_bits(),
    };
    match op {
        BinaryOp::Add if ty.is_float() => float(-0.0),
        BinaryOp::Min if ty.is_float() => float(f32::INFINITY),
        BinaryOp::Max if ty.is_float() => float(f32::NEG_INFINITY),
        BinaryOp::Min => greatest,
        BinaryOp::Max => all - greatest,
        BinaryOp::And => all,
        _ => 0,
    }
}
