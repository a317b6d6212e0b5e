//! The CPU divides integers, takes remainders and saturates in ways of its own, which vectorise. Each
//! must give what Rust's operator does.

use devbuf::prelude::*;

use crate::cases::{noise, shaped};

/// Bits of every length, and the neighbours of each power of two and of its negative.
fn integers() -> impl Iterator<Item = u64> {
    let random =
        (0..130).map(|i| (u64::from(noise(i)) << 32 | u64::from(noise(i + 1000))) >> (i % 64));
    let powers = (0..64).flat_map(|shift| [0, 1, u64::MAX].map(|by| by.wrapping_add(1 << shift)));
    random.chain(powers).flat_map(|x| [x, x.wrapping_neg()])
}

/// Each value against each, on the widest instructions and on the portable ones.
fn for_all_pairs<T: Number>(
    values: &[T],
    run: impl Fn(&Buffer<T, Cpu>, &Buffer<T, Cpu>) -> Result<Buffer<T, Cpu>>,
    check: impl Fn(T, T, T) -> bool,
) -> Result<()> {
    for cpu in [Cpu::new(), Cpu::new().portable()] {
        let column = shaped(&cpu, values, &[values.len(), 1])?;
        let results = run(&column, &Buffer::from_slice(&cpu, values)?)?;
        for (at, found) in results.to_vec()?.into_iter().enumerate() {
            let (a, b) = (values[at / values.len()], values[at % values.len()]);
            assert!(check(a, b, found), "{} {a}, {b}: {found}", T::DTYPE);
        }
    }
    Ok(())
}

#[test]
fn integer_quotients_and_remainders_are_exact() -> Result<()> {
    macro_rules! check {
        ($($ty:ty)*) => {$(
            let mut values = Vec::from_iter(integers().map(|x| x as $ty));
            values.sort_unstable();
            values.dedup();
            for_all_pairs(&values, |a, b| a.zip_map(b, |a, b| a / b), |a, b, found| {
                found == if b == 0 { 0 } else { a.wrapping_div(b) }
            })?;
            for_all_pairs(&values, |a, b| a.zip_map(b, |a, b| a % b), |a, b, found| {
                found == if b == 0 { 0 } else { a.wrapping_rem(b) }
            })?;
        )*};
    }
    check!(u8 i8 u16 i16 u32 i32 u64 i64);
    Ok(())
}

/// A reciprocal is most likely to be wrong where the quotient is about to change.
#[test]
fn quotients_change_exactly_at_each_multiple() -> Result<()> {
    macro_rules! check {
        ($($ty:ty)*) => {$(
            let values = Vec::from_iter(integers().map(|x| x as $ty));
            for &divisor in values.iter().filter(|&&divisor| divisor != 0) {
                let multiples = values.iter().map(|x| x.wrapping_sub(x.wrapping_rem(divisor)));
                let near = multiples.flat_map(|x| [x.wrapping_sub(1), x, x.wrapping_add(1)]);
                let near = Vec::from_iter(near);
                let found = Buffer::from_slice(&Cpu::new(), &near)?.map(|x| x / divisor)?;
                for (found, x) in found.to_vec()?.into_iter().zip(near) {
                    assert_eq!(found, x.wrapping_div(divisor), "{x} / {divisor}");
                }
            }
        )*};
    }
    check!(u16 i16 u32 i32 u64 i64);
    Ok(())
}

#[test]
fn float_remainders_are_exact() -> Result<()> {
    macro_rules! check {
        ($($ty:ident)*) => {$(
            // Multiples of a tenth have quotients that are rounded up to an integer.
            let tenths = (-96..96).map(|i| (i * i * i) as $ty * 0.1);
            let wide = integers().step_by(5).map(|x| x as i64 as $ty);
            let edges = [-0.0, $ty::from_bits(3), $ty::MIN_POSITIVE, $ty::MAX, $ty::INFINITY, $ty::NAN];
            let values = Vec::from_iter(tenths.chain(wide).chain(edges));
            for_all_pairs(&values, |a, b| a.zip_map(b, |a, b| a % b), |a, b, found| {
                found.to_bits() == (a % b).to_bits() || found.is_nan() && (a % b).is_nan()
            })?;
        )*};
    }
    check!(f32 f64);
    Ok(())
}

#[test]
fn floats_saturate_at_the_ends_of_every_integer_type() -> Result<()> {
    macro_rules! check {
        ($float:ident: $($ty:ty)*) => {$(
            let near = integers().flat_map(|x| [x as $float, x as i64 as $float]);
            let near = near.flat_map(|x| [x.next_down(), x, x.next_up(), x + 0.5]);
            let values = Vec::from_iter(near.chain([$float::NAN, $float::INFINITY, $float::MIN]));
            let found = Buffer::from_slice(&Cpu::new(), &values)?.map(|x| x.cast::<$ty>())?;
            for (found, x) in found.to_vec()?.into_iter().zip(values) {
                assert_eq!(found, x as $ty, "{x}");
            }
        )*};
    }
    check!(f32: u8 i8 u16 i16 u32 i32 u64 i64);
    check!(f64: u8 i8 u16 i16 u32 i32 u64 i64);
    Ok(())
}
