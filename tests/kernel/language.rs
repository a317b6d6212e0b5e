//! What a body can say.

#![allow(
    clippy::cast_abs_to_unsigned,
    clippy::mut_range_bound,
    clippy::needless_late_init,
    reason = "each form is under test"
)]

use devbuf::kernel::{RowMut, helper, kernel, position};
use devbuf::num_complex::Complex;
use devbuf::prelude::*;

use crate::cases::with_f64;

/// Checks that a function of an `i32` gives the same as a kernel and as plain Rust.
macro_rules! same_as_rust {
    ($device:expr, |$x:ident| -> $ty:ty $body:block) => {{
        #[helper]
        fn translated($x: i32) -> $ty $body

        #[kernel]
        fn apply(y: &mut $ty, x: i32) {
            *y = translated(x);
        }

        let (inputs, mut y) = (Vec::from_iter(-5..40), Buffer::zeros($device, &[45])?);
        apply(&mut y, &Buffer::from_slice($device, &inputs)?)?;
        let plain = |$x: i32| -> $ty { $body };
        assert_eq!(y.to_vec()?, Vec::from_iter(inputs.into_iter().map(plain)), "{}", stringify!($body));
    }};
}

pub fn loops_and_jumps_behave_as_in_rust(device: &impl Compute) -> Result<()> {
    same_as_rust!(device, |x| -> i32 {
        let mut total = 0;
        'outer: for i in (-3..=x).rev().step_by(3) {
            for j in 0..i {
                if j == 7 {
                    continue 'outer;
                } else if total > 900 {
                    break 'outer;
                } else if (i + j) % 2 == 0 {
                    continue;
                }
                total += i * j;
            }
            if i == 4 {
                return -total;
            }
        }
        total
    });
    same_as_rust!(device, |x| -> u32 {
        let (mut n, mut steps) = (x.abs() as u64 + 1, 0);
        let last = loop {
            while n % 2 == 0 {
                n >>= 1;
                steps += 1;
            }
            if n == 1 {
                break steps;
            }
            n = 3 * n + 1;
        };
        last * 2
    });
    same_as_rust!(device, |x| -> u32 {
        let (mut end, mut count) = (x as u8, 0);
        // A range is computed once, and may end at its type's last value.
        for _ in end..=u8::MAX {
            end = end.wrapping_add(1);
            count += 1;
        }
        count + u32::from(end)
    });
    Ok(())
}

pub fn tuples_and_arrays_are_values(device: &impl Compute) -> Result<()> {
    same_as_rust!(device, |x| -> i32 {
        const PRIMES: [i32; 4] = [2, 3, 5, 7];
        let (mut grid, mut pair) = ([[1; 3]; 2], (x, [x, -x]));
        let (before, i) = (grid, x.abs() as usize);
        grid[i % 2][i % 3] += PRIMES[i % PRIMES.len()];
        (pair.0, pair.1[1]) = (pair.1[1], pair.0);
        let [first, second] = pair.1;
        let late;
        if x > 3 {
            late = (grid[1][2], 0.5f32);
        } else {
            late = (before[0][0], 2.0);
        }
        first * 1000 + second * 100 + pair.0 + late.0 * (4.0 * late.1) as i32 + grid[0][i % 3]
    });
    same_as_rust!(device, |x| -> i32 {
        let mut y = x;
        y + {
            y *= 3;
            y
        }
    });
    Ok(())
}

pub fn short_circuits_skip_their_right_side(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn is_peak(peak: &mut bool, x: &[i32]) {
        let i = position(0);
        *peak = (i == 0 || x[i - 1] < x[i]) && !(i + 1 < x.len() && x[i + 1] >= x[i]);
    }

    let mut peaks = Buffer::zeros(device, &[5])?;
    is_peak(&mut peaks, &Buffer::from_slice(device, &[3, 1, 4, 1, 5])?)?;
    assert_eq!(
        peaks.to_vec()?,
        [true, false, true, false, true].map(Bool::from)
    );
    Ok(())
}

pub fn arithmetic_never_traps(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn edges(out: RowMut<i32>, least: i32, zero: i32, nan: f32) {
        let found = [
            least - 1,
            least / (zero - 1),
            7 / zero,
            7 % zero,
            1 << (zero + 33),
            least.abs(),
            nan as i32,
            (1.0 / zero as f32) as i32,
            nan.max(1.0).is_nan() as i32,
            ((zero as usize - 1) >> 40) as i32,
        ];
        out.fill(|j| found[j]);
    }

    let mut out = Buffer::zeros(device, &[10])?;
    edges(&mut out, i32::MIN, 0, f32::NAN)?;
    let (least, most) = (i32::MIN, i32::MAX);
    assert_eq!(
        out.to_vec()?,
        [most, least, 0, 0, 2, least, 0, most, 1, 0xff_ffff]
    );
    Ok(())
}

mod polynomials {
    use super::*;

    #[helper]
    pub fn horner<T: Number, const N: usize>(coefficients: [T; N], x: T) -> T {
        let mut total = T::zero();
        for k in (0..N).rev() {
            total = total * x + coefficients[k];
        }
        total
    }
}

pub fn helpers_take_generics_constants_and_references(device: &impl Compute) -> Result<()> {
    #[helper]
    fn add_ends<T: Number>(total: &mut T, values: &[T]) {
        *total += values[0] + values[values.len() - 1];
    }

    #[kernel]
    fn evaluate<T: Number, const DEGREE: usize>(y: &mut T, x: u8, table: &[T]) {
        *y = polynomials::horner([T::lit(2.0); DEGREE], x.cast::<T>());
        add_ends(y, table);
    }

    fn run<T: Number, D: Compute>(device: &D) -> Result<()> {
        let mut y = Buffer::zeros(device, &[2])?;
        let table = Buffer::from_slice(device, &[10.0, 0.0, 20.0].map(T::lit))?;
        evaluate::<T, 3, _, _>(&mut y, &Buffer::from_slice(device, &[1, 3])?, &table)?;
        assert_eq!(y.to_vec()?, [36.0, 56.0].map(T::lit));
        Ok(())
    }
    run::<i16, _>(device)?;
    run::<bf16, _>(device)
}

