//! Every operation on every type, next to the CPU's results.
//!
//! A type's operations share one expression and an input picks among them, so that a device
//! compiles one kernel for each type.

use half::{bf16, f16};

use crate::backends::cpu::Cpu;
use crate::buffer::Buffer;
use crate::compute::{Compute, Expr, Float, Integer, Node, Number};
use crate::element::Bool;
use crate::error::{Error, Result};

/// Defines the text of each operation, and an expression that picks one by its position.
macro_rules! table {
    ($names:ident, $function:ident for $kind:ident, |$a:ident, $b:ident| $($operation:expr),+ $(,)?) => {
        const $names: &[&str] = &[$(stringify!($operation)),+];

        fn $function<T: $kind>(
            which: Expr<u8, impl Node>,
            $a: Expr<T, impl Node>,
            $b: Expr<T, impl Node>,
        ) -> Expr<T, impl Node> {
            table!(@pick which, 0; $($operation),+)
        }
    };
    (@pick $which:ident, $n:expr; $last:expr) => { $last.cast::<T>() };
    (@pick $which:ident, $n:expr; $first:expr, $($rest:expr),+) => {
        $which.eq($n).select($first.cast::<T>(), table!(@pick $which, $n + 1; $($rest),+))
    };
}

table! { INTEGER_OPERATIONS, on_integers for Integer, |a, b|
    a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), -a, a.abs(),
    a & b, a | b, a ^ b, !a, a << b, a >> b,
    a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b),
    a.cast::<i8>(), a.cast::<u16>(), a.cast::<f32>(), a.cast::<Bool>(),
    a.lt(b) & a.cast::<Bool>(), a.lt(b) | a.cast::<Bool>(), a.lt(b) ^ a.cast::<Bool>(), !a.lt(b),
}

table! { FLOAT_OPERATIONS, on_floats for Float, |a, b|
    a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), -a, a.abs(),
    a.floor(), a.ceil(), a.round_ties_even(),
    a.sqrt(), a.exp(), a.ln(), a.sin(), a.cos(), a.tanh(), a.erf(), a.pow(b),
    a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b),
    a.cast::<u8>(), a.cast::<i32>(), a.cast::<f32>(), a.cast::<f16>(), a.cast::<bf16>(), a.cast::<Bool>(),
}

/// Each operation, by each pair of values.
#[allow(clippy::type_complexity)]
fn operands<T: Number, D: Compute>(
    device: &D,
    operations: &[&str],
    values: &[T],
) -> Result<(Buffer<u8, D>, Buffer<T, D>, Buffer<T, D>)> {
    let which: Vec<u8> = (0..operations.len() as u8).collect();
    Ok((
        Buffer::from_slice(device, &which)?.into_shape(&[which.len(), 1, 1])?,
        Buffer::from_slice(device, values)?.into_shape(&[values.len(), 1])?,
        Buffer::from_slice(device, values)?,
    ))
}

fn compare<T: Number>(
    operations: &[&str],
    values: &[T],
    found: &[T],
    expected: &[T],
    agree: fn(T, T) -> bool,
) {
    let n = values.len();
    for (i, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let (operation, a, b) = (operations[i / n / n], values[i / n % n], values[i % n]);
        assert!(
            agree(found, expected),
            "`{operation}` of the {} values {a} and {b} gave {found}, not {expected}",
            T::DTYPE
        );
    }
}

fn integers<T: Integer>(device: &impl Compute) -> Result<()> {
    fn results<T: Integer>(device: &impl Compute, values: &[T]) -> Result<Vec<T>> {
        let (which, a, b) = operands(device, INTEGER_OPERATIONS, values)?;
        which.zip_map3(&a, &b, on_integers)?.to_vec()
    }
    let values = [
        T::zero(),
        T::lit(3.0),
        T::lit(101.0),
        !T::zero(),
        T::min_value(),
        T::max_value(),
    ];
    let (found, expected) = (results(device, &values)?, results(&Cpu::new(), &values)?);
    compare(INTEGER_OPERATIONS, &values, &found, &expected, |a, b| {
        a == b
    });
    Ok(())
}

fn floats<T: Float>(device: &impl Compute) -> Result<()> {
    fn results<T: Float>(device: &impl Compute, values: &[T]) -> Result<Vec<T>> {
        let (which, a, b) = operands(device, FLOAT_OPERATIONS, values)?;
        which.zip_map3(&a, &b, on_floats)?.to_vec()
    }
    let values = [0.0, 0.7, 2.5, -3.0, -7.3, f64::INFINITY, f64::NAN].map(T::lit);
    let (found, expected) = (results(device, &values)?, results(&Cpu::new(), &values)?);
    compare(
        FLOAT_OPERATIONS,
        &values,
        &found,
        &expected,
        |found, expected| {
            // Maths libraries differ in the last places, of which 16-bit floats show at most one.
            let ulps = T::lit(if size_of::<T>() == 2 { 1.0 } else { 16.0 });
            let is_close = (found - expected).abs() <= expected.abs() * T::epsilon() * ulps;
            found == expected
                || expected.is_finite() && is_close
                || found.is_nan() && expected.is_nan()
        },
    );
    Ok(())
}

pub(super) fn every_operation_agrees_with_the_cpu<D: Compute>(device: &D) -> Result<()> {
    integers::<i8>(device)?;
    integers::<u8>(device)?;
    integers::<i16>(device)?;
    integers::<u16>(device)?;
    integers::<i32>(device)?;
    integers::<u32>(device)?;
    integers::<i64>(device)?;
    integers::<u64>(device)?;
    floats::<f16>(device)?;
    floats::<bf16>(device)?;
    floats::<f32>(device)?;
    match floats::<f64>(device) {
        Err(Error::Unsupported { .. }) => Ok(()),
        other => other,
    }
}
