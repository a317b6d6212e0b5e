//! Time and peak memory at ten times the size.

use devbuf::ops::{self, Random, Side};
use devbuf::prelude::*;
use devbuf_benches::{Contender, measure, report_limit, report_peak, report_skip};

const SIZES: [usize; 2] = [2_000_000, 20_000_000];

/// Quadratic work would take 100 times as long. The larger size also misses the cache more.
const MOST_GROWTH: f64 = 30.0;

struct Operands<D: Backend> {
    x: Buffer<f32, D>,
    indices: Buffer<i32, D>,
    mask: Buffer<Bool, D>,
}

type Work<D> = fn(&Operands<D>) -> Result<()>;

/// Each with the bytes for an element that its result and its scratch memory are documented to take.
fn families<D: Backend>() -> [(&'static str, usize, Work<D>); 10] {
    [
        ("take", 4, |it| ops::take(&it.x, &it.indices, 0).map(drop)),
        ("scatter_add", 4, |it| {
            ops::scatter_add(&mut it.x.to_contiguous()?, &it.indices, &it.x, 0)
        }),
        ("extract", 7, |it| ops::extract(&it.x, &it.mask).map(drop)),
        ("searchsorted", 8, |it| {
            ops::searchsorted(&it.x.view().slice(0, ..1000)?, &it.x, Side::Left).map(drop)
        }),
        ("cumulative_sum", 4, |it| {
            ops::cumulative_sum(&it.x, 0).map(drop)
        }),
        ("sort", 8, |it| ops::sort(&it.x, 0).map(drop)),
        ("argsort", 20, |it| ops::argsort(&it.x, 0).map(drop)),
        ("top_k", 0, |it| ops::top_k(&it.x, 100, 0).map(drop)),
        ("var", 0, |it| ops::var(&it.x, &[0], 0).map(drop)),
        ("permutation", 8, |it| {
            Random::new(0)
                .permutation(it.x.device(), it.x.len())
                .map(drop)
        }),
    ]
}

fn operands<D: Backend>(device: &D, len: usize) -> Result<Operands<D>> {
    let mut random = Random::new(0);
    let x = random.normal(device, &[len])?;
    Ok(Operands {
        indices: random.integers(device, 0..50_000, &[len])?,
        mask: x.map(|x| x.gt(0.0))?,
        x,
    })
}

fn time<D: Backend>(device: &D, sizes: [usize; 2]) -> Result<()> {
    let [small, large] = sizes.map(|len| operands(device, len));
    let both = [small?, large?];
    for (name, _, work) in families::<D>() {
        let [small, large] = measure(
            both.each_ref()
                .map(|operands| Contender::queued("devbuf", device, move || work(operands))),
        );
        let row = format!(
            "growth of {name} from {} elements, {}",
            sizes[0],
            device.id()
        );
        report_limit(&row, large.seconds / small.seconds, MOST_GROWTH, "times");
    }
    Ok(())
}

pub fn run() -> Result<()> {
    if !crate::is_wanted("growth") {
        return Ok(());
    }
    let cpu = Cpu::new();
    time(&cpu, SIZES)?;
    for len in SIZES {
        let operands = operands(&cpu, len)?;
        for (name, bytes, work) in families() {
            let row = format!("growth: peak memory of {name} of {len}");
            report_peak(&cpu, &row, (bytes * len) >> 20, || work(&operands))?;
        }
    }
    match OpenCl::new(0) {
        Ok(device) => time(&device, SIZES.map(|len| len / 10))?,
        Err(error) => report_skip("growth on OpenCL", &error.to_string()),
    }
    Ok(())
}
