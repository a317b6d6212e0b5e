//! The error of our own elementary functions, on the CPU and in the device IR.
//! The fine sweep gives the documented figures.

use devbuf::prelude::*;

use crate::backend::Fenced;
use crate::cases::{erf, holds, may_flush, noise, ulps, ulps_on};

type Function<T, D = Cpu> = (
    &'static str,
    fn(&Buffer<T, D>) -> Result<Buffer<T, D>>,
    fn(f64) -> f64,
    f64,
);

/// Lists functions of `x`, each with its reference and the error that it may have.
macro_rules! functions {
    ($x:ident; $($ours:expr, $reference:expr, $allowed:expr;)*) => {
        vec![$((stringify!($ours), |$x| $x.map(|$x| $ours), |$x| $reference, $allowed)),*]
    };
}

fn of_angles<T: Float, D: Compute>() -> Vec<Function<T, D>> {
    let allowed = if size_of::<T>() == 4 { 2.0 } else { 3.0 };
    functions! { x;
        x.sin(), x.sin(), allowed;
        x.cos(), x.cos(), allowed;
        x.tan(), x.tan(), 4.0;
    }
}

fn all_functions<T: Float, D: Compute>() -> Vec<Function<T, D>> {
    let others: Vec<Function<T, D>> = functions! { x;
        x.exp(), x.exp(), 2.0;
        x.exp2(), x.exp2(), 2.0;
        x.exp_m1(), x.exp_m1(), 3.0;
        x.ln(), x.ln(), 2.0;
        x.log2(), x.log2(), 3.0;
        x.log10(), x.log10(), 3.0;
        x.ln_1p(), x.ln_1p(), 3.0;
        x.asin(), x.asin(), 3.0;
        x.acos(), x.acos(), 2.0;
        x.atan(), x.atan(), 4.0;
        x.atan2(T::lit(-0.75)), x.atan2(-0.75), 4.0;
        constant(T::lit(1.5)).atan2(x), 1.5f64.atan2(x), 4.0;
        x.sinh(), x.sinh(), 4.0;
        x.cosh(), x.cosh(), 3.0;
        x.tanh(), x.tanh(), 4.0;
        x.erf(), erf(x), 2.0;
        x.hypot(T::lit(1.5)), x.hypot(1.5), 2.0;
        x.hypot(x), x.hypot(x), 2.0;
        x.pow(T::lit(2.5)), x.powf(2.5), 1.0;
        x.pow(T::lit(1999.0)), x.powf(1999.0), 1.0;
        constant(T::lit(0.75)).pow(x), 0.75f64.powf(x), 1.0;
        x.powi(4), x.powf(4.0), 3.0;
        x.powi(-15), x.powf(-15.0), 4.0;
        x.powi(17), x.powf(17.0), 1.0;
        x.powi(13), x.powf(13.0), 3.0;
    };
    [of_angles(), others].concat()
}

