//! Small facts about an array.

use crate::buffer::AsView;
use crate::device::Device;
use crate::element::Element;
use crate::error::{Error, Result};

/// The shape, as an array to take apart.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let [rows, columns] = ops::dims(&Buffer::<u8, _>::zeros(&Cpu::new(), &[2, 3])?)?;
/// assert_eq!((rows, columns), (2, 3));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the rank is not `RANK`.
#[doc(alias = "size", alias = "dims2")]
pub fn dims<const RANK: usize, T: Element, D: Device>(
    x: &(impl AsView<T, D> + ?Sized),
) -> Result<[usize; RANK]> {
    let x = x.as_view();
    x.shape().try_into().map_err(|_| {
        let found = format!("the shape is {:?}", x.shape());
        Error::invalid("take a shape apart", found, format_args!("rank {RANK}"))
    })
}

/// Waits for queued work, and reads one element.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shape(&[2, 2])?;
/// assert_eq!(ops::item(&x, &[1, 0])?, 3);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Unless `index` has one entry in bounds for each axis.
#[doc(alias = "get", alias = "at", alias = "element")]
pub fn item<T: Element, D: Device>(x: &(impl AsView<T, D> + ?Sized), index: &[usize]) -> Result<T> {
    x.as_view().scalar_at(index)?.get()
}
