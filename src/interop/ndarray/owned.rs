//! Owned arrays as CPU buffers, and back.

use std::cmp::Reverse;

use ndarray::{Array, Array1, ArrayD, Axis, Dimension, IxDyn, Slice};

use super::guard::restore_directions;
use super::view::allocation_over;
use crate::backends::cpu::Cpu;
use crate::buffer::{Allocation, Buffer, Owner};
use crate::element::Element;
use crate::error::{Error, Rejected, Result};
use crate::layout::Layout;

impl<T: Element> Buffer<T, Cpu> {
    /// Takes over an array's memory, with its strides and its own alignment.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Buffer::from_array(ndarray::array![[1, 2, 3]])?.shape(), [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the array back if its rank exceeds 64.
    #[doc(alias = "from_numpy")]
    pub fn from_array<I: Dimension>(mut array: Array<T, I>) -> Result<Self, Rejected<Array<T, I>>> {
        let parts = layout_of(&array).and_then(|layout| {
            // SAFETY: the allocation is given the array, whose elements do not move with it.
            Ok((
                unsafe { allocation_over(array.as_mut_ptr(), &layout) }?,
                layout,
            ))
        });
        match parts {
            Ok((allocation, layout)) => {
                // SAFETY: an owned array is initialised, exclusive and free of overlap.
                Ok(unsafe { Self::from_parts(allocation.keep_alive(array.into_dyn()), layout) })
            }
            Err(error) => Err(Rejected::new(array, error)),
        }
    }

    /// Gives the memory to an array, with the same strides.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert_eq!(x.into_array()?, ndarray::array![1, 2].into_dyn());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back where an array could not own the memory: if it was
    /// imported, was reinterpreted to another alignment, has elements whose size is not
    /// a power of two, or has gaps that it did not have as an array. Then
    /// `host_array()?.to_owned()` makes a copy.
    pub fn into_array(self) -> Result<ArrayD<T>, Rejected<Self>> {
        if self.is_empty() {
            return Ok(ArrayD::from_elem(self.shape(), T::zeroed()));
        }
        let (mut allocation, layout) = self.into_parts();
        let first = allocation
            .storage()
            .as_ptr()
            .wrapping_add(layout.offset())
            .cast::<T>();
        let is_unchanged = |array: &ArrayD<T>| {
            array.as_ptr() == first && layout_of(array).ok() == Some(layout.rebased())
        };
        if let Some(array) = allocation.owner.take_if(is_unchanged) {
            return Ok(array);
        }
        let lowest = allocation.storage().as_ptr().addr() + layout.span().start;
        let is_gap_free = layout.span().len() == layout.byte_len();
        if is_gap_free && let Some(values) = take_vec::<T>(&mut allocation, lowest) {
            let start = (lowest - values.as_ptr().addr()) / size_of::<T>();
            return Ok(arrange(values, start, &layout));
        }
        let reason = "an array cannot own this memory; host_array()?.to_owned() copies it";
        // SAFETY: these are the buffer's own parts, untouched.
        let buffer = unsafe { Self::from_parts(allocation, layout) };
        Err(Rejected::new(
            buffer,
            Error::unsupported("turn a buffer into an array", reason),
        ))
    }
}

fn layout_of<T: Element, I: Dimension>(array: &Array<T, I>) -> Result<Layout> {
    Layout::strided::<T>(array.shape(), array.strides())
}

/// The vector behind the allocation, if it has an element at address `lowest`. The
/// allocation is then only fit to be dropped.
fn take_vec<T: Element>(allocation: &mut Allocation<Cpu>, lowest: usize) -> Option<Vec<T>> {
    let is_in_step = |element: *const T| {
        element
            .addr()
            .abs_diff(lowest)
            .is_multiple_of(size_of::<T>())
    };
    let start = allocation.storage().as_ptr().cast_const();
    if !is_in_step(start.cast()) {
        return None;
    }
    if let Owner::None = allocation.owner {
        // SAFETY: a buffer's own block is initialised throughout.
        return unsafe { allocation.storage_mut().take_vec() };
    }
    // Any other keep-alive is a caller's own, and need not hold the elements.
    let owner = &mut allocation.owner;
    let holds_them = |values: &Vec<T>| values.as_ptr().cast() == start;
    let is_origin = |array: &ArrayD<T>| {
        layout_of(array)
            .is_ok_and(|own| array.as_ptr().cast::<u8>().wrapping_sub(own.offset()) == start)
    };
    (owner.take_if(holds_them))
        .or_else(|| Some(owner.take_if(is_origin)?.into_raw_vec_and_offset().0))
}

/// Gives the elements from `start` on the shape and strides of a gap-free layout.
/// No constructor takes an offset, so it goes by way of a slice and a permutation.
fn arrange<T>(values: Vec<T>, start: usize, layout: &Layout) -> ArrayD<T> {
    let mut outermost_first: Vec<usize> = (0..layout.rank()).collect();
    outermost_first.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs()));
    let shape: Vec<usize> = outermost_first
        .iter()
        .map(|&axis| layout.shape()[axis])
        .collect();
    let mut places = vec![0; layout.rank()];
    outermost_first
        .iter()
        .enumerate()
        .for_each(|(place, &axis)| places[axis] = place);

    let mut array = Array1::from_vec(values)
        .slice_axis_move(Axis(0), Slice::from(start..start + layout.len()))
        .into_shape_with_order(IxDyn(&shape))
        .expect("a slice of a vector is contiguous, and has the layout's length")
        .permuted_axes(places);
    restore_directions(array.as_mut(), layout);
    array
}
