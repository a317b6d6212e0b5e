//! The work that is timed on the CPU.

use devbuf::ops::{self, Random, Side};
use devbuf::prelude::*;

use crate::rivals::Goal::{Best, Each};
use crate::rivals::Rivals;

const LEN: usize = 1_000_003;

pub fn run(rivals: &Rivals) -> Result<()> {
    let (cpu, mut random) = (&rivals.cpu, Random::new(0));
    let mut floats =
        |name, shape: &[usize]| rivals.share(name, random.normal::<f32, _>(cpu, shape)?);
    let (x, m, s) = (
        floats("x", &[LEN])?,
        floats("m", &[1500, 700])?,
        floats("s", &[100_000, 10])?,
    );
    let (e, b, w) = (
        floats("e", &[20_000, 256])?,
        floats("b", &[16, 32, 56, 56])?,
        floats("w", &[50_257])?,
    );
    let d = rivals.share("d", random.normal::<f64, _>(cpu, &[LEN])?)?;
    let mut indices = |name, bound: usize, len| {
        rivals.share(name, random.integers(cpu, 0..bound as i64, &[len])?)
    };
    let (i, j, k) = (
        indices("i", LEN, LEN)?,
        indices("j", 1000, LEN)?,
        indices("k", 20_000, 4000)?,
    );
    let c = indices("c", 700, 300)?;

    macro_rules! cases {
        ($goal:expr; $($name:literal: $numpy:literal, $torch:literal => $work:expr,)+) => {
            $(rivals.time($name, $goal, [$numpy, $torch], || $work)?;)+
        };
    }

    let v = rivals.share("v", ops::take(&e, &k, 0)?)?;
    let t = rivals.share("t", ops::sort(&x.view().slice(0, ..1000)?, 0)?)?;
    let u = rivals.share("u", ops::sort(&x, 0)?)?;
    let o = rivals.share("o", ops::argsort(&m, 1)?)?;
    cases! {
        Best(1.0);
        "take 1e6 of 1e6": "x.take(i)", "X.index_select(0, I)" => ops::take(&x, &i, 0),
        "take 1e6 of 1000": "t.take(j)", "T.index_select(0, J)" => ops::take(&t, &j, 0),
        "take 4000 rows of 256": "e.take(k, 0)", "E.index_select(0, K)" => ops::take(&e, &k, 0),
        "take 300 columns of 1500×700": "m.take(c, 1)", "M.index_select(1, C)" => ops::take(&m, &c, 1),
        "take 1e6 rows of 3": "s[:, :3].take(j, 0)", "S[:, :3].index_select(0, J)" => ops::take(&s.view().slice(1, ..3)?, &j, 0),
        "take along rows of 1500×700": "np.take_along_axis(m, o, 1)", "M.gather(1, O)" => ops::take_along_axis(&m, &o, 1),
        "concat rows of 1500×700": "np.concat([m, m])", "torch.cat([M, M])" => ops::concat(&[&m, &m], 0),
        "concat columns of 1500×700": "np.concat([m, m], 1)", "torch.cat([M, M], 1)" => ops::concat(&[&m, &m], 1),
        "concat columns of 100000×10": "np.concat([s, s], 1)", "torch.cat([S, S], 1)" => ops::concat(&[&s, &s], 1),
        "mean of rows, 1500×700": "m.mean(1)", "M.mean(1)" => ops::mean(&m, &[1]),
        "mean of columns, 1500×700": "m.mean(0)", "M.mean(0)" => ops::mean(&m, &[0]),
        "mean of channels, 16×32×56×56": "b.mean((0, 2, 3))", "B.mean((0, 2, 3))" => ops::mean(&b, &[0, 2, 3]),
        "var of rows, 1500×700": "m.var(1)", "M.var(1, correction=0)" => ops::var(&m, &[1], 0),
        "var of rows, 100000×10": "s.var(1)", "S.var(1, correction=0)" => ops::var(&s, &[1], 0),
        "var of channels, 16×32×56×56": "b.var((0, 2, 3))", "B.var((0, 2, 3), correction=0)" => ops::var(&b, &[0, 2, 3], 0),
        "searchsorted 1e6 in 1000": "t.searchsorted(x)", "torch.searchsorted(T, X)" => ops::searchsorted(&t, &x, Side::Left),
        "searchsorted 1e6 in 1e6": "u.searchsorted(x)", "torch.searchsorted(U, X)" => ops::searchsorted(&u, &x, Side::Left),
    }

    rivals.define("def added(shape, at, values):\n    out = np.zeros(shape, 'f4')\n    np.add.at(out, at, values)\n    return out");
    rivals.define("def top(x, k):\n    at = np.argpartition(x, -k)[..., -k:]\n    best = np.take_along_axis(x, at, -1)\n    return np.take_along_axis(best, np.argsort(-best), -1)");
    let added = |shape: &[usize], at: &Buffer<i64, Cpu>, values: &Buffer<f32, Cpu>| {
        let mut out = Buffer::zeros(cpu, shape)?;
        ops::scatter_add(&mut out, at, values, 0).map(|()| out)
    };
    let (h, r) = (
        rivals.share("h", x.map(|x| x.gt(0.0))?)?,
        rivals.share("r", x.map(|x| x.gt(2.3))?)?,
    );
    let top = |x: &Buffer<f32, Cpu>, k| Ok(ops::top_k(x, k, x.rank() - 1)?.0);
    let random = || Random::new(1);
    cases! {
        Best(1.5);
        "scatter_add 1e6 into 1000": "added(1000, j, x)", "torch.zeros(1000).index_add_(0, J, X)" => added(&[1000], &j, &x),
        "scatter_add 1e6 into 1e6": "added(x.size, i, x)", "torch.zeros(x.size).index_add_(0, I, X)" => added(&[LEN], &i, &x),
        "scatter_add 4000 rows of 256": "added(e.shape, k, v)", "torch.zeros(e.shape).index_add_(0, K, V)" => added(e.shape(), &k, &v),
        "bincount 1e6 into 1000": "np.bincount(j)", "J.bincount()" => ops::bincount(&j, 0),
        "bincount 1e6 into 1e6": "np.bincount(i)", "I.bincount()" => ops::bincount(&i, 0),
        "cumulative sum of 1e6": "x.cumsum()", "X.cumsum(0)" => ops::cumulative_sum(&x, 0),
        "cumulative sum of 1e6 f64": "d.cumsum()", "D.cumsum(0)" => ops::cumulative_sum(&d, 0),
        "cumulative sum of 1e6 i64": "j.cumsum()", "J.cumsum(0)" => ops::cumulative_sum(&j, 0),
        "cumulative sum of rows, 1500×700": "m.cumsum(1)", "M.cumsum(1)" => ops::cumulative_sum(&m, 1),
        "cumulative sum of columns, 1500×700": "m.cumsum(0)", "M.cumsum(0)" => ops::cumulative_sum(&m, 0),
        "cumulative sum of rows, 100000×10": "s.cumsum(1)", "S.cumsum(1)" => ops::cumulative_sum(&s, 1),
        "cumulative max of 1e6": "np.maximum.accumulate(x)", "X.cummax(0)[0]" => ops::cumulative_max(&x, 0),
        "extract half of 1e6": "x[h]", "X.masked_select(H)" => ops::extract(&x, &h),
        "extract 1% of 1e6": "x[r]", "X.masked_select(R)" => ops::extract(&x, &r),
        "top 50 of 50257": "top(w, 50)", "W.topk(50)[0]" => top(&w, 50),
        "top 100 of 1e6": "top(x, 100)", "X.topk(100)[0]" => top(&x, 100),
        "top 10 of rows, 1500×700": "top(m, 10)", "M.topk(10)[0]" => top(&m, 10),
        "top 100 of rows, 1500×700": "top(m, 100)", "M.topk(100)[0]" => top(&m, 100),
        "argsort of 1e6": "x.argsort(stable=True)", "X.argsort(stable=True)" => ops::argsort(&x, 0),
        "argsort of 1e6 f64": "d.argsort(stable=True)", "D.argsort(stable=True)" => ops::argsort(&d, 0),
        "argsort of 1e6 i64": "i.argsort(stable=True)", "I.argsort(stable=True)" => ops::argsort(&i, 0),
        "argsort of rows, 1500×700": "m.argsort(stable=True)", "M.argsort(stable=True)" => ops::argsort(&m, 1),
        "argsort of rows, 100000×10": "s.argsort(stable=True)", "S.argsort(stable=True)" => ops::argsort(&s, 1),
        "random uniform 1e6": "rng.random(x.size, 'f4')", "torch.rand(x.size)" => random().uniform::<f32, _>(cpu, &[LEN]),
        "random uniform 1e6 f64": "rng.random(x.size)", "torch.rand(x.size, dtype=torch.float64)" => random().uniform::<f64, _>(cpu, &[LEN]),
        "random normal 1e6": "rng.standard_normal(x.size, 'f4')", "torch.randn(x.size)" => random().normal::<f32, _>(cpu, &[LEN]),
        "random integers 1e6 i64": "rng.integers(1000, size=x.size)", "torch.randint(1000, x.shape)" => random().integers(cpu, 0..1000i64, &[LEN]),
        "random permutation of 1e6": "rng.permutation(x.size)", "torch.randperm(x.size)" => random().permutation(cpu, LEN),
    }
    cases! {
        Each(0.6, 3.0);
        "sort 1e6": "np.sort(x)", "X.sort()[0]" => ops::sort(&x, 0),
        "sort 1e6 f64": "np.sort(d)", "D.sort()[0]" => ops::sort(&d, 0),
        "sort 1e6 i64 of 1000 values": "np.sort(j)", "J.sort()[0]" => ops::sort(&j, 0),
        "sort rows, 1500×700": "np.sort(m)", "M.sort()[0]" => ops::sort(&m, 1),
        "sort columns, 1500×700": "np.sort(m, 0)", "M.sort(0)[0]" => ops::sort(&m, 0),
        "sort rows, 100000×10": "np.sort(s)", "S.sort()[0]" => ops::sort(&s, 1),
    }
    Ok(())
}
