//! Looks for sizes at which devbuf falls behind the best of NumPy, PyTorch and jitted JAX: every last
//! axis up to 70, both sides of each threshold, and every order of three axes. An argument chooses the
//! sweeps that contain it.
//!
//! The rows give each sweep's mean and worst. Every point goes to standard error.

use std::time::Duration;

use devbuf::prelude::*;
use devbuf_benches::{Contest, thread_counts};

/// The elements of each operand.
const LEN: usize = 400_000;

const LONG_AXES: [usize; 12] = [
    127, 128, 129, 255, 256, 257, 1023, 1024, 1280, 1281, 4096, 4097,
];

/// Around where a sum gets a second block or piece, threads begin, and stores are streamed.
const LENGTHS: [usize; 14] = [
    31, 32, 1280, 1281, 65_535, 65_536, 80_000, 82_000, 205_000, 215_000, 524_287, 524_288,
    4_194_303, 4_194_304,
];

/// An image, a batch of small planes, a batch of sequences and a cube.
const BOXES: [[usize; 3]; 4] = [
    [480, 640, 3],
    [2000, 17, 24],
    [128, 100, 64],
    [97, 101, 103],
];
const ORDERS: [[usize; 3]; 6] = [
    [0, 1, 2],
    [0, 2, 1],
    [1, 0, 2],
    [1, 2, 0],
    [2, 0, 1],
    [2, 1, 0],
];

type Matrix<T = f32> = Buffer<T, Cpu>;

fn main() -> Result<()> {
    thread_counts()
        .into_iter()
        .try_for_each(|threads| sweeps(&Contest::new(threads, Duration::ZERO)))
}

fn sweeps(contest: &Contest) -> Result<()> {
    let add = |a: View<'_, f32, Cpu>, b: View<'_, f32, Cpu>| a.zip_map(&b, |a, b| a + b);
    let (matrix, row, column) = (|r, c| vec![r, c], |_, c| vec![c], |r, _| vec![r, 1]);

    sweep(contest, "a + row", &["$a + $b"], row, |a: &Matrix, b| {
        add(a.view(), b.view())
    })?;
    sweep(
        contest,
        "a + column",
        &["$a + $b"],
        column,
        |a: &Matrix, b| add(a.view(), b.view()),
    )?;
    sweep(
        contest,
        "a + b.T",
        &["$a + $b.T"],
        |r, c| vec![c, r],
        |a: &Matrix, b| add(a.view(), b.view().transpose()),
    )?;
    sweep(
        contest,
        "a.T + b",
        &["$a.T + $b"],
        |r, c| vec![c, r],
        |a: &Matrix, b| add(a.view().transpose(), b.view()),
    )?;
    // NumPy and PyTorch keep the input's order, so they transpose nothing.
    sweep(contest, "2 * a.T", &["2 * $a.T"], row, |a: &Matrix, _| {
        a.view().transpose().map(|a| 2.0 * a)
    })?;
    sweep(
        contest,
        "a + b[:, 1:]",
        &["$a + $b[:, 1:]"],
        |r, c| matrix(r, c + 1),
        |a: &Matrix, b| add(a.view(), b.view().slice(1, 1..)?),
    )?;
    let flipped = ["$a + $a[:, ::-1]", "$a + $a.flip(1)"];
    sweep(contest, "a + a[:, ::-1]", &flipped, row, |a: &Matrix, _| {
        add(a.view(), a.view().reverse(1)?)
    })?;
    sweep(
        contest,
        "u8.T + b",
        &["$a.T + $b"],
        |r, c| vec![c, r],
        |a: &Matrix<u8>, b| a.view().transpose().zip_map(b, |a, b| a.cast::<f32>() + b),
    )?;
    sweep(
        contest,
        "(u8 - row) * 2",
        &["($a - $b) * 2"],
        row,
        |a: &Matrix<u8>, b| a.zip_map(b, |a, b| (a.cast::<f32>() - b) * 2.0),
    )?;
    sweep(contest, "row sums", &["$a.sum(1)"], row, |a: &Matrix, _| {
        a.sum_axis(1)
    })?;
    sweep(
        contest,
        "column sums",
        &["$a.sum(0)"],
        row,
        |a: &Matrix, _| a.sum_axis(0),
    )?;
    sweep(
        contest,
        "column sums in i64",
        &["$a.sum(0)"],
        row,
        |a: &Matrix<i64>, _| a.sum_axis(0),
    )?;
    sweep(
        contest,
        "row maxima in i32",
        &["$a.max(1)", "$a.amax(1)"],
        row,
        |a: &Matrix<i32>, _| a.max_axis(1),
    )?;
    sweep(
        contest,
        "row sums in f64",
        &["$a.sum(1)"],
        row,
        |a: &Matrix<f64>, _| a.sum_axis(1),
    )?;
    sweep(
        contest,
        "row maxima",
        &["$a.max(1)", "$a.amax(1)"],
        row,
        |a: &Matrix, _| a.max_axis(1),
    )?;
    sweep(
        contest,
        "argmax of rows",
        &["$a.argmax(1)"],
        row,
        |a: &Matrix, _| a.argmax_axis(1),
    )?;
    sweep(
        contest,
        "squares about a column",
        &["(($a - $b) ** 2).sum(1)"],
        column,
        |a: &Matrix, b| a.zip_map_reduce_axis(b, reduce::Sum, 1, |a, b| (a - b) * (a - b)),
    )?;
    sweep(
        contest,
        "matrix times vector",
        &["$a @ $b"],
        row,
        |a: &Matrix, b| a.dot_axis(b, 1),
    )?;
    sweep(
        contest,
        "vector times matrix",
        &["$b[:, 0] @ $a"],
        column,
        |a: &Matrix, b| a.dot_axis(b, 0),
    )?;
    sweep(
        contest,
        "sum of a.T",
        &["$a.T.sum()"],
        row,
        |a: &Matrix, _| Ok(a.view().transpose().reduce(reduce::Sum)?.into_buffer()),
    )?;

    for len in LENGTHS.into_iter().filter(|_| contest.wants("lengths")) {
        let a = contest.array::<f32>('a', &[len])?;
        contest.point("lengths", &format!("a + a of {len}"), &["$a + $a"], || {
            add(a.view(), a.view())
        })?;
        contest.point("lengths", &format!("sum of {len}"), &["$a.sum()"], || {
            Ok(a.reduce(reduce::Sum)?.into_buffer())
        })?;
    }
    contest.summarise("lengths", false);

    permuted(contest, "permuted + b", "$a + $b", |a, b| add(a, b.view()))?;
    permuted(contest, "sum of permuted", "$a.sum()", |a, _| {
        Ok(a.reduce(reduce::Sum)?.into_buffer())
    })?;
    permuted(contest, "middle sums of permuted", "$a.sum(1)", |a, _| {
        a.sum_axis(1)
    })
}