/// Checks and prints each function's worst error over `count` values.
fn measure<T: Float, D: Compute>(
    device: &D,
    functions: &[Function<T, D>],
    count: u64,
    value: impl Fn(u64) -> T,
) -> Result<()> {
    let values: Vec<T> = (0..count).map(value).filter(holds::<T, D>).collect();
    let x = Buffer::from_slice(device, &values)?;
    let mut failures = Vec::new();
    for &(name, function, reference, on_cpu) in functions {
        let allowed = if D::DEVICE_TYPE == DeviceType::CPU {
            on_cpu
        } else {
            4.0
        };
        let errors = (function(&x)?.to_vec()?.into_iter().zip(&values))
            .map(|(found, &x)| (ulps_on(device, found, reference(x.to_f64().unwrap())), x));
        let (error, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{} {name} on {device:?}: {error:.2} ulp at {x:?}", T::DTYPE);
        failures.extend((error > allowed).then_some(name));
    }
    assert!(failures.is_empty(), "too far out: {failures:?}");
    Ok(())
}

fn sweep(device: &impl Compute, step: u64, doubles: u64) -> Result<()> {
    let single = |i| f32::from_bits((i * step) as u32);
    measure(device, &all_functions(), (1 << 32) / step, single)?;
    measure(device, &all_functions(), doubles, double)
}

/// Here nearly all the bits of an angle cancel, which a sweep would miss.
fn right_angles(device: &impl Compute) -> Result<()> {
    let nearest_of_all = 16_367_173.0 * 2f32.powi(72);
    measure(device, &of_angles(), 20_000, |i| match i {
        0..3 => nearest_of_all * (1 << i) as f32,
        _ => (i as f64 * std::f64::consts::FRAC_PI_2) as f32,
    })?;
    measure(device, &of_angles(), 20_000, |i| {
        (i * i * i) as f64 * std::f64::consts::FRAC_PI_2
    })
}

fn vulkan() -> Option<devbuf_vulkan::Vulkan> {
    crate::common::or_skip(devbuf_vulkan::Vulkan::new(0))
}

/// Any bits at all, or a number of the size at which the functions change most.
fn double(seed: u64) -> f64 {
    let bits = u64::from(noise(2 * seed as usize)) << 32 | u64::from(noise(2 * seed as usize + 1));
    match seed % 4 {
        0 => f64::from_bits(bits),
        scale => bits as i64 as f64 / 2f64.powi(63) * [2.0, 25.0, 750.0][scale as usize - 1],
    }
}

#[test]
fn functions_stay_within_their_documented_error() -> Result<()> {
    let check = |cpu| sweep(&cpu, 131_071, 20_000).and(right_angles(&cpu));
    check(Cpu::new()).and(check(Cpu::new().portable()))
}

#[test]
fn vulkan_functions_stay_within_their_documented_error() -> Result<()> {
    vulkan().map_or(Ok(()), |gpu| {
        sweep(&gpu, 131_071, 20_000).and(right_angles(&gpu))
    })
}

/// The interpreter is slow, but has subnormals.
#[test]
fn simplified_functions_stay_within_their_documented_error() -> Result<()> {
    let device = Fenced::default();
    sweep(&device, 8_388_593, 500)?;
    measure(&device, &all_functions(), 100, |i| f64::from_bits(i.pow(8)))?;
    exact_operations(&device, 1 << 10)
}

#[test]
fn vulkan_rounds_exact_operations_as_the_cpu_does() -> Result<()> {
    vulkan().map_or(Ok(()), |gpu| exact_operations(&gpu, 1 << 16))
}

/// A simplified kernel works these out in integers.
fn exact_operations<D: Compute>(device: &D, count: u64) -> Result<()> {
    fn results<T: Float, D: Compute>(device: &D, values: &[T]) -> Result<Vec<T>> {
        let all = Buffer::from_slice(device, values)?;
        let [x, y, z] = [0, 1, 2].map(|at| all.view().slice(0, at..values.len() - 2 + at).unwrap());
        let minus_product = x.zip_map(&y, |x, y| -(x * y))?;
        let fused = |z| x.zip_map3(&y, &z, |x, y, z| x.mul_add(y, z))?.to_vec();
        let (rest, half) = (x.zip_map(&y, |x, y| x % y)?, x.cast::<f16>()?.cast::<T>()?);
        Ok([
            fused(z)?,
            fused(minus_product.view())?,
            rest.to_vec()?,
            half.to_vec()?,
        ]
        .concat())
    }
    fn compare<T: Float, D: Compute>(device: &D, values: impl Iterator<Item = T>) -> Result<()> {
        // Without subnormals, no product or its error may come near them.
        let is_safe = |x: &T| !may_flush::<T, D>() || x.abs() > T::min_positive_value().cbrt();
        let values = Vec::from_iter(values.filter(is_safe));
        let pairs = results(device, &values)?
            .into_iter()
            .zip(results(&Cpu::new(), &values)?);
        for (at, (a, b)) in pairs.enumerate() {
            let is_same = a == b && a.is_sign_negative() == b.is_sign_negative();
            assert!(
                is_same || a.is_nan() && b.is_nan(),
                "result {at} is {a:?}, not {b:?}"
            );
        }
        Ok(())
    }
    for mask in [u32::MAX, 0xffff_f000, 0xbfff_ffff] {
        compare(
            device,
            (0..count).map(|i| f32::from_bits(noise(i as usize) & mask)),
        )?;
    }
    compare(device, (0..count).map(double))
}

#[test]
fn whole_powers_and_their_logarithms_are_exact() -> Result<()> {
    fn check<T: Float>(cpu: Cpu, base: f64, count: i32) -> Result<()> {
        let exponents: Vec<_> = (0..count).map(|n| T::lit(n.into())).collect();
        let powers: Vec<_> = (0..count).map(|n| T::lit(base.powi(n))).collect();
        let (n, x) = (
            Buffer::from_slice(&cpu, &exponents)?,
            Buffer::from_slice(&cpu, &powers)?,
        );
        assert_eq!(n.map(|n| constant(T::lit(base)).pow(n))?.to_vec()?, powers);
        if base == 2.0 {
            assert_eq!(n.map(|n| n.exp2())?.to_vec()?, powers);
            assert_eq!(x.map(|x| x.log2())?.to_vec()?, exponents);
        } else if base == 10.0 {
            assert_eq!(x.map(|x| x.log10())?.to_vec()?, exponents);
        }
        Ok(())
    }
    for cpu in [Cpu::new(), Cpu::new().portable()] {
        for (base, in_single, in_double) in [(2.0, 128, 1024), (3.0, 16, 34), (10.0, 11, 23)] {
            check::<f32>(cpu, base, in_single)?;
            check::<f64>(cpu, base, in_double)?;
        }
    }
    Ok(())
}

/// They have a loop of their own, which the first of some neighbouring exponents chooses.
#[test]
fn small_powers_are_products_whatever_their_neighbours() -> Result<()> {
    fn check<T: Float>(cpu: Cpu) -> Result<()> {
        let bases = Vec::from_iter((0..2000).map(|i| T::lit(f64::from(noise(i)) / 1e9)));
        let x = Buffer::from_slice(&cpu, &bases)?;
        // Those from 1000 on have neighbours that no product gives, and from 1500 on they are negative.
        let exponents = (0..2000).map(|i| if i > 1000 && i % 7 == 0 { 5 } else { 2 });
        let exponents = Vec::from_iter(exponents);
        let n = Buffer::from_slice(&cpu, &exponents)?;
        let sign = (0..2000).map(|i| T::lit(if i < 1500 { 1.0 } else { -1.0 }));
        let x = x.zip_map(
            &Buffer::from_slice(&cpu, &Vec::from_iter(sign))?,
            |x, sign| x * sign,
        )?;
        let whole = x.zip_map(&n, |x, n| x.powi(n))?.to_vec()?;
        let real = x.zip_map(&n, |x, n| x.pow(n.cast::<T>()))?.to_vec()?;
        for (at, x) in x.to_vec()?.into_iter().enumerate() {
            for found in [whole[at], real[at]] {
                match exponents[at] {
                    2 => assert!(found == x * x, "{x}² is not {found}"),
                    n => assert!(ulps(found, x.to_f64().unwrap().powi(n)) <= 4.0, "{x}^{n}"),
                }
            }
        }
        Ok(())
    }
    for cpu in [Cpu::new(), Cpu::new().portable()] {
        check::<f32>(cpu)?;
        check::<f64>(cpu)?;
    }
    Ok(())
}

/// An operand that a shortcut cannot take has its neighbours computed again in full.
#[test]
fn unusual_operands_do_not_change_the_bits_of_their_neighbours() -> Result<()> {
    fn check<T: Float>(cpu: Cpu) -> Result<()> {
        let usual: Vec<T> = (0..2000)
            .map(|i| T::lit(1.0 + f64::from(noise(i)) / 1e10))
            .collect();
        let mut mixed = usual.clone();
        let unusual = [(3, 1e30), (300, 0.0), (1999, -1e30)];
        unusual.iter().for_each(|&(at, x)| mixed[at] = T::lit(x));
        for (name, function, reference, allowed) in all_functions::<T, Cpu>() {
            let mut found = function(&Buffer::from_slice(&cpu, &mixed)?)?.to_vec()?;
            let expected = function(&Buffer::from_slice(&cpu, &usual)?)?.to_vec()?;
            for (at, _) in unusual {
                let exact = reference(mixed[at].to_f64().unwrap());
                assert!(ulps(found[at], exact) <= allowed, "{name} of {}", mixed[at]);
                found[at] = expected[at];
            }
            let same = |(a, b): (&T, &T)| a == b || a.is_nan() && b.is_nan();
            assert!(found.iter().zip(&expected).all(same), "{name}");
        }
        // The second pass must see the operands, and not the first pass's results.
        let mut x = Buffer::from_slice(&cpu, &mixed)?;
        let expected = x.map(|x| x.sin())?.to_vec()?;
        x.map_in_place(|x| x.sin())?;
        assert!(x.to_vec()? == expected, "sin in place");
        Ok(())
    }
    for cpu in [Cpu::new(), Cpu::new().portable()] {
        check::<f32>(cpu)?;
        check::<f64>(cpu)?;
    }
    Ok(())
}

#[test]
#[cfg(not(debug_assertions))] // Takes over a minute even when optimised.
fn functions_stay_within_their_documented_error_on_a_fine_sweep() -> Result<()> {
    sweep(&Cpu::new(), 251, 4_000_000)?;
    sweep(&Cpu::new().portable(), 251, 4_000_000)?;
    vulkan().map_or(Ok(()), |gpu| sweep(&gpu, 251, 4_000_000))
}
