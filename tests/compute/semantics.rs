//! Each operation on edge values, against plain Rust.
//!
//! A test puts all its operations in one expression and picks among them by an input, so that
//! a device compiles one kernel for each type.

use devbuf::bytemuck;
use devbuf::prelude::*;

use crate::cases::{erf, holds, may_flush, noise, scaled, shaped, ulps_on, with_f64};

/// The expression whose position in the list is `$which`.
macro_rules! pick {
    ($which:expr; $($options:expr),+ $(,)?) => { pick!(@from 0u8, $which; $($options),+) };
    (@from $n:expr, $which:expr; $last:expr) => { $last };
    (@from $n:expr, $which:expr; $first:expr, $($rest:expr),+) => {
        $which.eq($n).select($first, pick!(@from $n + 1, $which; $($rest),+))
    };
}

pub(crate) use pick;

/// The numbers `0..count` down the first of `rank` axes.
pub fn choices<D: Device>(device: &D, count: usize, rank: usize) -> Result<Buffer<u8, D>> {
    shaped(
        device,
        &(0..count as u8).collect::<Vec<_>>(),
        &[count, 1, 1][..rank],
    )
}

/// Each choice with each pair of values, in the order of a broadcast result.
pub fn triples<T: Copy>(count: usize, values: &[T]) -> impl Iterator<Item = (usize, T, T)> {
    let n = values.len();
    (0..count * n * n).map(move |i| (i / n / n, values[i / n % n], values[i % n]))
}

fn integer_reference(
    which: usize,
    a: i128,
    b: i128,
    bits: u32,
    wrap: impl Fn(i128) -> i128,
) -> i128 {
    let shift = b & i128::from(bits - 1);
    let flags = [a == b, a != b, a < b, a <= b, a > b, a >= b].map(i128::from);
    let results = [
        a + b,
        a - b,
        a.wrapping_mul(b),
        a.checked_div(b).unwrap_or(0),
        a.checked_rem(b).unwrap_or(0),
        a.min(b),
        a.max(b),
        a & b,
        a | b,
        a ^ b,
        a << shift,
        a >> shift,
        -a,
        a.abs(),
        !a,
        wrap(a + b) / 2,
        wrap(a.wrapping_mul(b)).max(b),
    ];
    wrap(*results.iter().chain(&flags).nth(which).unwrap())
}

fn check_integers<T: Integer>(device: &impl Backend) -> Result<()> {
    const COUNT: usize = 23;
    let (min, max) = (
        T::min_value().to_i128().unwrap(),
        T::max_value().to_i128().unwrap(),
    );
    let wrap = |value: i128| value.wrapping_sub(min).rem_euclid(max - min + 1) + min;
    let bits = size_of::<T>() as u32 * 8;
    let edges = [0, 1, -1, 3, -7, bits.into(), min, min + 1, max, max / 2 + 1].map(wrap);
    let values = edges.map(|edge| T::from(edge).unwrap());

    let (a, b) = (
        shaped(device, &values, &[edges.len(), 1])?,
        Buffer::from_slice(device, &values)?,
    );
    let found = choices(device, COUNT, 3)?.zip_map3(&a, &b, |which, a, b| {
        pick!(which;
            a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), a & b, a | b, a ^ b,
            a << b, a >> b, -a, a.abs(), !a, (a + b) / T::lit(2.0), (a * b).max(b),
            pick!(@from 17u8, which; a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b)).cast::<T>(),
        )
    })?;
    assert_eq!(found.shape(), [COUNT, edges.len(), edges.len()]);
    for (found, (which, a, b)) in found.to_vec()?.into_iter().zip(triples(COUNT, &edges)) {
        let expected = integer_reference(which, a, b, bits, wrap);
        assert_eq!(
            found.to_i128(),
            Some(expected),
            "{} operation {which} of {a}, {b}",
            T::DTYPE
        );
    }
    Ok(())
}

pub fn integers_wrap_and_never_trap(device: &impl Backend) -> Result<()> {
    check_integers::<i8>(device)?;
    check_integers::<u8>(device)?;
    check_integers::<i16>(device)?;
    check_integers::<u16>(device)?;
    check_integers::<i32>(device)?;
    check_integers::<u32>(device)?;
    check_integers::<i64>(device)?;
    check_integers::<u64>(device)
}

pub fn float_edges<T: Float>() -> Vec<T> {
    let subnormal = T::min_positive_value() / T::lit(4.0);
    let ordinary = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.0, 7.3].map(T::lit);
    [
        &ordinary[..],
        &[
            subnormal,
            T::max_value(),
            T::infinity(),
            T::neg_infinity(),
            T::nan(),
        ],
    ]
    .concat()
}

pub fn edges_on<T: Float, D: Device>(_device: &D) -> Vec<T> {
    float_edges().into_iter().filter(holds::<T, D>).collect()
}

