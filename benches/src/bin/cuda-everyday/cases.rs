//! The cases. Where PyTorch would keep a view's order, it is asked for a row-major result, like ours.

use devbuf::ops;
use devbuf::prelude::*;

use crate::contest::Contest;

pub fn maps(cases: &Contest) -> Result<()> {
    elementwise::<f32>(cases)?;
    elementwise::<f16>(cases)?;
    elementwise::<u8>(cases)?;
    elementwise::<f64>(cases)?;

    let (x, m) = (
        cases.array::<u8>('x', &[16, 720, 1280, 3])?,
        cases.array::<f32>('m', &[3])?,
    );
    cases.time("u8 images less a mean", "x - m", || {
        x.zip_map(&m, |x, m| x.cast::<f32>() - m)
    })?;
    let planes = x.view().permute(&[0, 3, 1, 2])?;
    let code = "x.permute(0, 3, 1, 2).contiguous()";
    cases.time("u8 images into planes", code, || planes.to_contiguous())?;

    let a = cases.array::<f32>('a', &[64, 96, 55, 55])?;
    let b = cases.array::<f32>('b', &[96, 1, 1])?;
    cases.time("add to channels", "a + b", || a.zip_map(&b, |a, b| a + b))?;
    let pixels = a.view().permute(&[0, 2, 3, 1])?;
    let code = "a.permute(0, 2, 3, 1).contiguous()";
    cases.time("planes into pixels", code, || pixels.to_contiguous())?;
    cases.time("sin", "a.sin()", || a.map(|a| a.sin()))?;
    cases.time("cast to bf16", "a.bfloat16()", || a.cast::<bf16>())?;
    let (stepped, reversed) = (a.view().step_by(3, 2)?, a.view().reverse(3)?);
    cases.time("2 * a stepped view", "2 * a[..., ::2]", || {
        stepped.map(|a| a * 2.0)
    })?;
    cases.time("copy reversed rows", "a.flip(3)", || {
        reversed.to_contiguous()
    })
}

fn elementwise<T: Number>(cases: &Contest) -> Result<()> {
    let ty = T::DTYPE;
    let (a, b) = (
        cases.array::<T>('a', &[6001, 5003])?,
        cases.array::<T>('b', &[5003, 6001])?,
    );
    let (row, turned) = (a.view().index_axis(0, 0)?, b.view().transpose());
    let (left, right) = (
        a.view().slice(1, ..a.shape()[1] - 1)?,
        a.view().slice(1, 1..)?,
    );
    cases.time(&format!("{ty} a + a"), "a + a", || a.map(|a| a + a))?;
    cases.time(&format!("{ty} a + an odd row"), "a + a[0]", || {
        a.zip_map(&row, |a, b| a + b)
    })?;
    cases.time(&format!("{ty} neighbours"), "a[:, 1:] + a[:, :-1]", || {
        right.zip_map(&left, |a, b| a + b)
    })?;
    cases.time(&format!("{ty} a + b.T"), "a + b.T", || {
        a.zip_map(&turned, |a, b| a + b)
    })?;
    cases.time(&format!("{ty} transposed copy"), "b.T.contiguous()", || {
        turned.to_contiguous()
    })
}

pub fn reductions(cases: &Contest) -> Result<()> {
    for shape in [
        [8_000_000, 3],
        [400_000, 77],
        [32_768, 1024],
        [6001, 5003],
        [50, 600_001],
    ] {
        let (a, size) = (cases.array::<f32>('a', &shape)?, size(&shape));
        for (axis, lines) in ["columns", "rows"].into_iter().enumerate() {
            cases.time(
                &format!("sums of {lines}, {size}"),
                &format!("a.sum({axis})"),
                || a.sum_axis(axis),
            )?;
            cases.time(
                &format!("argmax of {lines}, {size}"),
                &format!("a.argmax({axis})"),
                || a.argmax_axis(axis),
            )?;
        }
    }
    let a = cases.array::<f32>('a', &[64, 96, 55, 55])?;
    cases.time("sums over a middle axis", "a.sum(1)", || a.sum_axis(1))?;
    cases.time("means of channels", "a.mean((0, 2, 3))", || {
        ops::mean(&a, &[0, 2, 3])
    })?;
    cases.time("maximum", "a.max()", || {
        Ok(a.reduce(reduce::Max)?.into_buffer())
    })?;
    let a = cases.array::<bf16>('a', &[16_384, 4096])?;
    cases.time("bf16 sums of rows", "a.sum(1)", || a.sum_axis(1))?;
    cases.time("bf16 sums of columns", "a.sum(0)", || a.sum_axis(0))?;
    cases.time("bf16 variance of rows", "a.var(1)", || {
        ops::var(&a, &[1], 1)
    })
}

pub fn operations(cases: &Contest) -> Result<()> {
    for shape in [[1, 10_000_019], [300, 50_257], [20_000, 768], [500_000, 30]] {
        let (a, size) = (cases.array::<f32>('a', &shape)?, size(&shape));
        cases.time(&format!("softmax, {size}"), "a.softmax(1)", || {
            ops::softmax(&a, 1)
        })?;
        cases.time(&format!("cumulative sum, {size}"), "a.cumsum(1)", || {
            ops::cumulative_sum(&a, 1)
        })?;
        cases.time(&format!("sort, {size}"), "a.sort()[0]", || ops::sort(&a, 1))?;
        let code = "a.argsort(stable=True)";
        cases.time(&format!("argsort, {size}"), code, || ops::argsort(&a, 1))?;
        cases.time(&format!("top 5, {size}"), "a.topk(5)[0]", || {
            Ok(ops::top_k(&a, 5, 1)?.0)
        })?;
    }
    let i = cases.array::<i64>('i', &[10_000_019])?;
    cases.time("i64 sort", "i.sort()[0]", || ops::sort(&i, 0))?;
    cases.time("bincount", "i.bincount()", || ops::bincount(&i, 0))?;
    let mask = i.map(|i| i.lt(100))?;
    cases.run("mask = i < 100");
    cases.time("extract", "i[mask]", || ops::extract(&i, &mask))?;
    let a = cases.array::<bf16>('a', &[8192, 4096])?;
    cases.time("bf16 softmax", "a.softmax(1)", || ops::softmax(&a, 1))
}

fn size([rows, columns]: &[usize; 2]) -> String {
    format!("{rows}×{columns}")
}