/// Times `work` on each box `a` with its axes in each order, and a row-major `b` of that shape.
fn permuted(
    contest: &Contest,
    name: &str,
    code: &str,
    work: impl Fn(View<'_, f32, Cpu>, &Matrix) -> Result<Matrix>,
) -> Result<()> {
    for shape in BOXES.into_iter().filter(|_| contest.wants(name)) {
        let a = contest.array('a', &shape)?;
        for order in ORDERS {
            let b = contest.array('b', &order.map(|axis| shape[axis]))?;
            let code = ["transpose", "permute"]
                .map(|method| code.replace("$a", &format!("$a.{method}({order:?})")));
            let point = format!("{shape:?} as {order:?}");
            contest.point(name, &point, &[&code[0], &code[1]], || {
                work(a.view().permute(&order)?, &b)
            })?;
        }
    }
    contest.summarise(name, false);
    Ok(())
}

/// Times `work` on a matrix `a`, and a `b` whose shape follows from its rows and columns.
fn sweep<T: Number, U: Number>(
    contest: &Contest,
    name: &str,
    code: &[&str],
    shape_of_b: impl Fn(usize, usize) -> Vec<usize>,
    work: impl Fn(&Matrix<T>, &Matrix) -> Result<Matrix<U>>,
) -> Result<()> {
    for columns in (1..=70).chain(LONG_AXES).filter(|_| contest.wants(name)) {
        let rows = LEN / columns;
        let (a, b) = (
            contest.array('a', &[rows, columns])?,
            contest.array('b', &shape_of_b(rows, columns))?,
        );
        contest.point(name, &format!("{rows}×{columns}"), code, || work(&a, &b))?;
    }
    contest.summarise(name, false);
    Ok(())
}
