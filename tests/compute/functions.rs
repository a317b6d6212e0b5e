//! The further functions, against those of the same names in std.

use devbuf::bytemuck;
use devbuf::compute::BitsOf;
use devbuf::prelude::*;

use crate::cases::{noise, scaled, shaped, ulps_on, with_f64};
use crate::semantics::{choices, edges_on, float_edges, pick, triples};

/// Every pair of edge values, and some random ones.
fn pairs<T: Float, D: Device>(device: &D) -> (Vec<T>, Vec<T>) {
    let just_under_half = T::lit(0.5) - T::epsilon() / T::lit(4.0);
    let odd_and_large = T::epsilon().recip() + T::one();
    let edges = [edges_on(device), vec![-just_under_half, odd_and_large]].concat();
    let random = |seed| T::lit(f64::from(noise(seed) as i32) / 2f64.powi(25 + seed as i32 % 9));
    let pairs = triples(1, &edges).map(|(_, x, y)| (x, y));
    pairs
        .chain((0..scaled::<D>(2000, 60)).map(|i| (random(2 * i), random(2 * i + 1))))
        .unzip()
}

/// Checks that each expression is within so many ulp of the same text on plain numbers, which are
/// widened by `$widen`. Zeros must have the same sign.
macro_rules! check {
    ($device:ident, $T:ident, $widen:expr, |$x:ident, $y:ident| $($operation:expr => $allowed:expr,)+) => {{
        let cases = [$((stringify!($operation), $allowed)),+];
        let (xs, ys) = pairs::<$T, D>($device);
        let (x, y) = (Buffer::from_slice($device, &xs)?, Buffer::from_slice($device, &ys)?);
        let found = choices($device, cases.len(), 2)?
            .zip_map3(&x, &y, |which, $x, $y| pick!(which; $($operation),+))?;
        for (i, found) in found.to_vec()?.into_iter().enumerate() {
            let (which, at) = (i / xs.len(), i % xs.len());
            let ($x, $y) = ($widen(xs[at]), $widen(ys[at]));
            let expected = [$($operation.to_f64().unwrap()),+][which];
            let (name, allowed) = cases[which];
            let has_sign = expected != 0.0 || found.is_sign_negative() == expected.is_sign_negative();
            assert!(
                ulps_on($device, found, expected) <= allowed && has_sign,
                "{} {name} of {:?}, {:?} gave {found:?}, not {expected:?}", $T::DTYPE, $x, $y
            );
        }
        Ok(())
    }};
}

pub fn further_functions_match_std<D: Backend>(device: &D) -> Result<()> {
    fn of<T: Float, D: Backend>(device: &D) -> Result<()> {
        use devbuf::num_traits::ToPrimitive;
        // What OpenCL allows, which is no less than CUDA does.
        check! { device, T, |x: T| x.to_f64().unwrap(), |x, y|
            x.exp2() => 3.0,
            x.exp_m1() => 3.0,
            x.log2() => 3.0,
            x.log10() => 3.0,
            x.ln_1p() => 2.0,
            x.tan() => 5.0,
            x.asin() => 4.0,
            x.acos() => 4.0,
            x.atan() => 5.0,
            x.atan2(y) => 6.0,
            x.sinh() => 4.0,
            x.cosh() => 4.0,
            x.hypot(y) => 4.0,
            x.recip() => 2.5,
        }
    }
    of::<f32, D>(device)?;
    with_f64(of::<f64, D>(device))
}

pub fn exact_functions_have_the_bits_of_std<D: Backend>(device: &D) -> Result<()> {
    fn of<T: Float, D: Backend>(device: &D) -> Result<()> {
        let (values, _) = pairs::<T, D>(device);
        let x = Buffer::from_slice(device, &values)?;
        let found = x.map(|x| x.is_finite().cast::<u8>() + x.is_infinite().cast::<u8>() * 2)?;
        let class = |x: &T| u8::from(x.is_finite()) + u8::from(x.is_infinite()) * 2;
        assert_eq!(
            found.to_vec()?,
            values.iter().map(class).collect::<Vec<_>>()
        );

        check! { device, T, |x: T| x, |x, y|
            x.floor() => 0.0,
            x.ceil() => 0.0,
            x.trunc() => 0.0,
            x.round() => 0.0,
            x.signum() => 0.0,
            x.copysign(y) => 0.0,
            x.mul_add(y, -x) => 0.0,
        }
    }
    of::<f32, D>(device)?;
    with_f64(of::<f64, D>(device))
}

