//! The order of the CPU's sums, which is the same on any number of threads.

use devbuf::ops;
use devbuf::prelude::*;

use crate::cases::noise;
use crate::reference::Order::{self, Columns, Rows};
use crate::reference::{Stack, assert_same, check};

/// The factors and elements are inexact, so that any other order of the terms would show.
fn product<T: Float>(cpu: Cpu, [height, m, k, n]: [usize; 4], order: Order) -> Result<Vec<T>> {
    let value = |at| T::lit(f64::from(noise(at)) / 2e9 - 1.0);
    let mut a = Stack::new(&cpu, Rows, [height, m, k], value)?;
    let mut b = Stack::new(&cpu, order, [height, k, n], value)?;
    let mut c = Stack::new(&cpu, Rows, [height, m, n], value)?;
    ops::matmul_add(
        T::lit(0.3),
        &a.view()?,
        &b.view()?,
        T::lit(0.7),
        &mut c.view()?,
    )?;
    c.view()?.to_vec()
}

fn compare<T: Float>(sizes: [usize; 4], order: Order) -> Result<()> {
    let alone = product::<T>(Cpu::new().with_threads(1), sizes, order)?;
    let shared = product(Cpu::new().with_threads(2), sizes, order)?;
    assert_same(&shared, &alone, (sizes, order));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build();
    let in_pool = pool
        .unwrap()
        .install(|| product(Cpu::new(), sizes, order))?;
    assert_same(&in_pool, &alone, (sizes, order));
    Ok(())
}

#[test]
fn gemm_adds_in_one_order() -> Result<()> {
    compare::<f32>([1, 21, 600, 395], Rows)?;
    compare::<f64>([1, 197, 70, 203], Columns)?;
    compare::<f16>([1, 20, 530, 430], Rows)
}

#[test]
fn our_loops_add_in_one_order() -> Result<()> {
    compare::<f64>([1, 3, 301, 1000], Rows)?;
    compare::<f64>([1, 1, 700, 521], Columns)?;
    compare::<f64>([7501, 4, 4, 4], Rows)
}

#[test]
fn the_blocks_of_a_stack_cover_it_once() -> Result<()> {
    check::<f64, _>(
        &Cpu::new().with_threads(2),
        [3, 240, 12, 221],
        [Rows; 3],
        1.0,
    )
}

#[test]
fn a_long_sum_keeps_its_last_terms() -> Result<()> {
    let depth = 1 << 20;
    let x = Buffer::full(&Cpu::new(), &[depth, 2], 0.3f32)?;
    let expected = depth as f32 * 0.3 * 0.3;
    for sum in ops::matmul(&x.view().transpose(), &x)?.to_vec()? {
        assert!((sum / expected - 1.0).abs() < 1e-4, "{sum}, not {expected}");
    }
    Ok(())
}