pub fn a_result_or_a_constant_is_no_variable(device: &impl Compute) -> Result<()> {
    const ONE: f32 = 1.0;

    #[helper]
    fn doubled(x: &mut f32) -> (f32, f32) {
        *x *= 2.0;
        (*x, 0.0)
    }

    #[kernel]
    fn copies(z: &mut Complex<f32>) {
        let before = z.conj();
        z.re = doubled(&mut doubled(&mut ONE).0).0;
        z.im = before.re + ONE;
    }

    let mut z = Buffer::full(device, &[], Complex::new(7.0, 0.0))?;
    copies(&mut z)?;
    assert_eq!(z.to_vec()?, [Complex::new(4.0, 8.0)]);
    Ok(())
}

pub fn functions_match_those_of_expressions(device: &impl Compute) -> Result<()> {
    macro_rules! compare {
        ($($function:ident($($other:expr),*))*) => {{
            #[kernel]
            fn each(out: RowMut<f32>, x: f32) {
                let found = [$(x.$function($($other),*)),*];
                out.fill(|j| found[j]);
            }

            let inputs = [0.3, -0.7, 2.5, 0.0, 1e7];
            let on_cpu = Buffer::from_slice(&Cpu::new(), &inputs)?;
            let expected = [$((stringify!($function), on_cpu.map(|x| x.$function($($other),*))?.to_vec()?)),*];
            let mut out = Buffer::zeros(device, &[expected.len(), inputs.len()])?;
            each(&mut out.view_mut().transpose(), &on_cpu.to_device(device)?)?;
            for (found, (name, expected)) in out.to_vec()?.chunks(inputs.len()).zip(expected) {
                for (&found, expected) in found.iter().zip(expected) {
                    let is_close = (found - expected).abs() <= 2e-6 * expected.abs();
                    let is_same = found == expected || found.is_nan() && expected.is_nan();
                    assert!(is_close || is_same, "{name} gives {found}, not {expected}");
                }
            }
        }};
    }
    compare! {
        abs() signum() min(0.5) max(0.5) clamp(0.0, 1.0) floor() ceil() trunc() round() round_ties_even()
        sqrt() recip() pow(1.5) powi(-3) hypot(2.0) mul_add(2.0, 1.0) copysign(-1.0)
        exp() exp2() exp_m1() ln() log2() log10() ln_1p()
        sin() cos() tan() asin() acos() atan() atan2(2.0) sinh() cosh() tanh() erf()
    }
    same_as_rust!(device, |x| -> u32 {
        let float = f32::from_bits((x as f32).recip().to_bits() ^ 1 << 31);
        let flags = float.is_finite() as u32 + 2 * float.is_infinite() as u32;
        (float.to_bits() >> 20).rotate_right(3) + x.trailing_zeros() + x.count_ones() + flags
    });
    Ok(())
}

pub fn complex_numbers_match_num_complex(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn mix<T: Float>(z: &mut Complex<T>, a: Complex<T>, b: Complex<T>) {
        let turned = Complex::new(a.im, b.norm()) * Complex::from_polar(T::one(), a.arg());
        *z += (a * b - turned.conj()) / (b + T::lit(3.0)) + a.exp().ln();
        z.re = -z.re;
    }

    fn run<T: Float>(device: &impl Compute) -> Result<()>
    where
        Complex<T>: Element,
    {
        let number = |re: f64, im: f64| Complex::new(T::lit(re), T::lit(im));
        let (a, b) = ([number(1.0, 2.0), number(-0.5, 0.25)], number(0.5, -4.0));
        let mut z = Buffer::full(device, &[2], number(1.0, 1.0))?;
        mix(
            &mut z.view_mut().reverse(0)?,
            &Buffer::from_slice(device, &a)?,
            b,
        )?;
        for (found, a) in z.to_vec()?.into_iter().rev().zip(a) {
            let turned = Complex::new(a.im, b.norm()) * Complex::from_polar(T::one(), a.arg());
            let sum = number(1.0, 1.0) + (a * b - turned.conj()) / (b + T::lit(3.0)) + a.exp().ln();
            assert!(
                (found + sum.conj()).norm() < T::epsilon() * T::lit(30.0),
                "{found:?}"
            );
        }
        Ok(())
    }
    run::<f32>(device)?;
    with_f64(run::<f64>(device))
}

pub fn sixteen_bit_floats_round_only_on_store(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn generic<T: Float>(y: &mut T, x: T) {
        *y = (x * x * T::lit(0.999) - x * x).cast::<T>() / x;
    }

    #[kernel]
    fn named(y: &mut f16, x: f16) {
        let square: f16 = x * x + 0.25;
        *y = square - x * x + f16::ONE;
    }

    let (mut half, mut brain) = (Buffer::zeros(device, &[])?, Buffer::zeros(device, &[])?);
    generic(&mut half, f16::lit(1000.0))?;
    generic(&mut brain, bf16::lit(1000.0))?;
    assert_eq!(
        (half.to_vec()?, brain.to_vec()?),
        (vec![f16::NEG_ONE], vec![bf16::NEG_ONE])
    );
    named(&mut half, f16::lit(300.0))?;
    assert_eq!(half.to_vec()?, [f16::lit(1.25)]);
    Ok(())
}
