//! Fits a tile to loops that cannot take it as it is.

use std::mem::MaybeUninit;

use super::groups::half_format;
use super::output::group_len;
use super::row::{OPERANDS, OUTPUT, repeat};
use super::stepper::Stepper;
use super::values::Inputs;
use crate::compute::ir::Type;
use crate::layout::strip::{MAX_GROUP, Strip, Tile};
use crate::simd::{Isa, halves};

/// The most elements that go to the stepper at once.
const PIECE: usize = 512;

/// The types in memory of an expression's operands.
pub(super) struct Types {
    /// `None` for one that is not read.
    pub(super) inputs: [Option<Type>; OUTPUT],
    pub(super) output: Type,
}

impl Types {
    fn read(&self) -> impl Iterator<Item = (usize, Type)> {
        (0..OUTPUT).filter_map(|slot| Some((slot, self.inputs[slot]?)))
    }
}

/// Room for `LEN` elements of any type, for each operand.
#[repr(align(64))]
struct Arrays<const LEN: usize>([MaybeUninit<[u64; LEN]>; OPERANDS]);

impl<const LEN: usize> Arrays<LEN> {
    #[inline(always)]
    fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; OPERANDS])
    }

    #[inline(always)]
    fn addresses(&mut self) -> [*mut u8; OPERANDS] {
        self.0.each_mut().map(|array| array.as_mut_ptr().cast())
    }
}

/// Gives `run` each row as one whole group, padded with zeros.
///
/// # Safety
/// As for `Evaluator::run`, and the rows are shorter than a group. `run` fills its tile's output.
#[inline(never)]
pub(super) unsafe fn padded(types: &Types, tile: &Tile<OPERANDS>, run: &dyn Fn(&Tile<OPERANDS>)) {
    let mut arrays = Arrays::<MAX_GROUP>::new();
    let arrays = arrays.addresses();
    let group = Tile {
        strips: arrays.map(|array| Strip::dense(array, 0)),
        height: 1,
        len: group_len(types.output),
        streams: false,
    };
    for row in 0..tile.height {
        // SAFETY: a row is shorter than a group, and each array has room for a group.
        unsafe {
            for (slot, ty) in types.read() {
                let (strip, array) = (tile.strips[slot], arrays[slot]);
                array.cast::<[u64; MAX_GROUP]>().write([0; _]);
                match strip.repeats {
                    true => repeat(strip.row(row), ty.size(), array, tile.len),
                    false => array.copy_from_nonoverlapping(strip.row(row), tile.len * ty.size()),
                }
            }
            run(&group);
            let out = tile.strips[OUTPUT].row(row);
            out.copy_from_nonoverlapping(arrays[OUTPUT], tile.len * types.output.size());
        }
    }
}

/// Gives the stepper dense arrays of computed types.
///
/// # Safety
/// As for `Evaluator::run`, with the stepper of that expression.
#[inline(never)]
pub(super) unsafe fn stepped(types: &Types, isa: Isa, tile: &Tile<OPERANDS>, stepper: &Stepper) {
    let mut arrays = Arrays::<PIECE>::new();
    let arrays = arrays.addresses();
    for (row, column) in (0..tile.height).flat_map(|row| {
        (0..tile.len)
            .step_by(PIECE)
            .map(move |column| (row, column))
    }) {
        let (len, mut inputs): (_, Inputs) = (PIECE.min(tile.len - column), [std::ptr::null(); _]);
        // SAFETY: the piece is within the row, and each array has room for it.
        unsafe {
            for (slot, ty) in types.read() {
                let (strip, array) = (tile.strips[slot], arrays[slot]);
                let (mut input, stored) = match strip.repeats {
                    true => (strip.row(row), 1),
                    false => (strip.row(row).add(column * ty.size()), len),
                };
                if let Some(format) = half_format(ty) {
                    halves::widen_all(isa, format, input.cast(), array.cast(), stored);
                    input = array;
                }
                if strip.repeats {
                    repeat(input, ty.computed().size(), array, len);
                    input = array;
                }
                inputs[slot] = input;
            }
            let out = tile.strips[OUTPUT]
                .row(row)
                .add(column * types.output.size());
            // The stepper may read an input again after it has written, so it writes elsewhere.
            let values = arrays[OUTPUT];
            stepper.run(isa, &inputs, values, len);
            match half_format(types.output) {
                Some(format) => halves::narrow_all(isa, format, values.cast(), out.cast(), len),
                None => out.copy_from_nonoverlapping(values, len * types.output.size()),
            }
        }
    }
}
