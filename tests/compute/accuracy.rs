//! The error of the CPU's own elementary functions. The fine sweep gives the documented figures.

use devbuf::prelude::*;

use crate::cases::{erf, noise, ulps};

type Function<T> = (
    &'static str,
    fn(&Buffer<T, Cpu>) -> Result<Buffer<T, Cpu>>,
    fn(f64) -> f64,
    f64,
);

fn common_functions<T: Float>() -> Vec<Function<T>> {
    vec![
        ("exp", |x| x.map(|x| x.exp()), f64::exp, 2.0),
        ("ln", |x| x.map(|x| x.ln()), f64::ln, 2.0),
        ("tanh", |x| x.map(|x| x.tanh()), f64::tanh, 5.0),
    ]
}

fn single_functions() -> Vec<Function<f32>> {
    let others: [Function<f32>; 5] = [
        ("sin", |x| x.map(|x| x.sin()), f64::sin, 2.0),
        ("cos", |x| x.map(|x| x.cos()), f64::cos, 2.0),
        ("erf", |x| x.map(|x| x.erf()), erf, 2.0),
        (
            "pow(x, 2.5)",
            |x| x.map(|x| x.pow(2.5)),
            |x| x.powf(2.5),
            1.0,
        ),
        (
            "pow(0.75, x)",
            |x| x.map(|x| constant(0.75).pow(x)),
            |x| 0.75f64.powf(x),
            1.0,
        ),
    ];
    [common_functions(), others.to_vec()].concat()
}

/// Checks and prints each function's worst error over `count` values, on both paths.
fn measure<T: Float>(
    functions: &[Function<T>],
    count: u64,
    value: impl Fn(u64) -> T,
) -> Result<()> {
    const BATCH: u64 = 1 << 16;
    for &(name, function, reference, allowed) in functions {
        let mut worst = [(0.0, T::zero()); 2];
        for start in (0..count).step_by(BATCH as usize) {
            let values: Vec<T> = (start..count.min(start + BATCH)).map(&value).collect();
            let exact: Vec<f64> = values
                .iter()
                .map(|x| reference(x.to_f64().unwrap()))
                .collect();
            for (cpu, worst) in [Cpu::new(), Cpu::new().portable()].iter().zip(&mut worst) {
                let found =
                    function(&Buffer::from_slice(&cpu.with_threads(1), &values)?)?.to_vec()?;
                for ((found, &exact), &x) in found.into_iter().zip(&exact).zip(&values) {
                    let error = ulps(found, exact);
                    if error > worst.0 {
                        *worst = (error, x);
                    }
                }
            }
        }
        for (path, (error, x)) in ["vector", "portable"].into_iter().zip(worst) {
            println!("{} {name}, {path}: {error:.2} ulp at {x:?}", T::DTYPE);
            assert!(error <= allowed, "{name} is more than {allowed} ulp out");
        }
    }
    Ok(())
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
    const STEP: u64 = 65_521;
    measure(&single_functions(), (1 << 32) / STEP, |i| {
        f32::from_bits((i * STEP) as u32)
    })?;
    measure(&common_functions(), 40_000, double)
}

/// Here nearly all the bits of an angle cancel, which a sweep would miss.
#[test]
fn sin_and_cos_stay_accurate_near_multiples_of_a_right_angle() -> Result<()> {
    let nearest_of_all = 16_367_173.0 * 2f32.powi(72);
    let angle = |i: u64| match i {
        0..3 => nearest_of_all * (1 << i) as f32,
        _ => (i as f64 * std::f64::consts::FRAC_PI_2) as f32,
    };
    measure(&single_functions()[3..5], 20_000, angle)
}

#[test]
#[cfg(not(debug_assertions))] // Takes over a minute even when optimised.
fn functions_stay_within_their_documented_error_on_a_fine_sweep() -> Result<()> {
    const STEP: u64 = 61;
    measure(&single_functions(), (1 << 32) / STEP, |i| {
        f32::from_bits((i * STEP) as u32)
    })?;
    measure(&common_functions(), 20_000_000, double)
}
