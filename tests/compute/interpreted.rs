//! The CPU interprets large expressions. Each operation must give what it gives when inlined.

use devbuf::bytemuck;
use devbuf::compute::{Arg, Primitive};
use devbuf::prelude::*;

use crate::cases::shaped;
use crate::semantics::{choices, float_edges, pick};

/// The same value, from a tree too large to inline.
pub fn enlarged<T: Primitive>(x: Expr<T, impl Node>) -> Expr<T, impl Node> {
    fn twice<T: Primitive>(x: Expr<T, impl Node>) -> Expr<T, impl Node> {
        constant(Bool::TRUE).select(x, x)
    }
    x.reuse(|x| twice(twice(twice(twice(twice(twice(twice(twice(x)))))))))
}

/// Compares each operation on every pair of values. The list must be cheap enough to inline.
macro_rules! compare {
    ($values:ident, $T:ident, |$a:ident, $b:ident| $($operation:expr),+ $(,)?) => {{
        let (cpu, names) = (Cpu::new(), [$(stringify!($operation)),+]);
        let (a, b) = (shaped(&cpu, &$values, &[$values.len(), 1])?, Buffer::from_slice(&cpu, &$values)?);
        let which = choices(&cpu, names.len(), 3)?;
        let all = |which: Arg<u8, 0>, $a: Arg<$T, 1>, $b: Arg<$T, 2>| {
            pick!(which; $($operation.cast::<$T>()),+)
        };
        let inlined = which.zip_map3(&a, &b, all)?.to_vec()?;
        let interpreted = which.zip_map3(&a, &b, |which, a, b| enlarged(all(which, a, b)))?;
        for (i, (found, expected)) in interpreted.to_vec()?.iter().zip(&inlined).enumerate() {
            let are_nan = found.partial_cmp(found).or(expected.partial_cmp(expected)).is_none();
            assert!(
                bytemuck::bytes_of(found) == bytemuck::bytes_of(expected) || are_nan,
                "{} {} gave {found}, not {expected}", $T::DTYPE, names[i / $values.len().pow(2)]
            );
        }
    }};
}

fn numbers<T: Number>(values: Vec<T>) -> Result<()> {
    compare! { values, T, |a, b|
        a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), -a, a.abs(), a.signum(),
        a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b),
        a.cast::<i8>(), a.cast::<u8>(), a.cast::<i16>(), a.cast::<u16>(), a.cast::<i32>(),
        a.cast::<u32>(), a.cast::<i64>(), a.cast::<u64>(), a.cast::<f32>(), a.cast::<f64>(),
        a.cast::<Bool>(),
    }
    Ok(())
}

#[test]
fn integer_operations_are_the_same_interpreted() -> Result<()> {
    fn check<T: Integer>() -> Result<()> {
        let values = vec![
            T::zero(),
            T::lit(3.0),
            T::lit(101.0),
            !T::zero(),
            T::min_value(),
            T::max_value(),
        ];
        compare! { values, T, |a, b|
            a & b, a | b, a ^ b, !a, a << b, a >> b,
            a.count_ones(), a.leading_zeros(), a.rotate_left(b.cast::<u32>()),
            a.lt(b) & !a.cast::<Bool>(), a.lt(b) | a.cast::<Bool>(), a.lt(b) ^ a.cast::<Bool>(),
        }
        numbers(values)
    }
    check::<i8>()?;
    check::<u8>()?;
    check::<i16>()?;
    check::<u16>()?;
    check::<i32>()?;
    check::<u32>()?;
    check::<i64>()?;
    check::<u64>()
}

#[test]
fn float_operations_are_the_same_interpreted() -> Result<()> {
    fn check<T: Float>() -> Result<()> {
        let values = float_edges::<T>();
        compare! { values, T, |a, b|
            a.floor(), a.ceil(), a.trunc(), a.round(), a.round_ties_even(), a.sqrt(),
            a.copysign(b), a.mul_add(b, a), a.powi(b.cast::<i32>()), a.to_bits().from_bits::<T>(),
            a.cast::<f16>(), a.cast::<bf16>(), (a - b).powi(2) + (a - b),
        }
        numbers(values)
    }
    check::<f16>()?;
    check::<bf16>()?;
    check::<f32>()?;
    check::<f64>()
}

#[test]
fn elementary_functions_are_the_same_interpreted() -> Result<()> {
    fn check<T: Float>() -> Result<()> {
        let values = float_edges::<T>();
        compare! { values, T, |a, b| a.exp(), a.exp2(), a.exp_m1(), a.sinh(), a.cosh(), a.tanh(), a.erf(), a.pow(b) }
        compare! { values, T, |a, b| a.ln(), a.log2(), a.log10(), a.ln_1p(), a.atan2(b), a.hypot(b) }
        compare! { values, T, |a, _b| a.sin(), a.cos(), a.tan(), a.asin(), a.acos(), a.atan() }
        Ok(())
    }
    check::<f32>()?;
    check::<f64>()
}

#[test]
fn an_interpreted_expression_updates_each_element_once() -> Result<()> {
    for len in [1, 63, 100, 513, 1300] {
        let values = Vec::from_iter((0..len).map(|i| i as f32));
        let mut x = Buffer::from_slice(&Cpu::new(), &values)?;
        x.map_in_place(|x| enlarged(x + 1.0) + x)?;
        let expected = values.iter().map(|x| 2.0 * x + 1.0);
        assert!(x.to_vec()?.into_iter().eq(expected), "{len}");
    }
    Ok(())
}