fn check_floats<T: Float>(device: &impl Backend) -> Result<()> {
    const COUNT: usize = 20;
    const DIVIDE: usize = 3;
    let edges: Vec<T> = edges_on(device);
    let (a, b) = (
        shaped(device, &edges, &[edges.len(), 1])?,
        Buffer::from_slice(device, &edges)?,
    );
    let found = choices(device, COUNT, 3)?.zip_map3(&a, &b, |which, a, b| {
        pick!(which;
            a + b, a - b, a * b, a / b, a % b, a.min(b), a.max(b), a.clamp(-T::one(), b),
            -a, a.abs(), a.floor(), a.ceil(), a.round_ties_even(),
            pick!(@from 13u8, which; a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b), a.is_nan()).cast::<T>(),
        )
    })?;
    for (found, (which, a, b)) in found.to_vec()?.into_iter().zip(triples(COUNT, &edges)) {
        let (a, b) = (a.to_f64().unwrap(), b.to_f64().unwrap());
        let or_nan = |value| {
            if a.is_nan() || b.is_nan() {
                f64::NAN
            } else {
                value
            }
        };
        let flags = [a == b, a != b, a < b, a <= b, a > b, a >= b, a.is_nan()].map(f64::from);
        let results = [
            a + b,
            a - b,
            a * b,
            a / b,
            a % b,
            or_nan(a.min(b)),
            or_nan(a.max(b)),
            or_nan(a.max(-1.0).min(b)),
            -a,
            a.abs(),
            a.floor(),
            a.ceil(),
            a.round_ties_even(),
        ];
        let expected = *results.iter().chain(&flags).nth(which).unwrap();
        // OpenCL allows division 2.5 ulp.
        let allowed = if which == DIVIDE { 2.5 } else { 0.5 };
        assert!(
            ulps_on(device, found, expected) <= allowed,
            "{} operation {which} of {a}, {b} gave {found}, not {expected}",
            T::DTYPE
        );
    }
    Ok(())
}

pub fn floats_follow_ieee_and_min_max_keep_nan(device: &impl Backend) -> Result<()> {
    check_floats::<f32>(device)?;
    check_floats::<f16>(device)?;
    check_floats::<bf16>(device)?;
    with_f64(check_floats::<f64>(device))
}

const EXP: usize = 1;
const TANH: usize = 5;

/// sqrt, exp, ln, sin, cos, tanh, erf and pow, each of all the values.
fn functions<T: Float>(device: &impl Backend, x: &[T], y: &[T]) -> Result<Vec<Vec<T>>> {
    let (x, y) = (
        Buffer::from_slice(device, x)?,
        Buffer::from_slice(device, y)?,
    );
    let found = choices(device, 8, 2)?.zip_map3(&x, &y, |which, x, y| {
        pick!(which; x.sqrt(), x.exp(), x.ln(), x.sin(), x.cos(), x.tanh(), x.erf(), x.pow(y))
    })?;
    Ok(found.to_vec()?.chunks(x.len()).map(<[T]>::to_vec).collect())
}

fn check_functions<T: Float, D: Backend>(device: &D) -> Result<()> {
    let edges: Vec<T> = edges_on(device);
    let random = |seed| T::lit(f64::from(noise(seed) as i32) / 2f64.powi(26 + seed as i32 % 7));
    let pairs = triples(1, &edges).map(|(_, x, y)| (x, y));
    let pairs = pairs.chain((0..scaled::<D>(2000, 60)).map(|i| (random(2 * i), random(2 * i + 1))));
    let (x, y): (Vec<T>, Vec<T>) = pairs.unzip();

    for (which, found) in functions(device, &x, &y)?.into_iter().enumerate() {
        for ((found, x), y) in found.into_iter().zip(&x).zip(&y) {
            let (x, y) = (x.to_f64().unwrap(), y.to_f64().unwrap());
            let expected = [
                x.sqrt(),
                x.exp(),
                x.ln(),
                x.sin(),
                x.cos(),
                x.tanh(),
                erf(x),
                x.powf(y),
            ][which];
            // What OpenCL allows, which is more than CUDA does.
            let allowed = [3.0, 3.0, 3.0, 4.0, 4.0, 5.0, 16.0, 16.0][which];
            assert!(
                ulps_on(device, found, expected) <= allowed,
                "{} function {which} of {x:e}, {y:e} gave {found:?}, not {expected:?}",
                T::DTYPE
            );
        }
    }
    Ok(())
}

pub fn functions_match_the_maths_library<D: Backend>(device: &D) -> Result<()> {
    check_functions::<f32, D>(device)?;
    with_f64(check_functions::<f64, D>(device))
}

fn check_saturation<T: Float>(device: &impl Backend, tanh_is_one: f64) -> Result<()> {
    let far = [
        T::lit(tanh_is_one),
        T::lit(1000.0),
        T::lit(1e30),
        T::max_value(),
        T::infinity(),
    ];
    for (sign, exp) in [(T::one(), T::infinity()), (-T::one(), T::zero())] {
        let x = far.map(|x| x * sign);
        let found = functions(device, &x, &x)?;
        assert_eq!(found[EXP][1..], [exp; 4]);
        assert_eq!(found[TANH], [sign; 5]);
    }
    Ok(())
}

pub fn exp_and_tanh_saturate_exactly(device: &impl Backend) -> Result<()> {
    check_saturation::<f32>(device, 10.0)?;
    with_f64(check_saturation::<f64>(device, 20.0))
}

