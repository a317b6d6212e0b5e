//! An operand in host memory, without its type.

use std::marker::PhantomData;
use std::slice;

use half::{bf16, f16};
use smallvec::SmallVec;

use crate::backends::cpu::copy::Stores;
use crate::backends::cpu::threads::Address;
use crate::compute::ir::Type;
use crate::layout::Layout;
use crate::layout::nest::Axis;
use crate::simd::Isa;
use crate::simd::halves::{Narrow, Widen};

/// A track for each operand, in elements.
pub(in crate::backends::cpu) type Strides = SmallVec<[isize; 6]>;

/// Elements that the engine reads or writes.
///
/// To be *valid*, they are aligned, and an input's are initialised. An output's are writable and
/// exclusive to the call, and overlap no other operand's unless its role allows that.
#[derive(Clone, Copy)]
pub(in crate::backends::cpu) struct Operand<'a> {
    /// The address of element `[0, 0, …]`.
    first: Address,
    /// `None` for the index, which is row-major.
    layout: Option<&'a Layout>,
    /// The bytes of an element in memory.
    pub(in crate::backends::cpu) size: usize,
    pub(super) form: Form,
    pub(in crate::backends::cpu) role: Role,
}

/// How the inner loop's elements differ from those in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    F16,
    BF16,
    /// There is no memory: an element is its own offset, as an `i64`.
    Index,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::backends::cpu) enum Role {
    Input,
    Output,
    /// An output that is written only after a tile's inputs are read, so that it may be one of them.
    StagedOutput(Stores),
}

impl<'a> Operand<'a> {
    pub(in crate::backends::cpu) const INDEX: Self = Self {
        first: Address(std::ptr::null_mut()),
        layout: None,
        size: size_of::<i64>(),
        form: Form::Index,
        role: Role::Input,
    };

    /// The elements of `layout`, in the storage at `start`.
    #[inline]
    pub(in crate::backends::cpu) fn new(
        start: *mut u8,
        layout: &'a Layout,
        ty: Type,
        role: Role,
    ) -> Self {
        Self {
            first: Address(start.wrapping_add(layout.offset())),
            layout: Some(layout),
            size: layout.element_size(),
            form: match ty {
                Type::F16 => Form::F16,
                Type::BF16 => Form::BF16,
                _ => Form::Plain,
            },
            role,
        }
    }

    /// A row-major output of elements that need no converting.
    pub(in crate::backends::cpu) fn plain_output(first: *mut u8, size: usize) -> Self {
        Self {
            first: Address(first),
            layout: None,
            size,
            form: Form::Plain,
            role: Role::Output,
        }
    }

    #[inline]
    pub(in crate::backends::cpu) fn at(&self, offset: isize) -> *mut u8 {
        self.first
            .get()
            .wrapping_offset(offset * self.size as isize)
    }

    #[inline]
    pub(super) fn is_half(&self) -> bool {
        matches!(self.form, Form::F16 | Form::BF16)
    }

    /// The bytes of an element in the inner loop.
    #[inline]
    pub(in crate::backends::cpu) fn computed_size(&self) -> usize {
        if self.is_half() {
            size_of::<f32>()
        } else {
            self.size
        }
    }

    /// Whether the inner loop can use a dense run of it where it lies.
    #[inline]
    pub(super) fn is_usable_in_place(&self) -> bool {
        self.form == Form::Plain && !matches!(self.role, Role::StagedOutput(_))
    }

    /// Whether the inner loop can use all of it where it lies.
    #[inline]
    pub(in crate::backends::cpu) fn is_array(&self) -> bool {
        self.is_usable_in_place() && self.layout.is_none_or(Layout::is_contiguous)
    }

    /// Widens an input's 16-bit floats, or narrows an output's.
    ///
    /// # Safety
    /// It has such elements. Both are aligned arrays of `len`, and apart. The one that is read is
    /// initialised, and the other writable.
    pub(in crate::backends::cpu) unsafe fn convert(
        &self,
        isa: Isa,
        halves: *mut u8,
        singles: *mut u8,
        len: usize,
    ) {
        macro_rules! convert {
            ($half:ty) => {
                match self.role {
                    Role::Input => isa.run(
                        Widen::<$half>(slice::from_raw_parts(halves.cast(), len)),
                        slice::from_raw_parts_mut(singles.cast(), len),
                    ),
                    _ => isa.run(
                        Narrow::<$half>(slice::from_raw_parts(singles.cast(), len), PhantomData),
                        slice::from_raw_parts_mut(halves.cast(), len),
                    ),
                }
            };
        }
        // SAFETY: the caller's promise.
        unsafe {
            if self.form == Form::F16 {
                convert!(f16)
            } else {
                convert!(bf16)
            }
        }
    }
}

/// The axes of `shape`, innermost first, with a track for each operand.
pub(in crate::backends::cpu) fn axes_of(
    shape: &[usize],
    operands: &[Operand<'_>],
) -> impl Iterator<Item = Axis<Strides>> {
    let mut row_major = 1;
    (0..shape.len()).rev().map(move |axis| {
        let stride = |operand: &Operand<'_>| {
            operand
                .layout
                .map_or(row_major, |layout| layout.strides()[axis])
        };
        let strides = operands.iter().map(stride).collect();
        row_major *= shape[axis] as isize;
        Axis {
            len: shape[axis],
            strides,
        }
    })
}
