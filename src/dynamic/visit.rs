//! Calling generic code with a buffer's real types.

use super::{AnyBuffer, Devices, Elements};
use crate::buffer::SharedBuffer;
use crate::device::Device;
use crate::element::Element;
use crate::error::{Error, Result, short_name};

/// Generic code to run on an [`AnyBuffer`]. Implement it once, with the bounds you need.
///
/// ```
/// use devbuf::dynamic::{Devices, Floats, Visitor};
/// use devbuf::prelude::*;
///
/// struct Reversed;
///
/// impl<T: Element, D: DlpackExport> Visitor<T, D> for Reversed {
///     type Output = Result<AnyBuffer>;
///
///     fn visit(self, buffer: SharedBuffer<T, D>) -> Self::Output {
///         Ok(buffer.reverse(0)?.into())
///     }
/// }
///
/// let any = AnyBuffer::from(Buffer::from_slice(&Cpu::new(), &[1u8, 2])?);
/// assert_eq!(any.visit(Reversed)??.downcast::<u8, Cpu>()?.to_vec()?, [2, 1]);
/// assert!(any.visit_among::<Floats, Devices, _>(Reversed).is_err());
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot visit `{T}` on `{D}`",
    note = "narrow the lists with `visit_among`, for instance to `Floats` or to `Cpu`"
)]
pub trait Visitor<T: Element, D: Device> {
    /// The result, which must be one type for all `T` and `D`.
    type Output;

    /// Called once, with another handle to the buffer's memory.
    fn visit(self, buffer: SharedBuffer<T, D>) -> Self::Output;
}

impl AnyBuffer {
    /// Calls `visitor` with the real types, among all the shipped ones. [`Visitor`] has an example.
    ///
    /// # Errors
    /// If the element type or the device is not a shipped one.
    pub fn visit<V>(&self, visitor: V) -> Result<<Devices as DeviceList<Elements, V>>::Output>
    where
        Devices: DeviceList<Elements, V>,
    {
        self.visit_among::<Elements, Devices, V>(visitor)
    }

    /// Calls `visitor` with the real types, among those listed.
    ///
    /// A list is a type, or a tuple of up to eight lists: `(f32, f64)` narrows, and
    /// `(Elements, MyFp8)` extends. The visitor is compiled for every pair.
    ///
    /// # Errors
    /// If the element type or the device is not listed.
    pub fn visit_among<E, D: DeviceList<E, V>, V>(&self, visitor: V) -> Result<D::Output> {
        D::offer(self, visitor).unwrap_or_else(|_| {
            let (mut elements, mut devices) = (Vec::new(), Vec::new());
            D::names(&mut elements, &mut devices);
            let expected = format!(
                "one of {} on one of {}",
                elements.join(", "),
                devices.join(", ")
            );
            Err(Error::mismatch("visit", self.holdings(), expected))
        })
    }
}

/// An element type, or a tuple of such lists, all of which `V` visits on `D`.
pub trait ElementList<D, V>: sealed::Elements {
    /// What the visitor returns.
    type Output;

    /// Visits if the dtype is listed, and otherwise hands the visitor back.
    #[doc(hidden)]
    fn offer(buffer: &AnyBuffer, visitor: V) -> Result<Result<Self::Output>, V>;
}

/// A device type, or a tuple of such lists, on all of which `V` visits the list `E`.
pub trait DeviceList<E, V>: sealed::Devices {
    /// What the visitor returns.
    type Output;

    /// Visits if the device and the dtype are listed, and otherwise hands the visitor back.
    #[doc(hidden)]
    fn offer(buffer: &AnyBuffer, visitor: V) -> Result<Result<Self::Output>, V>;

    #[doc(hidden)]
    fn names(elements: &mut Vec<String>, devices: &mut Vec<String>);
}

mod sealed {
    pub trait Elements {
        fn names(names: &mut Vec<String>);
    }

    pub trait Devices {}
}

fn add_once(names: &mut Vec<String>, name: String) {
    if !names.contains(&name) {
        names.push(name);
    }
}

impl<T: Element> sealed::Elements for T {
    fn names(names: &mut Vec<String>) {
        add_once(names, T::DTYPE.to_string());
    }
}

impl<T: Element, D: Device, V: Visitor<T, D>> ElementList<D, V> for T {
    type Output = V::Output;

    fn offer(buffer: &AnyBuffer, visitor: V) -> Result<Result<V::Output>, V> {
        if !buffer.is::<T, D>() {
            return Err(visitor);
        }
        Ok(buffer.typed().map(|typed| visitor.visit(typed)))
    }
}

impl<D: Device> sealed::Devices for D {}

impl<D: Device, E: ElementList<D, V>, V> DeviceList<E, V> for D {
    type Output = E::Output;

    fn offer(buffer: &AnyBuffer, visitor: V) -> Result<Result<E::Output>, V> {
        match buffer.raw::<D>() {
            Some(_) => E::offer(buffer, visitor),
            None => Err(visitor),
        }
    }

    fn names(elements: &mut Vec<String>, devices: &mut Vec<String>) {
        E::names(elements);
        add_once(devices, short_name::<D>().to_owned());
    }
}

macro_rules! tuple {
    ($head:ident $($tail:ident)*) => {
        impl<$head: sealed::Elements, $($tail: sealed::Elements),*> sealed::Elements for ($head, $($tail,)*) {
            fn names(names: &mut Vec<String>) {
                $head::names(names);
                $($tail::names(names);)*
            }
        }

        impl<D, V, $head, $($tail),*> ElementList<D, V> for ($head, $($tail,)*)
        where
            $head: ElementList<D, V>,
            $($tail: ElementList<D, V, Output = $head::Output>,)*
        {
            type Output = $head::Output;

            fn offer(buffer: &AnyBuffer, visitor: V) -> Result<Result<Self::Output>, V> {
                $head::offer(buffer, visitor)$(.or_else(|visitor| $tail::offer(buffer, visitor)))*
            }
        }

        impl<$head: sealed::Devices, $($tail: sealed::Devices),*> sealed::Devices for ($head, $($tail,)*) {}

        impl<E, V, $head, $($tail),*> DeviceList<E, V> for ($head, $($tail,)*)
        where
            $head: DeviceList<E, V>,
            $($tail: DeviceList<E, V, Output = $head::Output>,)*
        {
            type Output = $head::Output;

            fn offer(buffer: &AnyBuffer, visitor: V) -> Result<Result<Self::Output>, V> {
                $head::offer(buffer, visitor)$(.or_else(|visitor| $tail::offer(buffer, visitor)))*
            }

            fn names(elements: &mut Vec<String>, devices: &mut Vec<String>) {
                $head::names(elements, devices);
                $($tail::names(elements, devices);)*
            }
        }

        tuple!($($tail)*);
    };
    () => {};
}

tuple!(L1 L2 L3 L4 L5 L6 L7 L8);
