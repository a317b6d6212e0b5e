//! Conversions to 16-bit floats, and products, where the plain way would be wrong.

use devbuf::bytemuck;
use devbuf::prelude::*;

use crate::cases::{holds, may_flush, scaled, shaped, with_f64};
use crate::interpreted::enlarged;

/// Pairs of neighbouring positive floats, up to infinity, each with the number halfway between.
fn ties<T: Float>(step: usize) -> impl Iterator<Item = (T, f64, T)> {
    let infinity: u16 = bytemuck::cast(T::infinity());
    let value = |bits: u16| bytemuck::cast::<_, T>(bits).to_f64().unwrap();
    (0..infinity)
        .step_by(step)
        .chain([infinity - 1])
        .map(move |bits| {
            let below = if bits + 1 == infinity { bits - 1 } else { bits };
            let tie = value(bits) + (value(below + 1) - value(below)) / 2.0;
            (bytemuck::cast(bits), tie, bytemuck::cast(bits + 1))
        })
}

/// What the numbers just under, at and just over a tie round to.
fn rounded<T: Float>(below: T, above: T) -> [T; 3] {
    let is_even = bytemuck::cast::<_, u16>(below).is_multiple_of(2);
    [below, if is_even { below } else { above }, above]
}

/// Casts in a small expression, and in one so large that the CPU interprets its program.
fn check_casts<S: Number, T: Float>(device: &impl Backend, cases: &[(S, T)]) -> Result<()> {
    let x = Buffer::from_slice(device, &cases.iter().map(|case| case.0).collect::<Vec<_>>())?;
    let large = x.map(|x| enlarged(x.cast::<T>()))?;
    for found in [x.cast::<T>()?, large] {
        for (found, &(x, expected)) in found.to_vec()?.into_iter().zip(cases) {
            let same = bytemuck::cast::<_, u16>(found) == bytemuck::cast::<_, u16>(expected);
            assert!(
                same || found.is_nan() && expected.is_nan(),
                "{x:?} became the {} {found}",
                T::DTYPE
            );
        }
    }
    Ok(())
}

pub fn doubles_round_once_to_sixteen_bits<D: Backend>(device: &D) -> Result<()> {
    fn check<T: Float, D: Backend>(device: &D) -> Result<()> {
        let mut cases = vec![
            (0.0, T::zero()),
            (5e-324, T::zero()),
            (1e300, T::infinity()),
            (f64::MAX, T::infinity()),
            (f64::INFINITY, T::infinity()),
            (f64::NAN, T::nan()),
        ];
        for (below, tie, above) in ties::<T>(scaled::<D>(7, 127)) {
            cases.extend(
                [tie.next_down(), tie, tie.next_up()]
                    .into_iter()
                    .zip(rounded(below, above)),
            );
        }
        cases.extend(
            cases
                .clone()
                .into_iter()
                .map(|(x, expected)| (-x, -expected)),
        );
        for &(x, expected) in cases.iter().filter(|case| !case.0.is_nan()) {
            assert_eq!(T::lit(x), expected, "lit({x:?})");
        }
        cases.retain(|&(x, _)| holds::<T, D>(&T::lit(x)));
        with_f64(check_casts(device, &cases))
    }
    check::<f16, D>(device)?;
    check::<bf16, D>(device)
}

pub fn wide_integers_round_once_to_sixteen_bits<D: Backend>(device: &D) -> Result<()> {
    fn check<S: Integer, T: Float, D: Backend>(device: &D) -> Result<()> {
        let mut cases = vec![(S::zero(), T::zero())];
        for (below, tie, above) in ties::<T>(scaled::<D>(1, 31)).filter(|case| case.1 > 4096.0) {
            for (offset, expected) in (-1..).zip(rounded(below, above)) {
                let x = (tie as i128).saturating_add(offset);
                cases.extend(S::from(x).map(|x| (x, expected)));
                cases.extend(S::from(-x).map(|x| (x, -expected)));
            }
        }
        cases.extend([S::min_value(), S::max_value()].map(|x| (x, T::lit(x.to_f64().unwrap()))));
        check_casts(device, &cases)
    }
    check::<i32, f16, D>(device)?;
    check::<i32, bf16, D>(device)?;
    check::<u32, bf16, D>(device)?;
    check::<i64, bf16, D>(device)?;
    check::<u64, bf16, D>(device)
}

/// Checks the product of the factors: alone, along rows and down columns.
fn check_product<T: Float>(device: &impl Backend, factors: &[T], expected: T) -> Result<()> {
    let len = factors.len();
    let rows = shaped(device, &factors.repeat(5), &[5, len])?;
    let columns = rows.view().permute(&[1, 0])?.to_contiguous()?;
    let found = [
        vec![Buffer::from_slice(device, factors)?.product()?],
        rows.product_axis(1)?.to_vec()?,
        columns.product_axis(0)?.to_vec()?,
    ];
    for &found in found.iter().flatten() {
        let same = found == expected && found.is_sign_negative() == expected.is_sign_negative();
        assert!(
            same || found.is_nan() && expected.is_nan(),
            "{len} {} factors from {:?} gave {found:?}, not {expected:?}",
            T::DTYPE,
            factors[0]
        );
    }
    Ok(())
}

pub fn products_leave_the_range_only_at_the_end<D: Backend>(device: &D) -> Result<()> {
    fn check<T: Float, D: Backend>(device: &D) -> Result<()> {
        let (tiny, huge) = (T::min_positive_value(), T::min_positive_value().recip());
        let [one, two, three, half] = [1.0, 2.0, 3.0, 0.5].map(T::lit);
        let subnormal = tiny / T::lit(4.0);
        check_product(device, &[two, half].repeat(512), one)?;
        check_product(device, &[huge, tiny].repeat(9000), one)?;
        check_product(
            device,
            &[vec![tiny; 301], vec![-huge; 301], vec![three]].concat(),
            -three,
        )?;
        if !may_flush::<T, D>() {
            check_product(device, &[subnormal, subnormal, huge, huge], T::lit(0.0625))?;
            check_product(device, &[tiny, tiny, huge, half, half], subnormal)?;
            let least = tiny * T::epsilon();
            let cancelled = [least, huge, T::epsilon().recip()];
            check_product(device, &cancelled.repeat(400), one)?;
        }
        check_product(device, &[T::max_value(), two, half], T::max_value())?;
        check_product(device, &[huge; 70], T::infinity())?;
        check_product(device, &[-tiny; 71], T::neg_zero())
    }
    check::<bf16, D>(device)?;
    check::<f32, D>(device)?;
    with_f64(check::<f64, D>(device))
}

pub fn products_keep_zeros_infinities_and_nan(device: &impl Backend) -> Result<()> {
    fn check<T: Float>(device: &impl Backend) -> Result<()> {
        let (tiny, huge) = (T::min_positive_value(), T::max_value());
        let among = |filler: T, special: &[T]| [&[filler; 100], special, &[filler; 50]].concat();
        check_product(device, &among(huge, &[T::neg_zero()]), T::neg_zero())?;
        check_product(
            device,
            &among(tiny, &[T::neg_infinity()]),
            T::neg_infinity(),
        )?;
        check_product(
            device,
            &among(T::one(), &[T::zero(), T::infinity()]),
            T::nan(),
        )?;
        check_product(device, &among(tiny, &[T::nan()]), T::nan())
    }
    check::<f32>(device)?;
    with_f64(check::<f64>(device))
}
