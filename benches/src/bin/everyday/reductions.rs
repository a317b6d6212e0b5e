//! Reductions, alone and fused.

use devbuf::prelude::*;
use devbuf_benches::Contest;

pub fn run(cases: &Contest) -> Result<()> {
    let sum = |x: View<'_, f32, Cpu>| Ok(x.reduce(reduce::Sum)?.into_buffer());
    let (a, v, w) = (
        cases.array::<f32>('a', &[1500, 1100])?,
        cases.array('v', &[1100])?,
        cases.array('w', &[1500, 1])?,
    );
    cases.time("sum of a.T, 1500×1100", &["$a.T.sum()"], || {
        sum(a.view().transpose())
    })?;
    cases.time("column sums, 1500×1100", &["$a.sum(0)"], || a.sum_axis(0))?;
    cases.time("row sums, 1500×1100", &["$a.sum(1)"], || a.sum_axis(1))?;
    cases.time(
        "column maxima, 1500×1100",
        &["$a.max(0)", "$a.amax(0)"],
        || a.max_axis(0),
    )?;
    cases.time("argmax of rows, 1500×1100", &["$a.argmax(1)"], || {
        a.argmax_axis(1)
    })?;
    cases.time("argmax of columns, 1500×1100", &["$a.argmax(0)"], || {
        a.argmax_axis(0)
    })?;
    cases.time("matrix times vector, 1500×1100", &["$a @ $v"], || {
        a.dot_axis(&v, 1)
    })?;
    cases.time(
        "vector times matrix, 1500×1100",
        &["$w[:, 0] @ $a"],
        || a.dot_axis(&w, 0),
    )?;

    let a = cases.array::<f32>('a', &[16, 56, 56, 32])?;
    let code = [
        "$a.transpose(0, 3, 1, 2).sum()",
        "$a.permute(0, 3, 1, 2).sum()",
    ];
    cases.time("sum of a permuted 16×56×56×32", &code, || {
        sum(a.view().permute(&[0, 3, 1, 2])?)
    })?;
    cases.time(
        "sums over the batch of 16×56×56×32",
        &["$a.sum(0)"],
        || a.sum_axis(0),
    )?;

    let a = cases.array::<f64>('a', &[4000, 3001])?;
    cases.time("column sums, 4000×3001 f64", &["$a.sum(0)"], || {
        a.sum_axis(0)
    })?;
    let a = cases.array::<f32>('a', &[16, 200_000])?;
    cases.time("argmax of rows, 16×200000", &["$a.argmax(1)"], || {
        a.argmax_axis(1)
    })?;

    for (rows, len) in [(300_000, 3), (100_000, 10), (20_000, 50)] {
        let a = cases.array::<f32>('a', &[rows, len])?;
        cases.time(&format!("row sums, {rows}×{len}"), &["$a.sum(1)"], || {
            a.sum_axis(1)
        })?;
        cases.time(
            &format!("column sums, {rows}×{len}"),
            &["$a.sum(0)"],
            || a.sum_axis(0),
        )?;
        cases.time(
            &format!("argmax of rows, {rows}×{len}"),
            &["$a.argmax(1)"],
            || a.argmax_axis(1),
        )?;
    }

    for (rows, columns, len) in [(1000, 800, 3), (400, 300, 64)] {
        let (a, b) = (
            cases.array::<f32>('a', &[rows, 1, len])?,
            cases.array::<f32>('b', &[columns, len])?,
        );
        cases.time(
            &format!("squared distances, {rows}×{columns}×{len}"),
            &["(($a - $b) ** 2).sum(2)"],
            || a.zip_map_reduce_axis(&b, reduce::Sum, 2, |a, b| (a - b) * (a - b)),
        )?;
    }

    let a = cases.array::<f32>('a', &[8, 8])?;
    cases.time("sum, 8×8", &["$a.sum()"], || sum(a.view()))?;
    cases.time("column sums, 8×8", &["$a.sum(0)"], || a.sum_axis(0))
}