pub fn powi_keeps_the_sign_and_range_of_any_power(device: &impl Backend) -> Result<()> {
    fn of<T: Float>(device: &impl Backend) -> Result<()> {
        let exponents = [
            0,
            1,
            2,
            3,
            4,
            5,
            -1,
            -2,
            -3,
            -4,
            -7,
            40,
            (1 << 24) + 1,
            i32::MAX,
            i32::MIN,
        ];
        let has_subnormal_reciprocal_square = T::max_value().sqrt() * T::lit(2.0);
        let bases = [edges_on(device), vec![has_subnormal_reciprocal_square]].concat();
        let n = shaped(device, &exponents, &[exponents.len(), 1])?;
        let found = n.zip_map(&Buffer::from_slice(device, &bases)?, |n, x| x.powi(n))?;
        for (i, found) in found.to_vec()?.into_iter().enumerate() {
            let (n, x) = (exponents[i / bases.len()], bases[i % bases.len()]);
            let expected = x.to_f64().unwrap().powf(n.into());
            let has_sign = x.is_nan() || found.is_sign_negative() == expected.is_sign_negative();
            assert!(
                ulps_on(device, found, expected) <= 16.0 && has_sign,
                "{x:?}^{n} gave {found:?}"
            );
        }
        Ok(())
    }
    of::<f32>(device)?;
    with_f64(of::<f64>(device))
}

pub fn bits_are_those_in_memory(device: &impl Backend) -> Result<()> {
    fn of<T: Float>(device: &impl Backend) -> Result<()> {
        let mut values = float_edges::<T>();
        values.retain(|x| !x.is_nan());
        let x = Buffer::from_slice(device, &values)?;
        let bits = x.map(|x| x.to_bits())?;
        assert_eq!(
            bits.to_vec()?,
            bytemuck::cast_slice::<T, BitsOf<T>>(&values)
        );
        let back = bits.map(|bits| bits.from_bits::<T>())?.to_vec()?;
        assert_eq!(bytemuck::cast_slice::<T, BitsOf<T>>(&back), bits.to_vec()?);

        // An intermediate result is rounded first.
        let three = T::lit(3.0);
        let stored = x.map(|x| x / three)?.map(|x| x.to_bits())?;
        assert_eq!(
            x.map(|x| (x / three).to_bits())?.to_vec()?,
            stored.to_vec()?
        );
        Ok(())
    }
    of::<f16>(device)?;
    of::<bf16>(device)?;
    of::<f32>(device)?;
    with_f64(of::<f64>(device))
}

pub fn integer_functions_match_std(device: &impl Backend) -> Result<()> {
    fn of<T: Integer>(device: &impl Backend) -> Result<()> {
        let values = [
            T::zero(),
            T::one(),
            T::lit(77.0),
            !T::lit(77.0),
            T::min_value(),
            T::max_value(),
        ];
        let turns = [0, 1, 7, 8, 33, 64, u32::MAX];
        let (x, n) = (
            shaped(device, &values, &[values.len(), 1])?,
            Buffer::from_slice(device, &turns)?,
        );
        let found = choices(device, 4, 3)?.zip_map3(&x, &n, |which, x, n| {
            pick!(which; x.rotate_left(n), x.count_ones().cast::<T>(), x.leading_zeros().cast::<T>(), x.signum())
        })?;
        for (i, found) in found.to_vec()?.into_iter().enumerate() {
            let (x, n) = (
                values[i / turns.len() % values.len()],
                turns[i % turns.len()],
            );
            let counts = [
                x.count_ones().into(),
                x.leading_zeros().into(),
                x.to_i128().unwrap().signum(),
            ];
            let which = i / turns.len() / values.len();
            let expected = match which {
                0 => x.rotate_left(n).to_i128(),
                _ => Some(counts[which - 1]),
            };
            assert_eq!(
                found.to_i128(),
                expected,
                "{} operation {which} of {x}, {n}",
                T::DTYPE
            );
        }
        Ok(())
    }
    of::<i8>(device)?;
    of::<u8>(device)?;
    of::<i16>(device)?;
    of::<u32>(device)?;
    of::<i32>(device)?;
    of::<i64>(device)?;
    of::<u64>(device)
}
