//! Checks a product against plain loops, on numbers whose sums are exact in any order.

use devbuf::compute::ir::Type;
use devbuf::ops;
use devbuf::prelude::*;

use crate::cases::{noise, shaped};

/// Integers use all their bits, so that sums wrap. Floats are small whole numbers.
pub fn value<T: Number>(seed: usize) -> T {
    match Type::of::<T>().is_float() {
        true => T::lit(f64::from(noise(seed) % 9) - 4.0),
        false => element(i64::from(noise(seed)) << 32 | i64::from(noise(seed + 1))),
    }
}

fn exact<T: Number>(value: T) -> i64 {
    let unsigned = || value.to_u64().unwrap() as i64;
    value.to_i64().unwrap_or_else(unsigned)
}

/// Rounds or wraps.
fn element<T: Number>(exact: i64) -> T {
    match Type::of::<T>().is_float() {
        true => T::lit(exact as f64),
        false => devbuf::bytemuck::pod_read_unaligned(&exact.to_le_bytes()[..size_of::<T>()]),
    }
}

/// `alpha a b + beta c`, of row-major stacks of equal height.
pub fn expected<T: Number>(
    [m, k, n]: [usize; 3],
    [alpha, beta]: [T; 2],
    operands: [&[T]; 3],
) -> Vec<T> {
    let [a, b, c] = operands.map(|values| values.iter().map(|&x| exact(x)).collect::<Vec<_>>());
    let (alpha, beta) = (exact(alpha), exact(beta));
    let result = |(index, old): (usize, i64)| {
        let (row, column) = (index / n * k, index / (m * n) * k * n + index % n);
        let (mut sum, mut step) = (0i64, 0);
        while step < k {
            sum = sum.wrapping_add(a[row + step].wrapping_mul(b[column + step * n]));
            step += 1;
        }
        element(sum.wrapping_mul(alpha).wrapping_add(old.wrapping_mul(beta)))
    };
    c.into_iter().enumerate().map(result).collect()
}

pub fn assert_same<T: Number>(found: &[T], expected: &[T], case: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len(), "{case:?}");
    if let Some(at) = (0..found.len()).find(|&at| found[at] != expected[at]) {
        let (found, expected) = (found[at], expected[at]);
        panic!(
            "{case:?} in {}: element {at} is {found}, expected {expected}",
            T::DTYPE
        );
    }
}

/// How the matrices of a stack lie in memory.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Rows,
    Columns,
    /// As `Rows`, with a gap after each element.
    Spaced,
}

pub struct Stack<T: Element, D: Device>(Buffer<T, D>, Order);

impl<T: Number, D: Device> Stack<T, D> {
    pub fn new(
        device: &D,
        order: Order,
        shape: [usize; 3],
        value: impl Fn(usize) -> T,
    ) -> Result<Self> {
        let [height, rows, columns] = shape;
        let shape = match order {
            Order::Rows => shape,
            Order::Columns => [height, columns, rows],
            Order::Spaced => [height, rows, 2 * columns],
        };
        let values: Vec<T> = (0..shape.iter().product()).map(value).collect();
        Ok(Self(shaped(device, &values, &shape)?, order))
    }

    pub fn view(&mut self) -> Result<ViewMut<'_, T, D>> {
        match self.1 {
            Order::Rows => Ok(self.0.view_mut()),
            Order::Columns => self.0.view_mut().permute(&[0, 2, 1]),
            Order::Spaced => self.0.view_mut().step_by(2, 2),
        }
    }
}

/// Checks `c = 3 a b + beta c` for `height` products of `m × k` by `k × n`.
pub fn check<T: Number, D: Compute>(
    device: &D,
    sizes @ [height, m, k, n]: [usize; 4],
    orders: [Order; 3],
    beta: f64,
) -> Result<()> {
    let mut a = Stack::new(device, orders[0], [height, m, k], value::<T>)?;
    let mut b = Stack::new(device, orders[1], [height, k, n], |at| value(at + 7919))?;
    let mut c = Stack::new(device, orders[2], [height, m, n], |at| value(at + 104_729))?;
    let (a, b, mut c, factors) = (a.view()?, b.view()?, c.view()?, [3.0, beta].map(T::lit));
    let expected = expected(
        [m, k, n],
        factors,
        [&a.to_vec()?, &b.to_vec()?, &c.to_vec()?],
    );
    ops::matmul_add(factors[0], &a, &b, factors[1], &mut c)?;
    assert_same(&c.to_vec()?, &expected, (sizes, orders, beta));
    Ok(())
}
