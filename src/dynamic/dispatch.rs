//! Calling generic code with a device's real type.

use super::{AnyDevice, Devices};
use crate::compute::Backend;
use crate::error::{Error, Result, short_name};

/// Generic code to run on an [`AnyDevice`].
///
/// ```
/// use devbuf::dynamic::DeviceVisitor;
/// use devbuf::prelude::*;
///
/// struct Total<'a>(&'a [f32]);
///
/// impl DeviceVisitor for Total<'_> {
///     type Output = Result<f32>;
///
///     fn visit<D: Backend>(self, device: &D) -> Result<f32> {
///         Buffer::from_slice(device, self.0)?.sum()
///     }
/// }
///
/// let device: AnyDevice = "cpu".parse()?; // or "auto", "cuda:1", …
/// assert_eq!(device.visit(Total(&[1.0, 2.0]))??, 3.0);
/// assert_eq!(device.visit_among::<Cpu, _>(Total(&[]))??, 0.0);
/// # Ok::<(), Error>(())
/// ```
pub trait DeviceVisitor {
    /// The result, which is one type for every device.
    type Output;

    /// Called once.
    fn visit<D: Backend>(self, device: &D) -> Self::Output;
}

impl AnyDevice {
    /// Calls `visitor` with the real type, among the shipped ones. [`DeviceVisitor`] has an example.
    ///
    /// # Errors
    /// If the device is an outside backend's, which needs [`visit_among`](Self::visit_among).
    pub fn visit<V: DeviceVisitor>(&self, visitor: V) -> Result<V::Output> {
        self.visit_among::<Devices, V>(visitor)
    }

    /// Calls `visitor` with the real type, among those listed. It is compiled for each.
    ///
    /// A list is a type, or a tuple of up to eight lists: `(Cpu, Cuda)` narrows, and `(Devices, Vulkan)` extends.
    ///
    /// # Errors
    /// If the device is not listed.
    pub fn visit_among<L: BackendList, V: DeviceVisitor>(&self, visitor: V) -> Result<V::Output> {
        L::devbuf_offer(self, visitor).map_err(|_| {
            let mut names = L::devbuf_names();
            names.sort();
            names.dedup();
            let expected = format!("one of {}; visit_among takes other lists", names.join(", "));
            Error::mismatch("visit a device", format_args!("it is {self}"), expected)
        })
    }
}

/// A backend, or a tuple of such lists. This trait is sealed.
pub trait BackendList: sealed::List {}

impl<L: sealed::List> BackendList for L {}

mod sealed {
    use super::*;

    pub trait List {
        /// Hands the visitor back if the device is not listed.
        fn devbuf_offer<V: DeviceVisitor>(device: &AnyDevice, visitor: V) -> Result<V::Output, V>;

        fn devbuf_names() -> Vec<&'static str>;
    }
}

impl<D: Backend> sealed::List for D {
    fn devbuf_offer<V: DeviceVisitor>(device: &AnyDevice, visitor: V) -> Result<V::Output, V> {
        match device.downcast_ref::<D>() {
            Some(device) => Ok(visitor.visit(device)),
            None => Err(visitor),
        }
    }

    fn devbuf_names() -> Vec<&'static str> {
        vec![short_name::<D>()]
    }
}

macro_rules! tuple {
    ($head:ident $($tail:ident)*) => {
        impl<$head: BackendList, $($tail: BackendList),*> sealed::List for ($head, $($tail,)*) {
            fn devbuf_offer<V: DeviceVisitor>(device: &AnyDevice, visitor: V) -> Result<V::Output, V> {
                $head::devbuf_offer(device, visitor)$(.or_else(|visitor| $tail::devbuf_offer(device, visitor)))*
            }

            fn devbuf_names() -> Vec<&'static str> {
                [$head::devbuf_names(), $($tail::devbuf_names()),*].concat()
            }
        }

        tuple!($($tail)*);
    };
    () => {};
}

tuple!(L1 L2 L3 L4 L5 L6 L7 L8);
