//! Elementary functions without branches or calls, so that loops over them vectorise.
//!
//! `FMA` says whether the processor has a fused multiply-add; without one it would be a slow call.
//! A comparison with NaN is false, and every clamp here is written so that NaN passes through.
//!
//! Most files are compiled twice, with `Real` as each of the float types.

#![allow(clippy::duplicate_mod, clippy::unnecessary_cast)]

pub(crate) mod coefficients;
mod raise;

macro_rules! shared_modules {
    () => {
        pub mod basic;
        pub mod exponential;
        pub mod inverse_trigonometric;
        pub mod logarithm;
        pub mod power;
        pub mod rounding;
        pub mod trigonometric;
    };
}

#[path = "."]
pub(super) mod single {
    use std::f32::consts;

    use super::coefficients::single as coefficients;
    use super::raise::single as raise;

    type Real = f32;
    type Int = i32;

    shared_modules!();
}

#[path = "."]
pub(super) mod double {
    use std::f64::consts;

    use super::coefficients::double as coefficients;
    use super::raise::double as raise;

    type Real = f64;
    type Int = i64;

    shared_modules!();
}
