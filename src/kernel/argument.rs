//! What the caller passes to a kernel.

use std::marker::PhantomData;

use super::signature::{Format, Item, Kind};
use crate::buffer::{AsView, AsViewMut, RawBuffer, View};
use crate::device::Device;
use crate::element::{Bool, Element};

/// A scalar, or a view that is borrowed for `'a`.
pub struct Argument<'a, D: Device> {
    pub(super) view: Option<RawBuffer<D>>,
    pub(super) bits: [u64; 2],
    pub(super) format: Format,
    /// Whether the view is exclusive.
    pub(super) is_writable: bool,
    borrow: PhantomData<&'a ()>,
}

impl<'a, D: Device> Argument<'a, D> {
    #[inline]
    pub fn scalar<T: Item>(value: T) -> Self {
        Self {
            view: None,
            bits: value.to_raw(),
            format: T::FORMAT,
            is_writable: false,
            borrow: PhantomData,
        }
    }

    #[inline]
    pub fn reading<T: Item + Element>(buffer: &'a (impl AsView<T, D> + ?Sized)) -> Self {
        Self::of(buffer.as_view(), false)
    }

    #[inline]
    pub fn writing<T: Item + Element>(buffer: &'a mut (impl AsViewMut<T, D> + ?Sized)) -> Self {
        Self::of(buffer.as_view_mut().into(), true)
    }

    #[inline]
    pub fn input<T, How: Passed>(input: &'a impl Input<T, D, How>) -> Self {
        input.devbuf_argument()
    }

    #[inline]
    fn of<T: Item + Element>(view: View<'a, T, D>, is_writable: bool) -> Self {
        Self {
            view: Some(view.into_raw()),
            bits: [0; 2],
            format: T::FORMAT,
            is_writable,
            borrow: PhantomData,
        }
    }
}

/// What a kernel's parameter of type `T` takes: a plain `T`, or a buffer or view, which broadcasts.
///
/// The compiler infers `How`, which says which of the two it is.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a `{T}` nor a buffer of them on `{D}`",
    label = "another element type or device",
    note = "convert elements with `cast`, and move them with `to_device`"
)]
pub trait Input<T, D: Device, How> {
    #[doc(hidden)]
    fn devbuf_argument(&self) -> Argument<'_, D>;
}

pub trait Passed: 'static {
    const KIND: Kind;
}

pub struct AsScalar;
pub struct AsBuffer;

impl Passed for AsScalar {
    const KIND: Kind = Kind::Scalar;
}

impl Passed for AsBuffer {
    const KIND: Kind = Kind::Element;
}

#[diagnostic::do_not_recommend]
impl<T: Item, D: Device> Input<T, D, AsScalar> for T {
    #[inline]
    fn devbuf_argument(&self) -> Argument<'_, D> {
        Argument::scalar(*self)
    }
}

#[diagnostic::do_not_recommend]
impl<D: Device> Input<Bool, D, AsScalar> for bool {
    #[inline]
    fn devbuf_argument(&self) -> Argument<'_, D> {
        Argument::scalar(Bool::from(*self))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Item + Element, D: Device, V: AsView<T, D>> Input<T, D, AsBuffer> for V {
    #[inline]
    fn devbuf_argument(&self) -> Argument<'_, D> {
        Argument::reading(self)
    }
}
