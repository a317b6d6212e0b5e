//! Turns the bits of any number into a signed integer of the same size that sorts as it does.

use half::{bf16, f16};

use crate::buffer::{View, ViewMut};
use crate::compute::ir::Type;
use crate::compute::reduce::Max;
use crate::compute::{Compute, Integer, Number};
use crate::error::Result;
use crate::kernel::{Row, across, helper, kernel};

/// How to read the bits, as words whose low ends count.
#[derive(Clone, Copy)]
pub(super) struct Ranking {
    /// Those of infinity, or 0 for an integer.
    infinity: u64,
    /// What is flipped in each key.
    flipped: u64,
}

impl Ranking {
    /// For what are keys already.
    pub(super) const PLAIN: Self = Self {
        infinity: 0,
        flipped: 0,
    };

    pub(super) fn ascending<T: Number>() -> Self {
        let infinity = match Type::of::<T>() {
            Type::F16 => f16::INFINITY.to_bits().into(),
            Type::BF16 => bf16::INFINITY.to_bits().into(),
            Type::F32 => f32::INFINITY.to_bits().into(),
            Type::F64 => f64::INFINITY.to_bits(),
            _ => 0,
        };
        let is_unsigned = infinity == 0 && !Type::of::<T>().is_signed_integer();
        let flipped = u64::from(is_unsigned) << (8 * size_of::<T>() - 1);
        Self { infinity, flipped }
    }

    pub(super) fn reversed(self) -> Self {
        Self {
            flipped: !self.flipped,
            ..self
        }
    }

    /// Sets keys that [`decode`](Self::decode) turns back into the same bits.
    pub(super) fn encode<K: Integer, S: Integer, D: Compute>(
        self,
        mut keys: ViewMut<'_, K, D>,
        bits: &View<'_, S, D>,
    ) -> Result<()> {
        let [negated, offset] = self.code::<S>();
        encode(&mut keys, bits, negated, offset)
    }

    pub(super) fn decode<K: Integer, S: Integer, D: Compute>(
        self,
        mut bits: ViewMut<'_, S, D>,
        keys: &View<'_, K, D>,
    ) -> Result<()> {
        let [negated, offset] = self.code::<S>();
        decode(&mut bits, keys, negated, offset)
    }

    /// What is flipped in a negative number, and then taken away. That wraps negative NaNs round.
    fn code<S: Integer>(self) -> [u64; 2] {
        let magnitude = u64::MAX >> (65 - 8 * size_of::<S>());
        match self.infinity {
            0 => [0, self.flipped],
            infinity => [magnitude, magnitude - infinity],
        }
    }

    /// Sets words that have 32 bits of a key above a position. Equal numbers have equal keys here.
    pub(super) fn pack<S: Integer, D: Compute>(
        self,
        mut words: ViewMut<'_, i64, D>,
        bits: &View<'_, S, D>,
        positions: &View<'_, u32, D>,
        half: Half,
    ) -> Result<()> {
        let (lift, sign): (u32, i64) = match half {
            Half::Only => (32, 0),
            Half::Low => (32, i64::MIN),
            Half::High => (0, 0),
        };
        pack(
            &mut words,
            bits,
            positions,
            self.infinity,
            self.flipped,
            lift,
            sign,
        )
    }

    /// Whether these are integers whose low 32 bits are a whole key.
    pub(super) fn are_small<S: Integer, D: Compute>(self, bits: &View<'_, S, D>) -> Result<bool> {
        let is_signed = matches!(self.flipped, 0 | u64::MAX);
        let least = if is_signed { i32::MIN.into() } else { 0i64 };
        let above = || {
            bits.map_reduce(Max, |bits| (bits.cast::<i64>() - least).cast::<u64>())?
                .get()
        };
        Ok(self.infinity == 0 && above()? <= (i64::from(i32::MAX) - least) as u64)
    }

    /// Sets the least key of each row.
    pub(super) fn least<S: Integer, D: Compute>(
        self,
        mut keys: ViewMut<'_, S, D>,
        rows: &View<'_, S, D>,
    ) -> Result<()> {
        least(&mut keys, rows, self.infinity, self.flipped)
    }
}

/// Which 32 bits of a key.
#[derive(Clone, Copy)]
pub(super) enum Half {
    Only,
    Low,
    High,
}

/// All ones for a negative number: a shift is modulo the width.
#[helper(crate = crate)]
fn sign_of<S: Integer>(bits: S) -> S {
    bits >> 63u32
}

#[kernel(crate = crate)]
fn encode<K: Integer, S: Integer>(key: &mut K, bits: S, negated: u64, offset: u64) {
    *key = ((bits ^ (sign_of(bits) & negated.cast::<S>())) - offset.cast::<S>()).cast::<K>();
}

#[kernel(crate = crate)]
fn decode<K: Integer, S: Integer>(bits: &mut S, key: K, negated: u64, offset: u64) {
    let ordered = key.cast::<S>() + offset.cast::<S>();
    *bits = ordered ^ (sign_of(ordered) & negated.cast::<S>());
}

#[helper(crate = crate)]
fn rank<S: Integer>(bits: S, infinity: u64, flipped: u64) -> S {
    let (magnitude, sign) = (bits & S::max_value(), sign_of(bits));
    let float = if magnitude > infinity.cast::<S>() {
        S::max_value()
    } else {
        (magnitude ^ sign) - sign
    };
    (if infinity == 0 { bits } else { float }) ^ flipped.cast::<S>()
}

#[kernel(crate = crate)]
fn pack<S: Integer>(
    word: &mut i64,
    bits: S,
    at: u32,
    infinity: u64,
    flipped: u64,
    lift: u32,
    sign: i64,
) {
    let key = (rank(bits, infinity, flipped).cast::<i64>() << lift) ^ sign;
    *word = (key & (-1i64 << 32u32)) | at as i64;
}

#[kernel(crate = crate)]
fn least<S: Integer>(key: &mut S, row: Row<S>, infinity: u64, flipped: u64) {
    *key = across(row.len()).min(|j| rank(row[j], infinity, flipped));
}