/// Casts to every integer type and to `f32`, with each result carried out as an `i64`.
macro_rules! check_casts {
    ($device:expr, $from:ty, $values:expr) => {
        (|| {
            let values: &[$from] = &$values;
            let x = Buffer::from_slice($device, values)?;
            let found = choices($device, 10, 2)?.zip_map(&x, |which, x| {
                check_casts!(@pick which, x; i8 u8 i16 u16 i32 u32 i64 u64 f32 Bool)
            })?;
            for (i, found) in found.to_vec()?.into_iter().enumerate() {
                let (which, x) = (i / values.len(), values[i % values.len()]);
                let expected = check_casts!(@plain x; i8 u8 i16 u16 i32 u32 i64 u64 f32);
                let expected = *expected.get(which).unwrap_or(&i64::from(x != 0 as $from));
                assert_eq!(found, expected, "cast {which} of {x}_{}", stringify!($from));
            }
            Ok(())
        })()
    };
    (@pick $which:ident, $x:ident; $($to:ty)+) => { pick!($which; $($x.cast::<$to>().cast::<i64>()),+) };
    (@plain $x:ident; $($to:ty)+) => { [$($x as $to as i64),+] };
}

#[allow(clippy::unnecessary_cast, clippy::redundant_closure_call)]
pub fn casts_behave_as_rusts_as<D: Backend>(device: &D) -> Result<()> {
    let floats = [
        0.0,
        -0.0,
        0.9,
        -0.9,
        -1.5,
        127.9,
        128.0,
        -129.0,
        255.5,
        256.0,
        32768.0,
        65536.0,
        2147483648.0,
        -2147483649.0,
        4294967296.0,
        9.3e18,
        -9.3e18,
        1.9e19,
        if may_flush::<f32, D>() { 1e-37 } else { 1e-40 },
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    let integers = [
        0,
        1,
        -1,
        128,
        -129,
        256,
        65535,
        16777217,
        16777219,
        1 << 32,
        i64::MIN,
        i64::MAX,
    ];
    Result::<()>::Ok(())
        .and(check_casts!(device, f32, floats.map(|x| x as f32)))
        .and(check_casts!(device, i64, integers))
        .and(check_casts!(device, u64, integers.map(|x| x as u64)))
        .and(check_casts!(device, i8, integers.map(|x| x as i8)))
        .and(with_f64(check_casts!(device, f64, floats)))
}

pub fn any_nonzero_byte_is_true(device: &impl Backend) -> Result<()> {
    let bytes = [0u8, 1, 0x22, 0x80, 0xFF];
    let flags: &[Bool] = bytemuck::cast_slice(&bytes);
    let (a, b) = (
        shaped(device, flags, &[bytes.len(), 1])?,
        Buffer::from_slice(device, flags)?,
    );
    let found = choices(device, 6, 3)?.zip_map3(
        &a,
        &b,
        |which, a, b| pick!(which; a, !a, a & b, a | b, a ^ b, a.select(b, Bool::TRUE)),
    )?;
    let expected = triples(6, &bytes).map(|(which, a, b)| {
        let (a, b) = (a != 0, b != 0);
        u8::from([a, !a, a & b, a | b, a ^ b, b | !a][which])
    });
    assert_eq!(
        bytemuck::cast_slice::<_, u8>(&found.to_vec()?),
        expected.collect::<Vec<_>>()
    );
    assert_eq!(b.map_reduce(reduce::Sum, |b| b.cast::<i32>())?.get()?, 4);
    Ok(())
}

fn check_half<T: Float>(device: &impl Backend, from_f32: fn(f32) -> T) -> Result<()> {
    // Rounding after each step would lose the small term, and a cast does lose it.
    let x = Buffer::from_slice(device, &[T::one()])?;
    let big = T::lit(4096.0);
    let found = choices(device, 2, 2)?.zip_map(&x, |which, x| {
        pick!(which; x + big, (x + big).cast::<T>()) - big
    })?;
    assert_eq!(found.to_vec()?, [T::one(), T::zero()]);

    let ties = [
        2049.0,
        2051.0,
        257.0,
        259.0,
        65519.0,
        65520.0,
        3e-8,
        2.9e-8,
        1e-40,
        f32::MAX,
    ];
    let nan_with_low_payload = f32::from_bits(0x7F80_0001);
    let values = ties
        .into_iter()
        .chain([nan_with_low_payload])
        .chain((0..200).map(|i| f32::from_bits(noise(i))));
    let values: Vec<f32> = values.collect();
    for (found, value) in Buffer::from_slice(device, &values)?
        .cast::<T>()?
        .to_vec()?
        .into_iter()
        .zip(values)
    {
        assert!(
            found == from_f32(value) || found.is_nan() && value.is_nan(),
            "{value:e} became the {} {found}",
            T::DTYPE
        );
    }
    Ok(())
}

pub fn half_floats_round_once_on_store(device: &impl Backend) -> Result<()> {
    check_half(device, f16::from_f32)?;
    check_half(device, bf16::from_f32)
}
