//! What a product is, on any device.

use devbuf::ops;
use devbuf::prelude::*;
use proptest::prelude::*;

use crate::cases::{Placed, arrangements, for_all, scaled, shaped, with_f64};
use crate::reference::Order::{Columns, Rows, Spaced};
use crate::reference::{assert_same, check, expected, value};

/// A height, `m`, `k` and `n` for each way of doing a product: tiny, one row, few columns, general.
const ROUTES: [[usize; 4]; 4] = [
    [3, 5, 3, 7],
    [2, 1, 43, 37],
    [1, 35, 21, 3],
    [2, 21, 19, 18],
];

pub fn any_shapes_and_strides_match_plain_loops<D: Compute>(device: &D) -> Result<()> {
    fn run<T: Number, D: Compute>(device: &D, cases: usize) {
        let side = || prop_oneof![1 => 1..5usize, 2 => 5..24usize];
        let stack = prop::collection::vec(1..4usize, 0..=2);
        let layouts = [arrangements(true), arrangements(true), arrangements(false)];
        let strategy = (stack, [side(), side(), side()], layouts, 0..3u8, 0..3usize);
        for_all(
            cases,
            strategy,
            |(stack, [m, k, n], layouts, beta, dropped)| {
                let shapes = [[m, k], [k, n], [m, n]].map(|sides| [&stack[..], &sides].concat());
                let place = |at: usize| {
                    Placed::new(device, &shapes[at], &layouts[at], |seed| {
                        value::<T>(3 * seed + at)
                    })
                };
                let (a, b, mut c) = (place(0)?, place(1)?, place(2)?);
                let [all_a, all_b, all_c] = [&a, &b, &c].map(|placed| {
                    Vec::from_iter((0..placed.positions.len()).map(|at| placed.at(at)))
                });
                let factors = [T::lit(2.0), T::lit(beta.into())];
                let results = expected([m, k, n], factors, [&all_a, &all_b, &all_c]);

                // The stack of `b` keeps its axes of length 1, or lacks them.
                let (a, mut b) = (a.view()?.broadcast(&shapes[0])?, b.view()?);
                while b.rank() > 2.max(dropped + 1) && b.shape()[0] == 1 {
                    b = b.index_axis(0, 0)?;
                }
                let b = b.broadcast(&[&b.shape()[..b.rank() - 2], &[k, n]].concat())?;
                ops::matmul_add(factors[0], &a, &b, factors[1], &mut c.view_mut()?)?;
                assert_same(&c.parent.to_vec()?, &c.after(|at| results[at]), &shapes);
                Ok(())
            },
        );
    }
    run::<f32, D>(device, scaled::<D>(300, 24));
    run::<f16, D>(device, scaled::<D>(100, 0));
    run::<i16, D>(device, scaled::<D>(100, 0));
    Ok(())
}

pub fn every_type_is_right_in_every_route<D: Compute>(device: &D) -> Result<()> {
    fn run<T: Number, D: Compute>(device: &D) -> Result<()> {
        // Elsewhere there are two routes, whatever the strides, and each type compiles its own.
        for sizes in ROUTES.into_iter().rev().take(scaled::<D>(4, 2).max(2)) {
            for order in [Rows, Columns, Spaced].into_iter().take(scaled::<D>(3, 1)) {
                check::<T, D>(device, sizes, [order; 3], 2.0)?;
                check::<T, D>(device, sizes, [Rows, order, Rows], 2.0)?;
            }
        }
        Ok(())
    }
    macro_rules! each {
        ($($ty:ty),+) => { $(run::<$ty, D>(device)?;)+ };
    }
    each!(i8, u16, i32, u64, f16, bf16, f32);
    with_f64(run::<f64, D>(device))
}

pub fn long_sides_are_cut_without_a_seam<D: Compute>(device: &D) -> Result<()> {
    let long = scaled::<D>(4200, 270).max(135);
    for sizes in [
        [1, long / 4, 5, 35],
        [1, 17, 6, long],
        [1, 12, long / 2, 13],
        [1, 2, long, 17],
    ] {
        for order in [Rows, Columns, Spaced].into_iter().take(scaled::<D>(3, 1)) {
            check::<f16, D>(device, sizes, [Rows, order, Rows], 0.0)?;
            check::<i32, D>(device, sizes, [Rows, order, Rows], 1.0)?;
            check::<f32, D>(device, sizes, [Rows, order, Rows], 2.0)?;
        }
    }
    check::<f32, D>(device, [2, long, 3, 3], [Rows; 3], 0.0)
}

pub fn vectors_lose_their_axis<D: Compute>(device: &D) -> Result<()> {
    let x = shaped(device, &[1, -2], &[2])?;
    let stack = shaped(device, &[1, 2, 3, 4, 5, 6, 7, 8], &[2, 2, 2])?;
    let (matrix, backwards) = (stack.view().index_axis(0, 0)?, x.view().reverse(0)?);
    for (product, shape, values) in [
        (ops::matmul(&x, &backwards)?, &[][..], &[-4][..]),
        (ops::matmul(&matrix, &x)?, &[2], &[-3, -5]),
        (ops::matmul(&x, &matrix)?, &[2], &[-5, -6]),
        (ops::matmul(&stack, &x)?, &[2, 2], &[-3, -5, -7, -9]),
        (ops::matmul(&x, &stack)?, &[2, 2], &[-5, -6, -9, -10]),
        (
            ops::matmul(&matrix, &stack)?,
            &[2, 2, 2],
            &[7, 10, 15, 22, 19, 22, 43, 50],
        ),
    ] {
        assert_eq!((product.shape(), &product.to_vec()?[..]), (shape, values));
    }
    Ok(())
}

