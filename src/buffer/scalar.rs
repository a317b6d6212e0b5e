//! Exactly one value in device memory.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::{Buffer, BufferRef, View, ViewMut};
use crate::device::Device;
use crate::element::Element;
use crate::error::{Error, Rejected, Result};

/// One value that lives on a device: a buffer of rank 0.
///
/// A reduction can leave its result here and the next kernel can read it, with
/// no wait on the host between them.
///
/// ```
/// # use devbuf::prelude::*;
/// let mut rate = Scalar::new(&Cpu::new(), 0.1f32)?;
/// rate.set(0.05)?;
/// assert_eq!(rate.get()?, 0.05);
/// # Ok::<(), Error>(())
/// ```
pub struct Scalar<T, D: Device>(pub(crate) Buffer<T, D>);

/// A shared borrow of one value on a device, from [`BufferRef::scalar_at`].
#[derive(Clone)]
pub struct ScalarView<'a, T, D: Device>(pub(crate) View<'a, T, D>);

/// An exclusive borrow of one value on a device, from [`BufferRef::scalar_at_mut`].
pub struct ScalarViewMut<'a, T, D: Device>(pub(crate) ViewMut<'a, T, D>);

impl<T: Element, D: Device> Scalar<T, D> {
    /// Puts `value` on the device.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Scalar::new(&Cpu::new(), 7)?.get()?, 7);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out or the device fails.
    pub fn new(device: &D, value: T) -> Result<Self> {
        Buffer::full(device, &[], value).map(Self)
    }

    /// Takes over a buffer of one element, whatever its rank.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::full(&Cpu::new(), &[1, 1], 7)?;
    /// assert_eq!(Scalar::from_buffer(x)?.get()?, 7);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if it has any other length.
    #[inline]
    pub fn from_buffer(buffer: Buffer<T, D>) -> Result<Self, Rejected<Buffer<T, D>>> {
        if buffer.rank() == 0 {
            return Ok(Self(buffer));
        }
        if buffer.len() == 1 {
            return buffer.into_shape(&[]).map(Self);
        }
        let found = format!("the shape is {:?}", buffer.shape());
        let error = Error::invalid("make a scalar", found, "exactly one element");
        Err(Rejected::new(buffer, error))
    }

    /// The same memory as a buffer of rank 0.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert_eq!(Scalar::new(&Cpu::new(), 7)?.into_buffer().to_vec()?, [7]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn into_buffer(self) -> Buffer<T, D> {
        self.0
    }
}

impl<T: Element, D: Device> From<Scalar<T, D>> for Buffer<T, D> {
    fn from(scalar: Scalar<T, D>) -> Self {
        scalar.0
    }
}

impl<T: Element, D: Device> BufferRef<T, D> {
    /// Borrows the element at `index`, which stays on the device.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shape(&[2, 2])?;
    /// assert_eq!(x.scalar_at(&[1, 0])?.get()?, 3);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless `index` has one entry in bounds for each axis.
    pub fn scalar_at(&self, index: &[usize]) -> Result<ScalarView<'_, T, D>> {
        let mut view = self.view();
        view.raw.layout = view.raw.layout.element_at(index)?;
        Ok(ScalarView(view))
    }

    /// Borrows the element at `index` for writing.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// x.scalar_at_mut(&[1])?.set(7)?;
    /// assert_eq!(x.to_vec()?, [1, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`scalar_at`](Self::scalar_at).
    pub fn scalar_at_mut(&mut self, index: &[usize]) -> Result<ScalarViewMut<'_, T, D>> {
        let mut view = self.view_mut();
        view.raw.layout = view.raw.layout.element_at(index)?;
        Ok(ScalarViewMut(view))
    }
}

macro_rules! readable {
    ($name:literal, $scalar:ty) => {
        impl<T: Element, D: Device> $scalar {
            /// Waits for queued work and reads the value.
            ///
            /// ```
            /// # use devbuf::prelude::*;
            /// assert_eq!(Scalar::new(&Cpu::new(), 7)?.get()?, 7);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the device fails.
            #[doc(alias = "item")]
            pub fn get(&self) -> Result<T> {
                let mut value = [T::zeroed()];
                self.read_into(&mut value)?;
                Ok(value[0])
            }
        }

        impl<T: Element, D: Device> Deref for $scalar {
            type Target = BufferRef<T, D>;

            #[inline]
            fn deref(&self) -> &BufferRef<T, D> {
                &self.0
            }
        }

        impl<T: Element, D: Device> fmt::Debug for $scalar {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.describe($name, f)
            }
        }
    };
}

macro_rules! writable {
    ($name:literal, $scalar:ty) => {
        readable!($name, $scalar);

        impl<T: Element, D: Device> $scalar {
            /// Queues a write of the value.
            ///
            /// ```
            /// # use devbuf::prelude::*;
            /// let mut x = Scalar::new(&Cpu::new(), 1)?;
            /// x.set(7)?;
            /// assert_eq!(x.get()?, 7);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            /// If the device fails.
            pub fn set(&mut self, value: T) -> Result<()> {
                self.fill(value)
            }
        }

        impl<T: Element, D: Device> DerefMut for $scalar {
            #[inline]
            fn deref_mut(&mut self) -> &mut BufferRef<T, D> {
                &mut self.0
            }
        }
    };
}

readable!("ScalarView", ScalarView<'_, T, D>);
writable!("ScalarViewMut", ScalarViewMut<'_, T, D>);
writable!("Scalar", Scalar<T, D>);
