//! Host-accessible buffers as array views.

use std::fmt;
use std::ops::{Deref, DerefMut};

use ndarray::{
    ArrayRef, ArrayViewD, ArrayViewMutD, Axis, IxDyn, LayoutRef, ShapeBuilder, StrideShape,
};

use crate::buffer::{BufferRef, Mapping};
use crate::device::HostAccess;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::layout::Layout;

/// A buffer's elements as an array, from [`BufferRef::host_array`].
pub struct HostArray<'a, T, D: HostAccess> {
    // Valid only while mapped, so it is lent out but never given away.
    array: ArrayViewD<'a, T>,
    _mapping: Mapping<'a, T, D>,
}

/// A buffer's elements as a mutable array, from [`BufferRef::host_array_mut`].
pub struct HostArrayMut<'a, T, D: HostAccess> {
    array: ArrayViewMutD<'a, T>,
    _mapping: Mapping<'a, T, D>,
}

impl<T: Element, D: HostAccess> BufferRef<T, D> {
    /// As [`host`](Self::host), but for any strides: the guard dereferences to an array.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_array(ndarray::array![[1, 2], [3, 4]])?;
    /// assert_eq!(x.view().transpose().host_array()?[[0, 1]], 3);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device cannot map the memory.
    #[doc(alias = "numpy")]
    pub fn host_array(&self) -> Result<HostArray<'_, T, D>> {
        let (layout, mapping) = (&self.raw().layout, Mapping::read(self)?);
        // SAFETY: these are the buffer's elements, mapped and borrowed as long as the guard lives.
        let mut array =
            unsafe { ArrayViewD::from_shape_ptr(ascending(layout), lowest(&mapping, layout)) };
        restore_directions(array.as_mut(), layout);
        Ok(HostArray {
            array,
            _mapping: mapping,
        })
    }

    /// As [`host_array`](Self::host_array), for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::from_array(ndarray::array![[1, 2], [3, 4]])?;
    /// x.host_array_mut()?[[1, 0]] = 9;
    /// assert_eq!(x.to_vec()?, [1, 2, 9, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device cannot map the memory, or ndarray could not tell that the
    /// elements do not overlap.
    pub fn host_array_mut(&mut self) -> Result<HostArrayMut<'_, T, D>> {
        let layout = self.raw().layout.clone();
        if layout.may_overlap_itself() {
            return Err(Error::access(
                "borrow as a mutable array",
                "the axes interleave",
            ));
        }
        let mapping = Mapping::write(self)?;
        // SAFETY: as for reading; the borrow is exclusive and the elements do not overlap.
        let mut array =
            unsafe { ArrayViewMutD::from_shape_ptr(ascending(&layout), lowest(&mapping, &layout)) };
        restore_directions(array.as_mut(), &layout);
        Ok(HostArrayMut {
            array,
            _mapping: mapping,
        })
    }
}

/// ndarray's constructors take no negative stride, so each axis is first made to ascend.
fn ascending(layout: &Layout) -> StrideShape<IxDyn> {
    if layout.is_contiguous() {
        return IxDyn(layout.shape()).into();
    }
    let strides: Vec<usize> = layout
        .strides()
        .iter()
        .map(|stride| stride.unsigned_abs())
        .collect();
    IxDyn(layout.shape()).strides(IxDyn(&strides))
}

fn lowest<T: Element, D: HostAccess>(mapping: &Mapping<'_, T, D>, layout: &Layout) -> *mut T {
    mapping
        .first()
        .as_ptr()
        .wrapping_byte_sub(layout.offset() - layout.span().start)
}

/// Reverses the axes of `array` that run backwards in `layout`.
pub(super) fn restore_directions<T>(array: &mut LayoutRef<T, IxDyn>, layout: &Layout) {
    for (axis, _) in layout
        .strides()
        .iter()
        .enumerate()
        .filter(|(_, stride)| **stride < 0)
    {
        array.invert_axis(Axis(axis));
    }
}

impl<T, D: HostAccess> Deref for HostArray<'_, T, D> {
    type Target = ArrayRef<T, IxDyn>;

    fn deref(&self) -> &Self::Target {
        &self.array
    }
}

impl<T, D: HostAccess> Deref for HostArrayMut<'_, T, D> {
    type Target = ArrayRef<T, IxDyn>;

    fn deref(&self) -> &Self::Target {
        &self.array
    }
}

impl<T, D: HostAccess> DerefMut for HostArrayMut<'_, T, D> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.array
    }
}

impl<T: fmt::Debug, D: HostAccess> fmt::Debug for HostArray<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.array.fmt(f)
    }
}

impl<T: fmt::Debug, D: HostAccess> fmt::Debug for HostArrayMut<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.array.fmt(f)
    }
}