pub fn no_terms_sum_to_zero<D: Compute>(device: &D) -> Result<()> {
    let zeros = |shape: &[usize]| Buffer::<f32, D>::zeros(device, shape);
    let (a, b) = (zeros(&[2, 0])?, zeros(&[0, 2])?);
    let mut c = shaped(device, &[1.0, 2.0, 3.0, f32::INFINITY], &[2, 2])?;
    ops::matmul_add(f32::NAN, &a, &b, 2.0, &mut c)?;
    assert_eq!(c.to_vec()?, [2.0, 4.0, 6.0, f32::INFINITY]);
    ops::matmul_into(&a, &b, &mut c)?;
    assert_eq!(c.to_vec()?, [0.0; 4]);
    assert_eq!(ops::matmul(&zeros(&[0])?, &zeros(&[0])?)?.to_vec()?, [0.0]);
    assert_eq!(ops::matmul(&b, &c)?.shape(), [0, 2]);
    assert_eq!(ops::matmul(&c, &a)?.shape(), [2, 0]);
    assert_eq!(ops::matmul(&c, &zeros(&[0, 2, 3])?)?.shape(), [0, 2, 3]);
    Ok(())
}

fn filled<T: Number, D: Device>(device: &D, shape: &[usize], value: f64) -> Result<Buffer<T, D>> {
    shaped(device, &vec![T::lit(value); shape.iter().product()], shape)
}

pub fn a_factor_of_zero_hides_its_term<D: Compute>(device: &D) -> Result<()> {
    // `gemm` has a loop of its own for so shallow a product.
    for [_, m, k, n] in ROUTES.into_iter().chain([[1, 65, 2, 66]]) {
        let (a, b) = (filled(device, &[m, k], 1.0)?, filled(device, &[k, n], 1.0)?);
        let mut c = filled(device, &[m, n], f64::NAN)?;
        ops::matmul_add(2.0f32, &a, &b, 0.0, &mut c)?;
        ops::matmul_add(0.0, &filled(device, &[m, k], f64::NAN)?, &b, 0.5, &mut c)?;
        assert_eq!(c.to_vec()?, vec![k as f32; m * n]);
    }
    Ok(())
}

pub fn an_infinity_stays_in_its_row_and_column<D: Compute>(device: &D) -> Result<()> {
    for [_, m, k, n] in ROUTES {
        // The last element is the one that a kernel reads again, in place of those beyond the edge.
        let ending_high = |rows: usize, columns: usize| {
            let mut values = vec![1.0; rows * columns];
            values[rows * columns - 1] = f32::INFINITY;
            shaped(device, &values, &[rows, columns])
        };
        let found = ops::matmul(&ending_high(m, k)?, &ending_high(k, n)?)?.to_vec()?;
        let expected = (0..m * n).map(|at| match at / n == m - 1 || at % n == n - 1 {
            true => f32::INFINITY,
            false => k as f32,
        });
        assert_same(&found, &Vec::from_iter(expected), [m, k, n]);
    }
    Ok(())
}

pub fn sixteen_bit_floats_round_once<D: Compute>(device: &D) -> Result<()> {
    for [_, m, k, n] in ROUTES {
        // The terms overflow `f16`, and only what is left of their sum fits.
        let (a, b) = (
            filled(device, &[m, k], 257.0)?,
            filled(device, &[k, n], 257.0)?,
        );
        let mut c = filled(device, &[m, n], -258.0 * k as f64)?;
        let old = c.to_vec()?[0];
        ops::matmul_add(f16::lit(1.0 / 256.0), &a, &b, f16::ONE, &mut c)?;
        let exact = 257.0 * 257.0 / 256.0 * k as f64 + f64::from(old);
        assert_same(&c.to_vec()?, &vec![f16::lit(exact); m * n], [m, k, n]);
    }
    // Counting in `bf16` stops at 256.
    for m in [1, 12] {
        let ones = filled::<bf16, D>(device, &[m, 300], 1.0)?;
        let counts = ops::matmul(&ones, &ones.view().transpose())?;
        assert_eq!(counts.to_vec()?, vec![bf16::lit(300.0); m * m]);
    }
    Ok(())
}

pub fn errors_name_both_shapes_and_write_nothing<D: Compute>(device: &D) -> Result<()> {
    let ones = |shape: &[usize]| filled::<f32, D>(device, shape, 1.0);
    let inner = "as many columns in the first as rows in the second";
    for (a, b, expected) in [
        (&[2, 3][..], &[4, 5][..], &*format!("{inner}, not 3 and 4")),
        (&[2, 1], &[3], &format!("{inner}, not 1 and 3")),
        (&[], &[1], "at least one axis in each"),
        (
            &[2, 1, 1],
            &[3, 1, 1],
            "leading axes that broadcast together",
        ),
    ] {
        assert_eq!(
            ops::matmul(&ones(a)?, &ones(b)?).unwrap_err().to_string(),
            format!(
                "cannot multiply matrices: the shapes are {a:?} and {b:?}, expected {expected}"
            )
        );
    }
    let (a, b, mut c) = (ones(&[2, 3])?, ones(&[3, 4])?, ones(&[1, 2, 4])?);
    assert_eq!(
        ops::matmul_add(1.0, &a, &b, 1.0, &mut c)
            .unwrap_err()
            .to_string(),
        "cannot multiply matrices: `c` has shape [1, 2, 4], \
         expected [2, 4], as the product of [2, 3] and [3, 4] has"
    );
    assert!(ops::matmul_into(&a, &b, &mut c).is_err());
    assert_eq!(c.to_vec()?, [1.0; 8]);
    Ok(())
}
