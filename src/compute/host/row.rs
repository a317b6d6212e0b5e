//! One row of each input, as a loop reads it: a group at a time.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use super::values::Inputs;
use crate::compute::expr::node::Tree;
use crate::compute::expr::{INDEX_SLOT, MAX_INPUTS};
use crate::compute::ir::Type;
use crate::layout::strip::{MAX_GROUP, Tile};
use crate::simd::halves::{self, Format};
use crate::simd::{Simd, prefetch_all};

/// The strip of the output, which follows those of the inputs and the index.
pub(crate) const OUTPUT: usize = INDEX_SLOT + 1;
pub(crate) const OPERANDS: usize = OUTPUT + 1;

/// The bytes of each input's element, or 0 if it is not read.
pub(crate) type Sizes = [usize; OUTPUT];

#[repr(C, align(64))]
pub(super) struct Group<T>(pub(super) [MaybeUninit<T>; MAX_GROUP]);

impl<T> Group<T> {
    pub(super) const UNINIT: Self = Self([const { MaybeUninit::uninit() }; _]);
}

/// Room for a group of each input.
pub(crate) struct Room([UnsafeCell<Group<u64>>; MAX_INPUTS]);

impl Room {
    #[inline(always)]
    pub(crate) const fn new() -> Self {
        Self([const { UnsafeCell::new(Group::UNINIT) }; _])
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    firsts: Inputs,
    sizes: Sizes,
    /// All ones, or 0 for an input that is spread.
    masks: [usize; OUTPUT],
}

impl Row {
    /// Takes every input to be dense, until it is [spread](Self::spread).
    #[inline(always)]
    pub(crate) fn new(tile: &Tile<OPERANDS>, row: usize, sizes: Sizes) -> Self {
        let (mut firsts, mut slot): (Inputs, _) = ([std::ptr::null(); _], 0);
        while slot < OUTPUT {
            firsts[slot] = tile.strips[slot].row(row);
            slot += 1;
        }
        Self {
            firsts,
            sizes,
            masks: [usize::MAX; _],
        }
    }

    /// Becomes a later row. No input may be spread.
    #[inline(always)]
    pub(crate) fn move_down(&mut self, tile: &Tile<OPERANDS>, rows: usize) {
        let mut slot = 0;
        while slot < OUTPUT {
            let bytes = tile.strips[slot].pitch.wrapping_mul(rows as isize);
            self.firsts[slot] = self.firsts[slot].wrapping_offset(bytes);
            slot += 1;
        }
    }

    /// Moves `steps` along an axis with these strides, in elements. No input may be spread.
    #[inline(always)]
    pub(crate) fn advance(&mut self, strides: &[isize; OPERANDS], steps: usize) {
        let mut slot = 0;
        while slot < OUTPUT {
            let bytes = strides[slot].wrapping_mul((steps * self.sizes[slot]) as isize);
            self.firsts[slot] = self.firsts[slot].wrapping_offset(bytes);
            slot += 1;
        }
    }

    /// Makes a group of `len` copies of an input's first element, which then stands for every group.
    ///
    /// # Safety
    /// The input is read, and its element is initialised and aligned. `len` is at most `MAX_GROUP`.
    #[inline(always)]
    pub(crate) unsafe fn spread(&mut self, slot: usize, len: usize, copies: &Room) {
        let group = copies.0[slot].get().cast();
        // SAFETY: the caller's promise.
        unsafe { repeat(self.firsts[slot], self.sizes[slot], group, len) };
        (self.firsts[slot], self.masks[slot]) = (group, 0);
    }

    /// Spreads each input that repeats in `tile`.
    ///
    /// # Safety
    /// As for [`spread`](Self::spread), for each of those that is read.
    #[inline(always)]
    pub(crate) unsafe fn spread_all(&mut self, tile: &Tile<OPERANDS>, len: usize, copies: &Room) {
        let mut slot = 0;
        while slot < MAX_INPUTS {
            if self.sizes[slot] > 0 && tile.strips[slot].repeats {
                // SAFETY: the caller's promise.
                unsafe { self.spread(slot, len, copies) };
            }
            slot += 1;
        }
    }

    /// Whether one of the first two inputs is spread.
    #[inline(always)]
    pub(crate) fn has_copies(&self) -> bool {
        self.masks[0] & self.masks[1] == 0
    }

    /// Where the inputs have the group at `column`.
    #[inline(always)]
    pub(crate) fn at(&self, column: usize) -> Inputs {
        let (mut inputs, mut slot) = (self.firsts, 0);
        while slot < OUTPUT {
            inputs[slot] =
                inputs[slot].wrapping_add((column & self.masks[slot]) * self.sizes[slot]);
            slot += 1;
        }
        inputs
    }

    /// Asks for what comes well after the `len` elements at `column`.
    #[inline(always)]
    pub(crate) fn prefetch(&self, tile: &Tile<OPERANDS>, column: usize, len: usize) {
        let (inputs, mut slot) = (self.at(column), 0);
        while slot < MAX_INPUTS {
            if self.sizes[slot] > 0 {
                // SAFETY: it is a reference. After a plain read, even rows that never prefetch would
                // work out these addresses, which slows short ones.
                let ahead = unsafe { std::ptr::read_volatile(&tile.strips[slot].ahead) };
                prefetch_all::<true>(inputs[slot].wrapping_offset(ahead), len * self.sizes[slot]);
            }
            slot += 1;
        }
    }
}

/// The same group, with the 16-bit floats that `N` reads converted into `room`.
///
/// # Safety
/// Those inputs have `len` elements, aligned and initialised. It is at most `MAX_GROUP`.
#[inline(always)]
pub(super) unsafe fn widened<S: Simd, N: Tree>(
    mut inputs: Inputs,
    len: usize,
    room: &Room,
) -> Inputs {
    macro_rules! widen {
        ($($ty:ident)*) => {$(
            if const { N::READS.has_type(Type::$ty) } {
                for slot in 0..MAX_INPUTS {
                    if matches!(const { N::READS.types() }[slot], Some(Type::$ty)) {
                        let singles = room.0[slot].get().cast();
                        // SAFETY: the caller's promise.
                        unsafe { halves::widen::<S>(Format::$ty, inputs[slot].cast(), singles, len) };
                        inputs[slot] = singles.cast();
                    }
                }
            }
        )*};
    }
    widen!(F16 BF16);
    inputs
}

/// Fills an array with one element of `size` bytes: 1, 2, 4 or 8.
///
/// # Safety
/// Both are aligned. The element is initialised, and the array of `len` is writable.
#[inline(always)]
pub(super) unsafe fn repeat(element: *const u8, size: usize, array: *mut u8, len: usize) {
    macro_rules! fill {
        ($ty:ty) => {{
            let element = MaybeUninit::new(*element.cast::<$ty>());
            std::slice::from_raw_parts_mut(array.cast(), len).fill(element)
        }};
    }
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => fill!(u8),
            2 => fill!(u16),
            4 => fill!(u32),
            _ => fill!(u64),
        }
    }
}
