//! Work that is one tile with no plan: its operands are row-major, or too small to repay planning.

use std::mem::MaybeUninit;

use super::operand::{Operand, Role};
use crate::layout::nest::{Axis, Nest};

/// Up to this many elements are gathered one by one in less time than a plan takes.
pub(in crate::backends::cpu) const FEW: usize = 512;

/// Room for the elements that are gathered.
pub(in crate::backends::cpu) type Gathered = MaybeUninit<[u64; 2 * FEW]>;

/// Where each operand starts as one dense row, in row-major order but with the axis `inner` innermost.
///
/// # Safety
/// The operands are valid and have this shape, which is not empty. An element has 1, 2, 4 or 8 bytes.
#[inline(always)]
pub(in crate::backends::cpu) unsafe fn as_one_row<const N: usize>(
    shape: &[usize],
    inner: Option<usize>,
    operands: &[Operand<'_>; N],
    gathered: &mut Gathered,
) -> Option<[*mut u8; N]> {
    let (len, mut firsts) = (shape.iter().product::<usize>(), [std::ptr::null_mut(); N]);
    let (room, mut used) = (gathered.as_mut_ptr().cast::<u8>(), 0);
    let inner = inner.filter(|&axis| axis + 1 < shape.len());
    for (first, operand) in firsts.iter_mut().zip(operands) {
        *first = match operand.role {
            Role::Unused => continue,
            Role::Input | Role::Output if operand.layout.is_none() && inner.is_none() => {
                operand.at(0)
            }
            Role::Input if len <= FEW && used + len * operand.size <= size_of::<Gathered>() => {
                let row = room.wrapping_add(used);
                used += (len * operand.size).next_multiple_of(align_of::<Gathered>());
                // SAFETY: the caller's promise, and there is room for the row.
                unsafe { gather(shape, inner, operand, row) };
                row
            }
            _ => return None,
        };
    }
    Some(firsts)
}

/// # Safety
/// As for [`as_one_row`]. `row` is aligned and has room for every element.
unsafe fn gather(shape: &[usize], inner: Option<usize>, operand: &Operand<'_>, mut row: *mut u8) {
    let mut nest = Nest::new([0], []);
    nest.axes.extend(super::axes_of(shape, &[*operand]));
    let run: Axis<_> = nest.take(inner.map_or(0, |axis| shape.len() - 1 - axis));
    macro_rules! words {
        ($ty:ty) => {
            nest.for_each(0..nest.len(), |&[start]| {
                for step in 0..run.len as isize {
                    // SAFETY: the caller's promise.
                    unsafe {
                        *row.cast() = *operand
                            .at(0)
                            .cast::<$ty>()
                            .offset(start + step * run.stride(0));
                        row = row.add(size_of::<$ty>());
                    }
                }
            })
        };
    }
    match operand.size {
        1 => words!(u8),
        2 => words!(u16),
        4 => words!(u32),
        _ => words!(u64),
    }
}
