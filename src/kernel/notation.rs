//! The names that a kernel's source uses. The macro replaces them, so none has a value.

use std::convert::Infallible;
use std::marker::PhantomData;

/// A parameter that gives each instance its own run along the last axis, to read.
///
/// The other axes broadcast, so a buffer of rank 1 is the same row for every instance. It has
/// `x[j]`, `x.get(j).unwrap_or(default)`, `len` and `is_empty`, and a helper can take it as `&[T]`.
#[derive(Debug)]
pub struct Row<T>(Infallible, PhantomData<T>);

/// A parameter that gives each instance its own run along the last axis, to read and write.
///
/// It has all that a [`Row`] has, and these:
///
/// | code | effect |
/// | --- | --- |
/// | `out[j] = value` | sets one element |
/// | `out.fill(\|j\| value)` | sets every element, in parallel |
/// | `out.update(\|j, old\| value)` | the same, from the element as it was |
#[derive(Debug)]
pub struct RowMut<T>(Infallible, PhantomData<T>);

/// A parameter that gives every instance a whole buffer of rank `RANK`, to read. `&[T]` is rank 1.
///
/// It has `x[[i, j]]`, `x.get([i, j]).unwrap_or(default)`, `shape`, `len` and `is_empty`.
#[derive(Debug)]
pub struct Array<T, const RANK: usize>(Infallible, PhantomData<T>);

/// An element that many instances update, in `&[Atomic<T>]` or `Array<Atomic<T>, RANK>`.
///
/// `T` has 32 or 64 bits. A kernel applies one of `add`, `min`, `max`, `and`, `or` and `xor` to each
/// such parameter, as in `counts[i].add(1)`, and cannot read it. Floats are added in any order.
#[derive(Debug)]
pub struct Atomic<T>(Infallible, PhantomData<T>);

/// What [`across`] gives.
#[derive(Debug)]
pub struct Across(Infallible);

/// Nothing implements this, so a function that needs it cannot be called.
pub trait Uncallable {
    const NEVER: Infallible;
}

/// This instance's index along `axis`. An axis beyond the rank fails the launch.
///
/// Only the body of a kernel can call it.
///
/// ```
/// # use devbuf::{kernel::*, prelude::*};
/// #[kernel]
/// fn columns(out: &mut u32) { *out = position(1) as u32; }
/// # let mut out = Buffer::<u32, _>::zeros(&Cpu::new(), &[2, 3])?;
/// columns(&mut out)?; // of shape [2, 3]
/// assert_eq!(out.to_vec()?, [0, 1, 2, 0, 1, 2]);
/// # Ok::<(), Error>(())
/// ```
pub fn position<OnlyInAKernel: Uncallable>(axis: usize) -> usize {
    let _ = axis;
    match OnlyInAKernel::NEVER {}
}

/// Combines a closure's values for `0..len`, in parallel: `across(len).sum(|j| value)`.
///
/// It has `sum`, `product`, `min` and `max`, which work on each part of a tuple or an array. With no
/// values they give 0, 1, and the type's greatest and least values, which are infinite for floats.
/// The order is the same on every run for one device and shape.
///
/// Only the body of a kernel or a helper can call it.
///
/// ```
/// # use devbuf::{kernel::*, prelude::*};
/// #[kernel]
/// fn sums(out: &mut i32, x: Row<i32>) { *out = across(x.len()).sum(|j| x[j]); }
/// # let x = Buffer::from_slice(&Cpu::new(), &[1, 2, 3, 4])?.into_shape(&[2, 2])?;
/// # let mut out = Buffer::<i32, _>::zeros(x.device(), &[2])?;
/// sums(&mut out, &x)?; // of [[1, 2], [3, 4]]
/// assert_eq!(out.to_vec()?, [3, 7]);
/// # Ok::<(), Error>(())
/// ```
pub fn across<OnlyInAKernel: Uncallable>(len: usize) -> Across {
    let _ = len;
    match OnlyInAKernel::NEVER {}
}
