//! Everything that needs no device but the CPU.

mod allocations;
#[cfg(feature = "ndarray")]
mod arrays;
mod buffers;
mod dynamic;
mod exporting;
mod faults;
mod files;
mod importing;
#[cfg(feature = "ndarray")]
mod neighbours;
mod operators;
mod printing;
mod producer;
mod recorded;
mod round_trips;
mod views;

use devbuf::prelude::*;

const CPU: Cpu = Cpu::new();

/// 0, 1, 2, … in row-major order.
fn counting(shape: &[usize]) -> Buffer<i32, Cpu> {
    let values: Vec<i32> = (0..).take(shape.iter().product()).collect();
    Buffer::from_slice(&CPU, &values)
        .unwrap()
        .into_shape(shape)
        .unwrap()
}

/// The text of the error that `result` must be.
#[track_caller]
fn message<T, E: ToString>(result: Result<T, E>) -> String {
    result.err().expect("this should have failed").to_string()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
