//! How functions take buffers and views alike.

use super::{Buffer, BufferRef, Scalar, ScalarView, ScalarViewMut, SharedBuffer, View, ViewMut};
use crate::device::Device;
use crate::element::Element;

/// Anything that can be read as elements of type `T` on a device `D`.
///
/// ```
/// # use devbuf::prelude::*;
/// fn first_row<T: Element, D: Device>(matrix: &impl AsView<T, D>) -> Result<Vec<T>> {
///     matrix.as_view().index_axis(0, 0)?.to_vec()
/// }
///
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shape(&[2, 2])?;
/// assert_eq!(first_row(&x)?, [1, 2]);
/// assert_eq!(first_row(&x.view().transpose())?, [1, 3]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not hold `{T}` on `{D}`",
    label = "another element type or device",
    note = "convert elements with `cast`, and move them with `to_device`"
)]
pub trait AsView<T: Element, D: Device> {
    /// Borrows all the elements.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert_eq!(x.as_view().reverse(0)?.to_vec()?, [2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    fn as_view(&self) -> View<'_, T, D>;
}

/// Anything that can be written as elements of type `T` on a device `D`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be written as `{T}` on `{D}`",
    label = "read-only, or another element type or device",
    note = "a `SharedBuffer` or `View` is read-only; `to_contiguous` makes a writable copy"
)]
pub trait AsViewMut<T: Element, D: Device>: AsView<T, D> {
    /// Borrows all the elements for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// x.as_view_mut().slice(0, 1..)?.fill(7)?;
    /// assert_eq!(x.to_vec()?, [1, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    fn as_view_mut(&mut self) -> ViewMut<'_, T, D>;
}

macro_rules! readable {
    ($($holder:ty),+) => {$(
        impl<T: Element, D: Device> AsView<T, D> for $holder {
            #[inline]
            fn as_view(&self) -> View<'_, T, D> {
                self.view()
            }
        }
    )+};
}

macro_rules! writable {
    ($($holder:ty),+) => {$(
        readable!($holder);

        impl<T: Element, D: Device> AsViewMut<T, D> for $holder {
            #[inline]
            fn as_view_mut(&mut self) -> ViewMut<'_, T, D> {
                self.view_mut()
            }
        }
    )+};
}

readable!(SharedBuffer<T, D>, View<'_, T, D>, ScalarView<'_, T, D>);
writable!(BufferRef<T, D>, Buffer<T, D>, ViewMut<'_, T, D>, Scalar<T, D>, ScalarViewMut<'_, T, D>);

#[diagnostic::do_not_recommend]
impl<T: Element, D: Device, V: AsView<T, D> + ?Sized> AsView<T, D> for &V {
    #[inline]
    fn as_view(&self) -> View<'_, T, D> {
        V::as_view(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, D: Device, V: AsView<T, D> + ?Sized> AsView<T, D> for &mut V {
    #[inline]
    fn as_view(&self) -> View<'_, T, D> {
        V::as_view(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, D: Device, V: AsViewMut<T, D> + ?Sized> AsViewMut<T, D> for &mut V {
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, T, D> {
        V::as_view_mut(self)
    }
}
