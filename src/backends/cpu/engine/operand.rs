//! An operand in host memory, without its type.

use crate::backends::cpu::threads::Address;
use crate::layout::Layout;
use crate::layout::nest::Axis;

/// Elements that the engine reads or writes.
///
/// To be *valid*, they are aligned, and an input's are initialised. An output's are writable and
/// exclusive to the call, and overlap no other operand's, unless they are the same elements
/// as an input that the inner loop can update.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Operand<'a> {
    /// The address of element `[0, 0, …]`.
    first: Address,
    /// `None` if it is row-major.
    pub(super) layout: Option<&'a Layout>,
    /// The bytes of an element.
    pub(in crate::backends::cpu) size: usize,
    pub(in crate::backends::cpu) role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::backends::cpu) enum Role {
    /// Keeps a place in a list of operands.
    Unused,
    Input,
    /// An input for a loop that cannot take one element for a row of copies.
    DenseInput,
    /// An input with no memory: an element is its own offset, as an `i64`.
    Index,
    Output,
}

impl<'a> Operand<'a> {
    pub(in crate::backends::cpu) const UNUSED: Self =
        Self::row_major(std::ptr::null_mut(), 0, Role::Unused);
    pub(in crate::backends::cpu) const INDEX: Self =
        Self::row_major(std::ptr::null_mut(), size_of::<i64>(), Role::Index);

    /// The elements of `layout`, in the storage at `start`.
    #[inline]
    pub(in crate::backends::cpu) fn new(start: *mut u8, layout: &'a Layout, role: Role) -> Self {
        Self {
            first: Address(start.wrapping_add(layout.offset())),
            layout: (!layout.is_contiguous()).then_some(layout),
            size: layout.element_size(),
            role,
        }
    }

    pub(in crate::backends::cpu) const fn row_major(
        first: *mut u8,
        size: usize,
        role: Role,
    ) -> Self {
        Self {
            first: Address(first),
            layout: None,
            size,
            role,
        }
    }

    #[inline]
    pub(in crate::backends::cpu) fn at(&self, offset: isize) -> *mut u8 {
        self.first
            .get()
            .wrapping_offset(offset * self.size as isize)
    }

    #[inline]
    pub(super) fn is_output(&self) -> bool {
        self.role == Role::Output
    }
}

/// Whether the last operand is an output that is also an input.
#[inline]
pub(super) fn is_update<const N: usize>(operands: &[Operand<'_>; N]) -> bool {
    let output = &operands[N - 1];
    let is_output = |input: &Operand<'_>| input.role == Role::Input && input.at(0) == output.at(0);
    output.is_output() && operands.iter().any(is_output)
}

/// The axes of `shape`, innermost first, with a track in elements for each operand.
#[inline]
pub(in crate::backends::cpu) fn axes_of<const N: usize>(
    shape: &[usize],
    operands: &[Operand<'_>; N],
) -> impl Iterator<Item = Axis<[isize; N]>> {
    let mut row_major = 1;
    (0..shape.len()).rev().map(move |axis| {
        let strides = std::array::from_fn(|track| match operands[track] {
            Operand {
                role: Role::Unused, ..
            } => 0,
            Operand { layout, .. } => layout.map_or(row_major, |layout| layout.strides()[axis]),
        });
        row_major *= shape[axis] as isize;
        Axis {
            len: shape[axis],
            strides,
        }
    })
}
