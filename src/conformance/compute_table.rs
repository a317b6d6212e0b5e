//! Operations on every type, next to the CPU's results.
//!
//! A type's operations share one expression and an input picks among them, so that a device
//! compiles one kernel for each type.

use crate::backends::cpu::Cpu;
use crate::buffer::Buffer;
use crate::compute::{Compute, Float, Integer, Number};
use crate::error::{Error, Result};

/// A list of operations on two values of type `T`.
pub(super) trait Table<T: Number> {
    /// The text of each.
    const OPERATIONS: &[&str];

    /// The operation at each position in `which`.
    fn apply<D: Compute>(
        which: &Buffer<u8, D>,
        a: &Buffer<T, D>,
        b: &Buffer<T, D>,
    ) -> Result<Buffer<T, D>>;
}

/// Defines a [`Table`] for every `T` of a kind.
macro_rules! table {
    ($name:ident for $kind:ident, |$a:ident, $b:ident| $($operation:expr),+ $(,)?) => {
        struct $name;

        impl<T: $kind> Table<T> for $name {
            const OPERATIONS: &[&str] = &[$(stringify!($operation)),+];

            fn apply<D: Compute>(
                which: &Buffer<u8, D>,
                a: &Buffer<T, D>,
                b: &Buffer<T, D>,
            ) -> Result<Buffer<T, D>> {
                which.zip_map3(a, b, |which, $a, $b| table!(@pick which, 0; $($operation),+))
            }
        }
    };
    (@pick $which:ident, $n:expr; $last:expr) => { $last.cast::<T>() };
    (@pick $which:ident, $n:expr; $first:expr, $($rest:expr),+) => {
        $which.eq($n).select($first.cast::<T>(), table!(@pick $which, $n + 1; $($rest),+))
    };
}

pub(super) use table;

/// Each operation, by each pair of values.
fn results<O: Table<T>, T: Number>(device: &impl Compute, values: &[T]) -> Result<Vec<T>> {
    let which: Vec<u8> = (0..O::OPERATIONS.len() as u8).collect();
    O::apply(
        &Buffer::from_slice(device, &which)?.into_shape(&[which.len(), 1, 1])?,
        &Buffer::from_slice(device, values)?.into_shape(&[values.len(), 1])?,
        &Buffer::from_slice(device, values)?,
    )?
    .to_vec()
}

fn compare<O: Table<T>, T: Number>(
    device: &impl Compute,
    values: &[T],
    agree: fn(T, T) -> bool,
) -> Result<()> {
    let (found, expected) = (
        results::<O, T>(device, values)?,
        results::<O, T>(&Cpu::new(), values)?,
    );
    let n = values.len();
    for (i, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        let (operation, a, b) = (O::OPERATIONS[i / n / n], values[i / n % n], values[i % n]);
        assert!(
            agree(found, expected),
            "`{operation}` of the {} values {a} and {b} gave {found}, not {expected}",
            T::DTYPE
        );
    }
    Ok(())
}

pub(super) fn integers<O: Table<T>, T: Integer>(device: &impl Compute) -> Result<()> {
    let values = [
        T::zero(),
        T::lit(3.0),
        T::lit(101.0),
        !T::zero(),
        T::min_value(),
        T::max_value(),
    ];
    compare::<O, T>(device, &values, |a, b| a == b)
}

pub(super) fn floats<O: Table<T>, T: Float>(device: &impl Compute) -> Result<()> {
    let values = [0.0, 0.7, 2.5, -3.0, -7.3, f64::INFINITY, f64::NAN].map(T::lit);
    compare::<O, T>(device, &values, |found, expected| {
        // Maths libraries differ in the last places, of which 16-bit floats show at most one.
        let ulps = T::lit(if size_of::<T>() == 2 { 1.0 } else { 16.0 });
        let is_close = (found - expected).abs() <= expected.abs() * T::epsilon() * ulps;
        found == expected || expected.is_finite() && is_close || found.is_nan() && expected.is_nan()
    })
}

/// Passes a check of `f64` that the device answered with [`Error::Unsupported`].
pub(super) fn if_it_has_f64(result: Result<()>) -> Result<()> {
    match result {
        Err(Error::Unsupported { .. }) => Ok(()),
        other => other,
    }
}

/// Compares a table of each kind with the CPU, on every type of that kind.
macro_rules! compare_with_the_cpu {
    ($device:ident, $integers:ident, $floats:ident) => {{
        use $crate::conformance::compute_table::{floats, if_it_has_f64, integers};
        integers::<$integers, i8>($device)?;
        integers::<$integers, u8>($device)?;
        integers::<$integers, i16>($device)?;
        integers::<$integers, u16>($device)?;
        integers::<$integers, i32>($device)?;
        integers::<$integers, u32>($device)?;
        integers::<$integers, i64>($device)?;
        integers::<$integers, u64>($device)?;
        floats::<$floats, half::f16>($device)?;
        floats::<$floats, half::bf16>($device)?;
        floats::<$floats, f32>($device)?;
        if_it_has_f64(floats::<$floats, f64>($device))
    }};
}

pub(super) use compare_with_the_cpu;
