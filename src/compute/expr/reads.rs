//! Which inputs a tree reads, worked out from its type.

use crate::compute::ir::Type;

/// The most inputs that an expression can have.
pub(crate) const MAX_INPUTS: usize = 4;

/// The element's index reaches an expression as one more input, after the real ones.
pub(crate) const INDEX_SLOT: usize = MAX_INPUTS;

/// A set of pairs of an input's position and its type: a field for each slot, with a bit for each type.
#[derive(Clone, Copy)]
pub struct Reads(u128);

const FIELD_BITS: usize = u16::BITS as usize;

const _: () = assert!(
    (INDEX_SLOT + 1) * FIELD_BITS <= u128::BITS as usize,
    "`Reads` has no room for so many inputs"
);

impl Reads {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const INDEX: Self = Self::input(INDEX_SLOT, Type::I64);

    #[inline]
    pub(crate) const fn input(slot: usize, ty: Type) -> Self {
        assert!(
            slot <= INDEX_SLOT && (ty as usize) < FIELD_BITS,
            "`Reads` has no bit for this input"
        );
        Self(1 << (slot * FIELD_BITS + ty as usize))
    }

    pub(crate) const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) const fn is_within(self, other: Self) -> bool {
        self.0 & !other.0 == 0
    }

    pub(crate) const fn has_slot(self, slot: usize) -> bool {
        (self.0 >> (slot * FIELD_BITS)) as u16 != 0
    }

    /// The type in memory that each slot is read as, if it is read.
    pub(crate) const fn types(self) -> [Option<Type>; INDEX_SLOT + 1] {
        use Type::*;
        let all = [
            Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
        ];
        let (mut types, mut at) = ([None; INDEX_SLOT + 1], 0);
        while at < types.len() * all.len() {
            let (slot, ty) = (at / all.len(), all[at % all.len()]);
            if Self::input(slot, ty).is_within(self) {
                types[slot] = Some(ty);
            }
            at += 1;
        }
        types
    }

    /// The size of each of [`types`](Self::types), or 0.
    pub(crate) const fn sizes(self) -> [usize; INDEX_SLOT + 1] {
        let (types, mut sizes, mut slot) = (self.types(), [0; INDEX_SLOT + 1], 0);
        while slot < sizes.len() {
            if let Some(ty) = types[slot] {
                sizes[slot] = ty.size();
            }
            slot += 1;
        }
        sizes
    }

    /// Whether any input is read as `ty`.
    pub(crate) const fn has_type(self, ty: Type) -> bool {
        let (mut any, mut slot) = (Self::NONE, 0);
        while slot < MAX_INPUTS {
            any = any.and(Self::input(slot, ty));
            slot += 1;
        }
        self.0 & any.0 != 0
    }
}
